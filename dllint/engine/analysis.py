"""Analyses one project as far as its named paths need, working out again only what edits have made stale."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from dllint.engine.cache import ProjectCache
from dllint.engine.plan.planning import make_plan
from dllint.engine.queries.context import Job
from dllint.engine.queries.engine import QueryEngine, opened
from dllint.engine.results import limits, loaders, merging
from dllint.engine.results.diagnostics import findings_from, is_overruled, locations_of
from dllint.engine.results.offers import with_fixes
from dllint.engine.results.suppressing import Suppressions
from dllint.engine.running.narrowing import Results, results_for
from dllint.engine.running.runner import Progress, Runner
from dllint.engine.scope import CheckScope
from dllint.engine.selection import Selection
from dllint.finding import Finding, LoaderSummary, Related
from dllint.index.store import Files
from dllint.rules.general import unreadable_source


@dataclass
class Analysis:
    findings: list[Finding]
    loaders: list[LoaderSummary]
    errors: list[str]
    remarks: list[str]
    # What was looked at besides the project's sources: configs, folders of them, and files that are left out.
    others: list[str]


def analyse_project(
    scope: CheckScope,
    files: Files,
    overlays: Mapping[str, str],
    cache: ProjectCache,
    *,
    with_loaders: bool,
    offers_fixes: bool,
    progress: Progress | None,
) -> Analysis:
    selection = Selection(scope.settings)
    codes = selection.codes.union(loaders.CODES if with_loaders else ())
    job = Job(scope.root, scope.links, scope.settings, tuple(sorted(codes)))
    with opened(job, files, overlays, cache.load("answers")) as queries:
        plan = make_plan(queries)
        results = results_for(scope, queries, plan, Runner(queries, plan, progress))
        roots = results.roots
        claims = {claim for root in roots for claim in root.claims}
        results.reported = [item for item in results.reported if not is_overruled(item.diagnostic, claims)]
        found = _located(queries, results)
        summaries: list[LoaderSummary] = []
        probed: list[str] = []
        if with_loaders:
            imported = limits.ImportedFiles(queries, scope)
            ignored = limits.IgnoredImports(queries, scope, imported)
            probed = sorted(ignored.probed)
            unread = [*limits.unread_files(queries), *ignored.found.values()]
            summaries = loaders.summarise(queries, plan, scope, roots, claims, found, unread, imported)
        findings, crashes = _reported(scope, queries, results, found, selection), list[str]()
        if offers_fixes:
            # Fixes read other trees than roots do, and no process need hold both.
            queries.pool.close()
            findings, crashes = with_fixes(queries, findings)
        if scope.is_whole:
            queries.cache.drop_unused()
    cache.save("answers", queries.cache.content, to_disk=not overlays)
    folders = [] if scope.is_whole else [os.path.join(place, "") for place in sorted(scope.places)]
    return Analysis(
        findings,
        summaries,
        [error for root in roots for error in root.errors] + crashes,
        [remark for root in roots for remark in root.remarks],
        queries.cache.configs + folders + probed,
    )


def _located(queries: QueryEngine, results: Results) -> list[Finding]:
    """A finding for each diagnostic. A finding in a config gets a place in Python too."""
    found = findings_from(queries, [item.diagnostic for item in results.reported])
    readers = {path: site for root in reversed(results.roots) for path, site in root.readers.items()}
    places = locations_of(queries, (readers[finding.path] for finding in found if finding.path in readers))
    for position, finding in enumerate(found):
        if finding.path in readers:
            reader = Related(places[readers[finding.path]], "the config is read here", "reader")
            found[position] = replace(finding, related=(*finding.related, reader))
    return found


def _reported(
    scope: CheckScope, queries: QueryEngine, results: Results, found: list[Finding], selection: Selection
) -> list[Finding]:
    suppressions = Suppressions(queries.project)
    unread = [unreadable_source.finding_for(*file) for file in limits.unread_files(queries)]
    findings = [
        finding
        for finding in (*found, *unread)
        if selection.allows(finding.code, finding.path) and not suppressions.hide(finding)
    ]
    if "LDR002" in selection.codes:
        configs = dict.fromkeys(path for root in results.roots for path in root.readers)
        unused = suppressions.unused(selection, configs, scope.is_named)
        findings += [finding for finding in unused if selection.allows("LDR002", finding.path)]
    on_named_configs = {
        (finding.code, finding.location)
        for finding, (_, read) in zip(found, results.reported, strict=True)
        if scope.places.intersection(read)
    }
    return [
        finding
        for finding in merging.merged(findings)
        if scope.is_concerned_by(finding) or (finding.code, finding.location) in on_named_configs
    ]
