"""The records of a run, and what each loader and call was for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import fields
from functools import cached_property
from typing import Any, TypeVar

from dllint.domains.hints import role_of_names
from dllint.verify.events import Event, ProbedRun
from dllint.verify.locator import Locator
from dllint.verify.probe.plan import CallSite
from dllint.verify.probe.recording.records import (
    CallsRecord,
    DeviceFault,
    DrawsRecord,
    FetchRecord,
    InputRecord,
    PassRecord,
    SampleRecord,
    WatchedLoader,
)

T = TypeVar("T", CallsRecord, DeviceFault, DrawsRecord, FetchRecord, InputRecord, WatchedLoader)

NO_TRAINING = "no model was trained on a loader's data"
NO_EVALUATION = "no model was evaluated on another loader's data"


def _rebuilt(cls: type[T], event: Event) -> T:
    values: dict[str, Any] = {field.name: event[field.name] for field in fields(cls)}
    for name in values.keys() & {"site", "call", "caller", "loader"}:
        values[name] = tuple(values[name]) if isinstance(values[name], list) else values[name]
    return cls(**values)


def _drop_needless_callers(loaders: Collection[WatchedLoader]) -> None:
    """A caller matters only where it tells apart the loaders of one helper."""
    callers = Counter(site for site, _ in {(loader.site, loader.caller) for loader in loaders})
    for loader in loaders:
        if callers[loader.site] == 1:
            loader.caller = None


class Recording:
    def __init__(self, run: ProbedRun, locator: Locator) -> None:
        self.locator = locator
        self.is_simulated = bool(run.all("simulating"))
        self.has_used_the_gpu = bool(run.all("gpu used"))
        self.has_crashed = bool(run.all("crash"))
        self.loaders = {event["key"]: _rebuilt(WatchedLoader, event) for event in run.all("loader")}
        for loader in self.loaders.values():
            loader.passes = [PassRecord(**own) for own in loader.passes]  # type: ignore[arg-type]
        _drop_needless_callers(self.loaders.values())
        self.calls = sorted(
            (_rebuilt(CallsRecord, event) for event in run.all("calls")), key=lambda own: own.time
        )
        self.draws = {event["fetcher_key"]: _rebuilt(DrawsRecord, event) for event in run.all("draws")}
        # The fetchers that were recorded to the end of their stream.
        self.ended = {event["fetcher_key"] for event in run.all("stream ended")}
        self.device_faults = [_rebuilt(DeviceFault, event) for event in run.all("device fault")]
        self.inputs: dict[str, list[InputRecord]] = defaultdict(list)
        for event in run.all("input"):
            self.inputs[event["calls"]].append(_rebuilt(InputRecord, event))
        self._fetches: dict[str, list[FetchRecord]] = defaultdict(list)
        for event in run.all("fetch"):
            fetch = _rebuilt(FetchRecord, event)
            fetch.samples = [SampleRecord(*sample) for sample in fetch.samples]
            self._fetches[fetch.fetcher_key].append(fetch)

    def fetches_of(self, one: PassRecord) -> list[FetchRecord]:
        """Returns a pass's batches in order, with those that workers fetched ahead of the program."""
        fetches = [fetch for fetcher_key in one.fetcher_keys for fetch in self._fetches.get(fetcher_key, ())]
        return sorted(fetches, key=lambda fetch: (fetch.turn, fetch.worker))

    def batches_of(self, one: PassRecord) -> list[FetchRecord]:
        """Returns the batches that the program got."""
        return self.fetches_of(one)[: one.batches]

    def samples_of(self, one: PassRecord) -> list[SampleRecord]:
        return [sample for batch in self.batches_of(one) for sample in batch.samples]

    def all_samples_of(self, loader: WatchedLoader) -> list[SampleRecord]:
        return [sample for one in loader.passes for sample in self.samples_of(one)]

    def indices_of(self, loader: WatchedLoader) -> set[int | None]:
        return {sample.number for sample in self.all_samples_of(loader)}

    def first_indices_of(self, fetcher_key: str) -> list[int | None]:
        return [sample.number for batch in self._fetches[fetcher_key][:1] for sample in batch.samples]

    def longest_pass_of(self, loader: WatchedLoader) -> list[FetchRecord]:
        return max(map(self.batches_of, loader.passes), key=len, default=[])

    def training_loaders_like(self, loader: WatchedLoader) -> list[WatchedLoader]:
        """Returns the training loaders that have the same dataset object."""
        return [other for other in self.training_loaders if other.dataset == loader.dataset]

    def first_use_of(self, loader: WatchedLoader) -> CallSite | None:
        """Returns where a model first got a batch of this loader."""
        return next((calls.site for calls in self.calls if calls.loader == loader.key), None)

    def role_of(self, loader: WatchedLoader) -> str | None:
        """Returns what the user has said that the loader is for, or else what its name says."""
        if loader.role or loader.site is None:
            return loader.role
        if loader.caller:
            return role_of_names(self.locator.names_for_result(loader.caller))
        return role_of_names(self.locator.names_at(loader.site))

    def loader_of(self, calls: CallsRecord) -> WatchedLoader | None:
        return self.loaders.get(calls.loader or "")

    @cached_property
    def training(self) -> list[CallsRecord]:
        """The calls that trained a model. A gradient that is only looked at, as for saliency, does not."""
        return [own for own in self.calls if own.steps or (own.backwards and own.is_in_training_mode)]

    @cached_property
    def training_loaders(self) -> list[WatchedLoader]:
        used = {calls.loader for calls in self.training}
        return [loader for loader in self.loaders.values() if loader.key in used or loader.trains]

    @cached_property
    def evaluation(self) -> list[CallsRecord]:
        """The calls that no gradient came through, and that got no training loader's data."""
        trained_on = {loader.key for loader in self.training_loaders}
        mixed = {loader.key for loader in self.loaders.values() if loader.is_mixed}
        return [own for own in self.calls if not own.backwards and own.loader not in trained_on | mixed]

    @cached_property
    def evaluation_loaders(self) -> list[WatchedLoader]:
        used = {calls.loader for calls in self.evaluation if calls.gets_data}
        return [loader for loader in self.loaders.values() if loader.key in used]

    def training_of(self, calls: CallsRecord) -> list[CallsRecord]:
        """Returns the training calls of the same model, or else of like models, whose weights it may have."""
        own = [other for other in self.training if other.model == calls.model]
        return own or [other for other in self.training if other.shape == calls.shape]

    def pairs(self) -> Iterator[tuple[CallsRecord, WatchedLoader, list[list[WatchedLoader]]]]:
        """Yields each evaluation loader with one call, and the latest loaders of each model it may be."""
        for loader in self.evaluation_loaders:
            calls = next(own for own in self.evaluation if own.loader == loader.key and own.gets_data)
            by_model: dict[str, list[CallsRecord]] = defaultdict(list)
            for other in self.training_of(calls):
                if self.loader_of(other) and other.time < calls.last_time:
                    by_model[other.model].append(other)
            if by_model:
                yield calls, loader, [self._latest_loaders(own) for own in by_model.values()]

    def _latest_loaders(self, training: list[CallsRecord]) -> list[WatchedLoader]:
        """Returns the loaders of a model's latest training. One object may be set up anew for each fold."""
        latest = max(calls.time for calls in training)
        keys = {calls.loader for calls in training if calls.last_time >= latest}
        return [loader for loader in self.loaders.values() if loader.key in keys]

    @property
    def lack_of_a_pair(self) -> str:
        if not self.training_loaders:
            return NO_TRAINING
        return "the trained model was not evaluated" if self.evaluation_loaders else NO_EVALUATION
