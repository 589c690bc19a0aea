"""A trial's indices where the program cannot be copied, without drawing from the program's own sampler."""

from __future__ import annotations

import copy
import io
import itertools
import pickle
import sys
from collections.abc import Iterator
from typing import Any

from ..failures import failure_of
from ..plan import NotTried
from .sending import pickling

_PARTS = ("sampler", "batch_sampler", "generator")
_drawn: Iterator[Any] | None = None


def own_samplers(loader: Any) -> dict[str, Any]:
    """Returns the attributes of a loader that gives the same batches, and leaves this one as it is."""
    if isinstance(loader.dataset, sys.modules["torch.utils.data"].IterDataPipe):
        raise NotTried("starting a loader seeds its data pipe anew")
    if _is_plain(loader._index_sampler):
        shared = {id(loader): loader, id(loader.dataset): loader.dataset}
        parts = {name: vars(loader).get(name) for name in _PARTS}
        parts["sampler"] = parts["sampler"] if _is_plain(parts["sampler"]) else None
        return copy.deepcopy(parts, shared)
    # Any other sampler is the user's code, which may change what it likes. So it runs in the worker.
    indices = itertools.repeat(_NextIndex(_pickled(loader)))
    name = "sampler" if loader.batch_sampler is None else "batch_sampler"
    return {name: indices, "generator": None}


def _is_plain(sampler: Any) -> bool:
    kind = type(sampler)
    if kind in (list, tuple, range):
        return True
    return kind.__module__.startswith("torch.utils.data.") and _is_plain(getattr(sampler, "sampler", []))


def _pickled(loader: Any) -> bytes:
    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            return "dataset" if value is loader.dataset else None

    stream = io.BytesIO()
    with pickling(is_disposable=False):
        try:
            Pickler(stream).dump(loader._index_sampler)
        except Exception as error:
            raise NotTried(f"its sampler cannot be copied ({failure_of(error)})") from None
    return stream.getvalue()


class _NextIndex:
    """Turns into the sampler's next index as the worker unpickles it."""

    def __init__(self, sampler: bytes) -> None:
        self.sampler = sampler

    def __reduce__(self) -> Any:
        return draw_index, (self.sampler,)


def draw_index(sampler: bytes) -> Any:
    global _drawn

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Any:
            return sys.modules["torch.utils.data"].get_worker_info().dataset

    if _drawn is None:
        _drawn = itertools.cycle(Unpickler(io.BytesIO(sampler)).load())
    return next(_drawn)
