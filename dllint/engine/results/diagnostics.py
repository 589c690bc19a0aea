"""From diagnostics to findings. Lines and columns are worked out last, and only for what is reported."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace

from dllint.engine.queries.context import Context
from dllint.engine.queries.engine import PARSED_FILES, QueryEngine
from dllint.finding import IN_A_PACKAGE, Finding, Location, Related
from dllint.flow.core.evidence import SEEN
from dllint.index.project import Project
from dllint.rules import RULES
from dllint.rules.claims import Claim
from dllint.rules.rule import Diagnostic, RelatedSite
from dllint.source.decoding import Unreadable, is_config
from dllint.syntax.outline import Definition
from dllint.syntax.parsing import locate, statements_of
from dllint.syntax.sites import START, UNPARSED, Site


def weighed(code: str, diagnostics: Iterable[Diagnostic], project: Project) -> Iterator[Diagnostic]:
    """The one place where evidence is weighed: an error must be seen, and nothing approximate is reported."""
    for diagnostic in diagnostics:
        evidence = diagnostic.evidence
        is_too_weak = not evidence.is_seen if RULES[code].must_be_seen else evidence.is_approximate
        placed = None if is_too_weak else _in_the_project(diagnostic, project)
        if placed is None:
            continue
        yield replace(
            placed,
            code=code,
            severity=placed.severity if evidence.is_seen else "warning",
            related=list(dict.fromkeys(step for step in placed.related if step.site)),
            notes=[*placed.notes, *(f"this assumes that {clause}" for clause in evidence.assumptions)],
            evidence=SEEN,
            entry=None,
            help_outside="",
        )


def _in_the_project(diagnostic: Diagnostic, project: Project) -> Diagnostic | None:
    """A finding points at what the user can change. Its trail may go on in a package."""

    def is_installed(site: Site | None) -> bool:
        return site is not None and site.path not in project.files and not is_config(site.path)

    related = [
        step._replace(tag="package") if is_installed(step.site) else step for step in diagnostic.related
    ]
    if not is_installed(diagnostic.site):
        return replace(diagnostic, related=related)
    if diagnostic.entry is None or is_installed(diagnostic.entry):
        return None
    others = (step for step in related if step.site != diagnostic.entry or step.tag != "step")
    return replace(
        diagnostic,
        site=diagnostic.entry,
        related=[RelatedSite(diagnostic.site, "the package makes it here", "package"), *others],
        help=diagnostic.help_outside or diagnostic.help,
        detail={**diagnostic.detail, IN_A_PACKAGE: "yes"},
    )


def is_overruled(diagnostic: Diagnostic, claims: Set[Claim]) -> bool:
    is_contradicted = any(all(claim in claims for claim in group) for group in diagnostic.unless)
    return is_contradicted and claims.isdisjoint(diagnostic.despite)


def sites_in(diagnostic: Diagnostic) -> Iterator[Site]:
    yield diagnostic.site
    yield from (step.site for step in diagnostic.related if step.site)


def findings_from(queries: QueryEngine, diagnostics: Sequence[Diagnostic]) -> list[Finding]:
    locations = locations_of(queries, (site for diagnostic in diagnostics for site in sites_in(diagnostic)))
    findings = []
    for diagnostic in diagnostics:
        related = (Related(locations[site], text, tag) for site, text, tag in diagnostic.related if site)
        findings.append(
            Finding(
                diagnostic.code,
                RULES[diagnostic.code].name,
                diagnostic.severity,
                diagnostic.message,
                diagnostic.help,
                locations[diagnostic.site],
                tuple(dict.fromkeys(related)),
                notes=tuple(diagnostic.notes),
                detail=dict(diagnostic.detail),
            )
        )
    return findings


def locations_of(queries: QueryEngine, sites: Iterable[Site]) -> dict[Site, Location]:
    distinct = sorted(set(sites))
    subjects = ((site.path, (site.address, site.position)) for site in distinct)
    return dict(zip(distinct, queries.ask_each(_location, subjects, PARSED_FILES), strict=True))


def _location(context: Context, path: str, address_and_position: tuple[str, int]) -> Location:
    return location_of(context.project, Site(path, *address_and_position))


def location_of(project: Project, site: Site) -> Location:
    if is_config(site.path) and (config := project.config(site.path)):
        return config.locate(site.position)
    module = project.module(site.path) or project.packages.read(site.path)
    assert module is not None
    definition = module.definition(site.address)
    if site.position == START:
        return module.document.locate(definition.line, 1, definition.line, 1)
    return _where_unparsed(definition) if site.position == UNPARSED else locate(definition, site.position)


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
