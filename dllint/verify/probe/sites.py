"""Where each loader was built, and how its workers would start."""

from __future__ import annotations

import multiprocessing
import multiprocessing.context
import os
import sys
import weakref
from types import FrameType
from typing import Any

from .failures import StackFrame, instruction_span
from .imports import precede
from .plan import CallSite, ProbePlan, is_users

_SITE = "_dllint_site"
_CALL = "_dllint_call"
_CALLER = "_dllint_caller"
_STARTS = "_dllint_starts"
_IDLE = "_dllint_idle"
_EXPLAINED = "_dllint_explained"
_built: list[weakref.ref[Any]] = []

_default: Any = multiprocessing.context._default_context
_native: str = _default._default_context.get_start_method()
# An instance of our own, to tell the default from the same method once the program has chosen it.
_unchosen: Any = None
_was_asked = False


def watch_start_method() -> None:
    global _unchosen
    _unchosen = _default._default_context = type(_default._default_context)()
    precede("multiprocessing", "get_start_method", _note_question)


def _note_question(*arguments: Any, **keywords: Any) -> None:
    global _was_asked
    _was_asked = _was_asked or is_users(sys._getframe(3).f_code.co_filename)


def may_adapt() -> bool:
    """Whether the program has been told that workers fork, and so may have left out what spawn needs."""
    return _was_asked and _default._actual_context in (None, _unchosen) and _native == "fork"


def chosen_method(loader: Any) -> str | None:
    """Returns the start method that the program itself asks for."""
    context = loader.multiprocessing_context or _default._actual_context
    return None if context is None or context is _unchosen else str(context.get_start_method())


def own_method(loader: Any) -> str:
    """Returns the start method that the loader has without the probe."""
    return chosen_method(loader) or _native


def is_meant_to_fork(plan: ProbePlan, loader: Any) -> bool:
    """Whether the program or dllint's settings choose fork, so that it is more than the default here."""
    return "fork" in (chosen_method(loader), plan.start_method)


def current_site() -> StackFrame | None:
    """Returns the innermost line of the user's that is running."""
    frame = _users_frame(sys._getframe(1))
    if frame is None:
        return None
    return StackFrame(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def _users_frame(frame: FrameType | None) -> FrameType | None:
    while frame is not None and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def _current_caller() -> CallSite | None:
    """Returns the call that led to the user's innermost function."""
    frame = _users_frame(sys._getframe(1))
    return current_call(frame.f_back) if frame and frame.f_back else None


def current_call(frame: FrameType | None = None) -> CallSite | None:
    """Returns the innermost call of the user's that is running."""
    frame = _users_frame(frame or sys._getframe(1))
    if frame is None:
        return None
    span = instruction_span(frame.f_code, frame.f_lasti)
    is_on_one_line = span is not None and span[0] == span[1]
    end_column = span[3] if span and is_on_one_line else None
    return os.path.abspath(frame.f_code.co_filename), frame.f_lineno, end_column


def note_built(loader: Any, by_library: bool) -> Any | None:
    """Notes where the loader was built. Returns the loader that it stands in for, if any."""
    # Accelerate and Lightning build a new loader from the parts of the user's.
    models = [other for other in built() if by_library and other.dataset is loader.dataset]
    _built[:] = [*(reference for reference in _built if reference() is not None), weakref.ref(loader)]
    if models:
        vars(loader).update({key: vars(models[-1]).get(key) for key in (_SITE, _CALL, _CALLER)})
        note_start(models[-1])
        return models[-1]
    site = current_site()
    vars(loader).update({_SITE: site and tuple(site), _CALL: current_call(), _CALLER: _current_caller()})
    return None


def built() -> list[Any]:
    return [loader for reference in _built if (loader := reference()) is not None]


def site_of(loader: Any) -> StackFrame | None:
    site = vars(loader).get(_SITE)
    return StackFrame(*site) if site else None


def call_of(loader: Any) -> CallSite | None:
    call: CallSite | None = vars(loader).get(_CALL)
    return call


def caller_of(loader: Any) -> CallSite | None:
    caller: CallSite | None = vars(loader).get(_CALLER)
    return caller


def note_start(loader: Any) -> None:
    vars(loader)[_STARTS] = starts_of(loader) + 1


def starts_of(loader: Any) -> int:
    return int(vars(loader).get(_STARTS, 0))


def note_explained(loader: Any) -> None:
    vars(loader)[_EXPLAINED] = True


def is_explained(loader: Any) -> bool:
    return _EXPLAINED in vars(loader)


def note_idle(loader: Any) -> None:
    """Notes that the loader is tried after its time, when its data may be gone."""
    note_start(loader)
    vars(loader)[_IDLE] = True


def is_idle(loader: Any) -> bool:
    return _IDLE in vars(loader)
