"""What a check gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dllint.finding import Role, Severity
from dllint.verify.probe.plan import Site
from dllint.verify.probe.recording.records import Calls, Loader


class Mark(NamedTuple):
    site: Site | None
    message: str
    role: Role


def site_of(calls: Calls | None) -> Site | None:
    return calls.site if calls else None


def marks_of(loader: Loader | None, message: str, role: Role = "loader") -> list[Mark]:
    if loader is None:
        return []
    if loader.caller is None:
        return [Mark(loader.site, message, role)]
    return [Mark(loader.site, "a loader is built here", role), Mark(loader.caller, message, "step")]


@dataclass(frozen=True)
class Observation:
    """A fault that the run has shown. It lies at the first of its marks that has a place."""

    code: str
    message: str
    help: str
    measurement: str
    marks: Sequence[Mark]
    severity: Severity = "warning"
    is_simulated: bool = False


@dataclass
class Judged:
    codes: tuple[str, ...]
    question: str
    # Why it could not be answered. None once it has been, for anything.
    lacking: str | None
    observations: list[Observation] = field(default_factory=list)
