"""Applies suppression comments to findings, and finds those that hide nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from dllint.engine.selection import Selection
from dllint.finding import UNKNOWN_LOADER, Finding, Location
from dllint.index.project import Project
from dllint.rules import RULES
from dllint.source.decoding import is_config
from dllint.source.document import Document
from dllint.source.suppression import Suppression, suppressions_in


class Suppressions:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._by_file: dict[str, list[Suppression]] = {}
        self._used: set[Suppression] = set()

    def _in_file(self, path: str) -> list[Suppression]:
        if path not in self._by_file:
            file = self._project.config(path) if is_config(path) else self._project.module(path)
            document = file and file.document
            self._by_file[path] = suppressions_in(document) if isinstance(document, Document) else []
        return self._by_file[path]

    def hide(self, finding: Finding) -> bool:
        """Whether a comment hides a finding: on its first line, its loader's call or its config's reader."""
        spans = [
            replace(finding.location, end_line=finding.line),
            *finding.places("loader"),
            *finding.places("reader"),
        ]
        hiding = [
            comment
            for span in spans
            for comment in self._in_file(span.path)
            if _covers(comment, span) and comment.hides(finding.code, finding.name)
        ]
        self._used.update(hiding)
        return bool(hiding)

    def accept(self, loader: Location) -> bool:
        """Whether a comment on any line of a loader's call accepts that the loader is unknown."""
        comments = self._in_file(loader.path)
        return any(_covers(comment, loader) and comment.hides("", UNKNOWN_LOADER) for comment in comments)

    def unused(
        self, selection: Selection, configs: Iterable[str], is_named: Callable[[str], bool]
    ) -> list[Finding]:
        rule = RULES["LDR002"]
        found = []
        scripts = {path for word in ("noqa", "NOQA", "dllint") for path in self._project.search(word)}
        for path in filter(is_named, (*sorted(scripts), *configs)):
            for comment in self._in_file(path):
                named = [
                    r
                    for r in RULES.values()
                    if comment.rule and comment.hides(r.code, r.name) and r is not rule
                ]
                if comment not in self._used and any(selection.allows(r.code, path) for r in named):
                    message = f"this suppression of {comment.rule} hides nothing"
                    found.append(
                        Finding(rule.code, rule.name, "warning", message, "remove it", comment.location)
                    )
        return found


def _covers(comment: Suppression, span: Location) -> bool:
    return comment.line is None or (
        comment.location.cell == span.cell and span.line <= comment.line <= span.end_line
    )
