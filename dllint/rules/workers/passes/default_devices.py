"""A default device on the GPU is inherited by forked workers, which then make their tensors there."""

from __future__ import annotations

from dllint.domains.arrays import devices
from dllint.domains.facts import Iteration, Use, WorkerRun
from dllint.flow.core.guards import NEVER
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import MISSING, constant


def note(m: Machine) -> None:
    changes = m.world.memo.get(devices.DEFAULTS, [])
    runs = [run for run in m.facts if isinstance(run, WorkerRun)]
    makers = {run.loader: run for run in runs if run.uses_default_device and not run.sets_default_device}
    for time, started in enumerate(m.facts if changes else ()):
        if not isinstance(started, Iteration) or started.loader not in makers:
            continue
        persists = constant(started.loader.arguments.get("persistent_workers", MISSING), "?") is True
        epochs = [loop for loop in started.loops if loop.node is started.epochs and not persists]
        on_gpu, cause = NEVER, None
        for change in changes:
            # What one epoch sets holds when the next one starts its workers.
            if change.time <= time or any(loop in change.loops for loop in epochs):
                on_gpu = on_gpu & ~change.guard | change.guard & change.placement.gpu
                cause = change if change.placement.gpu.possible else cause
        if cause is not None and cause.placement.evidence.is_seen and (on_gpu & started.guard).possible:
            makers[started.loader].accelerator_uses.append(
                Use(m.world, cause.node, on_gpu & started.guard, "default")
            )
