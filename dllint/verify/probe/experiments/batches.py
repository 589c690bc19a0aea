"""LDR203, LDR204 and LDR505: what becomes of samples in the collate function."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

from .. import sites
from ..failures import Failure, attempt, failure_of
from ..graph import defined_at, reachable
from ..plan import ProbePlan
from ..tools import fingerprint, seed_all
from ..trials.outcomes import BatchSummary, fetch_without_workers, loader_with
from .experiment import Experiment, counted

_MAX_BATCHES = 200


class CollateInspector:
    """Stands round the real collate function, and gives its failure in place of the batch."""

    def __init__(self, collate: Callable[[Any], Any]) -> None:
        self.collate = collate

    def __call__(self, samples: Any) -> BatchSummary | None:
        """Returns what went wrong, and whether each sample collates with a copy of itself."""
        try:
            batch = self.collate(samples)
        except Exception as error:
            problem = f"collating a batch raised {failure_of(error)}"
        else:
            lost = _lost_keys(samples, batch)
            if not lost:
                return None
            problem = f"collating a batch silently dropped the keys {lost}"
        alone = isinstance(samples, list) and not any(
            attempt(lambda sample=sample: self.collate([sample, sample]))  # type: ignore[misc]
            for sample in samples
        )
        return BatchSummary((problem, alone))


def _lost_keys(samples: Any, batch: Any) -> list[Any]:
    if not isinstance(batch, Mapping) or not all(isinstance(sample, Mapping) for sample in samples):
        return []
    return sorted({key for sample in samples for key in sample if key not in batch}, key=str)


class _Collation(Experiment):
    def is_predicted(self, problem: str, alone: bool) -> bool:
        raise NotImplementedError

    def control(self, alone: bool) -> str:
        if alone:
            return "each of those samples collates with a copy of itself"
        return "the same samples arrive when the collate function only lists them"

    def begin(self) -> None:
        self.cause = self.watch(self.prediction.place)

    def loader_starts(self, loader: Any) -> None:
        if sites.starts_of(loader) == 1:
            self._inspect(loader, _MAX_BATCHES)

    def loader_fails(self, loader: Any, failure: Failure) -> None:
        if failure.passes_through("default_collate"):
            self._inspect(loader, sys.maxsize)

    def _inspect(self, loader: Any, limit: int) -> None:
        if not self.concerns(loader) or (
            self.flagged_class(loader.dataset) is None and self.prediction.places("class")
        ):
            return
        if loader.collate_fn is not sys.modules["torch.utils.data"].default_collate:
            if self.flags(loader):
                self._own_collate(loader)
            return
        outcome = self.fetch(loader_with(loader, collate_fn=CollateInspector(loader.collate_fn)), limit)
        problem, alone = next(filter(None, outcome.batches), ("", False))
        if problem and self.is_predicted(problem, alone):
            self.explain(loader)
            self.confirm(problem, self.control(alone))
        elif problem or outcome.failure:
            self.doubt(f"the loader failed, but not as predicted: {problem or outcome.failure}")
        elif outcome.exhausted and outcome.batches:
            self.passed(
                loader, f"a whole epoch collates: {counted(len(outcome.batches), 'batch', 'batches')}"
            )
        else:
            self.doubt(f"the first {len(outcome.batches)} batches collate; a whole epoch would settle it")

    def _own_collate(self, loader: Any) -> None:
        outcome = self.fetch(loader)
        if outcome.failure is None and outcome.batches:
            self.passed(loader, "the loader has a collate function of its own, which accepts the samples")
        else:
            self.doubt(f"the loader does not use the default collate, and gave no batch: {outcome.failure}")


_RAGGED_SIGNS = ("equal size", "KeyError", "dropped the keys", "resize storage", "not resizable")


class Uncollatable(_Collation):
    def is_predicted(self, problem: str, alone: bool) -> bool:
        return not any(sign in problem for sign in _RAGGED_SIGNS)


class Ragged(_Collation):
    def is_predicted(self, problem: str, alone: bool) -> bool:
        return alone and any(sign in problem for sign in _RAGGED_SIGNS)


class UnusedBatch(Experiment):
    def loader_starts(self, loader: Any) -> None:
        parts = reachable(loader.collate_fn, "collate_fn")
        if not self.flags(loader) and not any(defined_at(path.end, self.prediction.place) for path in parts):
            return
        results = self.apart(lambda: _collated(self.plan, loader))
        if results is None:
            self.doubt("the dataset gave no samples to collate")
        elif results[0] == results[1]:
            self.confirm(
                "the collate function gave the same result for the loader's batch and for an empty one",
                "a function that lists its argument tells the two apart",
            )
        else:
            self.passed(loader, "the collate function's result depends on its batch")


def _collated(plan: ProbePlan, loader: Any) -> tuple[str, str] | None:
    batches = fetch_without_workers(plan, loader_with(loader, collate_fn=BatchSummary), 1).batches
    if not batches or fingerprint(batches[0]) == fingerprint([]):
        return None
    seed_all(0)
    real = fingerprint(loader.collate_fn(batches[0]))
    seed_all(0)
    try:
        return real, fingerprint(loader.collate_fn([]))
    except Exception:
        return real, "it raised"
