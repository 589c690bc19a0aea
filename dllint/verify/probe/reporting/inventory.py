"""Tells the verifier of each loader that a program builds, and of what became of it."""

from __future__ import annotations

import functools
import itertools
import linecache
import os
import sys
import traceback
from typing import Any

from ..failures import instruction_span
from ..plan import PROBE_FOLDER, ProbePlan, is_installed, is_users, real_path
from ..trials.outcomes import TrialOutcome

_SERIAL = "_dllint_serial"
_serials = itertools.count()


def serial_of(loader: Any) -> str | None:
    serial: str | None = vars(loader).get(_SERIAL)
    return serial


def was_built_here(loader: Any) -> bool:
    """Whether this process built the loader, and not the one that it was forked from or sent by."""
    return (serial_of(loader) or "").startswith(f"{os.getpid()}.")


def note_built(plan: ProbePlan, loader: Any, model: Any = None) -> None:
    """`model` is the loader that a library has made this one from."""
    vars(loader)[_SERIAL] = f"{os.getpid()}.{next(_serials)}"
    if not plan.is_slice:
        replaces = None if model is None else serial_of(model)
        plan.emit("built", serial=serial_of(loader), replaces=replaces, **_call_site(), **_parts(loader))


def note_started(plan: ProbePlan, loader: Any, is_idle: bool = False) -> None:
    """Tells the loader's parts again, as a program may change them after it has built the loader."""
    if serial_of(loader) is None:
        note_built(plan, loader)
    if not plan.is_slice:
        plan.emit("iterated", serial=serial_of(loader), is_idle=is_idle, **_parts(loader))


def note_tested(plan: ProbePlan, loader: Any, method: str, outcome: TrialOutcome, is_decided: bool) -> None:
    if outcome.not_tried:
        note_untried(plan, loader, outcome.not_tried)
        return
    result = "passed"
    if outcome.failure is not None:
        result = "failed" if is_decided else "inconclusive"
    failure = outcome.failure and str(outcome.failure)
    plan.emit("tested", serial=serial_of(loader), result=result, method=method, failure=failure)


def note_untried(plan: ProbePlan, loader: Any, reason: str) -> None:
    plan.emit("tested", serial=serial_of(loader), result="not tried", method=None, failure=reason)


def note_gave(plan: ProbePlan, loader: Any, method: str) -> None:
    if not plan.is_slice:
        plan.emit("gave", serial=serial_of(loader), result="passed", method=method)


def note_alike(plan: ProbePlan, loader: Any, tested: str | None) -> None:
    if not plan.is_slice and serial_of(loader) != tested:
        plan.emit("alike", serial=serial_of(loader), tested=tested)


def _call_site() -> dict[str, Any]:
    """Describes the innermost call in the user's code, or else in a library other than torch."""
    # Without this frame: it would hold itself, and with that the program's loader.
    stack = list(traceback.walk_stack(sys._getframe(1)))
    skipped = (PROBE_FOLDER, *map(real_path, sys.modules["torch"].__path__))
    users = [item for item in stack if is_users(item[0].f_code.co_filename)]
    others = [item for item in stack if not real_path(item[0].f_code.co_filename).startswith(skipped)]
    frame, line = (users or others or stack)[0]
    file = frame.f_code.co_filename
    span = instruction_span(frame.f_code, frame.f_lasti)
    return {
        "file": file if file.startswith("<") else os.path.abspath(file),
        "line": line,
        "column": span[2] if span and span[0] == line else None,
        "text": linecache.getline(file, line).rstrip("\n"),
    }


def _parts(loader: Any) -> dict[str, Any]:
    collate = loader.collate_fn
    while isinstance(collate, functools.partial):
        collate = collate.func
    name = str(getattr(collate, "__name__", type(collate).__name__))
    is_default = getattr(collate, "__module__", None) == "torch.utils.data._utils.collate"
    return {
        "kind": _name(type(loader)),
        "dataset": _name(type(loader.dataset)),
        "collate": "default" if is_default else name.strip("<>"),
        "workers": int(loader.num_workers),
    }


def _name(cls: type) -> str:
    """Names a class, with its package if that is an installed one, where the source does not show it."""
    package = str(cls.__module__).partition(".")[0]
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return f"{package}.{cls.__name__}" if package != "torch" and file and is_installed(file) else cls.__name__
