"""Reading a config file: PyYAML and its like, `json` and TOML."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from dllint.configs.tree import Branch, Tree, Unread, child, literal, merged, without
from dllint.domains import variants
from dllint.domains.handles import PATH
from dllint.domains.variants import ConfigRead
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, Const, External, Object, Symbol, Value, usual_text
from dllint.flow.modules.lookups import REASON
from dllint.index.vocabulary import Topic
from dllint.libraries.configuration import candidates, locating
from dllint.libraries.configuration.candidates import Wanted
from dllint.libraries.configuration.sections import unknown_settings, value_of
from dllint.syntax.tree import Node

YAML = (".yaml", ".yml")
JSON = (".json",)
_MAX_BASES = 16


def read(m: Machine, path: str, node: Node) -> Tree | None:
    if (file := m.project.config(path)) is None:
        return None
    m.facts.append(ConfigRead(path, node))
    if isinstance(tree := file.tree, Unread):
        tree = replace(tree, reason=f"`{m.project.relative(path)}` is not read: {tree.reason}")
        if not tree.is_data:
            m.stop_looking(tree.reason, node)
    return tree


def has_read(m: Machine) -> bool:
    return any(isinstance(fact, ConfigRead) for fact in m.facts)


def with_bases(m: Machine, path: str, load: Callable[[str], Tree | None], key: str, at: Node) -> Tree | None:
    """A config merged over the bases that it names under `key`, by paths from its own folder."""
    opened: list[str] = []

    def whole(file: str) -> Tree | None:
        opened.append(file)
        if len(opened) > _MAX_BASES:
            m.stop_looking(f"a config has more bases than the limit of {_MAX_BASES}", at)
        tree = load(file) if len(opened) <= _MAX_BASES and opened.count(file) <= 2 else None
        named = tree and child(tree, key)
        if not isinstance(tree, Branch) or named is None:
            return tree
        result: Tree = Branch({}, tree.at)
        for name in map(literal, getattr(named, "items", [named])):
            base = whole(os.path.normpath(os.path.join(os.path.dirname(file), str(name))))
            unread = Unread(f"its base `{name}` is not found, or is one too many", at, is_data=True)
            result = merged(result, base if isinstance(base, Branch) else Branch({}, tree.at, unread))
        return merged(result, without(tree, key))

    return whole(path)


def tree_at(
    m: Machine,
    path: Value,
    node: Node,
    suffixes: tuple[str, ...],
    wanted: Callable[[], Wanted],
    load: Callable[[str], Tree | None] | None = None,
) -> Tree | None:
    """The config at a path, or None if it is not found.

    For a path that the user gives, the files with the `wanted` keys are offered as variants.
    """
    load = load or partial(read, m, node=node)
    found = locating.find(m, path, partial(_exists, m))
    if not is_given_by_the_user(path):
        return load(found) if found else None
    if chosen := variants.chosen_at(m, node):
        return load(chosen)
    if found is None:
        variants.offer(m, lambda: candidates.fitting(m, node, suffixes, wanted(), load))
        return None
    usual = load(found)
    if isinstance(usual, Branch):
        variants.offer(m, lambda: candidates.named_in_place_of(m, node, suffixes, found, usual, load))
    return usual


def is_given_by_the_user(path: Value) -> bool:
    if isinstance(path, External):
        return path.name == "sys.argv"
    return isinstance(path, Symbol) and path.is_option and not path.is_assumed


def _exists(m: Machine, path: str) -> bool:
    return m.project.config(path) is not None or path in m.project.files


def keys_read(settings: Object) -> Wanted:
    """The keys that the program has read of some settings, two levels deep and without dict methods."""

    def named(holder: Value) -> dict[object, Value]:
        every = {**holder.children, **holder.attributes} if isinstance(holder, Object) else {}
        return {
            key: held
            for key, held in every.items()
            if str(key).isidentifier() and not hasattr(dict, str(key))
        }

    return {key: named(held).keys() for key, held in named(settings).items()}


def loaded(
    m: Machine,
    source: Value,
    node: Node,
    suffixes: tuple[str, ...],
    load: Callable[[str], Tree | None] | None = None,
    *,
    interpolates: bool = False,
) -> Value:
    """The config at a path, in an open file, or in all the text of one."""

    # All possible paths share one unknown, so that it collects every key that the program reads.
    unknown = unknown_settings(m, node)
    unknown.is_option = suffixes != JSON

    def at_path(path: Value) -> Value:
        tree = tree_at(m, path, node, suffixes, lambda: keys_read(unknown), load)
        if isinstance(tree, Branch | Unread):
            return value_of(m, tree, interpolates=interpolates)
        # Most JSON is data, and no setting.
        unknown.is_option |= is_given_by_the_user(path)
        problem = f"`{text}` is not found" if (text := usual_text(path)) else "has no known path"
        unknown.memo[REASON] = m.give_up(f"the config {problem}", node).reason
        return unknown

    def opened(alternative: Value) -> Value:
        return m.each(
            alternative.memo.get(PATH, alternative) if isinstance(alternative, Object) else alternative,
            at_path,
        )

    return m.each(source, opened)


def _parser(suffixes: tuple[str, ...]) -> Callable[[Machine, str, Arguments], Value | None]:
    def parse(m: Machine, name: str, arguments: Arguments) -> Value | None:
        source = arguments.get(0, "stream", "fp", "f") or NONE
        if m.process is not None or (isinstance(source, Const) and name != "toml.load"):
            return m.unknown(arguments.node)
        return loaded(m, source, arguments.node, suffixes)

    return parse


class _Ruamel(Behaviour):
    topic = Topic.CONFIG

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        return _parser(YAML)(m, name, arguments) if name == "load" else None


def register(knowledge: Knowledge) -> None:
    loads = "load safe_load full_load unsafe_load"
    knowledge.function(
        _parser(YAML),
        *each("yaml.", loads),
        *each("ruamel.yaml.", loads),
        *each("ruamel_yaml.", loads),
        *each("oyaml.", loads),
        topic=Topic.CONFIG,
    )
    knowledge.kind(_Ruamel(), "ruamel.yaml.YAML", "ruamel_yaml.YAML")
    knowledge.function(_parser(JSON), *each("json.", "load loads"))
    toml = [f"{package}.{name}" for package in ("tomllib", "tomli", "toml") for name in ("load", "loads")]
    knowledge.function(_parser((".toml",)), *toml, topic=Topic.CONFIG)
