"""Blanks strings and comments, so that plain text searches see only code."""

from __future__ import annotations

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
# An f-string that ends where a plain string would: no field is open, or hides a brace in a string or comment.
_PLAIN_TEMPLATE = re.compile(r"""(?:[^{]++|\{\{|\{(?:[^{}#'"]++|'\w*+'|"\w*+")*+\})*+""")
_TEXT_STOP = re.compile(r"""\\[^{}]|[{}\n"']""")
_FIELD_STOP = re.compile(r"""[#"'()\[\]{}:]""")
_MAX_FIELD_DEPTH = 40
# How far an f-string may reach beyond its first closing quote.
_MAX_OVERRUN = 4000


def tokens(text: str, position: int = 0) -> Iterator[tuple[int, int]]:
    """The spans of all strings and comments."""
    search, match = _START.search, _TOKEN.match
    while found := search(text, position):
        start = found.start()
        token = match(text, start)
        assert token is not None
        position = token.end()
        if text[start - 1] in "fFtTrR" and _may_end_elsewhere(text, start, position):
            position = _string_end(text, start, position + _MAX_OVERRUN, 0) or position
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


def _may_end_elsewhere(text: str, start: int, end: int) -> bool:
    return (
        text[start] != "#" and not _PLAIN_TEMPLATE.fullmatch(text, start, end) and _is_template(text, start)
    )


def _string_end(text: str, start: int, limit: int, depth: int) -> int | None:
    """The offset after a string or comment.

    From Python 3.12, an f-string's fields may reuse its quotes, span lines and hold comments.
    """
    if text[start] == "#" or not _is_template(text, start):
        token = _TOKEN.match(text, start, limit)
        assert token is not None
        return token.end() if text[start] == "#" or token[0][1:].endswith(text[start]) else None
    quote = text[start : start + 3] if text[start : start + 3] in ('"""', "'''") else text[start]
    position: int | None = start + len(quote)
    while position and (stop := _TEXT_STOP.search(text, position, limit)):
        position = stop.end()
        if text.startswith(quote, stop.start()):
            return stop.start() + len(quote)
        if stop[0] == "\n" and len(quote) == 1:
            break
        if stop[0] == "{":
            position = (
                position + 1 if text.startswith("{", position) else _field_end(text, position, limit, depth)
            )
    return None


def _field_end(text: str, start: int, limit: int, depth: int) -> int | None:
    position = start if depth < _MAX_FIELD_DEPTH else None
    brackets, in_format = 0, False
    while position and (stop := _FIELD_STOP.search(text, position, limit)):
        character, position = stop[0], stop.end()
        if character == "}" and not brackets:
            return position
        if in_format:
            # After the colon, quotes and `#` are plain text, and a brace opens another field.
            position = _field_end(text, position, limit, depth + 1) if character == "{" else position
        elif character in "#\"'":
            position = _string_end(text, stop.start(), limit, depth + 1)
        else:
            brackets += (character in "([{") - (character in ")]}")
            in_format = character == ":" and not brackets
    return None
