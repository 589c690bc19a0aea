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
    if isinstance(data, Array):
        return data.traits.dtype, shapes.of(data)
    if (number := dtypes.of_number(data)) is not None:
        return dtypes.default_float(m, kind) if number == "float64" else number, shapes.exactly(())
    if isinstance(constant(data), str) and kind == "numpy":
        return "text", shapes.exactly(())
    if not isinstance(data, Items) or data.kind not in ("list", "tuple") or depth == _MAX_DEPTH:
        return None, ANY
    items = containers.exact_items(m, data)
    # A list that was filled by other code may hold more than the examples show.
    examples = [item for _, item in data.items] if isinstance(data.origin, Comprehension) else []
    parts = [read(m, item, kind, depth + 1) for item in (examples if items is None else items)]
    if items == []:
        return None, shapes.exactly((0,)) if data.kind == "tuple" or depth == 0 else WITH_DIMENSIONS
    types = [dtype for dtype, _ in parts]
    dtype = "text" if set(types) == {"text"} else dtypes.common(kind, types)
    inner = agreed([extent for _, extent in parts])
    if kind == "tensor" and any(isinstance(item, Array) for _, item in data.items):
        # A tensor of one element is read as a number, whatever its shape.
        inner = None
    count = None if items is None else len(items)
    return dtype, WITH_DIMENSIONS if inner is None else shapes.exactly((count, *inner))


def agreed(extents: list[Extent]) -> Shape | None:
    """The shape of arrays that must all have the same one."""
    known = [extent.whole for extent in extents if extent.whole is not None]
    if not known or len(known) < len(extents) or len(set(map(len, known))) > 1:
        return None
    return tuple(column[0] if len(set(column)) == 1 else None for column in zip(*known, strict=True))
