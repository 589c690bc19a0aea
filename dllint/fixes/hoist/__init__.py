"""The fix that moves a lambda, a nested function or a local class to where a worker can import it.

The move is safe if all of these are proven:

- Nothing new is computed on import, and each new name is free.
- Each captured variable has its final value, which is immutable or never deep-copied.
- Each captured variable pickles, as far as it comes from the project's code.
- A worker's import gives the same globals.
- No code can tell it from the original, as by its name, type, attributes or signature.
- A function does not read `self` and has no decorator. A class has only methods and constants, and its
  bases are the project's or torch's.

It is withheld if the source or a run shows that a captured value cannot be pickled, if a run shows that
workers cannot import the file, if functions share `nonlocal` state, or if a base class has a metaclass or
`__init_subclass__`. The same goes for a function that uses `super()`, `eval`, or a decorator other than
`torch.no_grad()`, `torch.inference_mode()` and the caches of `functools`.
"""
