"""The limits that LibCST needs: deep nesting overflows its native stack and kills the process."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from dllint.source.decoding import Unreadable

T = TypeVar("T")

MAX_DEFINITION_CHARACTERS = 2 * 2**20
MAX_NESTING_SCORE = 1000
# CPython on Windows refuses 256 MiB or more, and macOS anything but whole pages.
_STACK_BYTES = 255 * 2**20
_RECURSION_LIMIT = 20_000
_INTERRUPT_DELAY = 0.2

_SCORED = re.compile(r"""[-+*/%@&|^~<>.,:"(\[{)\]}\n]|\b(?:lambda|elif|not|and|or|if|await|for|in|case)\b""")
_TEMPLATE = re.compile(r'\b(?:[ft]r?|r[ft])" *"', re.IGNORECASE)
_deep = threading.local()
_settings_lock = threading.RLock()
# For each deep thread that is running, the recursion limit from before the first of them.
_saved_limits: list[int] = []


def check_limits(code: str, masked: str) -> None:
    if len(code) > MAX_DEFINITION_CHARACTERS:
        raise Unreadable(
            f"one statement is larger than the limit of {MAX_DEFINITION_CHARACTERS // 2**20} MiB"
        )
    if len(code) * 3 <= MAX_NESTING_SCORE:
        return
    # The fields of an f-string are code too, and the mask hides them.
    templates = (code[found.start() : found.end()] for found in _TEMPLATE.finditer(masked))
    inside = max((_template_score(text) for text in templates if len(text) > 100), default=0)
    if nesting_score(masked) + inside > MAX_NESTING_SCORE:
        raise Unreadable("it is nested more deeply than the limit")


def _template_score(text: str) -> int:
    # Strings inside its fields can hide their nesting, but not their number of tokens.
    return max(nesting_score(text), sum(token not in ",:\n" for token in _SCORED.findall(text)) // 10)


def nesting_score(masked: str) -> int:
    """The weight of the deepest path: 3 a bracket, 2 a lambda, 1 an operator, dot, quote or `elif`."""
    enclosing: list[tuple[int, int, int]] = []
    # A comma ends a path, unless it is among the names of an open `lambda` or `for`.
    floor = score = headers = deepest = chained = 0
    for token in _SCORED.findall(masked.replace("\\\n", " ")):
        if token in "([{":
            enclosing.append((floor, score + 1, headers))
            floor = score = score + 3
            headers = 0
        elif token in ")]}":
            if enclosing:
                floor, score, headers = enclosing.pop()
        elif (token == "," and not headers) or (token == "\n" and not enclosing):
            score, headers = floor, 0
        elif token in (":", "in"):
            headers = max(0, headers - 1)
        elif token in ("elif", "case"):
            chained += 1
        elif token not in ",\n":
            score += 2 if token == "lambda" else 1
            headers += token in ("lambda", "for")
        deepest = max(deepest, score)
    return deepest + chained


def on_deep_stack(work: Callable[[], T]) -> T:
    """Runs `work` in a thread with room for anything under the limits, and restores the settings."""
    if getattr(_deep, "active", False):
        return work()
    results: list[T] = []
    failures: list[BaseException] = []

    def run() -> None:
        _deep.active = True
        try:
            results.append(_in_wide_frame(work))
        except BaseException as error:
            failures.append(error)
        finally:
            _restore_limit()

    # A daemon, so that Ctrl-C need not wait for it.
    thread = threading.Thread(target=run, daemon=True)
    with _settings_lock:
        _saved_limits.append(_saved_limits[0] if _saved_limits else sys.getrecursionlimit())
        sys.setrecursionlimit(max(_saved_limits[0], _RECURSION_LIMIT))
        old_size = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        except RuntimeError:
            _restore_limit()
            raise
        finally:
            threading.stack_size(old_size)
    # On Windows, Ctrl-C does not interrupt a wait.
    while thread.is_alive():
        thread.join(_INTERRUPT_DELAY)
    if failures:
        raise failures[0]
    return results[0]


def _in_wide_frame(work: Callable[[], T]) -> T:
    return work()


# CPython maps and unmaps a block of frames whenever a recursion crosses its edge, which is a tenth of a run.
# It rounds a block up to a power of two, so this frame brings one with a free megabyte.
_in_wide_frame.__code__ = _in_wide_frame.__code__.replace(co_stacksize=2**17)


def _restore_limit() -> None:
    """The limit is the whole process's, so only the last deep thread may lower it."""
    with _settings_lock:
        limit = _saved_limits.pop()
        if not _saved_limits:
            sys.setrecursionlimit(limit)
