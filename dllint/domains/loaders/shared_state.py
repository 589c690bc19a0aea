"""Records what workers and the main process do with the state that workers get a copy of."""

from __future__ import annotations

from dllint.domains import hints
from dllint.domains.facts import Access, WorkerRun
from dllint.domains.loaders import IS_SENDING, WORKERS_STARTED
from dllint.flow.core.knowledge import Knowledge, Observer
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import External, Object, Value
from dllint.flow.scopes import Scope
from dllint.syntax.tree import Node, last_word

# On the world: what the main process has done.
WRITES = Slot[list[Access]]()
READS = Slot[list[Access]]()


def _access(m: Machine, holder: Object | Scope, key: object, value: Value, node: Node) -> Access:
    return Access(holder, key, value, node, m.guard, m.stack, tuple(m.loops), len(m.facts))


def _is_inherited(holder: Object | Scope) -> bool:
    return isinstance(holder, Scope) or holder.process is None


def _is_constructing(m: Machine) -> bool:
    """A constructor may have been put off, and then runs later than it really does."""
    return any(function.name in ("__init__", "__post_init__") for function in m.running)


class _AccessRecorder(Observer):
    def read(self, m: Machine, holder: Object | Scope, key: object, value: Value, node: Node) -> None:
        if not _is_inherited(holder) or m.loading:
            return
        if isinstance(run := m.process, WorkerRun):
            run.definitions.add(node.definition)
            run.inherited.append(_access(m, holder, key, _stored(holder, key) or value, node))
        elif not m.world.memo.get(IS_SENDING):
            m.world.memo.setdefault(READS, []).append(_access(m, holder, key, value, node))

    def wrote(self, m: Machine, holder: Object | Scope, key: object, value: Value, node: Node) -> None:
        if not _is_inherited(holder) or m.loading:
            return
        if isinstance(run := m.process, WorkerRun):
            run.definitions.add(node.definition)
            run.changes.append(_access(m, holder, key, value, node))
        elif isinstance(holder, Scope) or (
            (m.loops or WORKERS_STARTED in m.world.memo) and not _is_constructing(m)
        ):
            # An object remembers its other writes itself.
            m.world.memo.setdefault(WRITES, []).append(_access(m, holder, key, value, node))

    def called(self, m: Machine, callee: Value, node: Node) -> None:
        if isinstance(run := m.process, WorkerRun):
            run.definitions.add(node.definition)
            name = callee.name if isinstance(callee, External) else last_word(node)
            if hints.SEEDING.search(name):
                run.reseeds.append(name)
            run.picks_at_random |= bool(hints.PICKING.search(name))


def _stored(holder: Object | Scope, key: object) -> Value | None:
    """The stored value on every path, and not only on the one that is running."""
    if isinstance(holder, Scope):
        return holder.variables.get(str(key))
    table = holder.attributes if holder.is_shut else getattr(holder, "entries", holder.attributes)
    classes = (holder.cls.lineage or ()) if holder.cls else ()
    tables = [table, *(base.attributes for base in classes if isinstance(base, Object))]
    return next((found[key] for found in tables if key in found), None)


def is_unchanged(run: WorkerRun) -> bool:
    """Whether all that a worker read of the main process's objects is still as it was."""
    written = {(change.holder, change.key) for change in run.changes}
    return all(
        (_stored(read.holder, read.key) or read.value) is read.value
        for read in run.inherited
        if (read.holder, read.key) not in written
    )


def register(knowledge: Knowledge) -> None:
    knowledge.observer = _AccessRecorder()
