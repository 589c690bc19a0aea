"""Cuts a document into definitions that parse alone: functions, methods and single statements."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal

from dllint.source.decoding import Unreadable
from dllint.source.document import Document
from dllint.source.masking import open_brackets

if TYPE_CHECKING:
    from dllint.syntax.tree import Node

WORD = re.compile(r"[^\W\d]\w*")
_DEFINITION = re.compile(r"(?:async[ \t\\\n]+)?(def|class)[ \t\\\n]+([^\s(:\[\\]+)")
_CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")
_FIRST_LINE = re.compile(r"^([ \t\f]*)[^\s\\]", re.MULTILINE)
_MARGIN = re.compile(r"[ \t\f]*")
_HEADER_TOKEN = re.compile(r"[(\[{]|[)\]}]|:")
# A class inside more classes than this is not cut up, and parses whole.
_MAX_CLASS_DEPTH = 8

Kind = Literal["def", "class", "statement"]


class Definition:
    """One statement of a module or class body, with its decorators and clauses."""

    # These are worked out at first need. With `cached_property`, each definition would need a dict.
    _key = ""
    _line = 0
    _words: frozenset[str] | None = None
    _members: Sequence[Definition] | None = ()

    def __init__(
        self, document: Document, start: int, head: int, end: int, parent: Definition | None
    ) -> None:
        self.document = document
        self.start = start
        # Where the statement proper begins, after decorators and indentation.
        self.head = head
        self.end = end
        self.parent = parent
        # The definition's number in its body, after those of its classes: "3.2". Edits to bodies keep it.
        self.address = ""
        self._depth: int = parent._depth + 1 if parent else 0
        header = _DEFINITION.match(document.masked, head)
        self.kind: Kind = "statement"
        self.name = ""
        if header:
            self.kind = "def" if header[1] == "def" else "class"
            self.name = sys.intern(header[2])
        self.parsed: list[Node] | Unreadable | None = None
        if self.kind == "class" and self._depth < _MAX_CLASS_DEPTH:
            self._members = None

    @property
    def masked(self) -> str:
        return self.document.masked[self.start : self.end]

    @property
    def qualified_name(self) -> str:
        return f"{self.parent.qualified_name}.{self.name}" if self.parent else self.name

    @property
    def is_private(self) -> bool:
        """Whether the definition's name, or that of a class round it, is private."""
        return any(
            name.startswith("_") and not name.endswith("__") for name in self.qualified_name.split(".")
        )

    @property
    def key(self) -> str:
        self._key = self._key or definition_key(self.document.path, self.address)
        return self._key

    @property
    def members(self) -> Sequence[Definition]:
        """The definitions of a class's body. A class on one line has none, and parses whole."""
        if self._members is None:
            self._members = self._cut_body()
        return self._members

    @property
    def line(self) -> int:
        self._line = self._line or self.document.line_at(self.start)
        return self._line

    @property
    def words(self) -> frozenset[str]:
        if self._words is None:
            spelt = WORD.findall(self.document.masked, self.start, self.end)
            self._words = frozenset({*map(sys.intern, spelt)})
        return self._words

    @property
    def colon(self) -> int:
        """The offset after the colon that ends a definition's header."""
        depth = 0
        for token in _HEADER_TOKEN.finditer(self.document.masked, self.head, self.end):
            if token[0] == ":" and depth == 0:
                return token.end()
            depth += (token[0] in "([{") - (token[0] in ")]}")
        return self.end

    def _cut_body(self) -> Sequence[Definition]:
        masked = self.document.masked
        body = masked.find("\n", self.colon, self.end) + 1
        if body == 0 or masked[self.colon : body].strip():
            return ()
        return _addressed(_cut(self.document, body, self.end, self), f"{self.address}.")

    @property
    def is_indented(self) -> bool:
        """Whether the definition is indented, which Python counts from a line's last form feed."""
        margin = _MARGIN.match(self.document.code, self.start)
        return self.parent is not None or bool(margin and margin[0].rpartition("\f")[2])

    @property
    def is_unclosed(self) -> bool:
        """Whether the definition ends in a string that is never closed."""
        return any(self.start <= start < self.end for start, _ in self.document.unclosed_strings)

    @property
    def source(self) -> str:
        """The text to parse. A class's members are left out: they are definitions of their own."""
        code = self.document.code
        return code[self.start : self.colon] + " pass\n" if self.members else code[self.start : self.end]


def outline(document: Document) -> list[Definition]:
    return _addressed(
        [definition for cell in document.cells for definition in _cut(document, cell.start, cell.end, None)],
        "",
    )


def definition_key(path: str, address: str) -> str:
    return f"{address}@{path}"


def address_order(address: str) -> list[int]:
    """A key that sorts addresses as their definitions stand in the file."""
    return [int(number) for number in address.split(".") if number]


def _addressed(definitions: list[Definition], prefix: str) -> list[Definition]:
    for number, definition in enumerate(definitions):
        definition.address = sys.intern(f"{prefix}{number}")
    return definitions


@cache
def _lines_indented_at_most(width: int) -> re.Pattern[str]:
    return re.compile(rf"\n(?:[ \t]*\f)*+[ \t]{{0,{width}}}+(?=[^\s])")


def _cut(document: Document, start: int, end: int, parent: Definition | None) -> list[Definition]:
    masked = document.masked
    first = _FIRST_LINE.search(masked, start, end)
    if first is None:
        return []
    width = len(first[1].rpartition("\f")[2])
    definitions = []
    start_of_current, head, balanced_to = first.start(), first.end(1), first.start()
    depth = 0
    decorator_run: int | None = None
    for line in _lines_indented_at_most(width).finditer(masked, head, end):
        line_start, text = line.start() + 1, line.end()
        depth += open_brackets(masked, balanced_to, line_start)
        balanced_to = line_start
        if depth > 0 and not _DEFINITION.match(masked, text):
            if masked[text] == "@" and decorator_run is None:
                decorator_run = line_start
            elif masked[text] not in "@)":
                decorator_run = None
            continue
        # `def` and `class` cannot stand inside brackets, so one was left open above.
        next_start = decorator_run if depth > 0 and decorator_run is not None else line_start
        depth, decorator_run = 0, None
        if masked[line_start - 2] == "\\" or _CLAUSE.match(masked, text):
            continue
        if masked[head] != "@":
            definitions.append(Definition(document, start_of_current, head, next_start, parent))
            start_of_current = next_start
        head = text
    definitions.append(Definition(document, start_of_current, head, end, parent))
    return definitions
