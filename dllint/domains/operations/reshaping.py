"""The shapes that operations give, and what becomes of an image that is rearranged."""

from __future__ import annotations

from collections.abc import Callable

from dllint.domains.arrays import VARIES, Array, ImageFormat, shapes
from dllint.domains.arrays.shapes import ANY, WITH_DIMENSIONS, Extent, Length, exactly
from dllint.domains.images import formats
from dllint.domains.operations import Operation, OperationCall, same_format, same_type
from dllint.flow.core.copying import replace
from dllint.flow.core.values import Value, constant

_AXIS = ("dim", "axis")
_CHANNEL_MOVES = ([2, 0, 1], [1, 2, 0], [0, 3, 1, 2], [0, 2, 3, 1])


def same_rank(call: OperationCall) -> Extent:
    return call.extent.without_lengths()


def with_dimensions(call: OperationCall) -> Extent:
    return WITH_DIMENSIONS


def _expanded_as(call: OperationCall) -> Extent:
    """The shape after `expand_as`, which loses no dimension."""
    extent = like_argument(call)
    return WITH_DIMENSIONS if extent.may_be_scalar and not call.extent.may_be_scalar else extent


def like_argument(call: OperationCall) -> Extent:
    other = call.given(0, "other")
    return shapes.of(other) if isinstance(other, Array) else Extent(may_be_scalar=call.extent.may_be_scalar)


def _axes_given(call: OperationCall, position: int = 0) -> list[Value] | None:
    axis = call.given(position, *_AXIS)
    return None if axis is None else shapes.listed(call.m, [axis])


def _needs_more_dimensions(given: list[Value] | None) -> bool:
    """Naming axis 1 takes two dimensions, so one is left."""
    numbers = [shapes.integer(value) for value in given or ()]
    return bool(numbers) and all(n is not None and n not in (0, -1) for n in numbers)


def reduced(position: int = 0, keep_position: int | None = 1) -> Callable[[OperationCall], Extent]:
    def extent(call: OperationCall) -> Extent:
        shape, given = call.extent.whole, _axes_given(call, position)
        keep = call.given(keep_position, "keepdim", "keepdims")
        keeps = False if keep is None else constant(keep)
        if keeps is True and shape is None:
            return Extent(may_be_scalar=call.extent.may_be_scalar)
        if not isinstance(keeps, bool):
            return ANY
        if call.given(position, *_AXIS) is None:
            return exactly([1] * len(shape or ()) if keeps else ())
        if not shape or (axes := shapes.axes(given, len(shape))) is None:
            return Extent(may_be_scalar=not _needs_more_dimensions(given))
        return exactly(1 if at in axes else n for at, n in enumerate(shape) if keeps or at not in axes)

    return extent


def _unsqueezed(call: OperationCall) -> Extent:
    shape = call.extent.whole
    axes = shapes.axes(_axes_given(call), len(shape or ()) + 1)
    if shape is None or axes is None or len(axes) > 1:
        return WITH_DIMENSIONS
    return exactly((*shape[: axes[0]], 1, *shape[axes[0] :]))


def _squeezed(call: OperationCall) -> Extent:
    shape = call.extent.whole
    given = call.listed(*_AXIS)
    if shape is None:
        return Extent(may_be_scalar=not _needs_more_dimensions(given))
    axes = list(range(len(shape))) if call.given(0, *_AXIS) is None else shapes.axes(given, len(shape))
    if axes is not None and all(shapes.is_fixed(shape[axis]) for axis in axes):
        return exactly(n for axis, n in enumerate(shape) if n != 1 or axis not in axes)
    has_a_long_axis = any(shapes.is_fixed(n) and n != 1 for n in shape)
    spares_an_axis = axes is not None and len(axes) < len(shape)
    return Extent(may_be_scalar=not (has_a_long_axis or spares_an_axis or _needs_more_dimensions(given)))


def _reshaped(call: OperationCall) -> Extent:
    sizes, count = call.listed("shape", "size", "newshape"), _count(call)
    if sizes is None:
        return Extent(may_be_scalar=call.extent.may_be_scalar or count == 1)
    lengths = [shapes.length(size) if not shapes.varies(size) else None for size in sizes]
    rest = shapes.product([n for n, size in zip(lengths, sizes, strict=True) if constant(size) != -1])
    if not rest:
        free = None
    elif count and count != VARIES:
        free = count // rest
    else:
        free = count
    return exactly(free if constant(size) == -1 else n for n, size in zip(lengths, sizes, strict=True))


def _count(call: OperationCall) -> Length:
    return None if (shape := call.extent.whole) is None else shapes.product(shape)


def flat(call: OperationCall) -> Extent:
    return exactly((_count(call),))


