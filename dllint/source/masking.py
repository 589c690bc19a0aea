"""Blanks strings and comments, so that plain text searches see only code."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""\#[^\n]*+
    | \"\"\"(?:[^"\\]++|\\.|"(?!""))*+(?:\"\"\"|\\?\Z)
    | '''(?:[^'\\]++|\\.|'(?!''))*+(?:'''|\\?\Z)
    | "(?:[^"\\\n]++|\\.)*+"?
    | '(?:[^'\\\n]++|\\.)*+'?""",
    re.VERBOSE | re.DOTALL,
)
_START = re.compile(r"""[#"']""")
_TEMPLATE_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_SPACED_CALL = re.compile(r" \((?<=\w \()" + "".join(rf"(?<!\b{word} \()" for word in keyword.kwlist))
_MAX_FIELD_DEPTH = 20
_MAX_TEMPLATE_LENGTH = 4000


def tokens(text: str, position: int = 0) -> Iterator[tuple[int, int]]:
    """The spans of all strings and comments."""
    search, match = _START.search, _TOKEN.match
    while found := search(text, position):
        start = found.start()
        token = match(text, start)
        assert token is not None
        position = token.end()
        if text[start - 1] in "fFtTrR" and _has_open_field(text, start, position):
            position = _template_end(text, start, 0) or position
        yield start, position


def mask(text: str) -> str:
    """Text of the same length: a comment becomes spaces, and a string quotes round spaces, on one line."""
    parts = []
    copied = 0
    for start, end in tokens(text):
        parts.append(text[copied:start])
        size = end - start
        parts.append(" " * size if text[start] == "#" or size < 2 else '"' + " " * (size - 2) + '"')
        copied = end
    parts.append(text[copied:])
    return "".join(parts)


def with_tight_calls(masked: str) -> str:
    """`f (x)` as `f( x)`, so that a search for `f(` finds it."""
    return _SPACED_CALL.sub("( ", masked)


def unclosed_string(text: str) -> int | None:
    """Where a triple-quoted string starts that never ends."""
    last = None
    for last in tokens(text):  # noqa: B007
        pass
    if last is None or last[1] < len(text):
        return None
    token = text[last[0] :]
    opens = token[:3] in ('"""', "'''")
    return last[0] if opens and not (len(token) >= 6 and token.endswith(token[:3])) else None


def open_brackets(masked: str, start: int, end: int) -> int:
    count = masked.count
    opened = count("(", start, end) + count("[", start, end) + count("{", start, end)
    return opened - count(")", start, end) - count("]", start, end) - count("}", start, end)


def _is_template(text: str, quote: int) -> bool:
    return _TEMPLATE_PREFIX.search(text, max(0, quote - 2), quote) is not None


def _has_open_field(text: str, start: int, end: int) -> bool:
    if text[start] == "#" or text.count("{", start, end) == text.count("}", start, end):
        return False
    return _is_template(text, start)


def _template_end(text: str, start: int, nesting: int) -> int | None:
    """The end of an f-string whose fields reuse its quotes or span lines (Python 3.12)."""
    quote = text[start : start + 3] if text[start : start + 3] in ('"""', "'''") else text[start]
    position = start + len(quote)
    limit = min(len(text), start + _MAX_TEMPLATE_LENGTH)
    fields = 0
    while position < limit and nesting < _MAX_FIELD_DEPTH:
        character = text[position]
        if character == "\\" and text[position + 1 : position + 2] not in "{}":
            position += 2
        elif fields == 0 and text.startswith(quote, position):
            return position + len(quote)
        elif fields == 0 and text.startswith("{{", position):
            position += 2
        elif fields == 0 and character == "\n" and len(quote) == 1:
            return None
        elif fields and character in "\"'":
            inner = _string_end(text, position, nesting)
            if inner is None:
                return None
            position = inner
        else:
            fields = max(0, fields + (character == "{") - (character == "}"))
            position += 1
    return None


def _string_end(text: str, start: int, nesting: int) -> int | None:
    if _is_template(text, start):
        return _template_end(text, start, nesting + 1)
    token = _TOKEN.match(text, start)
    closed = token is not None and len(token[0]) > 1 and token[0][-1] == text[start]
    return token.end() if token and closed else None
