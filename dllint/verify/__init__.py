"""The only part of dllint that runs the user's code."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

from dllint.config import Settings
from dllint.finding import Coverage, Finding, LoaderSummary

if TYPE_CHECKING:
    from dllint.verify.events import ProbedRun

__all__ = ["Verified", "verify"]

_GPU_ADVICE = (
    "the program needs a GPU; `dllint verify --simulate-gpu` pretends one, and reports each device fault"
)


class Progress(Protocol):
    def __call__(self, done: int, total: int, note: str = "") -> None: ...


@dataclass
class Verified:
    # With their verdicts, then those that only running the command shows.
    findings: list[Finding]
    # None without a command.
    coverage: Coverage | None = None
    # Why the run proves nothing. It may hold the program's error, with its line breaks.
    trouble: str | None = None
    # How the program ended, if not by itself and well.
    ending: str | None = None


def verify(
    findings: Sequence[Finding],
    *,
    command: Sequence[str] | None,
    python: str | None,
    timeout: float,
    keep: str | None,
    settings: Settings,
    root: str = ".",
    listed: Sequence[LoaderSummary] = (),
    simulate_gpu: bool = False,
    batches: int | None = None,
    lend_worker: bool = False,
    progress: Progress | None = None,
    tell: Callable[[str], None] = lambda remark: None,
) -> Verified:
    """`listed` is the loaders of the source, and `tell` gets remarks on the run. Raises `UsageError`."""
    from dllint.verify.findings.discovered import discovered_findings
    from dllint.verify.findings.inventory import inventory_of, joined
    from dllint.verify.findings.observed import observed_codes, with_observations
    from dllint.verify.predictions import is_confirmed
    from dllint.verify.program import ProgramOptions, lacked_a_gpu, trouble_with, verify_program
    from dllint.verify.running.interpreter import command_with, interpreter_with_torch
    from dllint.verify.running.workspace import Workspace
    from dllint.verify.slices import ReproducerFolder, verify_slices

    progress = progress or (lambda done, total, note="": None)
    command = command_with(command, python, root) if command else None
    interpreter = interpreter_with_torch(python, command, root)
    reproducers = ReproducerFolder(keep) if keep else None
    with Workspace(timeout, settings, tell) as workspace:
        if command is None:
            verdicts = verify_slices(findings, workspace, interpreter, reproducers, progress)
            pairs = zip(findings, verdicts, strict=True)
            return Verified([replace(found, verdict=verdict) for found, verdict in pairs])
        options = ProgramOptions(simulate_gpu, batches, lend_worker, bool(observed_codes(settings)))
        follow = _following(progress, timeout)
        judged, run = verify_program(
            findings, workspace, command, interpreter if python else None, options, follow
        )
        judged, checks = with_observations(run, judged, settings)
        judged += discovered_findings(run, judged, settings)
        if lacked_a_gpu(run):
            tell(_GPU_ADVICE)
        if reproducers is not None:
            confirmed = list(filter(is_confirmed, judged[: len(findings)]))
            verify_slices(confirmed, workspace, interpreter, reproducers, progress)
    inventory = inventory_of(run)
    ending = run.ending("the program") if run.has_failed or run.timed_out else None
    return Verified(judged, Coverage(joined(listed, inventory), checks), trouble_with(run, inventory), ending)


def _following(progress: Progress, timeout: float) -> Callable[[ProbedRun], None]:
    started = time.monotonic()

    def follow(run: ProbedRun) -> None:
        progress(int(time.monotonic() - started), int(timeout), f" s; {run.news}" if run.news else " s")

    return follow
