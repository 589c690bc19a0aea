"""Reports the failures that no finding predicted."""

from __future__ import annotations

import types
from typing import Any

from . import sites
from .failures import Failure, Frame
from .graph import Trail, definition_of
from .measure import ExperimentFailed, isolated
from .plan import Plan
from .trial import Outcome, fetch_here

# A shorter silence may be no more than a slow start.
MIN_HANG_SECONDS = 3.0
_SIGNAL_HINTS = {
    "SIGBUS": " (shared memory may be full: see /dev/shm)",
    "SIGKILL": " (memory may have run out)",
}


def report(plan: Plan, loader: Any, code: str, message: str, detail: str, **place: Any) -> None:
    if plan.discover:
        plan.emit("found", code=code, message=message, detail=detail, loader=sites.site_of(loader), **place)


def unsendable(
    plan: Plan, loader: Any, cause: Trail | Frame, in_worker: bool, evidence: str, control: str
) -> None:
    detail = f"{evidence}\ncontrol: {control}"
    if isinstance(cause, Frame):
        message = "each spawned worker imports this file again, and this line then starts workers"
        report(plan, loader, "LDR107", message, detail, at=cause[:2])
        return
    trail = cause.trimmed()
    place: dict[str, Any] = {}
    if defined := definition_of(trail.end):
        place = {"at": defined, "name": trail.end.__name__}
    else:
        for step, owner in reversed(list(zip(trail.steps[1:], trail.objects))):
            if step.startswith(".") and (owned := _users_class(owner)):
                place = {"at": definition_of(owned), "name": owned.__name__, "attribute": step[1:]}
                break
    problem = "cannot be loaded by a spawned worker" if in_worker else "cannot be pickled for a worker"
    message = f"`{trail}` {_describe(trail)}, which {problem}"
    report(plan, loader, "LDR106" if in_worker else _code(trail), message, detail, **place)


def _users_class(value: Any) -> type | None:
    return next((cls for cls in type(value).__mro__ if definition_of(cls)), None)


def _describe(trail: Trail) -> str:
    value = trail.end
    if issubclass(type(value), type):
        return f"{'is' if trail.steps[-1] else 'is an instance of'} the class `{value.__qualname__}`"
    if type(value) in (types.FunctionType, types.MethodType):
        return "is a lambda" if value.__name__ == "<lambda>" else f"is the function `{value.__qualname__}`"
    return f"is a `{type(value).__qualname__}`"


def _code(trail: Trail) -> str:
    if trail.steps[0] != "dataset":
        return "LDR101" if trail.steps[0] == "collate_fn" else "LDR102"
    if issubclass(type(trail.end), type) and not trail.steps[-1] and hasattr(trail.end, "__len__"):
        return "LDR105"
    if "".join(trail.steps) == "dataset" and issubclass(type(trail.end), type):
        return "LDR105"
    is_transform = callable(trail.end) and "transform" in "".join(trail.steps).lower()
    return "LDR104" if is_transform else "LDR103"


def worker_failure(plan: Plan, loader: Any, outcome: Outcome, method: str) -> None:
    failure = outcome.failure
    if failure is None or not plan.discover:
        return
    unsent = any(frame.function == "_feed" for frame in failure.frames)
    if unsent:
        message = f"a worker cannot send its batch, so the loop waits for ever: {failure}"
    elif outcome.stalled:
        # While it is still importing libraries, a worker is only slow.
        importing = outcome.stage != "fetching" and not _is_in_users_code(failure)
        if outcome.stalled < MIN_HANG_SECONDS or importing:
            return
        message = f"a worker gave no batch for {outcome.stalled:.0f} s"
    elif outcome.stage == "pickling":
        message = f"what a worker needs cannot be pickled: {failure}"
    elif outcome.death and not failure.message:
        message = f"a worker {outcome.death}" + _SIGNAL_HINTS.get(outcome.death.split()[-1], "")
    elif outcome.death:
        message = f"a worker died while starting, with {failure}"
    elif any(frame.function == "_worker_loop" for frame in failure.frames):
        message = f"a worker raised {failure}"
    else:
        # The sampler, in this process: the program will meet that itself.
        return
    lines = [f"under {method}, {message}"]
    if outcome.stderr:
        lines.append(f"its stderr: {outcome.stderr}")
    if not (outcome.stalled or outcome.death):
        lines += _without_workers(loader, failure)
    frame = failure.users_frame()
    report(plan, loader, "LDR003", message, "\n".join(lines), at=frame and frame[:2])


def _is_in_users_code(failure: Failure) -> bool:
    frame = failure.users_frame()
    inner = failure.frames[failure.frames.index(frame) :] if frame else []
    return bool(inner) and not any("importlib" in other.file for other in inner)


def _without_workers(loader: Any, failure: Failure) -> list[str]:
    try:
        other = isolated(lambda: fetch_here(loader).failure)
    except ExperimentFailed:
        return []
    if other is None:
        return ["control: without workers the loader gives its batches"]
    return ["it fails without workers too" + ("" if other.kind == failure.kind else f", with {other}")]


def late_failure(plan: Plan, loader: Any, failure: Failure) -> None:
    """In the program's own loop, after the batches that the trial took."""
    frame = failure.users_frame()
    if "DataLoader worker (pid" in failure.message:
        message = f"a worker died: {failure}"
        if "Bus error" in failure.message:
            message += _SIGNAL_HINTS["SIGBUS"]
        report(plan, loader, "LDR003", message, f"in the program's own loop, {message}", with_output=True)
    elif any(inner.function == "_worker_loop" for inner in failure.frames):
        message = f"a worker raised {failure}"
        report(
            plan, loader, "LDR003", message, f"in the program's own loop, {message}", at=frame and frame[:2]
        )
