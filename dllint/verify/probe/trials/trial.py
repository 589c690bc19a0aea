"""Starts workers for a copy of a real loader, takes a few batches, and says how far it got."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing import context, reduction, spawn, synchronize, util
from typing import Any

from .. import logs
from ..failures import Failure, dumped_frames, failure_in_text, failure_of, signal_name
from ..graph import SLOTS, reachable
from ..isolation import copies, sampling, sending, trial_confinement
from ..plan import TRIAL_VARIABLE, NotTried, ProbePlan
from ..tools import patched, random_state_kept
from . import prefork, worker
from .outcomes import BATCHES, CONTEXT_ATTRIBUTE, TrialOutcome, dataloader_module, loader_with, take, untried
from .scripts import Omissions

# A shorter silence may be a slow sample, unless it is much of the time that the user allows.
HANG_SECONDS = 30.0
_POLL_SECONDS = 0.02
_STDERR_LINES = 12
# A trial leaves some of the time for its control and the verdict.
_SHARE_OF_TIME = 0.75
_SIGNALLING = (synchronize.Event, synchronize.Condition, synchronize.Semaphore, synchronize.Barrier)
_LOST_CONTACT = ("EOFError", "ConnectionResetError", "ConnectionRefusedError", "FileNotFoundError")


class _Stop(BaseException):
    """Ends a trial from inside torch's wait for a batch."""


