"""Classes whose annotated names are their fields: dataclasses and their like, and named tuples."""

from __future__ import annotations

from collections.abc import Mapping

from dllint.flow import attributes, callables, calls, containers, decorating
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import MISSING, Arguments, Class, Const, External, Items, Object, Value, gap_of
from dllint.syntax.tree import Assign, Name


def is_record(m: Machine, cls: Class) -> bool:
    for base in callables.lineage(m, cls):
        marks = (
            decorating.library_decorators(m, base) if isinstance(base, Class) else [getattr(base, "name", "")]
        )
        if any(map(m.knowledge.records.get, marks)):
            return True
    return False


def is_named_tuple(m: Machine, cls: Class) -> bool:
    return any(
        isinstance(base, External) and base.name.endswith(".NamedTuple") for base in callables.lineage(m, cls)
    )


def named_tuple(m: Machine, cls: Class, arguments: Arguments) -> Items:
    values = {}
    for position, name in enumerate(field_names(m, cls)):
        default = MISSING if arguments.has_spread or arguments.extra else callables.class_member(m, cls, name)
        values[name] = arguments.get(position, name) or default
    made = with_fields(m, values, arguments)
    made.cls = cls
    return made


def with_fields(m: Machine, values: Mapping[str, Value], arguments: Arguments) -> Items:
    """A tuple whose items are attributes too. A MISSING value becomes an unknown."""
    gap = gap_of(arguments.spread or arguments.extra)
    known = {
        name: m.present(value, lambda: m.unknown(arguments.node, gap=gap)) for name, value in values.items()
    }
    made = containers.new_tuple(m, list(known.values()), arguments.node)
    made.attributes.update(known)
    return made


def fill_fields(m: Machine, made: Object, cls: Class, arguments: Arguments) -> None:
    node = arguments.node
    is_open = arguments.extra is not None or arguments.has_spread
    for position, name in enumerate(field_names(m, cls)):
        value = arguments.get(position, name)
        if value is None:
            default = callables.class_member(m, cls, name)
            is_option = isinstance(default, Const) or is_open
            value = m.option(node, name, None if default is MISSING else default) if is_option else default
        if value is not MISSING:
            attributes.set_attribute(m, made, name, value, arguments.node_of(position, name))
    if made.behaviour is not callables.PLAIN:
        # The fields of a library's base.
        inherited = {name: value for name, value in arguments.keywords.items() if name not in made.attributes}
        made.behaviour.construct(m, made, Arguments(node, keywords=inherited, extra=arguments.extra))
    calls.call_special(m, made, "__post_init__", [], node)


def field_names(m: Machine, cls: Class) -> list[str]:
    names: list[str] = []
    for base in reversed(callables.own_classes(m, cls)):
        if base.scope.body is not None:
            names += base.scope.body.fields
        elif base.node is not None:
            annotated = (node for node in base.node.body if isinstance(node, Assign) and node.annotation)
            names += [target.id for node in annotated if isinstance(target := node.targets[0], Name)]
    return list(dict.fromkeys(names))
