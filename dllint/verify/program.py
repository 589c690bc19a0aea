"""Program mode: the user's real command, under the probe."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dllint.finding import BuiltLoader, Finding, Verdict
from dllint.verify.events import ProbedRun
from dllint.verify.findings.inventory import Inventory
from dllint.verify.predictions import (
    DEVICE_CODES,
    NOTHING_TO_RUN,
    is_testable,
    places_in_sources,
    prediction_of,
)
from dllint.verify.running.runner import Launch, launcher, run_under_probe
from dllint.verify.running.workspace import Workspace
from dllint.verify.syntax import CannotRebuild, EditableModule

_NOT_HOOKED = "the probe never saw torch imported; it needs a Python that reads PYTHONPATH (no -I, -E or -S)"
_NO_GPU_SIGNS = (
    "no NVIDIA driver",
    "not compiled with CUDA",
    "No CUDA GPUs",
    "deserialize object on a CUDA device",
    "No supported gpu backend",
    "CUDA driver",
    "CUDAAccelerator",
)


@dataclass(frozen=True)
class ProgramOptions:
    """How the program is to be run."""

    simulate_gpu: bool = False
    # Each pass over a loader ends after this many batches.
    batches: int | None = None
    # Whether a loader that has no workers is tried with one.
    lend_worker: bool = False
    observe: bool = True


def verify_program(
    findings: Sequence[Finding],
    workspace: Workspace,
    command: Sequence[str],
    python: str | None,
    options: ProgramOptions,
    progress: Callable[[ProbedRun], None],
) -> tuple[list[Finding], ProbedRun]:
    """Returns the findings with their verdicts, and the run."""
    verdicts: dict[int, Verdict] = {}
    predictions = []
    sources: dict[str, EditableModule] = {}
    for number, finding in enumerate(findings):
        try:
            if not is_testable(finding):
                raise CannotRebuild(NOTHING_TO_RUN)
            predictions.append(prediction_of(number, finding, places_in_sources(finding, sources)))
        except CannotRebuild as reason:
            verdicts[number] = Verdict("inconclusive", "program", str(reason))
    plan = replace(
        workspace.new_plan(predictions, workspace.timeout),
        simulate=options.simulate_gpu or any(prediction.code in DEVICE_CODES for prediction in predictions),
        lend_worker=options.lend_worker,
        observe=options.observe,
        batches=options.batches,
    )
    run = run_under_probe(workspace, _launcher(workspace, command, python), plan, progress)
    for prediction in predictions:
        verdicts[prediction.number] = _verdict(run, prediction.number)
    return [replace(finding, verdict=verdicts[number]) for number, finding in enumerate(findings)], run


def lacked_a_gpu(run: ProbedRun) -> bool:
    errors = [event["error"] for event in run.all("crash")]
    if run.status:
        errors.append(run.output)
    return not run.all("simulating") and any(sign in error for error in errors for sign in _NO_GPU_SIGNS)


def _launcher(workspace: Workspace, command: Sequence[str], python: str | None) -> Launch:
    environment = workspace.environment()
    if python is not None:
        environment["PATH"] = os.pathsep.join((os.path.dirname(python), environment.get("PATH", os.defpath)))
    # As a shell would. Windows itself looks first beside dllint's base interpreter, and for no batch file.
    program = shutil.which(command[0], path=environment.get("PATH")) or command[0]
    return launcher([program, *command[1:]], environment)


def _verdict(run: ProbedRun, number: int) -> Verdict:
    event = run.verdict(number)
    if event is not None:
        detail = event["detail"]
        if event["status"] == "refuted" and not run.ran_flagged_line(event):
            advice = "a command that runs it would settle it"
            return Verdict(
                "inconclusive", "program", f"the flagged line never ran; {advice}\nelsewhere, {detail}"
            )
        if event["status"] == "inconclusive" and not event["final"] and (run.status or run.timed_out):
            detail += f"\nthen {run.ending('the program')}"
        return Verdict(event["status"], "simulated" if event["simulated"] else "program", detail)
    if run.trouble:
        return Verdict("inconclusive", "program", run.trouble)
    if run.timed_out:
        advice = "a longer --timeout, or arguments that reach it sooner, would settle it"
    elif run.has_failed:
        advice = "mend that, and verify again"
    elif not run.all("torch"):
        advice = _NOT_HOOKED
    else:
        advice = "a command that runs it would settle it"
    detail = f"{run.ending('the program')}\nThe flagged code had not been put to the test by then: {advice}"
    return Verdict("inconclusive", "program", detail + run.last_words())


def trouble_with(run: ProbedRun, inventory: Inventory) -> str | None:
    """Says why the run proves nothing. With no finding to carry the news, silence would pass for success."""
    if run.trouble:
        return run.trouble
    if run.all("found"):
        return None
    # A program may train on whole tensors.
    if run.all("calls") and not inventory and not run.has_failed:
        return None
    loaders = [loader for built in inventory.values() for loader in built]
    if not any(map(_was_exercised, loaders)):
        return _why_none_was_tested(run, loaders)
    if run.status or run.hides_a_crash():
        return f"{run.ending('the program')}{run.last_words()}"
    return None


def _was_exercised(loader: BuiltLoader) -> bool:
    """A loader that ran without workers has been seen to work as it is."""
    return loader.was_tested or (loader.result == "inconclusive" and not loader.workers)


def _why_none_was_tested(run: ProbedRun, loaders: list[BuiltLoader]) -> str:
    if run.has_failed or run.timed_out:
        return f"no loader was tested, as {run.ending('the program')}{run.last_words()}"
    if not run.all("torch"):
        return f"no loader was tested: {_NOT_HOOKED}"
    reasons = [reason for loader in loaders for reason in loader.reasons]
    why = reasons[0] if reasons else f"the program {'started' if loaders else 'built'} none"
    return f"no loader was tested, as {why}"
