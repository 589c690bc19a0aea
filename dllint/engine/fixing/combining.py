"""Chooses the fixes of one file that can be applied in one round. The rest wait for the next."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from dllint.finding import Edit, Finding, Location
from dllint.fixes.editing.names import variants

_DEFINED = re.compile(r"^[ \t]*(?:def|class|import|from) (?!__init__|__call__)(\w+)", re.MULTILINE)
_NUMBER = re.compile(r"_?\d+$")


def compatible(findings: list[Finding], is_taken: Callable[[str], bool]) -> list[tuple[Finding, list[Edit]]]:
    """The findings to fix now, each with its edits. `is_taken` says whether any file has a word."""
    # The guard decides which names workers can see, and every other fix depends on that.
    guards = [finding for finding in findings if finding.code == "LDR107"]
    chosen: list[tuple[Finding, list[Edit]]] = []
    edits = _Edits()
    names = _Names(is_taken)
    lambdas: set[str] = set()
    for finding in guards[:1] or findings:
        new = [edit for edit in (finding.fix.edits if finding.fix else ()) if edit not in edits]
        definitions = {edit.text.strip() for edit in new if _DEFINED.search(edit.text)}
        # A lambda that is the same as another will use that one's function.
        if not lambdas.isdisjoint(definitions) or any(map(edits.conflict_with, new)):
            continue
        if (placed := names.claim(new)) is not None:
            chosen.append((finding, placed))
            edits.add(placed)
            lambdas.update(definitions if finding.detail.get("kind") == "lambda" else ())
    return chosen


class _Edits:
    """The edits of one round, by the lines that they touch."""

    def __init__(self) -> None:
        self._by_line: dict[int, list[Edit]] = {}

    def __contains__(self, edit: Edit) -> bool:
        return edit in self._by_line.get(edit.location.line, ())

    def add(self, edits: list[Edit]) -> None:
        for edit in edits:
            for line in _lines_of(edit):
                self._by_line.setdefault(line, []).append(edit)

    def conflict_with(self, edit: Edit) -> bool:
        return any(_conflict(edit, made) for line in _lines_of(edit) for made in self._by_line.get(line, ()))


class _Names:
    """The names that one round defines."""

    def __init__(self, is_taken: Callable[[str], bool]) -> None:
        self._is_taken = is_taken
        self._defined: set[str] = set()
        self._spare: dict[str, Iterator[str]] = {}

    def claim(self, edits: list[Edit]) -> list[Edit] | None:
        """Reserves the names that edits define, renumbering any that is taken. None if it cannot."""
        names = {name for edit in edits for name in _DEFINED.findall(edit.text)}
        stems = {name: _NUMBER.sub("", name) for name in sorted(names & self._defined)}
        if any(self._is_taken(name) or not self._is_taken(stem) for name, stem in stems.items()):
            return None
        self._defined |= names
        for old, stem in stems.items():
            spare = self._spare.setdefault(stem, variants(stem))
            new = next(name for name in spare if name not in self._defined and not self._is_taken(name))
            self._defined.add(new)
            # No file has the old name, so wherever it stands the fix has put it.
            edits = [replace(edit, text=re.sub(rf"\b{old}\b", new, edit.text)) for edit in edits]
        return edits


def _lines_of(edit: Edit) -> range:
    return range(edit.location.line, edit.location.end_line + 1)


def _conflict(first: Edit, second: Edit) -> bool:
    # Each would add the blank lines that were missing above the same statement.
    same_gap = first.location == second.location and first.text[:1] == second.text[:1] == "\n"
    return same_gap or _overlap(first.location, second.location)


def _overlap(first: Location, second: Location) -> bool:
    return (
        first.cell == second.cell
        and (first.line, first.column) < (second.end_line, second.end_column)
        and (second.line, second.column) < (first.end_line, first.end_column)
    )
