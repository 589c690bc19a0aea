"""Reduces a sample to a few numbers, and finds what a dataset says of itself."""

from __future__ import annotations

import bisect
import hashlib
import operator
import os
import re
import sys
from typing import Any

from . import tensors
from .records import SampleRecord

_MAX_DIGESTED = 16_384
_READ_OF_A_FILE = 4_096
_MAX_CLASSES = 2_000
_MAX_WRAPPING = 8
# Of this many values, a rich array has at least the second number of different ones.
_LOOKED_AT, _RICH = 64, 16
_LABEL_KEYS = ("label", "labels", "target", "targets", "y", "class", "class_id", 1)
_CLASS_MAP = re.compile(r"_?(class|label|categor|name)[a-z]*_?(2|to)?_?(idx|ids?|index|int|num|map|dict)\w*")


def describe(sample: Any, dataset: Any, index: Any) -> SampleRecord:
    number = _whole_number(index)
    parts = list(tensors.parts_of(sample))
    with tensors.quietly():
        named = [(key, own) for key, part in parts if (own := _as_array(part)) is not None and own.size > 1]
        label = _label_among(parts)
        origin = None if number is None else _origin(*_innermost(dataset, number))
    measured = [array for key, array in named if _is_measured(key, array)]
    texts = [part.encode(errors="replace") for _, part in parts if isinstance(part, str)]
    pieces = [_bytes_of(array) for _, array in named] or texts
    has_views = len({array.shape for array in measured}) < len(measured)
    return SampleRecord(
        number,
        _digest(pieces) if pieces else None,
        origin,
        label,
        is_rich=any(_is_rich(array) for array in measured),
        is_single=bool(measured) and not has_views,
        is_finite=all(sys.modules["numpy"].isfinite(array).all() for array in measured[:1]),
    )


def _as_array(part: Any) -> Any:
    torch, numpy = sys.modules["torch"], sys.modules["numpy"]
    if isinstance(part, torch.Tensor) and tensors.is_readable(part):
        # A copy: once NumPy shares a tensor's memory, that can no longer be resized.
        dtype = torch.float32 if part.dtype is torch.bfloat16 else part.dtype
        return part.detach().to("cpu", dtype, copy=True).numpy()
    if isinstance(part, (numpy.ndarray, numpy.generic)) and part.dtype.kind in "biuf":
        return numpy.asarray(part)
    return numpy.array(part) if tensors.is_numbers(part) else None


def _is_measured(key: object, array: Any) -> bool:
    """A mask is not, whatever its type. Its values alone would not tell it from a plain view or target."""
    is_mask = isinstance(key, str) and key.lower().endswith(("mask", "masks")) and not _is_rich(array)
    return not is_mask and (array.dtype.kind == "f" or array.dtype.name == "uint8")


def _bytes_of(array: Any) -> bytes:
    return repr(array.shape).encode() + bytes(tensors.spread(array.reshape(-1), _MAX_DIGESTED).tobytes())


def _digest(pieces: list[bytes]) -> int:
    return int.from_bytes(hashlib.blake2b(b"".join(pieces), digest_size=6).digest(), "big")


def _is_rich(array: Any) -> bool:
    return len(set(tensors.spread(array.reshape(-1), _LOOKED_AT).tolist())) >= _RICH


def _whole_number(value: Any) -> int | None:
    try:
        return operator.index(value)
    except TypeError:
        return None


def _label_among(parts: list[tuple[object, Any]]) -> int | None:
    named = dict(reversed(parts))
    value = next((named[key] for key in _LABEL_KEYS if key in named), None)
    if (array := _as_array(value)) is not None and array.size == 1:
        value = array.item()
    return int(value) if isinstance(value, (int, float)) and float(value).is_integer() else None


def _innermost(dataset: Any, number: int) -> tuple[Any, int]:
    """Returns the dataset that holds a sample, and its place there."""
    data = sys.modules["torch.utils.data"]
    for _ in range(_MAX_WRAPPING):
        if type(dataset) is data.Subset:
            dataset, number = dataset.dataset, int(dataset.indices[number])
        elif type(dataset) is data.ConcatDataset:
            part = bisect.bisect_right(dataset.cumulative_sizes, number)
            dataset, number = dataset.datasets[part], number - [0, *dataset.cumulative_sizes][part]
    return dataset, number


