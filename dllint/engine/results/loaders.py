"""What is known of each loader, for `dllint loaders`."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from dllint.engine.plan.planning import Plan
from dllint.engine.queries.context import Context
from dllint.engine.queries.engine import QueryEngine
from dllint.engine.results import idle_workers
from dllint.engine.results.diagnostics import locations_of
from dllint.engine.results.limits import UnreadPlace, not_read
from dllint.engine.results.root_result import Limit, LoaderRecord, RootResult
from dllint.engine.results.suppressing import Suppressions
from dllint.engine.scope import CheckScope
from dllint.finding import ANY_START_METHOD, NO_WORKERS, Finding, LoaderSummary, Location
from dllint.index.index import Index
from dllint.index.module import Module
from dllint.index.vocabulary import Topic
from dllint.rules.claims import Claim
from dllint.source.decoding import Unreadable
from dllint.syntax.outline import Definition
from dllint.syntax.parsing import statements_of
from dllint.syntax.sites import UNPARSED, Site, site_of
from dllint.syntax.tree import Call, spelling, walk

_FAILING_UNDER_SPAWN = ("LDR101", "LDR102", "LDR103", "LDR104", "LDR105", "LDR106", "LDR107")
_FAILING_ANYWHERE = ("LDR202", "LDR203", "LDR204", "LDR501", "LDR502")
CODES = _FAILING_UNDER_SPAWN + _FAILING_ANYWHERE
NOT_REACHED = "the analysis did not reach it"
_MAX_REASONS = 5


class _Seen(NamedTuple):
    """A loader as one root saw it, with the limits that this root met."""

    loader: LoaderRecord
    limits: list[Limit]


def summarise(
    queries: QueryEngine,
    plan: Plan,
    scope: CheckScope,
    roots: list[RootResult],
    claims: set[Claim],
    findings: list[Finding],
    unread: list[UnreadPlace],
    imported: Container[str],
) -> list[LoaderSummary]:
    """The loaders that concern the named files, and the places that were not read and may hide one."""
    by_site = _concerning(scope, roots)
    reached = {loader.made_at for root in roots for loader in root.loaders} | by_site.keys()
    unreached = {site: why for site, why in _written_loaders(queries, plan, scope) if site not in reached}
    missed = {key: reason for root in roots for key, reason in root.passed_over.items()}
    reasons = {site: _reasons(seen, claims, missed) for site, seen in by_site.items()}
    shown = {reason for own in reasons.values() for reason in own}
    limits = {
        site: reason
        for site, reason in _not_shown(roots, claims, shown).items()
        if site not in unreached and site.path in imported
    }
    locations = locations_of(queries, [*by_site, *unreached, *limits])

    summaries = []
    for site, seen in by_site.items():
        summaries.append(_summary(locations[site], _best_informed(seen, claims), reasons[site], findings))
    for site, reason in unreached.items():
        summaries.append(_unknown(locations[site], reason, is_unread=site.position == UNPARSED))
    for location, reason in (*unread, *((locations[site], reason) for site, reason in limits.items())):
        if location.path in imported:
            summaries.append(_unknown(location, reason, is_unread=True))

    suppressions = Suppressions(queries.project)
    summaries = [replace(one, accepted=_is_accepted(one, findings, suppressions)) for one in summaries]
    return sorted(summaries, key=lambda summary: summary.location.order)


def _concerning(scope: CheckScope, roots: list[RootResult]) -> dict[Site, list[_Seen]]:
    """A loader that is written outside the named files is judged only as they use it."""
    by_site: dict[Site, list[_Seen]] = {}
    for root in roots:
        for loader in root.loaders:
            path = loader.site.path
            is_used = not scope.named.isdisjoint(loader.files) and not scope.is_in_inner_project(path)
            if is_used or path in scope.named:
                by_site.setdefault(loader.site, []).append(_Seen(loader, root.limits))
    return by_site


def _written_loaders(queries: QueryEngine, plan: Plan, scope: CheckScope) -> list[tuple[Site, str]]:
    words = dict(queries.mentions(plan.loader_classes))
    subjects = [(path, words.get(path, [])) for path in queries.readable if path in scope.named]
    return [call for calls in queries.ask_each(_loader_calls, subjects) for call in calls]


def _unknown(location: Location, reason: str, *, is_unread: bool) -> LoaderSummary:
    return LoaderSummary(location, "unknown", "unknown", "unknown", "unknown", (reason,), is_unread=is_unread)


def _not_shown(roots: list[RootResult], claims: set[Claim], shown: set[str]) -> dict[Site, str]:
    """The limits that are no loader's reason."""
    return {
        limit.site: limit.reason
        for root in roots
        for limit in root.limits
        if limit.site and limit.reason not in shown and claims.isdisjoint(limit.better)
    }


