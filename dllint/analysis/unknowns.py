"""What can be learnt of an unknown value from how it is used and what it is called."""

from __future__ import annotations

from dllint.domains import batches, datasets, devices, hints, model_calls, models, pictures
from dllint.domains.arrays import NOWHERE, PLACE, Traits, new_array
from dllint.domains.devices import IN_FORWARD
from dllint.domains.handles import HANDLE
from dllint.domains.loaders import SETS_EPOCH
from dllint.domains.models import EVALUATED_UNKNOWNS, PARENTS, SCATTERS, TRAINING
from dllint.domains.start_methods import CONTEXT_METHOD
from dllint.domains.survey import SURVEY
from dllint.flow import attributes, containers, iteration, text
from dllint.flow.guards import ALWAYS
from dllint.flow.knowledge import Behaviour, Knowledge
from dllint.flow.machine import Machine
from dllint.flow.values import NONE, Arguments, Const, Elements, Object, Symbol, Value, constant, usual_text
from dllint.libraries.configuration import attribute_dicts
from dllint.libraries.data import converting
from dllint.libraries.data.numpy import MAY_BE_ARCHIVE
from dllint.libraries.stdlib import handles, paths, start_methods
from dllint.libraries.torch import losses, nn
from dllint.libraries.training import huggingface
from dllint.libraries.vision import imaging
from dllint.syntax.tree import Call, Node, last_word, spelling

_DICT_READERS = ("json.load", "json.loads", "pickle.load", "yaml.safe_load", "yaml.load")
# A logger only prints the model that it is given.
_LOG_LEVELS = ("debug", "info", "warning")
_TRANSFORM_KEYWORDS = ("transform", "transforms", "target_transform")


def _names(symbol: Symbol) -> list[str]:
    return [symbol.label, *symbol.names]


def _is_plain_loader(symbol: Symbol) -> bool:
    source = symbol
    while source.parent is not None and isinstance(source.parent[0], Symbol):
        source = source.parent[0]
    is_named = any(
        hints.LOADER_VARIABLE.search(name)
        for name in [*_names(symbol), source.label]
        if not name.endswith("()")
    )
    if not is_named or any(hints.PLACING.search(name) for name in _names(symbol)):
        return False
    if not isinstance(source.origin, Call):
        return source.is_assumed
    call = source.origin
    words = [
        spelling(call.function),
        *(spelling(argument.keyword or argument.value) for argument in call.arguments),
    ]
    return not any(hints.PLACING.search(word) for word in words) and not any(
        map(hints.LOADER_VARIABLE.search, words[1:])
    )


