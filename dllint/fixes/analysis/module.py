"""A document's tree, with the way between nodes, offsets and locations."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import PurePath
from typing import Any, TypeVar

from dllint.finding import Finding, Location, Tag
from dllint.fixes.errors import NoFix
from dllint.source.document import Document
from dllint.syntax.nodes import DefinitionNode, Import, children, dotted, is_main_guard, nodes
from dllint.syntax.outline import WORD
from dllint.syntax.scopes import Scopes
from dllint.syntax.standard import parse_document

_Node = TypeVar("_Node", bound=ast.AST)
_INDENT = re.compile(r"[ \t]*")


class ParsedModule(Scopes):
    """A whole file as fixes read it: its tree and scopes, with the offset of each node in its text."""

    def __init__(self, document: Document) -> None:
        tree, self.broken = parse_document(document)
        super().__init__(tree)
        self.document = document
        self.code = document.code
        self.lines = self.code.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self._nodes: dict[tuple[ast.AST, type], list[Any]] = {}

    def nodes(self, root: ast.AST, kind: type[_Node]) -> Sequence[_Node]:
        """Returns the nodes of one kind under the root. They are cached for the fixes that follow."""
        if (root, kind) not in self._nodes:
            every = nodes(root, ast.AST) if kind is ast.AST else self.nodes(root, ast.AST)
            self._nodes[root, kind] = [node for node in every if isinstance(node, kind)]
        return self._nodes[root, kind]

    def start(self, node: Any) -> int:
        """Returns the node's offset in `code`. A decorated definition starts at its `def` or `class`."""
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: Any) -> int:
        return self._offset(node.end_lineno, node.end_col_offset)

    def text(self, node: ast.AST) -> str:
        return self.code[self.start(node) : self.end(node)]

    def line_start(self, offset: int) -> int:
        return self.code.rfind("\n", 0, offset) + 1

    def line_end(self, offset: int) -> int:
        """Returns the offset after the line's line feed."""
        return self.code.index("\n", offset) + 1

    def indent_at(self, offset: int) -> str:
        found = _INDENT.match(self.code, self.line_start(offset))
        return found[0] if found else ""

    def indent(self, node: ast.AST) -> str:
        return self.indent_at(self.start(node))

    def name_span(self, definition: DefinitionNode) -> tuple[int, int]:
        pattern = re.compile(r"(?:def|class)[\s\\]+(\w+)")
        found = pattern.search(self.code, self.start(definition))
        assert found is not None
        return found.span(1)

    def offsets(self, location: Location) -> tuple[int, int]:
        """Returns the start and end of a location in `code`."""
        cell = next((cell for cell in self.document.cells if cell.number == location.cell), None)
        if cell is None or cell.first_line + location.end_line - 1 > len(self.lines):
            raise NoFix("the location is outside the file")
        start = self._starts[cell.first_line + location.line - 2] + location.column - 1
        return start, self._starts[cell.first_line + location.end_line - 2] + location.end_column - 1

    def locate(self, start: int, end: int) -> Location:
        line, end_line = bisect_right(self._starts, start), bisect_right(self._starts, end)
        columns = start - self._starts[line - 1] + 1, end - self._starts[end_line - 1] + 1
        return self.document.locate(line, columns[0], end_line, columns[1])

    def covering(self, location: Location) -> list[ast.AST]:
        """Returns the nodes that hold the location, innermost first. None do if it is in another file."""
        if location.path != self.document.path:
            return []
        start, end = self._span(location)
        # A location may take in an expression's own parentheses.
        while self.code[start] == "(" and self.code[end - 1] == ")" and self._closes(start) == end:
            inner = self.code[start + 1 : end - 1]
            start, end = end - 1 - len(inner.lstrip()), start + 1 + len(inner.rstrip())
        found: list[ast.AST] = []
        begun = bisect_right(self.tree.body, start, key=self._start_with_decorators)
        pending: list[ast.AST] = [self.tree.body[begun - 1]] if begun else []
        while pending:
            node = pending.pop()
            placed = hasattr(node, "lineno")
            if placed and self._start_with_decorators(node) <= start and end <= self.end(node):
                found.append(node)
                pending = children(node)
            elif not placed:
                pending += children(node)
        return found[::-1]

    def node_at(self, location: Location) -> ast.AST | None:
        """Returns the innermost node at the location, if that is in this file."""
        return next(iter(self.covering(location)), None)

    def at(self, location: Location, kind: type[_Node]) -> _Node:
        """Returns the innermost node at the location, and withholds the fix unless it is of this kind."""
        found = self.node_at(location)
        if not isinstance(found, kind):
            raise NoFix("the code has a form that the fix does not handle")
        return found

    def marked(self, finding: Finding, tag: Tag) -> list[ast.AST]:
        """Returns this file's nodes at those related places of a finding that have the tag."""
        return [node for place in finding.places(tag) if (node := self.node_at(place))]

    def under_guard(self, node: ast.AST) -> bool:
        """Whether a worker, which imports the script, skips this node."""
        chain = [node, *self.ancestors(node)]
        return any(is_main_guard(self.parent[inner]) and self._in_body(inner) for inner in chain[:-1])

    def importable(self, binder: ast.AST) -> bool:
        """Whether importing the module makes this binding."""
        return self.scope[binder] is self.tree and not self.under_guard(binder)

    def is_unconditional(self, binder: ast.AST) -> bool:
        """Whether every import of the module makes this binding."""
        statement = self.statement(binder)
        is_simple = isinstance(statement, Import | ast.Assign) or statement is binder or self.value_of(binder)
        return bool(is_simple) and self.parent[statement] is self.tree

    def comes_before(self, first: ast.AST, second: ast.AST) -> bool:
        """Whether two nodes are in one scope, and the first starts before the second."""
        return self.scope[first] is self.scope[second] and self.start(first) < self.start(second)

    def runs_before(self, binder: ast.AST, top: ast.stmt) -> bool:
        return self.importable(binder) and self.end(binder) < self.start(top)

    def has_variable(self, name: str) -> bool:
        """Whether any scope binds or reads the name."""
        return self.is_in_broken_code(name) or bool(self.names.get(name) or self._bound.get(name))

    def is_in_broken_code(self, name: str) -> bool:
        """Whether code that does not parse has the name."""
        return any(name in unread.words for unread in self.broken)

    def is_free(self, name: str) -> bool:
        """Whether a new global of this name would neither hide anything nor be replaced."""
        used = self.binders(name, self.tree) or self.uses(name, self.tree)
        return not used and not self.is_in_broken_code(name)

    @cached_property
    def name(self) -> str:
        """The last part of the name that the module is imported by."""
        path = PurePath(self.document.path)
        return path.parent.name if path.stem == "__init__" else path.stem

    @cached_property
    def file_name(self) -> str:
        return PurePath(self.document.path).name

    @cached_property
    def strings(self) -> dict[str, list[ast.Constant]]:
        """The string literals, by what follows their last dot or colon."""
        found: dict[str, list[ast.Constant]] = {}
        for node in self.scope:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                found.setdefault(node.value.replace(":", ".").rpartition(".")[2], []).append(node)
        return found

    @cached_property
    def aliases(self) -> list[ast.alias]:
        return [node for node in self.scope if isinstance(node, ast.alias)]

    @cached_property
    def classes(self) -> list[ast.ClassDef]:
        return [node for node in self.scope if isinstance(node, ast.ClassDef)]

    @cached_property
    def own_namespaces(self) -> list[ast.Subscript]:
        """The expressions that give the module itself, such as `sys.modules[__name__]`."""
        parents = (self.parent[use] for use in self.names.get("__name__", ()))
        return [
            found
            for found in parents
            if isinstance(found, ast.Subscript) and dotted(found.slice) == "__name__"
        ]

    @cached_property
    def functions_by_text(self) -> dict[str, list[ast.FunctionDef]]:
        """The top-level functions, by their `nameless` text."""
        found: dict[str, list[ast.FunctionDef]] = {}
        for statement in self.tree.body:
            if isinstance(statement, ast.FunctionDef):
                found.setdefault(nameless(statement), []).append(statement)
        return found

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(WORD.findall(self.code))

    @cached_property
    def has_star_import(self) -> bool:
        return bool(self.binders("*", self.tree))

    @cached_property
    def is_script(self) -> bool:
        return any(is_main_guard(statement) for statement in self.tree.body)

    @cached_property
    def unit(self) -> str:
        """One level of the file's indentation."""
        bodies = (getattr(statement, "body", None) for statement in self.tree.body)
        return next((indent for body in bodies if body and (indent := self.indent(body[0]))), "    ")

    @cached_property
    def quote(self) -> str:
        return "'" if self.code.count("'") > self.code.replace('"""', "").count('"') else '"'

    @cached_property
    def width(self) -> int:
        """The line length that the file seems to allow."""
        return min(120, max(88, *map(len, self.lines)))

    def _start_with_decorators(self, node: ast.AST) -> int:
        return self.start((getattr(node, "decorator_list", None) or [node])[0])

    def _in_body(self, statement: ast.AST) -> bool:
        return statement in getattr(self.parent[statement], "body", ())

    def _closes(self, start: int) -> int:
        depth = 0
        for bracket in re.compile(r"[()]").finditer(self.document.masked, start):
            depth += 1 if bracket[0] == "(" else -1
            if depth == 0:
                return bracket.end()
        return -1

    def _span(self, location: Location) -> tuple[int, int]:
        start, end = self.offsets(location)
        if start >= len(self.code) or end > len(self.code):
            raise NoFix("the location is outside the file")
        return start, end

    def _offset(self, line: int, byte: int) -> int:
        text = self.lines[line - 1]
        return self._starts[line - 1] + (byte if text.isascii() else len(text.encode()[:byte].decode()))


def nameless(function: ast.FunctionDef) -> str:
    """Returns a text that is the same for two functions that differ only in name and layout."""
    return ast.dump(function).partition(", ")[2]


class ModuleCache:
    """The most recently used modules, up to a total number of characters."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._modules: dict[Document, ParsedModule] = {}

    def module_of(self, document: Document) -> ParsedModule:
        module = self._modules.pop(document, None)
        if module is None:
            module = ParsedModule(document)
            self._room -= len(document.code)
        while self._room < 0 and self._modules:
            self._room += len(self._modules.pop(next(iter(self._modules))).code)
        self._modules[document] = module
        return module
