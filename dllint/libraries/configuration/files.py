"""Reading a config file: PyYAML and its like, `json` and TOML."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

from dllint.configs.tree import Branch, Tree, Unread, child, literal, merged, without
from dllint.domains import variants
from dllint.domains.facts import Loader
from dllint.domains.handles import PATH
from dllint.domains.variants import ConfigRead, Variant
from dllint.flow.knowledge import Behaviour, Knowledge, each
from dllint.flow.lookups import IS_BLOCKED, REASON
from dllint.flow.machine import Machine
from dllint.flow.values import NONE, Arguments, Const, External, Object, Symbol, Value, usual_text
from dllint.index.vocabulary import Topic
from dllint.libraries.configuration import locating, telling
from dllint.libraries.configuration.sections import unknown_settings, value_of
from dllint.source.decoding import is_config
from dllint.syntax.tree import Node

YAML = (".yaml", ".yml")
JSON = (".json",)
# Files that are parsed to see whether they are the config, and files whose text is searched for its keys.
MAX_CANDIDATES = 400
_MAX_SEARCHED = 2_000
_MAX_BASES = 16

# The keys that a program reads, each with those that it reads below it.
Wanted = Mapping[object, Collection[object]]


def read(m: Machine, path: str, node: Node) -> Tree | None:
    if (file := m.project.config(path)) is None:
        return None
    m.facts.append(ConfigRead(path, node))
    if isinstance(tree := file.tree, Unread):
        tree = replace(tree, reason=f"`{m.project.relative(path)}` is not read: {tree.reason}")
        if not tree.is_data:
            m.stop_looking(tree.reason, node)
    return tree


def within_limit(m: Machine, candidates: list[str], node: Node) -> list[str]:
    if len(candidates) > MAX_CANDIDATES:
        what = f"{len(candidates):,} configs may fit, past the limit of {MAX_CANDIDATES}"
        variants.leave_untried(m, what, node)
    return candidates[:MAX_CANDIDATES]


def has_read(m: Machine) -> bool:
    return any(isinstance(fact, ConfigRead) for fact in m.facts)


def with_bases(m: Machine, path: str, load: Callable[[str], Tree | None], key: str, at: Node) -> Tree | None:
    """A config over those that it names under `key`, by paths from its own folder."""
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
    """None if it is not found. For a path that the user gives, files with the `wanted` keys are offered."""
    load = load or partial(read, m, node=node)
    found = locating.find(m, path, partial(_exists, m))
    if not is_given_by_the_user(path):
        return load(found) if found else None
    if chosen := variants.chosen_at(m, node):
        return load(chosen)
    if found is None:
        variants.offer(m, lambda: _fitting(m, node, suffixes, wanted(), load))
        return None
    usual = load(found)
    if isinstance(usual, Branch):
        variants.offer(m, lambda: _named_in_place_of(m, node, suffixes, found, usual))
    return usual


def _named_in_place_of(
    m: Machine, node: Node, suffixes: tuple[str, ...], default: str, usual: Branch
) -> Iterator[Variant]:
    """A program that has a config of its own is run with others only if the settings name them."""
    configs = m.project.files.configs
    wanted: Wanted = dict.fromkeys(usual.entries, ())
    for path in filter(configs.is_named, _files_ending_in(m, suffixes) if configs.are_any_named else ()):
        if path != default and _shared_keys(m, path, wanted, node, is_named=True):
            yield Variant(node, path, _label(m, path), fills_a_blank=False, is_named=True)


def _files_ending_in(m: Machine, suffixes: tuple[str, ...]) -> list[str]:
    every = (*m.project.configs_under(m.project.root), *m.project.paths())
    return [path for path in every if path.endswith(suffixes)]


def _label(m: Machine, path: str) -> str:
    return f"the config `{m.project.relative(path)}`"


def is_given_by_the_user(path: Value) -> bool:
    if isinstance(path, External):
        return path.name == "sys.argv"
    return isinstance(path, Symbol) and path.is_option and not path.is_assumed


def _exists(m: Machine, path: str) -> bool:
    return m.project.config(path) is not None or path in m.project.files


def _fitting(
    m: Machine,
    node: Node,
    suffixes: tuple[str, ...],
    wanted: Wanted,
    load: Callable[[str], Tree | None],
) -> Iterator[Variant]:
    has_data = IS_BLOCKED in m.world.memo or any(isinstance(fact, Loader) for fact in m.facts)
    if not wanted or not has_data:
        return
    configs = m.project.files.configs
    every = _files_ending_in(m, suffixes)
    named = list(filter(configs.is_named, every))
    candidates = named or within_limit(m, _spelling_keys(m, every, wanted, node), node)
    shared = {path: _shared_keys(m, path, wanted, node, is_named=bool(named)) for path in candidates}
    best = max(shared.values(), default=0)
    fitting = sorted(
        (path for path, count in shared.items() if count and (named or 4 * count >= 3 * best)),
        key=lambda path: -shared[path],
    )
    trees = ((path, tree) for path in fitting if (tree := load(path)))
    for path in fitting if named else telling.novel(m, None, trees):
        yield Variant(node, path, _label(m, path), fills_a_blank=True, is_named=bool(named))


def _spelling_keys(m: Machine, paths: list[str], wanted: Wanted, node: Node) -> list[str]:
    """Those whose text has enough of the keys, likeliest first. Nothing is parsed for this."""
    keys = [str(key) for key in wanted]
    sources = Counter(path for key in keys for path in m.project.search(key)) if _has_source(paths) else {}
    neighbours = Counter(map(os.path.dirname, paths))

    def remoteness(path: str) -> tuple[bool, int]:
        # A crowded folder is most likely a data set's.
        is_crowded = neighbours[os.path.dirname(path)] > MAX_CANDIDATES
        return is_crowded, -len(os.path.commonpath([path, m.root.module.path]))

    def spells_keys(path: str) -> bool:
        file = m.project.config(path) if is_config(path) else None
        return (file.count_of(keys) if file else sources.get(path, 0)) >= min(2, len(keys))

    likeliest = sorted(paths, key=remoteness)
    if len(likeliest) > _MAX_SEARCHED:
        what = f"the project has more files than the limit of {_MAX_SEARCHED:,} that could be its config"
        variants.leave_untried(m, what, node)
    return list(filter(spells_keys, likeliest[:_MAX_SEARCHED]))


def _has_source(paths: list[str]) -> bool:
    return not all(map(is_config, paths))


def _shared_keys(m: Machine, path: str, wanted: Wanted, node: Node, *, is_named: bool) -> int:
    """How many keys of its top two levels the program reads; 0 if too few for it to be meant."""
    held: dict[object, Collection[object]] = {}
    if (module := m.project.module(path)) is not None:
        held = dict.fromkeys(() if module.definitions or module.is_program else module.body.binders, ())
    elif (file := m.project.config(path)) is not None and isinstance(file.tree, Branch):
        held = {key: getattr(part, "entries", ()) for key, part in file.tree.entries.items()}
    elif file is not None and isinstance(file.tree, Unread):
        keys = [key for key in wanted if file.has_key(str(key))]
        if is_named or (len(keys) >= min(2, len(wanted)) and 3 * len(keys) >= 2 * len(wanted)):
            # It may be the one, so the reason why it is not read counts.
            read(m, path, node)
    shared = held.keys() & wanted.keys()
    fits = len(shared) >= min(2, len(wanted)) and 3 * len(shared) >= 2 * min(len(held), len(wanted))
    return sum(1 + len({*held[key]} & {*wanted[key]}) for key in shared) if fits or is_named else 0


def keys_read(settings: Object) -> Wanted:
    """Less the methods that were called on it."""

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

    # One for all the paths that it may have, so that the keys which the program reads are all on it.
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

    def opened(option: Value) -> Value:
        return m.each(option.memo.get(PATH, option) if isinstance(option, Object) else option, at_path)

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
        *each("oyaml.", loads),
        topic=Topic.CONFIG,
    )
    knowledge.kind(_Ruamel(), "ruamel.yaml.YAML")
    knowledge.function(_parser(JSON), *each("json.", "load loads"))
    toml = [f"{package}.{name}" for package in ("tomllib", "tomli", "toml") for name in ("load", "loads")]
    knowledge.function(_parser((".toml",)), *toml, topic=Topic.CONFIG)
