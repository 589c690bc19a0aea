"""What can be learnt of an unknown value from how it is used and what it is called."""

from __future__ import annotations

from dllint.domains import hints, models
from dllint.domains.arrays import PLACEMENT, Array, Traits, devices, may_be_made_up, new_array
from dllint.domains.data import batches, datasets
from dllint.domains.handles import HANDLE
from dllint.domains.images import formats
from dllint.domains.loaders.start_methods import CONTEXT_METHOD
from dllint.domains.models import (
    ALIASES,
    IS_MODULE,
    PARAMETERS_OF,
    PARENTS,
    SCATTERS,
    TRAINING,
    model_calls,
    model_changes,
    model_devices,
    model_modes,
    model_uses,
)
from dllint.flow import attributes, calls, containers, iteration, text
from dllint.flow.core import aliases
from dllint.flow.core.evidence import assumed
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.knowledge import Behaviour, Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    MISSING,
    NONE,
    Arguments,
    Const,
    Elements,
    Items,
    Object,
    Symbol,
    Table,
    Value,
    constant,
    usual_text,
)
from dllint.libraries.configuration import attribute_dicts
from dllint.libraries.data import converting, scikit_learn
from dllint.libraries.data.numpy import MAY_BE_ARCHIVE
from dllint.libraries.stdlib import handles, paths, start_methods
from dllint.libraries.torch import losses, nn
from dllint.libraries.training import huggingface, observers
from dllint.libraries.vision import imaging
from dllint.syntax.tree import Call, Node, last_word

_DICT_READERS = ("json.load", "json.loads", "pickle.load", "yaml.safe_load", "yaml.load")
# A logger only prints the model that it is given.
_LOG_LEVELS = ("debug", "info", "warning")
_OF_MODELS_ALONE = ("parameters", "named_parameters", "load_state_dict")
_ACTS_ON_ALIASES = ("train", "eval", "to", "cuda", "cpu", "set_epoch")
# The attributes of a layer that decide what it does in training.
_SETS_A_MODE = ("training", "p", "momentum", "track_running_stats")
_TRANSFORM_KEYWORDS = ("transform", "transforms", "target_transform")


def _names(symbol: Symbol) -> list[str]:
    return [symbol.label, *symbol.names]


def _is_named_a_loader(symbol: Symbol) -> bool:
    """Whether the symbol is named like a loader, or is an item of one that is, as in `loaders["val"]`."""
    source = symbol
    while source.parent is not None and isinstance(source.parent[0], Symbol):
        source = source.parent[0]
    return any(map(hints.LOADER_VARIABLE.search, [*_names(symbol), source.label]))


