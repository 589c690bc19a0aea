"""Stops the user's program in the gentlest way that works: between two batches, or else by an interrupt."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Callable

from dllint.verify.events import ProbedRun
from dllint.verify.probe.plan import ABANDON, FINISH, INTERRUPT, STOP, is_held
from dllint.verify.probe.stopping import PATIENCE_SECONDS, QUIET_SECONDS, hold
from dllint.verify.running.processes import ProcessTree

# For how long each step is given to work. It starts afresh for as long as the program is writing a file.
GRACE_SECONDS = 10.0
_POLL_SECONDS = 0.1


class Stopping:
    """Stops one run. Each method returns when the program has ended, or when only killing it is left."""

    def __init__(
        self, run: ProbedRun, folder: str, processes: ProcessTree, follow: Callable[[], bool]
    ) -> None:
        """`follow` takes in the program's news, and says whether it is in the middle of an experiment."""
        self._run, self._folder, self._processes, self._follow = run, folder, processes, follow
        self._patience_ends = 0.0

    def after_the_verdicts(self, deadline: float) -> None:
        """There is no hurry, so a file that is being written may take until the time limit."""
        self._ask(FINISH)
        if self._ends(patient_until=deadline):
            return
        if time.time() > deadline:
            self.at_the_next_batch()
        else:
            self._by_an_interrupt()

    def at_the_next_batch(self) -> None:
        self._ask(STOP)
        if not self._ends():
            self._by_an_interrupt()

    def what_is_left(self) -> None:
        """A process that the program has left running may be saving or uploading its results."""
        if self._ends():
            return
        if self._is_watched():
            self.at_the_next_batch()
        else:
            self._by_an_interrupt()

    def after_ctrl_c(self) -> None:
        """Each further Ctrl-C ends the wait for one step."""
        self._ask(ABANDON)
        try:
            self.at_the_next_batch()
        except KeyboardInterrupt:
            with contextlib.suppress(KeyboardInterrupt):
                self._by_an_interrupt()

    def _by_an_interrupt(self) -> None:
        """The probe picks the moment in its own processes. A shell or a `tee` must outlive those."""
        self._ask(STOP)
        self._ask(INTERRUPT)
        if self._is_watched() and not self._waits_until(lambda: not self._is_watched()):
            return
        # What only waited for them ends by itself.
        if (
            not self._waits_until(lambda: not self._processes.alive(), seconds=1)
            and self._processes.interrupt()
        ):
            self._run.force = "interrupted"
        self._ends()

    def _is_watched(self) -> bool:
        return any(process.pid in self._watched() for process in self._processes.alive())

    def _watched(self) -> set[int]:
        return {event["pid"] for event in self._run.all("watching")}

    def _hold_for_the_unwatched(self) -> None:
        """The probe sees only its own process's files, and not those of a child that saves or uploads."""
        now, scratch = time.time(), os.path.dirname(self._folder)
        if now < self._patience_ends and self._processes.is_writing(
            now - QUIET_SECONDS, self._watched(), scratch
        ):
            hold(self._folder)

    def _ask(self, request: str) -> None:
        path = os.path.join(self._folder, request)
        if request in (FINISH, STOP) and not os.path.exists(path):
            self._patience_ends = time.time() + PATIENCE_SECONDS
        self._hold_for_the_unwatched()
        with open(path, "w"):
            pass

    def _ends(self, patient_until: float = math.inf) -> bool:
        return self._waits_until(lambda: not self._processes.alive(), patient_until=patient_until)

    def _waits_until(
        self,
        has_happened: Callable[[], bool],
        seconds: float = GRACE_SECONDS,
        patient_until: float = math.inf,
    ) -> bool:
        """Returns whether it happened in time. A hold prolongs the wait, and whoever holds limits that."""
        end = time.time() + seconds
        while not has_happened():
            self._hold_for_the_unwatched()
            is_experimenting = self._follow() and patient_until < math.inf
            if is_experimenting or is_held(self._folder):
                end = max(end, min(time.time() + seconds, patient_until))
            if time.time() > end:
                return False
            time.sleep(_POLL_SECONDS)
        return True
