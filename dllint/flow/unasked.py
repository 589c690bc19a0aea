"""Special methods that Python calls unasked, such as `__len__`. They are run only for what they store."""

from __future__ import annotations

from dllint.flow import callables, calls
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    Alternative,
    Function,
    Items,
    Object,
    Value,
    every_alternative,
)
from dllint.syntax.tree import Node


class Forwarding(Behaviour):
    """A library's class whose length is worked out from that of something else."""

    def length_sources(self, m: Machine, target: Object) -> list[Alternative]:
        """What the object's `__len__` takes the length of, and when."""
        return []


def take_length(m: Machine, value: Value, node: Node) -> None:
    """The effects of `len(value)`."""
    if not may_store(m, value, "__len__"):
        return
    for guard, alternative in m.alternatives(value):
        if isinstance(alternative, Object) and may_store(m, alternative, "__len__"):
            with m.under(guard):
                if calls.call_special(m, alternative, "__len__", [], node) is None:
                    forward_length(m, alternative, node)


def forward_length(m: Machine, target: Object, node: Node) -> None:
    """The effects of the `__len__` that an object has from a library."""
    sources = target.behaviour.length_sources(m, target) if isinstance(target.behaviour, Forwarding) else []
    for guard, source in sources:
        if m.guard.meets(guard):
            with m.under(m.guard & guard):
                take_length(m, source, node)


def test_truth(m: Machine, target: Object) -> None:
    """The effects of `if target:`."""
    if target.origin is not None and not _call_first_defined(m, target, ("__bool__",), target.origin):
        take_length(m, target, target.origin)


def show(m: Machine, value: Value, node: Node, *, is_repr: bool = False) -> None:
    """The effects of `str(value)` or `repr(value)`."""
    names = ("__repr__",) if is_repr else ("__str__", "__repr__")
    if any(may_store(m, value, name) for name in names):
        for guard, alternative in m.alternatives(value):
            if isinstance(alternative, Object):
                with m.under(guard):
                    _call_first_defined(m, alternative, names, node)


def _call_first_defined(m: Machine, target: Object, names: tuple[str, ...], node: Node) -> bool:
    name = next((name for name in names if callables.method_of(m, target, name)), None)
    if name is not None and may_store(m, target, name):
        calls.call_special(m, target, name, [], node)
    return name is not None


def may_store(m: Machine, value: Value, name: str) -> bool:
    """Whether this method can store anything: itself, by a property, or through what its object holds."""
    pending = [(target, name) for target in _objects_in(value)]
    seen = set(pending)
    for target, member in pending:
        method = callables.method_of(m, target, member)
        if method is not None and _stores(m, target, method):
            return True
        onward = [found for found in _onward(m, target, member, method) if found not in seen]
        seen.update(onward)
        pending += onward
    return False


def _stores(m: Machine, target: Object, method: Function) -> bool:
    return method.binding == "cached" or callables.may_store(m, method, target.cls)


def _onward(m: Machine, target: Object, name: str, method: Function | None) -> list[tuple[Object, str]]:
    """The members that a method may use in turn, of its own object and of the objects which that holds."""
    onward = []
    if name == "__len__" and isinstance(target.behaviour, Forwarding):
        sources = target.behaviour.length_sources(m, target)
        onward += [(found, name) for _, source in sources for found in _objects_in(source)]
    if method is None or method.definition is None:
        return onward
    summary = m.index.summary(method.definition)
    named = sorted(summary.members)
    held = [target.attributes[member] for member in named if member in target.attributes]
    held += [item for value in held if isinstance(value, Items) for _, item in value.items]
    if "len" in summary.calls | summary.reads:
        named.append("__len__")
    owners = [target, *(found for value in held for found in _objects_in(value))]
    return onward + [(owner, member) for owner in owners for member in named]


def _objects_in(value: Value) -> list[Object]:
    """The alternatives of a value that can lead to the project's code."""
    return [
        alternative
        for alternative in every_alternative(value)
        if isinstance(alternative, Object)
        and (alternative.cls is not None or isinstance(alternative.behaviour, Forwarding))
    ]
