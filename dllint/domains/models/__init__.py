"""What is tracked of a model, whether or not its class is in sight: its device and its mode."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains.arrays import PLACEMENT, UNKNOWN_PLACEMENT, Array, Placement, devices
from dllint.flow import attributes, calls
from dllint.flow.core import aliases
from dllint.flow.core.conditions import truth
from dllint.flow.core.copying import replace
from dllint.flow.core.guards import ALWAYS, NEVER, Guard
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import LoopRun, Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import FALSE, MISSING, TRUE, Arguments, Const, Object, Symbol, Value, constant
from dllint.flow.modules.lookups import IS_LOOKED_UP
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Call, Node


@dataclass(frozen=True)
class Saved:
    """Something is written whole to a file of a known name."""

    value: Object
    file: str
    node: Node
    guard: Guard
    mode: Value


@dataclass(frozen=True, eq=False)
class Switch:
    """A model is given a mode. A switch without a node may have been made by code that was not followed."""

    model: Object
    node: Node | None
    guard: Guard
    loops: tuple[LoopRun, ...]
    mode: Value
    time: int


# On an unknown: it has been used as only a model is.
IS_MODEL = Slot[bool](is_distinctive=True)
# On an unknown: it has been used as only a `torch.nn.Module` is, and no predictor that wraps one.
IS_MODULE = Slot[bool]()
# The name of the file that an unknown came out of, if that is known.
LOADED_FROM = Slot[str](is_distinctive=True)
# The model has been given trained weights: from a checkpoint, or any.
IS_RESTORED = Slot[bool]()
IS_LOADED = Slot[bool]()
# The model is a library's, and which layers it has is not known.
HAS_UNSEEN_LAYERS = Slot[bool]()
# The module only spreads the model that it holds over devices.
IS_WRAPPER = Slot[bool]()
# Some of its weights have been replaced with tensors that may be of any type.
HAS_OTHER_WEIGHTS = Slot[bool]()
# The modules that hold this one.
PARENTS = Slot[list[Object]](is_distinctive=True)
TRAINING = Slot[Value]()
HAS_WEIGHTS = Slot[bool]()
HAS_MOVED_PARTS = Slot[bool]()
# The model moves its own inputs, as `DataParallel` does.
SCATTERS = Slot[bool]()
# "dropout" or "batch norm".
MODE_DEPENDENCE = Slot[str | None]()
# An optimizer has the model's parameters.
IS_OPTIMIZED = Slot[bool]()
# When a framework first trained the model.
FITTED_AT = Slot[int]()
# The program says which of the model's weights learn.
HAS_CHOSEN_WEIGHTS = Slot[bool]()
# On an unknown: the model whose parameters it is, or is one of.
PARAMETERS_OF = Slot[Object]()
# On a model that stands for many: the models that it stands for.
MEMBERS = Slot[list[Object]]()
# Other objects that may be this very model, and so lose what is known of them when it changes.
ALIASES = Slot[list[Object]]()
_SWITCHED_AT = Slot[int]()
_MOVED_AT = Slot[int]()
# Slots of the world.
HAS_LOADED = Slot[bool]()
HAS_OPTIMIZER = Slot[bool]()
_SWITCHES = Slot[list[Switch]]()
_WITH_A_MODE = Slot[dict[Object, None]]()


class Model(Behaviour):
    """A module of a network. `libraries/torch/nn.py` has what one does."""

    topic = Topic.MODEL
    is_tracked = True
    is_whole = True

    def copied(self, m: Machine, original: Object, copies: dict[Object, Object]) -> None:
        note_copy(m, original, copies)

    def havoc(self, m: Machine, target: Object) -> None:
        forget(m, target)

    def may_get(self, m: Machine, target: Object, name: str, arguments: Arguments) -> None:
        may_get(m, target, name, arguments)


def is_model(value: Value) -> bool:
    return isinstance(value, Object) and (isinstance(value.behaviour, Model) or IS_MODEL in value.memo)


def as_model(value: Value) -> Value:
    """The result of `.to()` on an unknown is that unknown, if it turns out to be a model."""
    return value.subject if isinstance(value, Array) and value.subject is not None else value


def ancestors(model: Object) -> list[Object]:
    """The model and every module that holds it."""
    chain = [model]
    for member in chain:
        chain += [holder for holder in _holders_of(member) if holder not in chain]
    return chain


def _holders_of(part: Object) -> list[Object]:
    holders = part.memo.get(PARENTS, [])
    # An unknown attribute of a model is a part of it.
    source = part
    while isinstance(source, Symbol) and source.parent is not None:
        source = source.parent[0]
        if isinstance(found := as_model(source), Object) and is_model(found):
            return [*holders, found]
    return holders


def adopt(m: Machine, parent: Object, part: Value) -> None:
    for alternative in m.possible_values(part):
        child = as_model(alternative)
        if isinstance(child, Object) and child is not parent:
            child.memo.setdefault(PARENTS, []).append(parent)
            if child.memo.get(SCATTERS):
                parent.memo[SCATTERS] = True
            placement = child.state.get(PLACEMENT)
            if placement is not None and (
                not isinstance(placement, Placement) or not m.guard.implies(placement.cpu)
            ):
                _note_moved_part(parent)
            if child.memo.get(HAS_MOVED_PARTS):
                _note_moved_part(parent)


def parts_of(m: Machine, model: Object) -> list[Object]:
    attributes.initialise(model)
    held = calls.reachable_nearby(m, list(model.attributes.values()))
    return [
        part for part in held if model in part.memo.get(PARENTS, ()) and not isinstance(part, Array | Symbol)
    ]


def has_weights(m: Machine, model: Object, depth: int = 0) -> bool:
    if model.memo.get(HAS_WEIGHTS):
        return True
    if MEMBERS in model.memo:
        return all(has_weights(m, member, depth) for member in model.memo[MEMBERS])
    return depth < 4 and any(has_weights(m, part, depth + 1) for part in parts_of(m, model))


def may_have_weights(m: Machine, model: Object, depth: int = 0) -> bool:
    """Whether a model has weights, or holds layers that were taken out of a network that has."""
    if has_weights(m, model):
        return True
    held = calls.reachable_nearby(m, list(model.attributes.values()))
    layers = [part for part in held if isinstance(part, Symbol) and model in part.memo.get(PARENTS, ())]
    sources = [source for layer in layers for source in aliases.candidates(layer)]
    if any(whole.memo.get(HAS_WEIGHTS) for source in sources for whole in ancestors(source)):
        return True
    return depth < 4 and any(may_have_weights(m, part, depth + 1) for part in parts_of(m, model))


def note_copy(m: Machine, original: Object, copies: dict[Object, Object]) -> None:
    """A copy keeps the device and mode that it has, but not the holders that it has them from."""
    twin, holders = copies[original], original.memo.get(PARENTS)
    twin.memo.pop(ALIASES, None)
    if holders:
        twin.memo[PARENTS] = [copies[holder] for holder in holders if holder in copies]
        if not twin.memo[PARENTS]:
            twin.state[PLACEMENT], twin.state[TRAINING] = placement_of(m, original), mode_of(m, original)
    if isinstance(twin, Symbol) and twin.parent and _may_be_a_model(twin.parent[0]):
        twin.parent = None
    if TRAINING in twin.state:
        m.world.memo.setdefault(_WITH_A_MODE, {})[twin] = None


def _may_be_a_model(holder: Value) -> bool:
    found = as_model(holder)
    return isinstance(found, Object) and (is_model(found) or PLACEMENT in found.state)


def note_loaded(m: Machine, model: Object, *, is_restored: bool) -> None:
    m.world.memo[HAS_LOADED] = True
    for member in ancestors(model):
        member.memo[IS_LOADED] = True
        if is_restored:
            member.memo[IS_RESTORED] = True


def note_chosen_weights(target: Object) -> None:
    """Notes that `requires_grad` is set on a module, or on what may be a module's parameters."""
    candidates = aliases.candidates(target) if isinstance(target, Symbol) else []
    for found in (target, *candidates):
        for member in ancestors(found.memo.get(PARAMETERS_OF, found)):
            member.memo[HAS_CHOSEN_WEIGHTS] = True


