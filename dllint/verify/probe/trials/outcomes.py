"""Taking batches from a loader, and the record of how far that got."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import Any

from ..failures import Failure, failure_of
from ..isolation import copies, trial_confinement
from ..plan import NotTried, OutOfTime, ProbePlan
from ..tools import random_state_kept

BATCHES = 3
CONTEXT_ATTRIBUTE = "_DataLoader__multiprocessing_context"


@dataclass
class TrialOutcome:
    # Where it ended: "pickling" in this process, "starting" a worker, or "fetching".
    stage: str = "starting"
    failure: Failure | None = None
    # For each batch, the value of its `BatchSummary`, or else None.
    batches: list[Any] = field(default_factory=list)
    exhausted: bool = False
    # How a worker ended by itself: "was killed by SIGSEGV".
    death: str = ""
    # For how many seconds nothing came, if the trial gave up.
    stalled: float = 0.0
    # Whether that is long enough to call a hang. A sample that is fetched ends a silence.
    is_hang: bool = False
    stderr: str = ""
    # Why the failure says nothing of the loader.
    not_tried: str = ""

    def __str__(self) -> str:
        return f"not tried, as {self.not_tried}" if self.not_tried else str(self.failure)

    def decided(self) -> TrialOutcome:
        if self.not_tried:
            raise NotTried(self.not_tried)
        return self


def untried(reason: NotTried) -> TrialOutcome:
    if isinstance(reason, OutOfTime):
        raise reason
    return TrialOutcome("pickling", Failure("not tried", str(reason)), not_tried=str(reason))


@dataclass
class BatchSummary:
    """What a collate function of the probe's gives in place of a batch."""

    value: Any


def dataloader_module() -> Any:
    return sys.modules["torch.utils.data.dataloader"]


def loader_with(loader: Any, **changes: Any) -> Any:
    """Returns a shallow copy, changed past the checks that a finished loader makes."""
    twin = object.__new__(type(loader))
    vars(twin).update(vars(loader), pin_memory=False, timeout=0, persistent_workers=False, _iterator=None)
    vars(twin).update(changes)
    return twin


def take(iterator: Any, count: int, outcome: TrialOutcome) -> None:
    try:
        while len(outcome.batches) < count:
            batch = iterator._next_data()
            outcome.batches.append(batch.value if isinstance(batch, BatchSummary) else None)
    except StopIteration:
        outcome.exhausted = True


def fetch_without_workers(plan: ProbePlan, loader: Any, batches: int = BATCHES) -> TrialOutcome:
    """Raises `NotTried`."""

    def fetch() -> TrialOutcome:
        outcome = TrialOutcome("fetching")
        try:
            with random_state_kept():
                alone = loader_with(loader, num_workers=0)
                take(dataloader_module()._SingleProcessDataLoaderIter(alone), batches, outcome)
        except (Exception, SystemExit) as error:
            outcome.failure = failure_of(error)
            if not plan.is_slice:
                outcome.not_tried = trial_confinement.doubt_about(outcome.failure)
        return outcome

    return copies.harmlessly(plan, fetch).decided()
