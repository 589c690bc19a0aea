"""Objects that a config describes by a dotted name and arguments: Hydra's `instantiate`, and `class_path`."""

from __future__ import annotations

from collections.abc import Callable

from dllint.flow import calls, containers, statements
from dllint.flow.core.conditions import truth
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    MISSING,
    NONE,
    Arguments,
    Class,
    Elements,
    External,
    Function,
    Items,
    Object,
    Symbol,
    Table,
    Value,
    constant,
    is_none,
    settled,
    usual,
    usual_text,
)
from dllint.flow.intrinsics import records
from dllint.flow.modules import lookups
from dllint.index.vocabulary import Topic
from dllint.libraries.configuration.sections import MAX_DEPTH, is_omegaconf, note_resolved, tree_of, value_of
from dllint.syntax.tree import Name, Node

_SPECIAL = ("_target_", "_args_", "_partial_", "_recursive_", "_convert_")


def entries(m: Machine, table: Table) -> dict[str, Value]:
    narrowed = ((key, m.narrow(entry)) for key, entry in table.entries.items())
    return {key: entry for key, entry in narrowed if isinstance(key, str) and entry is not MISSING}


def callable_named(m: Machine, target: Value, node: Node) -> Value:
    def named(alternative: Value) -> Value:
        if isinstance(alternative, Class | Function | External):
            return alternative
        return lookups.located(m, "", Arguments(node, [alternative])) or alternative

    return m.each(target, named)


def build(m: Machine, callee: Value, arguments: Arguments, site: Node) -> Value:
    """Makes a call that is written in a config, at `arguments.node`. `site` is the code that asks for it."""

    def call(alternative: Value) -> Value:
        given = arguments.shifted([])
        for name, value in given.keywords.items():
            statements.give_name(m, value, name)
            given.nodes[name] = value.origin if isinstance(value, Symbol) and value.origin else given.node
        topic = m.index.topic_of(alternative.name) if isinstance(alternative, External) else None
        if topic == Topic.LOADER:
            given.node = site
            return calls.call(m, alternative, given)
        if topic is not None and topic & (Topic.TRANSFORM | Topic.PIPELINE):
            # Two pipelines are compared by their constants.
            given.keywords = {name: settled(value) for name, value in given.keywords.items()}
        if given.node is not site:
            given.node = _called(getattr(alternative, "name", "").rpartition(".")[2], given.node)
        stack = m.stack
        if site not in stack:
            m.stack = (*stack, site)
        try:
            return calls.call(m, alternative, given)
        finally:
            m.stack = stack

    return m.each(callee, call)


def _called(name: str, at: Node) -> Name:
    """A node at the same place as `at`, which messages call by this name."""
    node = Name(name)
    node.definition, node.index = at.definition, at.index
    return node


def within(m: Machine, container: Value, convert: Callable[[Value], Value]) -> Value:
    """A list or a mapping with each value converted, or the container itself if no value changes."""
    if isinstance(container, Items):
        items = [(guard, convert(item)) for guard, item in container.items]
        elements = Elements(items, container.is_exact, container.gap, container.is_configured)
        is_same = items == list(container.items)
        return container if is_same else containers.new_items(m, container.kind, elements, container.origin)
    if not isinstance(container, Table):
        return container
    converted = {key: convert(entry) for key, entry in container.entries.items()}
    if converted == container.entries:
        return container
    table = containers.new_table(m, container.origin)
    table.entries, table.source, table.is_configured = converted, container.source, container.is_configured
    return table


def _is_set(m: Machine, flag: Value | None, *, otherwise: bool) -> bool:
    return otherwise if flag is None else bool(constant(usual(flag), truth(m, flag).possible))


