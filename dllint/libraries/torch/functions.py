"""torch's functions: those that make tensors, and those that combine them."""

from __future__ import annotations

from dataclasses import replace

from dllint.domains import operations
from dllint.domains.arrays import (
    NUMBERS,
    UNKNOWN_PLACEMENT,
    Array,
    Placement,
    Traits,
    devices,
    dtypes,
    literals,
    new_array,
    shapes,
)
from dllint.domains.facts import WorkerRun
from dllint.domains.images.formats import numbers
from dllint.domains.operations import joining
from dllint.flow import containers
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, Const, Elements, External, Symbol, Value, constant
from dllint.index.vocabulary import Topic
from dllint.libraries.stdlib import randomness
from dllint.libraries.torch.operations import FUNCTIONAL, FUNCTIONS
from dllint.libraries.torch.tensors import placement_given, type_given


def _made(m: Machine, arguments: Arguments, traits: Traits, placement: Placement | None = None) -> Array:
    traits = replace(
        traits,
        dtype=type_given(arguments, traits.dtype),
        wants_gradient=constant(arguments.keywords.get("requires_grad")) is True,
        has_history=False,
    )
    given = placement_given(m, arguments)
    if placement is None and 0 in (traits.shape or ()):
        # An empty tensor is a placeholder, or the start of a `cat`, which skips it on any device.
        placement = UNKNOWN_PLACEMENT
    made = new_array(m, arguments.node, traits, given or placement or devices.fresh_cpu(m, arguments.node))
    if given is not None:
        devices.note_move(m, made, given, arguments.node)
    return made


def _create(m: Machine, name: str, arguments: Arguments) -> Value | None:
    last = name.rpartition(".")[2]
    randomness.draw(m, arguments.keywords.get("generator"), arguments)
    if last.startswith("rand") and last != "randperm":
        randomness.note_random(m)
    if isinstance(m.process, WorkerRun) and placement_given(m, arguments) is None:
        m.process.uses_default_device = True
    dtype = "int" if last in ("randint", "randperm") else dtypes.default_float(m, "tensor")
    if last == "full":
        dtype = literals.read(m, arguments.get(1, "fill_value") or NONE, "tensor")[0]
        dtype = None if isinstance(arguments.get(1, "fill_value"), Array) else dtype
    elif last == "arange":
        dtype = range_type(m, "tensor", arguments)
    return _made(m, arguments, Traits(dtype=dtype, is_made_up=True, **extent_made(m, last, arguments).traits))


def range_type(m: Machine, kind: str, arguments: Arguments) -> str | None:
    bounds = [
        *arguments.positional,
        *filter(None, map(arguments.keywords.get, ("start", "end", "stop", "step"))),
    ]
    types = [dtypes.of_number(bound) for bound in bounds]
    if "float64" in types:
        return dtypes.default_float(m, kind)
    return "int" if set(types) == {"int"} and not arguments.has_spread else None


def extent_made(m: Machine, maker: str, arguments: Arguments) -> shapes.Extent:
    """The shape of what one of torch's or NumPy's constructors makes."""
    given = arguments.positional
    if maker in ("arange", "randperm"):
        is_count = len(given) == 1 and not arguments.keywords.keys() & {"end", "stop", "step"}
        return shapes.exactly([shapes.length(given[0]) if is_count and not arguments.has_spread else None])
    if maker == "linspace":
        return shapes.exactly([shapes.length(arguments.get(2, "steps", "num"))])
    if maker == "eye":
        rows = arguments.get(0, "n", "N")
        return shapes.exactly(map(shapes.length, (rows, arguments.get(1, "m", "M") or rows)))
    named = arguments.get(None, "size", "shape")
    sizes = {"full": given[:1], "randint": given[-1:]}.get(maker, given) if named is None else [named]
    return shapes.WITH_DIMENSIONS if arguments.has_spread else shapes.written(m, sizes)


def _from_data(m: Machine, name: str, arguments: Arguments) -> Value | None:
    last = name.rpartition(".")[2]
    is_class = last.endswith("Tensor")
    placement = devices.accelerator(m, arguments.node) if ".cuda." in name else None

    def one(data: Value) -> Value:
        traits, source = _taken_from_data(m, last, data)
        if is_class:
            traits = _of_class(m, name, traits, data, arguments)
        elif len(arguments.positional) > 1:
            traits = replace(traits, dtype=type_given(arguments, traits.dtype, 1))
            if len(arguments.positional) > 2:
                source = UNKNOWN_PLACEMENT
        made = _made(m, arguments, traits, placement or source)
        if isinstance(data, Array) and (placement is not None or "device" in arguments.keywords):
            devices.note_move(m, data, made.placement, arguments.node)
        if not (is_class and isinstance(data, Const)):
            made.memo[NUMBERS] = numbers(m, data)
        if placement is not None and not isinstance(data, Array):
            devices.note_move(m, made, placement, arguments.node)
        return made

    nothing = containers.new_items(m, "list", Elements([], is_exact=True), arguments.node)
    return m.each(arguments.get(0, "data") or (m.unknown(None) if arguments.has_spread else nothing), one)


