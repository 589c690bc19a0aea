"""Keeps experiments from changing anything that the user's program computes or writes.

The program's own loaders are only watched. An experiment runs in other processes, which share no memory,
file offset or stream with the program, and whose writes go to a scratch folder. What cannot be done that
way raises `NotTried`.
"""
