"""What stands for values that are past a limit. Nothing is cut off without it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from dllint.flow.core.guards import any_of
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    Alternative,
    Choice,
    Class,
    Const,
    Function,
    Gap,
    Items,
    Object,
    Symbol,
    Table,
    Value,
    gap_of,
    joined_gap,
    parts_of,
)
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

if TYPE_CHECKING:
    from dllint.flow.core.machine import Machine

MAX_ALTERNATIVES = 10
# Containers that are nested more deeply than this are not taken for plain data.
_MAX_NESTING = 4
STANDS_FOR = Slot[list[Value]](is_distinctive=True, is_minor=True)


def abridged(m: Machine, alternatives: Sequence[Alternative], limit: int, excess: Gap) -> list[Alternative]:
    """Cuts the alternatives down to `limit`. The last one then stands for all that are left out."""
    if len(alternatives) <= limit:
        return list(alternatives)
    kept, rest = alternatives[: limit - 1], alternatives[limit - 1 :]
    when = any_of(guard for guard, _ in rest)
    return [*kept, (when, stand_in(m, (value for _, value in rest), excess))]


def most_important_first(alternatives: Sequence[Alternative]) -> Sequence[Alternative]:
    """If not all alternatives can be kept, puts first those that will not pickle, and then the default."""
    if len(alternatives) <= MAX_ALTERNATIVES:
        return alternatives
    return sorted(
        alternatives,
        key=lambda alternative: (not holds_an_unpicklable(alternative[1]), not alternative[0].by_default),
    )


def holds_an_unpicklable(value: Value, depth: int = 0) -> bool:
    """A quick look for a lambda, a local definition or a handle, only for choosing what to keep."""
    if isinstance(value, Function | Class):
        return value.is_local or value.name == "<lambda>"
    if isinstance(value, Object) and value.behaviour.topic & Topic.UNPICKLABLE:
        return True
    parts = list(value.attributes.values()) if isinstance(value, Object) else []
    parts += parts_of(value)
    return depth < _MAX_NESTING and any(holds_an_unpicklable(part, depth + 1) for part in parts)


def stand_in(m: Machine, values: Iterable[Value], excess: Gap) -> Symbol:
    """One unknown for several values. It has the gap unless they are all plain data."""
    others = [value for value in values if not is_plain_data(value)]
    if not others:
        return m.unknown(None)
    made = m.unknown(None, gap=replace(excess, node=_place_of(others[0])))
    made.memo[STANDS_FOR] = others
    return made


def _place_of(value: Value) -> Node | None:
    gap = gap_of(value)
    return value.origin or (gap.node if gap else None)


def note_change(m: Machine, value: Value) -> None:
    """What is done to a stand-in, or to a part of one, is done to the values that it stands for."""
    while isinstance(value, Symbol) and value.parent is not None:
        value = value.parent[0]
    if isinstance(value, Symbol) and value.gap is not None and m.process is None:
        leave_unknown(m, value.memo.pop(STANDS_FOR, None) or (), value.gap)


def leave_unknown(m: Machine, values: Iterable[Value], gap: Gap) -> None:
    """Puts a gap on objects in which code past a limit may have stored anything."""
    for value in values:
        for found in m.possible_values(value):
            note_change(m, found)
            if isinstance(found, Object) and (found.cls or _is_mutable_container(found)):
                found.gap = joined_gap(found.gap, gap)


def _is_mutable_container(value: Object) -> bool:
    is_mutable = isinstance(value, Table) or (isinstance(value, Items) and value.kind != "tuple")
    return is_mutable and not value.is_configured


def is_plain_data(value: Value, depth: int = 0) -> bool:
    """Numbers, text, arrays, and containers of those: they pickle, and lead to no code."""
    if isinstance(value, Const) or value is MISSING:
        return True
    if isinstance(value, Choice):
        return all(is_plain_data(alternative, depth) for _, alternative in value.alternatives)
    if not isinstance(value, Object) or value.gap or value.cls or depth > _MAX_NESTING:
        return False
    if isinstance(value, Symbol):
        return not (value.attributes or value.type_name or value.state)
    if isinstance(value, Items):
        return all(is_plain_data(item, depth + 1) for _, item in value.items)
    if isinstance(value, Table):
        return not value.describes_objects and all(is_plain_data(part, depth + 1) for part in _held(value))
    return value.behaviour.compares_by_element


def _held(table: Table) -> list[Value]:
    entries = [] if table.is_shut else list(table.entries.values())
    others = [value for _, value in table.loose]
    return [*entries, *others, *table.attributes.values(), table.source or MISSING]
