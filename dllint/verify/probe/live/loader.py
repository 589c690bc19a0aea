"""Tries one loader of the running process."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from ..experiments.starting import causes_of
from ..graph import reachable, sent_by_name
from ..isolation import copies
from ..plan import ProbePlan
from ..reporting import discoveries, inventory
from ..trials import scripts
from ..trials.trial import Trial

T = TypeVar("T")

# The second shows what depends on the worker's id. More would only take time.
MAX_WORKERS = 2
_MAX_WRAPPING = 4


def loaders_held_by(subject: Any) -> list[Any]:
    """Returns the subject if it is a loader, or else the loaders that it wraps."""
    data = sys.modules["torch.utils.data"]
    if issubclass(type(subject), data.DataLoader):
        return [subject]
    if isinstance(subject, data.Dataset) and not isinstance(subject, data.IterableDataset):
        return []
    near = (path.end for path in reachable(subject) if len(path.steps) <= _MAX_WRAPPING)
    return [value for value in near if issubclass(type(value), data.DataLoader)]


def loaders_in(subject: Any) -> list[Any]:
    """Returns the subject's loaders, or a new one for a dataset. Raises `TypeError` for anything else."""
    if held := loaders_held_by(subject):
        return held
    data = sys.modules["torch.utils.data"]
    is_stream = isinstance(subject, data.IterableDataset)
    is_indexed = hasattr(type(subject), "__getitem__") and not isinstance(subject, (str, bytes))
    if not (is_stream or is_indexed):
        what = f"the class {subject.__name__}" if isinstance(subject, type) else type(subject).__name__
        raise TypeError(f"check_loader takes a DataLoader or a dataset, not {what}")
    # One sample at a time, as the collate function that it will have is not known.
    return [data.DataLoader(subject, batch_size=None)]


def omissions_for(plan: ProbePlan, loader: Any) -> scripts.Omissions:
    """Returns the lines that the worker is not to run again, if the script has no main guard."""
    running = None if plan.start_method == "fork" else scripts.unguarded_line()
    if running is None:
        return {}
    names = {name for module, name in sent_by_name(plan, loader) if module == "__main__"}
    return {running[0]: scripts.unneeded(*running, names)}


def try_loader(plan: ProbePlan, loader: Any, batches: int) -> None:
    """Raises `NotTried` and `ExperimentFailed`."""
    apart_if_possible(plan, lambda: _try(plan, loader, batches))


def apart_if_possible(plan: ProbePlan, action: Callable[[], T]) -> T:
    """Runs the action in a copy of this process. Where there can be none, it must do no harm here."""
    with warnings.catch_warnings():
        # torch warns of a pickling error before it raises it, and a test suite may make errors of warnings.
        warnings.simplefilter("ignore")
        if copies.can_copy():
            return copies.apart(plan, action)
        result = action()
        copies.collect_garbage(plan)
        return result


def _try(plan: ProbePlan, loader: Any, batches: int) -> None:
    omissions = omissions_for(plan, loader)
    workers = max(1, min(loader.num_workers, MAX_WORKERS))
    method = plan.start_method
    outcome = Trial(plan, loader, method, workers, batches, omissions=omissions, share_of_time=1).run()
    inventory.note_tested(plan, loader, method, outcome, not discoveries.is_only_slow(outcome))
    causes = causes_of(plan, loader, outcome)
    for cause in causes:
        # The error is that of the first object that pickle met.
        detail = str(cause.failure) if cause is causes[0] else ""
        discoveries.unsendable(plan, loader, cause.culprit, cause.in_worker, detail)
    if not causes:
        discoveries.worker_failure(plan, loader, outcome, method)
    plan.emit("finished")
