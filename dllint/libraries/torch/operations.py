"""The operations on a tensor. Most are both a method and a function, and `name_` does the same in place."""

from __future__ import annotations

from dataclasses import replace

from dllint.domains import operations
from dllint.domains.arrays import (
    UNKNOWN_PLACEMENT,
    Array,
    Traits,
    changed,
    dtypes,
    host_reads,
    new_array,
    shapes,
)
from dllint.domains.arrays.shapes import ANY, WITH_DIMENSIONS, Extent, exactly
from dllint.domains.facts import Mistake
from dllint.domains.operations import (
    Entry,
    Operation,
    OperationCall,
    float_type,
    of_type,
    operator,
    reshaping,
    same_format,
    same_shape,
    same_type,
)
from dllint.domains.operations.reshaping import reduced, same_rank, with_dimensions
from dllint.flow import containers
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.values import FALSE, NONE, Elements, External, Items, Symbol, Value, constant

_COPY = Operation(same_shape, same_type, same_format)
_FLOAT_FUNCTION = Operation(same_shape, float_type)
_CASTS = {
    "float": "float32",
    "double": "float64",
    "half": "half",
    "long int": "int",
    "bool": "bool",
    "byte": "uint8",
}
_OPERATORS = {
    "add": "+",
    "sub subtract": "-",
    "mul multiply": "*",
    "div divide true_divide": "/",
    "floor_divide": "//",
    "remainder fmod": "%",
    "pow": "**",
    "mm bmm matmul mv dot": "@",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "maximum minimum": "extreme",
}


def _detached(call: OperationCall) -> Value:
    return changed(call.m, call.array, call.arguments.node, wants_gradient=False, has_history=False)


def _numpy(call: OperationCall) -> Value:
    if constant(call.given(None, "force") or FALSE) is False and not call.is_open:
        host_reads.note(call.m, call.array, call.arguments.node, call.arguments.node, "`.numpy()`")
    # `.numpy()` gives an array even of one number.
    changes = {"kind": "numpy", "is_plain": True, "may_be_scalar": False}
    return changed(
        call.m,
        call.array,
        call.arguments.node,
        UNKNOWN_PLACEMENT,
        wants_gradient=False,
        has_history=False,
        **changes,
    )


def _view(call: OperationCall) -> Value:
    """`view(dtype)` reads the same bytes as another type."""
    given = call.given(0, "dtype")
    may_be_type = isinstance(given, External) or (isinstance(given, Symbol) and "dtype" in given.label)
    return (Operation() if may_be_type else reshaping.RESHAPE)(call)


def _needs_positive_input(call: OperationCall) -> Value:
    if (layer := call.array.traits.unbounded_from) is not None and not call.name.endswith("_"):
        call.m.facts.append(Mistake("unguarded-log", call.arguments.node, call.m.guard, call.name, (layer,)))
    return _FLOAT_FUNCTION(call)


def _sum_type(call: OperationCall) -> str | None:
    return "int" if same_type(call) in dtypes.WHOLE else same_type(call)


def _spread(call: OperationCall) -> Extent:
    """The first argument of `std` and `var` may also be `unbiased`."""
    return ANY if isinstance(constant(call.given(0)), bool) else reduced(0, 2)(call)


def _values_and_indices(call: OperationCall) -> Value:
    traits = Traits(is_plain=False, may_be_scalar=True, **call.array.traits.provenance)
    whole = new_array(call.m, call.arguments.node, traits, call.array.placement)
    if call.name not in ("max", "min", "sort"):
        return whole
    shape = same_shape if call.name == "sort" else reduced()
    parts = [Operation(shape, dtype)(call) for dtype in (same_type, of_type("int"))]
    pair = containers.new_tuple(call.m, parts, call.arguments.node)
    pair.attributes.update(values=parts[0], indices=parts[1])
    return pair


