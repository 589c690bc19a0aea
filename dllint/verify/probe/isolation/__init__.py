"""Keeps experiments from changing anything that the user's program computes or writes.

The program's own loaders are only watched. An experiment runs in other processes, which share no memory,
file offset or stream with the program, and whose writes go to a scratch folder. What cannot be done that
way raises `NotTried`.

A loader is "not tried" if its trial:

- failed after something was refused, or after its worker's write was redirected;
- waits 5 seconds for a thread or event of the program;
- holds a tensor on a GPU;
- off Linux, has an unpicklable sampler, or a `__getstate__` that closes a file;
- fails in a command that asked `get_start_method()` and was told "fork", since the program may prepare for
  spawn only where it spawns.
"""
