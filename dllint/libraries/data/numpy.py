"""NumPy's arrays: the functions that make them, and the operations on them."""

from __future__ import annotations

from dataclasses import replace

from dllint.domains import operations
from dllint.domains.arrays import (
    NUMBERS,
    UNKNOWN_PLACEMENT,
    Array,
    Traits,
    changed,
    dtypes,
    literals,
    new_array,
    shapes,
)
from dllint.domains.arrays.rows import Rows
from dllint.domains.images import formats
from dllint.domains.operations import (
    Entry,
    Operation,
    OperationCall,
    float_type,
    joining,
    of_type,
    operator,
    reshaping,
    same_format,
    same_shape,
    same_type,
)
from dllint.domains.operations.reshaping import reduced, same_rank, with_dimensions
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Const, Items, Value, constant
from dllint.flow.text import fragments
from dllint.index.vocabulary import Topic
from dllint.libraries.data import pandas
from dllint.libraries.stdlib import handles
from dllint.libraries.torch.functions import extent_made, range_type
from dllint.libraries.torch.tensors import type_given

# Only its use will show whether `np.load` gave an array.
MAY_BE_ARCHIVE = Slot[bool](is_distinctive=True)


def _mean_type(call: OperationCall) -> str | None:
    return "float64" if same_type(call) in dtypes.WHOLE else same_type(call)


def _sum_type(call: OperationCall) -> str | None:
    return {"bool": "int", "uint8": None}.get(same_type(call) or "", same_type(call))


def _reduced(call: OperationCall) -> shapes.Extent:
    return reduced(0, None)(call) if len(call.arguments.positional) < 3 else shapes.ANY


def _reshape(call: OperationCall) -> Value:
    """In `reshape(shape, "F")`, the text is no length."""
    has_order = any(isinstance(constant(value), str) for value in call.arguments.positional)
    return (Operation(None, same_type) if has_order else reshaping.RESHAPE)(call)


def _repeated(call: OperationCall) -> shapes.Extent:
    return shapes.exactly((None,)) if call.given(1, "axis") is None else shapes.WITH_DIMENSIONS


def _alone(entry: Entry) -> Entry:
    """Applies an operation only without further arguments, which may be an output or ask for more results."""
    return lambda call: (
        call.m.unknown(call.arguments.node) if call.is_open or any(call.arguments.values()) else entry(call)
    )


def _resize(call: OperationCall) -> Value:
    operations.forget_contents(call.array)
    return call.m.unknown(call.arguments.node)


_SHARED: dict[str, Entry] = {
    "copy": Operation(same_shape, same_type, same_format),
    "reshape": _reshape,
    "ravel": reshaping.RAVEL,
    "squeeze": reshaping.SQUEEZE,
    "transpose": reshaping.PERMUTE,
    "swapaxes": reshaping.SWAP,
    "repeat": replace(reshaping.REPEAT_EACH, shape=_repeated),
    "clip": operations.clip,
    "round": Operation(same_shape, lambda call: None if same_type(call) == "bool" else same_type(call)),
    "sum prod": Operation(_reduced, _sum_type, positional=1),
    "mean std var": Operation(_reduced, _mean_type, positional=1),
    "max min": Operation(_reduced, same_type, positional=1),
    "argmax argmin": Operation(_reduced, of_type("int")),
    "dot": Operation(),
}
METHODS = operations.table({**_SHARED, "flatten": reshaping.RAVEL, "resize": _resize})
FUNCTIONS = operations.table(
    {
        **_SHARED,
        "expand_dims": reshaping.UNSQUEEZE,
        "moveaxis": reshaping.MOVE_AXIS,
        "tile": reshaping.TILE,
        "flip fliplr flipud roll": reshaping.REORDER,
        "pad": Operation(same_rank, same_type),
        "nan_to_num": Operation(same_shape, same_type),
        "abs": _alone(Operation(same_shape, same_type)),
        "exp log log1p sqrt sin cos tanh": _alone(Operation(same_shape, float_type)),
        "unique": _alone(Operation(with_dimensions, same_type)),
        "add": operator("+"),
        "subtract": operator("-"),
        "multiply": operator("*"),
        "divide": operator("/"),
        "matmul": operator("@"),
        "maximum minimum": operator("extreme"),
    }
)


