"""Runs in the user's interpreter (Python 3.9 or newer), which need not have dllint.

The package is copied beside a `sitecustomize` module and imported as `dllint_probe`. It reads a
plan, watches the program, and appends what it sees to a file of events. `startup.py` is the way in.
"""
