"""The command line."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from dllint.cli.terminal import Terminal
from dllint.config import UsageError
from dllint.paths import stored_path
from dllint.version import __version__

CLEAN, FINDINGS, FAILURE, INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if argv is None:
        # The engine collects each root's garbage. The rest lives until the end, so a search for it is wasted.
        gc.disable()
        atexit.register(gc.freeze)
        # Reports give paths from the working directory, which may be spelt as it was typed.
        with suppress(OSError):
            os.chdir(stored_path(os.curdir))
        if sys.platform == "win32":
            _write_utf8()
    try:
        return _run(words)
    except KeyboardInterrupt:
        print("dllint: interrupted", file=sys.stderr)
        return INTERRUPTED


def _write_utf8() -> None:
    """A pipe would get the ANSI code page, which lacks most characters. CI and pre-commit read UTF-8."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not os.environ.get("PYTHONIOENCODING"):
            stream.reconfigure(encoding="utf-8")


def _run(words: list[str]) -> int:
    terminal = Terminal()
    try:
        if words in (["--version"], ["-V"], ["version"]):
            terminal.write(f"dllint {__version__}\n")
            return CLEAN
        from dllint.cli.arguments import parse

        arguments = parse(words)
        terminal = Terminal(arguments.color, arguments.verbosity)
        status: int = import_module(f"dllint.cli.{arguments.name}").run(arguments, terminal)
    except SystemExit as stop:  # From argparse, after help.
        terminal.write("")
        return CLEAN if not stop.code else FAILURE
    except UsageError as error:
        terminal.error(str(error))
        return FAILURE
    except Exception as error:
        terminal.crash(error)
        return FAILURE
    return status