def _operation(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """Applies a function to an array. A tensor or a data frame gives an unknown, as it may keep its kind."""
    node = arguments.node

    def one(array: Value) -> Value:
        if isinstance(array, Items) or (isinstance(array, Array) and array.traits.kind == "pil"):
            array = _converted(m, array, arguments)
        if not isinstance(array, Array) or array.traits.kind not in ("numpy", None):
            return m.unknown(node)
        call = OperationCall(
            m, array, name.rpartition(".")[2], arguments.shifted([], drop=1), arguments.node_of(0)
        )
        return operations.apply(call, FUNCTIONS) or m.unknown(node)

    return m.each(arguments.get(0) or NONE, one)


def _converted(m: Machine, data: Value, arguments: Arguments) -> Array:
    node = arguments.node
    if isinstance(data, Array):
        changes = {"wants_gradient": False, "has_history": False, "is_plain": True}
        if data.traits.kind == "pil":
            changes["may_be_scalar"] = False
        made = changed(m, data, node, UNKNOWN_PLACEMENT, kind="numpy", **changes)
    elif pandas.is_table(data):
        made = pandas.values_of(m, data, node)
    else:
        dtype, extent = literals.read(m, data, "numpy")
        items = (
            [one for _, item in data.items for one in m.possible_values(item)]
            if isinstance(data, Items)
            else []
        )
        image_format = joining.shared_format(items, node)
        made = new_array(m, node, Traits("numpy", dtype, image_format=image_format, **extent.traits))
    made.memo[NUMBERS] = formats.numbers(m, data)
    return made


def _array(m: Machine, name: str, arguments: Arguments) -> Value | None:
    def one(data: Value) -> Value:
        made = _converted(m, data, arguments)
        made.traits = replace(made.traits, dtype=type_given(arguments, made.traits.dtype, 1))
        adds_dimensions = name.endswith("ascontiguousarray") and made.traits.may_be_scalar
        if adds_dimensions or "ndmin" in arguments.keywords:
            made.traits = replace(made.traits, shape=None)
        return made

    return m.each(arguments.get(0, "object", "a") or NONE, one)


def _cast(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """`np.float32(x)` makes a number of a number, and an array of anything else."""

    def one(data: Value) -> Value:
        if not isinstance(data, Array | Items):
            number = m.unknown(arguments.node)
            number.type_name = name if ".int" in name else ""
            return number
        made = _converted(m, data, arguments)
        made.traits = replace(made.traits, dtype=dtypes.named(Const(name)))
        return made

    return m.each(arguments.get(0) or NONE, one)


def _create(m: Machine, name: str, arguments: Arguments) -> Value | None:
    maker = name.rpartition(".")[2]
    if arguments.keywords.keys() & {"retstep", "like"} or (
        maker == "linspace" and len(arguments.positional) > 4
    ):
        return None
    dtype: str | None = "float64"
    if maker == "full":
        dtype = literals.read(m, arguments.get(1, "fill_value") or NONE, "numpy")[0]
    elif maker == "arange":
        dtype = range_type(m, "numpy", arguments) if len(arguments.positional) < 4 else None
    position = {"full": 2, "eye": 3, "arange": 3, "linspace": None}.get(maker, 1)
    extent = extent_made(m, maker if position != 1 else "full", arguments)
    if maker == "linspace" and not all(map(dtypes.of_number, arguments.positional[:2])):
        # The two ends may be arrays.
        extent = shapes.WITH_DIMENSIONS
    return new_array(
        m, arguments.node, Traits("numpy", type_given(arguments, dtype, position), **extent.traits)
    )


def _like(m: Machine, name: str, arguments: Arguments) -> Value | None:
    def one(model: Value) -> Value:
        like = _converted(m, model, arguments)
        dtype = type_given(arguments, like.traits.dtype, 2 if name.endswith("full_like") else 1)
        extent = shapes.ANY if "shape" in arguments.keywords else shapes.of(like)
        return new_array(m, arguments.node, Traits("numpy", dtype, **extent.traits))

    return m.each(arguments.get(0, "a") or NONE, one)


def _join(m: Machine, name: str, arguments: Arguments) -> Value | None:
    ways: dict[str, joining.Way] = {"numpy.stack": "stack", "numpy.concatenate": "concatenate"}
    return joining.join(m, "numpy", ways.get(name, "other"), arguments)


def _read_text(m: Machine, name: str, arguments: Arguments) -> Value | None:
    is_plain = not arguments.keywords.keys() & {"unpack", "names", "converters"}
    dtype = dtypes.named(given) if (given := arguments.get(1, "dtype")) else type_given(arguments, "float64")
    traits = Traits("numpy", dtype, rows=Rows(arguments.node), may_be_scalar=True)
    return new_array(m, arguments.node, traits) if is_plain else None


def _load(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """An .npy file gives an array; an .npz file gives an archive that holds its file open."""

    def one(path: Value) -> Value:
        text = fragments(path)
        if text.endswith(".npz"):
            return handles.NPZ.open(m, name, arguments.node)
        if text.endswith(".npy") and m.process is not None and "allow_pickle" not in arguments.keywords:
            return new_array(m, arguments.node, Traits("numpy", image_format=formats.UNKNOWN_SOURCE))
        loaded = m.unknown(arguments.node)
        if not text.endswith(".npy") and "mmap_mode" not in arguments.keywords:
            loaded.memo[MAY_BE_ARCHIVE] = True
        return loaded

    return m.each(arguments.get(0, "file") or NONE, one)


def register(knowledge: Knowledge) -> None:
    knowledge.parts[operations.NUMPY_METHODS] = METHODS
    knowledge.function(_array, *each("numpy.", "array asarray ascontiguousarray"))
    knowledge.function(_cast, *each("numpy.", "float32 float64 uint8 int64 int32"))
    knowledge.function(_create, *each("numpy.", "zeros ones empty full eye arange linspace"))
    knowledge.function(_like, *each("numpy.", "zeros_like ones_like empty_like full_like"))
    knowledge.function(_join, *each("numpy.", "stack concatenate vstack hstack dstack column_stack"))
    knowledge.function(_operation, *(f"numpy.{name}" for name in FUNCTIONS))
    knowledge.function(_read_text, *each("numpy.", "loadtxt genfromtxt"))
    knowledge.function(_load, "numpy.load", topic=Topic.UNPICKLABLE)
    knowledge.gives_data.add(True, each("", "numpy.* scipy.* sklearn.* yaml.*"))
