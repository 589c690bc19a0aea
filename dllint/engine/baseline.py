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
from dllint.finding import Finding
from dllint.paths import composed, stored_path
from dllint.source.decoding import Unreadable
from dllint.source.document import Document, read_document

VERSION = 1
_MAX_SOURCE_LENGTH = 200
_DEFINITION = re.compile(r"(?:class|(?:async\s+)?def)\s+(\w+)")


class Entry(NamedTuple):
    path: str
    code: str
    # The enclosing classes and functions, which tell equal lines apart.
    scope: str
    source: str


class BaselineSession(Session):
    """Leaves out what is in the baseline that each finding's settings name."""

    # How many the last analysis left out.
    known = 0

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
        by_baseline: dict[str | None, list[Finding]] = {}
        for finding in result.findings:
            by_baseline.setdefault(baseline_of(os.path.dirname(finding.path)), []).append(finding)
        new = []
        for file, findings in by_baseline.items():
            new += findings if file is None else new_findings(findings, file, overlays)
        self.known = len(result.findings) - len(new)
        return replace(result, findings=sorted(new, key=lambda finding: finding.order))


def new_findings(
    findings: Sequence[Finding], file: str, overlays: Mapping[str, str] | None = None
) -> list[Finding]:
    """Each entry hides one finding: in the same scope if it can, or else in a renamed one."""
    unused = Counter(map(_portable, read(file)))
    entries = map(_portable, _entries(findings, os.path.dirname(file), overlays))
    pending = list(zip(findings, entries, strict=True))
    pending = _unmatched(pending, unused)
    anywhere = Counter(entry._replace(scope="") for entry in unused.elements())
    pending = _unmatched([(finding, entry._replace(scope="")) for finding, entry in pending], anywhere)
    return [finding for finding, _ in pending]


def _portable(entry: Entry) -> Entry:
    return entry._replace(path=composed(entry.path))


def _unmatched(pending: list[tuple[Finding, Entry]], unused: Counter[Entry]) -> list[tuple[Finding, Entry]]:
    left = []
    for finding, entry in pending:
        if unused[entry] > 0:
            unused[entry] -= 1
        else:
            left.append((finding, entry))
    return left


def fingerprints(findings: Sequence[Finding], root: str, overlays: Mapping[str, str]) -> list[str]:
    """A distinct mark for each finding, which lasts when lines move."""
    seen: Counter[Entry] = Counter()
    marks = []
    for entry in _entries(findings, root, overlays):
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
    entries = Counter(_entries(findings, folder, overlays))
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
    inside = tuple(os.path.join(os.path.realpath(path), "") for path in paths)
    return os.path.exists(file) and not os.path.join(os.path.realpath(file), "").startswith(inside)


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


def _entries(findings: Sequence[Finding], folder: str, overlays: Mapping[str, str] | None) -> list[Entry]:
    @cache
    def document(path: str) -> Document | None:
        try:
            return read_document(path, overlays)
        except Unreadable:
            return None

    entries = []
    for finding in findings:
        found = document(finding.path)
        lines = found.lines(finding.cell)[: finding.line] if found else []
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
