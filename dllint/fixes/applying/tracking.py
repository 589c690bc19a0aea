"""Follows a place in a file through the edits of one round of fixes."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dllint.finding import Edit, Location
from dllint.fixes.analysis.module import ParsedModule
from dllint.source.document import Document
from dllint.syntax.nodes import DefinitionNode

_Span = tuple[int, int]


@dataclass(frozen=True)
class Revision:
    """One file before and after a round of fixes."""

    path: str
    before: str
    after: str
    edits: Sequence[Edit]
    # The code and place of each finding that it mends.
    fixed: frozenset[tuple[str, Location]]

    @cached_property
    def old(self) -> ParsedModule:
        return ParsedModule(Document(self.path, self.before))

    @cached_property
    def new(self) -> ParsedModule:
        return ParsedModule(Document(self.path, self.after))

    @cached_property
    def _changes(self) -> list[tuple[_Span, _Span]]:
        """Each edit's span in the old text and in the new, in order."""
        changes, shift = [], 0
        spans = [(self.old.offsets(edit.location), len(edit.text)) for edit in self.edits]
        for (start, end), length in sorted(spans, key=lambda pair: pair[0]):
            changes.append(((start, end), (start + shift, start + shift + length)))
            shift += length - (end - start)
        return changes

    def follow(self, place: Location) -> Location | None:
        """Returns where a place is after the edits, or None if its code is gone or rewritten."""
        start, end = self.old.offsets(place)
        if any(first <= start < last or first < end <= last for (first, last), _ in self._changes):
            return self._moved(place)
        new_start = self._shifted(start)
        return self.new.locate(new_start, self._shifted(end - 1) + 1 if end > start else new_start)

    def near(self, place: Location) -> Location:
        """Returns the new position of the text at a place that cannot be followed."""
        offset = min(self._shifted(self.old.offsets(place)[0]), len(self.new.code) - 1)
        return self.new.locate(offset, offset)

    def written(self) -> list[ast.AST]:
        """Returns the nodes that start in the new text of an edit."""
        return _starting_in(self.new, [new for _, new in self._changes])

    def _shifted(self, offset: int) -> int:
        for (first, last), (new_first, new_last) in reversed(self._changes):
            if first <= offset:
                return new_first if offset < last else new_last + offset - last
        return offset

    def _moved(self, place: Location) -> Location | None:
        """Follows code that a fix has taken out and written anew, by finding its like in the new text."""
        old, new = self.old, self.new
        node = old.node_at(place)
        if node is None:
            return None
        olds = [
            other for other in _starting_in(old, [span for span, _ in self._changes]) if _is_like(other, node)
        ]
        news = [other for other in self.written() if _is_like(other, node)]
        if len(olds) > 1 or len(news) > 1:
            olds = [other for other in olds if _is_like(old.statement(other), old.statement(node))]
            news = [other for other in news if _is_like(new.statement(other), old.statement(node))]
        if node not in olds or len(olds) != len(news):
            return None
        twin = news[olds.index(node)]
        start, end = old.offsets(place)
        shift = new.start(twin) - old.start(node)
        return new.locate(start + shift, new.end(twin) if end == old.end(node) else end + shift)


def _starting_in(module: ParsedModule, spans: list[_Span]) -> list[ast.AST]:
    placed = (node for node in module.scope if isinstance(node, ast.expr | ast.stmt))
    inside = [node for node in placed if any(first <= module.start(node) < last for first, last in spans)]
    return sorted(inside, key=module.start)


def _is_like(one: ast.AST, other: ast.AST) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, DefinitionNode) and isinstance(other, DefinitionNode):
        return one.name == other.name
    return ast.dump(one) == ast.dump(other)
