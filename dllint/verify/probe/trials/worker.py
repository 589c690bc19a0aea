"""The part of a trial that runs in its worker."""

from __future__ import annotations

import faulthandler
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing import reduction, spawn
from typing import Any

from .. import logs
from ..imports import surround
from ..isolation import trial_confinement
from .outcomes import BatchSummary
from .scripts import Omissions, leave_out

LOG_SUFFIX, _ARRIVAL_SUFFIX, _DOUBTS_SUFFIX = ".log", ".arrived", ".doubts"
_DUMP_SECONDS_BEFORE_DEADLINE = 0.3


@dataclass
class WorkerFiles:
    """The files by which the workers of one trial tell of themselves."""

    folder: str

    def own(self, suffix: str) -> str:
        return os.path.join(self.folder, f"{os.getpid()}{suffix}")

    def _all(self, suffix: str) -> list[str]:
        names = sorted(name for name in os.listdir(self.folder) if name.endswith(suffix))
        return [os.path.join(self.folder, name) for name in names]

    def arrivals(self) -> int:
        return len(self._all(_ARRIVAL_SUFFIX))

    def samples(self) -> int:
        return sum(map(os.path.getsize, self._all(_ARRIVAL_SUFFIX)))

    def stderr(self) -> str:
        paths = self._all(LOG_SUFFIX)
        for path in paths:
            logs.trim(path)
        return "".join(map(logs.tail, paths))

    def doubts(self) -> list[str]:
        return [line for path in self._all(_DOUBTS_SUFFIX) for line in logs.tail(path).splitlines()]


def capture_output(files: WorkerFiles) -> None:
    log = os.open(files.own(LOG_SUFFIX), os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0))
    # The program's standard output may be its result.
    for number, target in ((1, os.open(os.devnull, os.O_WRONLY)), (2, log)):
        if number != target:
            os.dup2(target, number)
        if target > 2:
            os.close(target)
    sys.stdout, sys.stderr = (
        open(number, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        for number in (1, 2)
    )
    # Enabled afresh, as torch puts in handlers of its own that print no stack.
    faulthandler.disable()
    faulthandler.enable(2, all_threads=False)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@dataclass
class WorkerSetup:
    files: WorkerFiles
    # The only folder that the worker may change. None in a slice, which has limits of its own.
    home: str | None
    deadline: float

    def __call__(self, is_importing: bool) -> None:
        capture_output(self.files)
        if self.home is not None:
            trial_confinement.enter_as_worker(self.home, self.files.own(_DOUBTS_SUFFIX), is_importing)
        if sys.platform == "win32" and is_importing:
            # No signal there makes a process say where it hangs.
            seconds = self.deadline - time.time() - _DUMP_SECONDS_BEFORE_DEADLINE
            faulthandler.dump_traceback_later(max(seconds, 0.01), file=2)


def preparation(usual: dict[str, Any], setup: WorkerSetup, omissions: Omissions) -> dict[str, Any]:
    """Returns what a new interpreter is sent first. Unpickling it does the usual steps, and ours."""
    paths = {key: value for key, value in usual.items() if not key.startswith("init_main")}
    steps = [CallOnUnpickling(spawn.prepare, paths), CallOnUnpickling(setup, True)]
    if omissions:
        steps.append(CallOnUnpickling(leave_out, omissions))
    return {"steps": [*steps, CallOnUnpickling(spawn.prepare, usual)]}


class CallOnUnpickling:
    """A call that is made when this object is unpickled."""

    def __init__(self, function: Callable[..., object], *arguments: Any) -> None:
        self.recipe = function, arguments

    def __reduce__(self) -> Any:
        return self.recipe


def load(path: str) -> Any:
    try:
        with open(path, "rb") as stream:
            return pickle.load(stream)
    finally:
        os.remove(path)


class WorkerInit:
    """Stands round the user's `worker_init_fn`. By the time it is called, all else has been loaded."""

    def __init__(
        self,
        setup: WorkerSetup,
        own: Callable[[int], object] | None,
        extra: Callable[[], object] | None,
        idle: bool,
    ) -> None:
        self.setup, self.own, self.extra, self.idle = setup, own, extra, idle

    def __call__(self, worker_id: int) -> None:
        self.setup(is_importing=False)
        _count_samples(os.open(self.setup.files.own(_ARRIVAL_SUFFIX), os.O_WRONLY | os.O_CREAT))
        if self.own is not None and not self.idle:
            self.own(worker_id)
        if self.extra is not None:
            self.extra()


def _count_samples(descriptor: int) -> None:
    """Writes a byte for each sample, so that a slow batch is not taken for a hang."""

    class Indices(list):  # type: ignore[type-arg]
        def __iter__(self) -> Iterator[Any]:
            for index in super().__iter__():
                os.write(descriptor, b".")
                yield index

    def fetch(original: Any, fetcher: Any, index: Any) -> Any:
        return original(fetcher, Indices(index) if fetcher.auto_collation and type(index) is list else index)

    for name in ("_MapDatasetFetcher", "_IterableDatasetFetcher"):
        surround("torch.utils.data._utils.fetch", f"{name}.fetch", fetch)


class WithholdingCollate:
    """Stands round the collate function. Receiving a batch would tie a process to the worker's memory."""

    def __init__(self, collate: Callable[[Any], Any]) -> None:
        self.collate = collate

    def __call__(self, samples: Any) -> Any:
        batch = self.collate(samples)
        return batch if isinstance(batch, BatchSummary) else _Withheld(batch)


@dataclass
class _Withheld:
    batch: Any

    def __reduce__(self) -> Any:
        # The worker's queue fails here as it would on the batch itself.
        reduction.ForkingPickler.dumps(self.batch)
        return BatchSummary, (None,)


class Removed:
    """Takes the place of a cause in a control. It accepts whatever unpickling does to it."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Removed:
        return object.__new__(cls)

    def __call__(self, *arguments: Any, **keywords: Any) -> Removed:
        return self

    def __getattr__(self, name: str) -> Removed:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __setstate__(self, state: Any) -> None:
        pass

    def __setitem__(self, key: Any, value: Any) -> None:
        pass


def removed_class() -> type:
    return Removed
