"""Watches flagged statements of an unmodified program, through `sys.settrace`."""

from __future__ import annotations

import ast
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from .failures import instruction_span
from .plan import Place


@dataclass(eq=False)
class Watch:
    place: Place
    # Runs a callback, so that its errors never reach the program.
    shield: Callable[..., None]
    before: Callable[[FrameType], None] | None = None
    after: Callable[[FrameType], None] | None = None
    raised: Callable[[FrameType, BaseException], None] | None = None
    # Gets what the call at this place gave, if Python code made it.
    value: Callable[[Any], None] | None = None
    ran: bool = False
    active: bool = True

    def tell(self, callback: Callable[..., None] | None, *arguments: Any) -> None:
        if callback is not None and self.active:
            self.shield(callback, *arguments)


_watches: list[Watch] = []
_by_file: dict[str, list[Watch]] = {}
# For each frame that is in a watched statement, the watches of that statement.
_inside: dict[FrameType, list[Watch]] = {}


def add(watch: Watch) -> Watch:
    _watches.append(watch)
    _by_file.clear()
    sys.settrace(_on_call)
    threading.settrace(_on_call)
    return watch


def _on_call(frame: FrameType, event: str, argument: Any) -> Any:
    code = frame.f_code
    watches = _by_file.get(code.co_filename)
    if watches is None:
        watches = _by_file[code.co_filename] = [w for w in _watches if w.place.in_file(code.co_filename)]
    if watches and any(watch.active for watch in watches):
        return _on_event
    if _inside and any(watch.value for watch in _inside.get(frame.f_back, ())):  # type: ignore[arg-type]
        frame.f_trace_lines = False
        return _on_event
    return None


def _on_event(frame: FrameType, event: str, argument: Any) -> Any:
    if event == "line":
        _on_line(frame)
    elif event == "exception":
        # A loop's own iterator ends by raising.
        if not isinstance(argument[1], (StopIteration, GeneratorExit)):
            for watch in _inside.pop(frame, ()):
                watch.tell(watch.raised, frame, argument[1].with_traceback(argument[2]))
    elif event == "return":
        for watch in _inside.pop(frame, ()):
            watch.tell(watch.after, frame)
        _offer_value(frame, argument)
    return _on_event


def _on_line(frame: FrameType) -> None:
    line = frame.f_lineno or 0
    before = _inside.pop(frame, [])
    now = [w for w in _by_file.get(frame.f_code.co_filename, ()) if w.place.first <= line <= w.place.last]
    if now:
        _inside[frame] = now
    for watch in before:
        if watch not in now:
            watch.tell(watch.after, frame)
    for watch in now:
        if watch not in before:
            watch.ran = True
            watch.tell(watch.before, frame)


def _offer_value(frame: FrameType, result: Any) -> None:
    caller, code = frame.f_back, frame.f_code
    if caller is None or code.co_name == "__new__":
        return
    for watch in _inside.get(caller, ()):
        if watch.value is None:
            continue
        made = result
        if code.co_name == "__init__" and code.co_varnames:
            made = frame.f_locals.get(code.co_varnames[0])
        span = instruction_span(caller.f_code, caller.f_lasti)
        if span is None:
            matches = watch.place.name in (code.co_name, type(made).__name__)
        else:
            matches = span[1::2] == (watch.place.end_line, watch.place.end_column)
        if matches and made is not None:
            watch.tell(watch.value, made)


def evaluate(source: str | ast.expr, frame: FrameType, **extra: Any) -> Any:
    """Evaluates an expression among a frame's variables, without rebinding any."""
    tree = ast.parse(source, mode="eval") if isinstance(source, str) else ast.Expression(source)
    code = compile(ast.fix_missing_locations(tree), "<control>", "eval")
    return eval(code, {**frame.f_globals, **frame.f_locals, **extra})


def expression_of(place: Place) -> ast.expr:
    """The place as an expression: of an assignment its value, and `a += b` as `a + b`."""
    statement = ast.parse(place.text).body[0]
    if isinstance(statement, ast.AugAssign):
        left = ast.parse(ast.unparse(statement.target), mode="eval").body
        return ast.BinOp(left, statement.op, statement.value)
    value = getattr(statement, "value", None)
    if not isinstance(value, ast.expr):
        raise ValueError(f"`{place.text}` is not an expression")
    return value
