"""What a judge gives: the faults that it observed, or why it could not tell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dllint.finding import Severity, Tag
from dllint.verify.probe.plan import CallSite
from dllint.verify.probe.recording.records import WatchedLoader


class ObservedSite(NamedTuple):
    site: CallSite | None
    message: str
    role: Tag


def loader_sites(loader: WatchedLoader | None, message: str, role: Tag = "loader") -> list[ObservedSite]:
    if loader is None:
        return []
    if loader.caller is None:
        return [ObservedSite(loader.site, message, role)]
    return [
        ObservedSite(loader.site, "a loader is built here", role),
        ObservedSite(loader.caller, message, "step"),
    ]


@dataclass(frozen=True)
class Observation:
    """A fault that the run has shown. It lies at the first of its related sites that has a place."""

    code: str
    message: str
    help: str
    measurement: str
    related: Sequence[ObservedSite]
    severity: Severity = "warning"
    is_simulated: bool = False


@dataclass
class Judgement:
    codes: tuple[str, ...]
    question: str
    # Why it could not be answered. None once it has been, for anything.
    lacking: str | None
    observations: list[Observation] = field(default_factory=list)
