"""Reads the program's tensors without a trace."""

from __future__ import annotations

import contextlib
import itertools
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

_MAX_DEPTH = 4
_MAX_PARTS = 64
_MAX_CHANNELS = 4
_MAX_ROWS = 64


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hides the block from autograd, from tensor subclasses, and from modes such as the pretended GPU."""
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
        yield


def parts_of(value: Any, name: object = None, depth: int = 0) -> Iterator[tuple[object, Any]]:
    """Yields what a sample, a batch or a result holds, each with its key or position."""
    if depth < _MAX_DEPTH and isinstance(value, Mapping):
        # Not by `items`, which a lazy mapping would compute.
        entries = value if isinstance(value, dict) else getattr(value, "data", None)
        inner: Any = dict.items(entries) if isinstance(entries, dict) else ()
    elif depth < _MAX_DEPTH and isinstance(value, (list, tuple)) and not is_numbers(value):
        inner = enumerate(value)
    else:
        yield name, value
        return
    for key, item in itertools.islice(inner, _MAX_PARTS):
        yield from parts_of(item, key, depth + 1)


def is_numbers(value: Any) -> bool:
    """Whether the value is a list of plain numbers, such as token ids."""
    return type(value) is list and len(value) > 2 and all(type(item) in (int, float) for item in value)


def tensors_in(value: Any) -> list[Any]:
    tensor = sys.modules["torch"].Tensor
    return [part for _, part in parts_of(value) if isinstance(part, tensor)]


def is_readable(tensor: Any) -> bool:
    """Whether the tensor is dense and real, and has values. Call this under `quietly`."""
    torch = sys.modules["torch"]
    is_dense = tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)
    is_real = not (tensor.is_meta or tensor.is_complex() or tensor._python_dispatch)
    return bool(is_dense and is_real and tensor.numel())


def type_of(tensor: Any) -> str:
    return str(tensor.dtype).rpartition(".")[2]


def is_finite(tensor: Any) -> bool:
    if not tensor.is_floating_point() or math.isfinite(tensor.sum()):
        return True
    # The sum may only have overflowed.
    return bool(tensor.isfinite().all())


def first_non_finite_row(tensor: Any) -> int:
    rows = tensor.reshape(len(tensor) if tensor.dim() else 1, -1)
    return int((~rows.isfinite()).any(1).nonzero()[0])


def spread(flat: Any, count: int) -> Any:
    """Takes about `count` values from all over a flat array.

    The stride shares no factor with its rows and columns.
    """
    stride = max(len(flat) // count, 1)
    while math.gcd(stride, len(flat)) != 1:
        stride += 1
    return flat[::stride]


def channels_of(tensor: Any) -> list[Any]:
    """Splits a batch of images into channels, be they first or last. Anything else is one channel."""
    if tensor.dim() == 4 and tensor.shape[1] <= _MAX_CHANNELS:
        return list(tensor.unbind(1))
    if tensor.dim() == 4 and tensor.shape[3] <= _MAX_CHANNELS:
        return list(tensor.unbind(3))
    return [tensor]


def summary(tensor: Any, count: int) -> tuple[list[list[float]], list[list[float]]]:
    """Returns about `count` values of each channel, and the means of each channel's rows."""
    values, means = [], []
    for channel in channels_of(tensor):
        rows = channel[:_MAX_ROWS].reshape(min(len(channel), _MAX_ROWS), -1).float()
        values.append(spread(rows.reshape(-1), count).tolist())
        means.append(rows.mean(1).tolist())
    return values, means