def _extreme(call: OperationCall) -> Value:
    """`max` is of all the elements, along an axis, or of two tensors."""
    if not call.is_open and not any(call.arguments.values()):
        return Operation(reduced(), same_type)(call)
    if isinstance(call.given(0, "other"), Array):
        return operator("extreme")(call)
    if call.given(None, "dim", "axis") is not None or call.integer(0) is not None:
        return _values_and_indices(call)
    return _values_and_indices(replace(call, name=""))


def _pieces(call: OperationCall) -> Value:
    """Gives a tuple of unknown length, whose items are on the tensor's device."""
    m, node = call.m, call.arguments.node
    # A part of a batch may be a string, whose `split` takes a separator or nothing.
    if call.name == "split" and not call.array.traits.is_plain and not _has_sizes(call):
        return m.unknown(node)
    piece = Operation(_slices if call.name == "unbind" else same_rank, same_type)(call)
    return containers.new_items(m, "tuple", Elements([(ALWAYS, piece)]), node)


def _has_sizes(call: OperationCall) -> bool:
    has_axis = call.given(None, "dim") is not None
    return has_axis or call.integer(0) is not None or isinstance(call.given(0), Items)


def _slices(call: OperationCall) -> Extent:
    shape = call.extent.whole
    return exactly([None] * (len(shape) - 1)) if shape else ANY


def _extent_of(value: Value) -> Extent:
    if isinstance(value, Array):
        return shapes.of(value)
    return exactly(()) if dtypes.of_number(value) else ANY


def _broadcast(call: OperationCall) -> Extent:
    return shapes.broadcast([call.extent, *map(_extent_of, call.arguments.values())])


def _like_index(call: OperationCall) -> Extent:
    index = call.given(1, "index")
    return shapes.of(index) if isinstance(index, Array) else same_rank(call)


def _where(call: OperationCall) -> Value:
    """With only a condition, `where` gives a tuple of positions."""
    is_choice = len([*call.arguments.values()]) == 2
    return Operation(_broadcast, meets=True)(call) if is_choice else call.m.unknown(call.arguments.node)


def _padded(call: OperationCall) -> Extent:
    amounts = [
        shapes.integer(amount) for amount in containers.exact_items(call.m, call.given(0, "pad")) or ()
    ]
    lengths = list(call.extent.whole or ())
    if not amounts or len(amounts) % 2 or len(amounts) > 2 * len(lengths):
        return same_rank(call)
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        old = lengths[-axis]
        if before is None or after is None or old is None:
            lengths[-axis] = None
        elif shapes.is_fixed(old):
            lengths[-axis] = max(old + before + after, 0)
    return exactly(lengths)


