"""Parses one definition at a time with LibCST, and finds positions only where they are asked for."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from dllint.finding import Location
from dllint.source.decoding import Unreadable
from dllint.syntax.limits import check_limits
from dllint.syntax.outline import Definition
from dllint.syntax.standard import is_valid
from dllint.syntax.tree import If, Node

if TYPE_CHECKING:
    import libcst

_Span = tuple[int, int, int, int]

# An indented definition parses unchanged under this line; dedenting would alter its strings and columns.
_INDENT_HEADER = "if 1:\n"
_ASYNC_KEYWORD_ARGUMENT = re.compile(r"\basync(?=\s*=[^=])")
_OLD_PRINT = re.compile(
    r"""^([ \t]*print) (?= *(?:["']|(?!(?:if|in|is|or|and|for|not)\b)\w))""", re.MULTILINE
)
# Python counts indentation from a line's last form feed, but LibCST takes all before it for some.
_PAGE_BREAK = re.compile(r"^[ \t\f]*\f", re.MULTILINE)
_T_PREFIX = re.compile(r'[tT](?=[rR]?")(?:(?<!\w.)|(?<=\b[rR].))')
_SPACE_IN_INDENT = re.compile(r"^\t*+ [ \t]*+\S", re.MULTILINE)
_LONE_BACKSLASH = re.compile(r"^[ \t]*\\$", re.MULTILINE)


def statements_of(definition: Definition) -> list[Node]:
    """Parses a definition, once. Raises `Unreadable`, with a line of the document's code."""
    if definition.parsed is None:
        try:
            definition.parsed = _lowered(definition)
        except Unreadable as problem:
            last = definition.line + definition.source.count("\n") - 1
            line = definition.line + problem.line - 1
            definition.parsed = Unreadable(problem.reason, max(definition.line, min(line, last)))
    if isinstance(definition.parsed, Unreadable):
        raise Unreadable(definition.parsed.reason, definition.parsed.line)
    return definition.parsed


def locate(definition: Definition, index: int) -> Location:
    """Where the definition's node of this index is."""
    text = _parsable_text(definition)
    line, column, end_line, end_column = _spans(_Keyed(text, definition))[index]
    first = 1 + definition.is_indented
    if "\f" in (source := definition.source):
        lines = source.split("\n")
        column += _page_break("".join(lines[line - first : line - first + 1]), 0)
        end_column += _page_break("".join(lines[end_line - first : end_line - first + 1]), 0)
    shift = definition.line - first
    return definition.document.locate(line + shift, column + 1, end_line + shift, end_column + 1)


def _page_break(text: str, line_start: int) -> int:
    found = _PAGE_BREAK.match(text, line_start)
    return len(found[0]) if found else 0


def _parsable_text(definition: Definition) -> str:
    text = definition.source
    # LibCST refuses t-strings that stand side by side. As f-strings they have the same fields.
    if prefixes := [found.start() for found in _T_PREFIX.finditer(definition.masked, 0, len(text))]:
        text = "f".join(text[start + 1 : end] for start, end in pairwise([-1, *prefixes, len(text)]))
    if "\t" in definition.masked and _SPACE_IN_INDENT.search(definition.masked) and is_valid(definition):
        # LibCST wants each indentation to begin with the one above it. Python asks only that it is wider,
        # whether a tab counts as one space or as eight.
        tabs = {found.start() for found in re.finditer("\t", definition.masked)}
        text = re.sub("\t", lambda tab: " " if tab.start() in tabs else "\t", text)
    if "\f" in text:
        text = _PAGE_BREAK.sub("", text)
    if "async" in text:
        # A keyword since Python 3.7; a word of the same length keeps the columns.
        text = _ASYNC_KEYWORD_ARGUMENT.sub("asynk", text)
    if "print " in text:
        # Python 2's statement becomes two of today's, in the same columns.
        text = _OLD_PRINT.sub(r"\1;", text)
    if "\\\n" in text:
        text = _LONE_BACKSLASH.sub("", text)
    return _INDENT_HEADER + text if definition.is_indented else text


def _parse(text: str, definition: Definition) -> libcst.Module:
    import libcst

    try:
        return libcst.parse_module(text)
    except libcst.ParserSyntaxError as error:
        if is_valid(definition):
            raise Unreadable("LibCST cannot parse it, though Python can") from None
        place = re.search(r"error at (\d+):", error.message)
        line = int(place[1]) if place else error.raw_line
        raise Unreadable("it has a syntax error", line - definition.is_indented) from None
    except Exception as error:
        raise Unreadable(f"LibCST cannot parse it ({type(error).__name__})") from None


def _lowered(definition: Definition) -> list[Node]:
    source = definition.source
    check_limits(source, definition.masked[: len(source)])
    from dllint.syntax.lowering import Lowering

    try:
        statements = Lowering(definition).block(_parse(_parsable_text(definition), definition).body)
    except RecursionError:
        raise Unreadable("it is nested more deeply than the limit") from None
    if definition.is_indented and isinstance(statements[0], If):
        return statements[0].body + statements[1:]
    return statements


class _Keyed:
    """A definition that compares by its text, so that positions outlive edits elsewhere in the file."""

    def __init__(self, text: str, definition: Definition) -> None:
        self.text = text
        self.definition = definition

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Keyed) and other.text == self.text


@lru_cache(maxsize=512)
def _spans(keyed: _Keyed) -> list[_Span]:
    from libcst.metadata import MetadataWrapper, PositionProvider

    from dllint.syntax.lowering import Lowering

    module = _parse(keyed.text, keyed.definition)
    lowering = Lowering(keyed.definition)
    lowering.block(module.body)
    ranges = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
    found = (ranges[node] for node in lowering.originals)
    return [(at.start.line, at.start.column, at.end.line, at.end.column) for at in found]
