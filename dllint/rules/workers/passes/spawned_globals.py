"""Which globals a spawned worker finds otherwise than a forked one, as it only imports the program."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains import hints
from dllint.domains.data import datasets
from dllint.domains.facts import Access, Loader, WorkerRun
from dllint.domains.loaders.shared_state import WRITES
from dllint.flow import callables
from dllint.flow.core.guards import NEVER, RAISES, Guard, any_of
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import MISSING, Choice, Class, Items, Object, Stack, Table
from dllint.flow.scopes import Scope
from dllint.syntax.tree import Attribute, Node, Subscript, last_word

_REBUILDING = ("__setstate__", "__reduce__", "__reduce_ex__")


@dataclass(frozen=True)
class SpawnedGlobal:
    """A worker reads something that the main program has set, and importing it does not."""

    loader: Loader
    node: Node
    guard: Guard
    # The name is not bound at all.
    is_missing: bool
    set_at: Node | None
    set_in: Stack


def note(m: Machine) -> None:
    if m.script is None:
        return
    for run in [fact for fact in m.facts if isinstance(fact, WorkerRun)]:
        loader = run.loader
        if loader is None or run.has_unread_start:
            continue
        if not run.guard.meets(loader.workers.some & loader.may_spawn):
            continue
        changed = {(change.holder, change.key) for change in run.changes}
        for read in reads_by_name(run):
            if (read.holder, read.key) not in changed:
                _note_read(m, run, loader, read)


def reads_by_name(run: WorkerRun) -> list[Access]:
    """The reads that a spawned worker answers from its own import of the program."""
    names = {read.node for read in run.inherited if isinstance(read.holder, Scope)}
    return [read for read in run.inherited if _is_by_name(read, names)]


def _is_by_name(read: Access, names: set[Node]) -> bool:
    """What is reached through the dataset has been pickled with it, but for the attributes of its class."""
    if _is_of_a_class(read) and not isinstance(read.holder, Table):
        return True
    node = read.node
    while node not in names and isinstance(node, Attribute | Subscript):
        node = node.value
    return node in names


def _note_read(m: Machine, run: WorkerRun, loader: Loader, read: Access) -> None:
    holder, imported = read.holder, ~m.is_main
    if not (_is_of_a_class(read) or holder.born.meets(imported)):
        return
    differs, is_missing = _difference_on_import(m, read, imported)
    write = _write_of(m, read)
    if differs is NEVER and isinstance(read.value, Items | Table) and read.value.born.meets(imported):
        differs, write = _filling(m, run, read.value)
    guard = read.guard & differs & loader.workers.some & loader.may_spawn
    if write is None or not guard.possible or not guard.is_exact or _may_be_made_good(m, run, read, write):
        return
    has_another_source = isinstance(holder, Scope) and bool(holder.module.stars)
    m.facts.append(SpawnedGlobal(loader, read.node, guard, is_missing and not has_another_source, *write))


def _is_of_a_class(read: Access) -> bool:
    """Whether an instance's attribute is found on its class."""
    holder = read.holder
    return isinstance(holder, Object) and holder.cls is not None and read.key not in holder.attributes


def _difference_on_import(m: Machine, read: Access, imported: Guard) -> tuple[Guard, bool]:
    """When the value read is one that an import does not give, and whether an import gives none at all."""
    holder = read.holder
    alternatives = read.value.alternatives if isinstance(read.value, Choice) else ()
    is_missing = holder is m.script and isinstance(holder, Scope) and read.key in holder.guarded
    differs = (
        read.guard if is_missing else any_of(guard for guard, _ in alternatives if not guard.meets(imported))
    )
    if isinstance(holder, Scope) and alternatives:
        is_missing |= all(value is MISSING for guard, value in alternatives if guard.meets(imported))
    return differs, is_missing


def _write_of(m: Machine, read: Access) -> tuple[Node, Stack] | None:
    holder = read.holder
    if isinstance(holder, Scope):
        writes = reversed(m.world.memo.get(WRITES, ()))
        own = (w for w in writes if w.holder is holder and w.key == read.key and w.time <= read.time)
        return next(((write.node, write.stack) for write in own), None)
    owners: list[Object] = [
        holder,
        *callables.own_classes(m, holder if isinstance(holder, Class) else holder.cls),
    ]
    stores = next((owner.stores[read.key] for owner in owners if owner.stores.get(read.key)), None)
    return stores[-1][1:] if stores else None


def _filling(m: Machine, run: WorkerRun, container: Items | Table) -> tuple[Guard, tuple[Node, Stack] | None]:
    """When the main program has added to a container that workers only read."""
    items = container.items if isinstance(container, Items) else container.loose
    if any(change.holder is container for change in run.changes) or not container.stores.get(None):
        return NEVER, None
    return any_of(guard for guard, _ in items if guard.implies(m.is_main)), container.stores[None][-1][1:]


def _may_be_made_good(m: Machine, run: WorkerRun, read: Access, write: tuple[Node, Stack]) -> bool:
    """Whether the worker's code can set the global too, looks out for its absence, or fails before that."""
    if _may_repeat_the_write(run, *write) or _allows_for_absence(m, run, read):
        return True
    assert run.loader is not None
    with m.under(run.guard):
        members = list(datasets.members(m, run.loader.target.attributes.get("dataset", MISSING)))
        if any(callables.method_of(m, member, name) for _, member, _ in members for name in _REBUILDING):
            return True
    return any(failure.kind == "main-guard" for failure in run.loader.failures)


def _may_repeat_the_write(run: WorkerRun, node: Node, stack: Stack) -> bool:
    """Whether the worker runs the code that writes, or names a function that leads to that code."""
    if node.definition in run.definitions:
        return True
    names = (node.definition.name, *map(last_word, stack))
    setters = {name for name in names if name and not hints.is_entry_point(name)}
    return any(
        not setters.isdisjoint(definition.words - {definition.name, "__init__"})
        for definition in run.definitions
        if definition.name
    )


def _allows_for_absence(m: Machine, run: WorkerRun, read: Access) -> bool:
    summary = m.index.summary(read.node.definition)
    if (read.key in summary.globals and read.key in summary.given) or "globals" in summary.calls:
        return True
    return any(atom.subject is RAISES and atom.order > run.earlier_atoms for atom in read.guard.atoms())
