"""Applies finished fixes to files, and follows locations through them.

Fixing repeats for a bounded number of passes. A file is left alone, with a message, if it still has fixes
then, has changed since it was read, is read-only, would not parse, or cannot be saved in its encoding.
"""