class _Unknown(Behaviour):
    def copied(self, m: Machine, original: Object, copies: dict[Object, Object]) -> None:
        models.note_copy(m, original, copies)

    def outdate(self, m: Machine, target: Object) -> None:
        if PLACE in target.state or TRAINING in target.state:
            models.forget(m, target)

    def stored(self, m: Machine, target: Object, name: str, value: Value, node: Node) -> Value:
        holder = target.parent[0] if isinstance(target, Symbol) and target.parent else None
        if name == "data" and holder is not None and isinstance(holder.behaviour, nn.Module):
            # A layer goes where the weights that it is given are.
            models.move(m, holder, NOWHERE)
        if isinstance(value, Object) and value.memo.get(SCATTERS):
            target.memo[SCATTERS] = True
        return value

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        if name == "device" and PLACE in target.state:
            return devices.device_object(m, models.place_of(m, target), node)
        if name == "files":
            _settle_archive(target)
        return paths.part_of(m, target, name, node) if target.type_name.startswith("pathlib") else None

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        if isinstance(constant(key), str) and _settle_archive(target):
            return new_array(m, node, Traits("numpy", picture=pictures.UNKNOWN_SOURCE))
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
        if not any(hints.LOADER_VARIABLE.search(name) for name in _names(target)) and not _is_plain_loader(
            target
        ):
            is_a_list_option = target.is_option and not target.is_assumed and not target.default
            return Elements([(ALWAYS, attributes.child(m, target, "[]", node))]) if is_a_list_option else None
        if m.loops and m.loops[-1].is_starting:
            m.loops[-1].sources.append(target)
        is_plain = _is_plain_loader(target) and not m.world.state[SURVEY].places_batches
        make = batches.assumed_batch if is_plain else batches.unplaced_batch
        return Elements([(ALWAYS, make(m, target, node))])

    def operate(self, m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value | None:
        if isinstance(left, Symbol) and left.memo.pop(MAY_BE_ARCHIVE, None):
            array = new_array(m, node, Traits("numpy", picture=pictures.UNKNOWN_SOURCE))
            return array.behaviour.operate(m, operator, array, right, node)
        if operator != "/" or not (
            getattr(left, "type_name", "").startswith("pathlib") or isinstance(constant(right), str)
        ):
            return None
        return paths.joined(m, "pathlib.Path", Arguments(node, [left, right]))

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if not isinstance(target, Symbol):
            return None
        node = arguments.node
        converting.note_estimator(m, target, name, arguments)
        if (
            not target.type_name
            and usual_text(target)
            and (result := text.method(m, target, name, arguments))
        ):
            return result
        if result := attribute_dicts.namespace_method(m, target, name, arguments):
            return result
        if name in ("to", "cuda", "cpu"):
            return _moved(m, target, name, arguments)
        if name in ("train", "eval"):
            # It may be a model that is known under another name.
            m.world.memo.setdefault(EVALUATED_UNKNOWNS, []).extend([target] * (name == "eval"))
            return models.method(m, target, name, arguments)
        if name in _LOG_LEVELS:
            return m.unknown(node)
        if name == "load_state_dict":
            models.note_loaded(m, target)
        elif name == "backward":
            model_calls.note_backward(m, None)
        elif name == "set_epoch":
            m.world.memo[SETS_EPOCH] = True
        elif name in ("lower", "upper", "strip") or (name in ("half", "float") and PLACE in target.state):
            return target
        elif (
            name in ("get", "pop")
            and isinstance(key := arguments.get(0), Const)
            and isinstance(key.value, str)
        ):
            found = containers.get_item(m, target, key, node)
            if (
                isinstance(found, Symbol)
                and found.default is None
                and isinstance(default := arguments.get(1) or NONE, Const)
            ):
                found.default = default if len(arguments.positional) > 1 else None
            return found
        elif name == "forward" and PLACE in target.state:
            return self.call(m, target, arguments)
        elif name in ("keys", "values", "items") and _is_loaded_dict(m, target):
            return iteration.new_iterator(m, f"dict_{name}", node, lambda at: Elements([]))
        elif CONTEXT_METHOD in target.memo:
            return start_methods.context_method(m, target, name, arguments)
        elif target.type_name.startswith("pathlib"):
            return paths.path_method(m, target, name, arguments)
        return huggingface.dataset_method(m, target, name, arguments) or imaging.volume_method(
            m, name, arguments
        )

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        assert isinstance(target, Symbol)
        names = [*_names(target), last_word(arguments.node)]
        owner = target.parent[0] if target.parent else None
        is_layer = (
            bool(m.world.state.get(IN_FORWARD))
            and owner is not None
            and isinstance(owner.behaviour, nn.Module)
        )
        if owner is not None and is_layer:
            target.memo.setdefault(PARENTS, [owner])
        if constant(arguments.keywords.get("return_tensors")) == "pt" and PLACE not in target.state:
            return huggingface.encoded_batch(m, arguments)
        if any(hints.LOSS.match(name) for name in names):
            is_plain = not target.type_name and (target.is_assumed or not m.world.state[SURVEY].losses_move)
            return (
                losses.loss(m, arguments, [], is_assumed=True)
                if is_plain and len(arguments.positional) == 2
                else None
            )
        if PLACE in target.state or TRAINING in target.state:
            return model_calls.call(m, target, arguments, checked=int(not _is_pipeline(target)))
        if target.memo.get(PARENTS) or (target.parent is None and any(map(hints.MODEL.search, names))):
            return model_calls.call(m, target, arguments, checked=0) if arguments.positional else None
        return _dataset_from(m, last_word(arguments.node), arguments)


def _is_loaded_dict(m: Machine, symbol: Symbol) -> bool:
    """What JSON, YAML or pickle gave, and has keys, is a plain dict."""
    return isinstance(symbol.origin, Call) and m.index.library_name(symbol.origin.function) in _DICT_READERS


def _is_pipeline(model: Symbol) -> bool:
    """An instance of a class that is not modelled may move its own inputs."""
    return bool(model.type_name) or any(map(hints.WRAPS_A_MODEL.search, _names(model)))


def _settle_archive(loaded: Object) -> bool:
    """What `np.load` gave is an archive if it is read by name."""
    if loaded.memo.pop(MAY_BE_ARCHIVE, None):
        loaded.memo[HANDLE] = handles.NPZ
        loaded.type_name = "numpy.load"
    return HANDLE in loaded.memo


def _moved(m: Machine, target: Symbol, name: str, arguments: Arguments) -> Value:
    place = models.destination(m, name, arguments)
    if place is None:
        return target
    models.move(m, target, place)
    names = [*_names(target), target.type_name.rpartition(".")[2]]
    if target.type_name or TRAINING in target.state or any(map(hints.MODEL.search, names)):
        return target
    devices.note_move(m, target, place, arguments.node)
    moved = new_array(m, arguments.node, Traits(is_plain=False, may_be_scalar=True), place or NOWHERE)
    moved.subject = target
    return moved


def _dataset_from(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """Something that is given a `transform=` and is called like a class is taken to be a dataset."""
    last = name.rpartition(".")[2]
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
