"""Which known objects an unknown may be.

An unknown remembers what it was taken from. So `pick(nets).eval()` may have switched any of `nets`, and
cannot have switched a model that never went near it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dllint.flow.core.limits import STANDS_FOR
from dllint.flow.core.values import (
    Arguments,
    Choice,
    Class,
    Function,
    Items,
    Method,
    Object,
    Symbol,
    Table,
    Value,
    parts_of,
)
from dllint.syntax.tree import Node


def note_origin(result: Value, node: Node, sources: Iterable[Value]) -> None:
    """Records the sources of an expression's result, if it is not known what that result is or holds."""
    results = parts_of(result) if type(result) is Choice else (result,)
    for found in results:
        if isinstance(found, Object) and found.origin is node and not found.taken_from and _is_opaque(found):
            found.taken_from = tuple(sources)


def _is_opaque(found: Object) -> bool:
    if type(found) is Items:
        return not found.is_exact
    return type(found) is Symbol or (type(found) is Object and found.cls is None)


def note_result(result: Value, callee: Value, arguments: Arguments) -> None:
    receiver = callee.parent[0] if type(callee) is Symbol and callee.parent else callee
    note_origin(result, arguments.node, (receiver, *arguments.values()))


def candidates(unknown: Object) -> Iterator[Object]:
    """The objects that an unknown may be, or hold, or be a part of."""
    pending = _sources_of(unknown)
    seen: set[Value] = {unknown}
    for value in pending:
        if value not in seen:
            seen.add(value)
            if isinstance(value, Object):
                yield value
            pending += _contents_of(value)


def _sources_of(found: Object) -> list[Value]:
    """What an object was taken from, and what the unknowns that it is an attribute of were taken from."""
    sources = [*found.taken_from, *found.memo.get(STANDS_FOR, ())]
    if isinstance(found, Symbol) and found.parent is not None:
        sources += _sources_of(found.parent[0])
    return sources


def _contents_of(value: Value) -> list[Value]:
    if isinstance(value, Choice):
        return parts_of(value)
    if isinstance(value, Method):
        return [value.receiver]
    if not isinstance(value, Object) or isinstance(value, Function | Class) or value.is_configured:
        return []
    if value.behaviour.compares_by_element or value.behaviour.is_whole:
        return []
    held = [*_sources_of(value), *value.attributes.values(), *value.children.values(), *parts_of(value)]
    if isinstance(value, Table) and not value.is_shut:
        held += (*value.entries.values(), *(item for _, item in value.loose))
    return held + list(getattr(value, "sources", ()))
