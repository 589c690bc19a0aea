"""Runs an experiment in a forked copy of the program, which is then thrown away."""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from ..failures import failure_of
from ..plan import NotTried, OutOfTime, ProbePlan
from ..tools import random_state_kept
from . import detaching, trial_confinement

T = TypeVar("T")

NO_COPY = "its experiment needs a forked copy of the program, which dllint makes only on Linux"
_POLL_SECONDS = 0.005
# Past the deadline, a trial in the copy needs a moment to say where its worker hangs.
_LAST_WORDS_SECONDS = 1.5
_CLEANING_SECONDS = 1.0
# For what may be waiting on the program, which stands still meanwhile.
SHORT_WAIT_SECONDS = 5.0
_IDLE_SHARE = 0.01

_is_copy = False
_last_sign_of_life = 0.0


class ExperimentFailed(Exception):
    pass


def can_copy() -> bool:
    """Windows has no fork, and the system libraries of macOS do not survive one."""
    return sys.platform == "linux" and hasattr(os, "fork")


def is_copy() -> bool:
    return _is_copy


def is_disposable(plan: ProbePlan) -> bool:
    """Whether this process is not the user's program, so that an experiment may change it."""
    return _is_copy or plan.is_slice


def harmlessly(plan: ProbePlan, action: Callable[[], T]) -> T:
    """Runs the action here if this process is disposable, and else in a copy."""
    return action() if is_disposable(plan) else apart(plan, action)


def collect_garbage(plan: ProbePlan) -> None:
    """Frees the cycles of a trial in the program itself, which would keep the loader's files open."""
    if not can_copy() and not plan.is_slice:
        gc.collect()


def apart(plan: ProbePlan, action: Callable[[], T]) -> T:
    """Runs the action in a new copy, so that later ones see nothing of it either. Its result must pickle."""
    if plan.is_slice and not (hasattr(os, "fork") and not sys.modules["torch"].cuda.is_initialized()):
        with random_state_kept():
            return action()
    if not plan.is_slice and not can_copy():
        raise NotTried(NO_COPY)
    descriptor, answer = tempfile.mkstemp(prefix="answer", dir=plan.folder)
    os.close(descriptor)
    with warnings.catch_warnings():
        # Python warns against a fork beside threads. A deadlock would end at the time limit.
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
    if pid == 0:
        try:
            _answer(plan, action, answer)
        finally:
            os._exit(0)
    _await(plan, pid)
    try:
        with open(answer, "rb") as stream:
            result, error = pickle.load(stream)
    except EOFError:
        raise ExperimentFailed("the death of its process") from None
    finally:
        os.remove(answer)
    if error is not None:
        # A new one: this frame holds the other, and the cycle would keep the program's loader alive.
        raise type(error)(*error.args)
    value: T = result
    return value


def _answer(plan: ProbePlan, action: Callable[[], object], file: str) -> None:
    try:
        _become_copy(plan, file)
        _end_with(file, action(), None)
    except (NotTried, ExperimentFailed) as error:
        _end_with(file, None, error)
    except BaseException as error:
        failure = failure_of(error)
        doubt = "" if plan.is_slice else trial_confinement.doubt_about(failure)
        _end_with(file, None, NotTried(doubt) if doubt else ExperimentFailed(str(failure)))


def _end_with(file: str, result: object, error: Exception | None) -> None:
    answer = pickle.dumps((result, error))
    with open(file, "wb") as stream:
        stream.write(answer)
    os._exit(0)


def show_life() -> None:
    """Keeps a copy that waits for a worker of its own from being taken for idle."""
    global _last_sign_of_life
    _last_sign_of_life = time.monotonic()


def _give_up_when_idle(file: str) -> None:
    """A copy has none of the program's threads, and a sampler that one of them feeds would wait for ever."""
    while True:
        since, used = time.monotonic(), time.process_time()
        time.sleep(SHORT_WAIT_SECONDS)
        if time.process_time() - used < SHORT_WAIT_SECONDS * _IDLE_SHARE and _last_sign_of_life < since:
            _end_with(file, None, NotTried("it waits for something, perhaps a thread of the program"))


def _become_copy(plan: ProbePlan, file: str) -> None:
    global _is_copy
    os.setpgid(0, 0)
    # The program's garbage may have finalizers, such as a temporary folder's.
    gc.freeze()
    sys.settrace(None)
    threading.settrace(None)
    sys.setprofile(None)
    # The program's pool of threads does not survive a fork.
    sys.modules["torch"].set_num_threads(1)
    # In case the program is killed.
    signal.signal(signal.SIGALRM, lambda number, frame: os.killpg(0, signal.SIGKILL))
    signal.alarm(int(max(plan.time_left(), 0) + _LAST_WORDS_SECONDS) + 3)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if plan.is_slice:
        return
    if not _is_copy:
        _part_from_the_program(plan)
        _is_copy = True
    threading.Thread(target=_give_up_when_idle, args=(file,), daemon=True).start()


def _part_from_the_program(plan: ProbePlan) -> None:
    try:
        detaching.detach()
    except OSError as error:
        raise NotTried(f"a copy of the program cannot be parted from it: {error}") from None
    _forget_helpers()
    trial_confinement.enter(plan.scratch)


def _forget_helpers() -> None:
    """The program's children are not the copy's, and the pipes to them are cut."""
    from multiprocessing import forkserver, resource_tracker

    helpers: Any = resource_tracker._resource_tracker, forkserver._forkserver
    for helper in helpers:
        helper.__init__()
    # It would import the script before it is confined.
    forkserver.set_forkserver_preload([])
    multiprocessing.process._children.clear()  # type: ignore[attr-defined]
    # The other strategy would talk to the program's manager of shared memory.
    sys.modules["torch"].multiprocessing.set_sharing_strategy("file_descriptor")
    if managers := sys.modules.get("multiprocessing.managers"):
        for connections, _ in managers.BaseProxy._address_to_local.values():
            vars(connections).clear()


def _await(plan: ProbePlan, pid: int) -> None:
    has_ended = False
    try:
        while not (has_ended := _reap(pid, os.WNOHANG)):
            if plan.time_left() <= -_LAST_WORDS_SECONDS or plan.is_abandoned():
                raise OutOfTime("its experiment had not ended at the time limit")
            show_life()
            time.sleep(_POLL_SECONDS)
    finally:
        if not has_ended:
            os.kill(pid, signal.SIGKILL)
            _reap(pid, 0)
        _end_group(pid)


def _reap(pid: int, options: int) -> bool:
    try:
        return os.waitpid(pid, options)[0] == pid
    except ChildProcessError:
        # The program ignores SIGCHLD, or has a handler that reaps.
        return True


def _end_group(leader: int) -> None:
    """The resource tracker ignores SIGTERM. It removes the others' semaphores, and then ends."""
    end = time.monotonic() + _CLEANING_SECONDS
    with contextlib.suppress(ProcessLookupError, PermissionError):
        while time.monotonic() < end:
            os.killpg(leader, signal.SIGTERM)
            time.sleep(_POLL_SECONDS)
        os.killpg(leader, signal.SIGKILL)
