"""Sets the probe up, as an interpreter starts."""

from __future__ import annotations

import atexit
import faulthandler
import functools
import importlib
import multiprocessing
import os
import sys
import threading
import time
import traceback
from types import TracebackType
from typing import Any

from . import sites, tracer, worker
from .failures import Failure, Frame, failure_of, instruction_span
from .imports import after_import
from .isolation import copies
from .loaders import Hooks, is_child
from .plan import PLAN_VARIABLE, TRIAL_VARIABLE, Plan, read_plan
from .recording.recorder import Recorder
from .witness import Witness

WITNESSES = {
    **dict.fromkeys(("LDR101", "LDR102", "LDR103", "LDR104", "LDR105", "LDR106"), "starting.Unsendable"),
    "LDR107": "starting.Unguarded",
    "LDR108": "forking.SharedOffset",
    "LDR109": "forking.CudaInWorker",
    "LDR201": "datasets.NoIndex",
    "LDR202": "datasets.MissingMethod",
    "LDR203": "batches.Uncollatable",
    "LDR204": "batches.Ragged",
    "LDR205": "datasets.NotTensors",
    "LDR206": "datasets.PatchedInstance",
    "LDR207": "repetition.Unsharded",
    "LDR208": "repetition.RepeatedStream",
    "LDR301": "pipelines.Mismatch",
    "LDR302": "pipelines.Mismatch",
    "LDR303": "steps.RandomInEvaluation",
    "LDR304": "steps.SharedTransform",
    "LDR305": "steps.WrongOrder",
    "LDR401": "devices.MixedDevices",
    "LDR402": "devices.MixedDevices",
    "LDR403": "devices.DroppedMove",
    "LDR404": "devices.MixedDevices",
    "LDR405": "models.Unregistered",
    "LDR407": "devices.MixedTypes",
    "LDR408": "models.NegativeArgument",
    "LDR501": "arguments.Rejected",
    "LDR502": "arguments.Rejected",
    "LDR503": "repetition.SameOrder",
    "LDR504": "forking.UnnoticedDeath",
    "LDR505": "batches.IgnoredBatch",
    "LDR506": "arguments.ReboundName",
}
# The experiments that wait for the program's end get this long, even past the time limit.
_LAST_CALL_SECONDS = 5.0
_faulty_sites: set[Frame | None] = set()


def install() -> None:
    path = os.environ.get(PLAN_VARIABLE)
    if not path or not os.path.exists(path):
        return
    plan = read_plan(path)
    plan.emit("started")
    # A killed process leaves its semaphores behind, and by this name the verifier knows them.
    multiprocessing.current_process()._config["semprefix"] = f"/dllint_{os.getpid()}_"  # type: ignore[attr-defined]
    sites.watch_start_method()
    if plan.is_slice:
        from .absences import report_absences
        from .isolation.confinement import confine_slice

        confine_slice(plan)
        report_absences(plan)
    if TRIAL_VARIABLE in os.environ:
        if plan.simulate:
            after_import("torch", lambda: _simulate(plan, None))
        worker.capture_output(worker.Files(os.environ[TRIAL_VARIABLE]))
        return
    faulthandler.enable(2, all_threads=False)
    hooks = Hooks(plan, [_witness_class(claim.code)(claim, plan) for claim in plan.claims])
    if plan.simulate:
        after_import("torch", lambda: _simulate(plan, hooks.recorder))
    after_import("torch", hooks.install)
    after_import("torch", lambda: _arrange_last_call(plan, hooks))
    for heavy in ("torchvision", "torch._dynamo"):
        after_import(heavy, lambda: None)
    _report_crashes(plan, hooks)


def _simulate(plan: Plan, recorder: Recorder | None) -> None:
    # `is_available` would start the driver, which the program's forked workers could then not use.
    if not sys.modules["torch"].cuda.device_count():
        from .simulation import simulate

        plan.emit("simulating")
        simulate(functools.partial(_meet_device_fault, plan, recorder), lambda: plan.emit("gpu used"))


def _meet_device_fault(plan: Plan, recorder: Recorder | None, error: Exception, operands: list[Any]) -> None:
    """In an experiment it is raised. The program goes on, as it would without the pretended GPU."""
    from . import device_faults

    if copies.is_disposable(plan):
        raise error
    if recorder is None:
        # A trial's worker may be running the script's own fault again.
        return
    tracer.note_fault(error)
    if (site := sites.current_site()) not in _faulty_sites:
        _faulty_sites.add(site)
        latest = recorder.passes.latest
        if fault := device_faults.describe(error, operands, latest.loader.site if latest else None):
            plan.emit("device fault", **vars(fault))


def _witness_class(code: str) -> type[Witness]:
    module, name = WITNESSES[code].split(".")
    cls: type[Witness] = getattr(importlib.import_module(f".{module}", __package__), name)
    return cls


def _arrange_last_call(plan: Plan, hooks: Hooks) -> None:
    def last_call() -> None:
        for loader in sites.built():
            hooks.try_if_idle(loader)
        plan.deadline = max(plan.deadline, time.time() + _LAST_CALL_SECONDS)
        hooks.tell("last_call")

    if is_child():
        return
    if plan.is_slice:
        atexit.register(last_call)
    else:
        # By the time of `atexit`, Python 3.12 refuses to fork.
        threading._register_atexit(last_call)  # type: ignore[attr-defined]


def _report_crashes(plan: Plan, hooks: Hooks) -> None:
    previous, folder = sys.excepthook, os.getcwd()
    is_spawned = "--multiprocessing-fork" in sys.argv

    def on_crash(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> Any:
        # A child gets here only if it dies before it runs. That is the parent's to report.
        if is_spawned or issubclass(kind, KeyboardInterrupt):
            return previous(kind, error, trace)
        failure = failure_of(error)
        with plan.busy():
            hooks.tell("program_fails", failure)
            # torch's SIGCHLD handler raises this wherever the program happens to be.
            loader = hooks.last_started()
            if loader is not None and "DataLoader worker (pid" in failure.message:
                hooks.note_late_failure(loader, failure)
        kinds = [f"{cls.__module__}.{cls.__name__}" for cls in kind.__mro__]
        missing = getattr(error, "filename", None) if isinstance(error, OSError) else None
        plan.emit(
            "crash",
            error=str(failure),
            text=failure.in_lines(),
            where="" if plan.is_slice else _where(failure, folder),
            kinds=kinds,
            missing=missing if isinstance(missing, str) else None,
            stack=_stack(trace),
        )
        return previous(kind, error, trace)

    sys.excepthook = on_crash


def _where(failure: Failure, folder: str) -> str:
    frame = failure.users_frame() or next(reversed(failure.frames), None)
    return f" at {frame.file.removeprefix(folder + os.sep)}:{frame.line}" if frame else ""


def _stack(trace: TracebackType | None) -> list[tuple[str, int, tuple[int, ...] | None]]:
    stack = []
    for frame, line in traceback.walk_tb(trace):
        assert trace is not None
        stack.append((frame.f_code.co_filename, line, instruction_span(frame.f_code, trace.tb_lasti)))
        trace = trace.tb_next
    return stack
