"""The user's files as `ast` trees, which unlike the engine's can be edited and printed quickly."""

from __future__ import annotations

import ast
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from dllint.finding import Location
from dllint.source.decoding import Unreadable
from dllint.source.document import read_document

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
Function = ast.FunctionDef | ast.AsyncFunctionDef
Parents = dict[ast.AST, ast.AST]

_MAX_BROKEN_STATEMENTS = 20


class CannotRebuild(Exception):
    """Why a finding cannot be put to the test."""


class Source:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self.document = read_document(path)
            self.lines = self.document.code.split("\n")
            self.tree = _parse_what_parses(self.lines)
        except (Unreadable, RecursionError, MemoryError, ValueError) as error:
            raise CannotRebuild(f"{path} cannot be read: {getattr(error, 'reason', error)}") from None
        self.parents = parents_in(self.tree)

    def shift(self, cell: int | None) -> int:
        """What to add to a line of a cell to get a line of the tree."""
        return next((own.first_line - 1 for own in self.document.cells if own.number == cell), 0)

    def node_at(self, location: Location) -> ast.AST:
        """The smallest node that covers the location."""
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

    def location_of(self, node: Any, name: str | None = None) -> Location:
        """Of a node's first line, or of a name on it."""
        text = self.lines[node.lineno - 1]
        data = text.encode("utf-8", "replace")
        start = len(data[: node.col_offset].decode("utf-8", "ignore"))
        end = len(data[: node.end_col_offset].decode("utf-8", "ignore"))
        if node.end_lineno != node.lineno:
            end = len(text.rstrip())
        if name and (found := text.find(f" {name}", start)) >= 0:
            start, end = found + 1, found + 1 + len(name)
        return self.document.locate(node.lineno, start + 1, node.lineno, end + 1)


def _covers(node: Any, start: tuple[int, int], end: tuple[int, int]) -> bool:
    return hasattr(node, "end_col_offset") and (node.lineno, node.col_offset) <= start <= end <= (
        node.end_lineno,
        node.end_col_offset,
    )


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)


def _parse_what_parses(lines: list[str]) -> ast.Module:
    """A method or top-level statement with a syntax error, or with newer syntax than ours, is left out."""
    lines = list(lines)
    for _ in range(_MAX_BROKEN_STATEMENTS):
        try:
            return parse("\n".join(lines))
        except SyntaxError as error:
            first = _start_of_piece(lines, min(max(error.lineno or 1, 1), len(lines)) - 1)
            depth = _indentation(lines[first]) or 0
            depths = ((index, _indentation(lines[index])) for index in range(first + 1, len(lines)))
            end = next((index for index, own in depths if own is not None and own <= depth), len(lines))
            while first and lines[first - 1].lstrip().startswith("@"):
                first -= 1
            lines[first:end] = [lines[first][:depth] + "pass", *[""] * (end - first - 1)]
    raise ValueError("it has too many syntax errors")


def _indentation(line: str) -> int | None:
    """None for a line that starts no statement."""
    text = line.lstrip()
    return None if text[:1] in ("", "#", ")", "]", "}") else len(line) - len(text)


def _start_of_piece(lines: list[str], broken: int) -> int:
    depth = sys.maxsize
    for index in range(broken, -1, -1):
        own = _indentation(lines[index])
        if own is not None and own < depth:
            depth = own
            if own == 0 or lines[index].lstrip().startswith(("def ", "async def ")):
                return index
    return 0


def parents_in(tree: ast.AST) -> Parents:
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


def ancestors(node: ast.AST, parents: Parents) -> Iterator[ast.AST]:
    while node in parents:
        node = parents[node]
        yield node


def statement_of(node: ast.AST, parents: Parents) -> ast.stmt:
    return next(own for own in (node, *ancestors(node, parents)) if isinstance(own, ast.stmt))


def blocks_of(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """The lists of statements directly in a compound statement."""
    for name in ("body", "orelse", "finalbody"):
        block = getattr(node, name, None)
        if isinstance(block, list):
            yield block
    for clause in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield clause.body


def last_name(node: ast.AST) -> str:
    """`c` of `a.b.c` or `a.b.c(...)`."""
    if isinstance(node, ast.Call):
        node = node.func
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def replace_node(old: ast.AST, new: ast.AST | list[ast.stmt], parents: Parents) -> None:
    """A list takes the place of a statement."""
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
