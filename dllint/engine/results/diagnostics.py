"""Diagnostics as plain data. Their places are worked out last, and only for those that become findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace
from typing import Any, TypedDict

from dllint.engine.queries.context import Context
from dllint.engine.queries.engine import PARSED_FILES, QueryEngine
from dllint.finding import IN_A_PACKAGE, Finding, Location, Related, Role, Severity
from dllint.index.project import Project
from dllint.rules import RULES
from dllint.rules.rule import Diagnostic, RelatedSite, Site, site_of
from dllint.source.decoding import Unreadable, is_config
from dllint.syntax.outline import Definition
from dllint.syntax.parsing import locate, statements_of
from dllint.syntax.tree import Node

# Positions in a definition that does not parse: the line at fault, and the definition's start.
UNPARSED, START = -1, -2


class Proposal(TypedDict):
    code: str
    severity: Severity
    message: str
    help: str
    site: Site
    marks: list[tuple[Site, str, Role]]
    notes: list[str]
    detail: dict[str, str]
    unless: list[list[str]]
    despite: list[str]


def propose(code: str, diagnostics: Iterable[Diagnostic], project: Project) -> list[Proposal]:
    """The one place where evidence is weighed: an error must be seen, and nothing approximate is reported."""
    placed = (
        _in_the_project(diagnostic, project)
        for diagnostic in diagnostics
        if not diagnostic.evidence.is_approximate
    )
    return [_proposal(code, diagnostic) for diagnostic in placed if diagnostic is not None]


def _in_the_project(diagnostic: Diagnostic, project: Project) -> Diagnostic | None:
    """A finding points at what the user can change. Its trail may go on in a package."""

    def is_installed(node: Node | Site | None) -> bool:
        path = node and site_of(node).path
        return bool(path and path not in project.files and not is_config(path))

    marks = [
        mark._replace(role="package") if is_installed(mark.node) else mark for mark in diagnostic.related
    ]
    if not is_installed(diagnostic.node):
        return replace(diagnostic, related=marks)
    if diagnostic.entry is None or is_installed(diagnostic.entry):
        return None
    others = (mark for mark in marks if mark.node is not diagnostic.entry or mark.role != "step")
    return replace(
        diagnostic,
        node=diagnostic.entry,
        related=[RelatedSite(diagnostic.node, "the package makes it here", "package"), *others],
        help=diagnostic.help_outside or diagnostic.help,
        detail={**diagnostic.detail, IN_A_PACKAGE: "yes"},
    )


def _proposal(code: str, diagnostic: Diagnostic) -> Proposal:
    marks = (
        (site_of(mark.node), mark.message, mark.role) for mark in diagnostic.related if mark.node is not None
    )
    return {
        "code": code,
        "severity": diagnostic.severity if diagnostic.evidence.is_seen else "warning",
        "message": diagnostic.message,
        "help": diagnostic.help,
        "site": site_of(diagnostic.node),
        "marks": list(dict.fromkeys(marks)),
        "notes": [
            *diagnostic.notes,
            *(f"this assumes that {clause}" for clause in diagnostic.evidence.assumptions),
        ],
        "detail": diagnostic.detail,
        "unless": [[*group] for group in diagnostic.unless],
        "despite": [*diagnostic.despite],
    }


def survives(proposal: Proposal, claims: set[str]) -> bool:
    return not any(map(claims.issuperset, proposal["unless"])) or not claims.isdisjoint(proposal["despite"])


def findings_from(queries: QueryEngine, proposals: Sequence[Proposal]) -> list[Finding]:
    places = locations_of(queries, (site for proposal in proposals for site in _sites_in(proposal)))
    return [
        Finding(
            proposal["code"],
            RULES[proposal["code"]].name,
            proposal["severity"],
            proposal["message"],
            proposal["help"],
            places[tuple(proposal["site"])],
            (*dict.fromkeys(Related(places[tuple(at)], text, role) for at, text, role in proposal["marks"]),),
            notes=(*proposal["notes"],),
            detail=dict(proposal["detail"]),
        )
        for proposal in proposals
    ]


def locations_of(queries: QueryEngine, sites: Iterable[Site]) -> dict[tuple[Any, ...], Location]:
    """A site that has been through the cache is a list, so they are looked up as tuples."""
    distinct: list[tuple[Any, ...]] = sorted(set(map(tuple, sites)))
    spans = queries.ask_each(span, ((site[0], site[1:]) for site in distinct), PARSED_FILES)
    return {site: Location(site[0], *found) for site, found in zip(distinct, spans, strict=True)}


def span(context: Context, path: str, address_and_position: tuple[Any, ...]) -> tuple[Any, ...]:
    return astuple(location_of(context.project, Site(path, *address_and_position)))[1:]


def location_of(project: Project, site: Site) -> Location:
    if is_config(site.path) and (config := project.config(site.path)):
        return config.locate(site.position)
    module = project.module(site.path) or project.packages.read(site.path)
    assert module is not None
    definition = module.definition(site.address)
    if site.position == START:
        return module.document.locate(definition.line, 1, definition.line, 1)
    return _where_unparsed(definition) if site.position == UNPARSED else locate(definition, site.position)


def _sites_in(proposal: Proposal) -> Iterator[Site]:
    yield proposal["site"]
    yield from (site for site, _, _ in proposal["marks"])


def _where_unparsed(definition: Definition) -> Location:
    document, line = definition.document, definition.line
    try:
        statements_of(definition)
    except Unreadable as problem:
        line = problem.line
    start = document.locate(line, 1, line, 1)
    lines = document.lines(start.cell)
    text = lines[start.line - 1] if start.line <= len(lines) else ""
    return document.locate(line, len(text) - len(text.lstrip()) + 1, line, len(text) + 1)
