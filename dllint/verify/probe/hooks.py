"""Hooks into `DataLoader`, and passes what happens there to the experiments."""

from __future__ import annotations

import contextlib
import functools
import inspect
import multiprocessing
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import sites
from .experiments.experiment import Experiment
from .experiments.starting import Unsendable, examine
from .failures import Failure, failure_of
from .graph import composition
from .imports import untraced
from .isolation import copies
from .plan import FINISH, STOP, ProbePlan, is_users
from .recording.recorder import Recorder
from .reporting import discoveries, inventory
from .stopping import Stopper
from .tools import patched, weakly
from .trials.outcomes import TrialOutcome, dataloader_module, loader_with
from .trials.trial import HANG_SECONDS

# A program may build a loader for each of thousands of files.
_MAX_LIKE_TRIALS = 4
_PASS = "_dllint_pass"
_TRIAL = "_dllint_trial"


class _Test(NamedTuple):
    dataset: Callable[[], Any]
    serial: str | None
    outcome: TrialOutcome | None


@dataclass
class _Pass:
    """One of the program's own passes over a loader."""

    loader: Any
    # Whether its first batches are still to be reported.
    is_evidence: bool
    batches: int = 0


class Hooks:
    def __init__(self, plan: ProbePlan, experiments: list[Experiment]) -> None:
        self.plan, self.experiments = plan, experiments
        self.last_started = weakly(None)
        # A slice is dllint's own, and is simply killed.
        self._stopper = None if plan.is_slice else Stopper(plan, self._report_hang)
        self._waiting: tuple[Any, float] | None = None
        self._experimenting = False
        self._script: str | None = None
        # By their place and the classes and functions that they are made of.
        self._tested: dict[tuple[Any, ...], list[_Test]] = {}
        self.recorder = Recorder(plan, self._is_the_program)

    def _is_the_program(self) -> bool:
        return self.plan.observe and not self._experimenting and not copies.is_copy()

    def install(self) -> None:
        module = dataloader_module()
        self._class = module.DataLoader
        self._wrap(module.DataLoader, "__init__", self._build)
        self._wrap(module.DataLoader, "__iter__", self._start)
        self._wrap(module._BaseDataLoaderIter, "__next__", self._next)
        if not self.plan.is_slice:
            module.DataLoader.__del__ = lambda loader: self._drop(loader)
        if self.plan.observe:
            self.recorder.install()
        if self.plan.batches:
            self._wrap(module.DataLoader, "__len__", self._length)
        self.plan.emit("torch")
        if self._stopper is not None and not is_child():
            self._stopper.watch()

    def _wrap(self, cls: type, name: str, hook: Any) -> None:
        original = getattr(cls, name)

        @functools.wraps(original)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            if self._experimenting or in_worker():
                return original(*arguments, **keywords)
            return hook(original, *arguments, **keywords)

        setattr(cls, name, wrapper)

    def tell(self, event: str, *arguments: Any) -> None:
        before, self._experimenting = self._experimenting, True
        try:
            for experiment in self.experiments:
                experiment.shield(getattr(experiment, event), *arguments)
        finally:
            self._experimenting = before

    def _build(self, original: Any, loader: Any, /, *arguments: Any, **keywords: Any) -> None:
        names = list(inspect.signature(original).parameters)[1:]
        named = {**dict(zip(names, arguments)), **keywords}
        try:
            original(loader, *arguments, **keywords)
        except Exception as error:
            self.tell("loader_rejected", self._class, named, failure_of(error))
            raise
        if self.plan.simulate and not sys.modules["torch"].cuda.is_initialized():
            loader.pin_memory = False
        self._script = vars(sys.modules["__main__"]).get("__file__", self._script)
        model = sites.note_built(loader, by_library=not is_users(sys._getframe(2).f_code.co_filename))
        inventory.note_built(self.plan, loader, model)
        self.tell("loader_built", loader, named)

    def _length(self, original: Any, loader: Any) -> int:
        """Caps a loader's length.

        A framework validates at the last batch, and plans a schedule for that many.
        """
        return int(min(original(loader), self.plan.batches or sys.maxsize))

    def _start(self, original: Any, loader: Any) -> Any:
        if self._stopper is not None:
            self._stopper.between_batches()
        sites.note_start(loader)
        self.last_started = weakly(loader)
        is_first = sites.starts_of(loader) == 1
        with self.plan.busy():
            if is_first:
                inventory.note_started(self.plan, loader)
            self.tell("loader_starts", loader)
            if is_first or self._expected(loader):
                self._examine(loader)
        iterator = original(loader)
        with contextlib.suppress(AttributeError):
            # With persistent workers the loader holds the iterator, and a cycle would keep them running.
            held = loader_with(loader) if loader.persistent_workers else loader
            setattr(iterator, _PASS, _Pass(held, is_first and loader.num_workers > 0))
        if self._stopper is not None:
            self._stopper.loader_started(iterator)
        if self._is_the_program():
            self.recorder.pass_starts(loader, iterator)
        return iterator

    def _pickling_experiments(self) -> list[Unsendable]:
        return [experiment for experiment in self.experiments if isinstance(experiment, Unsendable)]

    def _expected(self, loader: Any) -> bool:
        """Whether a flagged line has run since the loader was tested, as a lazy handle's may."""
        is_flagged = any(
            not experiment.settled and experiment.flags(loader) for experiment in self._pickling_experiments()
        )
        return is_flagged and self._test_of(loader, self._tested.get(self._key(loader), [])) is None

    def _key(self, loader: Any) -> tuple[Any, ...]:
        ran = tuple(experiment.cause.ran for experiment in self._pickling_experiments())
        return sites.site_of(loader), composition(loader), loader.num_workers > 0, ran

    def _test_of(self, loader: Any, tests: list[_Test]) -> _Test | None:
        """A loader that is built again for each epoch, round the same dataset, is the same loader."""
        return next((test for test in tests if test.dataset() is loader.dataset), None)

    def _drop(self, loader: Any, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        """Is the loader's `__del__`. Late in Python's exit, this module's globals are gone."""
        if not is_finalizing():
            self.try_if_idle(loader)

    def try_if_idle(self, loader: Any) -> None:
        """Tries a loader that was never started, as the program drops it or ends."""
        if self._experimenting or sites.starts_of(loader) or not inventory.was_built_here(loader):
            return
        is_over = self.plan.is_asked(FINISH) or self.plan.is_asked(STOP)
        if not self.plan.is_slice and (self.plan.lend_worker or loader.num_workers) and not is_over:
            sites.note_idle(loader)
            # Python takes the script's `__file__` away as it ends, and a worker finds the script by it.
            with self.plan.busy(), patched(sys.modules["__main__"], "__file__", self._script):
                inventory.note_started(self.plan, loader, is_idle=True)
                self._examine(loader)

    def _examine(self, loader: Any) -> None:
        if loader.num_workers <= 0:
            for experiment in self._pickling_experiments():
                experiment.shield(experiment.lacks_workers, loader)
            if not self.plan.lend_worker:
                return
        tests = self._tested.setdefault(self._key(loader), [])
        test = self._test_of(loader, tests)
        if test is None and len(tests) >= _MAX_LIKE_TRIALS:
            inventory.note_untried(self.plan, loader, f"{len(tests)} like it from this line have been tried")
            return
        if test is None:
            test = _Test(weakly(loader.dataset), inventory.serial_of(loader), self._try(loader))
            tests.append(test)
        inventory.note_alike(self.plan, loader, test.serial)
        trial = _result_of(test.outcome)
        vars(loader)[_TRIAL] = trial
        if self.plan.is_slice and trial == "unstarted":
            # The failure is on record, and the slice has nothing more to show.
            sys.exit(0)

    def _try(self, loader: Any) -> TrialOutcome | None:
        self._experimenting = True
        try:
            with untraced():
                return examine(self.plan, loader, self._pickling_experiments(), sites.is_explained(loader))
        except Exception as error:
            self.plan.emit("trouble", detail=f"testing a loader failed with {failure_of(error)}")
            return None
        finally:
            copies.collect_garbage(self.plan)
            self._experimenting = False

    def note_late_failure(self, loader: Any, failure: Failure) -> None:
        is_foreseen = vars(loader).get(_TRIAL) == "unstarted" and sites.own_method(loader) != "fork"
        if not sites.is_explained(loader) and not is_foreseen:
            discoveries.late_failure(self.plan, loader, failure)

    def _next(self, original: Any, iterator: Any) -> Any:
        own = getattr(iterator, _PASS, None)
        if own is None:
            return original(iterator)
        if self._stopper is not None:
            self._stopper.between_batches()
        loader = own.loader
        if own.batches == self.plan.batches:
            self._end_pass(loader, iterator, is_complete=False)
            raise StopIteration
        self._waiting = (loader, time.time())
        try:
            with self.recorder.fetching():
                batch = original(iterator)
        except StopIteration:
            self._waiting = None
            self._note_batches(own)
            self._end_pass(loader, iterator, is_complete=True)
            raise
        except Exception as error:
            self._waiting = None
            with self.plan.busy():
                self.tell("loader_fails", loader, failure_of(error))
                self.note_late_failure(loader, failure_of(error))
            raise
        finally:
            self._waiting = None
        own.batches += 1
        if own.batches == 1:
            self._note_batches(own)
        if self._is_the_program():
            self.recorder.batch_given(iterator, batch)
        return batch

    def _end_pass(self, loader: Any, iterator: Any, is_complete: bool) -> None:
        if self._is_the_program():
            with untraced():
                self.recorder.pass_ends(loader, iterator, is_complete)

    def _note_batches(self, own: _Pass) -> None:
        """The program's own workers show what a trial would, if they start as a trial's do."""
        if not own.is_evidence:
            return
        own.is_evidence = False
        method = sites.own_method(own.loader)
        if method != "fork" or sites.is_meant_to_fork(self.plan, own.loader):
            inventory.note_gave(self.plan, own.loader, method)
        if method != "fork" and own.batches:
            self.tell("loader_gave", own.loader)

    def _report_hang(self) -> bool:
        waiting = self._waiting
        if waiting is None or not waiting[0].num_workers:
            return False
        seconds, trial = time.time() - waiting[1], vars(waiting[0]).get(_TRIAL)
        if trial == "slow" or (seconds < HANG_SECONDS and trial != "hung"):
            return False
        if not sites.is_explained(waiting[0]) and trial != "hung" and self.plan.time_left() <= 0:
            message = f"a worker gave no batch for {seconds:.0f} s"
            detail = f"in the program's own loop, {message}"
            discoveries.report(
                self.plan, waiting[0], "LDR003", message, detail, with_output=True, kind="silent"
            )
        return True


def _result_of(outcome: TrialOutcome | None) -> str:
    """Says what a trial means for the program's own workers."""
    if outcome is None or outcome.not_tried:
        return ""
    if discoveries.is_only_slow(outcome):
        return "slow"
    if outcome.stage != "fetching":
        return "unstarted"
    return "hung" if outcome.stalled else ""


def is_child() -> bool:
    """Whether `multiprocessing` has started this process, or is about to fork others from it."""
    is_starting = getattr(multiprocessing.current_process(), "_inheriting", False)
    return is_starting or multiprocessing.parent_process() is not None


def in_worker() -> bool:
    importing_main = getattr(multiprocessing.current_process(), "_inheriting", False)
    return importing_main or sys.modules["torch.utils.data"].get_worker_info() is not None