def _flattened(call: OperationCall) -> Extent:
    start, end = call.integer(0, "start_dim", default=0), call.integer(1, "end_dim", default=-1)
    shape = call.extent.whole
    if (start, end) == (0, -1):
        return flat(call)
    if not shape or start is None or end is None:
        return WITH_DIMENSIONS
    start, end = start % len(shape), end % len(shape) + 1
    return exactly((*shape[:start], shapes.product(shape[start:end]), *shape[end:]))


def _permuted(call: OperationCall) -> Extent:
    shape = call.extent.whole
    if shape is not None and call.given(0, "dims", "axes") is None:
        return exactly(shape[::-1])
    given = call.listed("dims", "axes")
    axes = shapes.axes(given, len(shape or ()))
    if shape and axes:
        return exactly(shape[axis] for axis in axes)
    return exactly([None] * len(given)) if given else same_rank(call)


def _swapped(call: OperationCall) -> Extent:
    lengths = list(call.extent.whole or ())
    axes = shapes.axes(call.arguments.positional, len(lengths))
    if axes is None or len(axes) != 2:
        return same_rank(call)
    lengths[axes[0]], lengths[axes[1]] = lengths[axes[1]], lengths[axes[0]]
    return exactly(lengths)


def _tiled(call: OperationCall) -> Extent:
    given, shape = call.listed("repeats", "dims", "reps"), call.extent.whole
    if not given or shape is None:
        return Extent(may_be_scalar=given == [] and call.extent.may_be_scalar)
    rank = max(len(given), len(shape))
    times = [1] * (rank - len(given)) + [shapes.length(value) for value in given]
    return exactly(map(shapes.product, zip((1,) * (rank - len(shape)) + shape, times, strict=True)))


def _expanded(call: OperationCall) -> Extent:
    given, shape = call.listed("size", "shape"), call.extent.whole
    if given is None:
        return Extent(may_be_scalar=call.extent.may_be_scalar)
    before = ((None,) * len(given) + (shape or ()))[len(shape or ()) :]
    return exactly(
        old if constant(n) == -1 else shapes.length(n) for n, old in zip(given, before, strict=True)
    )


def _without_size(call: OperationCall, image_format: ImageFormat) -> ImageFormat:
    return replace(image_format, size=None)


def _turned(call: OperationCall, image_format: ImageFormat) -> ImageFormat:
    """The image format after axes are exchanged, where height and width may change places."""
    order = [constant(axis) for axis in call.listed("dims", "axes") or ()]
    is_kept = len(set(image_format.size or ())) == 1 or order in _CHANNEL_MOVES
    moved = formats.stepped(image_format, "", call.arguments.node, "axes")
    return moved if is_kept else replace(moved, size=None)


def _with_copies(call: OperationCall, image_format: ImageFormat) -> ImageFormat:
    """`repeat(3, 1, 1)` and `expand(3, -1, -1)` make three channels of a tensor's one."""
    sizes = [constant(size) for size in call.listed() or ()]
    unchanged = -1 if call.name == "expand" else 1
    is_known = call.array.traits.kind == "tensor" and call.name in ("repeat", "tile", "expand")
    if not is_known or sizes[-2:] != [unchanged] * 2 or len(sizes) not in (3, 4):
        return replace(image_format, channels=None, order=None, size=None)
    if sizes[-3] == unchanged:
        return image_format
    channels = sizes[-3] if image_format.channels == 1 and isinstance(sizes[-3], int) else None
    return formats.stepped(image_format, call.name, call.arguments.node, channels=channels, order=None)


def _reordered(call: OperationCall, image_format: ImageFormat) -> ImageFormat:
    """The image format after an axis is reordered, which may be that of the channels."""
    return replace(image_format, order=None)


UNSQUEEZE = Operation(_unsqueezed, same_type, same_format)
SQUEEZE = Operation(_squeezed, same_type, same_format)
RESHAPE = Operation(_reshaped, same_type, _without_size)
RESHAPE_AS = Operation(like_argument, same_type, _without_size)
FLATTEN = Operation(_flattened, same_type, _without_size)
RAVEL = Operation(flat, same_type, _without_size)
PERMUTE = Operation(_permuted, same_type, _turned)
SWAP = Operation(_swapped, same_type, _turned)
MOVE_AXIS = Operation(same_rank, same_type, _turned)
TILE = Operation(_tiled, same_type, _with_copies)
EXPAND = Operation(_expanded, same_type, _with_copies)
EXPAND_AS = Operation(_expanded_as, same_type, _with_copies)
REPEAT_EACH = Operation(with_dimensions, same_type, _with_copies)
REORDER = Operation(lambda call: call.extent, same_type, _reordered)
