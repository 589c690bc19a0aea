"""What runs between making a function or class and binding its name: decorators and `__init_subclass__`."""

from __future__ import annotations

from typing import Literal

from dllint.flow import callables, calls, expressions, scopes
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import Arguments, Class, External, Function, Symbol, Value
from dllint.syntax.tree import spelling

_BINDINGS: dict[str, Literal["static", "class", "property", "cached"]] = {
    "staticmethod": "static",
    "classmethod": "class",
    "property": "property",
    "cached_property": "cached",
    "lazy_property": "cached",
}
_ACCESSORS = ("setter", "deleter", "register")
# On the function that a decorator returned: the function that was decorated.
REPLACES = Slot[Function]()


def define(m: Machine, made: Function | Class) -> None:
    scope = m.frame.scope
    own = _spelt_decorators(m, made)
    if isinstance(made, Function) and any(
        name in [f"{made.name}.{kind}" for kind in _ACCESSORS] for name in own
    ):
        scope.variables.setdefault(made.name, made)
        return
    if isinstance(made, Class):
        _tell_bases(m, made)
    scopes.assign(m, made.name, _decorated(m, made) if own else made, made.origin)


def binding_of(m: Machine, function: Function) -> Literal["method", "static", "class", "property", "cached"]:
    words = (
        name.rpartition(".")[2]
        for name in (*_spelt_decorators(m, function), *library_decorators(m, function))
    )
    return next((_BINDINGS[word] for word in words if word in _BINDINGS), "method")


def library_decorators(m: Machine, made: Function | Class) -> list[str]:
    """The dotted names of the decorators that are not the project's."""
    targets = (m.index.resolve(made.scope.module, name) for name in _spelt_decorators(m, made))
    return [target for target in targets if isinstance(target, str)]


def _spelt_decorators(m: Machine, made: Function | Class) -> list[str]:
    if made.definition is not None:
        return m.index.summary(made.definition).decorators
    return [spelling(getattr(node, "function", node)) for node in made.node.decorators] if made.node else []


def _decorated(m: Machine, made: Function | Class) -> Value:
    """A decorator that is not understood is taken to give back what it got, as most do."""
    is_only_foreign = len(library_decorators(m, made)) == len(_spelt_decorators(m, made))
    if is_only_foreign and made.definition is not None:
        return made
    node = callables.function_node(m, made) if isinstance(made, Function) else callables.class_node(m, made)
    value: Value = made
    for written in reversed(node.decorators if node else ()):
        named = expressions.evaluate(m, getattr(written, "function", written))
        if isinstance(named, Symbol) or (
            isinstance(named, External) and not named.name.startswith("functools.wraps")
        ):
            continue
        result = m.narrow(calls.call(m, expressions.evaluate(m, written), Arguments(written, [value])))
        is_same_kind = isinstance(result, Function if isinstance(made, Function) else Class)
        if is_same_kind or (
            isinstance(made, Function) and getattr(result, "cls", None) and not made.defined_in
        ):
            value = result
    if isinstance(value, Function) and isinstance(made, Function) and value is not made:
        value.memo[REPLACES], value.binding = made, made.binding
    return value


def _tell_bases(m: Machine, cls: Class) -> None:
    if cls.definition is not None and not m.index.method(cls.definition, "__init_subclass__"):
        return
    hook = callables.class_member(m, cls, "__init_subclass__", after=cls)
    node = callables.class_node(m, cls)
    if isinstance(hook, Function) and node is not None:
        given = {
            item.keyword.id: item.value
            for item in node.keywords
            if item.keyword and item.keyword.id != "metaclass"
        }
        keywords = {name: expressions.evaluate(m, value) for name, value in given.items()}
        calls.call(m, hook, Arguments(node.name, [cls], keywords, result_is_used=False))
