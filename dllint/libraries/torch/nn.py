"""`torch.nn`: modules, containers and the wrappers that spread a model over devices."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from dllint.domains import access, models
from dllint.domains.arrays import UNKNOWN_PLACEMENT, Array, Traits, devices, new_array
from dllint.domains.facts import Mistake
from dllint.domains.images import pipelines
from dllint.domains.loaders import LOADER, ranks
from dllint.domains.models import (
    HAS_WEIGHTS,
    IS_WRAPPER,
    MODE_DEPENDENCE,
    PARENTS,
    SCATTERS,
    TRAINING,
    model_calls,
    model_changes,
    model_devices,
    model_modes,
    model_uses,
    sharing,
)
from dllint.domains.models.model_uses import NO_GRAD_DEPTH
from dllint.domains.process_settings import program_uses
from dllint.flow import attributes, calls, construction, containers, iteration
from dllint.flow.core.copying import replace
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    FALSE,
    IS_OPEN,
    NONE,
    Alternative,
    Arguments,
    Const,
    Elements,
    Function,
    Items,
    Method,
    Object,
    Symbol,
    Table,
    Value,
    constant,
    is_none,
    usual,
)
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import AugmentedAssign, Node

TAKES_FLOATS = Slot[bool]()
_CASTS_MODELS = Slot[bool]()

_CHAINING = {"half", "float", "bfloat16", "double", "requires_grad_", "share_memory", "type"}
_LISTING_PARTS = {"children", "modules", "named_children", "named_modules"}
# These leave a module's device and mode alone, and give back neither it nor a part of it.
LOOKING = frozenset(
    each(
        "",
        """state_dict load_state_dict zero_grad parameters named_parameters buffers named_buffers
        register_buffer register_parameter register_forward_hook register_forward_pre_hook
        register_backward_hook register_full_backward_hook save_pretrained num_parameters tie_weights
        gradient_checkpointing_enable gradient_checkpointing_disable set_grad_checkpointing""",
    )
)
_REGISTERING = {"add_module", "register_module"}


class TorchModule(models.Model):
    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        model_devices.placement_by_context(m, target)

    def copied(self, m: Machine, original: Object, copies: dict[Object, Object]) -> None:
        model_changes.note_copy(m, original, copies)

    def havoc(self, m: Machine, target: Object) -> None:
        model_changes.forget(m, target)

    def may_get(self, m: Machine, target: Object, name: str, arguments: Arguments) -> None:
        model_changes.may_get(m, target, name, arguments)

    def stored(self, m: Machine, target: Object, name: str, value: Value, node: Node) -> Value:
        models.adopt(m, target, value)
        if name.startswith("weight") and TAKES_FLOATS in target.memo:
            model_devices.replace_weights(m, target)
        return value

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        if name == "training" and any(TRAINING in holder.state for holder in models.ancestors(target)):
            return m.present(model_modes.mode_of(m, target), lambda: m.unknown(node, name))
        if name == "device":
            return devices.device_object(m, model_devices.placement_of_weights(m, target), node)
        return None

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name in ("double", "half", "bfloat16", "to", "type"):
            m.world.memo[_CASTS_MODELS] = (
                m.world.memo.get(_CASTS_MODELS) or name != "to" or _may_cast(m, arguments)
            )
        if name == "requires_grad_":
            models.note_chosen_weights(target)
        if result := model_changes.method(m, target, name, arguments):
            return result
        if result := common_method(m, target, name, arguments):
            return result
        if name in _REGISTERING and (part := arguments.get(1, "module")):
            slot = f"<{arguments.node.index}>"
            attributes.set_attribute(m, target, slot, part, arguments.node)
            access.spell(target, slot, access.to_name(constant(arguments.get(0, "name"))))
            return NONE
        if name == "forward" and target.cls is None:
            return self.call(m, target, arguments)
        return None

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        return model_calls.call(m, target, arguments)

    def is_instance(self, target: Object, class_name: str) -> bool | None:
        return class_name == "Module" or (None if target.cls is None else False)

    def family(self, target: Object) -> Hashable | None:
        """A transform, or what has a framework's hooks, is more than a network."""
        is_plain = type(self) in (TorchModule, _Container) or isinstance(self, Network)
        return TorchModule if is_plain and not _holds_steps(target) else None

    def widen(self, m: Machine, members: Sequence[Alternative]) -> Value:
        return sharing.model_for(m, members, _ANY_MODULE)