def _origin(dataset: Any, number: int) -> int | None:
    """Digests what augmentation leaves alone: the sample's file, or its row of the dataset's own store."""
    members = getattr(dataset, "__dict__", {})
    if type(dataset).__module__.startswith("torchvision.") and hasattr(members.get("data"), "shape"):
        stored = _as_array(members["data"][number])
        return None if stored is None else _digest([_bytes_of(stored)])
    if _is_arrow(dataset):
        return _origin_in_arrow(dataset, number)
    for listing in (value for holder in _holders(dataset) for value in holder.values()):
        if type(listing) is not list or number >= len(listing):
            continue
        path = _path_in(listing[number])
        if path and len(listing) == len(dataset):
            return _digest_of_file(path)
    return None


def _holders(dataset: Any) -> list[dict[str, Any]]:
    """Returns the dataset's attributes, and those of an object that lists its samples, as timm's do."""
    members = getattr(dataset, "__dict__", {})
    return [members, *(getattr(members.get(name), "__dict__", {}) for name in ("reader", "parser"))]


def _is_arrow(dataset: Any) -> bool:
    return type(dataset).__module__ == "datasets.arrow_dataset"


def _origin_in_arrow(dataset: Any, number: int) -> int | None:
    """Hugging Face stores an image or a sound as its bytes, or else its path."""
    if dataset._indices is not None:
        number = dataset._indices.column(0)[number].as_py()
    for name, feature in dataset._info.features.items():
        if type(feature).__name__ not in ("Image", "Audio"):
            continue
        if stored := dataset.data.column(name)[number].as_py():
            return _digest([stored["bytes"]]) if stored["bytes"] else _digest_of_file(stored["path"])
    return None


def _digest_of_file(path: str) -> int | None:
    """Digests a file's size and middle, since headers are alike. A copy under another name is equal."""
    try:
        size = os.path.getsize(path)
        with open(path, "rb") as file:
            file.seek(max(size - _READ_OF_A_FILE, 0) // 2)
            return _digest([b"%d " % size, file.read(_READ_OF_A_FILE)])
    except OSError:
        return None


def _path_in(entry: Any) -> str | None:
    first = entry[0] if type(entry) in (tuple, list) and entry else entry
    path = os.fspath(first) if isinstance(first, (str, os.PathLike)) else ""
    # A bare name may lie in another folder for each split.
    return path if os.path.dirname(path) and os.path.isfile(path) else None


def classes_of(dataset: Any) -> dict[str, int]:
    """Returns the number that the dataset gives each class, if it keeps a table of them."""
    for _ in range(_MAX_WRAPPING):
        dataset = getattr(dataset, "__dict__", {}).get("dataset", dataset)
    if getattr(dataset, "__dict__", {}).get("target_transform") is not None:
        return {}
    if _is_arrow(dataset):
        tables = [own.names for own in dataset._info.features.values() if type(own).__name__ == "ClassLabel"]
        return {name: number for names in tables[:1] for number, name in enumerate(names[:_MAX_CLASSES])}
    return next(filter(None, map(_classes_among, _holders(dataset))), {})


def _classes_among(members: dict[str, Any]) -> dict[str, int]:
    for name, table in members.items():
        if type(table).__name__ == "LabelEncoder" and hasattr(table, "classes_"):
            return {str(own): number for number, own in enumerate(table.classes_[:_MAX_CLASSES])}
        if _CLASS_MAP.fullmatch(name) and _is_a_numbering(table):
            return {**table, **_as_listed(members, table)}
    return {}


def _is_a_numbering(table: Any) -> bool:
    if not isinstance(table, dict) or not 0 < len(table) <= _MAX_CLASSES:
        return False
    are_numbers = all(type(name) is str and type(number) is int for name, number in table.items())
    # A table of counts has no 0, and repeats itself.
    return are_numbers and min(table.values()) <= 1 and len(set(table.values())) == len(table)


def _as_listed(members: dict[str, Any], table: dict[str, int]) -> dict[str, int]:
    """A program may renumber a folder's samples, and leave its table as it was."""
    listed = members.get("samples")
    if type(listed) is not list:
        return {}
    pairs = [entry for entry in listed[:: len(listed) // 100_000 + 1] if type(entry) in (tuple, list)]
    named = [(_folder_of(pair[0]), pair[1]) for pair in pairs if len(pair) == 2 and type(pair[1]) is int]
    return {name: number for name, number in named if name in table}


def _folder_of(path: Any) -> str:
    return os.path.basename(os.path.dirname(path)) if isinstance(path, (str, os.PathLike)) else ""
