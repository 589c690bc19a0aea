"""Stacking and concatenating arrays."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from dllint.domains.arrays import (
    VARIES,
    Array,
    ImageFormat,
    Traits,
    devices,
    dtypes,
    literals,
    new_array,
    shapes,
)
from dllint.domains.arrays.shapes import WITH_DIMENSIONS, Extent
from dllint.domains.operations import arithmetic
from dllint.flow import iteration
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, Elements, Value
from dllint.syntax.tree import Binary, Node

# Along a new axis; along an old one; copied into an array like the first; or with a shape not worked out.
Way = Literal["stack", "concatenate", "pad", "other"]


def join(m: Machine, kind: str, way: Way, arguments: Arguments) -> Value:
    node, given = arguments.node, arguments.get(0, "tensors", "arrays", "sequences", "tup") or NONE
    listed = iteration.iterate(m, given, node)
    known = _sure_arrays(m, listed, arguments)
    source = next((array.traits.batch_of for array, _ in known if array.traits.batch_of), None)
    is_made_up = listed.is_exact and len(known) == len(listed.items) > 0
    is_made_up = is_made_up and all(array.traits.is_made_up for array, _ in known)
    traits = Traits(kind, batch_of=source, is_made_up=is_made_up)
    # What is added to a list of unknown length is not among its examples.
    is_whole = listed.is_exact or not (listed.gap or isinstance(given.origin, Binary))
    if is_whole and listed.items and not arguments.extra and not arguments.keywords.keys() & {"out", "dtype"}:
        traits = _contents(m, traits, way, listed, arguments)
    # Padding copies each into its place, from any device.
    placement = devices.meet(m, known[:1] if way == "pad" else known, node)
    if way == "concatenate" and len(known) == 1 and isinstance(given, Array) and known[0][0].traits.batch_of:
        # The views of a batch. None is a bare number, which would go with any device.
        placement = known[0][0].placement
    return new_array(m, node, traits, placement)


def _sure_arrays(m: Machine, listed: Elements, arguments: Arguments) -> list[tuple[Array, Node]]:
    """The arrays that are joined on every path, each with its expression."""
    written = getattr(arguments.node_of(0), "items", [])
    nodes = written if len(written) == len(listed.items) else [arguments.node] * len(listed.items)
    found = []
    for (guard, item), at in zip(listed.items, nodes, strict=True):
        if m.guard.implies(guard) and (array := arithmetic.summary(m, m.narrow(item), at)):
            found.append((array, at))
    return found


def _contents(m: Machine, traits: Traits, way: Way, listed: Elements, arguments: Arguments) -> Traits:
    alternatives = [alternative for _, item in listed.items for alternative in m.possible_values(item)]
    parts = [literals.read(m, alternative, traits.kind or "") for alternative in alternatives]
    is_exact = listed.is_exact and len(alternatives) == len(listed.items)
    is_exact = is_exact and all(m.guard.implies(guard) for guard, _ in listed.items)
    types = [dtype for dtype, _ in parts]
    dtype = dtypes.common(traits.kind, types) if (is_exact and way != "pad") or len(set(types)) == 1 else None
    axis = arguments.get(1, "dim", "axis")
    position = 0 if axis is None else shapes.integer(axis)
    extents = [extent for _, extent in parts]
    extent = _extent(way, extents, position, is_exact=is_exact) if position is not None else WITH_DIMENSIONS
    is_batch = way == "stack" and position == 0
    return replace(
        traits,
        dtype=dtype,
        image_format=shared_format(alternatives, arguments.node) if is_batch else None,
        **shapes.after_step(m, extents[0], extent).traits,
    )


def shared_format(alternatives: list[Value], node: Node) -> ImageFormat | None:
    found = [
        alternative.traits.image_format if isinstance(alternative, Array) else None
        for alternative in alternatives
    ]
    if len(set(found)) != 1 or found[0] is None:
        return None
    # Random draws that are put side by side may be views of one image.
    set_by = {**dict(found[0].set_by), "axes": node}
    set_by.pop("augmentation", None)
    return replace(found[0], set_by=tuple(set_by.items()))


def _extent(way: Way, extents: list[Extent], axis: int, *, is_exact: bool) -> Extent:
    shape = literals.agreed(extents)
    rank = len(shape or ()) + (way == "stack")
    if shape is None or way in ("pad", "other") or not -rank <= axis < rank:
        return WITH_DIMENSIONS
    lengths = list(shape) if is_exact else [None if length == VARIES else length for length in shape]
    axis %= rank
    if way == "stack":
        lengths.insert(axis, len(extents) if is_exact else None)
    else:
        lengths[axis] = shapes.total([(e.shape or ())[axis] for e in extents]) if is_exact else None
    return shapes.exactly(lengths)
