"""The built-in functions that ask about a value: its class and its attributes."""

from __future__ import annotations

from dllint.flow import attributes, callables, construction, containers, scopes
from dllint.flow.containers import IS_PRUNED
from dllint.flow.core import aliases
from dllint.flow.core.conditions import TYPE_OF, holds_for
from dllint.flow.core.guards import ALWAYS, NEVER, Guard, any_of
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    MISSING,
    NONE,
    Arguments,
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
    constant,
    settled,
)
from dllint.flow.modules import installed, lookups
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

# No library's object of these kinds is a list, a dict or the like.
_OWN_KINDS = Topic.DATASET | Topic.PIPELINE | Topic.TRANSFORM | Topic.MODEL | Topic.LOADER
# Abstract classes of which anything is an instance that has one method.
_PROTOCOLS = {
    f"{module}.{name}": method
    for module in ("collections.abc", "typing")
    for name, method in (("Sized", "__len__"), ("Iterable", "__iter__"))
}


def _isinstance(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if len(arguments.positional) != 2:
        return None
    value, classes = arguments.positional
    listed = containers.exact_items(m, classes)
    wanted = [classes] if listed is None else listed
    test = _is_subclass if name.endswith("issubclass") else _is_instance
    return m.boolean(holds_for(m, value, lambda one: any_of(test(m, one, cls) for cls in wanted)))


def _is_instance(m: Machine, value: Value, cls: Value) -> Guard:
    if not isinstance(cls, External | Class):
        return m.atom()
    name = cls.name.rpartition(".")[2]
    if not getattr(value, "type_name", ""):
        value = settled(value)
    if isinstance(cls, External) and isinstance(value, Object) and value.cls is not None:
        cls = installed.source_of(m, cls.name, None) or cls
    if isinstance(value, Symbol):
        return _symbol_is_instance(m, value, cls, name)
    known = _known_instance(m, value, cls, name)
    if known is None:
        return m.question(value, ("instance", name)) if isinstance(value, Object) else m.atom()
    return ALWAYS if known else NEVER


def _symbol_is_instance(m: Machine, symbol: Symbol, cls: Value, name: str) -> Guard:
    # A library may have answered for a class whose last name others have too.
    if isinstance(cls, External) and ("instance", cls.name) in symbol.answers:
        return symbol.answers["instance", cls.name]
    default = None if symbol.default is None else type(symbol.default.value).__name__ == name
    return m.question(symbol, ("instance", name), default)


def _known_instance(m: Machine, value: Value, cls: Value, name: str) -> bool | None:
    """Whether the value is an instance of `cls`, whose last name is `name`. None if that is not known."""
    if isinstance(value, Const):
        if name in ("Number", "Real", "Integral", "Sequence", "Iterable"):
            return None
        return name in {base.__name__ for base in type(value.value).__mro__}
    if isinstance(value, Function):
        return name in ("Callable", "FunctionType", "LambdaType")
    if isinstance(value, Method):
        return name in ("Callable", "MethodType")
    if isinstance(value, Class):
        return name in ("Callable", "type")
    if not isinstance(value, Object):
        return None
    bases: list[Value] = callables.lineage(m, value.cls) if value.cls else [External(value.type_name)]
    if cls in bases or _has_library_base(bases, name):
        return True
    if _would_be_among_bases(value, cls):
        return False
    if isinstance(cls, External) and cls.name in _PROTOCOLS and value.cls is not None:
        return _has_method(m, value, value.cls, _PROTOCOLS[cls.name])
    return value.behaviour.is_instance(value, name)


def _has_method(m: Machine, instance: Object, cls: Class, name: str) -> bool | None:
    """Whether an instance of a project's class defines or inherits a special method. None if not known."""
    if callables.class_member(m, cls, name) is not MISSING:
        return True
    if callables.unread_base(m, cls) or construction.IS_ASSUMED in instance.memo:
        return None
    return instance.behaviour.supplies_method(name)


def _has_library_base(bases: list[Value], name: str) -> bool:
    return any(isinstance(base, External) and base.name.rpartition(".")[2] == name for base in bases)


def _would_be_among_bases(value: Object, cls: Value) -> bool:
    """Whether enough is known of the object's bases that `cls` could not be a hidden one."""
    if isinstance(cls, Class):
        return value.cls is not None or not value.gap
    if not (isinstance(cls, External) and cls.name.startswith("builtins.")):
        return False
    if value.partly_known or isinstance(value, Items | Table):
        return False
    return bool(value.cls or value.behaviour.topic & _OWN_KINDS)


def _is_subclass(m: Machine, value: Value, cls: Value) -> Guard:
    """When `issubclass` holds.

    It raises for what is no class, so the code that it guards does not run then.
    """
    if isinstance(value, Function | Method | Const | Items | Table | ProjectModule):
        return NEVER
    if not isinstance(value, Class) or not isinstance(cls, Class | External):
        return m.atom()
    bases = callables.lineage(m, value)
    if isinstance(cls, Class):
        if cls in bases:
            return ALWAYS
        return NEVER if all(isinstance(base, Class | External) for base in bases) else m.atom()
    name = cls.name.rpartition(".")[2]
    if _has_library_base(bases, name):
        return ALWAYS
    # Only a modelled class is sure not to be an abstract one, which any class may satisfy.
    wanted, own = callables.library_behaviour(m, [cls]), callables.library_behaviour(m, bases)
    if wanted is not None and not callables.unread_base(m, value) and not isinstance(own, type(wanted)):
        return NEVER
    return m.question(value, ("subclass", name))


def _isclass(m: Machine, name: str, arguments: Arguments) -> Value | None:
    wanted = External("types.FunctionType" if name.endswith("isfunction") else "builtins.type")
    return m.boolean(holds_for(m, arguments.get(0) or NONE, lambda one: _is_instance(m, one, wanted)))


def _callable(m: Machine, name: str, arguments: Arguments) -> Value | None:
    def answer(value: Value) -> Value:
        if isinstance(value, Const | Items | Table | Function | Method | Class | External):
            return Const(not isinstance(value, Const | Items | Table))
        return m.boolean(m.question(value, "callable") if isinstance(value, Object) else m.atom())

    return m.each(arguments.get(0) or NONE, answer)


def _getattr(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if len(arguments.positional) < 2:
        return None
    owner, key = arguments.positional[:2]
    if name.endswith("hasattr") and not isinstance(settled(key), Const):
        return m.unknown(arguments.node)
    found = lookups.by_name(
        m,
        key,
        lambda text: _named_attribute(m, name, text, arguments),
        arguments.node,
        lambda default: lookups.siblings(m, owner, key, default),
    )
    aliases.note_origin(found, arguments.node, [owner])
    return found


def _named_attribute(m: Machine, name: str, key: str, arguments: Arguments) -> Value:
    """The result of `getattr` or `hasattr`, once the attribute's name is known."""
    node, default = arguments.node, arguments.get(2)

    def read(value: Value) -> Value:
        if name.endswith("hasattr"):
            return m.boolean(_has_attribute(m, value, key, node))
        found = attributes.get_attribute(m, value, key, node)
        if isinstance(found, Symbol) and isinstance(value, Symbol) and isinstance(default, Const):
            found.default = found.default or default
            return found
        return found if default is None else m.either(_has_attribute(m, value, key, node), found, default)

    return m.each(arguments.positional[0], read)


def _has_attribute(m: Machine, value: Value, key: str, node: Node) -> Guard:
    if isinstance(value, Const):
        return ALWAYS if hasattr(value.value, key) else NEVER
    if isinstance(value, ProjectModule):
        return NEVER if scopes.module_member(m, value.path, key) is MISSING else ALWAYS
    if isinstance(value, External) and (exists := m.knowledge.exists_on.get(f"{value.name}.{key}")):
        return exists(m.platform)
    if not isinstance(value, Object) or isinstance(value, Class):
        return m.atom()
    if key not in value.attributes and not value.cls:
        answer = value.behaviour.has_attribute(value, key)
        if answer is not None:
            return ALWAYS if answer else NEVER
    known = m.when(attributes.find_attribute(m, value, key, node), lambda found: found is not MISSING)
    return known if _are_all_attributes_known(value) else known | m.question(value, ("has", key))


def _are_all_attributes_known(value: Object) -> bool:
    if isinstance(value, Table):
        return value.is_configured and value.is_exact
    return value.cls is not None and not value.partly_known and not value.type_name


def _setattr(m: Machine, name: str, arguments: Arguments) -> Value | None:
    target, value = arguments.get(0), arguments.get(2) or MISSING
    key = constant(settled(arguments.get(1) or NONE))
    if target is not None and (isinstance(key, str) or value is not MISSING):
        # An unknown name gets one that no program can spell.
        slot = key if isinstance(key, str) else f"<{arguments.node.index}>"
        attributes.set_attribute(m, target, slot, value, arguments.node)
    if isinstance(target, Object) and not isinstance(key, str):
        target.partly_known = True
        target.memo[attributes.SET_BY_UNKNOWN_NAME] = arguments.node
        if value is MISSING or isinstance(value, Const):
            m.replace(target.state, IS_PRUNED, True)
    return NONE


def _vars(m: Machine, name: str, arguments: Arguments) -> Value | None:
    value = arguments.get(0)
    return value and attributes.get_attribute(m, value, "__dict__", arguments.node)


def _locals(m: Machine, name: str, arguments: Arguments) -> Value | None:
    scope, node = m.frame.scope, arguments.node
    if scope.kind != "function":
        return None
    made = containers.new_table(m, node)
    for variable in list(scope.variables):
        containers.set_item(m, made, Const(variable), scopes.own_variable(m, scope, variable), node)
    return made


def _type(m: Machine, name: str, arguments: Arguments) -> Value | None:
    value = settled(arguments.get(0) or MISSING)
    if isinstance(value, Const) and len(arguments.positional) == 1:
        return External(f"builtins.{type(value.value).__name__}")
    if not isinstance(value, Object):
        return m.unknown(arguments.node)
    if value.cls is not None:
        return value.cls
    if known := value.behaviour.class_name(value):
        return External(known)
    if isinstance(value, Table) and value.is_configured:
        return External("builtins.dict")
    if isinstance(value, Items):
        return External(f"builtins.{value.kind}")
    unknown = m.unknown(arguments.node)
    unknown.memo[TYPE_OF] = value
    return unknown


def register(knowledge: Knowledge) -> None:
    knowledge.function(_isinstance, *each("builtins.", "isinstance issubclass"))
    knowledge.function(_isclass, *each("inspect.", "isclass isfunction"))
    knowledge.function(_callable, "builtins.callable")
    knowledge.function(_getattr, *each("builtins.", "getattr hasattr"))
    knowledge.function(_setattr, *each("builtins.", "setattr delattr"))
    knowledge.function(_vars, "builtins.vars")
    knowledge.function(_locals, "builtins.locals")
    knowledge.function(_type, "builtins.type")
