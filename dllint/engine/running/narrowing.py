"""Runs only the roots that bear on the named files, so that their findings are those of a whole run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from dllint.engine.plan.planning import Plan
from dllint.engine.plan.reach import ImportGraph
from dllint.engine.queries.engine import QueryEngine
from dllint.engine.results.diagnostics import Proposal, propose
from dllint.engine.running.runner import RootResult, Runner
from dllint.engine.scope import CheckScope
from dllint.rules import RULES
from dllint.rules.claims import file_of
from dllint.source.decoding import is_config
from dllint.syntax.limits import on_deep_stack


@dataclass
class Harvest:
    outcomes: list[RootResult]
    # Each with the configs that its root read.
    proposals: list[tuple[Proposal, list[str]]]


def harvest_for(scope: CheckScope, queries: QueryEngine, plan: Plan, runner: Runner) -> Harvest:
    if scope.is_whole:
        return _harvest(runner.outcomes(plan.roots), queries)
    reach = ImportGraph(queries, plan.roots)
    needed = {*scope.named, *_named_configs(scope, queries)}
    while True:
        harvest = _harvest(runner.outcomes(reach.of(needed)), queries)
        is_named = _with_configs_read(scope, harvest)
        # Findings of one rule at one place are merged, so all of those count if one does.
        spots = {
            _spot(proposal)
            for proposal, configs in harvest.proposals
            if any(map(is_named, _places(proposal))) or scope.places.intersection(configs)
        }
        harvest.proposals = [pair for pair in harvest.proposals if _spot(pair[0]) in spots]
        more = set(_witnesses(harvest, is_named))
        more.update(_peers(harvest, spots, is_named, plan))
        if more <= needed:
            return harvest
        needed |= more


def _harvest(outcomes: list[RootResult], queries: QueryEngine) -> Harvest:
    proposals = [(found, [*outcome["readers"]]) for outcome in outcomes for found in outcome["proposals"]]

    def combine() -> None:
        for code, rule in RULES.items():
            if collected := [item[0] for outcome in outcomes for item in outcome["collected"].get(code, ())]:
                proposals.extend(
                    (proposal, []) for proposal in propose(code, rule.combine(collected), queries.project)
                )

    on_deep_stack(combine)
    return Harvest(outcomes, proposals)


def _named_configs(scope: CheckScope, queries: QueryEngine) -> Iterator[str]:
    for place in scope.places:
        yield from [place] if is_config(place) else queries.project.files.configs.under(place)


def _with_configs_read(scope: CheckScope, harvest: Harvest) -> Callable[[str], bool]:
    """A finding in a config concerns the file that reads it."""
    readers = (pair for outcome in harvest.outcomes for pair in outcome["readers"].items())
    read = {config for config, site in readers if site[0] in scope.named}
    return lambda path: path in read or scope.is_named(path)


def _spot(proposal: Proposal) -> tuple[str, str]:
    return proposal["code"], proposal["site"][0]


def _places(proposal: Proposal) -> Iterator[str]:
    yield proposal["site"][0]
    yield from (site[0] for site, _, _ in proposal["marks"])


def _witnesses(harvest: Harvest, is_named: Callable[[str], bool]) -> Iterator[str]:
    """The files that a root must reach to add to, or overrule, what has been found."""
    claims: list[str] = []
    for proposal, _ in harvest.proposals:
        yield proposal["site"][0]
        claims += [*(claim for group in proposal["unless"] for claim in group), *proposal["despite"]]
    for outcome in harvest.outcomes:
        yield from filter(is_named, outcome["readers"])
        claims += [
            claim
            for note in outcome["loaders"]
            if any(map(is_named, note["files"]))
            for claim in note["better"]
        ]
        for limit in outcome["limits"]:
            if limit["site"] and is_named(limit["site"][0]):
                claims += limit["better"]
    yield from map(file_of, claims)


def _peers(
    harvest: Harvest, spots: set[tuple[str, str]], is_named: Callable[[str], bool], plan: Plan
) -> Iterator[str]:
    """The same for the rules that combine what several roots have collected."""
    for code in RULES:
        items = [item for outcome in harvest.outcomes for item in outcome["collected"].get(code, ())]
        near = [peers for _, paths, peers in items if any(is_named(p) or (code, p) in spots for p in paths)]
        if None in near:
            yield from (os.path.join(os.path.dirname(path), "") for path in plan.roots)
        shared = {peer for peers in near for peer in peers or ()}
        # What is combined with one of those gives a diagnostic only if its own peers agree.
        yield from (peer for _, _, peers in items if peers and not shared.isdisjoint(peers) for peer in peers)
