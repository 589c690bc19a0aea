"""Chooses roots, runs them, and turns what the rules draft into findings."""

from dllint.engine.session import Result, Session

__all__ = ["Result", "Session"]
