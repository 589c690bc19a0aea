"""State that a library keeps in the main process. A forked worker inherits it; a spawned one has none."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains.facts import Loader, WorkerRun
from dllint.flow.core.guards import NEVER, Guard
from dllint.flow.core.machine import Machine
from dllint.syntax.tree import Node, spelling


@dataclass(frozen=True)
class MissingState:
    """A fact: a worker needs such state, and raises without it."""

    loader: Loader
    node: Node
    guard: Guard
    # Such as "Hydra's state".
    what: str
    remedy: str
    set_at: Node | None


def when_spawned(m: Machine) -> Guard:
    """When the current code runs in a worker that has started afresh."""
    run = m.process
    if not isinstance(run, WorkerRun) or run.loader is None:
        return NEVER
    return run.loader.workers.some & run.loader.may_spawn


def note_need(m: Machine, node: Node, what: str, remedy: str, set_at: Node | None = None) -> None:
    run, guard = m.process, m.guard & when_spawned(m)
    if not isinstance(run, WorkerRun) or run.loader is None or not guard.possible or m.catchers:
        return
    gap = m.give_up(f"it needs {what}, which a spawned worker may lack", node)
    run.loader.gaps.setdefault(gap, spelling(node) or "dataset")
    if not run.has_unread_start and guard.is_exact:
        m.facts.append(MissingState(run.loader, node, guard, what, remedy, set_at))
