"""Reports the failures that no finding predicted."""

from __future__ import annotations

import io
import types
from collections.abc import Iterator, MappingView
from typing import Any

from .. import sites
from ..failures import Failure, StackFrame
from ..graph import ObjectPath
from ..isolation import copies
from ..plan import NotTried, ProbePlan
from ..trials.outcomes import TrialOutcome, fetch_without_workers
from . import fix_details, inventory

_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_SIGNAL_HINTS = {
    "SIGBUS": " (shared memory may be full: see /dev/shm)",
    "SIGKILL": " (memory may have run out)",
}


def report(plan: ProbePlan, loader: Any, code: str, message: str, detail: str, **place: Any) -> None:
    if not plan.is_slice:
        whose = {"loader": sites.site_of(loader), "serial": inventory.serial_of(loader)}
        plan.emit("found", code=code, message=message, detail=detail, **whose, **place)


def unsendable(
    plan: ProbePlan,
    loader: Any,
    cause: ObjectPath | StackFrame,
    in_worker: bool,
    detail: str,
    for_fix: bool = False,
) -> None:
    if plan.is_slice:
        return
    if isinstance(cause, StackFrame):
        message = "each spawned worker imports this file again, and this line then starts workers"
        details = fix_details.of_script(plan, loader) if for_fix else None
        report(plan, loader, "LDR107", message, detail, at=cause[:2], fix_details=details)
        return
    path = cause.trimmed()
    problem = "cannot be loaded by a spawned worker" if in_worker else "cannot be pickled for a worker"
    message = f"`{path}` {_describe(path)}, which {problem}"
    code = "LDR106" if in_worker else _code(path)
    is_lazy = isinstance(path.end, (MappingView, Iterator)) and not isinstance(path.end, io.IOBase)
    view = type(path.end).__name__.rpartition("dict_")[2] if isinstance(path.end, _VIEWS) else None
    details = fix_details.of_object(plan, loader, path) if for_fix else None
    report(
        plan,
        loader,
        code,
        message,
        detail,
        is_lazy=is_lazy,
        view=view,
        fix_details=details,
        **fix_details.place_of(path),
    )


def _describe(path: ObjectPath) -> str:
    value = path.end
    if issubclass(type(value), type):
        return f"{'is' if path.steps[-1] else 'is an instance of'} the class `{value.__qualname__}`"
    if type(value) in (types.FunctionType, types.MethodType):
        return "is a lambda" if value.__name__ == "<lambda>" else f"is the function `{value.__qualname__}`"
    return f"is a `{type(value).__qualname__}`"


def _code(path: ObjectPath) -> str:
    if path.steps[0] != "dataset":
        return "LDR101" if path.steps[0] == "collate_fn" else "LDR102"
    if issubclass(type(path.end), type) and not path.steps[-1] and hasattr(path.end, "__len__"):
        return "LDR105"
    if "".join(path.steps) == "dataset" and issubclass(type(path.end), type):
        return "LDR105"
    is_transform = callable(path.end) and "transform" in "".join(path.steps).lower()
    return "LDR104" if is_transform else "LDR103"


def is_only_slow(outcome: TrialOutcome) -> bool:
    """While it is still importing libraries, a silent worker has not hung."""
    failure = outcome.failure
    if failure is None or not outcome.stalled or failure.is_unsent_batch():
        return False
    importing = outcome.stage != "fetching" and not _is_in_users_code(failure)
    return not outcome.is_hang or importing


def worker_failure(
    plan: ProbePlan, loader: Any, outcome: TrialOutcome, method: str, is_rerun: bool = False
) -> None:
    """`is_rerun` says that the program's own workers would show an error that any worker has."""
    failure = outcome.failure
    if failure is None or plan.is_slice or outcome.not_tried or is_only_slow(outcome):
        return
    symptom = _symptom_of(outcome, failure)
    if symptom is None:
        return
    kind, message = symptom
    lines = [f"under {method}, {message}"]
    if outcome.stderr:
        lines.append(f"its stderr: {outcome.stderr}")
    control = _without_workers(plan, loader) if kind in ("raised", "unpickled") else None
    if control is not None:
        kind, remark = _after_control(kind, failure, control)
        lines.append(remark)
    if kind == "raised anywhere" and is_rerun:
        # If that is not the trial's own doing, the program will show it.
        inventory.note_untried(plan, loader, f"its trial ended with {failure}, which the program did not")
        return
    frame = failure.users_frame()
    report(plan, loader, "LDR003", message, "\n".join(lines), at=frame and frame[:2], kind=kind)


def _symptom_of(outcome: TrialOutcome, failure: Failure) -> tuple[str, str] | None:
    """Returns what became of the worker, as a kind and a message."""
    if failure.is_unsent_batch():
        return "unsent", f"a worker cannot send its batch, so the loop waits for ever: {failure}"
    if outcome.stalled:
        return "silent", f"a worker gave no batch for {outcome.stalled:.0f} s"
    if outcome.stage == "pickling":
        return "unpickled", f"what a worker needs cannot be pickled: {failure}"
    if outcome.death and not failure.message:
        return "dead", f"a worker {outcome.death}" + _SIGNAL_HINTS.get(outcome.death.split()[-1], "")
    if outcome.death:
        return "unstarted", f"a worker died while starting, with {failure}"
    if failure.is_from_worker():
        return "raised", f"a worker raised {failure}"
    # The sampler, in this process: the program will meet that itself.
    return None


def _after_control(kind: str, failure: Failure, control: TrialOutcome) -> tuple[str, str]:
    """Returns the kind of failure as a run without workers shows it, and a line about that run."""
    if control.failure is None:
        kind = "raised only there" if kind == "raised" else kind
        return kind, "control: without workers the loader gives its batches"
    if control.failure.kind == failure.kind:
        return "raised anywhere", "it fails without workers too"
    return kind, f"it fails without workers too, with {control}"


def _is_in_users_code(failure: Failure) -> bool:
    frame = failure.users_frame()
    inner = failure.frames[failure.frames.index(frame) :] if frame else []
    return bool(inner) and not any("importlib" in other.file for other in inner)


def _without_workers(plan: ProbePlan, loader: Any) -> TrialOutcome | None:
    try:
        return fetch_without_workers(plan, loader)
    except (NotTried, copies.ExperimentFailed):
        return None


def late_failure(plan: ProbePlan, loader: Any, failure: Failure) -> None:
    """Reports a worker's failure in the program's own loop, after the batches that the trial took."""
    frame = failure.users_frame()
    if failure.is_worker_death():
        message = f"a worker died: {failure}"
        if "Bus error" in failure.message:
            message += _SIGNAL_HINTS["SIGBUS"]
        detail = f"in the program's own loop, {message}"
        report(plan, loader, "LDR003", message, detail, with_output=True, kind="dead")
    elif failure.is_from_worker():
        message = f"a worker raised {failure}"
        detail = f"in the program's own loop, {message}"
        report(plan, loader, "LDR003", message, detail, at=frame and frame[:2], kind="raised")
