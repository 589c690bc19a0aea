"""Limits on single calls and functions, so that none can use up what the rest of the program needs.

Each rests on the cost of one call or one function. They tighten once the root has only its reserve left.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from dllint.flow.core.values import (
    Arguments,
    Choice,
    Class,
    Function,
    Items,
    Object,
    Symbol,
    Table,
    Value,
    parts_of,
)
from dllint.index.vocabulary import Topic

if TYPE_CHECKING:
    from dllint.flow.core.machine import Machine

# What a call that leads to no sink may spend before those below it are passed over. A definition that is run
# with unknown arguments learns less from them than a program or a worker does.
_STEPS_OF_A_CALL, _STEPS_IN_A_DEFINITION = 500, 120
# What a call that is followed past a limit may spend.
_STEPS_OF_GRACE = 40
# A function is dear once its runs have taken this many steps, and more than a few each.
DEAR_STEPS, _FEW_STEPS = 200, 8
# A dear function is followed for any new object, and for new constants until it is past both of these.
_RUNS_FOR_CONSTANTS, _STEPS_FOR_CONSTANTS = 6, 2_500
# How far arguments are looked into.
_MAX_DEPTH, _MAX_VALUES = 4, 400


class Allowance(NamedTuple):
    # The number of steps left at which the allowance ends.
    end: int
    # The allowance is for a call that was followed past a limit.
    is_grace: bool = False


class CallSignature(NamedTuple):
    """What tells one call of a function from another."""

    # The functions, classes and tracked objects in the arguments.
    objects: set[object]
    # The objects, the constants and the states of models, each in its place.
    layout: Hashable


@dataclass
class Cost:
    """What all the runs of one function have cost in one root."""

    runs: int = 0
    steps: int = 0
    # What the function has been given since it became dear.
    objects: set[object] = field(default_factory=set)
    layouts: set[Hashable] = field(default_factory=set)

    @property
    def is_dear(self) -> bool:
        return self.steps > max(DEAR_STEPS, self.runs * _FEW_STEPS)


def for_a_call(m: Machine, function: Function) -> Allowance | None:
    """The allowance of a call that starts now and leads to no sink. Nested calls share the outer one's."""
    left, outer = m.budget.left, m.allowance
    if m.is_on_reserve or (outer and left <= outer.end):
        return outer if outer and outer.is_grace else Allowance(left - _STEPS_OF_GRACE, is_grace=True)
    if outer is not None or function.definition is None:
        return outer
    is_informed = m.runs_a_program or m.process is not None
    return Allowance(left - (_STEPS_OF_A_CALL if is_informed else _STEPS_IN_A_DEFINITION))


def has_grace(m: Machine, function: Function) -> bool:
    """A short call is followed even past a limit, but that is not passed on to others below it."""
    cost = m.costs.get(function.node) if function.node else None
    if (m.allowance is not None and m.allowance.is_grace) or (cost is not None and cost.is_dear):
        return False
    return function.definition is not None and m.index.is_short(function.definition)


def is_spent(m: Machine, function: Function, arguments: Arguments) -> bool:
    """Whether a call is past its allowance.

    One that hands on something tracked never is, as it may store that.
    """
    allowance = m.allowance
    is_over = allowance is not None and m.budget.left <= allowance.end
    if not is_over and (not m.is_on_reserve or (allowance is not None and allowance.is_grace)):
        return False
    given = list(arguments.values())
    if function.defined_in is not None:
        given = given[1:]
    # Recursion over a config ends where the config does.
    if function in m.running and any(map(is_a_config, given)):
        return False
    given += [part for value in given for _, part in _keyed_parts(value)]
    return not any(isinstance(value, Object) and _is_handed_on(m, function, value) for value in given)


def is_a_config(value: Value) -> bool:
    return isinstance(value, Items | Table) and value.is_configured


def _is_handed_on(m: Machine, function: Function, value: Object) -> bool:
    if value.behaviour.topic & Topic.MODEL and m.is_on_reserve:
        return False
    # A file is mostly handed on to be read.
    if value.behaviour.topic & Topic.UNPICKLABLE and m.process is None and function.definition is not None:
        return m.index.summary(function.definition).stores
    return value.behaviour.is_tracked or (isinstance(value, Function | Class) and value.is_local)


def charge(m: Machine, function: Function, steps: int) -> None:
    assert function.node is not None
    cost = m.costs.get(function.node) or m.costs.setdefault(function.node, Cost())
    cost.runs += 1
    cost.steps += steps


def as_a_repeat(m: Machine, function: Function, arguments: Arguments) -> bool | None:
    """True if a dear function has had all this before, False if only constants differ. None to follow."""
    cost = m.costs.get(function.node) if function.node else None
    if cost is None or not cost.is_dear or _makes_another_dataset(m, function, cost):
        return None
    given = _given(m, function, arguments)
    if given.layout in cost.layouts:
        return True
    has_had_enough = cost.runs >= _RUNS_FOR_CONSTANTS and cost.steps > _STEPS_FOR_CONSTANTS
    if (has_had_enough or m.is_on_reserve) and given.objects <= cost.objects:
        return False
    cost.objects |= given.objects
    cost.layouts.add(given.layout)
    return None


def _makes_another_dataset(m: Machine, function: Function, cost: Cost) -> bool:
    """Each dataset is a new object for another loader, even if it is made from the same arguments."""
    if function.definition is None or m.is_on_reserve or cost.steps > _STEPS_FOR_CONSTANTS:
        return False
    index, definition = m.index, function.definition
    return index.gives(definition, Topic.DATASET) and index.reaches(definition, Topic.DATASET)


def _given(m: Machine, function: Function, arguments: Arguments) -> CallSignature:
    # Each run of workers starts afresh, and what is found by default is graver.
    objects: set[object] = {m.process, function}
    layout: list[object] = [m.process, function, m.guard.by_default]
    level: list[tuple[object, Value]] = [*enumerate(arguments.positional), *arguments.keywords.items()]
    if function.name == "__init__":
        # The instance is a new one at every call.
        level = level[1:]
    seen: set[Value] = set()
    for _ in range(_MAX_DEPTH):
        inner: list[tuple[object, Value]] = []
        for name, value in level[: max(0, _MAX_VALUES - len(layout))]:
            layout.append((name, _mark_of(value)))
            if value not in seen:
                seen.add(value)
                inner += _keyed_parts(value)
            if isinstance(value, Object) and _leads_to_code(value):
                objects.add(value)
        level = inner
    return CallSignature(objects, tuple(layout))


def _leads_to_code(value: Object) -> bool:
    return (
        value.behaviour.is_tracked
        or bool(value.cls)
        or value.is_configured
        or isinstance(value, Function | Class)
    )


def _mark_of(value: Value) -> Hashable:
    if not isinstance(value, Object):
        return value.likeness() if not isinstance(value, Choice) else None
    if isinstance(value, Symbol) and value.default is not None:
        return value
    states = tuple(state.outline() for state in map(value.state.get, value.state) if isinstance(state, Value))
    return (value, states) if _leads_to_code(value) else (value.likeness() if states else None, states)


def _keyed_parts(value: Value) -> Iterable[tuple[object, Value]]:
    if isinstance(value, Choice | Items):
        return enumerate(parts_of(value))
    if isinstance(value, Table):
        return () if value.is_shut else [*value.entries.items(), *((None, part) for _, part in value.loose)]
    return value.attributes.items() if isinstance(value, Object) else ()