def _best_informed(seen: list[_Seen], claims: set[Claim]) -> list[_Seen]:
    """A run from a real call, or with a real config, knows more than one with unknown arguments."""
    return [one for one in seen if claims.isdisjoint(one.loader.better)] or seen


def _spawning(seen: list[_Seen]) -> list[_Seen]:
    return [one for one in seen if one.loader.has_workers and one.loader.may_spawn]


def _reasons(seen: list[_Seen], claims: set[Claim], missed: dict[str, str]) -> list[str]:
    """Why a loader is unknown. Limits come first, since they cause other gaps."""
    spawning = _spawning(_best_informed(seen, claims))
    reasons = [limit.reason for one in spawning for limit in one.limits]
    for key in sorted(missed.keys() & {key for one in seen for key in one.loader.through}):
        # A missed call matters only if what the workers get depends on the caller.
        own = [one for one in seen if key in one.loader.root]
        if any(one.loader.gaps for one in _spawning(own or seen)):
            reasons.append(missed[key])
    reasons += [gap for one in spawning for gap in one.loader.gaps]
    return list(dict.fromkeys(reasons))


def _is_accepted(summary: LoaderSummary, findings: list[Finding], suppressions: Suppressions) -> bool:
    faults = _faults_of(summary.location, findings)
    if faults and all(map(suppressions.hide, faults)):
        return True
    return summary.status != "ok" and not summary.codes and suppressions.accept(summary.location)


def _faults_of(loader: Location, findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.code in CODES and loader in finding.places("loader")]


def _summary(
    location: Location, seen: list[_Seen], reasons: list[str], findings: list[Finding]
) -> LoaderSummary:
    loaders = [one.loader for one in seen]
    summary = LoaderSummary(
        location,
        _joined(loader.workers for loader in loaders),
        _joined(loader.dataset for loader in loaders),
        _joined(loader.collate for loader in loaders),
        "ok",
    )
    faults = _faults_of(location, findings)
    if codes := sorted({finding.code for finding in faults if idle_workers.OPTION not in finding.detail}):
        why = (ANY_START_METHOD,) if set(codes) <= set(_FAILING_ANYWHERE) else ()
        return replace(summary, status="fails", codes=tuple(codes), reasons=why)
    if hosted := [cause for one in _spawning(seen) for cause in one.loader.hosted]:
        reason = (
            f"{hosted[0]}, defined in a notebook; no finding says so, as Colab and Kaggle fork their workers"
        )
        return replace(summary, status="fails", reasons=(reason,))
    if faults:
        waiting = ", ".join(sorted({finding.code for finding in faults}))
        reasons = [f"it has no workers unless you ask for some, and then {waiting} would apply", *reasons]
    if len(reasons) > _MAX_REASONS:
        reasons = [*reasons[:_MAX_REASONS], f"{len(reasons) - _MAX_REASONS} more things are not known"]
    if reasons:
        return replace(summary, status="unknown", reasons=tuple(reasons))
    if _spawning(seen):
        return summary
    has_workers = any(loader.has_workers for loader in loaders)
    return replace(summary, reasons=("its workers are forked" if has_workers else NO_WORKERS,))


def _joined(descriptions: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(part for text in descriptions for part in text.split(" or ")))


def _loader_calls(context: Context, path: str, own_classes: Sequence[str]) -> list[tuple[Site, str]]:
    """A file's calls of a loader's class, each with the reason to give if no root ran it."""
    index, module = context.index, context.module(path)
    candidates = [*index.about(module, Topic.LOADER), *index.mentioning(module, own_classes)]
    found = []
    for definition in dict.fromkeys(candidates):
        names = {name for name in index.summary(definition).calls if _makes_a_loader(index, module, name)}
        if not names:
            continue
        try:
            calls = [node for node in walk(statements_of(definition)) if isinstance(node, Call)]
        except Unreadable as problem:
            if not definition.is_unclosed:
                found.append((site_of(definition, UNPARSED), not_read(context, definition, problem)))
            continue
        found += [(site_of(call), NOT_REACHED) for call in calls if spelling(call.function) in names]
    return found


def _makes_a_loader(index: Index, module: Module, name: str) -> bool:
    """A trainer makes one only if it is given data, and a class's other methods make none."""
    target = index.resolve(module, name)
    is_method = isinstance(target, Definition) and "." in name and name.rpartition(".")[2] != target.name
    return not is_method and index.topic_of(target) & (Topic.LOADER | Topic.TRAINER) == Topic.LOADER
