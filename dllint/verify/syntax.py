"""The user's files as `ast` trees, which unlike the engine's can be edited and printed quickly."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from dllint.finding import Location
from dllint.index.module import Module
from dllint.source.decoding import Unreadable
from dllint.source.document import read_document
from dllint.syntax.nodes import Parents, parents_in
from dllint.syntax.standard import parse, parse_document


class CannotRebuild(Exception):
    """Why a finding cannot be put to the test."""


class EditableModule:
    """One file's tree, parsed afresh so that it can be edited. Code that does not parse is left out."""

    def __init__(self, path: str, overlays: Mapping[str, str] | None = None) -> None:
        self.path = path
        try:
            self.document = read_document(path, overlays)
        except Unreadable as error:
            raise CannotRebuild(f"{path} cannot be read: {error.reason}") from None
        self.outline = Module(self.document)
        self.lines = self.document.code.split("\n")
        self.tree, broken = parse_document(self.document, to_run=True)
        if broken and not self.tree.body:
            raise CannotRebuild(f"{path} cannot be read: it has too many syntax errors")
        self.parents = parents_in(self.tree)

    def shift(self, cell: int | None) -> int:
        """Returns what to add to a line of a cell to get a line of the tree."""
        return next((own.first_line - 1 for own in self.document.cells if own.number == cell), 0)

    def node_at(self, location: Location) -> ast.AST:
        """Returns the smallest node that covers the location."""
        shift = self.shift(location.cell)
        start = self._position(location.line + shift, location.column)
        end = self._position(location.end_line + shift, location.end_column)
        covering = [node for node in ast.walk(self.tree) if _covers(node, start, end)]
        if not covering:
            raise CannotRebuild(
                f"the Python that runs dllint cannot parse line {location.line} of {self.path}"
            )
        # A walk goes from the outside in.
        return covering[-1]

    def _position(self, line: int, column: int) -> tuple[int, int]:
        text = self.lines[line - 1] if line <= len(self.lines) else ""
        return line, len(text[: column - 1].encode("utf-8", "replace"))


def _covers(node: Any, start: tuple[int, int], end: tuple[int, int]) -> bool:
    if not hasattr(node, "end_col_offset"):
        return False
    return (node.lineno, node.col_offset) <= start <= end <= (node.end_lineno, node.end_col_offset)


def replace_node(old: ast.AST, new: ast.AST | list[ast.stmt], parents: Parents) -> None:
    """Puts a new node in the place of an old one. A list can take the place of a statement."""
    parent = parents[old]
    nodes: list[Any] = new if isinstance(new, list) else [new]
    for name, value in ast.iter_fields(parent):
        if value is old:
            setattr(parent, name, new)
        elif isinstance(value, list) and old in value:
            index = value.index(old)
            value[index : index + 1] = nodes
            if not value and name != "orelse":
                value.append(ast.Pass())
    for node in nodes:
        parents[node] = parent
        parents.update(parents_in(node))


def expression(text: str) -> Any:
    return statement(text).value


def statement(text: str) -> Any:
    return parse(text).body[0]
