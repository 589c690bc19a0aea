"""Baselines: the findings that a project already has, so that only new ones are reported.

A finding is known by its file, its code and the text of its line, never by a line number.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from dllint.config import UsageError
from dllint.engine import Result, Session
from dllint.engine.baseline.wrapping import is_rewrapped, tokens_of, words_of
from dllint.finding import Finding
from dllint.paths import composed, stored_path
from dllint.source.decoding import Unreadable
from dllint.source.discovery import is_excluded
from dllint.source.document import read_document

VERSION = 1
_MAX_SOURCE_LENGTH = 200
_DEFINITION = re.compile(r"(?:class|(?:async\s+)?def)\s+(\w+)")

# Gives the lines of a file, or of one of its cells.
_Lines = Callable[[str, int | None], list[str]]


class Entry(NamedTuple):
    path: str
    code: str
    # The enclosing classes and functions, which tell equal lines apart.
    scope: str
    source: str


class BaselineSession(Session):
    """Leaves out what is in the baseline that each finding's settings name."""

    # How many the last analysis left out, and how many entries for its files hid nothing.
    known = stale = 0

    def analyse(
        self,
        paths: Sequence[str],
        *,
        overlays: Mapping[str, str] | None = None,
        loaders: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> Result:
        result = super().analyse(paths, overlays=overlays, loaders=loaders, progress=progress)
        baseline_of = cache(lambda folder: self.options.settings_for(folder).baseline)
        folders = (path if os.path.isdir(path) else os.path.dirname(path) for path in map(stored_path, paths))
        by_baseline: dict[str | None, list[Finding]] = {baseline_of(folder): [] for folder in folders}
        for finding in result.findings:
            by_baseline.setdefault(baseline_of(os.path.dirname(finding.path)), []).append(finding)
        new = by_baseline.pop(None, [])
        self.stale = 0
        for file, findings in by_baseline.items():
            assert file is not None
            left, unused = _matched(findings, file, overlays)
            new += left
            self.stale += sum(self._was_looked_for(entry, file, paths) for entry in unused)
        self.known = len(result.findings) - len(new)
        return replace(result, findings=sorted(new, key=lambda finding: finding.order))

    def _was_looked_for(self, entry: Entry, file: str, paths: Sequence[str]) -> bool:
        from dllint.engine.selection import Selection

        path = os.path.normpath(os.path.join(os.path.dirname(file), entry.path))
        if not _is_among(path, paths):
            return False
        if not os.path.exists(path):
            return True
        settings = self.options.settings_for(path)
        return Selection(settings).allows(entry.code, path) and not is_excluded(path, settings)


def _matched(
    findings: Sequence[Finding], file: str, overlays: Mapping[str, str] | None
) -> tuple[list[Finding], list[Entry]]:
    """The findings that no entry hides, and the entries that hide none. Each entry hides one."""
    unused: dict[tuple[str, str], list[Entry]] = {}
    for entry in read(file):
        unused.setdefault((composed(entry.path), entry.code), []).append(entry)
    lines_of = _reader(overlays)
    pending = list(zip(findings, _entries(findings, os.path.dirname(file), lines_of), strict=True))
    words = cache(words_of)
    tokens = cache(lambda path, cell: tokens_of("\n".join(lines_of(path, cell))))

    def is_same(finding: Finding, now: Entry, then: Entry) -> bool:
        return words(now.source) == words(then.source)

    def is_reformatted(finding: Finding, now: Entry, then: Entry) -> bool:
        code, is_cut = tokens(finding.path, finding.cell), len(then.source) == _MAX_SOURCE_LENGTH
        return is_rewrapped(then.source, code, finding.line, finding.column, is_cut=is_cut)

    # In the same scope if it can, or else in a renamed one.
    for fits, in_any_scope in ((is_same, False), (is_same, True), (is_reformatted, False)):
        left = []
        for finding, now in pending:
            candidates = unused.get((composed(now.path), now.code), [])
            in_scope = (then for then in candidates if in_any_scope or then.scope == now.scope)
            if found := next((then for then in in_scope if fits(finding, now, then)), None):
                candidates.remove(found)
            else:
                left.append((finding, now))
        pending = left
    return [finding for finding, _ in pending], [entry for entries in unused.values() for entry in entries]


def fingerprints(findings: Sequence[Finding], root: str, overlays: Mapping[str, str]) -> list[str]:
    """A distinct mark for each finding, which lasts when lines move."""
    seen: Counter[Entry] = Counter()
    marks = []
    for entry in _entries(findings, root, _reader(overlays)):
        seen[entry] += 1
        marks.append(hashlib.sha256(json.dumps([*entry, seen[entry]]).encode()).hexdigest()[:32])
    return marks


def read(file: str) -> list[Entry]:
    try:
        with open(file, "rb") as stream:
            data = json.load(stream)
    except FileNotFoundError:
        raise UsageError(f"the baseline {file} does not exist; `--write-baseline` makes one") from None
    except OSError as error:
        raise UsageError(f"cannot read the baseline {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not a dllint baseline: it is not valid JSON ({error})") from None
    if not isinstance(data, dict) or not isinstance(data.get("baseline"), list):
        raise UsageError(f"{file} is not a dllint baseline: it has no `baseline` list")
    if data.get("version") != VERSION:
        found = data.get("version")
        raise UsageError(
            f"{file} is a baseline of version {found!r}, and this dllint reads version {VERSION}"
        )
    for number, item in enumerate(data["baseline"], 1):
        if not isinstance(item, dict) or not all(isinstance(item.get(key), str) for key in Entry._fields):
            raise UsageError(f"{file}: entry {number} needs the strings {', '.join(Entry._fields)}")
    return [Entry(*(item[key] for key in Entry._fields)) for item in data["baseline"]]


def write(
    file: str, findings: Sequence[Finding], paths: Sequence[str], overlays: Mapping[str, str] | None = None
) -> int:
    """Replaces the entries for `paths`, keeps those for other files, and returns how many there are."""
    file = stored_path(file)
    folder = os.path.dirname(file)
    entries = Counter(_entries(findings, folder, _reader(overlays)))
    if os.path.exists(file) and os.path.getsize(file):
        try:
            earlier = read(file)
        except UsageError as error:
            raise UsageError(f"{error}; it was not overwritten") from None
        entries |= Counter(
            entry for entry in earlier if _is_elsewhere(os.path.join(folder, entry.path), paths)
        )
    # One entry a line, sorted, so that changes to the file merge well.
    rows = ",".join("\n    " + json.dumps(entry._asdict()) for entry in sorted(entries.elements()))
    _replace_file(file, f'{{\n  "version": {VERSION},\n  "baseline": [{rows}\n  ]\n}}\n')
    return entries.total()


def _is_elsewhere(file: str, paths: Sequence[str]) -> bool:
    return os.path.exists(file) and not _is_among(file, paths)


def _is_among(file: str, paths: Sequence[str]) -> bool:
    inside = tuple(os.path.join(os.path.realpath(path), "") for path in paths)
    return os.path.join(os.path.realpath(file), "").startswith(inside)


def _replace_file(file: str, text: str) -> None:
    if os.path.exists(file) and not os.path.isfile(file):
        raise UsageError(f"cannot write the baseline {file}: it is not a regular file")
    target = os.path.realpath(file)
    draft = f"{target}.{os.getpid()}.tmp"
    try:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(draft, "w", encoding="ascii", newline="\n") as stream:
            stream.write(text)
        os.replace(draft, target)
    except OSError as error:
        raise UsageError(f"cannot write the baseline {file}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            os.remove(draft)


def _reader(overlays: Mapping[str, str] | None) -> _Lines:
    """Gives a function that reads each file once."""
    document = cache(lambda path: read_document(path, overlays))

    @cache
    def lines_of(path: str, cell: int | None) -> list[str]:
        try:
            return document(path).lines(cell)
        except Unreadable:
            return []

    return lines_of


def _entries(findings: Sequence[Finding], folder: str, lines_of: _Lines) -> list[Entry]:
    entries = []
    for finding in findings:
        lines = lines_of(finding.path, finding.cell)[: finding.line]
        source = " ".join(lines[-1].split())[:_MAX_SOURCE_LENGTH] if lines else ""
        entries.append(Entry(_relative(finding.path, folder), finding.code, _scope(lines), source))
    return entries


def _relative(path: str, folder: str) -> str:
    with suppress(ValueError):  # On another Windows drive.
        path = os.path.relpath(os.path.realpath(path), os.path.realpath(folder))
    return path.replace(os.sep, "/")


def _scope(lines: Sequence[str]) -> str:
    """The definitions around the last line, going by indentation."""
    names = []
    depth = None
    for line in reversed(lines):
        code = line.lstrip()
        indent = len(line) - len(code)
        if depth is None or (code and code[0] not in "#)]" and indent < depth):
            if depth is not None and (definition := _DEFINITION.match(code)):
                names.append(definition[1])
            depth = indent
    return ".".join(reversed(names))
