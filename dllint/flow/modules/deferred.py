"""A call that is not followed gives an unknown. It is made later, if that comes to be sent to a worker."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dllint.flow import attributes, calls, containers
from dllint.flow.core import limits
from dllint.flow.core.guards import Guard, OutOfSteps
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import Arguments, Const, External, Function, Object, Stack, Symbol, Value
from dllint.flow.modules import installed

_MAX_USES = 12


@dataclass(eq=False)
class _Call:
    callee: Value
    arguments: Arguments
    guard: Guard
    stack: Stack


# On an unknown: the call that gave it.
_MADE_BY = Slot[_Call]()
# On the first unknown of a chain: each later call on it or on its parts.
_USES = Slot[tuple[_Call, ...]]()
# On an unknown: the uses after which it was read, and found to be plain data.
_WAS_PLAIN = Slot[tuple[_Call, ...]]()


def note(m: Machine, callee: Value, arguments: Arguments, result: Value) -> None:
    """Keeps a call that nothing understood, so that it can be made later."""
    start = _start_of(callee)
    is_installed = isinstance(callee, External) and m.project.may_be_installed(callee.name)
    if start is None and not is_installed and not isinstance(callee, Function):
        return
    call = _Call(callee, arguments, m.guard, m.stack)
    if start is not None and m.process is start.process:
        uses = start.memo.get(_USES, ())
        if len(uses) <= _MAX_USES and not any(use.arguments.node is arguments.node for use in uses):
            m.replace(start.memo, _USES, (*uses, call))
    if isinstance(result, Object) and result.gap and result.cls is None and result.origin is arguments.node:
        result.memo.setdefault(_MADE_BY, call)
        result.gap = replace(result.gap, source=result)


def is_from_a_package(value: Value) -> bool:
    start = _start_of(value)
    return start is not None and isinstance(start.memo[_MADE_BY].callee, External)


def _start_of(value: Value) -> Object | None:
    """The result of a function or class that this was taken from."""
    while isinstance(value, Object):
        call = value.memo.get(_MADE_BY)
        if call is not None and isinstance(call.callee, External | Function):
            return value
        if call is not None:
            value = call.callee
        elif isinstance(value, Symbol) and value.parent is not None:
            value = value.parent[0]
        else:
            break
    return None


class DeferredCalls:
    """Makes the calls that were put off. Use it inside a sandbox."""

    def __init__(self, m: Machine) -> None:
        self._m = m
        self._results: dict[Object | _Call, Value | None] = {}

    def value_of(self, unknown: Object) -> Value | None:
        """What an unknown turns out to be once its calls are made. None if they cannot be read."""
        m, start = self._m, _start_of(unknown)
        uses = start.memo.get(_USES, ()) if start else ()
        if start is None or len(uses) > _MAX_USES:
            return None
        if unknown.memo.get(_WAS_PLAIN) == uses:
            return m.unknown(unknown.origin)
        if not installed.has_steps(m):
            return None
        facts, was_reading = len(m.facts), m.is_reading
        m.is_reading = True
        try:
            with installed.reading(m):
                is_first = start not in self._results
                self._value(start)
                if is_first:
                    for use in uses:
                        self._result(use)
                value = self._value(unknown)
        except OutOfSteps:
            return None
        finally:
            # Only what it holds is asked for. The rules have had these calls already.
            del m.facts[facts:]
            m.is_reading = was_reading
        if value is not None and limits.is_plain_data(value):
            unknown.memo[_WAS_PLAIN] = uses
        return value

    def _value(self, unknown: Object) -> Value | None:
        if unknown not in self._results:
            self._results[unknown] = None
            value = self._results[unknown] = self._work_out(unknown)
            if value is not None:
                self._give_attributes(unknown, value)
        return self._results[unknown]

    def _work_out(self, unknown: Object) -> Value | None:
        if call := unknown.memo.get(_MADE_BY):
            return self._result(call)
        assert isinstance(unknown, Symbol) and unknown.parent is not None
        holder, name = self._value(unknown.parent[0]), unknown.parent[1]
        node = unknown.origin or unknown.parent[0].origin
        if holder is None or node is None:
            return None
        if name.isidentifier():
            return attributes.get_attribute(self._m, holder, name, node)
        return containers.get_item(self._m, holder, Const(int(name)), node) if name.isdecimal() else None

    def _give_attributes(self, unknown: Object, value: Value) -> None:
        """Gives the value the attributes that the program has set on the unknown since."""
        for name, stores in unknown.stores.items():
            if isinstance(name, str) and name in unknown.attributes:
                attributes.set_attribute(self._m, value, name, unknown.attributes[name], stores[-1][1])

    def _result(self, call: _Call) -> Value | None:
        if call not in self._results:
            self._results[call] = None
            self._results[call] = self._make(call)
        return self._results[call]

    def _make(self, call: _Call) -> Value | None:
        m, callee = self._m, call.callee
        if isinstance(callee, External):
            source = installed.source_of(m, callee.name, call.arguments.node)
        elif isinstance(callee, Object) and not isinstance(callee, Function):
            source = self._value(callee)
        else:
            source = callee
        if source is None or not m.guard.meets(call.guard):
            return None
        before = m.guard, m.alive, m.stack
        m.guard, m.stack = m.guard & call.guard, call.stack
        try:
            result = calls.call(m, source, call.arguments)
            # The program has run, so a call that seems always to raise has been misread.
            return result if m.guard.possible else None
        finally:
            m.guard, m.alive, m.stack = before
