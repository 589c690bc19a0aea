"""One value that stands for several of a family, and has what they share."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.limits import STANDS_FOR
from dllint.flow.core.values import (
    IS_OPEN,
    ITEMS,
    Alternative,
    Choice,
    Const,
    Items,
    Object,
    Symbol,
    Value,
    joined_gap,
    parts_of,
)

if TYPE_CHECKING:
    from dllint.flow.core.machine import Machine

_PLAIN, _LISTS = "plain values", "lists of those"
# Sequences that are nested more deeply than this are left as they are.
_MAX_NESTING = 2


def families(values: Sequence[Value], *, is_forced: bool) -> list[list[int]]:
    """The positions of the values, by family.

    Constants and models have a family only if a limit forces it.
    """
    found: dict[Hashable, list[int]] = {}
    for position, value in enumerate(values):
        found.setdefault(_family_of(value, is_forced) or position, []).append(position)
    return list(found.values())


def _family_of(value: Value, is_forced: bool) -> Hashable | None:
    if type(value) is Const:
        # `None` or 0 may be all that keeps a fault from showing.
        return _PLAIN if is_forced and value.value else None
    if _is_plain(value, 0):
        if isinstance(value, Items) and not is_forced and not _holds_an_unknown(value):
            return None
        return _LISTS if isinstance(value, Items) and value.kind == "list" else _PLAIN
    if isinstance(value, Object) and (is_forced or value.behaviour.compares_by_element):
        return value.behaviour.family(value)
    return None


def _holds_an_unknown(row: Items) -> bool:
    return not row.is_exact or any(
        type(item) is not Const and type(item) is not Items for _, item in row.items
    )


def _is_plain(value: Value, depth: int) -> bool:
    """Whether the value is a number, a text, a path, an unknown of no use to rules, or a row of those."""
    if type(value) is Const:
        return True
    if type(value) is Symbol:
        return _is_mere_unknown(value)
    if type(value) is Choice:
        return all(_is_plain(alternative, depth) for _, alternative in value.alternatives)
    if type(value) is not Items or value.kind not in ("tuple", "list") or depth >= _MAX_NESTING:
        return False
    if value.cls or value.is_configured or value.attributes or value.memo:
        return False
    return all(_is_plain(item, depth + 1) for _, item in value.items)


def _is_mere_unknown(symbol: Symbol) -> bool:
    if symbol.default or symbol.attributes or symbol.state or symbol.is_configured or _is_told_of(symbol):
        return False
    if symbol.type_name and not symbol.type_name.startswith("pathlib"):
        return False
    # A member of something that is tracked may be its method.
    owner = symbol.parent[0] if symbol.parent else None
    return owner is None or (type(owner) is Symbol and not owner.state and not _is_told_of(owner))


def _is_told_of(symbol: Symbol) -> bool:
    return any(slot.is_distinctive and not slot.is_minor for slot in symbol.memo)


def widened(m: Machine, members: Sequence[Alternative]) -> Value:
    values = [value for _, value in members]
    first = values[0]
    m.widenings += 1
    if not _is_plain(first, 0):
        assert isinstance(first, Object)
        return first.behaviour.widen(m, members)
    if not (isinstance(first, Items) and first.kind == "list"):
        return _unknown_for(m, values)
    lists = [value for value in values if isinstance(value, Items)]
    held = [item for found in lists for _, item in found.items]
    shared = m.new(Items(), first.behaviour, first.origin)
    shared.born, shared.gap = ALWAYS, joined_gap(*(found.gap for found in lists))
    shared.state[ITEMS] = ((ALWAYS, _unknown_for(m, held)),) if held else ()
    shared.state[IS_OPEN] = True
    shared.aliases = tuple(lists)
    for found in lists:
        found.aliases += (shared,)
    return shared


def _unknown_for(m: Machine, values: list[Value]) -> Symbol:
    """One unknown for several plain values. It keeps the gaps of all that they hold."""
    unknowns = _objects_within(values)
    gaps = [unknown.gap for unknown in unknowns if unknown.gap]
    symbols = [value for value in values if isinstance(value, Symbol)]
    labels = {symbol.label for symbol in symbols}
    shared = m.unknown(values[0].origin, labels.pop() if len(labels) == 1 else "")
    shared.born, shared.taken_from = ALWAYS, tuple(unknowns)
    shared.gap = joined_gap(*sorted(gaps, key=lambda gap: not gap.is_limit))
    shared.varies = any(isinstance(unknown, Symbol) and unknown.varies for unknown in unknowns)
    stand_ins: list[Value] = [unknown for unknown in unknowns if unknown.gap and unknown.gap.is_limit]
    if stand_ins:
        shared.memo[STANDS_FOR] = stand_ins
    if len(symbols) == len(values):
        _keep_what_is_common(shared, symbols)
    return shared


def _objects_within(values: list[Value]) -> list[Object]:
    parts = list(values)
    for part in parts:
        parts += parts_of(part)
    return [part for part in parts if isinstance(part, Object)]


def _keep_what_is_common(shared: Symbol, symbols: list[Symbol]) -> None:
    shared.is_option = all(symbol.is_option for symbol in symbols)
    shared.is_assumed = all(symbol.is_assumed for symbol in symbols)
    if symbols[0].is_blank and len({symbol.likeness() for symbol in symbols}) == 1:
        shared.parent = symbols[0].parent
    if len({symbol.type_name for symbol in symbols}) == 1:
        shared.type_name = symbols[0].type_name
