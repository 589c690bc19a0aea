"""Runs only the roots that bear on the named files, so that their findings are those of a whole run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from dllint.engine.plan.planning import Plan
from dllint.engine.plan.reach import ImportGraph
from dllint.engine.queries.engine import QueryEngine
from dllint.engine.results.diagnostics import sites_in, weighed
from dllint.engine.results.root_result import RootResult
from dllint.engine.running.runner import Runner
from dllint.engine.scope import CheckScope
from dllint.rules import RULES
from dllint.rules.claims import Claim
from dllint.rules.rule import Collected, Diagnostic
from dllint.source.decoding import is_config
from dllint.syntax.limits import on_deep_stack

# A rule's code, and a file.
_Spot = tuple[str, str]


class Reported(NamedTuple):
    diagnostic: Diagnostic
    # The configs that its root read.
    configs: list[str]


@dataclass
class Results:
    roots: list[RootResult]
    reported: list[Reported]

    def collected(self, code: str) -> list[Collected]:
        return [item for root in self.roots for item in root.collected.get(code, ())]


def results_for(scope: CheckScope, queries: QueryEngine, plan: Plan, runner: Runner) -> Results:
    if scope.is_whole:
        return _combined(runner.results(plan.roots), queries)
    graph = ImportGraph(queries, plan.roots)
    needed = {*scope.named, *_named_configs(scope, queries)}
    while True:
        results = _combined(runner.results(graph.of(needed)), queries)
        is_named = _with_configs_read(scope, results)
        # Findings of one rule at one place are merged, so all of those count if one does.
        spots = {
            _spot(diagnostic)
            for diagnostic, configs in results.reported
            if any(is_named(site.path) for site in sites_in(diagnostic)) or scope.places.intersection(configs)
        }
        results.reported = [item for item in results.reported if _spot(item.diagnostic) in spots]
        more = {*_files_that_bear_on(results, is_named), *_peers(results, spots, is_named, plan)}
        if more <= needed:
            return results
        needed |= more


def _combined(roots: list[RootResult], queries: QueryEngine) -> Results:
    """Adds the diagnostics of the rules that compare what several roots have collected."""
    reported = [Reported(diagnostic, [*root.readers]) for root in roots for diagnostic in root.diagnostics]
    results = Results(roots, reported)

    def combine() -> None:
        for code, rule in RULES.items():
            if (across := rule.across_roots) is not None:
                data = [msgspec.convert(item.data, across.kind) for item in results.collected(code)]
                for diagnostic in weighed(code, across.combine(data), queries.project):
                    reported.append(Reported(diagnostic, []))

    on_deep_stack(combine)
    return results


def _named_configs(scope: CheckScope, queries: QueryEngine) -> Iterator[str]:
    for place in scope.places:
        if is_config(place):
            yield place
        else:
            yield from queries.project.files.configs.under(place)


def _with_configs_read(scope: CheckScope, results: Results) -> Callable[[str], bool]:
    """Tells whether a file counts as named. A config does if a named file reads it."""
    readers = (pair for root in results.roots for pair in root.readers.items())
    read = {config for config, site in readers if site.path in scope.named}
    return lambda path: path in read or scope.is_named(path)


def _spot(diagnostic: Diagnostic) -> _Spot:
    return diagnostic.code, diagnostic.site.path


def _files_that_bear_on(results: Results, is_named: Callable[[str], bool]) -> Iterator[str]:
    """The files that a root must reach to add to, or overrule, what has been found."""
    claims: list[Claim] = []
    for diagnostic, _ in results.reported:
        yield diagnostic.site.path
        for group in (*diagnostic.unless, diagnostic.despite):
            claims += group
    for root in results.roots:
        yield from filter(is_named, root.readers)
        for loader in root.loaders:
            if any(map(is_named, loader.files)):
                claims += loader.better
        for limit in root.limits:
            if limit.site and is_named(limit.site.path):
                claims += limit.better
    yield from (claim.subject.path for claim in claims)


def _peers(results: Results, spots: set[_Spot], is_named: Callable[[str], bool], plan: Plan) -> Iterator[str]:
    """The files that a root must reach to collect something that is compared with what has been found."""
    for code in RULES:
        items = results.collected(code)
        near = [item for item in items if any(is_named(path) or (code, path) in spots for path in item.paths)]
        if any(item.peers is None for item in near):
            yield from (os.path.join(os.path.dirname(path), "") for path in plan.roots)
        shared = {peer for item in near for peer in item.peers or ()}
        # What is combined with one of those gives a diagnostic only if its own peers agree.
        for item in items:
            if item.peers and not shared.isdisjoint(item.peers):
                yield from item.peers
