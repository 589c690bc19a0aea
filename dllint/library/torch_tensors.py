"""What tensors, arrays and images do: their methods, operators and torch's functions on them."""

from __future__ import annotations

from dataclasses import replace

from dllint.flow import calls, containers, iteration
from dllint.flow.guards import ALWAYS, Guard
from dllint.flow.knowledge import each
from dllint.flow.machine import Machine
from dllint.flow.values import (
    NONE,
    Arguments,
    Const,
    Elements,
    External,
    Items,
    Object,
    Symbol,
    Value,
    constant,
)
from dllint.library import arithmetic, devices, imaging, models, randomness
from dllint.library.arrays import NOWHERE, VARIES, Array, ArrayKind, Place, Traits, changed, new_array
from dllint.library.catalogue import KNOWN
from dllint.library.facts import Mistake
from dllint.library.pictures import numbers
from dllint.source.syntax import Node

_CASTS = {
    "float": "float32",
    "double": "float64",
    "half": "half",
    "long": "int",
    "int": "int",
    "bool": "bool",
    "byte": "uint8",
}
_DTYPES = {
    **_CASTS,
    "float32": "float32",
    "float64": "float64",
    "int64": "int",
    "int32": "int",
    "uint8": "uint8",
}
_SAME_VALUES = """contiguous clone detach copy requires_grad_ pin_memory unsqueeze unsqueeze_ squeeze permute transpose
view reshape flatten expand repeat t view_as expand_as"""
_NOT_TENSORS = (
    "item tolist size dim numel ndimension nelement stride element_size data_ptr is_contiguous keys"
)
_ELEMENTWISE = "abs exp exp_ neg relu sigmoid tanh softmax log_softmax sin cos pow round floor ceil triu tril normal_ uniform_ zero_ fill_ log sqrt"
_REDUCTIONS = "sum mean max min std var norm argmax argmin any all prod topk sort"
_COMBINING = "add add_ sub sub_ mul mul_ div div_ eq ne mm bmm matmul masked_fill masked_fill_ gather scatter scatter_ where maximum minimum"
_MODEL_METHODS = (
    "train eval parameters named_parameters state_dict load_state_dict zero_grad module forward generate"
)


