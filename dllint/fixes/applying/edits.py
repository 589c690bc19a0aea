"""Edits applied to a file's own text, so that all else stays byte for byte."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from dllint.finding import Edit
from dllint.source.decoding import is_notebook

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n|\r|\n")
_SEPARATORS = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def apply_edits(path: str, text: str, edits: Sequence[Edit]) -> str:
    """Returns a file's text with the edits, which must not overlap. A notebook's text is its JSON."""
    mark, text = ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)
    if not is_notebook(path):
        return mark + _edited(text, edits)
    sources = _cell_sources(text)
    for cell in sorted({edit.location.cell or 0 for edit in edits}, reverse=True):
        start, end = sources[cell]
        old = json.loads(text[start:end])
        new = _edited("".join(old), [edit for edit in edits if edit.location.cell == cell])
        text = text[:start] + _as_json(new, text[start:end], escaped=text.isascii()) + text[end:]
    return mark + text


def split_lines(text: str) -> list[str]:
    """Splits a text only where Python ends a line, and keeps the line ends."""
    return _LINE.findall(text)


def _edited(text: str, edits: Sequence[Edit]) -> str:
    starts = [0, *accumulate(map(len, split_lines(text)))]
    first_end = _LINE_END.search(text)
    parts = []
    copied = 0
    for edit in sorted(edits, key=_span):
        line, column, end_line, end_column = _span(edit)
        start = starts[line - 1] + column - 1
        line_end = _LINE_END.search(text, start) or first_end
        parts += [text[copied:start], edit.text.replace("\n", line_end[0] if line_end else "\n")]
        copied = starts[end_line - 1] + end_column - 1
    return "".join(parts) + text[copied:]


def _span(edit: Edit) -> tuple[int, int, int, int]:
    place = edit.location
    return place.line, place.column, place.end_line, place.end_column


def _as_json(source: str, old: str, *, escaped: bool) -> str:
    """Returns a cell's source, written as its old one was."""
    if not old.startswith("["):
        return json.dumps(source, ensure_ascii=escaped)
    opening, closing = old[: old.index('"')], old[old.rindex('"') + 1 :]
    lines = (json.dumps(line, ensure_ascii=escaped) for line in split_lines(source))
    return opening + ("," + (opening[1:] or " ")).join(lines) + closing


def _cell_sources(text: str) -> dict[int, tuple[int, int]]:
    """Returns the span of each cell's source in a notebook's JSON, by the cell's number."""
    holder = {key: start for key, start, _ in _members(text, text.index("{"))}
    sheets = list(_members(text, holder["worksheets"])) if "worksheets" in holder else []
    if sheets:
        holder = {key: start for key, start, _ in _members(text, sheets[0][1])}
    sources = {}
    for number, (_, cell, _) in enumerate(_members(text, holder["cells"]), 1):
        spans = {key: (start, end) for key, start, end in _members(text, cell)}
        if span := spans.get("source", spans.get("input")):
            sources[number] = span
    return sources


def _members(text: str, position: int) -> Iterator[tuple[str, int, int]]:
    """Yields the key and the span of each value in the object or array that starts here."""
    if text[position] not in "{[":
        return
    is_object = text[position] == "{"
    position = _skip(text, position + 1)
    while text[position] not in "}]":
        key = ""
        if is_object:
            key, position = _DECODER.raw_decode(text, position)
            position = _skip(text, position)
        _, end = _DECODER.raw_decode(text, position)
        yield key, position, end
        position = _skip(text, end)


def _skip(text: str, position: int) -> int:
    found = _SEPARATORS.match(text, position)
    return found.end() if found else position
