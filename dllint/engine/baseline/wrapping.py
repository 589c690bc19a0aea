"""Compares a recorded line with today's code, whatever a formatter has done to its spaces and line breaks."""

from __future__ import annotations

import re
from bisect import bisect_left
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<comment>\#.*)
    |(?P<prefix>[a-zA-Z]{0,2})(?P<quote>'''|\"\"\")(?:\\[\s\S]|[^\\])*?(?:(?P=quote)|\\?\Z)
    |(?P<short_prefix>[a-zA-Z]{0,2})(?P<short>['"])(?:\\[\s\S]|[^\\\n])*?(?:(?P=short)|\\?$)
    |\w+|[^\s\\]""",
    re.VERBOSE | re.MULTILINE,
)
_FIELD = re.compile(r"\{[^{}]*\}")
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")
_ENDS_A_VALUE = re.compile(r"""[\w'")\]}]\Z""")
_STATEMENT_WORDS = ("return", "def", "class", "for", "with", "assert", "yield")


class Token(NamedTuple):
    text: str
    line: int
    column: int
    # How many brackets are open before it.
    depth: int
    starts_statement: bool


def tokens_of(code: str) -> list[Token]:
    """The tokens of a text, less comments and the commas that a formatter puts before a closing bracket."""
    tokens: list[Token] = []
    line, depth, start, end = 1, 0, 0, 0
    for found in _TOKEN.finditer(code):
        if found["comment"]:
            continue
        gap = code[end : found.start()]
        line += code.count("\n", start, found.start())
        start, end = found.span()
        text = _spelling(found)
        if text in _CLOSERS and tokens and tokens[-1].text == ",":
            tokens.pop()
        is_first = not tokens or (depth == 0 and "\n" in gap.replace("\\\n", ""))
        tokens.append(Token(text, line, start - code.rfind("\n", 0, start), depth, is_first))
        if text in _OPENERS:
            depth += 1
        elif text in _CLOSERS:
            depth = max(0, depth - 1)
    return tokens


def _spelling(token: re.Match[str]) -> str:
    """A baseline records each run of white space as one space. The fields of an f-string are code."""
    text = " ".join(token[0].split())
    if "f" in (token["prefix"] or token["short_prefix"] or "").lower():
        return _FIELD.sub(lambda field: field[0].replace(" ", ""), text)
    return text


def words_of(line: str) -> list[str]:
    """The words of a line, which are equal for two lines that differ only in layout."""
    words = [token.text for token in tokens_of(line)]
    return words[:-1] if words[-1:] == [","] else words


def is_rewrapped(old: str, code: list[Token], line: int, column: int, *, is_cut: bool) -> bool:
    """Whether the code at a place is the old line, split up or joined to its neighbours.

    `is_cut` says that only the line's start was recorded.
    """
    recorded = tokens_of(old)
    ends_in_a_string = old.count('"""') % 2 or old.count("'''") % 2
    is_cut = is_cut or bool(ends_in_a_string)
    words = [token.text for token in recorded[:-1]] if is_cut else words_of(old)
    at = bisect_left(code, (line, column), key=lambda token: (token.line, token.column))
    if not words or at == len(code):
        return False
    first = max(0, at - len(words) + 1)
    while is_cut and not code[first].starts_statement:
        first -= 1
    for start in range(first, at + 1):
        end = start + len(words)
        if [token.text for token in code[start:end]] != words or not _may_have_begun(recorded, code[start]):
            continue
        if is_cut or old.endswith("\\") or end == len(code) or _may_have_ended(recorded[-1], code[end]):
            return True
    return False


def _may_have_begun(recorded: list[Token], first: Token) -> bool:
    """A statement has nothing before it. An expression may have had a line to itself anywhere."""
    assigns = any(token.text == "=" and token.depth == 0 for token in recorded)
    is_statement = first.depth == 0 and (assigns or first.text in _STATEMENT_WORDS)
    return first.starts_statement or not is_statement


def _may_have_ended(last: Token, following: Token) -> bool:
    """Whether a line can break between two tokens."""
    if last.text == ",":
        return following.text in (",", *_CLOSERS)
    if following.starts_statement or not _ENDS_A_VALUE.search(last.text):
        return True
    return following.depth > 0 and following.text not in _OPENERS
