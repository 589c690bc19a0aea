"""Ends the program when the verifier asks, at a point where that cuts no write short."""

from __future__ import annotations

import ast
import contextlib
import linecache
import os
import signal
import stat
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from multiprocessing import active_children, connection, parent_process, util
from typing import Any

from .plan import FINISH, HOLD, INTERRUPT, STOP, ProbePlan, is_held

# The longest wait for a file to be closed, or for a worker to finish its sample.
PATIENCE_SECONDS = 60.0
# A file that has not changed for this long may be a log that is merely open.
QUIET_SECONDS = 3.0
_PEER_SECONDS = 10.0
_POLL_SECONDS = 0.1
_MAX_WINDOWS_DESCRIPTORS = 512
_RUNNING_SUFFIX = ".running"
# File times are coarser than the clock.
_STARTED = time.time() - 2


class Stopped(SystemExit):
    """Ends the program. At a `KeyboardInterrupt`, many would save a half-trained model over a good one."""


class Stopper:
    def __init__(self, plan: ProbePlan, is_hanging: Callable[[], bool]) -> None:
        """`is_hanging` says whether the program has long been waiting for a worker."""
        self.plan, self._is_hanging = plan, is_hanging
        self._iterators: weakref.WeakSet[Any] = weakref.WeakSet()
        # What was open when a loader last started: logs, and not a checkpoint on its way to the disk.
        self._long_open: set[tuple[int, int]] = set()
        self._pid = self._running_pid = 0
        self._has_stopped = self._has_hung = False

    def watch(self) -> None:
        """Starts to follow the verifier's requests, once in each process, as a fork has no threads."""
        if self._pid != os.getpid():
            self._pid = os.getpid()
            self._iterators = weakref.WeakSet()
            self.plan.emit("watching")
            threading.Thread(target=self._follow_requests, name="dllint", daemon=True).start()

    def loader_started(self, iterator: Any) -> None:
        self.watch()
        self._long_open = files_being_written()
        if hasattr(iterator, "_workers"):
            self._iterators.add(iterator)
        if self._running_pid != os.getpid():
            self._running_pid = os.getpid()
            _touch(self._running_file())
            # Unlike `atexit`, this also runs in a child of `multiprocessing`, and before it ends the workers.
            util.Finalize(None, self._at_exit, exitpriority=100)

    def between_batches(self) -> None:
        is_wanted = self.plan.is_asked(STOP) or (self.plan.is_asked(FINISH) and not files_being_written())
        main = threading.main_thread()
        # Another thread's end would pass for the end of an epoch. A `finally` may iterate a loader.
        if (
            is_wanted
            and threading.current_thread() is main
            and main.is_alive()
            and not self._is_cleaning_up()
        ):
            self._begin_to_stop()
            raise Stopped(128 + signal.SIGINT)

    def _is_cleaning_up(self) -> bool:
        """Whether the program is unwinding after a stop.

        A bare `except` that takes the stop for an epoch's end, and starts the loader again, does not count.
        """
        trace = sys.exc_info()[2]
        if not self._has_stopped or trace is None:
            return False
        handling = trace.tb_frame
        return not _swallows_errors(handling.f_code.co_filename, handling.f_lineno)

    def _begin_to_stop(self) -> None:
        self._has_stopped = True
        self.plan.emit("stopping")
        if not self._has_hung:
            # torch gives a worker this long to end, and then terminates it.
            sys.modules["torch.utils.data._utils"].MP_STATUS_CHECK_INTERVAL = PATIENCE_SECONDS  # type: ignore[attr-defined]

    def _follow_requests(self) -> None:
        while not self.plan.is_asked(STOP):
            if self.plan.is_asked(FINISH) and (files_being_written() or self._is_busy()):
                self._hold()
            if not os.path.isdir(self.plan.folder):
                return
            time.sleep(_POLL_SECONDS)
        self._has_hung = self._is_hanging()
        patience_ends = time.time() + PATIENCE_SECONDS
        is_interrupted = False
        while os.path.isdir(self.plan.folder):
            if self._is_busy() and time.time() < patience_ends:
                self._hold()
            elif not is_interrupted and self._may_interrupt():
                is_interrupted = True
                self._interrupt()
            time.sleep(_POLL_SECONDS)

    def _may_interrupt(self) -> bool:
        # An interrupted launcher would pass it on to a rank that is saving.
        return (self._has_hung or self.plan.is_asked(INTERRUPT)) and not is_held(self.plan.folder)

    def _is_busy(self) -> bool:
        awaits_workers = self._has_stopped and not self._has_hung and bool(self._live_workers())
        return awaits_workers or self._is_writing_anew()

    def _is_writing_anew(self) -> bool:
        return bool(files_being_written() - self._long_open)

    def _live_workers(self) -> list[Any]:
        with contextlib.suppress(RuntimeError, ValueError, OSError):
            workers = [worker for iterator in list(self._iterators) for worker in iterator._workers]
            # By its sentinel: `is_alive` would reap it behind the main thread's back.
            return [worker for worker in workers if not connection.wait([worker.sentinel], 0)]
        return []

    def _hold(self) -> None:
        hold(self.plan.folder)

    def _interrupt(self) -> None:
        main = threading.main_thread()
        if not main.is_alive():
            return
        self.plan.emit("interrupted")
        self._begin_to_stop()
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGINT)
        else:
            signal.pthread_kill(main.ident or 0, signal.SIGINT)

    def _running_file(self) -> str:
        return os.path.join(self.plan.folder, f"{os.getpid()}{_RUNNING_SUFFIX}")

    def _at_exit(self) -> None:
        if self._has_stopped and not self._has_hung:
            self._let_workers_finish()
            self._let_savers_finish()
        with contextlib.suppress(OSError):
            os.remove(self._running_file())
            if self._has_stopped:
                self._await_peers()

    def _let_workers_finish(self) -> None:
        """At exit torch leaves its workers to be terminated, even in the middle of a sample."""
        iterators = [iterator for iterator in self._iterators if not iterator._shutdown]
        for iterator in iterators:
            iterator._workers_done_event.set()
            for queue in iterator._index_queues:
                queue.put(None)
        end = time.time() + PATIENCE_SECONDS
        for worker in (worker for iterator in iterators for worker in iterator._workers):
            worker.join(max(0.0, end - time.time()))

    def _let_savers_finish(self) -> None:
        """A daemon thread or process, which the program would have joined, dies with it."""
        end = time.time() + PATIENCE_SECONDS
        while time.time() < end:
            has_threads = any(thread.name != "dllint" for thread in threading.enumerate()[1:])
            is_saving = files_being_written(time.time() - QUIET_SECONDS) or self._is_writing_anew()
            if has_threads and is_saving:
                self._hold()
            elif not (active_children() and is_held(self.plan.folder)):
                return
            time.sleep(_POLL_SECONDS)

    def _await_peers(self) -> None:
        """A launcher such as torchrun ends all ranks when one exits, and another may be saving."""
        if "LOCAL_RANK" not in os.environ and parent_process() is None:
            return
        end = time.time() + _PEER_SECONDS
        while any(name.endswith(_RUNNING_SUFFIX) for name in os.listdir(self.plan.folder)):
            if time.time() > end and not is_held(self.plan.folder):
                return
            time.sleep(_POLL_SECONDS)


