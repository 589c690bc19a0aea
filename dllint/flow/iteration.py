"""Iterating, unpacking, generators and context managers."""

from __future__ import annotations

from collections.abc import Callable

from dllint.flow import calls, containers
from dllint.flow.core.guards import ALWAYS, Guard
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    NONE,
    Alternative,
    Arguments,
    Elements,
    Gap,
    Items,
    Object,
    Table,
    Value,
    every_alternative,
    gap_of,
)
from dllint.syntax.tree import Node

# A loop over up to this many entries of a config runs once for each.
MAX_CONFIGURED = 64
# A comprehension or a `map` over up to this many known items runs once for each.
MAX_ROUNDS = 12

Producer = Callable[[Node], Elements]


class Iterator(Object):
    """A generator, view or adaptor. Nothing runs until it is iterated."""

    produce: Producer
    # What the iterator would take along if it were pickled.
    sources: tuple[Value, ...] = ()
    is_running = False
    # A generator with one `yield`, and what happens there while it manages a `with` block.
    yields_once = False
    at_yield: Callable[[Value], None] | None = None


class _Lazy(Behaviour):
    def is_instance(self, target: Object, class_name: str) -> bool | None:
        return False if class_name in ("list", "tuple", "set", "dict", "str") else None

    def iterate(self, m: Machine, target: Object, node: Node) -> Elements | None:
        assert isinstance(target, Iterator)
        if target.is_running:
            return None
        target.is_running = True
        try:
            return target.produce(node)
        finally:
            target.is_running = False

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name in ("next", "__next__"):
            return any_element(m, iterate(m, target, arguments.node), arguments.node)
        return None


_LAZY = _Lazy()


def new_iterator(m: Machine, type_name: str, node: Node, produce: Producer, *sources: Value) -> Iterator:
    made = m.new(Iterator(), _LAZY, node)
    made.type_name, made.produce, made.sources = type_name, produce, sources
    return made


def iterate(m: Machine, value: Value, node: Node) -> Elements:
    alternatives = m.alternatives(value)
    found = []
    for guard, alternative in alternatives:
        with m.under(guard):
            elements = _elements(m, alternative, node)
        if not elements.is_exact and elements.source is None:
            elements.source = alternative
        found.append((guard, elements))
    if len(found) == 1:
        return found[0][1]
    if all(elements.is_exact for _, elements in found):
        items = [(guard & inner, item) for guard, elements in found for inner, item in elements.items]
        return Elements(items, is_exact=True)
    examples: list[Alternative] = []
    for guard, elements in (entry for entry in found if entry[1].items or not entry[1].is_exact):
        with m.under(guard):
            examples.append((guard, any_element(m, elements, node)))
    return Elements([(m.guard, m.choice(examples, m.guard))])


def _elements(m: Machine, value: Value, node: Node) -> Elements:
    if not isinstance(value, Object):
        return Elements([])
    source = None if isinstance(value, Table) else calls.call_special(m, value, "__iter__", [], node)
    if source is None:
        return value.behaviour.iterate(m, value, node) or Elements([], gap=value.gap)
    if any(alternative is value for alternative in m.possible_values(source)) or getattr(source, "cls", None):
        stepper = source if isinstance(source, Object) else value
        element = calls.call_special(m, stepper, "__next__", [], node)
        return Elements([] if element is None else [(m.guard, element)])
    return iterate(m, source, node)


def any_element(m: Machine, elements: Elements, node: Node, picked_by: Value | None = None) -> Value:
    if not elements.items:
        return _unknown_part(m, elements.source, node, elements.gap)
    items = elements.items
    if elements.gap is not None:
        items = [*items, (ALWAYS, _unknown_part(m, elements.source, node, elements.gap))]
    element = m.narrow(m.one_of(items, picked_by))
    return element if elements.is_exact else as_example(element)


def _unknown_part(m: Machine, whole: Value | None, node: Node, gap: Gap | None) -> Value:
    part = m.unknown(node, gap=gap)
    part.taken_from = () if whole is None else (whole,)
    return part


def as_example(value: Value) -> Value:
    for alternative in every_alternative(value):
        if isinstance(alternative, Object):
            alternative.is_example = True
    return value


def unpack(m: Machine, value: Value, count: int, star: int | None, node: Node) -> list[Value]:
    """The value of each of `count` targets, of which the one at `star` takes the rest."""
    columns: list[list[Alternative]] = [[] for _ in range(count)]
    for guard, alternative in m.alternatives(value):
        gap = gap_of(alternative)
        with m.under(guard):
            parts = _parts(m, alternative, count, star, node) or [
                _unknown_part(m, alternative, node, gap) for _ in columns
            ]
        for column, part in zip(columns, parts, strict=True):
            column.append((guard, part))
    return [m.choice(column, m.guard) for column in columns]


def _parts(m: Machine, value: Value, count: int, star: int | None, node: Node) -> list[Value] | None:
    if not isinstance(value, Object):
        return None
    value.behaviour.will_unpack(m, value, count - (star is not None), star is not None, node)
    if not isinstance(value, Items | Iterator):
        return value.behaviour.unpack(m, value, count, node)
    elements = iterate(m, value, node)
    items = containers.exact_items(m, containers.new_items(m, "tuple", elements, node))
    if items is None:
        if len(elements.items) == 1 and star is None:
            return [as_example(elements.items[0][1])] * count
        return None
    if star is None:
        return items if len(items) == count else None
    end = len(items) - (count - star - 1)
    if end < star:
        return None
    return [*items[:star], containers.new_tuple(m, items[star:end], node), *items[end:]]


def run_around(m: Machine, generator: Iterator, body: Callable[[Value], None], node: Node) -> None:
    """Runs a `with` block at its manager's `yield`, so that what follows that has not happened yet."""
    frame, stack, running, loops, entry = m.frame, m.stack, m.running[:], m.loops[:], m.guard
    after: list[Guard] = []

    def at_yield(value: Value) -> None:
        if not after:
            inner = m.stack, m.running, m.loops
            m.stack, m.running, m.loops = stack, running, loops
            try:
                with m.inside(frame), m.under(entry):
                    body(value)
                    after.append(m.guard)
            finally:
                m.stack, m.running, m.loops = inner

    generator.at_yield = at_yield
    elements = iterate(m, generator, node)
    if after:
        m.guard = after[0]
    else:
        body(any_element(m, elements, node))


def leave(m: Machine, manager: Object, node: Node) -> None:
    manager.behaviour.exit(m, manager)
    if m.guard.possible:
        calls.call_special(m, manager, "__exit__", [NONE, NONE, NONE], node)


def enter(m: Machine, manager: Value, node: Node) -> Value:
    """What `with` binds."""
    if isinstance(manager, Iterator) and manager.type_name == "generator":
        return any_element(m, iterate(m, manager, node), node)
    if isinstance(manager, Object):
        manager.behaviour.enter(m, manager)
        return calls.call_special(m, manager, "__enter__", [], node) or manager
    return m.unknown(node)
