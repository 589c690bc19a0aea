"""Analyses one project as far as its named paths need, working out again only what edits have made stale."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from dllint.engine.cache import Cache
from dllint.engine.plan.planning import make_plan
from dllint.engine.queries.context import Job
from dllint.engine.queries.engine import Inquiry, opened
from dllint.engine.results import limits, loaders, merging
from dllint.engine.results.diagnostics import findings_from, locations_of, survives
from dllint.engine.results.offers import with_fixes
from dllint.engine.results.suppressing import Suppressions
from dllint.engine.running.narrowing import Harvest, harvest_for
from dllint.engine.running.runner import Progress, Units
from dllint.engine.scope import Scope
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
    scope: Scope,
    files: Files,
    overlays: Mapping[str, str],
    cache: Cache,
    *,
    with_loaders: bool,
    progress: Progress | None,
) -> Analysis:
    selection = Selection(scope.settings)
    codes = selection.codes.union(loaders.CODES if with_loaders else ())
    job = Job(scope.root, scope.links, scope.settings, tuple(sorted(codes)))
    with opened(job, files, overlays, cache.load("answers")) as inquiry:
        plan = make_plan(inquiry)
        harvest = harvest_for(scope, inquiry, plan, Units(inquiry, plan, progress))
        outcomes = harvest.outcomes
        claims = {claim for outcome in outcomes for claim in outcome["claims"]}
        harvest.proposals = [pair for pair in harvest.proposals if survives(pair[0], claims)]
        found = _located(inquiry, harvest)
        summaries: list[LoaderSummary] = []
        probed: list[str] = []
        if with_loaders:
            imported = limits.Imported(inquiry, scope)
            ignored = limits.IgnoredImports(inquiry, scope, imported)
            probed = sorted(ignored.probed)
            unread = [*limits.unread_files(inquiry), *ignored.found.values()]
            summaries = loaders.summarise(inquiry, plan, scope, outcomes, claims, found, unread, imported)
        # Fixes read other trees than roots do, and no process need hold both.
        inquiry.pool.close()
        findings, crashes = with_fixes(inquiry, _reported(scope, inquiry, harvest, found, selection))
        if scope.is_whole:
            inquiry.memory.drop_unused()
    cache.save("answers", inquiry.memory.content, to_disk=not overlays)
    folders = [] if scope.is_whole else [os.path.join(place, "") for place in sorted(scope.places)]
    return Analysis(
        findings,
        summaries,
        [error for outcome in outcomes for error in outcome["errors"]] + crashes,
        [remark for outcome in outcomes for remark in outcome["remarks"]],
        inquiry.memory.configs + folders + probed,
    )


def _located(inquiry: Inquiry, harvest: Harvest) -> list[Finding]:
    """One for each proposal. A finding in a config gets a place in Python too."""
    found = findings_from(inquiry, [proposal for proposal, _ in harvest.proposals])
    readers = {
        path: site for outcome in reversed(harvest.outcomes) for path, site in outcome["readers"].items()
    }
    places = locations_of(inquiry, (readers[finding.path] for finding in found if finding.path in readers))
    for position, finding in enumerate(found):
        if finding.path in readers:
            reader = Related(places[tuple(readers[finding.path])], "the config is read here", "reader")
            found[position] = replace(finding, related=(*finding.related, reader))
    return found


def _reported(
    scope: Scope, inquiry: Inquiry, harvest: Harvest, found: list[Finding], selection: Selection
) -> list[Finding]:
    suppressions = Suppressions(inquiry.project)
    unread = [unreadable_source.finding_for(*file) for file in limits.unread_files(inquiry)]
    findings = [
        finding
        for finding in (*found, *unread)
        if selection.allows(finding.code, finding.path) and not suppressions.hide(finding)
    ]
    if "LDR002" in selection.codes:
        configs = dict.fromkeys(path for outcome in harvest.outcomes for path in outcome["readers"])
        unused = suppressions.unused(selection, configs, scope.is_named)
        findings += [finding for finding in unused if selection.allows("LDR002", finding.path)]
    on_named_configs = {
        (finding.code, finding.location)
        for finding, (_, read) in zip(found, harvest.proposals, strict=True)
        if scope.places.intersection(read)
    }
    return [
        finding
        for finding in merging.merged(findings)
        if scope.is_concerned_by(finding) or (finding.code, finding.location) in on_named_configs
    ]
