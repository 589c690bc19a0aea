"""What is known of each loader, for `dllint loaders`."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

from dllint.engine.plan.planning import Plan
from dllint.engine.queries.context import Context
from dllint.engine.queries.engine import QueryEngine
from dllint.engine.results import idle_workers
from dllint.engine.results.diagnostics import UNPARSED, locations_of
from dllint.engine.results.limits import UnreadPlace, not_read
from dllint.engine.results.suppressing import Suppressions
from dllint.engine.running.runner import RootResult
from dllint.engine.scope import CheckScope
from dllint.finding import ANY_START_METHOD, NO_WORKERS, Finding, LoaderSummary, Location
from dllint.index.index import Index
from dllint.index.module import Module
from dllint.index.vocabulary import Topic
from dllint.rules.rule import Site, site_of
from dllint.source.decoding import Unreadable
from dllint.syntax.outline import Definition
from dllint.syntax.parsing import statements_of
from dllint.syntax.tree import Call, spelling, walk

_FAILING_UNDER_SPAWN = ("LDR101", "LDR102", "LDR103", "LDR104", "LDR105", "LDR106", "LDR107")
_FAILING_ANYWHERE = ("LDR202", "LDR203", "LDR204", "LDR501", "LDR502")
CODES = _FAILING_UNDER_SPAWN + _FAILING_ANYWHERE
NOT_REACHED = "the analysis did not reach it"
_MAX_REASONS = 5


def summarise(
    queries: QueryEngine,
    plan: Plan,
    scope: CheckScope,
    outcomes: list[RootResult],
    claims: set[str],
    findings: list[Finding],
    unread: list[UnreadPlace],
    imported: Container[str],
) -> list[LoaderSummary]:
    """Those that concern the named files, and the places that were not read and may hide one from them."""
    named = scope.named
    notes = [{**note, "limits": outcome["limits"]} for outcome in outcomes for note in outcome["loaders"]]
    by_site: dict[Site, list[dict[str, Any]]] = {}
    for note in notes:
        # One that is written elsewhere is judged only as the named files use it.
        is_used = not named.isdisjoint(note["files"]) and not scope.is_in_inner_project(note["site"][0])
        if is_used or note["site"][0] in named:
            by_site.setdefault(Site(*note["site"]), []).append(note)
    reached = {Site(*note["made_at"]) for note in notes} | by_site.keys()
    words = dict(queries.mentions(plan.loader_classes))
    paths = [path for path in queries.readable if path in named]
    answers = queries.ask_each(loader_calls, ((path, words.get(path, [])) for path in paths))
    unreached = {Site(*site): why for calls in answers for site, why in calls if Site(*site) not in reached}
    missed = {key: reason for outcome in outcomes for key, reason in outcome["passed_over"].items()}
    reasons = {site: _reasons(seen, claims, missed) for site, seen in by_site.items()}
    limits = _not_shown(outcomes, claims, {reason for own in reasons.values() for reason in own})
    limits = {
        site: reason for site, reason in limits.items() if site not in unreached and site.path in imported
    }
    places = locations_of(queries, [*by_site, *unreached, *limits])
    summaries = [
        _summary(places[site], _best_informed(seen, claims), reasons[site], findings)
        for site, seen in by_site.items()
    ]
    summaries += [
        _unknown(places[site], reason, is_unread=site.position == UNPARSED)
        for site, reason in unreached.items()
    ]
    unread = [*unread, *(UnreadPlace(places[site], reason) for site, reason in limits.items())]
    summaries += [_unknown(*place, is_unread=True) for place in unread if place.location.path in imported]
    suppressions = Suppressions(queries.project)
    summaries = [replace(one, accepted=_is_accepted(one, findings, suppressions)) for one in summaries]
    return sorted(summaries, key=lambda summary: summary.location.order)


def _unknown(location: Location, reason: str, *, is_unread: bool = False) -> LoaderSummary:
    return LoaderSummary(location, "unknown", "unknown", "unknown", "unknown", (reason,), is_unread=is_unread)


def _not_shown(outcomes: list[RootResult], claims: set[str], shown: set[str]) -> dict[Site, str]:
    """The limits that are no loader's reason."""
    return {
        Site(*limit["site"]): limit["reason"]
        for outcome in outcomes
        for limit in outcome["limits"]
        if limit["site"] and limit["reason"] not in shown and claims.isdisjoint(limit["better"])
    }


