"""An error as plain data, whether it was caught here or printed by a worker."""

from __future__ import annotations

import itertools
import re
import signal
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple

from .plan import is_users

_FRAME = re.compile(r'^\s*File "(.+)", line (\d+),? in (.+)$', re.MULTILINE)
_TRACEBACK = "Traceback (most recent call last):"
_RAISED = re.compile(r"^([A-Za-z_][\w.<>]*)(?::[ \t]?(.*))?$", re.MULTILINE)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_CHAINED = re.compile(r"\n(The above exception was|During handling of the above) [^\n]+:\s*\Z")
_MAX_MESSAGE = 400
_MAX_CAUSES = 8


class StackFrame(NamedTuple):
    file: str
    line: int
    function: str


@dataclass
class Failure:
    kind: str
    message: str
    # Outermost first.
    frames: list[StackFrame] = field(default_factory=list)
    # What was being handled when it was raised.
    cause: Failure | None = None

    def __str__(self) -> str:
        return " ".join(self.in_lines().split())

    def in_lines(self) -> str:
        """Words the failure, with the line breaks of its message."""
        message = _ADDRESS.sub("", self.message).strip()
        if len(message) > _MAX_MESSAGE:
            message = message[:_MAX_MESSAGE] + "..."
        return f"{self.kind}: {message}" if message else self.kind

    def unwrapped(self, is_wanted: Callable[[Failure], bool]) -> Failure:
        """Returns the wanted one among its causes, or else itself.

        Code may catch an error and raise its own.
        """
        link: Failure | None = self
        while link is not None and not is_wanted(link):
            link = link.cause
        return link or self

    def is_from_worker(self) -> bool:
        return self.passes_through("_worker_loop")

    def is_unsent_batch(self) -> bool:
        """A worker's queue prints what it cannot pickle and drops it, and the loop waits for ever."""
        return self.passes_through("_feed")

    def is_worker_death(self) -> bool:
        return "DataLoader worker (pid" in self.message

    def passes_through(self, function: str) -> bool:
        return any(frame.function == function for frame in self.frames)

    def users_frame(self) -> StackFrame | None:
        return next((frame for frame in reversed(self.frames) if is_users(frame.file)), None)


def failure_of(error: BaseException, depth: int = 0) -> Failure:
    try:
        message = str(error)
    except Exception:
        message = ""
    if "in DataLoader worker process" in message and (inner := failure_in_text(message)):
        return inner
    frames = [
        StackFrame(frame.f_code.co_filename, line or 0, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    earlier = error.__cause__ or error.__context__
    cause = failure_of(earlier, depth + 1) if earlier is not None and depth < _MAX_CAUSES else None
    return Failure(type(error).__name__, message, frames, cause)


def attempt(action: Callable[[], object]) -> Failure | None:
    try:
        action()
    except (Exception, SystemExit) as error:
        return failure_of(error)
    return None


def failure_in_text(text: str) -> Failure | None:
    """Parses the last traceback that was printed."""
    before, found, rest = text.rpartition(_TRACEBACK)
    raised = _RAISED.search(rest)
    if not found or raised is None:
        return None
    message = (raised[2] or "") + rest[raised.end() :]
    chained = _CHAINED.search(before)
    cause = failure_in_text(before[: chained.start()]) if chained else None
    return Failure(raised[1].rpartition(".")[2], message.strip(), _frames(rest[: raised.start()]), cause)


def dumped_frames(text: str) -> list[StackFrame]:
    """Parses the stack that faulthandler printed for the current thread."""
    # From Python 3.14 the C stack follows.
    _, found, rest = text.partition("C stack trace")[0].rpartition("(most recent call first):")
    return _frames(rest)[::-1] if found else []


def _frames(text: str) -> list[StackFrame]:
    return [StackFrame(file, int(line), name.strip()) for file, line, name in _FRAME.findall(text)]


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def exit_status(stop: SystemExit) -> int:
    return stop.code if isinstance(stop.code, int) else int(stop.code is not None)


def instruction_span(code: CodeType, offset: int) -> tuple[int, ...] | None:
    """Returns an instruction's line, end line, column and end column, from Python 3.11 on."""
    positions = getattr(code, "co_positions", None)
    if positions is None or offset < 0:
        return None
    span = next(itertools.islice(positions(), offset // 2, None), (None,))
    return None if None in span else span  # type: ignore[return-value]
