"""LDR108, LDR109 and LDR504: faults of forked workers, and of signals."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
import signal
import stat
import sys
import time
from types import FrameType
from typing import Any

from .. import sites
from ..gpu import is_simulated
from ..isolation import copies, detaching
from ..plan import NotTried
from ..tools import weakly
from ..trials.outcomes import CONTEXT_ATTRIBUTE, dataloader_module, fetch_without_workers, loader_with
from ..trials.trial import Trial
from .experiment import Experiment

_BATCHES_READ = 64
_LOOKS = 20
_LOOK_SECONDS = 0.05


def _can_fork(experiment: Experiment) -> bool:
    return copies.can_copy() or (experiment.plan.is_slice and hasattr(os, "fork"))


class _ForkExperiment(Experiment):
    def can_test(self, loader: Any) -> bool:
        if not self.flags(loader) or self.lacks_workers(loader):
            return False
        if not _can_fork(self):
            self.doubt("this needs forked workers; verify it on Linux", final=True)
        elif self.prediction.detail.get("method") == "forkserver":
            self.doubt("there is no experiment for a file that the fork server opens", final=True)
        elif sites.chosen_method(loader) == "forkserver" and self.prediction.code == "LDR108":
            self.doubt("this run uses a fork server, for whose files there is no experiment")
        elif sites.chosen_method(loader) not in (None, "fork"):
            self.passed(loader, f"the program chooses {sites.chosen_method(loader)}, so no worker is forked")
        else:
            return True
        return False


class SharedOffset(_ForkExperiment):
    """The race is no dependable test, but a worker that moves the parent's offset is."""

    def begin(self) -> None:
        self._before: dict[int, tuple[int, int]] = {}
        self._opened: dict[int, tuple[int, int]] = {}
        self.watch(self.prediction.place, before=self._note_before, after=self._note_after)

    def _note_before(self, frame: FrameType) -> None:
        self._before = _open_files()

    def _note_after(self, frame: FrameType) -> None:
        self._opened.update(_open_files().items() - self._before.items())

    def loader_starts(self, loader: Any) -> None:
        if not self.can_test(loader):
            return
        shared = [number for number, _ in self._opened.items() & _open_files().items()]
        if not shared:
            self.passed(loader, "no file from this line is open when the workers are forked", may_end=False)
            return
        moved, failure = self._moves(loader, shared, None)
        if moved is None and failure is None:
            self.passed(loader, "a forked worker read its batches and left the parent's file offset alone")
        elif moved is None:
            self.doubt(f"the forked worker failed before it moved the offset: {failure}")
        elif self._moves(loader, shared, functools.partial(_reopen, shared))[0] is None:
            self.explain(loader)
            self.confirm(
                f"under fork, a worker's reads moved the parent's file offset from {moved[0]} to {moved[1]}",
                "when the worker opens the file for itself, the offset stays",
            )
        else:
            self.doubt("the offset moved, but also when the worker had opened the file for itself")

    def _moves(self, loader: Any, shared: list[int], in_worker: Any) -> tuple[tuple[int, int] | None, Any]:
        def action() -> tuple[tuple[int, int] | None, Any]:
            before = [os.lseek(number, 0, os.SEEK_CUR) for number in shared]
            outcome = Trial(self.plan, loader, "fork", batches=_BATCHES_READ, in_worker=in_worker).run()
            after = [os.lseek(number, 0, os.SEEK_CUR) for number in shared]
            for number, offset in zip(shared, before):
                os.lseek(number, offset, os.SEEK_SET)
            moved = next((pair for pair in zip(before, after) if pair[0] != pair[1]), None)
            return moved, None if moved else outcome.decided().failure

        return copies.harmlessly(self.plan, action)


def _open_files() -> dict[int, tuple[int, int]]:
    if not os.path.isdir("/dev/fd"):
        return {}
    found = {}
    for name in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):
            status = os.fstat(int(name))
            if stat.S_ISREG(status.st_mode):
                found[int(name)] = (status.st_dev, status.st_ino)
    return found


def _reopen(numbers: list[int]) -> None:
    for number in numbers:
        own = detaching.reopened(number)
        os.dup2(own, number)
        os.close(own)


class CudaInWorker(_ForkExperiment):
    def loader_starts(self, loader: Any) -> None:
        if not self.can_test(loader):
            return
        self.simulated = is_simulated()
        if self.plan.is_slice:
            # A slice leaves out the model, which is where a program first uses the GPU.
            sys.modules["torch"].cuda.is_available()
        outcome = Trial(self.plan, loader, "fork").run()
        failure = outcome.failure
        if "forked subprocess" not in outcome.not_tried:
            outcome.decided()
        if failure is None:
            self.passed(loader, "a forked worker gave its batches", may_end=False)
            return
        self.explain(loader)
        failure = failure.unwrapped(lambda link: "forked subprocess" in link.message)
        traced = any(
            self.prediction.place.statement_holds(frame.file, frame.line) for frame in failure.frames
        )
        if not traced or "forked subprocess" not in failure.message:
            self.doubt(f"a forked worker failed, but not as predicted: {failure}")
        else:
            when = "once the main process had asked for the GPU, " if self.plan.is_slice else ""
            self._control(loader, f"{when}a forked worker raised {failure}")

    def _control(self, loader: Any, evidence: str) -> None:
        try:
            control = fetch_without_workers(self.plan, loader)
        except NotTried as reason:
            self.confirm_unchecked(evidence, reason)
            return
        if control.failure is None:
            self.confirm(evidence, "without workers the loader gives its batches")
        else:
            self.doubt(f"{evidence}\nbut without workers it fails too: {control}")


class UnnoticedDeath(Experiment):
    def begin(self) -> None:
        self._loader = weakly(None)
        self.cause = self.watch(self.prediction.place, after=lambda frame: self._test())

    def loader_starts(self, loader: Any) -> None:
        if loader.num_workers:
            self._loader = weakly(loader)
            if self.cause.ran:
                self._test()

    def _test(self) -> None:
        if self._loader() is None:
            return
        if not _can_fork(self):
            self.doubt("this test has to fork the program, which it cannot do here", final=True)
        elif self.apart(lambda: self._death_is_noticed(reset=False)):
            self.refute("with this handler in place, the loader noticed a killed worker")
        elif self.apart(lambda: self._death_is_noticed(reset=True)):
            self.confirm(
                f"with this handler in place, torch looked {_LOOKS} times and took a killed worker for alive",
                "with SIGCHLD at its default, the loader raises as soon as it looks",
            )
        else:
            self.doubt("the loader missed a killed worker, but also with SIGCHLD at its default")

    def _death_is_noticed(self, reset: bool) -> bool:
        if reset:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        context = {CONTEXT_ATTRIBUTE: multiprocessing.get_context("fork")}
        copy = loader_with(self._loader(), num_workers=1, batch_sampler=[], worker_init_fn=None, **context)
        iterator = dataloader_module()._MultiProcessingDataLoaderIter(copy)
        try:
            os.kill(iterator._workers[0].pid, signal.SIGKILL)
            time.sleep(_LOOK_SECONDS * 4)
            for _ in range(_LOOKS):
                iterator._try_get_data(_LOOK_SECONDS)
        except RuntimeError:
            return True
        finally:
            iterator._shutdown = True
        return False
