"""The files that take the output of a program or a worker."""

from __future__ import annotations

import contextlib
import os

_MAX_BYTES = 2**22
_TAIL_BYTES = 2**16
_MAX_LINE_LENGTH = 300
_STACK_LINES = (
    *("  ", "Traceback (most", "Stack (most", "Current thread", "Thread 0x", "Timeout ("),
    *("Extension modules:", "Fatal Python error: Aborted"),
)


def trim(log: str) -> None:
    """A process that prints without end must not fill the disk."""
    with contextlib.suppress(OSError):
        if os.path.getsize(log) > _MAX_BYTES:
            with open(log, "r+b") as stream:
                stream.seek(-_TAIL_BYTES, os.SEEK_END)
                kept = stream.read()
                stream.seek(0)
                stream.truncate(stream.write(kept))


def tail(log: str) -> str:
    try:
        with open(log, "rb") as stream:
            stream.seek(max(0, os.path.getsize(log) - _TAIL_BYTES))
            return stream.read().decode("utf-8", "replace").replace("\r\n", "\n")
    except OSError:
        return ""


def last_lines(text: str, count: int) -> str:
    """Returns the last lines of the text that are no part of a stack."""
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(_STACK_LINES)]
    return "\n".join(line[:_MAX_LINE_LENGTH] for line in lines[-count:])
