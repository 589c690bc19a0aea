"""Code of installed packages. Its names stay dotted names until something needs their source."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from dllint.flow import attributes, scopes
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import OPERATIONS_PER_STEP, Machine
from dllint.flow.core.values import MISSING, Choice, Class, Const, External, Function, Items, Stack, Value
from dllint.index.packages import Source
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

_STEPS_OF_A_CALL = 1_500


def is_installed(node: Node | None) -> bool:
    return node is not None and node.definition.document.is_installed


def defines(made: Function | Class) -> bool:
    """Whether an installed package defines the function or class."""
    return made.scope.module.document.is_installed


def in_the_project(node: Node, stack: Stack) -> Node:
    """The node, or else the project's call that led to it."""
    return next((own for own in (node, *reversed(stack)) if not is_installed(own)), node)


def source_of(m: Machine, name: str, node: Node | None) -> Value | None:
    """What a dotted name stands for by its source. None if a table has it, or it cannot be read."""
    found = m.project.installed(name)
    if isinstance(found, str) and found != name:
        return scopes.known_value(m, found, node)
    if not isinstance(found, Source):
        return None
    with reading(m):
        value = scopes.own_variable(m, scopes.module_scope(m, found.module), found.name)
        for attribute in found.attributes:
            if value is MISSING or node is None:
                return None
            value = attributes.get_attribute(m, value, attribute, node)
    return None if value is MISSING else value


def constant_of(m: Machine, name: str, node: Node | None) -> Value | None:
    """By convention, only a name in capitals holds what it was given on import."""
    if not name.rpartition(".")[2].isupper():
        return None
    found = m.project.installed(name)
    if not isinstance(found, Source) or found.attributes or found.name in found.module.by_name:
        return None
    value = source_of(m, name, node)
    return value if value is not None and _is_constant(value) else None


def _is_constant(value: Value) -> bool:
    if isinstance(value, Items):
        return value.is_exact and bool(value.items) and all(_is_constant(item) for _, item in value.items)
    return isinstance(value, Const) and value.value is not None


def is_a_network(m: Machine, base: Value) -> bool:
    """Whether a base is a package's class that is not modelled, and derives from the base of all networks."""
    if not isinstance(base, External) or isinstance(m.knowledge.callables.get(base.name), Behaviour):
        return False
    return bool(m.index.topic_of(base.name) & Topic.MODEL)


def base_class(m: Machine, base: External, node: Node) -> Value:
    """The source of a base, unless it is a network: those are dear to read, and seldom sent to workers."""
    if m.index.topic_of(base.name) & Topic.MODEL and not m.is_reading:
        return base
    found = source_of(m, base.name, node)
    if isinstance(found, Choice):
        found = next((alternative for guard, alternative in found.alternatives if guard.by_default), None)
    return found if isinstance(found, Class | External) else base


def has_steps(m: Machine) -> bool:
    if m.reading_until is None:
        return m.package_steps > 0
    return m.budget.left > m.reading_until


@contextmanager
def reading(m: Machine) -> Iterator[None]:
    """Packages have steps of their own, so that they take none from the project."""
    if m.reading_until is not None:
        yield
        return
    budget = m.budget
    left, operations = budget.left, budget.operations_left
    allowed = min(m.package_steps, _STEPS_OF_A_CALL)
    budget.left, m.reading_until = left + allowed, left
    budget.operations_left += allowed * OPERATIONS_PER_STEP
    try:
        yield
    finally:
        m.package_steps -= max(left + allowed - budget.left, 0)
        budget.left, budget.operations_left, m.reading_until = left, operations, None