@dataclass
class Trial:
    plan: ProbePlan
    loader: Any
    method: str = "spawn"
    workers: int = 1
    # With none, the trial ends when the worker has loaded what it was sent.
    batches: int = BATCHES
    # Objects to leave out of the pickle.
    without: Sequence[Any] = ()
    # Top-level statements that the worker is not to run again.
    omissions: Omissions = field(default_factory=dict)
    # Runs in each worker, after the user's `worker_init_fn`.
    in_worker: Callable[[], object] | None = None
    # Start a new interpreter, even where one that has imported torch is waiting.
    cold: bool = False
    share_of_time: float = _SHARE_OF_TIME

    def run(self) -> TrialOutcome:
        """Raises `OutOfTime` if a copy of the program never answers."""
        try:
            if copies.can_copy() or self.plan.is_slice:
                return copies.harmlessly(self.plan, lambda: self._run({}))
            return self._run_in_the_program()
        except NotTried as reason:
            return untried(reason)

    def _run_in_the_program(self) -> TrialOutcome:
        """Of the user's code, only pickling and the dataset's `__len__` run in this process."""
        if self.method == "fork":
            raise NotTried(copies.NO_COPY)
        # A fork server would be the program's too. Its workers are sent the same pickle.
        self.method = "spawn"
        try:
            samplers = sampling.own_samplers(self.loader) if self.batches else {"generator": None}
        except NotTried as reason:
            self.batches = 0
            outcome = self._run({"generator": None})
            if outcome.failure is None:
                outcome.failure, outcome.not_tried = Failure("not tried", str(reason)), str(reason)
            return outcome
        return self._run(samplers)

    def _run(self, samplers: dict[str, Any]) -> TrialOutcome:
        self._outcome = TrialOutcome()
        self._files = worker.WorkerFiles(tempfile.mkdtemp(prefix="trial", dir=self.plan.folder))
        self._stand_ins = sending.StandIns()
        self._processes: list[Any] = []
        self._progress = (0, False, time.time())
        self._deadline = time.time() + self.plan.time_left() * self.share_of_time
        self._may_wait_for_program = not self.plan.is_slice and _holds_signals(self.loader)
        self._setup = worker.WorkerSetup(
            self._files, None if self.plan.is_slice else self.plan.scratch, self._deadline
        )
        iterator = object.__new__(dataloader_module()._MultiProcessingDataLoaderIter)
        self._forbid_prefetching(iterator)
        try:
            with random_state_kept():
                with self._starting():
                    iterator.__init__(self._copy(samplers))
                iterator._worker_pids_set = False
                self._fetch(iterator)
        except _Stop:
            pass
        except (Exception, SystemExit) as error:
            self._outcome.failure = failure_of(error)
            if isinstance(error, NotTried):
                self._outcome.not_tried = str(error)
            # The sampler may fail here while the worker is still loading, which says nothing of that.
            if self._processes and all(process.pid for process in self._processes):
                with contextlib.suppress(_Stop):
                    self._await_arrival()
        finally:
            iterator._shutdown = True
            self._conclude()
            for queue in getattr(iterator, "_index_queues", ()):
                queue.close()
            # It refers to itself, and its queues hold semaphores.
            vars(iterator).clear()
            iterator._shutdown = True
        if self._outcome.failure is not None and not self.plan.is_slice:
            self._outcome.not_tried = self._outcome.not_tried or self._doubt(self._outcome.failure)
        return self._outcome

    def _forbid_prefetching(self, iterator: Any) -> None:
        """No worker fetches ahead, so each is idle when the trial ends."""
        put_index = iterator._try_put_index

        def put_if_wanted() -> None:
            # The last request to a worker whose stream has ended brings no batch.
            ended = iterator._workers_status.count(False)
            if iterator._send_idx < self.batches + ended:
                put_index()

        iterator._try_put_index = put_if_wanted

    def _copy(self, samplers: dict[str, Any]) -> Any:
        own = self.loader.worker_init_fn
        changes = {
            **samplers,
            "num_workers": self.workers,
            "prefetch_factor": 1,
            "collate_fn": worker.WithholdingCollate(self.loader.collate_fn),
            "worker_init_fn": worker.WorkerInit(self._setup, own, self.in_worker, idle=not self.batches),
            CONTEXT_ATTRIBUTE: _TrackingContext(self._context(), self._processes, self._stand_ins),
        }
        if not self.batches:
            changes["batch_sampler"] = []
        return loader_with(self.loader, **changes)

    def _context(self) -> Any:
        """Keeps a context that is not Python's, such as loky's, since it may pickle in its own way."""
        own = self.loader.multiprocessing_context
        is_foreign = own is not None and type(own).__module__ != "multiprocessing.context"
        return own if is_foreign else multiprocessing.get_context(self.method)

    @contextlib.contextmanager
    def _starting(self) -> Iterator[None]:
        handling = dataloader_module()._utils.signal_handling
        default: Any = context._default_context
        process: Any = multiprocessing.current_process()
        usual = spawn.get_preparation_data

        def preparation(name: str) -> dict[str, Any]:
            return worker.preparation(
                {**usual(name), "start_method": self.method}, self._setup, self.omissions
            )

        with contextlib.ExitStack() as stack:
            # torch's SIGCHLD handler would raise anywhere in the program when this worker is stopped.
            stack.enter_context(patched(handling, "_set_worker_pids", lambda *arguments: None))
            stack.enter_context(patched(handling, "_set_SIGCHLD_handler", lambda: None))
            # Starting a process would fix the default start method.
            stack.enter_context(patched(default, "_actual_context", default._actual_context))
            stack.enter_context(patched(process, "_config", {**process._config, "daemon": False}))
            stack.enter_context(patched(reduction, "dump", functools.partial(self._dump, reduction.dump)))
            stack.enter_context(patched(spawn, "get_preparation_data", preparation))
            if self.plan.is_slice and not self.cold:
                stack.enter_context(patched(util, "spawnv_passfds", prefork.launcher(util.spawnv_passfds)))
            os.environ[TRIAL_VARIABLE] = self._files.folder
            stack.callback(os.environ.pop, TRIAL_VARIABLE)
            yield

    def _dump(self, own: Callable[..., None], value: Any, pipe: Any, protocol: int | None = None) -> None:
        """The parts go by way of a file: writing them to a pipe would block if the worker died or hung."""
        if not isinstance(value, multiprocessing.process.BaseProcess):
            with sending.pickling(is_disposable=True):
                own(value, pipe, protocol)
            return
        self._outcome.stage = "pickling"
        descriptor, path = tempfile.mkstemp(dir=self._files.folder)
        try:
            with open(descriptor, "wb") as file, self._stand_ins.in_use():  # noqa: SIM117
                with sending.pickling(copies.is_disposable(self.plan)):
                    # The program may have put in a pickler of its own.
                    (self._dump_without if self.without else own)(value, file, protocol)
        except BaseException:
            _end_unfed_child()
            raise
        self._outcome.stage = "starting"
        own(worker.CallOnUnpickling(worker.load, path), pipe, protocol)

    def _dump_without(self, value: Any, file: Any, protocol: int | None) -> None:
        removed = {id(cause) for cause in self.without}

        class Without(reduction.ForkingPickler):
            def reducer_override(self, value: Any) -> Any:
                if id(value) not in removed:
                    return NotImplemented
                return (worker.removed_class if issubclass(type(value), type) else worker.Removed), ()

        Without(file, protocol).dump(value)

    def _fetch(self, iterator: Any) -> None:
        # A loader with no samples would otherwise end before its worker had loaded anything.
        self._await_arrival()
        wait = iterator._try_get_data

        def wait_briefly(timeout: float = 0) -> Any:
            answer = wait(_POLL_SECONDS)
            if not answer[0]:
                self._check()
            return answer

        iterator._try_get_data = wait_briefly
        take(iterator, self.batches, self._outcome)

    def _await_arrival(self) -> None:
        while not self._arrived():
            self._check()
            time.sleep(_POLL_SECONDS)

    def _arrived(self) -> bool:
        return self._files.arrivals() >= self.workers

    def _check(self) -> None:
        now, has_arrived = time.time(), self._arrived()
        copies.show_life()
        steps = len(self._outcome.batches) + self._files.samples()
        if (steps, has_arrived) != self._progress[:2]:
            self._progress = (steps, has_arrived, now)
        silence = now - self._progress[2]
        if any(
            process.exitcode or (process.exitcode == 0 and not has_arrived) for process in self._processes
        ):
            raise _Stop
        if self.plan.is_abandoned():
            raise NotTried("the run was interrupted")
        if has_arrived and self._may_wait_for_program and silence > copies.SHORT_WAIT_SECONDS:
            raise NotTried("its worker may be waiting for a signal from the program")
        if self.batches and (dropped := self._unsent_batch()):
            self._outcome.failure, self._outcome.stalled = dropped, silence
            raise _Stop
        if now > self._deadline:
            self._outcome.stalled = max(silence, _POLL_SECONDS)
            raise _Stop

    def _unsent_batch(self) -> Failure | None:
        failure = failure_in_text(self._files.stderr())
        return failure if failure and failure.is_unsent_batch() else None

    def _conclude(self) -> None:
        outcome = self._outcome
        if self._arrived():
            outcome.stage = "fetching"
        status = self._exit_status()
        # A worker whose stream has ended exits too.
        unexpected = outcome.stage == "starting" or "exited unexpectedly" in str(outcome.failure)
        if status is not None and (status or unexpected):
            outcome.death = f"was killed by {signal_name(-status)}" if status < 0 else f"exited with {status}"
        hung = bool(outcome.stalled) and outcome.failure is None
        outcome.is_hang = hung and outcome.stalled >= min(HANG_SECONDS, max(self.plan.timeout / 3, 3))
        self._stop_workers(dump_stack=hung)
        text = self._files.stderr()
        if outcome.death:
            printed = failure_in_text(text) if status == 1 else None
            outcome.failure = printed or Failure(f"the worker {outcome.death}", "", dumped_frames(text))
        elif hung:
            silence = f"no answer from the worker in {outcome.stalled:.0f} s"
            outcome.failure = Failure(silence, "", dumped_frames(text))
        outcome.stderr = logs.last_lines(text, _STDERR_LINES)

    def _exit_status(self) -> int | None:
        failure = self._outcome.failure
        # These come from a dying worker, a moment before its status can be had.
        dying = failure is not None and failure.kind in _LOST_CONTACT and not failure.users_frame()
        for process in self._processes:
            if process.pid:
                process.join(0.5 if dying else 0)
                if process.exitcode is not None:
                    return int(process.exitcode)
        return None

    def _stop_workers(self, dump_stack: bool) -> None:
        """Killing the workers cuts nothing short: they write only to the scratch folder."""
        for process in self._processes:
            if process.pid and process.exitcode is None:
                if dump_stack and sys.platform != "win32":
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(process.pid, signal.SIGABRT)
                    process.join(1)
                process.kill()
                process.join(5)

    def _doubt(self, failure: Failure) -> str:
        if failure.passes_through(sampling.draw_index.__name__):
            return f"its sampler does not work apart from the program ({failure})"
        is_workers = self._outcome.death or self._outcome.stalled or failure.is_from_worker()
        return trial_confinement.doubt_about(failure, self._files.doubts() if is_workers else None)


def _holds_signals(loader: Any) -> bool:
    parts = (path.end for slot in SLOTS for path in reachable(getattr(loader, slot)))
    return any(issubclass(type(part), _SIGNALLING) for part in parts)


def _end_unfed_child() -> None:
    """Windows starts the child before it pickles. That one would now die of an empty pipe."""
    child: Any = context.get_spawning_popen()
    if sys.platform == "win32" and child is not None:
        child.terminate()
        child.wait()


class _TrackingContext:
    """What torch asks of a multiprocessing context. It keeps each process, even one that fails to start."""

    def __init__(self, context: Any, processes: list[Any], stand_ins: sending.StandIns) -> None:
        self.context, self.processes, self.stand_ins = context, processes, stand_ins

    def Process(self, *arguments: Any, **keywords: Any) -> Any:
        self.processes.append(self.context.Process(*arguments, **keywords))
        return self.processes[-1]

    def Queue(self) -> Any:
        return self._own(self.context.Queue())

    def Event(self) -> Any:
        return self._own(self.context.Event())

    def __getattr__(self, name: str) -> Any:
        return getattr(self.context, name)

    def _own(self, channel: Any) -> Any:
        for path in reachable(channel):
            self.stand_ins.own(path.end)
        return channel
