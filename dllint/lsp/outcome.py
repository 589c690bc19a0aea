"""What the engine finds in some paths, given the editor's unsaved texts."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from dllint.config import UsageError
from dllint.engine import Session
from dllint.finding import Finding
from dllint.lsp.buffers import Buffer, Snapshot
from dllint.report.model import Sources

_log = logging.getLogger(__name__)


@dataclass
class Outcome:
    snapshot: Snapshot
    sources: Sources
    findings: list[Finding] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    # Why a path was not analysed at all.
    unchecked: dict[str, str] = field(default_factory=dict)

    def findings_in(self, buffer: Buffer) -> list[Finding]:
        return [item for item in self.findings if (item.path, item.cell) == (buffer.path, buffer.cell)]

    def add(self, findings: Sequence[Finding]) -> None:
        """Adds the findings that the outcome does not have yet."""
        known = {(item.code, item.location) for item in self.findings}
        self.findings += [item for item in findings if (item.code, item.location) not in known]


def check_open_files(session: Session, snapshot: Snapshot) -> Outcome:
    outcome = Outcome(snapshot, Sources(snapshot.overlays))
    projects: dict[str, list[str]] = {}
    for path in snapshot.overlays:
        with _failures_into(outcome, [path]):
            projects.setdefault(session.project_folder(path), []).append(path)
    # One at a time, so that one project's broken settings leave the others working.
    for paths in projects.values():
        outcome.add([finding for finding in _analysed(session, paths, outcome) if finding.path in paths])
    return outcome


def check_folders(session: Session, snapshot: Snapshot, folders: Sequence[str]) -> Outcome:
    outcome = Outcome(snapshot, Sources(snapshot.overlays))
    for folder in folders:
        outcome.add(_analysed(session, [folder], outcome))
    return outcome


def _analysed(session: Session, paths: list[str], outcome: Outcome) -> list[Finding]:
    overlays = outcome.snapshot.overlays
    with _failures_into(outcome, paths):
        result = session.analyse(paths, overlays=overlays)
        outcome.failures += result.errors
        return [finding if finding.path in overlays else finding.in_python() for finding in result.findings]
    return []


@contextmanager
def _failures_into(outcome: Outcome, paths: list[str]) -> Iterator[None]:
    try:
        yield
        return
    except UsageError as error:
        failure = str(error)
    except Exception as error:
        _log.exception("the analysis failed")
        failure = f"internal error: {type(error).__name__}: {error}"
    outcome.failures.append(failure)
    outcome.unchecked.update(dict.fromkeys(paths, failure))
