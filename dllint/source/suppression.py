"""Reads `# noqa: LDR101` and `# dllint: ignore[code or name]` comments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from dllint.finding import Location
from dllint.source.decoding import is_config
from dllint.source.document import Document
from dllint.source.masking import tokens

_MENTION = re.compile(r"noqa|dllint", re.IGNORECASE)
# Skips quoted text. An apostrophe inside a word of YAML opens none.
_CONFIG_COMMENT = re.compile(r"""(?<!\w)(?:"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')|(?<!\S)#.*""")
_NOQA = re.compile(r"#\s*noqa\b(?:\s*:\s*(?P<rules>[A-Z]+[0-9]+(?:[,\s]+[A-Z]+[0-9]+)*))?", re.IGNORECASE)
# Codes count without their brackets too. Other words are then a reason.
_IGNORE = re.compile(
    r"#\s*dllint\s*:\s*ignore(?P<file>-file)?(?![\w-])"
    r"(?:\s*\[(?P<rules>[^\]]*)\]|[\s:=(\[]+(?P<codes>(?i:LDR[0-9]+(?:[,\s]+LDR[0-9]+)*)))?"
)
_FILE_NOQA = re.compile(
    r"#\s*(?:flake8|ruff)\s*:\s*noqa\s*:\s*(?P<rules>[A-Z]+[0-9]+(?:[,\s]+[A-Z]+[0-9]+)*)"
)


@dataclass(frozen=True, slots=True)
class Suppression:
    location: Location
    # A code, the start of one or a rule's name. None hides every rule.
    rule: str | None
    # The line that it covers, in the comment's cell. None covers the file.
    line: int | None

    def hides(self, code: str, name: str) -> bool:
        return self.rule is None or self.rule == name or code.startswith(self.rule.upper())


def suppressions_in(document: Document) -> list[Suppression]:
    found: list[Suppression] = []
    for cell in document.cells:
        code = document.code[cell.start : cell.end]
        if not _MENTION.search(code):
            continue
        for start, end in _strings_and_comments(document.path, code):
            if code[start] == "#" and _MENTION.search(code, start, end):
                found += _in_comment(document, cell.start + start, cell.start + end)
    return found


def _strings_and_comments(path: str, code: str) -> Iterator[tuple[int, int]]:
    if is_config(path):
        return (found.span() for found in _CONFIG_COMMENT.finditer(code))
    return tokens(code)


def _in_comment(document: Document, start: int, end: int) -> list[Suppression]:
    code = document.code
    line_start = code.rfind("\n", 0, start) + 1
    alone = not code[line_start:start].strip()
    line = document.line_at(start)
    found = []
    for pattern in (_NOQA, _IGNORE, _FILE_NOQA):
        for comment in pattern.finditer(code, start, end):
            place = document.locate(
                line, comment.start() - line_start + 1, line, comment.end() - line_start + 1
            )
            covered: int | None = place.line
            if pattern is _FILE_NOQA or (pattern is _IGNORE and comment["file"]):
                covered = None
            elif pattern is _IGNORE and alone:
                covered = place.line + 1
            rules: list[str | None] = [None]
            if (listed := comment.groupdict().get("codes") or comment["rules"]) is not None:
                rules = [*listed.replace(",", " ").split()]
            found += [Suppression(place, rule, covered) for rule in rules]
    return found
