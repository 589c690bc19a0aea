"""Reading and writing the parts of an array that a key selects."""

from __future__ import annotations

from dllint.domains.arrays import (
    UNKNOWN_PLACEMENT,
    VARIES,
    Array,
    Placement,
    Traits,
    changed,
    devices,
    new_array,
    shapes,
)
from dllint.domains.arrays.shapes import Extent, Length
from dllint.domains.arrays.shapes import is_slice as is_slice
from dllint.domains.images import formats
from dllint.flow import containers
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Const, Items, Symbol, Value, constant, is_none
from dllint.syntax.tree import Node, Subscript


def keys_of(m: Machine, key: Value) -> list[Value]:
    if isinstance(key, Items) and key.kind == "tuple":
        parts = containers.exact_items(m, key)
        return [m.unknown(key.origin)] if parts is None else parts
    return [key]


def is_position(key: Value) -> bool:
    """Whether a key is surely one integer, as a dataset's index is."""
    if isinstance(key, Symbol):
        answer = key.answers.get(("instance", "int"))
        return answer is not None and not (~answer).possible
    return shapes.integer(key) is not None


def _selects_several(key: Value) -> bool:
    if isinstance(key, Array):
        return not key.traits.may_be_scalar
    return isinstance(key, Items) and not is_slice(key)


def gives_dimensions(keys: list[Value]) -> bool:
    return any(is_slice(key) or is_none(key) or _selects_several(key) for key in keys)


def read(m: Machine, array: Array, keys: list[Value], node: Node) -> Array:
    before = shapes.of(array)
    return changed(
        m,
        array,
        node,
        _placement_after(m, array, keys, node),
        image_format=formats.after_indexing(m, array.traits.image_format, keys, node) if keys else None,
        **shapes.after_step(m, before, _extent(m, before, keys)).traits,
    )


def _extent(m: Machine, before: Extent, keys: list[Value]) -> Extent:
    shape = before.whole
    if shape is None:
        return _extent_of_unknown_rank(before, keys)
    taking = [key for key in keys if not is_none(key) and constant(key) is not ...]
    if not _is_simple_selection(m, keys, taking) or len(taking) > len(shape):
        return Extent(may_be_scalar=not gives_dimensions(keys) and not _leaves_some(shape, taking))
    return shapes.exactly(_selected_lengths(m, shape, keys, taking))


def _extent_of_unknown_rank(before: Extent, keys: list[Value]) -> Extent:
    leading = before.shape[0] if before.shape else None
    first = _sliced(leading, keys[0]) if keys else None
    if first == VARIES and all(is_slice(key) or is_position(key) for key in keys):
        return Extent((VARIES,), may_be_scalar=False, may_have_more_dimensions=True)
    return Extent(may_be_scalar=not gives_dimensions(keys))


def _is_simple_selection(m: Machine, keys: list[Value], taking: list[Value]) -> bool:
    """Whether the keys that take a dimension are slices with positions, or slices with one known list."""
    picked = [_picked(m, key) for key in taking if not is_slice(key) and not is_position(key)]
    is_mixed = bool(picked) and any(map(is_position, keys))
    return None not in picked and len(picked) <= 1 and not is_mixed


def _selected_lengths(
    m: Machine, shape: shapes.Shape, keys: list[Value], taking: list[Value]
) -> list[Length]:
    left, result = list(shape), list[Length]()
    for position, key in enumerate(keys):
        if is_none(key):
            result.append(1)
        elif constant(key) is ...:
            count = len(left) - sum(later in taking for later in keys[position:])
            result, left = result + left[:count], left[count:]
        elif is_position(key):
            left = left[1:]
        elif is_slice(key) and left:
            result.append(_sliced(left.pop(0), key))
        else:
            result += _picked(m, key) or ()
            left = left[1:]
    return result + left


def _leaves_some(shape: shapes.Shape, keys: list[Value]) -> bool:
    """An unknown key may be a tuple, which takes several dimensions."""
    return len(keys) < len(shape) and all(isinstance(key, Array | Const) or is_position(key) for key in keys)


def _picked(m: Machine, key: Value) -> shapes.Shape | None:
    """What takes the place of one dimension, under a list or an array of positions or a flat mask."""
    if isinstance(key, Array):
        shape = shapes.of(key).whole
        if key.traits.dtype == "bool" and shape and len(shape) == 1:
            return (None,)
        return shape if key.traits.dtype == "int" else None
    items = containers.exact_items(m, key)
    return (len(items),) if items and all(map(is_position, items)) else None


def _sliced(length: Length, key: Value) -> Length:
    if not is_slice(key):
        return None
    start, stop, step = bounds = [bound for _, bound in key.items]
    if all(map(is_none, bounds)):
        return length
    if all(is_none(bound) or shapes.integer(bound) is not None for bound in bounds) and constant(step) != 0:
        if length is None or length == VARIES:
            return None
        return len(range(length)[slice(*map(constant, bounds))])
    is_head = constant(start, 1) in (None, 0) and shapes.varies(stop) and length != VARIES
    is_tail = is_none(stop) and shapes.varies(start) and shapes.is_fixed(length)
    return VARIES if is_head or is_tail else None


def _is_tensor(array: Array) -> bool:
    traits = array.traits
    return traits.kind == "tensor" and (
        traits.is_plain or (bool(traits.batch_of) and not traits.is_whole_batch)
    )


def _stand_in(m: Machine, array: Array, *, may_stay: bool) -> Array:
    """A copy of the array for `devices.meet`, which lets what may be a scalar stay on the CPU."""
    traits = Traits(array.traits.kind, may_be_scalar=may_stay, **array.traits.provenance)
    return new_array(m, array.origin, traits, array.placement)


def _placement_after(m: Machine, array: Array, keys: list[Value], node: Node) -> Placement:
    """An index may be on the CPU or on the tensor's device. One of no dimensions is read as a number."""
    if not _is_tensor(array):
        return array.placement
    known = len(m.facts)
    at = node.value if isinstance(node, Subscript) else node
    for key in keys:
        if isinstance(key, Array) and _selects_several(key):
            pair = [(_stand_in(m, key, may_stay=True), node), (_stand_in(m, array, may_stay=False), at)]
            devices.meet(m, pair, node)
    return array.placement if len(m.facts) == known else UNKNOWN_PLACEMENT


def check_write(m: Machine, array: Array, keys: list[Value], value: Value, node: Node) -> None:
    """Slices copy across devices. A mask or a list of positions does not, but for a single number."""
    if not (_is_tensor(array) and isinstance(value, Array) and any(map(_selects_several, keys))):
        return
    if not value.traits.may_be_scalar and set(value.traits.shape or (None,)) != {1}:
        devices.meet(m, [(_stand_in(m, array, may_stay=False), node), (value, node)], node)
