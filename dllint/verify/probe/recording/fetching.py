"""Looks at the samples of each batch before they are collated, in whichever process fetches them."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from dataclasses import asdict
from typing import Any

from ..plan import ProbePlan
from . import generators, samples, tensors
from .records import DrawsRecord, FetchRecord

# Of one pass, all its workers together.
MAX_SAMPLES = 65_536
_RECORDER = "_dllint_recorder"
_BATCHES_WITH_DRAWS = 2


class FetchRecorder:
    """Records what one process fetches in one pass."""

    def __init__(self, plan: ProbePlan, key: str, worker: int = 0, workers: int = 1) -> None:
        self._plan, self._key, self._worker = plan, key, worker
        self._samples_left = MAX_SAMPLES // workers
        self._turn = 0
        self._generators: dict[str, generators.WatchedGenerator] = {}

    def is_wanted(self) -> bool:
        if self._samples_left > 0 and self._plan.is_asked(_unwanted(self._key)):
            self._samples_left = 0
            with contextlib.suppress(OSError):
                os.remove(os.path.join(self._plan.folder, _unwanted(self._key)))
        return self._samples_left > 0

    def watch_generators(self, dataset: Any) -> None:
        with tensors.quietly():
            found = generators.generators_of(dataset)
            self._generators = {name: generators.WatchedGenerator(own) for name, own in found.items()}

    def _note_draws(self) -> None:
        with tensors.quietly():
            for generator in self._generators.values():
                generator.note()
        states = {name: own.states for name, own in self._generators.items()}
        never_seeded = [name for name, own in self._generators.items() if own.was_never_seeded]
        self._plan.emit("draws", **asdict(DrawsRecord(self._key, self._worker, states, never_seeded)))

    def fetch(self, original: Any, fetcher: Any, index: Any) -> Any:
        """Runs the fetcher's `original` method, with a look at the samples on their way."""
        collate = fetcher.collate_fn

        def note_and_collate(data: Any) -> Any:
            try:
                self._note(fetcher, index, data)
            except Exception:
                self._samples_left = 0
            return collate(data)

        fetcher.collate_fn = note_and_collate if self.is_wanted() else collate
        try:
            return original(fetcher, index)
        except StopIteration:
            if self._samples_left > 0:
                self._plan.emit("stream ended", fetcher_key=self._key)
            raise
        finally:
            fetcher.collate_fn = collate

    def _note(self, fetcher: Any, index: Any, data: Any) -> None:
        batch, indices = (data, index) if fetcher.auto_collation else ([data], [index])
        # A dataset's `__getitems__` may give a whole batch.
        if isinstance(batch, list):
            described = [samples.describe(sample, fetcher.dataset, at) for sample, at in zip(batch, indices)]
            self._plan.emit("fetch", **vars(FetchRecord(self._key, self._worker, self._turn, described)))
        self._samples_left -= len(indices)
        self._turn += 1
        if self._generators and self._turn <= _BATCHES_WITH_DRAWS:
            self._note_draws()


def _unwanted(key: str) -> str:
    return f"{key}.unwanted"


def turn_off(plan: ProbePlan, key: str) -> None:
    """Tells a worker that this pass is not recorded."""
    with contextlib.suppress(OSError), open(os.path.join(plan.folder, _unwanted(key)), "w"):
        pass


def attach(fetcher: Any, recorder: FetchRecorder) -> None:
    vars(fetcher)[_RECORDER] = recorder


def key_of_fetcher(pid: int, passes_before: int) -> str:
    return f"{pid}-{passes_before}"


class FetchHooks:
    def __init__(self, plan: ProbePlan, is_recording: Any) -> None:
        self._plan, self._is_recording = plan, is_recording
        # Of this worker.
        self._passes = 0

    def install(self) -> None:
        module = sys.modules["torch.utils.data._utils.fetch"]
        for cls in (module._MapDatasetFetcher, module._IterableDatasetFetcher):
            cls.fetch = self._wrapped(cls.fetch)
        original = module._BaseDatasetFetcher.__init__

        @functools.wraps(original)
        def start(fetcher: Any, *arguments: Any, **keywords: Any) -> None:
            original(fetcher, *arguments, **keywords)
            with contextlib.suppress(Exception):
                self._start_in_a_worker(fetcher)

        module._BaseDatasetFetcher.__init__ = start

    def _start_in_a_worker(self, fetcher: Any) -> None:
        data = sys.modules["torch.utils.data"]
        worker = data.get_worker_info()
        if worker is None or worker.dataset is not fetcher.dataset or not self._is_recording():
            return
        recorder = FetchRecorder(
            self._plan, key_of_fetcher(os.getpid(), self._passes), worker.id, worker.num_workers
        )
        self._passes += 1
        attach(fetcher, recorder)
        # The workers of a stream may rightly share a seed, to shuffle alike and then take their shares.
        if not isinstance(fetcher.dataset, data.IterableDataset) and recorder.is_wanted():
            recorder.watch_generators(fetcher.dataset)

    def _wrapped(self, original: Any) -> Any:
        @functools.wraps(original)
        def fetch(fetcher: Any, index: Any) -> Any:
            recorder = vars(fetcher).get(_RECORDER)
            if recorder is None or not self._is_recording():
                return original(fetcher, index)
            return recorder.fetch(original, fetcher, index)

        return fetch
