"""Records the passes over each loader, and knows whose batch the program is working on."""

from __future__ import annotations

import sys
import weakref
from collections import Counter
from typing import Any

from .. import sites
from ..isolation import copies
from ..plan import NotTried
from . import fetching, samples, tensors
from .journal import ByIdentity, Journal
from .records import PassRecord, WatchedLoader

_MAX_LOADERS_OF_A_LINE = 32
_MAX_PASSES = 3
# Once a process has asked for this many samples, only the first pass from each line is recorded.
_MAX_SAMPLES = 400_000
_REFETCHED = 12
_MAX_REFETCHES_OF_A_LINE = 2


class RunningPass:
    """A pass while it lasts."""

    def __init__(self, loader: WatchedLoader, record: PassRecord | None, iterator: Any) -> None:
        self.loader, self.record = loader, record
        self.batches = 0
        # Whether any model has been called with its data.
        self.was_used = False
        self.steps_at_last_batch = 0
        self._iterator = weakref.ref(iterator)
        self._has_ended = False

    @property
    def is_over(self) -> bool:
        return self._has_ended or self._iterator() is None

    def end(self) -> None:
        self._has_ended = True


class Passes:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._loaders = ByIdentity[WatchedLoader]()
        self._datasets = ByIdentity[str]()
        self._running = ByIdentity[RunningPass]()
        self._rounds = ByIdentity[int]()
        self._made: Counter[Any] = Counter()
        self._mixed: dict[Any, WatchedLoader] = {}
        self._recorded: Counter[Any] = Counter()
        self._refetches: Counter[Any] = Counter()
        self._samples = 0
        # The pass that gave the latest batch, how many batches there have been, and that one's tensors.
        self.latest: RunningPass | None = None
        self.batches = 0
        self._tensors: list[weakref.ref[Any]] = []

    def start(self, loader: Any, iterator: Any) -> None:
        record = self._loaders.get(loader) or self._loaders.put(loader, self._describe(loader))
        # Persistent workers keep their iterator.
        passes_before = self._rounds.get(iterator) or 0
        self._rounds.put(iterator, passes_before + 1)
        workers = getattr(iterator, "_workers", ())
        fetcher_keys = [fetching.key_of_fetcher(worker.pid, passes_before) for worker in workers]
        own = None
        if self._is_worth_recording(record):
            own = PassRecord(fetcher_keys or [self._journal.new_key()], self._journal.steps)
            record.passes.append(own)
            self._recorded[record.site] += 1
            if not workers:
                fetching.attach(
                    iterator._dataset_fetcher, fetching.FetchRecorder(self._journal.plan, own.fetcher_keys[0])
                )
        else:
            for fetcher_key in fetcher_keys:
                fetching.turn_off(self._journal.plan, fetcher_key)
        self._running.put(iterator, RunningPass(record, own, iterator))
        self._journal.touch(record)

    def _is_worth_recording(self, loader: WatchedLoader) -> bool:
        has_room = self._samples < _MAX_SAMPLES or not self._recorded[loader.site]
        return has_room and not loader.is_mixed and len(loader.passes) < _MAX_PASSES

    def _describe(self, loader: Any) -> WatchedLoader:
        site = sites.call_of(loader)
        self._made[site] += 1
        if site in self._mixed:
            return self._mixed[site]
        dataset = self._datasets.get(loader.dataset) or self._datasets.put(
            loader.dataset, self._journal.new_key()
        )
        record = describe_loader(loader, self._journal.new_key(), dataset)
        if self._made[site] > _MAX_LOADERS_OF_A_LINE:
            record.is_mixed, self._mixed[site] = True, record
        return record

    def gave(self, iterator: Any, batch: Any) -> None:
        running = self._running.get(iterator)
        if running is None:
            return
        loader = running.loader
        if running.batches and running.steps_at_last_batch < self._journal.steps:
            loader.trains = True
        running.batches += 1
        running.steps_at_last_batch = self._journal.steps
        loader.most_batches, loader.latest_batch = max(loader.most_batches, running.batches), running.batches
        self.latest, self.batches = running, self.batches + 1
        held = tensors.tensors_in(batch)
        self._tensors = [weakref.ref(tensor) for tensor in held]
        if running.record is not None:
            running.record.batches = running.batches
            with tensors.quietly():
                self._samples += len(held[0]) if held and held[0].dim() else 1
        self._journal.touch(loader)
        self._journal.send_if_due()

    def is_of_latest_batch(self, tensor: Any) -> bool:
        return any(held() is tensor for held in self._tensors)

    def end(self, iterator: Any, loader: Any, is_complete: bool) -> None:
        running = self._running.get(iterator)
        if running is None or running.is_over:
            return
        running.end()
        record = running.loader
        if running.record is not None:
            running.record.is_complete = is_complete
        self._journal.touch(record)
        if running.was_used and not record.is_stream and len(record.passes) == 1 and record.refetched is None:
            self._refetch(record, loader.dataset)
        self._journal.send()

    def _refetch(self, record: WatchedLoader, dataset: Any) -> None:
        """The program may never make a second pass. In a copy, its random numbers stay as they are."""
        self._refetches[record.site] += 1
        if self._refetches[record.site] > _MAX_REFETCHES_OF_A_LINE or not copies.can_copy():
            return
        try:
            record.refetched = copies.apart(self._journal.plan, lambda: fetch_twice(dataset))
        except (NotTried, copies.ExperimentFailed):
            record.refetched = (0, 0)


def describe_loader(loader: Any, key: str, dataset_key: str) -> WatchedLoader:
    dataset = loader.dataset
    return WatchedLoader(
        key,
        sites.call_of(loader),
        sites.caller_of(loader),
        dataset_key,
        is_stream=is_stream(loader),
        is_sequential=_is_sequential(loader),
        is_by_folder=any(cls.__name__ == "DatasetFolder" for cls in type(dataset).__mro__),
        workers=loader.num_workers,
        classes=samples.classes_of(dataset),
    )


def is_stream(loader: Any) -> bool:
    return isinstance(loader.dataset, sys.modules["torch.utils.data"].IterableDataset)


def fetch_twice(dataset: Any) -> tuple[int, int]:
    """Returns how many plain samples were compared, and how many of them came out in two ways."""
    numbers = range(0, len(dataset), max(len(dataset) // _REFETCHED, 1))[:_REFETCHED]
    first, second = ([samples.describe(dataset[at], dataset, at) for at in numbers] for _ in range(2))
    pairs = [pair for pair in zip(first, second) if pair[0].is_single and pair[0].label == pair[1].label]
    return len(pairs), sum(one.content != other.content for one, other in pairs)


def _is_sequential(loader: Any) -> bool:
    sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    # A batch sampler holds a sampler, and Accelerate's holds a batch sampler.
    while inner := [vars(sampler)[name] for name in ("batch_sampler", "sampler") if name in vars(sampler)]:
        sampler = inner[0]
    return type(sampler).__name__ == "SequentialSampler" or vars(sampler).get("shuffle") is False
