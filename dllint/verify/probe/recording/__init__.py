"""Records what a program's loaders give and what its models get. `verify/judging/` draws the conclusions.

Nothing here draws a random number, changes a tensor, or keeps a loader or a model alive.
"""