class _Arrays(ArrayKind):
    compares_by_element = True

    def truth(self, m: Machine, target: Object) -> Guard | None:
        return m.question(target, "truth")

    def is_instance(self, target: Object, class_name: str) -> bool | None:
        assert isinstance(target, Array)
        if target.traits.kind is None or not target.traits.is_plain:
            return None
        return class_name == {"tensor": "Tensor", "numpy": "ndarray", "pil": "Image"}[target.traits.kind]

    def outdate(self, m: Machine, target: Object) -> None:
        """A tensor cannot be moved in place, but a batch that is a dict can."""
        assert isinstance(target, Array)
        if target.subject is not None:
            models.forget(m, target.subject)
        while isinstance(target, Array) and not target.traits.is_plain:
            m.write(target.state, "place", NOWHERE, target.born)
            target = target.memo.get("part_of", NONE)

    def escape(self, m: Machine, target: Object, arguments: Arguments) -> None:
        assert isinstance(target, Array)
        arithmetic.note_adjustment_by(target, arguments)
        if target.traits.is_whole_batch or target.subject is not None:
            self.outdate(m, target)

    def stored(self, m: Machine, target: Object, name: str, value: Value, node: Node) -> Value:
        self.outdate(m, target)
        if name == "data":
            m.write(target.state, "place", NOWHERE, target.born)
        return value

    def set_item(self, m: Machine, target: Object, key: Value, value: Value, node: Node) -> None:
        assert isinstance(target, Array)
        self.outdate(m, target)
        if target.traits.picture is not None:
            target.traits = replace(
                target.traits, picture=replace(target.traits.picture, levels=None, order=None)
            )

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        assert isinstance(target, Array)
        if name == "device":
            return devices.device_object(m, target.place, node)
        if name == "is_cuda":
            return m.boolean(target.place.gpu | ~target.place.cpu & m.question(target, name))
        if name in ("data", "T", "logits"):
            return changed(m, target, node, shape=None, wants_gradient=False, has_history=False)
        return None

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        assert isinstance(target, Array)
        parts = containers.exact_items(m, key) if isinstance(key, Items) and key.kind == "tuple" else None
        keeps_a_dimension = any(
            isinstance(part, Items) or constant(part, 0) is None for part in parts or [key]
        )
        picture = imaging.after_indexing(m, target.traits.picture, parts or [key], node)
        if not target.traits.is_plain and not keeps_a_dimension:
            return self._part(m, target, node)
        is_scalar = not keeps_a_dimension and len(target.traits.shape or ()) < 2
        shape = (VARIES,) if _is_varying_slice(key) else None
        return changed(m, target, node, shape=shape, picture=picture, may_be_scalar=is_scalar)

    def _part(self, m: Machine, whole: Array, node: Node) -> Array:
        part = changed(
            m, whole, node, shape=None, picture=None, may_be_scalar=not whole.traits.is_whole_batch
        )
        part.memo["part_of"] = whole
        return part

    def unpack(self, m: Machine, target: Object, count: int, node: Node) -> list[Value] | None:
        assert isinstance(target, Array)
        return [self._part(m, target, node) for _ in range(count)]

    def iterate(self, m: Machine, target: Object, node: Node) -> Elements | None:
        assert isinstance(target, Array)
        return Elements([(ALWAYS, self._part(m, target, node))])

    def operate(self, m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value | None:
        return arithmetic.combine(m, operator, left, right, node)

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        assert isinstance(target, Array)
        return target.subject and calls.call(m, target.subject, arguments)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        assert isinstance(target, Array)
        node, traits = arguments.node, target.traits
        if target.subject is not None and name in _MODEL_METHODS.split():
            return calls.call_method(m, target.subject, name, arguments)
        if name == "backward":
            models.note_backward(m, target)
            return NONE
        if traits.kind == "pil" or name == "convert":
            return imaging.pil_method(m, target, name, arguments)
        if name in ("to", "cuda", "cpu", "type", "type_as", "astype"):
            return _converted(m, target, name, arguments)
        if name in ("items", "values") and not traits.is_plain:
            part = self._part(m, target, node)
            element = part if name == "values" else containers.new_tuple(m, [m.unknown(node), part], node)
            return iteration.new_iterator(m, name, node, lambda at: Elements([(ALWAYS, element)]))
        if name.startswith("new"):
            return new_array(
                m,
                node,
                Traits(may_be_scalar=name == "new_tensor"),
                _place_given(m, arguments) or target.place,
            )
        return operation(m, target, name, arguments)


def _is_varying_slice(key: Value) -> bool:
    """`x[:n]`, where `n` changes from sample to sample."""
    if not isinstance(key, Items) or key.kind != "slice":
        return False
    start, stop, _ = (bound for _, bound in key.items)
    return (
        constant(start, 1) in (None, 0) and isinstance(stop, Symbol) and stop.varies and stop.parent is None
    )


def operation(m: Machine, array: Array, name: str, arguments: Arguments) -> Value | None:
    """A method of a tensor, or the function of that name with the tensor first."""
    node, traits = arguments.node, array.traits
    if name in _CASTS:
        return changed(m, array, node, dtype=_CASTS[name], is_plain=True)
    if name == "detach":
        return changed(m, array, node, wants_gradient=False, has_history=False)
    if name in _SAME_VALUES.split():
        shape = traits.shape if name in ("contiguous", "clone", "detach", "copy") else None
        is_scalar = traits.may_be_scalar and not name.startswith(
            ("unsqueeze", "view", "reshape", "expand", "repeat")
        )
        return changed(
            m, array, node, shape=shape, may_be_scalar=is_scalar, is_plain=traits.is_plain or name != "copy"
        )
    if name == "numpy":
        return changed(m, array, node, NOWHERE, kind="numpy", is_plain=True, has_history=False)
    if name in ("clip", "clamp", "clamp_"):
        return arithmetic.clipped(m, array, arguments)
    if name in _COMBINING.split():
        return arithmetic.by_method(m, array, name, arguments)
    if name in ("log", "sqrt") and traits.unbounded_from is not None:
        m.facts.append(Mistake("unguarded-log", node, m.guard, name, (traits.unbounded_from,)))
    plain = Traits(traits.kind, batch_of=traits.batch_of, may_be_scalar=traits.may_be_scalar)
    if name in _ELEMENTWISE.split():
        return new_array(m, node, replace(plain, shape=traits.shape), array.place)
    if name in _REDUCTIONS.split() and traits.kind == "tensor":
        return new_array(m, node, replace(plain, may_be_scalar=True, is_plain=False), array.place)
    if name not in _NOT_TENSORS.split() and not traits.is_plain:
        array.behaviour.outdate(m, array)
    return m.unknown(node)


def dtype_named(value: Value | None) -> str | None:
    text = value.name.rpartition(".")[2] if isinstance(value, External) else constant(value)
    if isinstance(value, External) and value.name == "builtins.float":
        return "float64"
    return _DTYPES.get(text.removesuffix("Tensor").lower()) if isinstance(text, str) else None


def _converted(m: Machine, array: Array, name: str, arguments: Arguments) -> Value:
    node = arguments.node
    place = None if name == "astype" else models.destination(m, name, arguments)
    casts = [
        value for value in arguments.values() if not isinstance(value, Const) or isinstance(value.value, str)
    ]
    named = next(filter(None, map(dtype_named, casts)), None)
    keeps_type = name in ("cuda", "cpu") or (
        name == "to" and place is not None and len(casts) <= 1 and place is not NOWHERE
    )
    dtype = named or (array.traits.dtype if keeps_type else None)
    if place is None:
        return changed(m, array, node, dtype=dtype)
    if array.subject is not None:
        models.move(m, array.subject, place)
    devices.note_move(m, array, place, node)
    if not arguments.result_is_used and name in ("to", "cuda"):
        if _is_surely_a_tensor(array) and place.gpu.possible and not m.guard.implies(array.place.gpu):
            m.facts.append(Mistake("discarded-move", node, m.guard, name))
            m.write(array.state, "place", replace(array.place, dropped_at=node), array.born)
        else:
            m.write(array.state, "place", NOWHERE, array.born)
    elif array.traits.is_whole_batch:
        # A tokenizer's or a graph library's batch moves in place, and returns itself.
        m.write(array.state, "place", NOWHERE, array.born)
    moved = changed(m, array, node, place, dtype=dtype, kind="tensor")
    moved.subject = array.subject
    return moved


def _is_surely_a_tensor(array: Array) -> bool:
    source = array.traits.batch_of
    if array.traits.is_plain or source is None:
        return array.traits.is_plain and array.traits.kind == "tensor" and array.subject is None
    loader = source.state.get("loader")
    is_collated = loader is None or (loader.uses_default_collate and "collate_fn" not in loader.arguments)
    return is_collated and not array.traits.is_whole_batch


def _place_given(m: Machine, arguments: Arguments) -> Place | None:
    if arguments.extra is not None or "out" in arguments.keywords:
        return NOWHERE
    device = arguments.keywords.get("device")
    if device is None:
        return None
    return devices.place_named(m, device, arguments.node, arguments.node_of(None, "device")) or NOWHERE


def _made(m: Machine, arguments: Arguments, traits: Traits, place: Place | None = None) -> Array:
    if "dtype" in arguments.keywords:
        traits = replace(traits, dtype=dtype_named(arguments.keywords["dtype"]))
    traits = replace(
        traits, wants_gradient=constant(arguments.keywords.get("requires_grad")) is True, has_history=False
    )
    given = _place_given(m, arguments)
    made = new_array(m, arguments.node, traits, given or place or devices.fresh_cpu(m, arguments.node))
    if given is not None:
        m.world.memo["moves"] = m.world.memo.get("moves", 0) + 1
        devices.note_move(m, made, given, arguments.node)
    return made


def shape_from(m: Machine, sizes: list[Value]) -> tuple[int | None, ...] | None:
    items = containers.exact_items(m, sizes[0]) if len(sizes) == 1 else sizes
    if items is None:
        items = sizes if isinstance(sizes[0], Const) or getattr(sizes[0], "varies", False) else None
    if items is None:
        return None
    is_varying = [isinstance(item, Symbol) and item.varies and item.parent is None for item in items]
    lengths = [VARIES if varies else constant(item) for item, varies in zip(items, is_varying, strict=True)]
    return tuple(length if isinstance(length, int) else None for length in lengths)


@KNOWN.function(*each("torch.", "zeros ones empty rand randn full eye randint arange linspace randperm"))
def _create(m: Machine, name: str, arguments: Arguments) -> Value | None:
    last = name.rpartition(".")[2]
    randomness.draw(m, arguments.keywords.get("generator"), arguments)
    if last.startswith("rand") and last != "randperm":
        randomness.note_random(m)
    given = arguments.positional
    sizes = {"full": given[:1], "randint": given[-1:], "eye": [], "linspace": []}.get(last, given)
    if last in ("arange", "randperm"):
        sizes = given if len(given) == 1 else []
    if "size" in arguments.keywords:
        sizes = [arguments.keywords["size"]]
    shape = shape_from(m, sizes) if sizes and not arguments.has_spread else None
    is_whole = last in ("randint", "randperm") or (
        last == "arange" and all(type(constant(v)) is int for v in given)
    )
    dtype = "int" if is_whole else None if last in ("arange", "full") else "float32"
    return _made(m, arguments, Traits(dtype=dtype, shape=shape, may_be_scalar=shape == ()))


def literal_traits(m: Machine, data: Value, floats: str) -> Traits:
    """Of a tensor or array that is made from a list or a number."""
    shape: list[int | None] = []
    leaves = [data]
    while isinstance(leaves[0], Items) and len(shape) < 4:
        items = containers.exact_items(m, leaves[0])
        shape.append(None if items is None else len(items))
        leaves = [leaf for outer in leaves for leaf in containers.exact_items(m, outer) or [m.unknown(None)]]
    types = {type(constant(leaf)) for leaf in leaves}
    dtype = "int" if types == {int} else floats if types <= {int, float} else None
    return Traits(dtype=dtype, shape=tuple(shape) if dtype or 0 in shape else None, may_be_scalar=not shape)


@KNOWN.function(
    *each("torch.", "tensor as_tensor from_numpy Tensor FloatTensor LongTensor IntTensor DoubleTensor"),
    *each("torch.cuda.", "FloatTensor LongTensor"),
)
def _from_data(m: Machine, name: str, arguments: Arguments) -> Value | None:
    last = name.rpartition(".")[2]
    place = devices.accelerator(m, arguments.node) if ".cuda." in name else None

    def one(data: Value) -> Value:
        if isinstance(data, Array):
            traits = replace(data.traits, kind="tensor", is_plain=True, is_whole_batch=False)
            source = data.place if data.traits.kind != "numpy" and last != "from_numpy" else None
        else:
            traits = literal_traits(m, data, "float32")
            # These two keep the device of a tensor that they are given.
            source = NOWHERE if last in ("as_tensor", "tensor") and isinstance(data, Symbol) else None
        if last.endswith("Tensor"):
            is_size = isinstance(data, Const)
            traits = replace(
                traits,
                dtype=dtype_named(External(name)) or "float32",
                shape=None if is_size else traits.shape,
            )
        is_scalar = traits.may_be_scalar and last in ("tensor", "as_tensor")
        made = _made(m, arguments, replace(traits, may_be_scalar=is_scalar), place or source)
        made.memo["numbers"] = numbers(m, data)
        if place is not None:
            devices.note_move(m, made, place, arguments.node)
        return made

    nothing = containers.new_items(m, "list", Elements([], is_exact=True), arguments.node)
    return m.each(arguments.get(0, "data") or nothing, one)


@KNOWN.function(*each("torch.", "zeros_like ones_like empty_like rand_like randn_like full_like"))
def _like(m: Machine, name: str, arguments: Arguments) -> Value | None:
    def one(model: Value) -> Value:
        if not isinstance(model, Array):
            return _made(m, arguments, Traits(may_be_scalar=True), NOWHERE)
        return _made(
            m,
            arguments,
            Traits(shape=model.traits.shape, may_be_scalar=model.traits.may_be_scalar),
            model.place,
        )

    return m.each(arguments.get(0, "input") or NONE, one)


@KNOWN.function("torch.autograd.Variable", "torch.autograd.variable.Variable")
def _variable(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return arguments.get(0, "data")


@KNOWN.function(
    *each("torch.", "cat concat concatenate stack hstack vstack"), "torch.nn.utils.rnn.pad_sequence"
)
def _join(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node = arguments.node
    listed = iteration.iterate(m, arguments.get(0, "tensors") or NONE, node)
    written = getattr(arguments.node_of(0), "items", [])
    nodes = written if len(written) == len(listed.items) else [node] * len(listed.items)
    operands = [
        (m.narrow(item), at)
        for (guard, item), at in zip(listed.items, nodes, strict=True)
        if m.guard.implies(guard)
    ]
    arrays = [(arithmetic.summary(m, item, at), at) for item, at in operands]
    known = [(array, at) for array, at in arrays if array is not None]
    place = devices.meet(m, known, node)
    source = next((array.traits.batch_of for array, _ in known if array.traits.batch_of), None)
    return new_array(m, node, Traits(batch_of=source), place)


@KNOWN.function("torch.*", "torch.nn.functional.*")
def _function(m: Machine, name: str, arguments: Arguments) -> Value | None:
    owner, _, last = name.rpartition(".")
    randomness.draw(m, arguments.keywords.get("generator"), arguments)
    first = arguments.get(0, "input")
    if owner not in ("torch", "torch.nn.functional") or not last.islower() or first is None:
        return None
    if last == "is_tensor" and isinstance(first, Array):
        is_tensor = first.behaviour.is_instance(first, "Tensor")
        return None if is_tensor is None else Const(is_tensor)
    if last in (
        "dropout",
        "interpolate",
        "pad",
        "max_pool2d",
        "avg_pool2d",
        "leaky_relu",
        "gelu",
        "normalize",
        "softplus",
    ):
        last = "abs"
    if not any(isinstance(option, Array) for option in m.alternatives(first)):
        return None
    rest = arguments.shifted([], drop=1)
    return m.each(
        first,
        lambda value: (
            (isinstance(value, Array) and operation(m, value, last, rest)) or m.unknown(arguments.node)
        ),
    )


ArrayKind.instance = _Arrays()