def _pooled(call: OperationCall) -> Extent:
    """The shape after pooling, which is worked out only for windows that do not overlap."""
    count, shape = int(call.name[-2]), call.extent.whole
    if not shape:
        return WITH_DIMENSIONS
    given = shapes.listed(call.m, call.arguments.positional) if len([*call.arguments.values()]) == 1 else None
    sizes = [shapes.integer(size) for size in (given or [NONE]) * count][:count]
    if "adaptive" not in call.name:
        pairs = zip(shape[-count:], sizes, strict=False)
        sizes = [n // size if n and size and shapes.is_fixed(n) else None for n, size in pairs]
    return exactly((*shape[:-count], *sizes))


def _max_pool(call: OperationCall) -> Value:
    may_give_indices = len(call.arguments.positional) > (1 if "adaptive" in call.name else 5)
    if may_give_indices or call.is_open or "return_indices" in call.arguments.keywords:
        return _values_and_indices(call)
    return Operation(_pooled, same_type)(call)


def _interpolated(call: OperationCall) -> Extent:
    shape, size = call.extent.whole, call.given(0, "size")
    if not shape:
        return WITH_DIMENSIONS
    count = len(shape[2:])
    given = shapes.listed(call.m, [size]) if size else None
    return exactly((*shape[:2], *[shapes.length(n) for n in (given or [NONE]) * count][:count]))


_ACTIVATIONS: dict[str, Entry] = {
    "relu": Operation(same_shape, same_type),
    "sigmoid tanh": _FLOAT_FUNCTION,
    "softmax log_softmax": Operation(same_shape, same_type, positional=1),
}
_SHARED: dict[str, Entry] = {
    **_ACTIVATIONS,
    **{names: operator(symbol) for names, symbol in _OPERATORS.items()},
    "clone": _COPY,
    "detach": _detached,
    "unsqueeze": reshaping.UNSQUEEZE,
    "squeeze": reshaping.SQUEEZE,
    "reshape": reshaping.RESHAPE,
    "flatten": reshaping.FLATTEN,
    "ravel": reshaping.RAVEL,
    "permute t": reshaping.PERMUTE,
    "transpose swapaxes swapdims": reshaping.SWAP,
    "movedim moveaxis": reshaping.MOVE_AXIS,
    "tile": reshaping.TILE,
    "broadcast_to": reshaping.EXPAND,
    "repeat_interleave": reshaping.REPEAT_EACH,
    "flip roll": reshaping.REORDER,
    "clip clamp": operations.clip,
    "square": Operation(same_shape, lambda call: None if same_type(call) == "bool" else same_type(call)),
    "abs neg round floor ceil sign triu tril nan_to_num": Operation(same_shape, same_type),
    "exp sin cos rsqrt reciprocal log1p log2 log10 erf": _FLOAT_FUNCTION,
    "log sqrt": _needs_positive_input,
    "isnan isinf isfinite logical_not": Operation(same_shape, of_type("bool")),
    "logical_and logical_or": Operation(_broadcast, of_type("bool"), meets=True),
    "cumsum cumprod": Operation(same_shape, _sum_type),
    "argsort": Operation(same_shape, of_type("int")),
    "sum prod": Operation(reduced(), _sum_type),
    "mean amax amin": Operation(reduced(), same_type),
    "std var": Operation(_spread, same_type),
    "norm": Operation(reduced(1, 2), same_type, positional=3),
    "argmax argmin": Operation(reduced(), of_type("int")),
    "any all": Operation(
        reduced(), lambda call: same_type(call) and ("uint8" if same_type(call) == "uint8" else "bool")
    ),
    "max min": _extreme,
    "topk sort": _values_and_indices,
    "split chunk tensor_split unbind": _pieces,
    "masked_fill": Operation(_broadcast, same_type, meets=True),
    "masked_select": Operation(lambda call: exactly((None,)), same_type, meets=True),
    "gather": Operation(_like_index, same_type, meets=True),
    "index_select": Operation(same_rank, same_type, meets=True),
    "scatter scatter_add index_add": Operation(same_shape, same_type, meets=True),
    "where": _where,
}
FUNCTIONS = operations.table(_SHARED)
METHODS = operations.table(
    {
        **_SHARED,
        **{names: Operation(same_shape, of_type(dtype), same_format) for names, dtype in _CASTS.items()},
        "contiguous requires_grad_ share_memory_": _COPY,
        "numpy": _numpy,
        "view": _view,
        "view_as reshape_as": reshaping.RESHAPE_AS,
        "repeat": reshaping.TILE,
        "expand": reshaping.EXPAND,
        "expand_as": reshaping.EXPAND_AS,
        "normal_ uniform_ bernoulli_ random_ zero_ fill_ copy_": Operation(same_shape, same_type),
    }
)
FUNCTIONAL = operations.table(
    {
        **_ACTIVATIONS,
        "dropout leaky_relu elu gelu silu softplus normalize": Operation(same_shape, same_type),
        "pad": Operation(_padded, same_type),
        "avg_pool1d avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d": Operation(_pooled, same_type),
        "max_pool1d max_pool2d adaptive_max_pool2d": _max_pool,
        "interpolate": Operation(_interpolated, same_type),
        "one_hot": Operation(with_dimensions, of_type("int")),
        "embedding conv1d conv2d grid_sample": Operation(with_dimensions, meets=True),
        "linear": Operation(meets=True),
    }
)