def _taken_from_data(m: Machine, maker: str, data: Value) -> tuple[Traits, Placement | None]:
    """The traits that a new tensor has from its data, and the data's placement if the tensor keeps that."""
    if isinstance(data, Array):
        traits = replace(data.traits, kind="tensor", is_plain=True, is_whole_batch=False)
        is_numpy = data.traits.kind == "numpy" or maker == "from_numpy"
        return traits, None if is_numpy else data.placement
    dtype, extent = literals.read(m, data, "tensor")
    # These two take numbers, and keep the device of a tensor that they are given.
    if maker in ("as_tensor", "tensor"):
        return Traits(dtype=dtype, **extent.traits), UNKNOWN_PLACEMENT if isinstance(data, Symbol) else None
    if not extent.shape:
        extent = shapes.WITH_DIMENSIONS
    return Traits(dtype=dtype, **extent.traits), None


def _of_class(m: Machine, name: str, traits: Traits, data: Value, arguments: Arguments) -> Traits:
    """The traits of what `FloatTensor` or its like makes. These classes take sizes as well as data."""
    dtype = dtypes.named(External(name))
    if name == "torch.Tensor":
        # `torch.Tensor` leaves a tensor's type as it is.
        is_tensor = isinstance(data, Array) and data.traits.kind != "numpy"
        dtype = None if is_tensor else dtypes.default_float(m, "tensor")
    if isinstance(data, Const) or len(arguments.positional) > 1:
        return Traits(dtype=dtype, is_made_up=True, **extent_made(m, "empty", arguments).traits)
    # A tuple may be a tensor's `shape`, and a NumPy scalar is a length.
    may_be_sizes = getattr(data, "kind", "") == "tuple" or (isinstance(data, Array) and traits.may_be_scalar)
    return replace(traits, dtype=dtype, shape=None if may_be_sizes else traits.shape)


def _like(m: Machine, name: str, arguments: Arguments) -> Value | None:
    def one(model: Value) -> Value:
        if not isinstance(model, Array):
            return _made(m, arguments, Traits(may_be_scalar=True), UNKNOWN_PLACEMENT)
        return _made(
            m, arguments, Traits(dtype=model.traits.dtype, **shapes.of(model).traits), model.placement
        )

    return m.each(arguments.get(0, "input") or NONE, one)


def _variable(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return arguments.get(0, "data")


def _join(m: Machine, name: str, arguments: Arguments) -> Value | None:
    last = name.rpartition(".")[2]
    ways: dict[str, joining.Way] = {"stack": "stack", "pad_sequence": "pad"}
    return joining.join(m, "tensor", ways.get(last, "concatenate" if "cat" in last else "other"), arguments)


def _function(m: Machine, name: str, arguments: Arguments) -> Value | None:
    owner, _, last = name.rpartition(".")
    node = arguments.node
    randomness.draw(m, arguments.keywords.get("generator"), arguments)
    first = arguments.get(0, "input")
    entries = {"torch": FUNCTIONS, "torch.nn.functional": FUNCTIONAL}.get(owner)
    if entries is None or not last.islower() or first is None:
        return None
    if last == "is_tensor" and isinstance(first, Array):
        is_tensor = first.behaviour.is_instance(first, "Tensor")
        return None if is_tensor is None else Const(is_tensor)
    if not any(isinstance(alternative, Array) for alternative in m.possible_values(first)):
        return None
    rest = arguments.shifted([], drop=1)
    rest.keywords = {key: value for key, value in rest.keywords.items() if key != "input"}

    def one(array: Value) -> Value:
        if not isinstance(array, Array) or array.traits.kind in ("numpy", "pil"):
            return m.unknown(node)
        call = operations.OperationCall(m, array, last, rest, arguments.node_of(0, "input"))
        return operations.apply(call, entries) or m.unknown(node)

    return m.each(first, one)


def register(knowledge: Knowledge) -> None:
    knowledge.function(
        _create,
        *each("torch.", "zeros ones empty rand randn full eye randint arange linspace randperm"),
        topic=Topic.TENSOR,
    )
    knowledge.function(
        _from_data,
        *each("torch.", "tensor as_tensor from_numpy Tensor FloatTensor LongTensor IntTensor DoubleTensor"),
        *each("torch.", "BoolTensor ByteTensor"),
        *each("torch.cuda.", "FloatTensor LongTensor"),
        topic=Topic.TENSOR,
    )
    knowledge.function(
        _like, *each("torch.", "zeros_like ones_like empty_like rand_like randn_like full_like")
    )
    knowledge.function(_variable, "torch.autograd.Variable", "torch.autograd.variable.Variable")
    knowledge.function(
        _join,
        *each("torch.", "cat concat concatenate stack hstack vstack"),
        "torch.nn.utils.rnn.pad_sequence",
    )
    # These make their lengths or batch sizes on the CPU, wherever the data is.
    knowledge.about(
        Topic.TENSOR, *each("torch.nn.utils.rnn.", "pad_packed_sequence pack_padded_sequence pack_sequence")
    )
    knowledge.function(_function, "torch.*", "torch.nn.functional.*")
    knowledge.gives_data.add(True, ["torch.*"])
    knowledge.gives_data.add(False, ["torch.hub.*", "torch.jit.*", "torch.utils.*", "torch.distributed.*"])
