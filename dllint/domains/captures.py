"""Whether what a lambda or nested function captures could be pickled, once a fix has bound it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dllint.domains.facts import PickleFailure
from dllint.domains.pickling import Pickler
from dllint.flow import callables, scopes
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import MISSING, Function, Object, Symbol, Value
from dllint.syntax.tree import Call, last_word

# A fix moves these to module level, along with the function that captures them.
_MOVABLE = ("lambda", "local-function", "local-class", "main-guard", "notebook")


def failures_with_captures(m: Machine, pickler: Pickler) -> tuple[PickleFailure, ...]:
    return tuple(_with_captures(m, failure) for failure in pickler.failures)


def _with_captures(m: Machine, failure: PickleFailure) -> PickleFailure:
    """Adds the variables of a function that no move would make picklable, and those that may be such."""
    if not isinstance(failure.value, Function) or failure.kind not in _MOVABLE:
        return failure
    stuck: set[str] = set()
    unsure: set[str] = set()
    functions = [failure.value]
    with m.under(failure.guard):
        for function in functions:
            for name, value in _variables(m, function):
                pickler = Pickler(m, failure.node)
                # What is on the way to the workers anyway has findings of its own.
                pickler.send(failure.argument, value, besides=failure.within)
                if _may_be_a_view(value) or not all(gap.is_of_a_parameter for gap in pickler.gaps):
                    unsure.add(name)
                for inner in pickler.failures:
                    if inner.kind not in _MOVABLE:
                        (stuck if inner.is_certain else unsure).add(name)
                    elif isinstance(inner.value, Function) and inner.value not in functions:
                        functions.append(inner.value)
    return replace(failure, stuck=tuple(sorted(stuck)), unsure=tuple(sorted(unsure)))


def _may_be_a_view(value: Value) -> bool:
    """Whether an unknown comes from a dict's `keys()`, `values()` or `items()`, which do not pickle."""
    call = value.origin if isinstance(value, Symbol) else None
    return isinstance(call, Call) and last_word(call) in ("keys", "values", "items")


def _variables(m: Machine, function: Function) -> Iterator[tuple[str, Value]]:
    """Yields what a fix may bind: defaults, the variables round the function, and attributes of those."""
    yield from callables.defaults_of(m, function).items()
    node = callables.function_node(m, function)
    if node is None:
        return
    for name in sorted(node.words - {parameter.name.id for parameter in node.parameters}):
        value = _variable(m, function.scope, name)
        yield name, value
        if isinstance(value, Object) and value.cls is not None:
            for member in sorted(node.members & value.attributes.keys()):
                yield f"{name}.{member}", value.attributes[member]


def _variable(m: Machine, scope: scopes.Scope, name: str) -> Value:
    if scope.kind == "module":
        # Imports and definitions stay globals.
        is_data = name not in scope.module.imported and name not in scope.module.by_name
        return scopes.own_variable(m, scope, name) if is_data else MISSING
    if scope.kind == "function" and name in scope.variables:
        return scopes.own_variable(m, scope, name)
    return _variable(m, scope.parent, name) if scope.parent else MISSING