def _instantiated(m: Machine, config: Value, call: Arguments, depth: int, converts: bool = False) -> Value:
    """What Hydra's `instantiate` makes of a config.

    At depth 0, `call` has the arguments that the code adds. `converts` is the `_convert_` in force.
    """

    def inner(value: Value) -> Value:
        return m.each(
            value,
            lambda alternative: _instantiated(m, alternative, Arguments(call.node), depth + 1, converts),
        )

    if isinstance(config, Object) and config.cls and "_target_" in records.field_names(m, config.cls):
        config = value_of(m, tree_of(m, config, call.node), interpolates=True)
    if depth > MAX_DEPTH:
        return too_deep(m, call.node)
    given = _merged(m, entries(m, config) if isinstance(config, Table) else {}, call.keywords)
    if "_convert_" in given:
        converts = usual_text(given["_convert_"]) != "none"
    if "_target_" not in given:
        if depth == 0 and _has_unknown_keys(config):
            calls.unfollowed(m, call)
            return lookups.unknown_name(m, getattr(config, "source", config), call.node)
        made = within(m, config, inner)
        return _as_builtin(m, made) if converts else made
    convert = inner if _is_set(m, given.get("_recursive_"), otherwise=True) else m.narrow
    if converts:
        given = {name: _as_builtin(m, value) for name, value in given.items()}
    arguments = _target_arguments(m, config, given, call, convert)
    callee = callable_named(m, given["_target_"], arguments.node)
    if _is_set(m, given.get("_partial_"), otherwise=False):
        callee, arguments = External("functools.partial"), arguments.shifted([callee])
    is_nested_loader = depth > 0 and _is_a_loader(m, callee)
    return build(m, callee, arguments, arguments.node if is_nested_loader else call.node)


def too_deep(m: Machine, node: Node) -> Value:
    """The unknown that stands for an object whose config is nested past the limit."""
    return m.unknown(node, gap=m.give_up("its config is nested too deeply", node))


def _has_unknown_keys(config: Value) -> bool:
    return isinstance(config, Symbol) or (isinstance(config, Table) and config.source is not None)


def _target_arguments(
    m: Machine, config: Value, given: dict[str, Value], call: Arguments, convert: Callable[[Value], Value]
) -> Arguments:
    """The arguments that `_target_` is called with. `given` has the config's entries and the call's."""
    written = call.positional or containers.exact_items(m, given.get("_args_")) or []
    return Arguments(
        given["_target_"].origin or call.node,
        [convert(value) for value in written],
        {name: convert(value) for name, value in given.items() if name not in _SPECIAL},
        has_spread=call.has_spread,
        extra=call.extra or getattr(config, "source", None),
    )


def _merged(m: Machine, base: dict[str, Value], over: dict[str, Value], depth: int = 0) -> dict[str, Value]:
    """Overrides `base` with `over`. Two mappings are merged, and any other value replaces the old one."""
    result = base | over
    for name in base.keys() & over.keys():
        old, new = base[name], m.narrow(over[name])
        if isinstance(old, Table) and isinstance(new, Table) and depth < MAX_DEPTH:
            both = result[name] = containers.new_table(m, old.origin)
            both.entries = _merged(m, entries(m, old), entries(m, new), depth + 1)
            both.source, both.is_configured = new.source or old.source, True
    return result


def _as_builtin(m: Machine, value: Value) -> Value:
    """The value with dicts and lists in place of OmegaConf's classes."""
    if not is_omegaconf(value):
        return value
    if isinstance(value, Items):
        items = [(guard, _as_builtin(m, item)) for guard, item in value.items]
        return containers.new_items(m, "list", Elements(items, value.is_exact, value.gap, True), value.origin)
    assert isinstance(value, Table)
    table = containers.new_table(m, value.origin)
    table.entries = {key: _as_builtin(m, entry) for key, entry in value.entries.items()}
    table.source, table.is_configured = value.source, True
    return table


def _is_a_loader(m: Machine, callee: Value) -> bool:
    return isinstance(callee, External) and m.index.topic_of(callee.name) == Topic.LOADER


def _instantiate(m: Machine, name: str, arguments: Arguments) -> Value | None:
    call = arguments.shifted([], drop=1)
    call.keywords = dict(call.keywords)
    config = arguments.get(0) or call.keywords.pop("config", NONE)
    # The target is given a resolved copy, for which the config itself stands here.
    for part in (config, *call.values()):
        note_resolved(m, part)
    return m.each(
        config,
        lambda alternative: alternative if is_none(alternative) else _instantiated(m, alternative, call, 0),
    )


def register(knowledge: Knowledge) -> None:
    knowledge.function(_instantiate, *each("hydra.utils.", "instantiate call"), topic=Topic.LOOKUP)
    knowledge.function(
        lookups.located,
        *each("hydra.utils.", "get_class get_method get_static_method get_object"),
        topic=Topic.LOOKUP,
    )
