"""The guard that LibCST needs: deep nesting overflows its native stack and kills the process."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from dllint.source.decoding import Unreadable

T = TypeVar("T")

MAX_PIECE_CHARACTERS = 2 * 2**20
MAX_NESTING_SCORE = 1000
_STACK_BYTES = 256 * 2**20
_RECURSION_LIMIT = 20_000

_SCORED = re.compile(r"""[-+*/%@&|^~<>.,"(\[{)\]}\n]|\b(?:lambda|elif|not|and|or|if|await|for|case)\b""")
_TEMPLATE = re.compile(r'\b(?:[ft]r?|r[ft])" *"', re.IGNORECASE)
_deep = threading.local()


def check_limits(code: str, masked: str) -> None:
    if len(code) > MAX_PIECE_CHARACTERS:
        raise Unreadable(f"one statement is larger than the limit of {MAX_PIECE_CHARACTERS // 2**20} MiB")
    if len(code) * 3 <= MAX_NESTING_SCORE:
        return
    # The fields of an f-string are code too, and the mask hides them.
    templates = (code[found.start() : found.end()] for found in _TEMPLATE.finditer(masked))
    inside = max((nesting_score(text) for text in templates if len(text) > 100), default=0)
    if nesting_score(masked) + inside > MAX_NESTING_SCORE:
        raise Unreadable("it is nested more deeply than the limit")


def nesting_score(masked: str) -> int:
    """The weight of the deepest path: 3 a bracket, 2 a lambda, 1 an operator, dot, quote or `elif`."""
    enclosing: list[int] = []
    floor = score = deepest = chained = 0
    for token in _SCORED.findall(masked.replace("\\\n", " ")):
        if token in "([{":
            enclosing += (floor, score)
            floor = score = score + 3
        elif token in ")]}":
            if enclosing:
                score, floor = enclosing.pop() + 1, enclosing.pop()
        elif token == "," or (token == "\n" and not enclosing):
            score = floor
        elif token in ("elif", "case"):
            chained += 1
        elif token != "\n":
            score += 2 if token == "lambda" else 1
        deepest = max(deepest, score)
    return deepest + chained


def on_deep_stack(work: Callable[[], T]) -> T:
    """Runs `work` in a thread with room for anything under the limits, and restores the process's settings."""
    if getattr(_deep, "active", False):
        return work()
    results: list[T] = []
    failures: list[BaseException] = []

    def run() -> None:
        _deep.active = True
        try:
            results.append(work())
        except BaseException as error:
            failures.append(error)

    old_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(old_limit, _RECURSION_LIMIT))
    old_size = threading.stack_size(_STACK_BYTES)
    try:
        # A daemon, so that Ctrl-C need not wait for it.
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
    finally:
        threading.stack_size(old_size)
    thread.join()
    sys.setrecursionlimit(old_limit)
    if failures:
        raise failures[0]
    return results[0]
