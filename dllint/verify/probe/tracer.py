"""Watches flagged statements of an unmodified program, through `sys.settrace`."""

from __future__ import annotations

import ast
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from .failures import instruction_span
from .plan import NotTried, SourceRange


@dataclass(eq=False)
class Watchpoint:
    place: SourceRange
    # Runs a callback, so that its errors never reach the program.
    shield: Callable[..., None]
    before: Callable[[FrameType], None] | None = None
    after: Callable[[FrameType], None] | None = None
    raised: Callable[[FrameType, BaseException], None] | None = None
    # Gets what the call at this place gave, if Python code made it.
    value: Callable[[Any], None] | None = None
    # Gets an error that the program was spared, and the variables as they were then.
    faulted: Callable[[dict[str, Any], Exception], None] | None = None
    ran: bool = False
    active: bool = True

    def tell(self, callback: Callable[..., None] | None, *arguments: Any) -> None:
        if callback is not None and self.active:
            self.shield(callback, *arguments)


_watches: list[Watchpoint] = []
_by_file: dict[str, list[Watchpoint]] = {}
# For each frame that is in a watched statement, the watches of that statement.
_inside: dict[FrameType, list[Watchpoint]] = {}
# The first fault in that statement, which is told when the statement ends.
_faults: dict[tuple[FrameType, Watchpoint], tuple[dict[str, Any], Exception]] = {}


def add(watch: Watchpoint) -> Watchpoint:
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
                if not _tell_fault(frame, watch):
                    watch.tell(watch.raised, frame, argument[1].with_traceback(argument[2]))
    elif event == "return":
        for watch in _inside.pop(frame, ()):
            _leave(frame, watch)
        _offer_value(frame, argument)
    return _on_event


def _on_line(frame: FrameType) -> None:
    # Before Python 3.13 this is a copy, which keeps deleted variables alive until it is read again.
    frame.f_locals  # noqa: B018
    line = frame.f_lineno or 0
    before = _inside.pop(frame, [])
    now = [w for w in _by_file.get(frame.f_code.co_filename, ()) if w.place.first <= line <= w.place.last]
    if now:
        _inside[frame] = now
    for watch in before:
        if watch not in now:
            _leave(frame, watch)
    for watch in now:
        if watch not in before:
            watch.ran = True
            watch.tell(watch.before, frame)


def _leave(frame: FrameType, watch: Watchpoint) -> None:
    if not _tell_fault(frame, watch):
        watch.tell(watch.after, frame)


def note_fault(error: Exception) -> None:
    """Keeps a fault for each running statement that is watched for faults."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        for watch in _by_file.get(frame.f_code.co_filename, ()):
            is_inside = watch.place.first <= line <= watch.place.last
            if watch.faulted and is_inside and watch.active and (frame, watch) not in _faults:
                _faults[frame, watch] = variables_of(frame), error


def _tell_fault(frame: FrameType, watch: Watchpoint) -> bool:
    fault = _faults.pop((frame, watch), None)
    if fault is not None:
        watch.tell(watch.faulted, *fault)
    return fault is not None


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


def variables_of(frame: FrameType) -> dict[str, Any]:
    return {**frame.f_globals, **frame.f_locals}


def evaluate(source: str | ast.expr, variables: dict[str, Any], **extra: Any) -> Any:
    """Evaluates without rebinding a variable. Unless the source `only_reads`, use a disposable process."""
    tree = ast.parse(source, mode="eval") if isinstance(source, str) else ast.Expression(source)
    code = compile(ast.fix_missing_locations(tree), "<control>", "eval")
    return eval(code, {**variables, **extra})


def only_reads(source: str | ast.expr) -> bool:
    """Whether it calls nothing and iterates nothing."""
    tree = ast.parse(source, mode="eval") if isinstance(source, str) else source
    return not any(isinstance(node, (ast.Call, ast.comprehension, ast.Starred)) for node in ast.walk(tree))


def peek(source: str | ast.expr, frame: FrameType) -> Any:
    """Returns the value of an expression that the program is evaluating anyway."""
    if not only_reads(source):
        text = source if isinstance(source, str) else ast.unparse(source)
        raise NotTried(f"`{text}` would have to be called a second time")
    return evaluate(source, variables_of(frame))


def expression_of(place: SourceRange) -> ast.expr:
    """Parses the place as an expression: of an assignment its value, and `a += b` as `a + b`."""
    statement = ast.parse(place.text).body[0]
    if isinstance(statement, ast.AugAssign):
        left = ast.parse(ast.unparse(statement.target), mode="eval").body
        return ast.BinOp(left, statement.op, statement.value)
    value = getattr(statement, "value", None)
    if not isinstance(value, ast.expr):
        raise ValueError(f"`{place.text}` is not an expression")
    return value
