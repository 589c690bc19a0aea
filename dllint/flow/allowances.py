"""Limits on the calls that lead to no sink, so that none can use up what the rest of the program needs.

Each rests on the cost of one call or one function, and not on what the root has spent so far.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dllint.flow.values import Arguments, Choice, Const, Function, Items, Object, Value

if TYPE_CHECKING:
    from dllint.flow.machine import Machine

# What one such call may spend before those below it are passed over. A definition that is run with unknown
# arguments learns less from them than a program or a worker does.
STEPS_OF_A_CALL, _STEPS_IN_A_DEFINITION = 500, 120
# A function is dear once its runs have taken this many steps, and more than a few each.
DEAR_STEPS, _FEW_STEPS = 200, 8
# A dear one runs twice for the same arguments. For other constants, it runs until it is past both of these.
_RUNS_FOR_THE_SAME = 2
_RUNS_FOR_CONSTANTS, _STEPS_FOR_CONSTANTS = 6, 2_500


@dataclass
class Cost:
    """Of all of a function's runs in one root."""

    runs: int = 0
    steps: int = 0
    # The constants and objects that it has been given.
    given: set[Hashable] = field(default_factory=set)


def end_for_a_call(m: Machine) -> int:
    """The number of steps left at which the allowance of a call that starts now ends."""
    is_informed = m.runs_a_program or m.process is not None
    return m.budget.left - (STEPS_OF_A_CALL if is_informed else _STEPS_IN_A_DEFINITION)


def is_spent(m: Machine, function: Function, arguments: Arguments) -> bool:
    """A call that hands on something tracked is followed even so, since it may store that."""
    if m.allowance_end is None or m.budget.left > m.allowance_end:
        return False
    given = _objects_in(list(arguments.values())[function.defined_in is not None :])
    return not any(
        found.behaviour.is_tracked or (isinstance(found, Function) and found.is_local) for found in given
    )


def is_a_dear_repeat(m: Machine, function: Function, arguments: Arguments) -> bool:
    cost = m.costs.get(function.node) if function.node else None
    if (
        cost is None
        or cost.runs < _RUNS_FOR_THE_SAME
        or cost.steps <= max(DEAR_STEPS, cost.runs * _FEW_STEPS)
    ):
        return False
    objects, constants = _telling_arguments(m, function, arguments)
    if not cost.given.issuperset(objects):
        return False
    if cost.given.issuperset(constants):
        return True
    return cost.runs >= _RUNS_FOR_CONSTANTS and cost.steps > _STEPS_FOR_CONSTANTS


def has_had(m: Machine, function: Function, arguments: Arguments) -> bool:
    """Whether a dear run of it has been given these objects and constants."""
    cost = m.costs.get(function.node) if function.node else None
    return cost is not None and all(map(cost.given.issuperset, _telling_arguments(m, function, arguments)))


def charge(m: Machine, function: Function, arguments: Arguments, steps: int) -> None:
    assert function.node is not None
    cost = m.costs.get(function.node) or m.costs.setdefault(function.node, Cost())
    cost.runs += 1
    cost.steps += steps
    if steps > _FEW_STEPS:
        cost.given.update(*_telling_arguments(m, function, arguments))


def _telling_arguments(
    m: Machine, function: Function, arguments: Arguments
) -> tuple[list[object], list[Hashable]]:
    """The objects that can lead to other code, less one that is being constructed; and the constants."""
    given = list(arguments.values())[function.name == "__init__" :]
    objects: list[object] = [
        found
        for found in _objects_in(given)
        if found.behaviour.is_tracked or found.cls or found.is_configured or isinstance(found, Function)
    ]
    constants = tuple(value.likeness() if type(value) is Const else None for value in given)
    # Each run of workers starts afresh.
    return [m.process, *objects], [constants]


def _objects_in(values: list[Value]) -> list[Object]:
    """Among these, and in their choices, lists and tuples."""
    found = list(values)
    for value in values:
        if isinstance(value, Choice | Items):
            found += (inner for _, inner in (value.options if isinstance(value, Choice) else value.items))
    return [value for value in found if isinstance(value, Object)]
