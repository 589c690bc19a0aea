"""Does work for each file, in other processes where there is enough to repay starting them."""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from dllint.syntax.limits import on_deep_stack

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

State = TypeVar("State")
Detail = TypeVar("Detail")
T = TypeVar("T")

# Each process parses shared base classes again, so more than this gains little.
_MAX_PROCESSES = 12
# Windows cannot wait for more pipes at once.
_MAX_PIPES_ON_WINDOWS = 61


class Pool(Generic[State]):
    """Each process has a state of its own, and goes on with the files that it has already read.

    Each has its own pipe too: one that dies on a shared queue can block all the others.
    """

    def __init__(self, state: State, remake: Callable[[], State | None], jobs: int) -> None:
        """A forked process inherits `state`. A spawned one calls `remake`, and ends if that gives None."""
        self._state = state
        self._remake = remake
        self._jobs = jobs
        self._notices: list[Callable[[State], None]] = []
        self._children: list[tuple[BaseProcess, Connection]] = []
        # The pipes of those that are alive, each with how many of the notices it has had.
        self._told: dict[Connection, int] = {}
        self._homes: dict[str, Connection] = {}

    def tell(self, notice: Callable[[State], None]) -> None:
        """Changes the state of every process, present or future."""
        notice(self._state)
        self._notices.append(notice)

    def each(
        self, work: Callable[[State, str, Detail], T], tasks: Mapping[str, Detail], least: int
    ) -> Iterator[tuple[str, T]]:
        """Yields each file's result, in any order. It takes `least` files to repay a process."""
        left = dict(tasks)
        if (wanted := _process_count(self._jobs, len(tasks), least)) > 1:
            self._start(wanted - len(self._children))
        if self._told and tasks:
            for path, result in self._in_processes(work, tasks, least):
                del left[path]
                yield path, result
        # All of them without a pool; with one, those that a killed process left.
        waiting = list(left.items())
        for start in range(0, len(waiting), least):
            yield from on_deep_stack(partial(_done, self._state, work, waiting[start : start + least]))

    def close(self) -> None:
        """Ends the processes. Later work starts new ones."""
        for child, _ in self._children:
            child.kill()
        for child, pipe in self._children:
            child.join()
            pipe.close()
        self._children, self._told, self._homes = [], {}, {}

    def _in_processes(
        self, work: Callable[[State, str, Detail], T], tasks: Mapping[str, Detail], least: int
    ) -> Iterator[tuple[str, T]]:
        from multiprocessing.connection import wait

        pipes = list(self._told)
        shares: dict[Connection, deque[str]] = {pipe: deque() for pipe in pipes}
        for position, path in enumerate(tasks):
            # Neighbouring files use the same definitions, so each process keeps to its own stretch.
            home = self._homes.get(path)
            shares[home if home in shares else pipes[position * len(pipes) // len(tasks)]].append(path)

        def hand_over(pipe: Connection) -> bool:
            paths = _taken(shares[pipe], max(shares.values(), key=len), least)
            if paths:
                self._homes.update(dict.fromkeys(paths, pipe))
                notices, self._told[pipe] = self._notices[self._told[pipe] :], len(self._notices)
                # A dead process is noticed when its answer is awaited.
                with suppress(OSError):
                    pipe.send((notices, work, [(path, tasks[path]) for path in paths]))
            return bool(paths)

        busy = list(filter(hand_over, sorted(pipes, key=lambda pipe: not shares[pipe])))
        while busy:
            pipe: Any = wait(busy)[0]
            busy.remove(pipe)
            try:
                results = pipe.recv()
            except (EOFError, OSError):
                del self._told[pipe]
                continue
            if hand_over(pipe):
                busy.append(pipe)
            yield from results

    def _start(self, count: int) -> None:
        """Starts this many processes, or as many as the system allows."""
        import multiprocessing

        if count <= 0 or multiprocessing.current_process().daemon:
            return
        can_fork = _can_fork()
        if not can_fork and sys.platform != "win32":
            from multiprocessing import resource_tracker

            # Starting it unblocks Ctrl-C, so that must not happen together with the first process.
            with suppress(OSError):
                resource_tracker.ensure_running()
        context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
        with _interrupts_held(), suppress(OSError):
            for _ in range(count):
                ours, theirs = context.Pipe()
                inherited = [*(pipe for _, pipe in self._children), ours]
                arguments = (
                    (theirs, lambda: self._state, inherited) if can_fork else (theirs, self._remake, [])
                )
                child = context.Process(target=_serve, args=arguments, daemon=True)
                with theirs:
                    child.start()
                self._children.append((child, ours))
                self._told[ours] = len(self._notices) if can_fork else 0


def _taken(own: deque[str], largest: deque[str], most: int) -> list[str]:
    """Takes the next of a process's own files, or else the last of the largest share."""
    count = min(most, -(-len(own or largest) // 8))
    return [own.popleft() for _ in range(count)] if own else [largest.pop() for _ in range(count)]


def _done(
    state: State, work: Callable[[State, str, Detail], T], tasks: Sequence[tuple[str, Detail]]
) -> list[tuple[str, T]]:
    return [(path, work(state, path, detail)) for path, detail in tasks]


def _serve(pipe: Connection, start: Callable[[], Any], inherited: list[Connection]) -> None:
    """A pool process. It ends when its pipe closes, so it cannot outlive a parent that is killed."""
    # The parent alone answers Ctrl-C, and ends the others.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()
    for parents_end in inherited:
        parents_end.close()

    def serve() -> None:
        state = start()
        while state is not None:
            notices, work, tasks = pipe.recv()
            for notice in notices:
                notice(state)
            pipe.send(_done(state, work, tasks))

    # The parent runs whatever is left undone, and so meets any error itself.
    with suppress(Exception):
        on_deep_stack(serve)


def _process_count(jobs: int, files: int, least: int) -> int:
    if jobs == 0:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        jobs = min(cores, _MAX_PROCESSES, files // least)
    if sys.platform == "win32":
        jobs = min(jobs, _MAX_PIPES_ON_WINDOWS)
    return min(jobs, files)


def _can_fork() -> bool:
    return sys.platform == "linux" and threading.active_count() == 1


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Makes Ctrl-C wait: it would leave a process half started, or reach one before it is ignored."""
    with ExitStack() as undo:
        # Another thread may receive the signal, and Python would still raise it in the main one.
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT):
            held = undo.enter_context(ExitStack())
            handler = signal.signal(
                signal.SIGINT, lambda *_: held.callback(signal.raise_signal, signal.SIGINT)
            )
            undo.callback(signal.signal, signal.SIGINT, handler)
        # A new process inherits the mask.
        if sys.platform != "win32":
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
