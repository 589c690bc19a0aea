"""The only part of dllint that runs the user's code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dllint.config import Settings, UsageError
from dllint.finding import BuiltLoader, Finding, LoaderSummary

__all__ = ["NothingTested", "Verified", "Watched", "verify", "watch"]


class NothingTested(UsageError):
    """The run proves nothing. The message may hold the program's error, with its line breaks."""


@dataclass
class Verified:
    # With their verdicts, then those that only running the command shows.
    findings: list[Finding]
    # None without a command.
    loaders: list[BuiltLoader] | None = None


@dataclass
class Watched:
    loaders: list[LoaderSummary]
    # Why the run proves nothing.
    trouble: str | None
    # How the program ended, if not by itself and well.
    ending: str | None


def verify(
    findings: Sequence[Finding],
    *,
    command: Sequence[str] | None,
    python: str | None,
    timeout: float,
    keep: str | None,
    settings: Settings,
    progress: Callable[[int, int], None] | None = None,
    tell: Callable[[str], None] = lambda remark: None,
) -> Verified:
    """`tell` gets remarks on how the program was run. Raises `UsageError`."""
    from dllint.verify.census import census_of
    from dllint.verify.interpreter import command_with, interpreter_with_torch
    from dllint.verify.program import trouble_with, verify_program
    from dllint.verify.slices import Keeper, verify_slices
    from dllint.verify.workspace import Workspace

    progress = progress or (lambda done, total: None)
    command = command_with(command, python) if command else None
    interpreter = interpreter_with_torch(python, command)
    keeper = Keeper(keep) if keep else None
    with Workspace(timeout, settings, tell) as workspace:
        if command is None:
            verdicts = verify_slices(findings, workspace, interpreter, keeper, progress)
            pairs = zip(findings, verdicts, strict=True)
            return Verified([replace(found, verdict=verdict) for found, verdict in pairs])
        judged, run = verify_program(findings, workspace, command, interpreter if python else None, progress)
        census = census_of(run)
        if not judged and (trouble := trouble_with(run, census)):
            raise NothingTested(trouble)
        if run.hides_a_crash():
            tell(f"the command exited with 0, but {run.ending('a program of it')}")
        if keeper is not None:
            confirmed = [
                found
                for found in judged[: len(findings)]
                if found.verdict and found.verdict.status == "confirmed"
            ]
            verify_slices(confirmed, workspace, interpreter, keeper, progress)
        return Verified(judged, [loader for built in census.values() for loader in built])


def watch(
    listed: Sequence[LoaderSummary],
    command: Sequence[str],
    *,
    python: str | None,
    timeout: float,
    settings: Settings,
    tell: Callable[[str], None],
) -> Watched:
    """The loaders of the source, joined with those of a run. Raises `UsageError`."""
    from dllint.verify.census import census_of, joined
    from dllint.verify.interpreter import command_with, interpreter_with_torch
    from dllint.verify.program import trouble_with, watch_loaders
    from dllint.verify.workspace import Workspace

    command = command_with(command, python)
    interpreter = interpreter_with_torch(python, command, "trying the loaders")
    with Workspace(timeout, settings, tell) as workspace:
        run = watch_loaders(workspace, command, interpreter if python else None)
    ending = run.ending("the program") if run.status or run.timed_out or run.all("crash") else None
    census = census_of(run)
    return Watched(joined(listed, census), trouble_with(run, census), ending)
