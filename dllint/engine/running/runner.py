"""Runs the roots of each file. What comes out is plain data, fit for a cache or another process."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypedDict

from dllint.analysis.reaching import open_sinks
from dllint.analysis.roots import Root, Run, RunContext, run_root
from dllint.domains.facts import Loader
from dllint.domains.variants import ConfigRead, Variant
from dllint.engine.plan.planning import Plan, PlannedRoot
from dllint.engine.plan.schedule import Schedule, Wave, narrow_down
from dllint.engine.queries.context import Context, Record
from dllint.engine.queries.engine import PARSED_FILES, QueryEngine
from dllint.engine.results import idle_workers
from dllint.engine.results.diagnostics import UNPARSED, Proposal, propose
from dllint.engine.results.limits import Limit, is_to_be_named, limits_of, out_of_steps
from dllint.flow.modules.installed import in_the_project, is_installed
from dllint.index.project import Project
from dllint.index.reads import PLAN
from dllint.rules import claims
from dllint.rules.general import unreadable_source
from dllint.rules.rule import Collected, Diagnostic, Site, site_of
from dllint.syntax.outline import Definition, definition_key
from dllint.syntax.standard import is_valid

Progress = Callable[[int, int], None]


class RootResult(TypedDict):
    """Of one root."""

    proposals: list[Proposal]
    claims: list[str]
    collected: dict[str, list[Collected]]
    loaders: list[dict[str, Any]]
    limits: list[Limit]
    # By the key of each definition that leads to a root: why a call of it was not followed.
    passed_over: dict[str, str]
    errors: list[str]
    remarks: list[str]
    # Each config that it read, with the call that did.
    readers: dict[str, Site]
    # By the key of each planned function that it called: the indexes of the sinks there that it left open.
    reached: dict[str, list[int]]


@dataclass(frozen=True)
class _Relevant:
    addresses: Mapping[str, set[str]]
    project: Project

    def __contains__(self, definition: object) -> bool:
        if not isinstance(definition, Definition):
            return False
        self.project.note(PLAN + definition.document.path)
        return definition.address in self.addresses.get(definition.document.path, ())


class Runner:
    def __init__(self, queries: QueryEngine, plan: Plan, progress: Progress | None) -> None:
        self._queries = queries
        self._plan = plan
        self._progress = progress
        queries.pool.tell(partial(adopt, replace(plan, roots={})))

    def outcomes(self, paths: Iterable[str]) -> list[RootResult]:
        """Those of these files' roots. Only a root that has read something that changed is run."""
        found: list[RootResult] = []
        schedule = Schedule(self._plan, paths)
        for wave in schedule:
            self._run_stale(wave, schedule)
            for path, roots in wave.items():
                for root in roots:
                    found.append(self._queries.cache.answer(path, _key(root)))
                    schedule.note(found[-1]["reached"], found[-1]["passed_over"])
        return found

    def _run_stale(self, wave: Wave, schedule: Schedule) -> None:
        cache = self._queries.cache
        stale = {
            path: unknown
            for path, roots in wave.items()
            if (unknown := [root for root in roots if not cache.knows(path, _key(root))])
        }
        for done, (path, records) in enumerate(self._queries.pool.each(run_roots, stale, PARSED_FILES), 1):
            for key, record in records.items():
                cache.learn(path, key, record)
            if self._progress is not None:
                self._progress(schedule.done - len(stale) + done, schedule.total)
        if self._progress is not None and not stale:
            self._progress(schedule.done, schedule.total)


def adopt(plan: Plan, context: Context) -> None:
    relevant = _Relevant(plan.relevant, context.project)
    passes = dict.fromkeys(conclude for rule in context.rules for conclude in rule.passes)
    method = context.job.settings.start_method
    context.run_context = RunContext(
        context.index, context.knowledge, relevant, plan.survey, method, passes=[*passes]
    )


def _key(root: PlannedRoot) -> str:
    return f"root {root.kind} {root.address}"


def run_roots(
    context: Context,
    path: str,
    roots: Sequence[PlannedRoot],
    observe: Callable[[Run], None] = lambda run: None,
) -> dict[str, Record]:
    records = {}
    for root in roots:
        records[_key(root)] = context.recorded(partial(_outcome_of, context, path, root, observe))
        # What is left of a run is far cheaper to collect at once than once it has aged.
        gc.collect(0)
    return records


