"""Reading and writing attributes."""

from __future__ import annotations

import functools

from dllint.flow import callables, calls, containers, scopes, statements, text
from dllint.flow.core import limits
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    NONE,
    Arguments,
    Choice,
    Class,
    Const,
    External,
    Function,
    Items,
    Method,
    Object,
    ProjectModule,
    Symbol,
    Table,
    Value,
)
from dllint.flow.modules import lookups
from dllint.syntax.tree import Node

# The call that may have set an attribute whose name is not known.
SET_BY_UNKNOWN_NAME = Slot[Node]()
_TEXT = Slot[Const]()
_METHOD_NAME = Slot[str]()


class Super(Value):
    def __init__(self, after: Class, receiver: Value) -> None:
        self.after = after
        self.receiver = receiver


class _TextMethod(Behaviour):
    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        return text.method(m, target.state[_TEXT], target.state[_METHOD_NAME], arguments) or m.unknown(
            arguments.node
        )


_TEXT_METHOD = _TextMethod()


def initialise(target: Object) -> None:
    """Runs a constructor that was put off."""
    if (construct := target.pending) is not None:
        target.pending = None
        construct()


def child(m: Machine, parent: Object, name: str, node: Node | None) -> Symbol:
    """The unknown that stands for an attribute or key, the same at each read."""
    if name not in parent.children:
        symbol = parent.children[name] = m.unknown(node, name, parent.gap)
        symbol.parent, symbol.born, symbol.process = (parent, name), parent.born, parent.process
        if isinstance(parent, Symbol):
            symbol.is_option, symbol.is_assumed = parent.is_option, parent.is_assumed
        else:
            symbol.is_assumed = parent.partly_known
    return parent.children[name]


def find_attribute(m: Machine, target: Object, name: str, node: Node) -> Value:
    """Like `get_attribute`, but MISSING where nothing is known to define it."""
    member = MISSING if target.cls is None else callables.class_member(m, target.cls, name)
    if not isinstance(member, Function):
        initialise(target)
    return m.present(target.attributes.get(name, MISSING), lambda: _inherited(m, target, name, member, node))


def get_attribute(m: Machine, value: Value, name: str, node: Node) -> Value:
    if type(value) is Choice:
        return m.each(value, lambda alternative: get_attribute(m, alternative, name, node))
    if isinstance(value, Object):
        if name == "__name__" and isinstance(value, Function):
            return Const(value.name, node)
        if isinstance(value, Class):
            found = _class_attribute(m, value, name, node)
        else:
            found = find_attribute(m, value, name, node)
        if m.process is not value.process or m.is_observed:
            m.knowledge.observer.read(m, value, name, found, node)
        return m.present(found, lambda: child(m, value, name, node))
    if name == "__dict__" and isinstance(value, External | ProjectModule):
        return lookups.namespace_of(m, value, node)
    if isinstance(value, External):
        return scopes.library_value(m, f"{value.name}.{name}", node, m.frame.scope.module)
    if isinstance(value, ProjectModule):
        return _module_attribute(m, value, name, node)
    if isinstance(value, Super):
        return _super_attribute(m, value, name, node)
    if isinstance(value, Const):
        return _constant_attribute(m, value, name, node)
    return m.unknown(node, name, m.give_up(f"`{name}` is not found", node))


def _module_attribute(m: Machine, module: ProjectModule, name: str, node: Node) -> Value:
    found = scopes.module_member(m, module.path, name)
    if (m.process is not None or m.is_observed) and module.path in m.modules:
        m.knowledge.observer.read(m, m.modules[module.path], name, found, node)
    gap = m.give_up(f"`{name}` is not found", node) if found is MISSING else None
    return m.present(found, lambda: m.unknown(node, name, gap))


def _constant_attribute(m: Machine, value: Const, name: str, node: Node) -> Value:
    if not isinstance(value.value, str):
        return m.unknown(node, name)
    method = m.new(Object(), _TEXT_METHOD, node)
    method.state[_TEXT], method.state[_METHOD_NAME] = value, name
    return method


