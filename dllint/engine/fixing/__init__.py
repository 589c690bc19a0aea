"""Applies fixes, round by round, until none is left."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dllint.engine.fixing.combining import compatible
from dllint.engine.fixing.diffs import exact_diff, readable_diff, shown
from dllint.finding import Finding, Fix
from dllint.fixes.applying.edits import apply_edits
from dllint.fixes.applying.files import LeftAlone, Original, read_original, replace_file
from dllint.fixes.applying.tracking import Revision
from dllint.fixes.applying.validity import faults
from dllint.source.decoding import Unreadable
from dllint.source.discovery import is_inside
from dllint.source.document import Document

if TYPE_CHECKING:
    from dllint.engine import Result, Session

MAX_ROUNDS = 100
# The coarsest timestamps in use, FAT's.
_CLOCK_SLACK = 2.0
_FUTILE = "a captured value cannot be pickled either"

Filter = Callable[[list[Finding]], list[Finding]]
# Adds what a run showed to an analysis. It gets the present texts, and each file's revisions so far.
Join = Callable[["Result", Mapping[str, str], Mapping[str, Sequence[Revision]]], "Result"]


@dataclass
class FixOutcome:
    # What remains.
    result: Result
    fixed: int
    # By absolute path, the whole text before and after.
    changes: dict[str, tuple[str, str]]
    # The same as bytes, but for editors' buffers.
    contents: dict[str, tuple[bytes, bytes]]
    # The files left alone, and why.
    problems: list[str]

    @property
    def diff(self) -> str:
        return "".join(line for path, pair in self.changes.items() for line in readable_diff(path, *pair))

    @property
    def patch(self) -> bytes:
        return b"".join(line for path, pair in self.contents.items() for line in exact_diff(path, *pair))


def fix_paths(
    session: Session,
    paths: Sequence[str],
    *,
    unsafe: bool,
    write: bool,
    overlays: Mapping[str, str] | None = None,
    stdin: bytes | None = None,
    keep: Filter | None = None,
    loaders: bool = False,
    join: Join | None = None,
) -> FixOutcome:
    """Only files in `paths` are changed, and an overlaid one is never written.

    `stdin` is what the one overlay was decoded from. `keep` filters findings. `loaders` lists those too.
    """
    run = _Run(session, paths, overlays or {}, stdin, keep, unsafe, loaders, join)
    result = run.fix()
    if not run.save(write=write):
        result = run.analyse()
    changes = {path: (run.originals[path].text, text) for path, text in sorted(run.texts.items())}
    changes = {path: pair for path, pair in changes.items() if pair[0] != pair[1]}
    return FixOutcome(
        result,
        sum(len(revision.fixed) for path in changes for revision in run.history[path]),
        changes,
        run.contents,
        [f"{shown(path)} was left alone: {reason}" for path, reason in sorted(run.problems.items())],
    )


class _Run:
    def __init__(
        self,
        session: Session,
        paths: Sequence[str],
        overlays: Mapping[str, str],
        stdin: bytes | None,
        keep: Filter | None,
        unsafe: bool,
        loaders: bool,
        join: Join | None,
    ) -> None:
        self.session = session
        self.paths = paths
        self.overlays = overlays
        self.stdin = stdin
        self.keep = keep
        self.unsafe = unsafe
        self.loaders = loaders
        self.join = join
        self.originals: dict[str, Original] = {}
        # The present text of each file that has had a fix to apply.
        self.texts: dict[str, str] = {}
        self.contents: dict[str, tuple[bytes, bytes]] = {}
        self.history: dict[str, tuple[Revision, ...]] = {}
        self.problems: dict[str, str] = {}
        # Fixes that only swapped their finding for another.
        self._futile: set[tuple[str, str, str, str]] = set()

    def analyse(self) -> Result:
        result = self.session.analyse(
            self.paths, overlays={**self.overlays, **self.texts}, loaders=self.loaders
        )
        if self.join:
            result = self.join(result, self.texts, self.history)
        findings = self.keep(result.findings) if self.keep else result.findings
        findings = [
            replace(found, fix=None, fix_withheld=_FUTILE) if _identity(found) in self._futile else found
            for found in findings
        ]
        return replace(result, findings=findings)

    def fix(self) -> Result:
        started = time.time()
        result = self.analyse()
        for _ in range(MAX_ROUNDS):
            wanted = [finding for finding in result.findings if self._applies(finding)]
            # A file that was saved during the analysis may not be the one that the edits are for.
            if any([self._load(_file_of(finding), started) for finding in wanted]):  # noqa: C419
                result = self.analyse()
                continue
            before = dict(self.texts), dict(self.history)
            applied = self._round([finding for finding in wanted if self._applies(finding)])
            if not applied:
                return result if (self.texts, self.history) == before else self.analyse()
            after = self.analyse()
            if futile := {_identity(found) for found in applied if _is_futile(found, result, after)}:
                self._futile |= futile
                self.texts, self.history = before
                after = self.analyse()
            result = after
        for finding in result.findings:
            if self._applies(finding):
                self._leave_alone(_file_of(finding), f"its fixes did not settle in {MAX_ROUNDS} rounds")
        return self.analyse()

    def save(self, *, write: bool) -> bool:
        """Encodes the changed files, and may write them. False if some file had to be left alone."""
        complete = True
        for path, text in sorted(self.texts.items()):
            original = self.originals[path]
            if original.data is None or text == original.text:
                continue
            try:
                data = original.encoded(text)
                if write and path not in self.overlays:
                    replace_file(path, original, data)
                self.contents[path] = original.data, data
            except LeftAlone as reason:
                self._leave_alone(path, str(reason))
                complete = False
        return complete

    def _applies(self, finding: Finding) -> bool:
        fix = finding.fix
        return fix is not None and (fix.safe or self.unsafe) and _file_of(finding) not in self.problems

    def _load(self, path: str, started: float) -> bool:
        """Takes the file's text, once. True if it may have changed since `started`."""
        if path in self.originals or path in self.problems:
            return False
        if not any(_holds(named, path) for named in self.paths):
            self.problems[path] = "a fix belongs there, but it is not among the paths given"
            return False
        try:
            is_buffer = path in self.overlays and self.stdin is None
            original = Original(self.overlays[path]) if is_buffer else read_original(path, self.stdin)
            is_recent = path not in self.overlays and _changed_at(path) > started - _CLOCK_SLACK
        except (LeftAlone, OSError) as reason:
            self.problems[path] = str(reason)
            return False
        self.originals[path], self.texts[path], self.history[path] = original, original.text, ()
        return is_recent

    def _round(self, findings: list[Finding]) -> list[Finding]:
        applied = []
        for path in sorted({_file_of(finding) for finding in findings}):
            own = [finding for finding in findings if _file_of(finding) == path]
            chosen = compatible(own, self.session.has_word)
            # Two fixes that are each right can together leave a block empty.
            for attempt in (chosen, chosen[:1]):
                edits = [edit for _, own_edits in attempt for edit in own_edits]
                text = apply_edits(path, self.texts[path], edits)
                if _parses_as_well(path, self.texts[path], text):
                    fixed = frozenset((finding.code, finding.location) for finding, _ in attempt)
                    self.history[path] += (Revision(path, self.texts[path], text, edits, fixed),)
                    self.texts[path] = text
                    applied += [finding for finding, _ in attempt]
                    break
            else:
                self._leave_alone(path, f"the fix for {chosen[0][0].code} would not parse")
        return applied

    def _leave_alone(self, path: str, reason: str) -> None:
        self.problems[path] = reason
        self.texts.pop(path, None)
        self.history.pop(path, None)


