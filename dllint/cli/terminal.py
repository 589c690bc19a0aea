"""Standard output and standard error: colour, encodings, closed pipes and progress."""

from __future__ import annotations

import errno
import io
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from dllint.config import UsageError
from dllint.report.style import Style
from dllint.report.text import printable, printable_lines

SILENT, QUIET, NORMAL, VERBOSE = range(4)

_USUAL_WIDTH = 80
_PROGRESS_DELAY = 0.5
_PROGRESS_INTERVAL = 0.1
_BAR_WIDTH = 20
_CLEAR_LINE = "\r\x1b[K"


class Terminal:
    def __init__(self, color: str | None = None, verbosity: int = NORMAL) -> None:
        self.color = color
        self.verbosity = verbosity
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")

    def style(self, stream: TextIO | None) -> Style:
        """The style for a stream, or with None for a file."""
        width = _width_of(stream) if stream is not None and stream.isatty() else None
        return Style(self._wants_color(stream), width)

    def report_style(self, file: str | None) -> Style:
        """The style for a report that goes to this file, or with None to standard output."""
        return self.style(None if file else sys.stdout)

    def _wants_color(self, stream: TextIO | None) -> bool:
        if self.color in ("always", "never"):
            return self.color == "always"
        if stream is None or os.environ.get("NO_COLOR"):
            return False
        forced = any(os.environ.get(name, "0") not in ("", "0") for name in ("FORCE_COLOR", "CLICOLOR_FORCE"))
        return forced or _understands_escapes(stream)

    def write(self, data: str | bytes) -> None:
        """Writes to standard output. Bytes are source code, which must arrive unchanged."""
        if sys.stdout is None:
            return
        try:
            if isinstance(data, bytes):
                sys.stdout.buffer.write(data)
            else:
                sys.stdout.write(data)
            sys.stdout.flush()
        except OSError as error:
            # Python flushes again at exit, and would print the same error there.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            # Windows calls a pipe without a reader an invalid argument.
            if not isinstance(error, BrokenPipeError) and (os.name, error.errno) != ("nt", errno.EINVAL):
                raise UsageError(f"cannot write to standard output: {error.strerror}") from None

    def deliver(self, report: str | bytes, file: str | None) -> None:
        """Sends a report to its file, or to standard output."""
        if file is None:
            if self.verbosity > SILENT:
                self.write(report)
            return
        try:
            os.makedirs(os.path.dirname(os.path.abspath(file)), exist_ok=True)
            if isinstance(report, bytes):
                with open(file, "wb") as binary:
                    binary.write(report)
            else:
                with open(file, "w", encoding="utf-8", errors="backslashreplace") as stream:
                    stream.write(report)
        except OSError as error:
            raise UsageError(f"cannot write {file}: {error.strerror}") from None

    def tell(self, text: str, level: int = NORMAL) -> None:
        """Writes to standard error."""
        if self.verbosity >= level and sys.stderr is not None:
            with suppress(OSError):
                sys.stderr.write(text)
                sys.stderr.flush()

    def error(self, message: str) -> None:
        self._labelled("error", "error", message, SILENT)

    def warn(self, message: str) -> None:
        self._labelled("warning", "warning", message, NORMAL)

    def tell_of_run(self, message: str, *, is_error: bool = False) -> None:
        """Reports on a run.

        The program's own lines are quoted, so that none passes for ours or for a CI command.
        """
        first, *rest = printable_lines(message)
        (self.error if is_error else self.warn)(first)
        self.tell("".join(f"  | {line}\n" for line in rest), SILENT if is_error else NORMAL)

    def remark(self, message: str) -> None:
        self._labelled("note", "hint", message, VERBOSE)

    def crash(self, error: Exception) -> None:
        self.error(f"internal error: {type(error).__name__}: {error}")
        if self.verbosity < VERBOSE:
            self.tell("This is a bug in dllint. Run with --verbose for the traceback.\n", SILENT)
            return
        import traceback

        self.tell(
            "".join(line + "\n" for line in printable_lines("".join(traceback.format_exception(error))))
        )

    def _labelled(self, label: str, look: str, message: str, level: int) -> None:
        self.tell(f"{self.style(sys.stderr).paint(label, look)}: {printable(message)}\n", level)

    @contextmanager
    def progress(self, activity: str) -> Iterator[Callable[..., None] | None]:
        """A bar that appears once the work has taken a while, and is wiped when it ends."""
        if self.verbosity < NORMAL or sys.stderr is None or not _understands_escapes(sys.stderr):
            yield None
            return
        first_due = due = time.monotonic() + _PROGRESS_DELAY

        def show(done: int, total: int, note: str = "") -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + _PROGRESS_INTERVAL
                bar = "=" * (_BAR_WIDTH * min(done, total) // max(total, 1))
                self.tell(f"{_CLEAR_LINE}{activity} [{bar:<{_BAR_WIDTH}}] {done}/{total}{printable(note)}")

        try:
            yield show
        finally:
            if due != first_due:
                self.tell(_CLEAR_LINE)


def _width_of(terminal: TextIO) -> int:
    """The width of this stream's own terminal. The report goes to standard error while source is piped."""
    with suppress(ValueError):
        if (asked := int(os.environ.get("COLUMNS", ""))) > 0:
            return asked
    try:
        return os.get_terminal_size(terminal.fileno()).columns or _USUAL_WIDTH
    except (OSError, ValueError):
        return _USUAL_WIDTH


def _understands_escapes(stream: TextIO) -> bool:
    if not stream.isatty() or os.environ.get("TERM") == "dumb":
        return False
    # The old Windows console prints escapes as text. Newer terminals announce themselves.
    return os.name != "nt" or any(name in os.environ for name in ("WT_SESSION", "TERM_PROGRAM", "TERM"))