def _inherited(m: Machine, target: Object, name: str, member: Value, node: Node) -> Value:
    if member is not MISSING:
        return m.each(
            m.narrow(member), lambda alternative: _through_instance(m, target, name, alternative, node)
        )
    if name == "__class__" and target.cls is not None:
        return target.cls
    if name == "__dict__":
        if isinstance(target, Symbol | Table):
            return target
        return containers.view_of_attributes(m, target, node)
    found = target.behaviour.attribute(m, target, name, node)
    if found is None and target.behaviour.has_no_other_attributes and not target.partly_known:
        return calls.call_special(m, target, "__getattr__", [Const(name, node)], node) or MISSING
    return found or MISSING


def _through_instance(m: Machine, target: Object, name: str, member: Value, node: Node) -> Value:
    if not isinstance(member, Function):
        # An object in a class body, such as `dataset = Field()`, is often there only to be replaced.
        if isinstance(member, Object) and member.cls and (call := target.memo.get(SET_BY_UNKNOWN_NAME)):
            return m.unknown(node, name, m.give_up(f"`setattr` may replace `{name}`", call))
        return member
    if member.binding in ("property", "cached"):
        value = calls.call(m, member, Arguments(node, [target]))
        if member.binding == "cached":
            set_attribute(m, target, name, value, member.origin or node)
        return value
    if member.binding == "static":
        return member
    return Method(member, target.cls if member.binding == "class" and target.cls else target, node)


def _class_attribute(m: Machine, cls: Class, name: str, node: Node) -> Value:
    if name == "__name__":
        return Const(cls.name, node)
    member = callables.class_member(m, cls, name)
    if isinstance(member, Function) and member.binding == "class":
        return Method(member, cls, node)
    if member is MISSING and (inherited := callables.library_behaviour(m, callables.lineage(m, cls))):
        return inherited.class_attribute(m, cls, name, node) or MISSING
    return member


def _super_attribute(m: Machine, proxy: Super, name: str, node: Node) -> Value:
    receiver = proxy.receiver
    cls = receiver if isinstance(receiver, Class) else getattr(receiver, "cls", None)
    if cls is None or not isinstance(receiver, Object):
        return m.unknown(node, name)
    member = callables.class_member(m, cls, name, after=proxy.after)
    if isinstance(member, Function):
        return _through_instance(m, receiver, name, member, node)
    if member is not MISSING:
        return member
    inherited = m.unknown(node, name, receiver.gap)
    inherited.parent = (receiver, name)
    return inherited


def set_attribute(m: Machine, value: Value, name: str, new: Value, node: Node) -> None:
    statements.give_name(m, new, name)
    m.each(value, functools.partial(_set, m, name, new, node))


def _set(m: Machine, name: str, new: Value, node: Node, target: Value) -> Value:
    if (
        isinstance(target, ProjectModule)
        and (module := m.project.module(target.path))
        and scopes.may_load(m, module)
    ):
        scope = scopes.module_scope(m, module)
        scopes.own_variable(m, scope, name)
        m.write(scope.variables, name, new, scope.born)
        m.knowledge.observer.wrote(m, scope, name, new, node)
    if not isinstance(target, Object):
        return NONE
    if target.gap is not None:
        limits.note_change(m, target)
    if isinstance(target, Table) and name not in target.attributes:
        # Only a dict with attribute access takes one.
        if not name.startswith("__"):
            containers.set_item(m, target, Const(name), new, node)
        return NONE
    initialise(target)
    new = target.behaviour.stored(m, target, name, m.narrow(new), node)
    old = callables.class_member(m, target, name) if isinstance(target, Class) else MISSING
    m.write(target.attributes, name, new, target.born, old)
    note_store(m, target, name, new, node)
    return NONE


def note_store(m: Machine, target: Object, key: object, value: Value, node: Node) -> None:
    m.knowledge.observer.wrote(m, target, key, value, node)
    if target.process is not m.process:
        # A worker's writes to what it inherited are undone, and must leave no trace.
        return
    for alternative in m.possible_values(value):
        target.stores.setdefault(key, []).append((alternative, node, m.stack))
        is_attribute = not isinstance(target, Items | Table)
        if (
            is_attribute
            and isinstance(alternative, Object)
            and alternative.owner is None
            and alternative is not target
        ):
            alternative.owner = target