def _best_informed(seen: list[dict[str, Any]], claims: set[str]) -> list[dict[str, Any]]:
    """A run from a real call, or with a real config, knows more than one with unknown arguments."""
    return [note for note in seen if claims.isdisjoint(note["better"])] or seen


def _started(notes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [note for note in notes if note["has_workers"] and note["may_spawn"]]


def _reasons(seen: list[dict[str, Any]], claims: set[str], missed: dict[str, str]) -> list[str]:
    """Why a loader is unknown. Limits come first, since they cause other gaps."""
    started = _started(_best_informed(seen, claims))
    reasons = [limit["reason"] for note in started for limit in note["limits"]]
    for key in sorted(missed.keys() & {key for note in seen for key in note["through"]}):
        # A missed call matters only if what the workers get depends on the caller.
        own = [note for note in seen if key in note["root"]]
        if any(note["gaps"] for note in _started(own or seen)):
            reasons.append(missed[key])
    reasons += [gap for note in started for gap in note["gaps"]]
    return list(dict.fromkeys(reasons))


def _is_accepted(summary: LoaderSummary, findings: list[Finding], suppressions: Suppressions) -> bool:
    faults = _faults_of(summary.location, findings)
    if faults and all(map(suppressions.hide, faults)):
        return True
    return summary.status != "ok" and not summary.codes and suppressions.accept(summary.location)


def _faults_of(loader: Location, findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.code in CODES and loader in finding.places("loader")]


def _summary(
    location: Location, seen: list[dict[str, Any]], reasons: list[str], findings: list[Finding]
) -> LoaderSummary:
    faults = _faults_of(location, findings)
    codes = sorted({finding.code for finding in faults if idle_workers.OPTION not in finding.detail})
    if faults and not codes:
        waiting = ", ".join(sorted({finding.code for finding in faults}))
        reasons = [f"it has no workers unless you ask for some, and then {waiting} would apply", *reasons]
    summary = LoaderSummary(
        location, _joined(seen, "workers"), _joined(seen, "dataset"), _joined(seen, "collate"), "ok"
    )
    if codes:
        is_general = set(codes) <= set(_FAILING_ANYWHERE)
        return replace(summary, status="fails", codes=(*codes,), reasons=(ANY_START_METHOD,) * is_general)
    if hosted := [cause for note in _started(seen) for cause in note["hosted"]]:
        reason = (
            f"{hosted[0]}, defined in a notebook; no finding says so, as Colab and Kaggle fork their workers"
        )
        return replace(summary, status="fails", reasons=(reason,))
    if reasons:
        rest = [f"{len(reasons) - _MAX_REASONS} more things are not known"] * (len(reasons) > _MAX_REASONS)
        return replace(summary, status="unknown", reasons=(*reasons[:_MAX_REASONS], *rest))
    if _started(seen):
        return summary
    has_workers = any(note["has_workers"] for note in seen)
    return replace(summary, reasons=("its workers are forked" if has_workers else NO_WORKERS,))


def _joined(notes: list[dict[str, Any]], key: str) -> str:
    return " or ".join(dict.fromkeys(part for note in notes for part in note[key].split(" or ")))


def loader_calls(context: Context, path: str, own_classes: Sequence[str]) -> list[tuple[Site, str]]:
    """The calls of a loader's class, each with the reason to give if no root ran it."""
    index, module = context.index, context.module(path)
    found = []
    for definition in dict.fromkeys(
        [*index.about(module, Topic.LOADER), *index.mentioning(module, own_classes)]
    ):
        names = {name for name in index.summary(definition).calls if _makes_a_loader(index, module, name)}
        try:
            calls = [
                node for node in walk(statements_of(definition) if names else ()) if isinstance(node, Call)
            ]
        except Unreadable as problem:
            if not definition.is_unclosed:
                found.append(
                    (Site(path, definition.address, UNPARSED), not_read(context, definition, problem))
                )
            continue
        found += [(site_of(call), NOT_REACHED) for call in calls if spelling(call.function) in names]
    return found


def _makes_a_loader(index: Index, module: Module, name: str) -> bool:
    """A trainer makes one only if it is given data, and a class's other methods make none."""
    target = index.resolve(module, name)
    is_method = isinstance(target, Definition) and "." in name and name.rpartition(".")[2] != target.name
    return not is_method and index.topic_of(target) & (Topic.LOADER | Topic.TRAINER) == Topic.LOADER
