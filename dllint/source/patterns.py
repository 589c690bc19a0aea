"""File patterns in the syntax of .gitignore, matched as git matches them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

_TRAILING_SPACES = re.compile(rb"(\\.)| +\Z", re.DOTALL)
_MEMBER = re.compile(rb"\[:([^\]]*):\]|(\\.|[^\\])(?:-(\\.|[^\]\\]))?", re.DOTALL)
_TOKEN = re.compile(
    rb"\*+|\[[!^]?+(?P<members>(?>%b)(?:(?!\])(?>%b))*+)\]|\\?." % ((_MEMBER.pattern,) * 2), re.DOTALL
)
_CLASSES = {
    b"alnum": rb"0-9A-Za-z",
    b"alpha": rb"A-Za-z",
    b"blank": rb" \t",
    b"cntrl": rb"\0-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9A-Fa-f",
}


@dataclass(frozen=True)
class Patterns:
    # One expression for files and one for folders.
    # Each group is one pattern, the last first, so the match names the winner.
    _expressions: tuple[re.Pattern[bytes], ...]
    _negated: tuple[bool, ...]
    # The patterns that cannot be read, and so match nothing.
    invalid: tuple[str, ...]

    def verdict(self, relative: str, is_folder: bool) -> bool | None:
        """Whether the path is ignored, or None if no pattern speaks of it.

        Its folders are not asked about.
        """
        found = self._expressions[is_folder].fullmatch(os.fsencode(relative.replace(os.sep, "/")))
        return not self._negated[found.lastindex - 1] if found and found.lastindex else None


def compile_patterns(lines: Iterable[bytes], *, ignore_case: bool = False) -> Patterns:
    for_files, for_folders, negated, invalid = [], [], [], []
    for line in lines:
        body = _TRAILING_SPACES.sub(rb"\1", line).removeprefix(b"!")
        if not body or line.startswith(b"#"):
            continue
        try:
            expression = b"(%b)" % _translated(body.removesuffix(b"/"))
        except ValueError:
            invalid.append(os.fsdecode(line))
            continue
        for_files.append(b"((?!))" if body.endswith(b"/") else expression)
        for_folders.append(expression)
        negated.append(line.startswith(b"!"))
    flags = re.DOTALL | (re.IGNORECASE if ignore_case else 0)
    expressions = (re.compile(b"|".join(reversed(each)), flags) for each in (for_files, for_folders))
    return Patterns(tuple(expressions), tuple(reversed(negated)), tuple(invalid))


def _translated(pattern: bytes) -> bytes:
    if b"/" not in pattern:
        return rb"(?:.*/)?+" + _name(list(_TOKEN.finditer(pattern)))
    names: list[list[re.Match[bytes]]] = [[]]
    for token in _TOKEN.finditer(pattern.removeprefix(b"/")):
        if token[0] in (b"/", b"\\/"):
            names.append([])
        else:
            names[-1].append(token)
    runs = [b""]
    for name in names:
        if len(name) != 1 or not name[0][0].startswith(b"**"):
            runs[-1] += _name(name) + (b"" if name is names[-1] else b"/")
        else:
            runs.append(b"[^/]+" if name is names[-1] else b"")
    return _joined(runs, b"(?:[^/]+/)*")


def _name(tokens: list[re.Match[bytes]]) -> bytes:
    runs = [b""]
    for token in tokens:
        if token[0].startswith(b"*"):
            runs.append(b"")
        elif token["members"]:
            members = b"".join(map(_member, _MEMBER.finditer(token["members"])))
            runs[-1] += b"(?!/)[%b%b]" % (b"^" if token[0][1:2] in b"!^" else b"", members)
        elif token[0] in (b"[", b"\\"):
            raise ValueError(token[0])
        else:
            runs[-1] += b"[^/]" if token[0] == b"?" else re.escape(token[0][-1:])
    return _joined(runs, b"[^/]*")


def _joined(runs: list[bytes], wildcard: bytes) -> bytes:
    """The earliest match of each middle run is as good as any. Keeping to it rules out exponential time."""
    first, *rest = runs
    middle = b"".join(b"(?>%b?%b)" % (wildcard, run) for run in rest[:-1])
    return first + middle + wildcard + rest[-1] if rest else first


def _member(member: re.Match[bytes]) -> bytes:
    name, low, high = member.groups()
    if name is None:
        # Of a range that runs backwards, git matches the first character.
        return b"\\x%02x-\\x%02x" % (low[-1], max(low[-1], (high or low)[-1]))
    if name not in _CLASSES:
        raise ValueError(name)
    return _CLASSES[name]
