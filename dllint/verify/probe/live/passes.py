"""Records passes over a loader of the running process, as the probe would in a run, but with no model."""

from __future__ import annotations

import copy
import functools
import itertools
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from ..failures import failure_of
from ..isolation import copies, sending, trial_confinement
from ..plan import NotTried, ProbePlan
from ..recording import fetching, tensors
from ..recording.passes import fetch_twice
from ..recording.records import InputRecord
from ..tools import random_state_kept
from ..trials.outcomes import BatchSummary, TrialOutcome, dataloader_module, loader_with
from ..trials.trial import Trial
from .loader import MAX_WORKERS, apart_if_possible, omissions_for

T = TypeVar("T")

_LOOKS = 64
_VALUES_OF_A_LOOK = 512


@dataclass
class _InspectingCollate:
    """Stands round the collate function, and reports whether the batch's input is finite."""

    plan: ProbePlan
    collate: Callable[[Any], Any]
    # Of the calls that the looks are filed under.
    key: str
    # Each worker looks at one of this many batches.
    spacing: int
    count: int = 0

    def __call__(self, samples: Any) -> BatchSummary:
        batch = self.collate(samples)
        self.count += 1
        with tensors.quietly():
            given = _input_in(batch)
            if given is None:
                return BatchSummary(None)
            if (self.count - 1) % self.spacing == 0:
                values, means = tensors.summary(given, _VALUES_OF_A_LOOK)
                look = InputRecord(self.key, tensors.type_of(given), list(given.shape), values, means, True)
                self.plan.emit("input", **vars(look))
            return BatchSummary(None if tensors.is_finite(given) else tensors.first_non_finite_row(given))


def _input_in(batch: Any) -> Any:
    """Returns the first tensor of a sequence. A dict has no such order, so there it is the largest."""
    held = [tensor for tensor in tensors.tensors_in(batch) if tensors.is_readable(tensor) and tensor.dim()]
    if isinstance(batch, Mapping):
        return max(held, key=lambda tensor: tensor.numel(), default=None)
    return held[0] if held else None


def take_pass(plan: ProbePlan, loader: Any, key: str, batches: int) -> TrialOutcome:
    """Each batch of the outcome is None, or the first row of its input that is not finite.

    It ends early as the plan's time runs out. Raises `NotTried` and `ExperimentFailed`.
    """
    inspecting = _InspectingCollate(plan, loader.collate_fn, key, max(min(batches, _LOOKS * 4) // _LOOKS, 1))
    watched = loader_with(loader, collate_fn=inspecting)
    if loader.num_workers:
        return _apart(plan, lambda: _with_workers(plan, watched, batches)).decided()
    return _apart(plan, lambda: _without_workers(plan, _disposable(watched), key, batches)).decided()


def refetch(plan: ProbePlan, dataset: Any) -> tuple[int, int]:
    """Runs `fetch_twice` apart. A dataset may work only in a worker, and then nothing is compared."""
    try:
        return _apart(plan, lambda: fetch_twice(_disposable(dataset)))
    except Exception:
        return 0, 0


def _apart(plan: ProbePlan, action: Callable[[], T]) -> T:
    with random_state_kept():
        return apart_if_possible(plan, action)


def _with_workers(plan: ProbePlan, loader: Any, batches: int) -> TrialOutcome:
    return Trial(
        plan,
        loader,
        plan.start_method,
        min(loader.num_workers, MAX_WORKERS),
        batches,
        omissions=omissions_for(plan, loader),
        in_worker=functools.partial(_record_in_worker, plan),
        share_of_time=1,
    ).run()


def _record_in_worker(plan: ProbePlan) -> None:
    fetching.FetchHooks(plan, lambda: True).install()


def _disposable(value: Any) -> Any:
    """Returns a copy that may be changed. Unlike a pickle, it takes lambdas and a notebook's classes."""
    if copies.is_copy():
        return value
    try:
        with sending.pickling(is_disposable=False):
            return copy.deepcopy(value)
    except NotTried:
        raise
    except Exception as error:
        raise NotTried(f"it cannot be copied ({failure_of(error)})") from None


def _without_workers(plan: ProbePlan, loader: Any, key: str, batches: int) -> TrialOutcome:
    outcome = TrialOutcome("fetching")
    try:
        iterator = dataloader_module()._SingleProcessDataLoaderIter(loader)
        fetcher, recorder = iterator._dataset_fetcher, fetching.FetchRecorder(plan, key)
        for index in itertools.islice(iterator._sampler_iter, batches):
            if time.time() > plan.deadline:
                return outcome
            outcome.batches.append(recorder.fetch(type(fetcher).fetch, fetcher, index).value)
        outcome.exhausted = len(outcome.batches) < batches
    except StopIteration:
        outcome.exhausted = True
    except (Exception, SystemExit) as error:
        outcome.failure = failure_of(error)
        outcome.not_tried = trial_confinement.doubt_about(outcome.failure) if copies.is_copy() else ""
    return outcome
