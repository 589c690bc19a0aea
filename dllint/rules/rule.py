"""What a rule is, and what it hands to the engine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dllint.analysis.roots import Pass, Run
from dllint.analysis.sinks import Need
from dllint.finding import Role, Severity
from dllint.flow.core.evidence import SEEN, Evidence
from dllint.flow.core.guards import Guard
from dllint.syntax.tree import Node


class Site(NamedTuple):
    """A node as plain data: its file, its definition's address, and its index there."""

    path: str
    address: str
    position: int


def site_of(node: Node | Site) -> Site:
    return (
        node
        if isinstance(node, Site)
        else Site(node.definition.document.path, node.definition.address, node.index)
    )


class RelatedSite(NamedTuple):
    """A related place. One without a node is left out."""

    node: Node | Site | None
    message: str
    role: Role = "step"


@dataclass(frozen=True)
class Diagnostic:
    """A finding from one root. Diagnostics of one rule at one place are merged."""

    node: Node | Site
    message: str
    help: str
    severity: Severity
    related: Sequence[RelatedSite] = ()
    # It is dropped if other roots witness all the claims of any one of these groups...
    unless: Sequence[Sequence[str]] = ()
    # ...and none of these.
    despite: Sequence[str] = ()
    notes: Sequence[str] = ()
    detail: dict[str, str] = field(default_factory=dict)
    # The engine makes a warning of what is assumed, and drops what is approximate.
    evidence: Evidence = SEEN
    # Where `node` lies in a package: the project's code that led there. Without one it is not reported.
    entry: Node | None = None
    # The remedy for someone who cannot edit `node`.
    help_outside: str = ""


class Collected(NamedTuple):
    """What one root adds to a rule's view of the whole project. With it, a named file needs few roots."""

    data: Any
    # The files that a diagnostic made of it can point into.
    paths: Sequence[str]
    # It is combined only with what comes from roots that reach one of these files, or lie in one of these
    # folders, which end in a separator. None for any root.
    peers: Sequence[str] | None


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
    # What draws its facts at the end of a run. Each runs once, and only if a rule that names it is selected.
    passes: Sequence[Pass] = ()
    # For what only the whole project shows: plain data from each root, and the diagnostics from all of it.
    collect: Callable[[Run], Iterable[Collected]] = lambda run: ()
    combine: Callable[[list[Any]], Iterable[Diagnostic]] = lambda collected: ()


def severity_by_default(guard: Guard) -> Severity:
    """An error if it happens with the code's own defaults."""
    return "error" if guard.by_default else "warning"
