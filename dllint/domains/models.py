"""What is tracked of a model, whether or not its class is visible: its device and its mode."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import Literal

from dllint.domains import devices
from dllint.domains.arrays import NOWHERE, PLACE, Array, Place
from dllint.domains.devices import MOVE_COUNT
from dllint.domains.survey import evaluating_methods
from dllint.flow import attributes, calls
from dllint.flow.conditions import truth
from dllint.flow.copying import replace
from dllint.flow.guards import ALWAYS, Guard
from dllint.flow.knowledge import Behaviour
from dllint.flow.machine import LoopRun, Machine
from dllint.flow.slots import Slot
from dllint.flow.values import (
    MISSING,
    TRUE,
    Arguments,
    Const,
    Object,
    Symbol,
    Value,
    constant,
)
from dllint.index.vocabulary import Topic
from dllint.syntax.outline import Piece
from dllint.syntax.tree import Node


@dataclass(frozen=True)
class Saved:
    """Something is written whole to a file of a known name."""

    value: Object
    file: str
    node: Node
    guard: Guard
    mode: Value


@dataclass(frozen=True, eq=False)
class Event:
    """Something that is done to a model, or a call of `backward`."""

    kind: Literal["switch", "call", "backward"]
    model: Object
    node: Node | None
    guard: Guard
    loops: tuple[LoopRun, ...]
    # The one that it is given, or is called in. MISSING is unknown.
    mode: Value = MISSING
    has_no_gradients: bool = False


# The name of the file that an unknown came out of, if that is known.
LOADED_FROM = Slot[str](is_telling=True)
# It has been given trained weights.
IS_LOADED = Slot[bool]()
# It is a library's, and which layers it has is not known.
HAS_UNSEEN_LAYERS = Slot[bool]()
# It only spreads the model that it holds over devices.
IS_WRAPPER = Slot[bool]()
# The modules that hold it.
PARENTS = Slot[list[Object]](is_telling=True)
TRAINING = Slot[Value]()
# Grows with time. A holder that is switched later takes its parts with it.
SWITCHED_AT = Slot[int]()
HAS_WEIGHTS = Slot[bool]()
HAS_MOVED_PARTS = Slot[bool]()
# It moves its own inputs, as `DataParallel` does.
SCATTERS = Slot[bool]()
# "dropout" or "batch norm".
MODE_DEPENDENCE = Slot[str | None]()
# An optimizer has its parameters.
IS_OPTIMIZED = Slot[bool]()
# Of an unknown: the model whose parameters it is.
PARAMETERS_OF = Slot[Object]()
# Of one that stands for many: those. Of each of those: all that stand for it.
MEMBERS = Slot[list[Object]]()
WIDENED_TO = Slot[list[Object]]()
# Of the world.
NO_GRAD_DEPTH = Slot[int]()
EVALUATED_UNKNOWNS = Slot[list[Object]]()
HAS_OPTIMIZER = Slot[bool]()
LAST_WAS_EVAL = Slot[bool]()
HAS_LOADED = Slot[bool]()
HAS_TRAINED = Slot[bool]()
_HISTORY = Slot[list[Event]]()


class Model(Behaviour):
    """A module of a network. `libraries/torch/nn.py` has what one does."""

    topic = Topic.MODEL
    is_tracked = True

    def copied(self, m: Machine, original: Object, copies: dict[Object, Object]) -> None:
        note_copy(m, original, copies)


def history_of(m: Machine) -> list[Event]:
    return m.world.memo.setdefault(_HISTORY, [])


def as_model(value: Value) -> Value:
    """The result of `.to()` on an unknown is that unknown, if it turns out to be a model."""
    return value.subject if isinstance(value, Array) and value.subject is not None else value


def ancestors(model: Object) -> list[Object]:
    """The model and every module that holds it."""
    chain = [model]
    for member in chain:
        chain += [parent for parent in member.memo.get(PARENTS, ()) if parent not in chain]
    return chain


def adopt(m: Machine, parent: Object, part: Value) -> None:
    for option in m.alternatives(part):
        child = as_model(option)
        if isinstance(child, Object) and child is not parent:
            child.memo.setdefault(PARENTS, []).append(parent)
            if child.memo.get(SCATTERS):
                parent.memo[SCATTERS] = True
            place = child.state.get(PLACE)
            if place is not None and (not isinstance(place, Place) or not m.guard.implies(place.cpu)):
                _note_moved_part(parent)
            if child.memo.get(HAS_MOVED_PARTS):
                _note_moved_part(parent)


def _note_moved_part(parent: Object) -> None:
    for member in ancestors(parent):
        member.memo[HAS_MOVED_PARTS] = True


def _first_place(m: Machine, model: Object) -> Place:
    is_ours = not isinstance(model, Symbol) and model.origin is not None and not model.partly_known
    is_ours &= (
        model.owner is None or model.owner in model.memo.get(PARENTS, ()) or not model.owner.partly_known
    )
    if not is_ours or "device" in model.attributes or model.origin is None:
        return NOWHERE
    return replace(devices.fresh_cpu(m, model.origin), made_in_forward=False)


def note_copy(m: Machine, original: Object, copies: dict[Object, Object]) -> None:
    """A copy keeps the device and mode that it has, but not the holders that it has them from."""
    twin, holders = copies[original], original.memo.get(PARENTS)
    if holders:
        twin.memo[PARENTS] = [copies[holder] for holder in holders if holder in copies]
        if not twin.memo[PARENTS]:
            twin.state[PLACE], twin.state[TRAINING] = place_of(m, original), mode_of(m, original)


def place_by_context(m: Machine, model: Object) -> None:
    if (place := m.world.state.get(devices.CONTEXT)) is not None:
        move(m, model, place)


def note_loaded(m: Machine, model: Object) -> None:
    m.world.memo[HAS_LOADED] = True
    for member in ancestors(model):
        member.memo[IS_LOADED] = True


def move(m: Machine, model: Object, place: Place) -> None:
    m.write(model.state, PLACE, place, model.born, _first_place(m, model))
    for parent in model.memo.get(PARENTS, ()):
        _note_moved_part(parent)
    for shared in model.memo.get(WIDENED_TO, ()):
        move(m, shared, NOWHERE)


def place_of(m: Machine, model: Object) -> Place:
    chain = ancestors(model)
    stated = [
        replace(place, gpu=place.gpu & member.born, cpu=place.cpu | ~member.born)
        for member in chain
        if isinstance(place := member.state.get(PLACE), Place) and member.born.meets(m.guard)
    ]
    if not stated:
        return _first_place(m, chain[-1]) if not isinstance(model, Symbol) else NOWHERE
    moved = next((place for place in stated if place.gpu.possible), stated[0])
    cpu = ALWAYS if PLACE in model.state else _first_place(m, model).cpu
    for place in stated:
        cpu &= place.cpu
    return replace(moved, cpu=cpu)


def set_mode(m: Machine, model: Object, training: Value, node: Node) -> None:
    mode = m.each(training, lambda value: m.either(truth(m, value), Const(True, node), Const(False, node)))
    model.memo[SWITCHED_AT], m.world.memo[LAST_WAS_EVAL] = m.tick(), constant(mode) is False
    history_of(m).append(Event("switch", model, node, m.guard, tuple(m.loops), mode))
    m.write(model.state, TRAINING, mode, model.born, MISSING if isinstance(model, Symbol) else TRUE)
    for shared in model.memo.get(WIDENED_TO, ()):
        forget(m, shared)


def forget(m: Machine, model: Object) -> None:
    """Code that was not read may have moved it or switched its mode."""
    piece = m.skipping.piece if m.skipping else None
    if piece is None or m.index.reaches(piece, Topic.MOVE | Topic.DEVICE | Topic.TRAINER | Topic.STORE):
        move(m, model, NOWHERE)
    if (
        piece is None
        or m.index.reaches(piece, Topic.EVAL | Topic.TRAIN | Topic.TRAINER)
        or _hands_on(m, piece)
    ):
        model.memo[SWITCHED_AT] = m.tick()
        history_of(m).append(Event("switch", model, None, m.guard, tuple(m.loops)))
        m.write(model.state, TRAINING, MISSING, model.born, TRUE)


def _hands_on(m: Machine, piece: Piece) -> bool:
    """Whether it calls a method that the index cannot follow, of a name that switches modes somewhere."""
    entry = m.index.entry(piece)
    return "getattr" in entry.calls or not entry.methods.isdisjoint(evaluating_methods(m))


def method(m: Machine, model: Object, name: str, arguments: Arguments) -> Value | None:
    node = arguments.node
    if name in ("train", "eval"):
        given = arguments.get(0, "mode")
        if name == "eval" or (not arguments.keywords.keys() - {"mode"} and len(arguments.positional) <= 1):
            set_mode(m, model, Const(False) if name == "eval" else given or TRUE, node)
            return model
    elif (place := destination(m, name, arguments)) is not None:
        move(m, model, place)
        return model
    return None


def destination(m: Machine, name: str, arguments: Arguments) -> Place | None:
    """Where a call such as `.to(device)` sends its receiver, or None if it moves nothing."""
    node = arguments.node
    place = None
    if name in ("cuda", "xpu", "npu"):
        place = devices.accelerator(m, node, arguments.nodes.get(0))
    elif name == "cpu":
        place = Place(cpu=ALWAYS, made_at=node)
    elif name in ("to", "type", "type_as", "to_empty"):
        given = arguments.get(0, "device")
        if given is not None:
            place = devices.place_named(m, given, node, arguments.node_of(0, "device"))
        if name != "to" and place is None and not _is_dtype(m, given):
            place = NOWHERE
        if arguments.extra is not None or arguments.has_spread:
            place = NOWHERE
    if place is not None:
        m.world.memo[MOVE_COUNT] = m.world.memo.get(MOVE_COUNT, 0) + 1
    return place


def _is_dtype(m: Machine, value: Value | None) -> bool:
    """`.type(x)` moves if `x` is a tensor class, which an unknown called `dtype` often is."""
    return value is None or not any(isinstance(option, Symbol) for option in m.alternatives(value))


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


def is_overruled(m: Machine, part: Object) -> bool:
    """Whether a holder has been given a mode since the part was."""
    later = (
        holder
        for holder in ancestors(part)
        if holder.memo.get(SWITCHED_AT, -inf) > part.memo.get(SWITCHED_AT, inf)
    )
    return any(
        m.guard.implies(holder.born)
        and isinstance(mode := m.narrow(holder.state.get(TRAINING, MISSING)), Const)
        and mode.origin is not None
        for holder in later
    )


def mode_of(m: Machine, model: Object) -> Value:
    """True in training mode, False in evaluation mode, else MISSING."""
    chain = [member for member in ancestors(model) if member.born.meets(m.guard)]
    modes = [
        m.narrow(member.state[TRAINING])
        for member in chain
        if TRAINING in member.state and not is_overruled(m, member)
    ]
    if len(modes) > 1 and all(constant(mode) is True for mode in modes):
        modes = modes[-1:]
    is_fresh = not modes and not isinstance(model, Symbol) and not model.partly_known
    return m.narrow(modes[0] if len(modes) == 1 else TRUE if is_fresh else MISSING)
