"""Which loaders give every rank of a distributed model the same batches."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.analysis import roles
from dllint.domains import hints
from dllint.domains.certainty import holds_by_default
from dllint.domains.data import datasets
from dllint.domains.data.datasets import GIVEN
from dllint.domains.facts import Loader, WorkerRun
from dllint.domains.loaders import MOVES_BATCHES, WHOLE_IN_ORDER, ranks, samplers_of
from dllint.flow import callables, calls
from dllint.flow.core.conditions import truth
from dllint.flow.core.guards import NEVER
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import FALSE, MISSING, NONE, Choice, Items, Object, Symbol
from dllint.rules.loaders.passes import rank_uses
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Node


@dataclass(frozen=True)
class SameBatches:
    loader: Loader
    wrapper: Node | None
    # The call that makes them all shuffle alike, if they shuffle.
    seed: Node | None


def note(m: Machine) -> None:
    root = m.root_definition
    fed = m.world.memo.get(ranks.FED, {})
    if not fed or m.world.memo.get(ranks.IS_ALONE):
        return
    loaders = [
        fact for fact in m.facts if isinstance(fact, Loader) and roles.role_of_loader(m, fact) != "evaluation"
    ]
    for loader, (wrapper, when) in fed.items():
        guard = when & loader.trains
        # Two tests of whether it is distributed may look different, and mean the same.
        rivals = [other for other in loaders if other is loader or not other.guard.meets(loader.guard)]
        if guard.possible and guard.is_exact and all(_is_blind_to_ranks(m, other) for other in rivals):
            with m.under(guard):
                _note_loader(m, loader, wrapper, root)


def _is_blind_to_ranks(m: Machine, loader: Loader) -> bool:
    names = [
        one.type_name if isinstance(one, Object) and one.cls is None else "" for one in samplers_of(m, loader)
    ]
    return not loader.is_open and all(name.endswith(("RandomSampler", "SequentialSampler")) for name in names)


def _note_loader(m: Machine, loader: Loader, wrapper: Object, root: Definition | None) -> None:
    runs = [fact for fact in m.facts if isinstance(fact, WorkerRun) and fact.loader is loader]
    if (
        not runs
        or MOVES_BATCHES in loader.target.state
        or loader.target.cls
        or not _is_the_same_everywhere(m, loader)
    ):
        return
    seed, seeded = m.world.memo.get(ranks.COMMON_SEED) or (None, NEVER)
    is_seeded = is_order_seeded = holds_by_default(m, seeded)
    if isinstance(generator := m.narrow(loader.arguments.get("generator", NONE)), Object | Choice):
        seed, is_order_seeded = (
            generator.origin,
            isinstance(generator, Object) and bool(generator.memo.get(ranks.HAS_FIXED_SEED)),
        )
    in_order = (isinstance(one, Object) and one.memo.get(WHOLE_IN_ORDER) for one in samplers_of(m, loader))
    shuffles = not all(in_order) or m.guard.meets(truth(m, loader.arguments.get("shuffle", FALSE)))
    is_drawn = m.world.memo.get(ranks.HAS_DRAWN) or any(run.random_loops for run in runs)
    if (shuffles and not is_order_seeded) or (is_drawn and not is_seeded):
        return
    makers = [member for _, member, _ in datasets.members(m, loader.arguments["dataset"])]
    ran = {
        node.definition
        for made in (loader.target, wrapper, *makers)
        for node in (*made.stack, made.origin)
        if node
    }
    ran.update(
        m.followed, [root] if root else (p for p in m.root.module.body.definitions if p.kind == "statement")
    )
    if not rank_uses.may_divide_work(m, sorted(ran, key=lambda definition: definition.key)):
        m.facts.append(SameBatches(loader, wrapper.origin, seed if shuffles else None))


def _is_the_same_everywhere(m: Machine, loader: Loader) -> bool:
    """Whether all that makes its dataset is in sight, and has no word of ranks."""
    members = [member for _, member, _ in datasets.members(m, loader.arguments.get("dataset", MISSING))]
    for member in members:
        classes = callables.own_classes(m, member.cls)
        is_a_stream = isinstance(member.behaviour, datasets.Stream) and not classes
        if not (datasets.is_dataset(member) or isinstance(member, Items)) or is_a_stream or member.gap:
            return False
        if any(
            hints.RANK.search(word)
            for cls in classes
            if cls.definition
            for word in m.index.words(cls.definition)
        ):
            return False
        given = calls.reachable_nearby(m, list(member.memo.get(GIVEN, {}).values()))
        if any(
            isinstance(value, Symbol) and value.gap and "not followed" in value.gap.reason for value in given
        ):
            return False
    return bool(members)
