"""What tensors, arrays and images do: their methods and operators."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from dllint.domains import hints, models, operations
from dllint.domains.arrays import (
    ARRAYS,
    PLACEMENT,
    UNKNOWN_PLACEMENT,
    Array,
    Placement,
    Traits,
    changed,
    devices,
    dtypes,
    new_array,
    rows,
    shapes,
)
from dllint.domains.data import batch_uses
from dllint.domains.facts import Mistake
from dllint.domains.images import formats, pipelines
from dllint.domains.loaders import LOADER
from dllint.domains.models import model_changes, model_devices, model_uses, sharing
from dllint.domains.operations import arithmetic, indexing
from dllint.flow import attributes, calls, containers, iteration
from dllint.flow.core.copying import replace
from dllint.flow.core.guards import ALWAYS, Guard
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    NONE,
    Alternative,
    Arguments,
    Const,
    Elements,
    Object,
    Symbol,
    Value,
    constant,
    is_none,
)
from dllint.index.vocabulary import Topic
from dllint.libraries.torch.operations import METHODS
from dllint.syntax.tree import Call, Node, last_word, spelling

_PART_OF = Slot[Object]()

_NOT_TENSORS = each(
    "",
    """item tolist size dim numel ndimension nelement stride element_size data_ptr is_contiguous keys
    get_device is_floating_point is_pinned""",
)
_CLASSES = {"tensor": "Tensor", "numpy": "ndarray", "pil": "Image"}
_MAY_BE_INSTANCE_OF = each(
    "", "object Iterable Sized Collection Container Hashable Parameter Variable memmap"
)
CONVERSIONS = each("", "to cuda cpu type type_as astype")
NEW_TENSORS = each("", "new_zeros new_ones new_empty new_full new_tensor new")
QUESTIONS = each("", "size dim numel")
# The tensors in a batch of graphs.
_GRAPH_FIELDS = ("x", "y", "pos", "batch", "edge_index", "edge_attr")
# The tensors in what a tokenizer or a processor gives.
_TOKEN_FIELDS = ("input_ids", "attention_mask", "pixel_values", "input_values", "input_features")
_MODEL_MEMBERS = each(
    "",
    """train eval parameters named_parameters state_dict load_state_dict zero_grad module forward
    generate""",
)


class _Arrays(Behaviour):
    compares_by_element = True

    def truth(self, m: Machine, target: Object) -> Guard | None:
        return m.question(target, "truth")

    def class_name(self, target: Object) -> str | None:
        """An image that is read from a file is of a subclass."""
        assert isinstance(target, Array)
        names = {"numpy": "numpy.ndarray", "tensor": "torch.Tensor"}
        return names.get(target.traits.kind or "") if target.traits.is_plain else None

    def family(self, target: Object) -> Hashable | None:
        assert isinstance(target, Array)
        traits = target.traits
        image_format = traits.image_format and replace(traits.image_format, size=None)
        return (Array, traits.kind, image_format, traits.batch_of) if target.subject is None else None

    def widen(self, m: Machine, members: Sequence[Alternative]) -> Value:
        return sharing.array_for(m, members)

    def is_instance(self, target: Object, class_name: str) -> bool | None:
        assert isinstance(target, Array)
        if class_name == "Tensor" and batch_uses.is_no_tensor(target):
            return False
        if target.traits.kind is None or not target.traits.is_plain:
            return None
        own = _CLASSES[target.traits.kind]
        if own == "ndarray" and target.traits.may_be_scalar:
            # One element of an array is a number or a string.
            return False if class_name in ("Tensor", "Image") else None
        is_open = class_name in _MAY_BE_INSTANCE_OF or (class_name != own and own in class_name)
        return None if is_open else class_name == own

    def has_attribute(self, target: Object, name: str) -> bool | None:
        assert isinstance(target, Array)
        if (
            target.traits.kind is None
            or not target.traits.is_plain
            or name not in ("to", "cuda", "cpu", "shape")
        ):
            return None
        return target.traits.kind == "tensor" or (name == "shape" and target.traits.kind == "numpy")

    def havoc(self, m: Machine, target: Object) -> None:
        """A tensor cannot be moved in place, but a batch that is a dict can."""
        assert isinstance(target, Array)
        rows.lose(target.traits.rows)
        if target.subject is not None:
            model_changes.forget(m, target.subject)
        while isinstance(target, Array) and not target.traits.is_plain:
            m.write(target.state, PLACEMENT, UNKNOWN_PLACEMENT, target.born)
            target = target.memo.get(_PART_OF, m.world)

    def copied(self, m: Machine, original: Object, copies: dict[Object, Object]) -> None:
        """What was moved may have been a model, which a later `train()` of the original leaves alone."""
        twin = copies[original]
        assert isinstance(twin, Array)
        twin.subject = None

    def escape(self, m: Machine, target: Object, arguments: Arguments) -> None:
        assert isinstance(target, Array)
        if arguments.result_is_used:
            pipelines.note_escape(target)
        if m.skipping or not arguments.result_is_used or arguments.keywords.keys() & {"copy", "out"}:
            rows.lose(target.traits.rows)
        if target.traits.is_whole_batch or target.subject is not None:
            self.havoc(m, target)

    def may_get(self, m: Machine, target: Object, name: str, arguments: Arguments) -> None:
        assert isinstance(target, Array)
        if target.subject is not None:
            model_changes.may_get(m, target.subject, name, arguments)
        if target.traits.is_whole_batch:
            m.write(target.state, PLACEMENT, UNKNOWN_PLACEMENT, target.born)

    def stored(self, m: Machine, target: Object, name: str, value: Value, node: Node) -> Value:
        if not (isinstance(target, Array) and target.subject and name != "data"):
            self.havoc(m, target)
        if name == "data":
            m.write(target.state, PLACEMENT, UNKNOWN_PLACEMENT, target.born)
        if name in ("data", "shape", "dtype"):
            operations.forget_contents(target)
        return value

    def set_item(self, m: Machine, target: Object, key: Value, value: Value, node: Node) -> None:
        assert isinstance(target, Array)
        if isinstance(constant(key), str):
            # A tensor takes no such key, so this is not what it seemed to be.
            m.replace(target.state, PLACEMENT, UNKNOWN_PLACEMENT)
        indexing.check_write(m, target, indexing.keys_of(m, key), m.narrow(value), node)
        self.havoc(m, target)
        if target.traits.image_format is not None:
            target.traits = replace(
                target.traits, image_format=replace(target.traits.image_format, levels=None, order=None)
            )

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        assert isinstance(target, Array)
        if target.subject is not None and (name in _MODEL_MEMBERS or models.is_model(target.subject)):
            return attributes.get_attribute(m, target.subject, name, node)
        if name == "device":
            return devices.device_object(m, target.placement, node)
        if name == "is_cuda":
            return devices.is_cuda(m, target.placement, target)
        if name == "T":
            call = operations.OperationCall(m, target, name, Arguments(node), node)
            return METHODS["t"](call) if target.traits.kind != "pil" else None
        if name in _GRAPH_FIELDS and target.traits.batch_of and not target.traits.is_plain:
            return self._part(m, target, node)
        if name in _TOKEN_FIELDS and target.traits.is_whole_batch:
            return self._part(m, target, node)
        if name in ("data", "logits") and target.traits.kind == "tensor":
            return changed(m, target, node, wants_gradient=False, has_history=False)
        return _measure(m, target, name, node) if name in ("shape", "ndim") else None

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        assert isinstance(target, Array)
        if (
            target.traits.is_output
            and constant(key) == 0
            and last_word(getattr(node, "value", None)) == "data"
        ):
            # Before torch 0.4, `loss.data[0]` was the way to a number.
            return m.unknown(node)
        batch_uses.check_array_key(m, target, key, node)
        keys = indexing.keys_of(m, key)
        if not target.traits.is_plain and not indexing.gives_dimensions(keys):
            return self._part(m, target, node)
        return indexing.read(m, target, keys, node)

    def _part(self, m: Machine, whole: Array, node: Node) -> Array:
        shape = shapes.of(whole).whole
        extent = shapes.exactly(shape[1:]) if shape else shapes.Extent(None, not whole.traits.is_whole_batch)
        part = changed(m, whole, node, image_format=None, **extent.traits)
        part.memo[_PART_OF] = whole
        return part

    def will_unpack(self, m: Machine, target: Object, count: int, has_star: bool, node: Node) -> None:
        assert isinstance(target, Array)
        if not has_star:
            batch_uses.check_array_unpacking(m, target, count, node)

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
        if target.subject is None:
            return None
        model_uses.note_model(target.subject)
        return calls.call(m, target.subject, arguments)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        assert isinstance(target, Array)
        node, traits = arguments.node, target.traits
        batch_uses.check_array_method(m, target, name, node)
        if name.endswith("_"):
            _forget_levels_of_whole(target)
        if name == "backward":
            model_uses.note_backward(m, target)
            return NONE
        if traits.kind == "pil" or name == "convert":
            return formats.pil_method(m, target, name, arguments)
        if name in CONVERSIONS:
            return _converted(m, target, name, arguments)
        if name in ("items", "values") and not traits.is_plain:
            return self._dict_view(m, target, name, node)
        if name in NEW_TENSORS and traits.kind == "tensor":
            return _new_tensor(m, target, name, arguments)
        if name in QUESTIONS and not arguments.keywords and (answer := _measure(m, target, name, node)):
            axis = arguments.get(0)
            return answer if axis is None else containers.get_item(m, answer, axis, node)
        return self._operation(m, target, name, arguments)

    def _dict_view(self, m: Machine, batch: Array, name: str, node: Node) -> Value:
        """The `items()` or `values()` of a batch that is a dict."""
        part = self._part(m, batch, node)
        element = part if name == "values" else containers.new_tuple(m, [m.unknown(node), part], node)
        return iteration.new_iterator(m, name, node, lambda at: Elements([(ALWAYS, element)]))

    def _operation(self, m: Machine, target: Array, name: str, arguments: Arguments) -> Value:
        """A method from the tables of operations, or else an unknown."""
        node, traits = arguments.node, target.traits
        entries = m.knowledge.parts[operations.NUMPY_METHODS] if traits.kind == "numpy" else METHODS
        receiver = getattr(getattr(node, "function", None), "value", node)
        call = operations.OperationCall(m, target, name, arguments, receiver)
        if result := operations.apply(call, entries):
            return result
        if name == "copy":
            # The target is a batch that is a dict or a list, or an image of unknown kind.
            return changed(m, target, node)
        if name not in _NOT_TENSORS and not traits.is_plain:
            self.havoc(m, target)
        return m.unknown(node)


def _forget_levels_of_whole(part: Array) -> None:
    """A channel that is changed in place changes the image that it was taken from."""
    whole = part.memo.get(_PART_OF)
    if isinstance(whole, Array) and whole.traits.image_format is not None:
        whole.traits = replace(whole.traits, image_format=replace(whole.traits.image_format, levels=None))


def _measure(m: Machine, array: Array, name: str, node: Node) -> Value | None:
    """An array's shape, rank or size.

    A test of it must come out as it really does, or shapes would arise that never occur.
    """
    shape = shapes.of(array).whole
    if shape is None or array.traits.kind == "pil":
        return None
    if name in ("dim", "ndim"):
        return Const(len(shape), node)
    if name == "numel":
        return Const(count, node) if shapes.is_fixed(count := shapes.product(shape)) else None
    lengths: list[Value] = [
        Const(length, node) if shapes.is_fixed(length) else attributes.child(m, array, f"shape[{axis}]", node)
        for axis, length in enumerate(shape)
    ]
    return containers.new_tuple(m, lengths, node)


def _new_tensor(m: Machine, model: Array, name: str, arguments: Arguments) -> Value:
    sizes = arguments.positional[: 1 if name == "new_full" else None]
    is_sized = name not in ("new", "new_tensor") and not arguments.has_spread
    extent = shapes.written(m, sizes) if is_sized else shapes.Extent(may_be_scalar=name == "new_tensor")
    traits = Traits(dtype=type_given(arguments, model.traits.dtype), **extent.traits)
    return new_array(m, arguments.node, traits, placement_given(m, arguments) or model.placement)


def type_given(arguments: Arguments, otherwise: str | None, position: int | None = None) -> str | None:
    given = arguments.get(position, "dtype")
    if given is None or is_none(given):
        return None if arguments.extra or "out" in arguments.keywords else otherwise
    return dtypes.named(given)


def _type_after(m: Machine, array: Array, name: str, arguments: Arguments) -> str | None:
    first, kept = arguments.get(0, "other", "tensor"), array.traits.dtype
    if name in ("cuda", "cpu"):
        return kept
    if isinstance(first, Array):
        return first.traits.dtype
    if name == "to" and arguments.has_spread:
        return None
    if name == "to" and (first is None or all(_is_device(o, arguments) for o in m.possible_values(first))):
        return type_given(arguments, kept, 1)
    return type_given(arguments, None, None if "dtype" in arguments.keywords or first is None else 0)


def _is_device(value: Value, arguments: Arguments) -> bool:
    """Whether the argument of `.to()` is a device.

    An unknown may be a dtype or a tensor, so its name decides.
    """
    if isinstance(value, Symbol):
        name = f"{value.label} {spelling(arguments.node_of(0))}"
        return bool(hints.DEVICE.search(name)) and not hints.DTYPE.search(name)
    is_device_object = isinstance(value, Object) and PLACEMENT in value.state and not isinstance(value, Array)
    return is_device_object or isinstance(value, Const)


def _converted(m: Machine, array: Array, name: str, arguments: Arguments) -> Value:
    node, dtype = arguments.node, _type_after(m, array, name, arguments)
    if name == "astype":
        return changed(m, array, node, UNKNOWN_PLACEMENT, dtype=dtype, kind="numpy", is_plain=True)
    if name == "type" and not any(arguments.values()):
        return m.unknown(node)
    placement = model_devices.destination(m, name, arguments)
    if placement is None:
        return changed(m, array, node, dtype=dtype)
    if array.subject is not None:
        model_devices.move(m, array.subject, placement)
    devices.note_move(m, array, placement, node)
    if not arguments.result_is_used and name in ("to", "cuda"):
        # A tensor that nothing holds is sent only to start the device.
        is_held = not isinstance(getattr(getattr(node, "function", None), "value", None), Call)
        if (
            is_held
            and _is_surely_a_tensor(array)
            and placement.gpu.possible
            and not (m.guard & placement.gpu).implies(array.placement.gpu)
        ):
            m.facts.append(Mistake("discarded-move", node, m.guard, name))
            m.write(array.state, PLACEMENT, replace(array.placement, dropped_at=node), array.born)
        else:
            m.write(array.state, PLACEMENT, UNKNOWN_PLACEMENT, array.born)
    elif array.traits.is_whole_batch:
        # A tokenizer's or a graph library's batch moves in place, and returns itself.
        m.write(array.state, PLACEMENT, UNKNOWN_PLACEMENT, array.born)
    moved = changed(m, array, node, placement, dtype=dtype, kind="tensor")
    moved.subject = array.subject
    return moved


def _is_surely_a_tensor(array: Array) -> bool:
    source = array.traits.batch_of
    if array.traits.is_plain or source is None:
        return array.traits.is_plain and array.traits.kind == "tensor" and array.subject is None
    loader = source.state.get(LOADER)
    is_collated = loader is None or (loader.uses_default_collate and "collate_fn" not in loader.arguments)
    return is_collated and not array.traits.is_whole_batch


def placement_given(m: Machine, arguments: Arguments) -> Placement | None:
    if arguments.extra is not None or "out" in arguments.keywords:
        return UNKNOWN_PLACEMENT
    device = arguments.keywords.get("device")
    if device is None:
        return None
    return (
        devices.placement_named(m, device, arguments.node, arguments.node_of(None, "device"))
        or UNKNOWN_PLACEMENT
    )


def register(knowledge: Knowledge) -> None:
    knowledge.parts[ARRAYS] = _Arrays()
    knowledge.about(Topic.BACKWARD, ".backward()")
    knowledge.about(Topic.LOGARITHM, "torch.log", "torch.sqrt", ".log()", ".sqrt()")
    knowledge.about(Topic.DEFAULT_DTYPE, "torch.set_default_dtype", "torch.*.autocast", ".autocast()")