def _outcome_of(
    context: Context, path: str, planned: PlannedRoot, observe: Callable[[Run], None]
) -> RootResult:
    context.project.note(PLAN)
    module = context.module(path)
    definition = module.definition(planned.address) if planned.address else None
    name = f"{context.project.relative(path)}: {definition.qualified_name if definition else 'top level'}"
    outcome: RootResult = {
        "proposals": [],
        "claims": [],
        "collected": {},
        "loaders": [],
        "limits": [],
        "passed_over": {},
        "errors": [],
        "remarks": [],
        "readers": {},
        "reached": {},
    }

    def run_with(variant: Variant | None) -> Run:
        run = run_root(Root(planned.kind, module, definition), context.run_context, variant)
        _judge(context, run, outcome)
        observe(run)
        return run

    try:
        run = run_with(None)
        for variant in run.variants:
            run_with(variant).release()
            gc.collect(0)
    except Exception as error:
        outcome["errors"].append(f"internal error in {name}: {described(error)}")
        return outcome
    if run.ran_out:
        outcome["remarks"].append(out_of_steps(context, run.root))
    run.release()
    return outcome


def _judge(context: Context, run: Run, outcome: RootResult) -> None:
    is_a_guess = run.variant is not None and not run.variant.is_named
    for read in run.of(ConfigRead):
        outcome["readers"].setdefault(read.path, site_of(read.node))
    proposals = outcome["proposals"]
    for rule in context.rules if run.facts else ():
        diagnostics = (
            _under(run.variant, diagnostic) if is_a_guess else diagnostic for diagnostic in rule.check(run)
        )
        proposals += propose(
            rule.code, (idle_workers.tagged(run, diagnostic) for diagnostic in diagnostics), context.project
        )
        if not is_a_guess and (collected := list(rule.collect(run))):
            outcome["collected"].setdefault(rule.code, []).extend(collected)
    for definition, problem in run.unreadable.items():
        if is_to_be_named(context, definition) and not is_valid(definition):
            site = Site(definition.document.path, definition.address, UNPARSED)
            subject = f"`{definition.qualified_name}`" if definition.name else "this statement"
            diagnostic = unreadable_source.diagnostic_for(site, subject, problem.reason)
            proposals += propose(unreadable_source.RULE.code, [diagnostic], context.project)
    outcome["proposals"] = list({repr(proposal): proposal for proposal in proposals}.values())
    outcome["loaders"] += [
        _loader_note(run, loader) for loader in run.of(Loader) if not is_installed(loader.node)
    ]
    outcome["limits"] += [limit for limit in limits_of(context, run) if limit not in outcome["limits"]]
    outcome["passed_over"] |= {definition.key: reason for definition, reason in run.passed_over.items()}
    if not is_a_guess:
        narrow_down(outcome["reached"], open_sinks(run, context.run_context, context.sinks.topics))
    outcome["claims"] = sorted(claims.claims_of(run).union(outcome["claims"]))


def _under(variant: Variant | None, diagnostic: Diagnostic) -> Diagnostic:
    label = variant.label if variant else ""
    message = f"with {label}, {diagnostic.message}"
    return replace(
        diagnostic, severity="warning", message=message, detail={**diagnostic.detail, "variant": label}
    )


def _loader_note(run: Run, loader: Loader) -> dict[str, Any]:
    gaps = [f"`{path}` is not known: {gap.reason}" for gap, path in loader.gaps.items()]
    sent = loader.workers.some & loader.may_spawn
    hosted = [failure for failure in loader.failures if failure.is_hosted and failure.guard.meets(sent)]
    # One that becomes a finding makes the loader fail. One that another run overrules still leaves a doubt.
    gaps += [
        f"`{failure.path}` may be {failure.description}"
        for failure in loader.failures
        if failure.guard.meets(sent) and failure not in hosted
    ]
    nodes = [loader.node, *loader.target.stack, *(failure.node for failure in loader.failures)]
    nodes += [gap.node for gap in loader.gaps if gap.is_limit and gap.node]
    return {
        "site": site_of(loader.node),
        # The call of a subclass is listed where that builds the loader.
        "made_at": site_of(in_the_project(loader.target.origin or loader.node, loader.target.stack)),
        "workers": loader.workers.description,
        "has_workers": (loader.guard & loader.workers.some).possible,
        "may_spawn": (loader.guard & loader.may_spawn).possible,
        "dataset": loader.dataset_name,
        "collate": loader.collate_name,
        "gaps": gaps,
        "hosted": [f"`{failure.path}` is {failure.description}" for failure in hosted],
        "better": claims.better_informed(run),
        # Those of the program that builds it, of what it cannot send, and of what is past a limit.
        "files": sorted(
            {
                run.root.module.path,
                *(node.definition.document.path for node in nodes if not is_installed(node)),
            }
        ),
        "root": _keys([run.root.definition] if run.root.definition else []),
        # The definitions that were running when it was built.
        "through": _keys(node.definition for node in (*loader.target.stack, loader.node)),
    }


def _keys(definitions: Iterable[Definition]) -> list[str]:
    """Of each, and of the top-level definition that it is in."""
    places = {(definition.document.path, definition.address) for definition in definitions}
    places |= {(path, address.partition(".")[0]) for path, address in places}
    return sorted(definition_key(*place) for place in places)


def described(error: Exception) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})"
