"""What an operation does to an array: the terms in which torch's and NumPy's tables are written."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from dllint.domains.arrays import (
    Array,
    ImageFormat,
    Traits,
    changed,
    devices,
    dtypes,
    new_array,
    rows,
    shapes,
)
from dllint.domains.arrays.shapes import ANY, Extent
from dllint.domains.loaders import LOADER
from dllint.domains.operations import arithmetic
from dllint.flow.core.copying import replace
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import Arguments, Value, is_none
from dllint.syntax.tree import Node


@dataclass
class OperationCall:
    """One operation on one array. `arguments` are those after the array."""

    m: Machine
    array: Array
    name: str
    arguments: Arguments
    # The array's expression.
    at: Node

    @property
    def extent(self) -> Extent:
        return shapes.of(self.array)

    @property
    def is_open(self) -> bool:
        """Whether the call has arguments that cannot be seen."""
        return self.arguments.has_spread or self.arguments.extra is not None

    def given(self, position: int | None, *names: str) -> Value | None:
        value = self.arguments.get(position, *names)
        return None if is_none(value) else value

    def integer(self, position: int | None, *names: str, default: int | None = None) -> int | None:
        value = self.given(position, *names)
        return default if value is None else shapes.integer(value)

    def listed(self, *names: str) -> list[Value] | None:
        named = self.given(None, *names)
        return shapes.listed(self.m, self.arguments.positional if named is None else [named])


Entry = Callable[[OperationCall], Value]
# The methods of NumPy's arrays, which that library registers.
NUMPY_METHODS = Slot[Mapping[str, Entry]]()
_MEASURES = ("sum", "mean", "std", "var", "norm", "equal", "allclose")
_RESHAPES_IN_PLACE = ("squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_", "swapdims_")


def table(rows: Mapping[str, Entry]) -> dict[str, Entry]:
    return {name: entry for names, entry in rows.items() for name in names.split()}


def same_shape(call: OperationCall) -> Extent:
    return call.extent


def same_type(call: OperationCall) -> str | None:
    return call.array.traits.dtype


def float_type(call: OperationCall) -> str | None:
    return dtypes.floating(call.m, call.array.traits.kind, call.array.traits.dtype)


def of_type(dtype: str) -> Callable[[OperationCall], str]:
    return lambda call: dtype


def same_format(call: OperationCall, image_format: ImageFormat) -> ImageFormat:
    return image_format


@dataclass(frozen=True)
class Operation:
    """Gives an array on the same device. What it does not state is unknown."""

    shape: Callable[[OperationCall], Extent] | None = None
    dtype: Callable[[OperationCall], str | None] | None = None
    # The image format of the result, stated by operations that leave the values as they are.
    image_format: Callable[[OperationCall, ImageFormat], ImageFormat] | None = None
    # Every tensor among its arguments must be on that device too.
    meets: bool = False
    # How many positional arguments the operation can have before one that may be a dtype or an output.
    positional: float = math.inf

    def __call__(self, call: OperationCall) -> Value:
        m, array, node = call.m, call.array, call.arguments.node
        traits = array.traits
        extent = shapes.after_step(m, call.extent, self.shape(call)) if self.shape else ANY
        if call.is_open and self.shape is not same_shape:
            extent = Extent(may_be_scalar=extent.may_be_scalar or call.arguments.extra is not None)
        dtype = self.dtype(call) if self.dtype and traits.dtype != "text" else None
        if (asked := call.given(None, "dtype")) is not None:
            dtype = dtypes.named(asked)
        elif call.arguments.extra or len(call.arguments.positional) > self.positional:
            dtype = None
        placement = devices.meet(m, operands(call), node) if self.meets else array.placement
        if self.image_format is None:
            made = Traits(traits.kind, dtype, **traits.provenance, **extent.traits)
            return new_array(m, node, made, placement)
        image_format = traits.image_format and self.image_format(call, traits.image_format)
        result = changed(
            m, array, node, placement, dtype=dtype, image_format=image_format, is_plain=True, **extent.traits
        )
        if dtype in dtypes.WHOLE:
            result.traits = replace(result.traits, wants_gradient=False, has_history=False)
        return result


def operands(call: OperationCall) -> list[tuple[Array, Node]]:
    arguments = call.arguments
    given = [(value, arguments.node_of(position)) for position, value in enumerate(arguments.positional)]
    given += [(value, arguments.node_of(None, name)) for name, value in arguments.keywords.items()]
    found = [(arithmetic.summary(call.m, value, at), at) for value, at in given]
    return [(call.array, call.at), *((array, at) for array, at in found if array is not None)]


def operator(symbol: str) -> Entry:
    """A method that does what an operator does."""

    def entry(call: OperationCall) -> Value:
        m, arguments = call.m, call.arguments
        node = arguments.node
        # In the old `add(alpha, other)`, the tensor comes second.
        position = int(len(arguments.positional) > 1 and call.array.traits.kind == "tensor")
        other = arguments.get(position, "other", "exponent", "mat2") or m.unknown(node)
        result = arithmetic.combine(
            m,
            symbol,
            call.array,
            arithmetic.summary(m, other, node) or other,
            node,
            (call.at, arguments.node_of(position, "other")),
        )
        if isinstance(result, Array) and (len([*arguments.values()]) != 1 or call.is_open):
            # `alpha` and `rounding_mode` change the values, and may change the type.
            result.traits = replace(result.traits, dtype=None, image_format=None)
        return result

    return entry


def clip(call: OperationCall) -> Value:
    return arithmetic.clipped(call.m, call.array, call.arguments)


def _note_measure(array: Array) -> None:
    source = array.traits.batch_of if array.traits.image_format else None
    if source is not None and (loader := source.state.get(LOADER)):
        loader.batches_are_measured = True


def apply(call: OperationCall, entries: Mapping[str, Entry]) -> Value | None:
    """Runs an operation by its entry. None if the table does not have it."""
    is_in_place = call.name.endswith("_") and not call.name.endswith("__")
    entry = entries.get(call.name)
    if entry is None and is_in_place:
        entry = entries.get(call.name[:-1])
    if (output := call.given(None, "out")) is not None:
        for alternative in call.m.possible_values(output):
            forget_contents(alternative)
        return call.m.unknown(call.arguments.node)
    if call.name in _MEASURES:
        _note_measure(call.array)
    result = entry(call) if entry else None
    return _write_in_place(call, result) if is_in_place else result


def _write_in_place(call: OperationCall, result: Value | None) -> Value | None:
    """Gives the array the traits of an operation's result, and returns the value of the call."""
    array = call.array
    before = array.traits
    rows.lose(before.rows)
    if not isinstance(result, Array):
        array.traits = replace(before, image_format=None, unbounded_from=None, **ANY.traits)
        return result
    result.traits = replace(result.traits, dtype=before.dtype)
    # Traits hold on every path, so a change of shape leaves only what is true both before and after.
    after = shapes.of(result)
    is_kept = after == call.extent or call.name not in _RESHAPES_IN_PLACE
    extent = call.extent if is_kept else Extent(may_be_scalar=before.may_be_scalar or after.may_be_scalar)
    array.traits = replace(
        before,
        image_format=result.traits.image_format,
        unbounded_from=result.traits.unbounded_from,
        wants_gradient=before.wants_gradient and result.traits.wants_gradient,
        has_history=before.has_history and result.traits.has_history,
        **extent.traits,
    )
    # What is chained to it changes the same array.
    return result if call.name in _RESHAPES_IN_PLACE else array


def forget_contents(array: Value) -> None:
    if isinstance(array, Array):
        rows.lose(array.traits.rows)
        array.traits = replace(array.traits, dtype=None, image_format=None, unbounded_from=None, **ANY.traits)