_ANY_MODULE = TorchModule()


def common_method(m: Machine, model: Object, name: str, arguments: Arguments) -> Value | None:
    """The methods that every module has, whether its class is in sight or not."""
    node = arguments.node
    if name in LOOKING:
        if name == "load_state_dict":
            models.note_loaded(m, model, is_restored=True)
            if constant(arguments.get(2, "assign") or FALSE) is not False:
                # With `assign`, the module takes the tensors themselves, wherever they are.
                model_devices.replace_weights(m, model)
        elif name == "register_forward_pre_hook":
            model.memo[SCATTERS] = True
        result = m.unknown(node, f"{name}()", model.gap if "parameters" in name else None)
        result.taken_from = (NONE,)
        if "parameters" in name:
            result.memo[models.PARAMETERS_OF] = model
        return result
    if name in _LISTING_PARTS:
        parts = m.unknown(node, f"{name}()", model.gap)
        parts.taken_from = (model,)
        return parts
    if name == "apply" and (function := arguments.get(0, "fn")):
        _apply(m, model, function, node)
    elif name == "_apply":
        model_devices.replace_weights(m, model)
    elif name not in _CHAINING and name != "to":
        return None
    return model


def _apply(m: Machine, model: Object, function: Value, node: Node) -> None:
    """Runs the function of `model.apply(fn)` if it can switch or move a module. Most only set weights."""
    for alternative in m.possible_values(function):
        own = alternative.function if isinstance(alternative, Method) else alternative
        if not isinstance(own, Function):
            continue
        definition = own.node.definition if own.node else own.definition
        if definition is not None and m.index.reaches(definition, Topic.EVAL | Topic.TRAIN | Topic.MOVE):
            part = m.unknown(node)
            part.taken_from = (model,)
            calls.call(m, alternative, Arguments(node, [part], result_is_used=False))


def _is_step(part: Value) -> bool:
    return getattr(getattr(part, "behaviour", None), "is_step", False)


def _holds_steps(container: Object) -> bool:
    parts = container.attributes.get("_modules")
    return isinstance(parts, Items) and any(_is_step(part) for _, part in parts.items)


def _may_cast(m: Machine, arguments: Arguments) -> bool:
    first = arguments.get(0)
    is_device = (
        first is not None
        and devices.placement_named(m, first, arguments.node, arguments.node_of(0)) is not None
    )
    return (
        "dtype" in arguments.keywords
        or len(arguments.positional) > 1
        or (first is not None and not is_device)
    )


class Network(TorchModule):
    """A whole model from a library."""

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        super().construct(m, target, arguments)
        target.memo[HAS_WEIGHTS] = True
        if "device" in arguments.keywords or arguments.extra is not None:
            model_devices.move(m, target, UNKNOWN_PLACEMENT)


def check_type(m: Machine, layer: Object, given: Value | None, node: Node) -> None:
    """Checks the input's type for a layer whose weights are float32, unless something may have cast them."""
    may_be_cast = m.world.memo.get(_CASTS_MODELS) or program_uses(m, Topic.DEFAULT_DTYPE)
    if not isinstance(given, Array) or not layer.memo.get(TAKES_FLOATS) or may_be_cast:
        return
    if any(models.HAS_OTHER_WEIGHTS in holder.memo for holder in models.ancestors(layer)):
        return
    if kind := model_calls.NOT_FLOAT32.get(given.traits.dtype or ""):
        m.facts.append(Mistake("input-dtype", node, m.guard, kind, (layer.origin, given.origin)))


