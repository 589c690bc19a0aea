"""Paths, places and users' text, made safe to print."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence

from dllint.finding import Finding, Location, Verdict

# Controls, line separators, the marks that reorder text, and the surrogates of undecodable file names.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A word with the spaces before it. Code in backticks counts as one word.
_WORD = re.compile(r" *(?:`[^`]*`|[^ ])+")
_PLAIN_WORD = re.compile(r" *[^ ]+")


def printable(text: str) -> str:
    """One line that no terminal acts on: what it would act on is spelt as in a Python string."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> list[str]:
    return [printable(line.expandtabs(4)) for line in re.split(r"\r?\n", text.rstrip("\r\n"))]


def display_width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_character_width, text))


def _character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def wrapped(text: str, first_room: int, room: int) -> list[str]:
    """Wraps text into lines. No word is broken, so that a name or a path can be copied."""
    lines = [""]
    free = first_room
    for word in _words(text, room):
        # The first line may stay empty, where only the later ones have room for its word.
        if display_width(word) > free and (lines[-1] or free < display_width(word.lstrip(" ")) <= room):
            word = word.lstrip(" ")
            lines.append("")
            free = room
        lines[-1] += word
        free -= display_width(word)
    return lines


def _words(text: str, room: int) -> Iterator[str]:
    for word in _WORD.findall(text):
        yield from [word] if display_width(word.lstrip(" ")) <= room else _PLAIN_WORD.findall(word)


def aligned(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """The cells of a table, each padded to its column's width."""
    widths = [max(map(display_width, column)) for column in zip(*rows, strict=True)]
    return [
        [cell + " " * (width - display_width(cell)) for cell, width in zip(row, widths, strict=True)]
        for row in rows
    ]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def relative_path(path: str, start: str | None = None) -> str:
    try:
        path = os.path.relpath(path, start)
    except ValueError:  # On another Windows drive.
        path = os.path.abspath(path)
    return path.replace(os.sep, "/")


def repository_root() -> str:
    """What a CI host resolves paths against, even when the job runs in a subfolder."""
    folder = here = os.path.realpath(os.getcwd())
    while not os.path.exists(os.path.join(folder, ".git")):
        folder, child = os.path.dirname(folder), folder
        if folder == child:
            return here
    return folder


def repository_path(path: str, root: str) -> str:
    return relative_path(os.path.realpath(path), root)


def place(location: Location, start: str | None = None) -> str:
    cell = "" if location.cell is None else f"cell {location.cell}:"
    return f"{printable(relative_path(location.path, start))}:{cell}{location.line}:{location.column}"


def verdict_label(verdict: Verdict) -> str:
    return f"{verdict.status} ({verdict.evidence})"


def advice(finding: Finding) -> list[str]:
    """What follows the message, for hosts that show plain text."""
    lines = [f"note: {line}" for note in finding.notes for line in printable_lines(note)]
    if finding.help:
        lines += printable_lines(f"help: {finding.help}")
    if finding.fix:
        command = "dllint --fix" if finding.fix.safe else "dllint --fix --unsafe-fixes"
        lines.append(f"fix: {printable(finding.fix.message)} ({command})")
    if finding.verdict:
        lines += printable_lines(f"{verdict_label(finding.verdict)}: {finding.verdict.detail}")
    return lines
