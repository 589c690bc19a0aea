"""Whether a model is in training or evaluation mode, and what switches it."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains.models import (
    ALIASES,
    IS_MODULE,
    PARENTS,
    TRAINING,
    ancestors,
)
from dllint.flow.core.conditions import truth
from dllint.flow.core.guards import Guard
from dllint.flow.core.machine import LoopRun, Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import MISSING, TRUE, Const, Object, Symbol, Value, constant
from dllint.flow.modules.lookups import IS_LOOKED_UP
from dllint.syntax.tree import Call, Node


@dataclass(frozen=True, eq=False)
class Switch:
    """A model is given a mode. A switch without a node may have been made by code that was not followed."""

    model: Object
    node: Node | None
    guard: Guard
    loops: tuple[LoopRun, ...]
    mode: Value
    time: int


_SWITCHED_AT = Slot[int]()
# Slots of the world.
_SWITCHES = Slot[list[Switch]]()
_WITH_A_MODE = Slot[dict[Object, None]]()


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
    note_own_mode(m, model)


def note_own_mode(m: Machine, model: Object) -> None:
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