class _Container(TorchModule):
    """`Sequential`, `ModuleList` and `ModuleDict`."""

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        is_listed = not target.type_name.endswith("Sequential") or isinstance(arguments.get(0), Table)
        given = arguments.get(0, "modules")
        if is_listed and isinstance(given, Table):
            parts = Elements(
                [(guard, part) for guard, _, part in containers.entries_of(m, given)] + [*given.loose],
                given.is_exact,
            )
        elif is_listed:
            parts = Elements([], True) if given is None else iteration.iterate(m, given, arguments.node)
        else:
            rest = arguments.spread or Elements([], not arguments.has_spread)
            parts = Elements([(ALWAYS, part) for part in arguments.positional] + rest.items, rest.is_exact)
        target.attributes["_modules"] = containers.new_items(m, "list", parts, arguments.node)
        # The container is indexed as that list is, unless it takes names.
        access.spell(target, "_modules", None if target.type_name.endswith("Dict") else "")
        for _, part in parts.items:
            models.adopt(m, target, part)

    def _parts(self, m: Machine, target: Object) -> Items:
        parts = target.attributes.get("_modules")
        return parts if isinstance(parts, Items) else containers.new_items(m, "list", Elements([]), None)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name in ("append", "extend", "insert", "update", "add_module") and arguments.positional:
            added = arguments.positional[-1]
            for part in calls.reachable_nearby(m, [added]):
                models.adopt(m, target, part)
            calls.call_method(
                m,
                self._parts(m, target),
                "extend" if name == "extend" else "append",
                Arguments(arguments.node, [added]),
            )
            return target
        return super().method(m, target, name, arguments)

    def operate(self, m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value | None:
        """`layers += [layer]` registers the layer."""
        if (
            operator != "+"
            or not isinstance(node, AugmentedAssign)
            or not isinstance(left, Object)
            or left.behaviour is not self
        ):
            return None
        return self.method(m, left, "extend", Arguments(node, [right]))

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        found = containers.get_item(m, self._parts(m, target), key, node)
        return _part_of(m, target, node) if isinstance(found, Symbol | Items) else found

    def set_item(self, m: Machine, target: Object, key: Value, value: Value, node: Node) -> None:
        self.method(m, target, "append", Arguments(node, [value]))
        m.replace(self._parts(m, target).state, IS_OPEN, True)

    def iterate(self, m: Machine, target: Object, node: Node) -> Elements | None:
        return (
            None if target.type_name.endswith("Dict") else iteration.iterate(m, self._parts(m, target), node)
        )

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        parts, given = iteration.iterate(m, self._parts(m, target), arguments.node), arguments.get(0)
        if target.cls is not None or given is None:
            return model_calls.call(m, target, arguments)
        if any(_is_step(part) for _, part in parts.items):
            return pipelines.run_steps(m, parts, given, target.origin or arguments.node)
        is_plain = _starts_with_library_layers(m, parts)
        if not is_plain and _leads(m, parts) and model_calls.is_on_another_device(m, target, arguments):
            # The first part's own `forward` says whether it moves the input.
            calls.call(m, parts.items[0][1], arguments)
        output = model_calls.call(m, target, arguments, checked=int(is_plain and bool(parts.items)))
        if isinstance(given, Array) and parts.is_exact and isinstance(output, Array):
            self._check_types(m, parts, given, output, arguments)
        return output

    def _check_types(
        self, m: Machine, parts: Elements, given: Array, output: Array, arguments: Arguments
    ) -> None:
        """The first layer with weights sees the input's type, and the last decides the output's sign."""
        layers = [
            part
            for _, part in parts.items
            if isinstance(part, Object) and not part.type_name.endswith("Flatten")
        ]
        if not layers:
            return
        check_type(m, layers[0], given, arguments.node_of(0))
        if layers[-1].memo.get(TAKES_FLOATS):
            output.traits = replace(
                output.traits, unbounded_from=layers[-1].origin, is_plain=True, may_be_scalar=False
            )


def _starts_with_library_layers(m: Machine, parts: Elements) -> bool:
    return all(
        isinstance(part, Object) and part.cls is None and not isinstance(part, Symbol)
        for _, held in parts.items[:2]
        for part in m.possible_values(held)
    )


def _leads(m: Machine, parts: Elements) -> bool:
    """Whether the first part is surely there, and has weights."""
    guard, first = parts.items[0]
    return m.guard.implies(guard) and isinstance(first, Object) and models.has_weights(m, first)


def _part_of(m: Machine, container: Object, node: Node) -> Value:
    part = m.unknown(node, "layer")
    part.memo[PARENTS] = [container]
    return part


class _Parallel(TorchModule):
    """`DataParallel` moves its own inputs, and so does DDP if it has `device_ids`."""

    topic = Topic.MODEL | Topic.PARALLEL

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        inner = m.each(arguments.get(0, "module") or m.unknown(arguments.node), models.as_model)
        for alternative in m.possible_values(inner):
            if isinstance(alternative, Symbol):
                model_uses.note_model(alternative)
        attributes.set_attribute(m, target, "module", inner, arguments.node)
        has_ids = (
            arguments.extra or arguments.has_spread or not is_none(arguments.get(1, "device_ids") or NONE)
        )
        target.memo[IS_WRAPPER] = True
        target.memo[SCATTERS] = bool(has_ids) or not target.type_name.endswith("DistributedDataParallel")
        for alternative in m.possible_values(inner):
            if (
                isinstance(alternative, Object)
                and not model_devices.placement_of(m, alternative).gpu.possible
            ):
                model_devices.move(m, alternative, UNKNOWN_PLACEMENT)

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        def moved(value: Value) -> Value:
            return new_array(m, value.origin, value.traits) if isinstance(value, Array) else value

        inner = target.attributes.get("module", NONE)
        if target.type_name.endswith("DistributedDataParallel"):
            for array in calls.reachable_nearby(m, arguments.values()):
                if isinstance(array, Array) and (source := array.traits.batch_of) and LOADER in source.state:
                    m.world.memo.setdefault(ranks.FED, {}).setdefault(source.state[LOADER], (target, m.guard))
        if target.memo.get(SCATTERS) is False:
            return calls.call(m, inner, arguments)
        given = [m.each(value, moved) for value in arguments.positional]
        alternatives = (alternative for value in given for alternative in m.possible_values(value))
        if not all(isinstance(alternative, Array | Const | Symbol) for alternative in alternatives):
            return None
        extra = m.unknown(arguments.node) if arguments.keywords else None
        return calls.call(
            m, inner, Arguments(arguments.node, given, extra=extra, result_is_used=arguments.result_is_used)
        )


class _NoGradients(Behaviour):
    def enter(self, m: Machine, target: Object) -> None:
        m.replace(m.world.state, NO_GRAD_DEPTH, m.world.state.get(NO_GRAD_DEPTH, 0) + 1)

    def exit(self, m: Machine, target: Object) -> None:
        m.replace(m.world.state, NO_GRAD_DEPTH, m.world.state.get(NO_GRAD_DEPTH, 1) - 1)


def _no_gradients(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return None if arguments.positional else m.new(Object(), _NoGradients(), arguments.node)


def _set_gradients(m: Machine, name: str, arguments: Arguments) -> Value | None:
    is_off = constant(arguments.get(0, "mode")) is False
    if not arguments.result_is_used:
        m.replace(m.world.state, NO_GRAD_DEPTH, int(is_off))
    return _no_gradients(m, name, Arguments(arguments.node)) if is_off else m.unknown(arguments.node)


def library_model(m: Machine, name: str, arguments: Arguments, mode_dependence: str | None) -> Object:
    made = construction.construct_library_object(m, name, _NETWORK, arguments)
    if constant(usual(arguments.get(None, "pretrained", "weights") or NONE), True):
        models.note_loaded(m, made, is_restored=False)
    made.memo[models.HAS_UNSEEN_LAYERS] = mode_dependence is None
    made.memo[MODE_DEPENDENCE] = None if "norm_layer" in arguments.keywords else mode_dependence
    return made


_NETWORK = Network()


def _same_model(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return arguments.get(0, "model", "module")


def _parameter(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """A parameter has no placement of its own: it goes wherever its module does."""
    return new_array(m, arguments.node, Traits(may_be_scalar=True))


def _leaves_in_place(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return m.unknown(arguments.node)


def register(knowledge: Knowledge) -> None:
    knowledge.kind(TorchModule(), "torch.nn.*.Module")
    knowledge.network_base = "torch.nn.Module"
    knowledge.kind(_Container(), *each("torch.nn.*.", "Sequential ModuleList ModuleDict"))
    knowledge.kind(_Parallel(), *each("torch.nn.*.", "DataParallel DistributedDataParallel"))
    knowledge.kind(_Parallel(), "torch_geometric.*.DataParallel")
    knowledge.function(_same_model, "torch.compile", "torch.nn.SyncBatchNorm.convert_sync_batchnorm")
    knowledge.function(_parameter, "torch.nn.*.Parameter", "torch.nn.*.Buffer")
    knowledge.function(
        _leaves_in_place, "torch.nn.init.*", *each("torch.nn.utils.clip_grad_", "norm norm_ value_")
    )
    knowledge.function(_no_gradients, "torch.*.no_grad", "torch.*.inference_mode", topic=Topic.NO_GRAD)
    knowledge.function(_set_gradients, "torch.*.set_grad_enabled", topic=Topic.NO_GRAD)
    knowledge.about(Topic.TRAIN, ".train()")
    knowledge.about(Topic.EVAL, ".eval()")
