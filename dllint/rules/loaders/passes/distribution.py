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
    # The call that makes all ranks shuffle alike, if they shuffle.
    seed: Node | None


def note(m: Machine) -> None:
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
                _note_loader(m, loader, wrapper)


def _is_blind_to_ranks(m: Machine, loader: Loader) -> bool:
    names = [
        one.type_name if isinstance(one, Object) and one.cls is None else "" for one in samplers_of(m, loader)
    ]
    return not loader.is_open and all(name.endswith(("RandomSampler", "SequentialSampler")) for name in names)


def _note_loader(m: Machine, loader: Loader, wrapper: Object) -> None:
    runs = [fact for fact in m.facts if isinstance(fact, WorkerRun) and fact.loader is loader]
    if not runs or MOVES_BATCHES in loader.target.state or loader.target.cls:
        return
    if not _is_the_same_everywhere(m, loader):
        return
    seed, seeded = m.world.memo.get(ranks.COMMON_SEED) or (None, NEVER)
    is_seeded = is_order_seeded = holds_by_default(m, seeded)
    generator = m.narrow(loader.arguments.get("generator", NONE))
    if isinstance(generator, Object | Choice):
        seed = generator.origin
        is_order_seeded = isinstance(generator, Object) and bool(generator.memo.get(ranks.HAS_FIXED_SEED))
    shuffles = _may_shuffle(m, loader)
    if shuffles and not is_order_seeded:
        return
    if not is_seeded and _draws_random_numbers(m, runs):
        return
    if not rank_uses.may_divide_work(m, _definitions_run(m, loader, wrapper)):
        m.facts.append(SameBatches(loader, wrapper.origin, seed if shuffles else None))


def _may_shuffle(m: Machine, loader: Loader) -> bool:
    in_order = all(isinstance(one, Object) and one.memo.get(WHOLE_IN_ORDER) for one in samplers_of(m, loader))
    return not in_order or m.guard.meets(truth(m, loader.arguments.get("shuffle", FALSE)))


def _draws_random_numbers(m: Machine, runs: list[WorkerRun]) -> bool:
    return m.world.memo.get(ranks.HAS_DRAWN) or any(run.random_loops for run in runs)


def _definitions_run(m: Machine, loader: Loader, wrapper: Object) -> list[Definition]:
    """The code that the root ran, with the code that made the loader, its datasets and the wrapper."""
    members = [member for _, member, _ in datasets.members(m, loader.arguments["dataset"])]
    ran = set(m.followed)
    for made in (loader.target, wrapper, *members):
        ran.update(node.definition for node in (*made.stack, made.origin) if node)
    if m.root_definition:
        ran.add(m.root_definition)
    else:
        ran.update(found for found in m.root.module.body.definitions if found.kind == "statement")
    return sorted(ran, key=lambda definition: definition.key)


def _is_the_same_everywhere(m: Machine, loader: Loader) -> bool:
    """Whether all that makes the loader's dataset is in sight, and has no word of ranks."""
    members = [member for _, member, _ in datasets.members(m, loader.arguments.get("dataset", MISSING))]
    return bool(members) and not any(_may_depend_on_the_rank(m, member) for member in members)


def _may_depend_on_the_rank(m: Machine, dataset: Object) -> bool:
    classes = callables.own_classes(m, dataset.cls)
    is_a_library_stream = isinstance(dataset.behaviour, datasets.Stream) and not classes
    if not (datasets.is_dataset(dataset) or isinstance(dataset, Items)) or is_a_library_stream or dataset.gap:
        return True
    for cls in classes:
        if cls.definition and any(map(hints.RANK.search, m.index.words(cls.definition))):
            return True
    given = calls.reachable_nearby(m, list(dataset.memo.get(GIVEN, {}).values()))
    return any(isinstance(value, Symbol) and value.gap and value.gap.is_cut_short for value in given)