def _fix(finding: Finding) -> Fix:
    assert finding.fix is not None
    return finding.fix


def _changed_at(path: str) -> float:
    """On Windows, `st_ctime` is when the file was made."""
    status = os.stat(path)
    return status.st_mtime if os.name == "nt" else status.st_ctime


def _file_of(finding: Finding) -> str:
    return _fix(finding).edits[0].location.path


def _holds(named: str, path: str) -> bool:
    """Whether a file is among the named paths, by real paths, since a link may lead out of them."""
    return is_inside(os.path.realpath(path), os.path.realpath(named))


def _parses_as_well(path: str, before: str, after: str) -> bool:
    try:
        return faults(Document(path, after)) <= faults(Document(path, before))
    except Unreadable:
        return False


def _identity(finding: Finding) -> tuple[str, str, str, str]:
    """What tells a finding apart while edits shift its line."""
    fix = finding.fix
    return (
        finding.code,
        finding.path,
        finding.detail.get("path", ""),
        "".join(edit.text for edit in fix.edits) if fix else "",
    )


def _is_futile(fixed: Finding, before: Result, after: Result) -> bool:
    """Whether a value that the fix bound turns out, from other files, not to pickle and to have no fix."""
    way = fixed.detail.get("path")
    if not way or fixed.detail.get("kind") not in ("lambda", "local-function", "main-guard"):
        return False

    def stuck(result: Result) -> int:
        files = {place.path for place in fixed.places("loader")}
        return sum(
            found.fix is None
            and found.detail.get("path", "").startswith((f"{way}.", f"{way}["))
            and any(place.path in files for place in found.places("loader"))
            for found in result.findings
        )

    return stuck(after) > stuck(before)
