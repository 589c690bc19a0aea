"""The type and shape of an array that is made from numbers, lists and other arrays."""

from __future__ import annotations

from dllint.domains.arrays import Array, dtypes, shapes
from dllint.domains.arrays.shapes import ANY, WITH_DIMENSIONS, Extent, Shape
from dllint.flow import containers
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Items, Value, constant
from dllint.syntax.tree import Comprehension

_MAX_DEPTH = 4


def read(m: Machine, data: Value, kind: str, depth: int = 0) -> tuple[str | None, Extent]:
    """The type and the shape of the array of this kind that is made from `data`."""
    if isinstance(data, Array):
        return data.traits.dtype, shapes.of(data)
    if (number := dtypes.of_number(data)) is not None:
        return dtypes.stored_as(m, kind, number), shapes.exactly(())
    if isinstance(constant(data), str) and kind == "numpy":
        return "text", shapes.exactly(())
    if isinstance(data, Items) and data.kind in ("list", "tuple") and depth < _MAX_DEPTH:
        return _read_sequence(m, data, kind, depth)
    return None, ANY


def _read_sequence(m: Machine, data: Items, kind: str, depth: int) -> tuple[str | None, Extent]:
    items = containers.exact_items(m, data)
    if items == []:
        is_surely_empty = data.kind == "tuple" or depth == 0
        return None, shapes.exactly((0,)) if is_surely_empty else WITH_DIMENSIONS
    parts = [read(m, item, kind, depth + 1) for item in items or _examples(data)]
    types = [dtype for dtype, _ in parts]
    dtype = "text" if set(types) == {"text"} else dtypes.common(kind, types)
    inner = agreed([extent for _, extent in parts])
    # A tensor of one element is read as a number, whatever its shape.
    may_lose_dimensions = kind == "tensor" and any(isinstance(item, Array) for _, item in data.items)
    if inner is None or may_lose_dimensions:
        return dtype, WITH_DIMENSIONS
    count = None if items is None else len(items)
    return dtype, shapes.exactly((count, *inner))


def _examples(data: Items) -> list[Value]:
    """Items that stand for all of a list's. One that other code has filled may hold more than they show."""
    return [item for _, item in data.items] if isinstance(data.origin, Comprehension) else []


def agreed(extents: list[Extent]) -> Shape | None:
    """The shape of arrays that must all have the same one."""
    known = [extent.whole for extent in extents if extent.whole is not None]
    if not known or len(known) < len(extents) or len(set(map(len, known))) > 1:
        return None
    return tuple(column[0] if len(set(column)) == 1 else None for column in zip(*known, strict=True))