def _swallows_errors(file: str, line: int) -> bool:
    """Whether the line is in a bare `except`, or one of `BaseException`, that raises nothing."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return False
    clauses = [node for node in ast.walk(tree) if isinstance(node, ast.ExceptHandler)]
    clauses = [node for node in clauses if node.type is None or "BaseException" in ast.unparse(node.type)]
    return any(
        clause.lineno <= line <= (clause.end_lineno or 0)
        and not any(isinstance(part, ast.Raise) for part in ast.walk(clause))
        for clause in clauses
    )


def hold(folder: str) -> None:
    _touch(os.path.join(folder, HOLD))


def _touch(path: str) -> None:
    with contextlib.suppress(OSError):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT))
        os.utime(path)


def files_being_written(since: float = _STARTED) -> set[tuple[int, int]]:
    """Returns the files that this process has changed and still has open, but for its output and logs."""
    files, outputs = set(), set()
    for number in _descriptors():
        with contextlib.suppress(OSError):
            status = os.fstat(number)
            has_changed = stat.S_ISREG(status.st_mode) and status.st_nlink and status.st_mtime >= since
            if number <= 2:
                outputs.add((status.st_dev, status.st_ino))
            elif has_changed and _may_overwrite(number):
                files.add((status.st_dev, status.st_ino))
    return files - outputs


def _descriptors() -> Iterable[int]:
    if sys.platform != "win32" and os.path.isdir("/dev/fd"):
        return map(int, os.listdir("/dev/fd"))
    return range(_MAX_WINDOWS_DESCRIPTORS)


def _may_overwrite(number: int) -> bool:
    if sys.platform == "win32":
        # It does not tell how a file was opened.
        return True
    import fcntl

    flags = fcntl.fcntl(number, fcntl.F_GETFL)
    return flags & os.O_ACCMODE != os.O_RDONLY and not flags & os.O_APPEND
