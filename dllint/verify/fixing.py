"""Carries what a run showed into the fix loop, which analyses the source again but never runs it."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dllint.config import Options
from dllint.engine import Result
from dllint.engine.results.offers import with_fix_in
from dllint.engine.scope import scopes_for
from dllint.engine.session import files_of
from dllint.finding import Finding, Location
from dllint.fixes import FIXABLE
from dllint.fixes.applying.tracking import Revision
from dllint.fixes.workers import MOVABLE
from dllint.index.project import Project
from dllint.index.store import Store
from dllint.source.discovery import is_inside
from dllint.verify.findings.trails import kind_of
from dllint.verify.predictions import is_refuted, locations_of

_REWRITTEN = "another fix has rewritten its code; verify again"
_UNREAD = "its file is not among those that dllint reads"

# The revisions that fixes have made of each file.
_History = Mapping[str, Sequence[Revision]]


class _Carried(NamedTuple):
    finding: Finding
    # Whether all its places could be followed.
    is_whole: bool


class VerifiedFindings:
    """Holds the findings of a run. It is made before the run, to know the files as they were."""

    def __init__(self, paths: Sequence[str], options: Options) -> None:
        self._scopes = scopes_for(paths, options, {})
        self._store = Store()
        self._digests = {path: self._digest(path) for scope in self._scopes for path in scope.files}
        self._changed: set[str] = set()
        self._static: Sequence[Finding] = ()
        self._discovered: Sequence[Finding] = ()

    def learn(self, static: Sequence[Finding], discovered: Sequence[Finding]) -> None:
        """Takes the findings of the run, with their verdicts."""
        self._static, self._discovered = static, discovered

    def joined(self, result: Result, texts: Mapping[str, str], history: _History) -> Result:
        """Adds the verdicts and the run's own findings to an analysis of `texts`, which `history` led to."""
        self._changed |= {
            path
            for path, digest in self._digests.items()
            if not history.get(path) and self._digest(path) != digest
        }
        findings = self._with_verdicts(result.findings, history)
        known, errors = {finding.order for finding in findings}, list(result.errors)
        projects: dict[str, Project] = {}
        for finding, is_whole in _all_carried(self._discovered, history):
            if finding.order in known:
                continue
            if finding.code not in FIXABLE or not finding.detail:
                findings.append(finding)
            elif not is_whole:
                findings.append(replace(finding, fix_withheld=_REWRITTEN))
            elif project := self._project_of(finding, texts, projects):
                findings.append(with_fix_in(project, finding, errors))
            else:
                findings.append(replace(finding, fix_withheld=_UNREAD))
        findings = sorted(map(self._unless_stale, findings), key=lambda finding: finding.order)
        return replace(result, findings=findings, errors=errors)

    def _with_verdicts(self, current: Sequence[Finding], history: _History) -> list[Finding]:
        judged = _all_carried(self._static, history)
        verdicts = {finding.order: finding.verdict for finding, _ in judged}
        # A new finding may be one of these, at a place that could not be followed.
        lost = {(found.code, found.path) for found, is_whole in judged if not is_whole and is_refuted(found)}
        findings = []
        for finding in current:
            finding = replace(finding, verdict=verdicts.get(finding.order))
            if is_refuted(finding):
                finding = _withheld(finding, "the finding was refuted")
            elif finding.verdict is None and (finding.code, finding.path) in lost:
                finding = _withheld(finding, _REWRITTEN)
            findings.append(finding)
        return findings

    def _digest(self, path: str) -> str:
        return self._store.current(path, {}).digest

    def _unless_stale(self, finding: Finding) -> Finding:
        edited = [edit.location for edit in finding.fix.edits] if finding.fix else []
        paths = {place.path for place in (*locations_of(finding), *edited)}
        if self._changed.isdisjoint(paths):
            return finding
        return _withheld(finding, "a file on its way has changed since the run began")

    def _project_of(
        self, finding: Finding, texts: Mapping[str, str], made: dict[str, Project]
    ) -> Project | None:
        holding = [scope for scope in self._scopes if finding.path in scope.files]
        # The innermost of nested projects.
        scope = max(holding, key=lambda own: (is_inside(finding.path, own.root), len(own.root)), default=None)
        if scope is None:
            return None
        if scope.root not in made:
            files = files_of(scope, self._store, texts)
            made[scope.root] = Project(scope.root, files, scope.settings.src, links=scope.links)
        return made[scope.root]


def _withheld(finding: Finding, reason: str) -> Finding:
    return replace(finding, fix=None, fix_withheld=reason) if finding.fix or finding.fix_withheld else finding


def _all_carried(findings: Sequence[Finding], history: _History) -> list[_Carried]:
    return list(filter(None, (_carried(finding, history) for finding in findings)))


def _carried(finding: Finding, history: _History) -> _Carried | None:
    """Moves a finding's places to the current text. Returns None once the finding is mended."""
    places, is_whole = locations_of(finding), True
    for path in dict.fromkeys(place.path for place in places):
        for revision in history.get(path, ()):
            if path == finding.path and _is_mended(finding, places[0], revision):
                return None
            for index, place in enumerate(places):
                if place.path == path:
                    followed = revision.follow(place)
                    places[index] = followed or revision.near(place)
                    is_whole = is_whole and followed is not None
    related = tuple(
        replace(item, location=place) for item, place in zip(finding.related, places[1:], strict=True)
    )
    return _Carried(replace(finding, location=places[0], related=related), is_whole)


def _is_mended(finding: Finding, place: Location, revision: Revision) -> bool:
    """Whether the finding's own fix has mended it, or that of a function which took it along."""
    if (finding.code, place) in revision.fixed:
        return True
    if finding.detail.get("kind") not in MOVABLE or "obstacle" in finding.detail or is_refuted(finding):
        return False
    followed = revision.follow(place)
    heirs: list[ast.AST] = revision.new.covering(followed)[:1] if followed else revision.written()
    return not any(kind_of(revision.new, node) for node in heirs)
