"""Changes that do not cross between the main process and its workers, which each have a copy."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains.arrays import Array
from dllint.domains.data import datasets
from dllint.domains.facts import Access, Iteration, Loader, WorkerRun
from dllint.domains.images.pipelines import Step
from dllint.domains.loaders.shared_state import READS, WRITES
from dllint.flow import callables
from dllint.flow.core.conditions import truth
from dllint.flow.core.guards import NEVER, Guard
from dllint.flow.core.machine import LoopRun, Machine
from dllint.flow.core.values import Const, Function, Items, Object, Table, Value
from dllint.flow.scopes import Scope
from dllint.syntax.effects import FILLERS, MUTATORS
from dllint.syntax.tree import AugmentedAssign, Node

_CHANGING = MUTATORS | FILLERS


@dataclass(frozen=True)
class LateChange:
    """The main process changes what a persistent worker has already copied, and reads."""

    iteration: Iteration
    change: Access
    read_at: Node
    guard: Guard


@dataclass(frozen=True)
class LostChange:
    """The main process reads what only a worker has changed."""

    loader: Loader
    change: Access
    read_at: Node
    guard: Guard


def note(m: Machine) -> None:
    runs = [fact for fact in m.facts if isinstance(fact, WorkerRun)]
    for run in runs:
        if run.loader is not None and run.guard.meets(run.loader.workers.some):
            _note_late_changes(m, run, run.loader)
            _note_lost_changes(m, run, run.loader, runs)


def _is_copied(m: Machine, holder: Object | Scope, key: object) -> bool:
    """Whether a holder is plain Python, and no front for shared memory."""
    if isinstance(holder, Scope | Items | Table):
        return True
    if holder.cls is None:
        return datasets.is_dataset(holder) or isinstance(holder.behaviour, Step)
    hooks = (str(key), "__setattr__")
    return not any(isinstance(callables.class_member(m, holder.cls, name), Function) for name in hooks)


def _reads_by_place(m: Machine, run: WorkerRun) -> dict[tuple[object, object], Access]:
    """The worker's first read of each entry or attribute, and of each container as a whole."""
    found: dict[tuple[object, object], Access] = {}
    for read in run.inherited:
        found.setdefault((read.holder, read.key), read)
        for _, value in m.alternatives(read.value, read.guard):
            found.setdefault((value, None), read)
    return found


def _note_late_changes(m: Machine, run: WorkerRun, loader: Loader) -> None:
    if "persistent_workers" not in loader.arguments or "_iterator" in loader.target.attributes:
        return
    with m.under(run.guard):
        persists = run.guard & loader.workers.some & truth(m, loader.arguments["persistent_workers"])
    own = {(change.holder, change.key) for change in run.changes}
    starts = _timed_iterations(m, loader)
    writes = m.world.memo.get(WRITES, [])
    reads = _reads_by_place(m, run) if persists.possible else {}
    for change in writes:
        read = reads.get((change.holder, change.key))
        if read is None or (change.holder, change.key) in own or not _is_copied(m, change.holder, change.key):
            continue
        if isinstance(change.value, Array) and isinstance(change.value.origin, AugmentedAssign):
            # Tensors travel in shared memory.
            continue
        same = [other for other in writes if (other.holder, other.key) == (change.holder, change.key)]
        for time, started in starts:
            guard = persists & change.guard & started.guard
            if guard.possible and _is_missed(change, read, same, time, started, starts[0][0]):
                m.facts.append(LateChange(started, change, read.node, guard))
                break


def _timed_iterations(m: Machine, loader: Loader) -> list[tuple[int, Iteration]]:
    """A loader's iterations, each with the number of facts that came before it."""
    facts = enumerate(m.facts)
    return [(time, fact) for time, fact in facts if isinstance(fact, Iteration) and fact.loader is loader]


def _is_missed(
    change: Access, read: Access, writes: list[Access], time: int, started: Iteration, first: int
) -> bool:
    """Whether this iteration would read the change, if its workers were new."""
    epochs = _loop_round_both(change, started)
    if epochs is None and not first < change.time <= time:
        return False
    since = [write for write in writes if write.time <= time and (epochs is None or epochs in write.loops)]
    if not since or not started.guard.implies(since[-1].guard):
        return True
    if since[-1] is not change:
        return False
    if change.key is None:
        return True
    # What is set to one thing before every iteration is that in the workers too.
    if epochs is not None:
        return not _is_fixed(change.value, epochs)
    return change.value.likeness() != read.value.likeness()


def _loop_round_both(change: Access, started: Iteration) -> LoopRun | None:
    """The outermost loop that repeats a change and an iteration, with the same loader each time."""
    loader = started.loader.target
    for loop in change.loops:
        if loop.is_open and loop in started.loops and loop not in loader.loops and loader not in loop.sources:
            return loop
    return None


def _is_fixed(value: Value, loop: LoopRun) -> bool:
    """Whether a value is the same in each round: a constant, or something made before the loop."""
    return isinstance(value, Const) or (
        isinstance(value, Object) and loop not in value.loops and not value.is_example
    )


def _note_lost_changes(m: Machine, run: WorkerRun, loader: Loader, runs: list[WorkerRun]) -> None:
    reads = m.world.memo.get(READS, [])
    if not reads:
        return
    without_workers = [other for other in runs if other.loader and other.loader.workers.some is NEVER]
    in_main = {change.node for other in without_workers for change in other.changes}
    for change in run.changes:
        if change.node in in_main or not _stays_in_the_worker(m, change):
            continue
        for read in reads:
            if read.time > change.time and _sees(m, run, read, change):
                guard = run.guard & loader.workers.some & read.guard
                if guard.meets(change.guard):
                    m.facts.append(LostChange(loader, change, read.node, guard))
                    break


def _stays_in_the_worker(m: Machine, change: Access) -> bool:
    """False if the main process runs the same write, or the value may lie in shared memory."""
    holder = change.holder
    stores = [] if isinstance(holder, Scope) else holder.stores.get(change.key, [])
    if any(node is change.node for _, node, _ in stores) or not _is_copied(m, holder, change.key):
        return False
    return change.key is None or not isinstance(change.value, Array)


def _sees(m: Machine, run: WorkerRun, read: Access, change: Access) -> bool:
    """Whether the main process takes something from what was changed, and does not see to it itself."""
    definition, holder = read.node.definition, change.holder
    if isinstance(holder, Items | Table):
        is_it = any(value is holder for _, value in m.alternatives(read.value, read.guard))
    else:
        is_it = read.holder is holder and read.key == change.key
    if not is_it or definition in run.definitions:
        return False
    summary = m.index.summary(definition)
    if any(f".{chain}".endswith(f".{read.key}.{name}") for chain in summary.calls for name in _CHANGING):
        return False
    if read.key in summary.filled:
        return False
    if isinstance(holder, Items | Table) or isinstance(change.value.origin, AugmentedAssign):
        return True
    if isinstance(holder, Scope):
        return False
    # A handle that is opened at first need is looked at by its own class, to close it or to open another.
    return definition.parent not in [cls.definition for cls in callables.own_classes(m, holder.cls)]