# Devices


def _note_moved_part(parent: Object) -> None:
    for member in ancestors(parent):
        member.memo[HAS_MOVED_PARTS] = True


def _first_placement(m: Machine, model: Object) -> Placement:
    is_ours = not isinstance(model, Symbol) and model.origin is not None and not model.partly_known
    is_ours &= (
        model.owner is None or model.owner in model.memo.get(PARENTS, ()) or not model.owner.partly_known
    )
    if not is_ours or "device" in model.attributes or model.origin is None:
        return UNKNOWN_PLACEMENT
    return replace(devices.fresh_cpu(m, model.origin), made_in_forward=False)


def placement_by_context(m: Machine, model: Object) -> None:
    if (placement := m.world.state.get(devices.CONTEXT)) is not None:
        move(m, model, placement)


def move(m: Machine, model: Object, placement: Placement) -> None:
    _write_placement(m, model, placement)
    for alias in model.memo.get(ALIASES, ()):
        may_move(m, alias, placement)


def replace_weights(m: Machine, model: Object) -> None:
    """A model takes the device and the type of the tensors that it is given as weights."""
    move(m, model, UNKNOWN_PLACEMENT)
    model.memo[HAS_OTHER_WEIGHTS] = True


def _write_placement(m: Machine, model: Object, placement: Placement) -> None:
    if any(PLACEMENT in holder.state for holder in ancestors(model)[1:]):
        # From here on, the model is no longer where its holders are.
        m.replace(model.state, PLACEMENT, placement_of(m, model))
    m.write(model.state, PLACEMENT, placement, model.born, _first_placement(m, model))
    model.memo[_MOVED_AT] = m.tick()
    for parent in _holders_of(model):
        _note_moved_part(parent)


