"""Runs the roots of each file. What comes out is plain data, fit for a cache or another process."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypedDict

from dllint.analysis.roots import Root, Run, Setting, run_root
from dllint.domains.facts import Loader
from dllint.domains.variants import ConfigRead, Variant
from dllint.engine.inquiry import PARSED_FILES, Inquiry
from dllint.engine.limits import Limit, is_to_be_named, limits_of, out_of_steps
from dllint.engine.planning import Plan, PlannedRoot
from dllint.engine.proposals import UNPARSED, Proposal, propose
from dllint.engine.reader import Reader, Record
from dllint.flow.guards import ALWAYS
from dllint.index.project import Project
from dllint.index.reads import PLAN
from dllint.rules import witnesses
from dllint.rules.general import unreadable_source
from dllint.rules.rule import Collected, Draft, Site, site_of
from dllint.syntax.outline import Piece, piece_key
from dllint.syntax.standard import is_valid

Progress = Callable[[int, int], None]

_DEAR_STEPS = 8_000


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
    # The addresses of the pieces in its file whose far roots would add nothing to it.
    covers: list[str]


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
        memory, roots = self._inquiry.memory, self._plan.roots
        chosen = sorted(roots.keys() & paths)
        stale = {}
        for path in chosen:
            known = {
                key: self._covers(path, key) for key in map(_key, roots[path]) if memory.knows(path, key)
            }
            if _keys_in_turn(roots[path], known.get) is None:
                stale[path] = (roots[path], known)
        for done, (path, records) in enumerate(self._inquiry.pool.each(_run_unit, stale, PARSED_FILES), 1):
            for key, record in records.items():
                memory.learn(path, key, record)
            if self._progress is not None:
                self._progress(len(chosen) - len(stale) + done, len(chosen))
        return [
            memory.answer(path, key)
            for path in chosen
            for key in _keys_in_turn(roots[path], partial(self._covers, path)) or ()
        ]

    def _covers(self, path: str, key: str) -> list[str]:
        outcome: Outcome = self._inquiry.memory.answer(path, key)
        return outcome["covers"]


def adopt(plan: Plan, reader: Reader) -> None:
    relevant = _Relevant(plan.relevant, reader.project)
    reader.setting = Setting(
        reader.index, reader.knowledge, relevant, plan.survey, reader.job.settings.start_method
    )


def _key(root: PlannedRoot) -> str:
    return f"root {root.kind} {root.address}"


def _keys_in_turn(
    roots: Sequence[PlannedRoot], covers: Callable[[str], list[str] | None]
) -> list[str] | None:
    """Those of the roots that no earlier one covers. None if it is not known what one of them covers."""
    keys, covered = [], set[str]()
    for root in roots:
        if not root.level or root.address not in covered:
            keys.append(_key(root))
            if (found := covers(keys[-1])) is None:
                return None
            covered.update(found)
    return keys


def _run_unit(
    reader: Reader, path: str, roots_and_known: tuple[Sequence[PlannedRoot], Mapping[str, list[str]]]
) -> dict[str, Record]:
    return run_unit(reader, path, *roots_and_known)


def run_unit(
    reader: Reader,
    path: str,
    roots: Sequence[PlannedRoot],
    known: Mapping[str, list[str]],
    observe: Callable[[Run], None] = lambda run: None,
) -> dict[str, Record]:
    """`known` has what each root covers that need not run again."""
    by_key = {_key(root): root for root in roots}
    records: dict[str, Record] = {}

    def covers(key: str) -> list[str]:
        if key in known:
            return known[key]
        records[key] = reader.recorded(lambda: _outcome_of(reader, path, by_key[key], observe))
        # A run is all cycles. Collecting it at once is far cheaper than letting it age.
        gc.collect(0)
        outcome: Outcome = records[key].answer
        return outcome["covers"]

    _keys_in_turn(roots, covers)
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
        "covers": [],
    }

    def run_with(variant: Variant | None) -> Run:
        run = run_root(Root(planned.kind, module, piece), reader.setting, variant)
        _judge(reader, run, outcome)
        observe(run)
        return run

    try:
        run = run_with(None)
        for variant in run.variants:
            run_with(variant).budget.release()
            gc.collect(0)
    except Exception as error:
        outcome["errors"].append(f"internal error in {name}: {described(error)}")
        return outcome
    if run.ran_out:
        outcome["remarks"].append(out_of_steps(reader, run.root))
    else:
        outcome["covers"] += [found.address for found in run.followed if found.document is module.document]
    # A class that is dear to construct and gave no loader: its other far methods would be the same.
    if piece and piece.parent and run.steps > _DEAR_STEPS and not run.facts:
        outcome["covers"] += [member.address for member in piece.parent.members]
    run.budget.release()
    return outcome


def _judge(reader: Reader, run: Run, outcome: Outcome) -> None:
    is_a_guess = run.variant is not None and not run.variant.is_named
    for read in run.of(ConfigRead):
        outcome["readers"].setdefault(read.path, site_of(read.node))
    proposals = outcome["proposals"]
    for rule in reader.rules if run.facts else ():
        drafts = (_under(run.variant, draft) if is_a_guess else draft for draft in rule.check(run))
        proposals += (propose(rule.code, draft) for draft in drafts)
        if not is_a_guess and (collected := list(rule.collect(run))):
            outcome["collected"].setdefault(rule.code, []).extend(collected)
    for piece, problem in run.unreadable.items():
        if is_to_be_named(reader, piece) and not is_valid(piece):
            site = Site(piece.document.path, piece.address, UNPARSED)
            subject = f"`{piece.qualified_name}`" if piece.name else "this statement"
            draft = unreadable_source.draft_for(site, subject, problem.reason)
            proposals.append(propose(unreadable_source.RULE.code, draft))
    outcome["proposals"] = list({repr(proposal): proposal for proposal in proposals}.values())
    outcome["loaders"] += [_loader_note(run, loader) for loader in run.of(Loader)]
    outcome["limits"] += [limit for limit in limits_of(reader, run) if limit not in outcome["limits"]]
    outcome["passed_over"] |= {piece.key: reason for piece, reason in run.passed_over.items()}
    outcome["claims"] = sorted(witnesses.claims_of(run).union(outcome["claims"]))


def _under(variant: Variant | None, draft: Draft) -> Draft:
    label = variant.label if variant else ""
    message = f"with {label}, {draft.message}"
    return replace(draft, severity="warning", message=message, detail={**draft.detail, "variant": label})


def _loader_note(run: Run, loader: Loader) -> dict[str, Any]:
    gaps = [f"`{path}` is not known: {gap.reason}" for gap, path in loader.gaps.items()]
    sent = (ALWAYS if loader.unseen_workers else loader.workers.some) & loader.may_spawn
    # One that becomes a finding makes the loader fail. One that another run overrules still leaves a doubt.
    gaps += [
        f"`{hazard.path}` may be {hazard.description}"
        for hazard in loader.hazards
        if hazard.guard.meets(sent)
    ]
    if loader.unseen_workers and gaps:
        gaps.insert(0, loader.unseen_workers.reason)
    nodes = [loader.node, *loader.target.stack, *(hazard.node for hazard in loader.hazards)]
    nodes += [gap.node for gap in loader.gaps if gap.is_limit and gap.node]
    return {
        "site": site_of(loader.node),
        # The call of a subclass is listed where that builds the loader.
        "made_at": site_of(loader.target.origin or loader.node),
        "workers": "unknown" if loader.unseen_workers else loader.workers.description,
        "has_workers": bool(loader.unseen_workers) or (loader.guard & loader.workers.some).possible,
        "may_spawn": (loader.guard & loader.may_spawn).possible,
        "dataset": loader.dataset_name,
        "collate": loader.collate_name,
        "gaps": gaps,
        "better": witnesses.better_informed(run),
        # Those of the program that builds it, of what it cannot send, and of what is past a limit.
        "files": sorted({run.root.module.path, *(node.piece.document.path for node in nodes)}),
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