class _Unknown(Behaviour):
    def copied(self, m: Machine, original: Object, copies: dict[Object, Object]) -> None:
        model_changes.note_copy(m, original, copies)

    def havoc(self, m: Machine, target: Object) -> None:
        target.was_lent = True
        if _has_model_state(target):
            model_changes.forget(m, target)

    def may_get(self, m: Machine, target: Object, name: str, arguments: Arguments) -> None:
        if _has_model_state(target) or models.is_model(target):
            model_changes.may_get(m, target, name, arguments)

    def stored(self, m: Machine, target: Object, name: str, value: Value, node: Node) -> Value:
        holder = target.parent[0] if isinstance(target, Symbol) and target.parent else None
        if name == "data" and holder is not None and isinstance(holder.behaviour, nn.TorchModule):
            model_devices.replace_weights(m, holder)
        elif name == "data":
            _replace_parameter(m, target, value)
        elif name in ("weight", "bias"):
            for model in filter(models.is_model, aliases.candidates(target)):
                model_devices.replace_weights(m, model)
        elif name == "requires_grad":
            models.note_chosen_weights(target)
        elif name in _SETS_A_MODE:
            for model in filter(models.is_model, aliases.candidates(target)):
                model_modes.may_switch(m, model, MISSING)
        if isinstance(value, Object) and value.memo.get(SCATTERS):
            target.memo[SCATTERS] = True
        return value

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        # Only a model is moved in place. `labels.cpu()` leaves `labels` where it was.
        is_a_moved_model = PLACEMENT in target.state and models.is_model(target)
        if name == "device" and (is_a_moved_model or PARAMETERS_OF in target.memo):
            return devices.device_object(m, model_devices.placement_of_weights(m, _owner_of(target)), node)
        if name == "is_cuda" and models.is_model(owner := _owner_of(target)):
            return devices.is_cuda(m, model_devices.placement_of_weights(m, owner), owner)
        if name == "files":
            _settle_archive(target)
        return paths.part_of(m, target, name, node) if target.type_name.startswith("pathlib") else None

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        if isinstance(constant(key), str) and _settle_archive(target):
            return new_array(m, node, Traits("numpy", image_format=formats.UNKNOWN_SOURCE))
        return None

    def unpack(self, m: Machine, target: Object, count: int, node: Node) -> list[Value] | None:
        return [attributes.child(m, target, str(position), node) for position in range(count)]

    def iterate(self, m: Machine, target: Object, node: Node) -> Elements | None:
        assert isinstance(target, Symbol)
        if (
            target.type_name
            or not target.label
            or any(map(hints.STREAM.search, _names(target)))
            or target.label.endswith("()")
        ):
            datasets.note_foreign_stream(m)
        if target.label == "parameters()" and PARAMETERS_OF in target.memo:
            parameter = attributes.child(m, target, "[]", node)
            parameter.memo[PARAMETERS_OF] = target.memo[PARAMETERS_OF]
            return Elements([(ALWAYS, parameter)])
        if not _is_named_a_loader(target):
            is_a_list_option = target.is_option and not target.is_assumed and not target.default
            return Elements([(ALWAYS, attributes.child(m, target, "[]", node))]) if is_a_list_option else None
        if m.loops and m.loops[-1].is_starting:
            m.loops[-1].sources.append(target)
        return Elements([(ALWAYS, batches.assumed_batch(m, target, node))])

    def operate(self, m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value | None:
        if isinstance(left, Symbol) and left.memo.pop(MAY_BE_ARCHIVE, None):
            array = new_array(m, node, Traits("numpy", image_format=formats.UNKNOWN_SOURCE))
            return array.behaviour.operate(m, operator, array, right, node)
        if operator != "/" or not (
            getattr(left, "type_name", "").startswith("pathlib") or isinstance(constant(right), str)
        ):
            return None
        return paths.joined(m, "pathlib.Path", Arguments(node, [left, right]))

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if not isinstance(target, Symbol):
            return None
        converting.note_estimator(m, target, name, arguments)
        if result := scikit_learn.scaler_method(m, target, name, arguments):
            return result
        is_text = not target.type_name and usual_text(target)
        if is_text and (result := text.method(m, target, name, arguments)):
            return result
        if result := attribute_dicts.namespace_method(m, target, name, arguments):
            return result
        if name == "requires_grad_":
            models.note_chosen_weights(target)
        if name in _ACTS_ON_ALIASES:
            _tell_aliases(m, target, name, arguments)
        return _model_method(m, target, name, arguments) or _other_method(m, target, name, arguments)

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        assert isinstance(target, Symbol)
        if constant(arguments.keywords.get("return_tensors")) == "pt" and PLACEMENT not in target.state:
            return huggingface.encoded_batch(m, arguments)
        if result := _as_a_loss(m, target, arguments) or _as_a_model(m, target, arguments):
            return result
        _havoc_kept_models(m, target)
        return _dataset_from(m, last_word(arguments.node), arguments)


def _other_method(m: Machine, target: Symbol, name: str, arguments: Arguments) -> Value | None:
    """Guesses from a method's name what an unknown is, once it is known to be no method of a model."""
    node, first = arguments.node, arguments.get(0)
    if name in _LOG_LEVELS or name in observers.METHODS:
        return m.unknown(node)
    if name in ("lower", "upper", "strip"):
        return target
    if name in ("get", "pop") and isinstance(first, Const) and isinstance(first.value, str):
        return _entry_with_default(m, target, first, arguments)
    if name in ("keys", "values", "items") and _is_loaded_dict(m, target):
        return iteration.new_iterator(m, f"dict_{name}", node, lambda at: Elements([]))
    # An optimizer that is given the loss differentiates it.
    if name == "backward" or (name == "step" and _is_a_batch_loss(m, first)):
        model_uses.note_backward(m, first)
    elif CONTEXT_METHOD in target.memo:
        return start_methods.context_method(m, target, name, arguments)
    elif target.type_name.startswith("pathlib"):
        return paths.path_method(m, target, name, arguments)
    result = huggingface.dataset_method(m, target, name, arguments)
    return result or imaging.volume_method(m, name, arguments)


def _entry_with_default(m: Machine, mapping: Symbol, key: Const, arguments: Arguments) -> Value:
    """`mapping.get(key, default)`: a constant default becomes that of the unknown entry."""
    found, default = containers.get_item(m, mapping, key, arguments.node), arguments.get(1)
    if isinstance(found, Symbol) and found.default is None and isinstance(default, Const):
        found.default = default
    return found


def _replace_parameter(m: Machine, target: Object, value: Value) -> None:
    """Handles `target.data = value`, where the target may be one of a model's parameters."""
    for found in (target, *aliases.candidates(target)):
        if (model := found.memo.get(PARAMETERS_OF)) is not None:
            model.memo[models.HAS_OTHER_WEIGHTS] = True
            if isinstance(value, Array) and value.placement.moved_at is not None:
                model_devices.may_move(m, model, value.placement)


def _is_a_batch_loss(m: Machine, value: Value | None) -> bool:
    source = value.traits.batch_of if isinstance(value, Array) else None
    return source is not None and any(source in loop.sources for loop in m.loops)


def _owner_of(weights: Object) -> Object:
    """The model that the weights belong to, or the weights themselves if that is not known."""
    if PLACEMENT in weights.state:
        return weights
    return weights.memo.get(PARAMETERS_OF) or next(iter(models.ancestors(weights)[1:]), weights)


def _has_model_state(unknown: Object) -> bool:
    return PLACEMENT in unknown.state or TRAINING in unknown.state


def _tell_aliases(m: Machine, unknown: Symbol, name: str, arguments: Arguments) -> None:
    """Passes a call that changes its receiver on to every object that the unknown may be."""
    if PARAMETERS_OF in unknown.memo:
        return
    for other in list(aliases.candidates(unknown)):
        other.behaviour.may_get(m, other, name, arguments)
        if other.memo.get(SCATTERS):
            unknown.memo[SCATTERS] = True
        may_be_a_model = models.is_model(other) or isinstance(other, Symbol)
        if may_be_a_model and unknown not in other.memo.setdefault(ALIASES, []):
            other.memo[ALIASES].append(unknown)
    if name in ("train", "eval"):
        # Which of a model's layers it is, is not known.
        for holder in models.ancestors(unknown)[1:]:
            if not models.parts_of(m, holder) or unknown.label == "module":
                model_changes.may_get(m, holder, name, arguments)


def _model_method(m: Machine, unknown: Symbol, name: str, arguments: Arguments) -> Value | None:
    if name in ("to", "cuda", "cpu"):
        return _moved(m, unknown, name, arguments)
    if name in ("train", "eval"):
        if model_changes.method(m, unknown, name, arguments) is None:
            return None
    elif name not in _OF_MODELS_ALONE:
        return nn.common_method(m, unknown, name, arguments) if models.is_model(unknown) else None
    model_uses.note_model(unknown)
    if name != "eval":
        unknown.memo[IS_MODULE] = True
    return nn.common_method(m, unknown, name, arguments) or unknown


def _as_a_loss(m: Machine, callee: Symbol, arguments: Arguments) -> Value | None:
    """Treats the callee as a loss if it is named like one, or compares a model's output with a target."""
    if len(arguments.positional) != 2 or TRAINING in callee.state or IS_MODULE in callee.memo:
        return None
    output, target = (model_uses.main_input(m, [value])[1] for value in arguments.positional)
    is_named = any(map(hints.LOSS.match, [*_names(callee), last_word(arguments.node)]))
    compares = output and target and output.traits.is_output and not target.traits.is_output
    if not is_named and not (compares and arguments.result_is_used):
        return None
    precedent = devices.moved_input(callee)
    precedent.is_seen |= target is not None and m.guard.meets(target.placement.gpu)
    clause = f"`{last_word(arguments.node)}` does not move its inputs"
    is_a_parameter = is_named and callee.is_assumed and not m.runs_a_program
    guess = assumed(clause) if is_a_parameter else assumed(clause, precedent)
    result = losses.loss(m, arguments, [], guess)
    return result if is_named else None


def _as_a_model(m: Machine, callee: Symbol, arguments: Arguments) -> Value | None:
    if PLACEMENT in callee.state or models.LOADED_FROM in callee.memo:
        model_uses.note_model(callee)
    if models.is_model(callee):
        return model_calls.call(m, callee, arguments)
    holders = models.ancestors(callee)[1:]
    gets_a_tensor = model_uses.main_input(m, [*arguments.values()])[1] is not None
    if holders and (gets_a_tensor or callee.label == "forward" or PARENTS in callee.memo):
        # A project's model may hold anything under a name that is not known.
        is_a_layer = not any(holder.cls for holder in holders)
        return model_calls.call(m, callee, arguments, checked=int(is_a_layer))
    if holders and isinstance(holders[0], Symbol):
        # A method that only its own class has, and that takes no tensor, may be a switch.
        model_modes.may_switch(m, holders[0], MISSING)
    elif holders and _is_a_bare_command(holders[0], callee, arguments):
        # An unknown method of a library's network may switch or move it.
        model_changes.forget(m, holders[0])
    is_a_method = callee.parent is not None and isinstance(callee.parent[0], Array | Items | Table)
    if m.process is not None or is_a_method or not arguments.result_is_used:
        return None
    return model_calls.call_unknown(m, callee, arguments)


def _is_a_bare_command(model: Object, callee: Symbol, arguments: Arguments) -> bool:
    is_from_a_library = model.cls is None or model.partly_known
    is_its_method = is_from_a_library and callee.parent is not None and callee.parent[0] is model
    return is_its_method and not arguments.positional and not arguments.result_is_used


def _havoc_kept_models(m: Machine, callee: Symbol) -> None:
    """A library's object may do anything with the model that it was made with. So may any of its methods."""
    holder = callee.parent[0] if callee.parent else callee
    if last_word(callee.origin) == "getattr" and (owner := next(iter(callee.taken_from[1:]), None)):
        calls.havoc(m, owner)
    if holder.kept is not None:
        for found in calls.reachable_nearby(m, holder.kept.values()):
            if isinstance(model := models.as_model(found), Object) and models.is_model(model):
                model_changes.forget(m, model)


def _is_loaded_dict(m: Machine, symbol: Symbol) -> bool:
    """What JSON, YAML or pickle gave, and has keys, is a plain dict."""
    return isinstance(symbol.origin, Call) and m.index.library_name(symbol.origin.function) in _DICT_READERS


def _settle_archive(loaded: Object) -> bool:
    """What `np.load` gave is an archive if it is read by name."""
    if loaded.memo.pop(MAY_BE_ARCHIVE, None):
        loaded.memo[HANDLE] = handles.NPZ
        loaded.type_name = "numpy.load"
    return HANDLE in loaded.memo


def _moved(m: Machine, target: Symbol, name: str, arguments: Arguments) -> Value:
    placement = model_devices.destination(m, name, arguments)
    if placement is None:
        return target
    model_devices.move(m, target, placement)
    if target.type_name or models.is_model(target):
        return target
    devices.note_move(m, target, placement, arguments.node)
    traits = Traits(is_plain=False, may_be_scalar=True, is_made_up=may_be_made_up(target))
    moved = new_array(m, arguments.node, traits, placement)
    moved.subject = target
    return moved


def _dataset_from(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """Something that is given a `transform=` and is called like a class is taken to be a dataset."""
    # `datasets.__dict__[name]` is any of that module's classes.
    last = name.removesuffix(".__dict__").rpartition(".")[2]
    is_class = last[:1].isupper() or bool(hints.DATASET_CLASS.search(last))
    if (
        not is_class
        or not any(keyword in arguments.keywords for keyword in _TRANSFORM_KEYWORDS)
        or "Module" in last
    ):
        return None
    made = m.new(Object(), _UNREAD_DATASET, arguments.node)
    made.type_name, made.kept, made.partly_known = name, arguments, True
    made.gap = m.give_up(f"dllint does not know what `{name}` gives", arguments.node)
    datasets.note_split(m, made, arguments.keywords)
    datasets.note_dataset(m, made)
    return made


class _UnreadDataset(datasets.Transforming):
    def transformed(self, m: Machine, target: Object, sample: Value, node: Node) -> Value:
        assert target.kept is not None
        given = target.attributes.get("transform") or target.kept.get(None, *_TRANSFORM_KEYWORDS[:2]) or NONE
        return datasets.through(m, given, sample, node)


_UNREAD_DATASET = _UnreadDataset()


def register(knowledge: Knowledge) -> None:
    knowledge.unknown = _Unknown()
    knowledge.unmodelled = _dataset_from