def may_move(m: Machine, model: Object, placement: Placement) -> None:
    """Keeps of a model's placement only what holds whether or not it was moved."""
    old = placement_of(m, model)
    if not (old.gpu.implies(placement.gpu) and old.cpu.implies(placement.cpu)):
        _write_placement(m, model, replace(old, gpu=old.gpu & placement.gpu, cpu=old.cpu & placement.cpu))


def placement_of(m: Machine, model: Object) -> Placement:
    chain = ancestors(model)
    if m.constructing_late and _was_moved_ahead_of_time(m, chain):
        return UNKNOWN_PLACEMENT
    stated, latest = [], 0
    for member in chain:
        placement, time = member.state.get(PLACEMENT), member.memo.get(_MOVED_AT, latest)
        if isinstance(placement, Placement) and member.born.meets(m.guard) and time >= latest:
            stated.append(_where_it_exists(placement, member.born.given(model.born)))
            latest = time
    if not stated:
        return _first_placement(m, chain[-1]) if not isinstance(model, Symbol) else UNKNOWN_PLACEMENT
    moved = next((placement for placement in stated if placement.gpu.possible), stated[0])
    cpu = ALWAYS if PLACEMENT in model.state else _first_placement(m, model).cpu
    for placement in stated:
        cpu &= placement.cpu
    return replace(moved, cpu=cpu)


def _was_moved_ahead_of_time(m: Machine, chain: list[Object]) -> bool:
    """Whether a constructor that was put off would see a move that the program makes only after it."""
    unfinished = (member for member in chain if member in m.constructing_late)
    return any(PLACEMENT in holder.state for member in unfinished for holder in ancestors(member))


def placement_of_weights(m: Machine, model: Object) -> Placement:
    """The placement of any one of a model's weights.

    A model that was never moved may hold parts that were.
    """
    placement = placement_of(m, model)
    return replace(placement, cpu=NEVER) if model.memo.get(HAS_MOVED_PARTS) else placement


def _where_it_exists(placement: Placement, born: Guard) -> Placement:
    """The placement of a holder which only some paths make."""
    return (
        placement
        if born is ALWAYS
        else replace(placement, gpu=placement.gpu & born, cpu=placement.cpu | ~born)
    )


def destination(m: Machine, name: str, arguments: Arguments) -> Placement | None:
    """Where a call such as `.to(device)` sends its receiver, or None if it moves nothing."""
    node = arguments.node
    placement = None
    if name in ("cuda", "xpu", "npu"):
        placement = devices.accelerator(m, node, arguments.nodes.get(0))
    elif name == "cpu":
        placement = Placement(cpu=ALWAYS, made_at=node)
    elif name in ("to", "type", "type_as", "to_empty"):
        given = arguments.get(0, "device")
        if given is not None:
            placement = devices.placement_named(m, given, node, arguments.node_of(0, "device"))
        if name in ("type", "type_as") and placement is not None:
            # What these take is nothing that `.to()` would take for a device.
            placement = replace(placement, device="")
        if name != "to" and placement is None and not _is_dtype(m, given):
            placement = UNKNOWN_PLACEMENT
        if arguments.extra is not None or arguments.has_spread:
            placement = UNKNOWN_PLACEMENT
    return placement


def _is_dtype(m: Machine, value: Value | None) -> bool:
    """`.type(x)` moves if `x` is a tensor class, which an unknown called `dtype` often is."""
    return value is None or not any(
        isinstance(alternative, Symbol) for alternative in m.possible_values(value)
    )


# Modes


def switches(m: Machine) -> list[Switch]:
    return m.world.memo.setdefault(_SWITCHES, [])


def _first_mode(model: Object) -> Value:
    if isinstance(model, Symbol):
        is_new = _is_constructed(model) and not model.was_lent and IS_MODULE in model.memo
        return TRUE if is_new else MISSING
    return MISSING if model.partly_known else TRUE


