"""`dllint verify`: the only part of dllint that runs the user's code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from dllint.config import Settings
from dllint.finding import Finding

__all__ = ["DEFAULT_TIMEOUT", "verify"]

# Seconds for one run: the program, or all attempts at one finding's slice.
DEFAULT_TIMEOUT = 120.0


def verify(
    findings: Sequence[Finding],
    *,
    command: Sequence[str] | None,
    python: str | None,
    timeout: float,
    keep: str | None,
    settings: Settings,
    progress: Callable[[int, int], None] | None = None,
) -> list[Finding]:
    """The findings with their verdicts, then those that only running the command shows.

    Raises `UsageError`.
    """
    from dllint.verify.interpreter import command_with, interpreter_with_torch
    from dllint.verify.program import verify_program
    from dllint.verify.slices import Keeper, verify_slices
    from dllint.verify.workspace import Workspace

    progress = progress or (lambda done, total: None)
    command = command_with(command, python) if command else None
    interpreter = interpreter_with_torch(python, command)
    keeper = Keeper(keep) if keep else None
    with Workspace(timeout, settings) as workspace:
        if command is None:
            verdicts = verify_slices(findings, workspace, interpreter, keeper, progress)
            return [
                replace(found, verdict=verdict) for found, verdict in zip(findings, verdicts, strict=True)
            ]
        judged = verify_program(findings, workspace, command, interpreter if python else None, progress)
        if keeper is not None:
            confirmed = [
                found
                for found in judged[: len(findings)]
                if found.verdict and found.verdict.status == "confirmed"
            ]
            verify_slices(confirmed, workspace, interpreter, keeper, progress)
        return judged
