"""What stands for values that are past a limit. Nothing is cut off without it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from dllint.flow.guards import any_of
from dllint.flow.values import MISSING, Choice, Const, Gap, Items, Object, Option, Symbol, Table, Value

if TYPE_CHECKING:
    from dllint.flow.machine import Machine

# Containers that are nested more deeply than this are not taken for plain data.
_MAX_NESTING = 4


def abridged(m: Machine, options: Sequence[Option], limit: int, excess: Gap) -> list[Option]:
    """At most `limit` of them. The last then stands for all that are left out."""
    if len(options) <= limit:
        return list(options)
    kept, rest = options[: limit - 1], options[limit - 1 :]
    when = any_of(guard for guard, _ in rest)
    return [*kept, (when, stand_in(m, (value for _, value in rest), excess))]


def stand_in(m: Machine, values: Iterable[Value], excess: Gap) -> Symbol:
    """One unknown for several values. It has the gap unless they are all plain data."""
    return m.unknown(None, gap=None if all(map(is_plain_data, values)) else excess)


def is_plain_data(value: Value, depth: int = 0) -> bool:
    """Numbers, text, arrays, and containers of those: they pickle, and lead to no code."""
    if isinstance(value, Const) or value is MISSING:
        return True
    if isinstance(value, Choice):
        return all(is_plain_data(option, depth) for _, option in value.options)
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
