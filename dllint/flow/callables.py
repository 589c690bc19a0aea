"""Makes functions and classes, and answers questions about them without running them."""

from __future__ import annotations

from dllint.flow import decorating, expressions, scopes, statements
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Frame, Machine
from dllint.flow.core.values import MISSING, Class, External, Function, Object, Value
from dllint.flow.modules import installed
from dllint.index.vocabulary import Topic
from dllint.syntax.outline import Definition
from dllint.syntax.tree import ClassDef, FunctionDef, Node, Subscript

PLAIN = Behaviour()
PLAIN.has_no_other_attributes = True
# Bases that give an instance no attributes or methods that matter.
_EMPTY_BASES = {"object", "ABC", "Generic", "Protocol", "Sized", "Callable"}


def _placed(m: Machine, made: Function | Class) -> None:
    made.scope = m.frame.scope
    made.is_local = made.scope.is_local
    if isinstance(made, Function):
        made.defined_in = made.scope.cls


def function_from(m: Machine, source: Definition | FunctionDef) -> Function:
    function = m.new(Function(), PLAIN, None)
    _placed(m, function)
    if isinstance(source, Definition):
        function.definition, function.name = source, source.name
        function.binding = decorating.binding_of(m, function)
        return function
    m.evaluated.add(source)
    function.node = source
    function.origin = source.name or source
    function.name = source.name.id if source.name else function.name
    function.binding = decorating.binding_of(m, function)
    defaults_of(m, function)
    m.defined.append(function)
    return function


def class_from(m: Machine, source: Definition | ClassDef) -> Class:
    cls = m.new(Class(), PLAIN, None)
    _placed(m, cls)
    outer = cls.scope
    cls.scope = scopes.Scope("class", outer.module, outer, m.guard)
    cls.scope.cls = cls
    if isinstance(source, Definition):
        cls.definition, cls.name = source, source.name
        if source.members:
            cls.scope.body = outer.module.body_of(source)
            if source.name in outer.variables:
                # Its base may be the earlier holder of its name.
                lineage(m, cls)
            return cls
    else:
        cls.node, cls.name = source, source.name.id
        m.defined.append(cls)
    if node := class_node(m, cls):
        lineage(m, cls)
        with m.inside(Frame(cls.scope)):
            statements.run_block(m, node.body)
    return cls


def function_node(m: Machine, function: Function) -> FunctionDef | None:
    if function.node is None and function.definition is not None:
        node = next(iter(m.parse(function.definition)), None)
        if isinstance(node, FunctionDef):
            function.node, function.origin = node, node.name
    return function.node


def class_node(m: Machine, cls: Class) -> ClassDef | None:
    if cls.node is None and cls.definition is not None:
        node = next(iter(m.parse(cls.definition)), None)
        cls.node = node if isinstance(node, ClassDef) else None
    cls.origin = cls.node and cls.node.name
    return cls.node


def defaults_of(m: Machine, function: Function) -> dict[str, Value]:
    if function.defaults is None:
        function.defaults = {}
        node = function_node(m, function)
        with m.under(function.born), m.inside(Frame(function.scope)):
            for parameter in node.parameters if node else ():
                if parameter.default is not None:
                    function.defaults[parameter.name.id] = expressions.evaluate(m, parameter.default)
    return function.defaults


def topics_of(m: Machine, function: Function) -> Topic:
    """What the function's own code is about."""
    if function.definition is not None:
        return m.index.topics(function.definition)
    if function.node is None:
        return Topic.NONE
    own = m.index.topics_of_words(function.scope.module, function.node.words)
    return own & m.index.topics(function.node.definition)


def members_of(m: Machine, made: Function | Class) -> frozenset[str]:
    """The attributes and keywords that a function or class names, whatever its variables are called."""
    if made.definition is not None:
        definitions = [made.definition, *made.definition.members]
        return frozenset().union(*(m.index.summary(definition).members for definition in definitions))
    nodes = made.node.body if isinstance(made.node, ClassDef) else [made.node]
    return frozenset().union(*(node.members for node in nodes if isinstance(node, FunctionDef)))


def may_store(m: Machine, function: Function, cls: Class | None) -> bool:
    """Whether the function may change an object or a global. For a method, `cls` is its receiver's class."""
    if function.definition is None:
        return True
    return m.index.reaches_on(cls.definition if cls else None, function.definition, Topic.STORE)


def words_of(made: Function) -> frozenset[str]:
    if made.definition is not None:
        return made.definition.words
    return made.node.words if made.node else frozenset()


def lineage(m: Machine, cls: Class) -> list[Value]:
    """The method resolution order. Bases that cannot be read are in it as they were evaluated."""
    if cls.lineage is None:
        cls.lineage = [cls]
        node = class_node(m, cls)
        order: list[Value] = []
        for expression in node.bases if node else ():
            base = _base(m, cls, expression)
            if not (isinstance(base, External) and base.name.rpartition(".")[2] in _EMPTY_BASES):
                order += lineage(m, base) if isinstance(base, Class) else [base]
            if installed.is_a_network(m, base):
                order.append(External(m.knowledge.network_base))
        # A shared ancestor comes after all that inherit from it.
        distinct = dict.fromkeys(reversed(order))
        distinct.pop(cls, None)
        cls.lineage = [cls, *reversed(distinct)]
    return cls.lineage


def _base(m: Machine, cls: Class, expression: Node) -> Value:
    assert cls.scope.parent is not None
    while isinstance(expression, Subscript):
        expression = expression.value
    with m.under(cls.born), m.inside(Frame(cls.scope.parent)):
        alternatives = m.alternatives(expressions.evaluate(m, expression))
    # After `try: import ... except: Base = object`, this picks the real base.
    usual = [value for guard, value in alternatives if guard.by_default]
    base = next(iter(usual or [value for _, value in alternatives]), MISSING)
    return installed.base_class(m, base, expression) if isinstance(base, External) else base


def library_behaviour(m: Machine, bases: list[Value]) -> Behaviour | None:
    """The behaviour of the first modelled base, or of a later base that is a special case of it."""
    found = None
    for base in bases:
        known = m.knowledge.callables.get(base.name) if isinstance(base, External) else None
        if isinstance(known, Behaviour) and (found is None or isinstance(known, type(found))):
            found = known
    return found


def unread_base(m: Machine, cls: Class) -> str:
    """The name of a base that is neither the project's nor modelled, or the empty string."""
    for base in lineage(m, cls):
        name = base.name if isinstance(base, External) else getattr(base, "label", "")
        if not isinstance(base, Class) and library_behaviour(m, [base]) is None:
            return f"`{name or '...'}`"
    return ""


def class_member(m: Machine, cls: Class, name: str, after: Class | None = None) -> Value:
    """What the project's own classes in the lineage define under this name, or MISSING."""
    order = lineage(m, cls)
    if after in order:
        order = order[order.index(after) + 1 :]
    for base in order:
        if isinstance(base, Class):
            value = base.attributes.get(name) or scopes.own_variable(m, base.scope, name)
            if value is not MISSING:
                return value
        elif name == "__init__" and (behaviour := library_behaviour(m, [base])) and behaviour.has_constructor:
            break
    return MISSING


def method_of(m: Machine, target: Object, name: str) -> Function | None:
    member = MISSING if target.cls is None else class_member(m, target.cls, name)
    return member if isinstance(member, Function) else None


def own_classes(m: Machine, cls: Class | None) -> list[Class]:
    return [base for base in lineage(m, cls) if isinstance(base, Class)] if cls else []


def member_names(cls: Class) -> list[str]:
    return list(cls.scope.body.binders if cls.scope.body else cls.scope.variables)
