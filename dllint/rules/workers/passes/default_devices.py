"""A default device on the GPU is inherited by forked workers, which then make their tensors there."""

from __future__ import annotations

from dllint.domains.arrays import devices
from dllint.domains.facts import Iteration, Use, WorkerRun
from dllint.flow.core.guards import NEVER
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import constant


def note(m: Machine) -> None:
    changes = m.world.memo.get(devices.DEFAULTS)
    if not changes:
        return
    runs = [run for run in m.facts if isinstance(run, WorkerRun)]
    makers = {run.loader: run for run in runs if run.uses_default_device and not run.sets_default_device}
    for time, started in enumerate(m.facts):
        if isinstance(started, Iteration) and started.loader in makers:
            _note_inherited(m, makers[started.loader], started, _made_before(changes, started, time))


def _made_before(changes: list[devices.Default], started: Iteration, time: int) -> list[devices.Default]:
    """The changes that an iteration's workers can inherit, which include those of an earlier epoch."""
    persists = constant(started.loader.arguments.get("persistent_workers")) is True
    epochs = [loop for loop in started.loops if loop.node is started.epochs and not persists]
    return [
        change for change in changes if change.time <= time or any(loop in change.loops for loop in epochs)
    ]


def _note_inherited(m: Machine, run: WorkerRun, started: Iteration, changes: list[devices.Default]) -> None:
    on_gpu, cause = NEVER, None
    for change in changes:
        on_gpu = (on_gpu & ~change.guard) | (change.guard & change.placement.gpu)
        if change.placement.gpu.possible:
            cause = change
    if cause is None or not cause.placement.evidence.is_seen:
        return
    guard = on_gpu & started.guard
    if guard.possible:
        run.accelerator_uses.append(Use(m.world, cause.node, guard, "default"))
