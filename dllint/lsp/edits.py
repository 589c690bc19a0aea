"""The edits that the server makes itself: suppression comments, and a changed text as line edits."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from dllint.finding import Edit, Finding, Location
from dllint.source.decoding import Unreadable
from dllint.source.document import Document
from dllint.source.masking import tokens

_RULE_LIST = re.compile(r"#\s*dllint\s*:\s*ignore\s*\[[^\]]*[^\]\s,]")


def suppression(finding: Finding, lines: list[str]) -> Edit | None:
    """The edit that adds a suppression comment, or None where none fits on the finding's line or above it."""
    if finding.line > len(lines):
        return None
    text = "\n".join(lines)
    line = lines[finding.line - 1]
    start = sum(len(earlier) + 1 for earlier in lines[: finding.line - 1])
    end = start + len(line)
    spans = list(tokens(text))

    def insertion(offset: int, new: str) -> Edit:
        column = offset - start + 1
        return Edit(Location(finding.path, finding.cell, finding.line, column, finding.line, column), new)

    def is_continued(line_end: int) -> bool:
        for first, last in spans:
            if first < line_end <= last:
                return text[first] != "#" and line_end < last
        return text[:line_end].endswith("\\")

    for first, last in spans:
        if last == end and text[first] == "#" and (listed := _RULE_LIST.search(text, first, last)):
            return insertion(listed.end(), f", {finding.code}")
    comment = f"# dllint: ignore[{finding.code}]"
    if not is_continued(end):
        return insertion(end, "  " + comment)
    if start == 0 or not is_continued(start - 1):
        indent = line[: len(line) - len(line.lstrip())]
        return insertion(start, f"{indent}{comment}\n")
    return None


def differences(path: str, before: str, after: str) -> list[Edit]:
    """Edits of only the lines that differ, so that the editor keeps its cursor and marks."""
    try:
        old, new = Document(path, before), Document(path, after)
    except Unreadable:
        return []
    return [
        edit
        for cell in old.cells
        for edit in _line_edits(path, cell.number, old.lines(cell.number), new.lines(cell.number))
    ]


def _line_edits(path: str, cell: int | None, old: list[str], new: list[str]) -> Iterator[Edit]:
    def position(index: int) -> tuple[int, int]:
        return (index + 1, 1) if index < len(old) else (len(old), len(old[-1]) + 1)

    before, after = ([line + "\n" for line in lines[:-1]] + lines[-1:] for lines in (old, new))
    for kind, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            yield Edit(
                Location(path, cell, *position(start), *position(end)), "".join(after[new_start:new_end])
            )
