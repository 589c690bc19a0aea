"""OmegaConf."""

from __future__ import annotations

from dllint.configs.composition import with_settings
from dllint.configs.tree import Branch, Tree, merged, placed
from dllint.flow import containers
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    NONE,
    Arguments,
    Const,
    Items,
    Symbol,
    Table,
    Value,
    constant,
    is_none,
    settled,
    usual_text,
)
from dllint.index.vocabulary import Topic
from dllint.libraries.configuration import files
from dllint.libraries.configuration.sections import (
    merge_into,
    note_resolved,
    tree_of,
    unknown_settings,
    value_of,
)

_KINDS_ASKED_FOR = {"is_dict": (Table,), "is_list": (Items,), "is_config": (Table, Items)}


def _load(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return files.loaded(m, arguments.get(0, "file_") or NONE, arguments.node, files.YAML, interpolates=True)


def _create(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node = arguments.node

    def created(given: Value) -> Value:
        if isinstance(given, Symbol) and not given.attributes:
            return given
        if isinstance(constant(given), str):
            return unknown_settings(m, node, "YAML in a string is not read")
        return value_of(m, Branch({}, node) if is_none(given) else tree_of(m, given, node), interpolates=True)

    return m.each(arguments.get(0, "obj", "content") or NONE, created)


def _from_command_line(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """A config of the known overrides. Any others are covered by each key being an option."""
    return value_of(
        m, with_settings(Branch({}, arguments.node), known_texts(m, arguments.get(0)), arguments.node)
    )


def known_texts(m: Machine, listed: Value | None) -> list[str]:
    return [text for item in containers.exact_items(m, listed) or () if (text := usual_text(item))]


def _merge(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node, spread = arguments.node, arguments.spread
    given = [*arguments.positional, *(item for _, item in (spread.items if spread else ()))]
    if arguments.has_spread and not (spread and spread.items):
        given.append(unknown_settings(m, node, "it is merged from a list that is not known"))

    def onto(tree: Tree, rest: list[Value]) -> Value:
        if not rest:
            return value_of(m, tree, interpolates=True)
        return m.each(
            rest[0],
            lambda part: onto(tree if is_none(part) else merged(tree, tree_of(m, part, node)), rest[1:]),
        )

    return onto(Branch({}, node), given)


def _to_container(m: Machine, name: str, arguments: Arguments) -> Value | None:
    def copied(config: Value) -> Value:
        if not isinstance(config, Table | Items):
            return config
        made = value_of(m, tree_of(m, config, arguments.node), interpolates=True, is_builtin=True)
        if name.endswith("to_object") or constant(arguments.get(1, "resolve") or NONE, True):
            note_resolved(m, made)
        return made

    return m.each(arguments.get(0, "cfg") or NONE, copied)


def _select(m: Machine, name: str, arguments: Arguments) -> Value | None:
    found, key = arguments.get(0, "cfg"), usual_text(arguments.get(1, "key"))
    if found is None or key is None:
        return None
    for step in key.split("."):
        if isinstance(found, Table) and found.is_exact and step not in found.entries:
            return arguments.get(None, "default") or Const(None, arguments.node)
        found = containers.get_item(m, found, Const(step), arguments.node)
    return found


def _update(m: Machine, name: str, arguments: Arguments) -> Value | None:
    config, key, node = arguments.get(0, "cfg"), usual_text(arguments.get(1, "key")), arguments.node
    if config is not None and key is not None:
        keys = tuple(key.split("."))
        change = placed(tree_of(m, arguments.get(2, "value") or NONE, node, keys), keys)
        merge_into(m, config, value_of(m, change), node)
    return NONE


def _asks(m: Machine, name: str, arguments: Arguments) -> Value | None:
    kinds = _KINDS_ASKED_FOR[name.rpartition(".")[2]]

    def answer(value: Value) -> Value:
        if isinstance(settled(value), Symbol):
            return m.unknown(arguments.node)
        return Const(isinstance(value, kinds))

    return m.each(arguments.get(0) or NONE, answer)


def _resolve(m: Machine, name: str, arguments: Arguments) -> Value | None:
    note_resolved(m, arguments.get(0, "cfg") or NONE)
    return NONE


def _harmless(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return m.unknown(arguments.node)


def register(knowledge: Knowledge) -> None:
    def methods(names: str) -> list[str]:
        return [*each("omegaconf.OmegaConf.", names), *each("omegaconf.omegaconf.OmegaConf.", names)]

    knowledge.function(_load, *methods("load"), topic=Topic.CONFIG)
    knowledge.function(_create, *methods("create structured"), "omegaconf.*.DictConfig", topic=Topic.OPTION)
    knowledge.function(_from_command_line, *methods("from_cli from_dotlist"))
    knowledge.function(_merge, *methods("merge unsafe_merge"), topic=Topic.OPTION)
    knowledge.function(_to_container, *methods("to_container to_object"))
    knowledge.function(_resolve, *methods("resolve"), topic=Topic.RELEASE)
    knowledge.function(_select, *methods("select"))
    knowledge.function(_update, *methods("update"))
    knowledge.function(_asks, *methods("is_dict is_list is_config"))
    knowledge.function(_harmless, *methods("to_yaml save set_struct set_readonly"), "omegaconf.*.open_dict")
