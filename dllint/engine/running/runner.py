"""Runs the roots of each file. What comes out is plain data, fit for a cache or another process."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypedDict

from dllint.analysis.reaching import open_sinks
from dllint.analysis.roots import Root, Run, Setting, run_root
from dllint.domains.facts import Loader
from dllint.domains.variants import ConfigRead, Variant
from dllint.engine.plan.planning import Plan, PlannedRoot
from dllint.engine.plan.schedule import Schedule, Wave, narrow_down
from dllint.engine.queries.context import Reader, Record
from dllint.engine.queries.engine import PARSED_FILES, Inquiry
from dllint.engine.results import idle_workers
from dllint.engine.results.diagnostics import UNPARSED, Proposal, propose
from dllint.engine.results.limits import Limit, is_to_be_named, limits_of, out_of_steps
from dllint.flow.modules.installed import in_the_project, is_installed
from dllint.index.project import Project
from dllint.index.reads import PLAN
from dllint.rules import claims
from dllint.rules.general import unreadable_source
from dllint.rules.rule import Collected, Draft, Site, site_of
from dllint.syntax.outline import Piece, piece_key
from dllint.syntax.standard import is_valid

Progress = Callable[[int, int], None]


class Outcome(TypedDict):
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

    def __contains__(self, piece: object) -> bool:
        if not isinstance(piece, Piece):
            return False
        self.project.note(PLAN + piece.document.path)
        return piece.address in self.addresses.get(piece.document.path, ())


class Units:
    def __init__(self, inquiry: Inquiry, plan: Plan, progress: Progress | None) -> None:
        self._inquiry = inquiry
        self._plan = plan
        self._progress = progress
        inquiry.pool.tell(partial(adopt, replace(plan, roots={})))

    def outcomes(self, paths: Iterable[str]) -> list[Outcome]:
        """Those of these files' roots. Only a root that has read something that changed is run."""
        found: list[Outcome] = []
        schedule = Schedule(self._plan, paths)
        for wave in schedule:
            self._run_stale(wave, schedule)
            for path, roots in wave.items():
                for root in roots:
                    found.append(self._inquiry.memory.answer(path, _key(root)))
                    schedule.note(found[-1]["reached"], found[-1]["passed_over"])
        return found

    def _run_stale(self, wave: Wave, schedule: Schedule) -> None:
        memory = self._inquiry.memory
        stale = {
            path: unknown
            for path, roots in wave.items()
            if (unknown := [root for root in roots if not memory.knows(path, _key(root))])
        }
        for done, (path, records) in enumerate(self._inquiry.pool.each(run_unit, stale, PARSED_FILES), 1):
            for key, record in records.items():
                memory.learn(path, key, record)
            if self._progress is not None:
                self._progress(schedule.done - len(stale) + done, schedule.total)
        if self._progress is not None and not stale:
            self._progress(schedule.done, schedule.total)


def adopt(plan: Plan, reader: Reader) -> None:
    relevant = _Relevant(plan.relevant, reader.project)
    passes = dict.fromkeys(conclude for rule in reader.rules for conclude in rule.passes)
    method = reader.job.settings.start_method
    reader.setting = Setting(reader.index, reader.knowledge, relevant, plan.survey, method, passes=[*passes])


def _key(root: PlannedRoot) -> str:
    return f"root {root.kind} {root.address}"


def run_unit(
    reader: Reader, path: str, roots: Sequence[PlannedRoot], observe: Callable[[Run], None] = lambda run: None
) -> dict[str, Record]:
    records = {}
    for root in roots:
        records[_key(root)] = reader.recorded(partial(_outcome_of, reader, path, root, observe))
        # What is left of a run is far cheaper to collect at once than once it has aged.
        gc.collect(0)
    return records