def _is_constructed(unknown: Symbol) -> bool:
    """Whether a library's class made the unknown, or an architecture that a name picks.

    Any other function may switch the mode.
    """
    maker = next(iter(unknown.taken_from), None)
    return unknown.kept is not None or (isinstance(maker, Symbol) and IS_LOOKED_UP in maker.memo)


def _mode_everywhere(m: Machine, model: Object) -> Value:
    """A switch is written to the parts that have a mode of their own, so the latest one in line holds."""
    chain = ancestors(model)
    stated = [member for member in chain if TRAINING in member.state]
    # What a call gave comes with a mode of its own, whichever model then takes it in.
    is_given = isinstance(model.origin, Call) and PARENTS in model.memo
    is_unseen_part = isinstance(model, Symbol) and not _is_constructed(model) and not is_given
    mode = _first_mode(chain[-1] if is_unseen_part else model)
    for member in sorted(stated, key=lambda member: member.memo.get(_SWITCHED_AT, 0)):
        mode = m.either(member.born.given(model.born), member.state[TRAINING], mode)
    return mode


def mode_of(m: Machine, model: Object) -> Value:
    """True in training mode, False in evaluation mode, else MISSING."""
    return m.narrow(_mode_everywhere(m, model))


def parts_with_a_mode(m: Machine, model: Object) -> list[Object]:
    """The parts of a model that have been switched by themselves."""
    every = m.world.memo.get(_WITH_A_MODE, ())
    return [part for part in every if part is not model and model in ancestors(part)]


def _write_mode(m: Machine, model: Object, mode: Value) -> None:
    m.write(model.state, TRAINING, mode, model.born, _mode_everywhere(m, model))
    model.memo[_SWITCHED_AT] = m.tick()
    m.world.memo.setdefault(_WITH_A_MODE, {})[model] = None


def _note_switch(m: Machine, model: Object, node: Node | None, mode: Value) -> None:
    if m.process is None:
        switches(m).append(Switch(model, node, m.guard, tuple(m.loops), mode, m.tick()))


def set_mode(m: Machine, model: Object, training: Value, node: Node) -> None:
    mode = m.each(training, lambda value: m.either(truth(m, value), Const(True, node), Const(False, node)))
    _note_switch(m, model, node, mode)
    for member in (model, *parts_with_a_mode(m, model)):
        _write_mode(m, member, mode)
    for alias in model.memo.get(ALIASES, ()):
        may_switch(m, alias, mode)


def may_switch(m: Machine, model: Object, mode: Value) -> None:
    """Keeps of a model's mode only what holds whether or not it, or any part of it, was switched."""
    given = constant(mode)

    def kept(old: Value) -> Value:
        return old if given is not None and constant(old) is given else MISSING

    _note_switch(m, model, None, mode if given else MISSING)
    members = [model, *parts_with_a_mode(m, model)]
    for member, old in [(member, mode_of(m, member)) for member in members]:
        _write_mode(m, member, m.each(old, kept))


# What is done to a model


def method(m: Machine, model: Object, name: str, arguments: Arguments) -> Value | None:
    if (mode := _mode_given(name, arguments)) is not None:
        set_mode(m, model, mode, arguments.node)
    elif (placement := destination(m, name, arguments)) is not None:
        move(m, model, placement)
    else:
        return None
    return model


def _mode_given(name: str, arguments: Arguments) -> Value | None:
    if name == "eval":
        return FALSE
    takes_no_more = not arguments.keywords.keys() - {"mode"} and len(arguments.positional) <= 1
    return arguments.get(0, "mode") or TRUE if name == "train" and takes_no_more else None


def may_get(m: Machine, model: Object, name: str, arguments: Arguments) -> None:
    if name in ("train", "eval"):
        may_switch(m, model, _mode_given(name, arguments) or MISSING)
    elif (placement := destination(m, name, arguments)) is not None:
        may_move(m, model, placement)


def forget(m: Machine, model: Object) -> None:
    """Forgets the device and mode of a model that unread code has had.

    For the project's own code, the index says what that can do.
    """
    definition = m.skipping.definition if m.skipping else None
    if definition is not None and "getattr" in m.index.summary(definition).calls:
        definition = None
    if definition is None or m.index.reaches(definition, Topic.MOVE | Topic.TRAINER):
        move(m, model, UNKNOWN_PLACEMENT)
    if definition is None or m.index.reaches(definition, Topic.EVAL | Topic.TRAIN | Topic.TRAINER):
        for member in (model, *model.memo.get(ALIASES, ())):
            may_switch(m, member, MISSING)
