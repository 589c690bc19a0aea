"""When a loader's sampler takes the dataset's length, which it does in the main process.

What `__len__` stores before the workers start is sent to them. What it stores later goes to the next epoch's.
"""

from __future__ import annotations

from dllint.domains.data.datasets import Stream
from dllint.domains.facts import Access, Loader
from dllint.domains.loaders import forget_pickle_results, start
from dllint.domains.loaders.shared_state import WRITES
from dllint.flow import callables, calls, iteration, unasked
from dllint.flow.core.conditions import truth
from dllint.flow.core.guards import NEVER, Guard, any_of
from dllint.flow.core.machine import LoopRun, Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import MISSING, NONE, Alternative, Object, Value, is_none
from dllint.flow.intrinsics.python import has_second_round
from dllint.syntax.tree import Node

# On one of torch's samplers: what it takes the length of at `iter`, and at the first `next`.
MEASURES_AT_ITER = Slot[Value]()
MEASURES_AT_NEXT = Slot[Value]()
# On a `BatchSampler`, which starts its own sampler at the first `next`.
BATCHES = Slot[Value]()
# On a loader: its sampler has run once.
_WAS_SAMPLED = Slot[bool]()
# Accelerate has prepared the loader, and works out the size of its last batch as each epoch begins.
IS_ACCELERATED = Slot[Value]()


def _given(m: Machine, loader: Loader, name: str) -> Value:
    return m.present(loader.arguments.get(name, MISSING), lambda: NONE)


def _length_matters(m: Machine, loader: Loader) -> bool:
    return unasked.may_store(m, loader.arguments.get("dataset", NONE), "__len__")


def _is_stream(value: Value) -> bool:
    return isinstance(value, Object) and isinstance(value.behaviour, Stream)


def _has_no_sampler(m: Machine, loader: Loader) -> Guard:
    """When the loader is given no sampler, so that torch makes one. Unknown keywords may hold one."""
    if loader.is_open:
        return NEVER
    return m.when(_given(m, loader, "sampler"), is_none) & m.when(_given(m, loader, "batch_sampler"), is_none)


def length_sources(m: Machine, loader: Loader) -> list[Alternative]:
    """What `len(loader)` takes the length of."""
    samplers = [(m.guard, _given(m, loader, name)) for name in ("sampler", "batch_sampler")]
    return [(_has_no_sampler(m, loader), _given(m, loader, "dataset")), *samplers]


def build_sampler(m: Machine, loader: Loader) -> None:
    """`shuffle=True` makes a `RandomSampler`, whose constructor checks the length."""
    if _length_matters(m, loader):
        _measure_dataset(m, loader, truth(m, _given(m, loader, "shuffle")), loader.node)


def _measure_dataset(m: Machine, loader: Loader, when: Guard, node: Node) -> None:
    dataset = _given(m, loader, "dataset")
    guard = m.guard & when & ~m.when(dataset, _is_stream)
    if guard.possible:
        with m.under(guard):
            unasked.take_length(m, dataset, node)


def begin_epoch(m: Machine, loader: Loader, node: Node) -> list[Alternative]:
    """Runs what happens before the workers start. Gives the samplers, and iterators, that are yet to run."""
    if not _length_matters(m, loader):
        return []
    is_accelerated = truth(m, loader.target.state.get(IS_ACCELERATED, NONE))
    if (counts := m.guard & is_accelerated & ~truth(m, _given(m, loader, "drop_last"))).possible:
        with m.under(counts):
            unasked.take_length(m, _given(m, loader, "dataset"), node)
    # With a batch size, the sampler is inside a `BatchSampler`, which is a generator.
    is_unbatched = m.when(loader.arguments.get("batch_size", MISSING), is_none)
    _measure_dataset(m, loader, is_unbatched & _has_no_sampler(m, loader), node)
    sampler = _given(m, loader, "sampler")
    waiting = m.alternatives(sampler, m.guard & ~is_unbatched)
    for guard, outermost in m.alternatives(sampler, is_unbatched) + m.alternatives(
        _given(m, loader, "batch_sampler")
    ):
        if guard.possible:
            with m.under(guard):
                waiting.append((guard, _begin(m, outermost, node)))
    return waiting


def _begin(m: Machine, sampler: Value, node: Node) -> Value:
    """Runs `iter(sampler)`."""
    if not isinstance(sampler, Object):
        return NONE
    if own := calls.call_special(m, sampler, "__iter__", [], node):
        return own
    unasked.take_length(m, sampler.memo.get(MEASURES_AT_ITER, NONE), node)
    return sampler


def _draw(m: Machine, alternatives: list[Alternative], node: Node) -> None:
    """Takes the first indices of each sampler or iterator."""
    for guard, sampler in alternatives:
        if not (guard.possible and isinstance(sampler, Object)):
            continue
        with m.under(guard):
            if isinstance(sampler, iteration.Iterator) or callables.method_of(m, sampler, "__iter__"):
                iteration.iterate(m, sampler, node)
                continue
            for slot in (MEASURES_AT_ITER, MEASURES_AT_NEXT):
                unasked.take_length(m, sampler.memo.get(slot, NONE), node)
            _draw(m, m.alternatives(sampler.memo.get(BATCHES, NONE)), node)


def run_epoch(m: Machine, loader: Loader, node: Node) -> None:
    """Iterates the loader: runs its sampler and starts its workers."""
    waiting = begin_epoch(m, loader, node)
    start(m, loader, node)
    if m.process is not None or not _length_matters(m, loader):
        return
    writes = m.world.memo.setdefault(WRITES, [])
    known = len(writes)
    _draw(m, waiting, node)
    _measure_dataset(m, loader, _has_no_sampler(m, loader), node)
    stored = writes[known:]
    keeps_workers = loader.is_open or m.guard.meets(truth(m, _given(m, loader, "persistent_workers")))
    if not stored or keeps_workers or _WAS_SAMPLED in loader.target.memo:
        return
    loader.target.memo[_WAS_SAMPLED] = True
    forget_pickle_results(loader)
    # A loop's body is run once, so its second round is tried here.
    epochs = [loop for loop in m.loops if all(_outlasts_round(m, write, loop) for write in stored)]
    again = m.guard & any_of(has_second_round(m, loop) for loop in epochs if not loop.is_starting)
    if again.possible:
        with m.under(again):
            start(m, loader, node)


def _outlasts_round(m: Machine, write: Access, loop: LoopRun) -> bool:
    """Whether the written object is older than the loop, and no code in sight could undo the write."""
    holder = write.holder
    if not isinstance(holder, Object) or loop in holder.loops:
        return False
    callers = [loop.node.definition, *(site.definition for site in m.stack)]
    if any(write.key in m.index.summary(definition).members for definition in callers):
        return False
    classes = callables.own_classes(m, holder.cls)
    methods = [member for cls in classes if cls.definition for member in cls.definition.members]
    others = [
        definition
        for definition in methods
        if definition is not write.node.definition and not definition.name.startswith("__")
    ]
    return not any(write.key in m.index.summary(definition).assigned for definition in others)