def _outcome_of(reader: Reader, path: str, planned: PlannedRoot, observe: Callable[[Run], None]) -> Outcome:
    reader.project.note(PLAN)
    module = reader.module(path)
    piece = module.piece(planned.address) if planned.address else None
    name = f"{reader.project.relative(path)}: {piece.qualified_name if piece else 'top level'}"
    outcome: Outcome = {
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
        run = run_root(Root(planned.kind, module, piece), reader.setting, variant)
        _judge(reader, run, outcome)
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
        outcome["remarks"].append(out_of_steps(reader, run.root))
    run.release()
    return outcome


def _judge(reader: Reader, run: Run, outcome: Outcome) -> None:
    is_a_guess = run.variant is not None and not run.variant.is_named
    for read in run.of(ConfigRead):
        outcome["readers"].setdefault(read.path, site_of(read.node))
    proposals = outcome["proposals"]
    for rule in reader.rules if run.facts else ():
        drafts = (_under(run.variant, draft) if is_a_guess else draft for draft in rule.check(run))
        proposals += propose(rule.code, (idle_workers.tagged(run, draft) for draft in drafts), reader.project)
        if not is_a_guess and (collected := list(rule.collect(run))):
            outcome["collected"].setdefault(rule.code, []).extend(collected)
    for piece, problem in run.unreadable.items():
        if is_to_be_named(reader, piece) and not is_valid(piece):
            site = Site(piece.document.path, piece.address, UNPARSED)
            subject = f"`{piece.qualified_name}`" if piece.name else "this statement"
            draft = unreadable_source.draft_for(site, subject, problem.reason)
            proposals += propose(unreadable_source.RULE.code, [draft], reader.project)
    outcome["proposals"] = list({repr(proposal): proposal for proposal in proposals}.values())
    outcome["loaders"] += [
        _loader_note(run, loader) for loader in run.of(Loader) if not is_installed(loader.node)
    ]
    outcome["limits"] += [limit for limit in limits_of(reader, run) if limit not in outcome["limits"]]
    outcome["passed_over"] |= {piece.key: reason for piece, reason in run.passed_over.items()}
    if not is_a_guess:
        narrow_down(outcome["reached"], open_sinks(run, reader.setting, reader.triggers.sinks))
    outcome["claims"] = sorted(claims.claims_of(run).union(outcome["claims"]))


def _under(variant: Variant | None, draft: Draft) -> Draft:
    label = variant.label if variant else ""
    message = f"with {label}, {draft.message}"
    return replace(draft, severity="warning", message=message, detail={**draft.detail, "variant": label})


def _loader_note(run: Run, loader: Loader) -> dict[str, Any]:
    gaps = [f"`{path}` is not known: {gap.reason}" for gap, path in loader.gaps.items()]
    sent = loader.workers.some & loader.may_spawn
    hosted = [hazard for hazard in loader.hazards if hazard.is_hosted and hazard.guard.meets(sent)]
    # One that becomes a finding makes the loader fail. One that another run overrules still leaves a doubt.
    gaps += [
        f"`{hazard.path}` may be {hazard.description}"
        for hazard in loader.hazards
        if hazard.guard.meets(sent) and hazard not in hosted
    ]
    nodes = [loader.node, *loader.target.stack, *(hazard.node for hazard in loader.hazards)]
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
        "hosted": [f"`{hazard.path}` is {hazard.description}" for hazard in hosted],
        "better": claims.better_informed(run),
        # Those of the program that builds it, of what it cannot send, and of what is past a limit.
        "files": sorted(
            {run.root.module.path, *(node.piece.document.path for node in nodes if not is_installed(node))}
        ),
        "root": _keys([run.root.piece] if run.root.piece else []),
        # The definitions that were running when it was built.
        "through": _keys(node.piece for node in (*loader.target.stack, loader.node)),
    }


def _keys(pieces: Iterable[Piece]) -> list[str]:
    """Of each, and of the top-level definition that it is in."""
    places = {(piece.document.path, piece.address) for piece in pieces}
    places |= {(path, address.partition(".")[0]) for path, address in places}
    return sorted(piece_key(*place) for place in places)


def described(error: Exception) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})"
