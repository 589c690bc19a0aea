"""Sets the probe up, as an interpreter starts."""

from __future__ import annotations

import atexit
import faulthandler
import functools
import multiprocessing
import os
import sys
import threading
import time
import traceback
from types import TracebackType
from typing import Any

from . import sites, tracer
from .experiments import start_experiment
from .failures import Failure, StackFrame, failure_of, instruction_span
from .hooks import Hooks, is_child
from .imports import after_import
from .isolation import copies
from .plan import PLAN_VARIABLE, TRIAL_VARIABLE, ProbePlan, read_plan
from .recording.recorder import Recorder
from .trials import worker

# The experiments that wait for the program's end get this long, even past the time limit.
_PROGRAM_END_SECONDS = 5.0
_faulty_sites: set[StackFrame | None] = set()


def install() -> None:
    path = os.environ.get(PLAN_VARIABLE)
    if not path or not os.path.exists(path):
        return
    plan = read_plan(path)
    # A killed process leaves its semaphores behind, and by this name the verifier knows them.
    multiprocessing.current_process()._config["semprefix"] = f"/dllint_{os.getpid()}_"  # type: ignore[attr-defined]
    sites.watch_start_method()
    if plan.is_slice:
        from .isolation.confinement import confine_slice
        from .reporting.absences import report_absences

        confine_slice(plan)
        report_absences(plan)
    if TRIAL_VARIABLE in os.environ:
        if plan.simulate:
            after_import("torch", lambda: _simulate(plan, None))
        worker.capture_output(worker.WorkerFiles(os.environ[TRIAL_VARIABLE]))
        return
    faulthandler.enable(2, all_threads=False)
    hooks = Hooks(plan, [start_experiment(prediction, plan) for prediction in plan.predictions])
    if plan.simulate:
        after_import("torch", lambda: _simulate(plan, hooks.recorder))
    after_import("torch", hooks.install)
    after_import("torch", lambda: _hook_program_end(plan, hooks))
    for heavy in ("torchvision", "torch._dynamo"):
        after_import(heavy, lambda: None)
    _report_crashes(plan, hooks)


def _simulate(plan: ProbePlan, recorder: Recorder | None) -> None:
    # `is_available` would start the driver, which the program's forked workers could then not use.
    if not sys.modules["torch"].cuda.device_count():
        from .gpu.simulation import simulate

        plan.emit("simulating")
        simulate(functools.partial(_meet_device_fault, plan, recorder), lambda: plan.emit("gpu used"))


def _meet_device_fault(
    plan: ProbePlan, recorder: Recorder | None, error: Exception, operands: list[Any]
) -> None:
    """Raises the fault in an experiment. The program goes on, as it would without the pretended GPU."""
    from .gpu import faults

    if copies.is_disposable(plan):
        raise error
    if recorder is None:
        # A trial's worker may be running the script's own fault again.
        return
    tracer.note_fault(error)
    if (site := sites.current_site()) not in _faulty_sites:
        _faulty_sites.add(site)
        latest = recorder.passes.latest
        if fault := faults.describe(error, operands, latest.loader.site if latest else None):
            plan.emit("device fault", **vars(fault))


def _hook_program_end(plan: ProbePlan, hooks: Hooks) -> None:
    def program_ends() -> None:
        for loader in sites.built():
            hooks.try_if_idle(loader)
        plan.deadline = max(plan.deadline, time.time() + _PROGRAM_END_SECONDS)
        hooks.tell("program_ends")

    if is_child():
        return
    if plan.is_slice:
        atexit.register(program_ends)
    else:
        # By the time of `atexit`, Python 3.12 refuses to fork.
        threading._register_atexit(program_ends)  # type: ignore[attr-defined]


def _report_crashes(plan: ProbePlan, hooks: Hooks) -> None:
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
            if loader is not None and failure.is_worker_death():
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
