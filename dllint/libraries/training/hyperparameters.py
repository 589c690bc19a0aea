"""Lightning's `save_hyperparameters`, which keeps a constructor's arguments on its object."""

from __future__ import annotations

from dllint.flow import containers
from dllint.flow.core.conditions import assume_true
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, Const, Object, Symbol, Table, Value, constant, is_none
from dllint.flow.intrinsics import records


def save(m: Machine, target: Object, arguments: Arguments) -> Value:
    saved = assume_true(m.unknown(arguments.node, "hparams"))
    saved.is_option = True
    if isinstance(earlier := target.attributes.get("hparams"), Symbol):
        saved.attributes.update(earlier.attributes)
    chosen, ignored = _chosen(m, target, arguments), _ignored(m, arguments)
    if chosen is None or ignored is None:
        saved.gap = m.give_up("it is not known which hyperparameters are saved", arguments.node)
    else:
        saved.attributes.update({name: value for name, value in chosen.items() if name not in ignored})
    m.write(target.attributes, "hparams", saved, target.born)
    return NONE


def _chosen(m: Machine, target: Object, arguments: Arguments) -> dict[str, Value] | None:
    """The values to save: the constructor's arguments, the named ones, or a dict's or namespace's entries."""
    if arguments.has_spread:
        return None
    for given in arguments.positional:
        if not isinstance(given, Const):
            return _entries(given) if isinstance(given, Object) else None
    every = _constructor_arguments(m, target)
    names = [constant(given) for given in arguments.positional]
    return {name: value for name, value in every.items() if not names or name in names}


def _entries(settings: Object) -> dict[str, Value]:
    return settings.entries if isinstance(settings, Table) else settings.attributes


def _constructor_arguments(m: Machine, target: Object) -> dict[str, Value]:
    if target.cls is not None and records.is_record(m, target.cls):
        fields = records.field_names(m, target.cls)
        return {name: value for name, value in target.attributes.items() if name in fields}
    node = m.frame.function.node if m.frame.function else None
    if node is None:
        return {}
    found = {}
    for parameter in node.parameters[1:]:
        value = m.frame.scope.variables[parameter.name.id]
        if parameter.kind == "**" and isinstance(value, Table):
            found.update(value.entries)
        elif parameter.kind != "*":
            found[parameter.name.id] = value
    return found


def _ignored(m: Machine, arguments: Arguments) -> list[object] | None:
    given = arguments.get(None, "ignore") or NONE
    if is_none(given):
        return []
    names = [given] if isinstance(given, Const) else containers.exact_items(m, given)
    if names is None or not all(isinstance(name, Const) for name in names):
        return None
    return [constant(name) for name in names]
