"""One run of a program under the probe, from its start to the end of its last process."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from dllint.config import UsageError
from dllint.verify.events import EventReader, ProbedRun
from dllint.verify.probe import logs
from dllint.verify.probe.plan import PLAN_VARIABLE, ProbePlan, write_plan
from dllint.verify.running.processes import ProcessTree
from dllint.verify.running.stopping import Stopping
from dllint.verify.running.workspace import Workspace, uninterrupted

_POLL_SECONDS = 0.01
_TAIL_LINES = 6


class Child(Protocol):
    @property
    def pid(self) -> int: ...

    def poll(self) -> int | None: ...

    def wait(self) -> int: ...


# Takes the variables to add to the environment, and the file for all output.
Launch = Callable[[dict[str, str], str], Child]


def launcher(command: Sequence[str], environment: dict[str, str], folder: str | None = None) -> Launch:
    def launch(variables: dict[str, str], log: str) -> Child:
        try:
            with open(log, "ab") as output, _interruptible_children():
                # In a group of its own, so that Ctrl-C reaches dllint alone, which then picks the moment.
                return subprocess.Popen(
                    command,
                    cwd=folder,
                    env=environment | variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
        except OSError as error:
            raise UsageError(f"cannot run `{command[0]}`: {error.strerror}") from None

    return launch


@contextlib.contextmanager
def _interruptible_children() -> Iterator[None]:
    """A shell has its background jobs ignore SIGINT, and a child would inherit that."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32" and signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            signal.signal(signal.SIGINT, lambda number, frame: None)
            stack.callback(signal.signal, signal.SIGINT, signal.SIG_IGN)
        yield


def run_under_probe(
    workspace: Workspace,
    launch: Launch,
    plan: ProbePlan,
    on_progress: Callable[[ProbedRun], None] = lambda run: None,
) -> ProbedRun:
    """Unless it is observed, the program is stopped once every prediction is settled, if there is any."""
    plan_file, log = os.path.join(plan.folder, "plan.json"), os.path.join(plan.folder, "output")
    write_plan(plan, plan_file)
    run = ProbedRun(seconds=workspace.timeout)
    reader = EventReader(plan.folder, run)

    def follow() -> bool:
        reader.read()
        on_progress(run)
        logs.trim(log)
        return bool(reader.busy)

    with contextlib.ExitStack() as stack:
        with uninterrupted():
            child = launch({PLAN_VARIABLE: plan_file}, log)
            processes = ProcessTree(child.pid, PLAN_VARIABLE, plan_file)
            stack.callback(_kill, child, processes, run, None if plan.is_slice else workspace.tell)
        # A slice is dllint's own, and writes nothing that is kept.
        stopping = None if plan.is_slice else Stopping(run, plan.folder, processes, follow)
        try:
            _await_verdicts(child, run, plan, follow)
            run.output = tail_of(log)
            if stopping is not None:
                _stop(stopping, run, plan.deadline)
                follow()
        except KeyboardInterrupt:
            if stopping is not None:
                workspace.tell("stopping the program at its next batch; press Ctrl-C again to hurry")
                stopping.after_ctrl_c()
            raise
    return run


def _await_verdicts(child: Child, run: ProbedRun, plan: ProbePlan, follow: Callable[[], bool]) -> None:
    may_stop_early = bool(plan.predictions) and not plan.observe
    while True:
        run.status = child.poll()
        is_experimenting = follow()
        if may_stop_early and run.settled() == len(plan.predictions) and not is_experimenting:
            return
        run.timed_out = run.status is None and time.time() > plan.deadline
        if run.status is not None or run.timed_out:
            return
        time.sleep(_POLL_SECONDS)


def _stop(stopping: Stopping, run: ProbedRun, deadline: float) -> None:
    if run.status is not None:
        stopping.what_is_left()
    elif run.timed_out:
        stopping.at_the_next_batch()
    else:
        stopping.after_the_verdicts(deadline)


def _kill(child: Child, processes: ProcessTree, run: ProbedRun, tell: Callable[[str], None] | None) -> None:
    with uninterrupted():
        if processes.kill():
            run.force = "killed"
        child.wait()
        if tell is not None and (remark := run.remark_on_stopping()):
            tell(remark)


def tail_of(log: str) -> str:
    return logs.last_lines(logs.tail(log), _TAIL_LINES)
