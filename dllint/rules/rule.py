"""What a rule is, and what it hands to the engine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from dllint.analysis.roots import Pass, Run
from dllint.analysis.sinks import Need
from dllint.finding import Severity, Tag
from dllint.flow.core.evidence import SEEN, Evidence
from dllint.flow.core.guards import Guard
from dllint.rules.claims import Claim
from dllint.syntax.sites import Site, site_of
from dllint.syntax.tree import Node

T = TypeVar("T")


class RelatedSite(NamedTuple):
    """A step of a diagnostic's trail. One without a site is left out."""

    site: Site | None
    message: str
    tag: Tag = "step"


def related_at(node: Node | None, message: str, tag: Tag = "step") -> RelatedSite:
    return RelatedSite(site_of(node) if node else None, message, tag)


@dataclass(frozen=True)
class Diagnostic:
    """What a rule reports from one root, as plain data. One rule's at one site become one finding."""

    site: Site
    message: str
    help: str
    severity: Severity
    related: Sequence[RelatedSite] = ()
    # The diagnostic is dropped if other roots make all the claims of any one of these groups...
    unless: Sequence[Sequence[Claim]] = ()
    # ...and none of these.
    despite: Sequence[Claim] = ()
    notes: Sequence[str] = ()
    detail: dict[str, str] = field(default_factory=dict)
    # The engine makes a warning of what is assumed, and drops what is approximate.
    evidence: Evidence = SEEN
    # Where `site` lies in a package: the project's code that led there. Without one it is not reported.
    entry: Site | None = None
    # The remedy for someone who cannot edit `site`.
    help_outside: str = ""
    # The engine fills this in.
    code: str = ""


class Collected(NamedTuple):
    """What one root adds to a rule's view of the whole project. With it, a named file needs few roots."""

    # An instance of the rule's `AcrossRoots.kind`.
    data: Any
    # The files that a diagnostic made of it can point into.
    paths: Sequence[str]
    # The data is combined only with that of roots that reach one of these files, or lie in one of these
    # folders, which end in a separator. None for any root.
    peers: Sequence[str] | None


@dataclass(frozen=True)
class AcrossRoots(Generic[T]):
    """The part of a rule that needs the whole project: data from each root, and diagnostics from that."""

    kind: type[T]
    collect: Callable[[Run], Iterable[Collected]]
    combine: Callable[[list[T]], Iterable[Diagnostic]]


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    summary: str
    # Markdown, shown by `dllint rule` and in docs/rules.md.
    explanation: str
    needs: Need = Need.NOTHING
    check: Callable[[Run], Iterable[Diagnostic]] = lambda run: ()
    opt_in: bool = False
    # What it only assumes has too seldom been true, and is not reported.
    must_be_seen: bool = False
    # The passes that draw the rule's facts at the end of a run. Each runs once, if a selected rule names it.
    passes: Sequence[Pass] = ()
    across_roots: AcrossRoots[Any] | None = None


def severity_by_default(guard: Guard) -> Severity:
    """An error if the guard can hold with the code's own defaults, and otherwise a warning."""
    return "error" if guard.by_default else "warning"
