"""Hydra's defaults lists. Hydra itself would import plugins and the user's code, and lose all positions."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dllint.configs.interpolation import Resolver, is_interpolated, is_word, scalar, split
from dllint.configs.reading import MAX_DEPTH, MAX_VALUES
from dllint.configs.tree import (
    MANDATORY,
    Branch,
    Keys,
    Leaf,
    Row,
    Tree,
    Unread,
    child,
    literal,
    parts_of,
    placed,
    without,
)
from dllint.syntax.tree import Node

MAX_FILES = 300

_GLOBAL = "_global_"
_HEADER = re.compile(r"\s*#[ \t]*@(\S+)[ \t]+(\S+).*")
_STEP = re.compile(r"[^.\[\]]+")
_INDEX = re.compile(r"-?[0-9]{1,9}")
_CHOICE = re.compile(r"\$\{([^{}]*)\}")


class Config(NamedTuple):
    tree: Tree
    # The package on the config's `# @package` line.
    package: str | None = None


@dataclass(frozen=True)
class _Default:
    """An entry of a defaults list."""

    # The group's path from the top of the config folder.
    group: str
    # The group as it is spelt. Its option goes to the package of that name, unless the entry names another.
    spelt_group: str
    option: str | tuple[str, ...] | None
    package: str | None
    parent_package: str
    is_choice: bool = True
    is_optional: bool = False
    is_override: bool = False

    def package_with(self, header: str | None) -> str:
        own = self.package
        if own is None and header not in (None, "_group_"):
            own = f"{_GLOBAL}.{header}"
        if own is None:
            own = self.spelt_group.replace("/", ".")
        elif own == "_here_":
            own = ""
        if "_group_" in own:
            own = f"{_GLOBAL}.{own.replace('_group_', self.group.replace('/', '.'))}"
        own = own.replace("_name_", self.option) if isinstance(self.option, str) else own
        _, is_absolute, package = ".".join(filter(None, (self.parent_package, own))).rpartition(_GLOBAL)
        return package[1:] if is_absolute else package

    @property
    def key(self) -> str:
        """The name by which an override refers to this entry."""
        package = self.package_with(None)
        return self.group if package == self.group.replace("/", ".") else f"{self.group}@{package or _GLOBAL}"


@dataclass
class Composition:
    tree: Tree
    # The option that each group has, by the key that overrides it. `MANDATORY` where it has none yet.
    choices: dict[str, object] = field(default_factory=dict)
    # Why Hydra would refuse it, or would find a part elsewhere.
    problems: list[str] = field(default_factory=list)


def header_package(text: str) -> str | None:
    package, position = None, 0
    while line := _HEADER.match(text, position):
        package, position = line[2] if line[1] == "package" else package, line.end()
    return package


def compose(
    load: Callable[[str], Config | None],
    is_group: Callable[[str], bool],
    name: str | None,
    overrides: Sequence[str],
    at: Node,
) -> Composition:
    """Composes a config as Hydra does.

    `load` takes a path without a suffix. `at` is where the overrides are written.
    """
    composer = _Composer(load, at)
    settings = [override for override in overrides if not composer.takes(override, is_group)]
    tree = with_settings(composer.composed(name), settings, at)
    return Composition(
        without(tree, "hydra") if isinstance(tree, Branch) else tree, composer.choices, composer.problems
    )


def with_settings(tree: Tree, settings: Sequence[str], at: Node) -> Tree:
    """Applies overrides of the forms `a.b=value`, `+a.b=value` and `~a.b`."""
    for setting in settings:
        key, _, value = (part.strip() for part in setting.partition("="))
        given = (
            Leaf(scalar(value), at) if is_word(value) else Unread("an override gives it", at, is_data=True)
        )
        steps = _STEP.findall(key.lstrip("+~"))
        if 0 < len(steps) <= MAX_DEPTH:
            removes = key.startswith("~")
            keys = _keys_of(tree, steps, follows=removes)
            tree = _changed(tree, keys, None if removes else given) or tree
    return tree


class _Composer:
    def __init__(self, load: Callable[[str], Config | None], at: Node) -> None:
        self._load = load
        self._at = at
        self._overrides: dict[str, str | tuple[str, ...] | None] = {}
        self._appended: list[tuple[str, str | tuple[str, ...], str | None]] = []
        self._open: list[str] = []
        self._files = 0
        self.choices: dict[str, object] = {}
        self.problems: list[str] = []

    def takes(self, override: str, is_group: Callable[[str], bool]) -> bool:
        """Keeps an override that chooses an option of a group. Returns False for a plain setting."""
        key, _, value = override.lstrip("+~").partition("=")
        group, _, package = key.partition("@")
        value = value.strip()
        if not is_group(group) or value.startswith("{"):
            return False
        option: str | tuple[str, ...] = value.strip("'\"")
        if value.startswith("["):
            option = tuple(item.strip("'\"") for item in split(value[1:-1]) if item)
        if override.startswith("+"):
            self._appended.append((group, option, package or None))
        elif override.startswith("~") or value == "null":
            self._overrides[key] = None
        elif self._overrides.get(key, option) is not None:
            self._overrides[key] = option
        return True

    def composed(self, name: str | None) -> Tree:
        group, _, option = (name or "").rpartition("/")
        primary = _Default(group, group, option, None, "", is_choice=False)
        config = self._load(name) if name else Config(Branch({}, self._at))
        if config is None:
            return Unread(f"the config `{name}` is not found", self._at, is_data=True)
        self._open.append(name or "")
        # Appended groups join the primary config's list, so they are relative to it.
        appended = [
            _Default(
                f"{group}/{spelt}".strip("/"), spelt, chosen, package, primary.package_with(config.package)
            )
            for spelt, chosen, package in self._appended
        ]
        merger = _Merger(config.tree.at)
        for part in self._parts(primary, config, appended):
            merger.add(part)
        tree = merger.tree
        unused = (key for key in self._overrides if key not in self.choices and not key.startswith("hydra/"))
        self.problems += [f"no defaults list has `{key}`" for key in unused]
        return tree

    def _parts(self, default: _Default, config: Config, appended: Sequence[_Default] = ()) -> list[Tree]:
        """The trees that a config brings, each in its package, in the order in which they are merged."""
        package = default.package_with(config.package)
        own = without(config.tree, "defaults") if isinstance(config.tree, Branch) else config.tree
        entries = _defaults_list(config.tree, default.group, package, appended)
        for entry in entries:
            if entry is not None and entry.is_override:
                self._overrides.setdefault(entry.key, entry.option)
        parts: dict[int, list[Tree]] = {}
        # A later entry may override an earlier one's choice, and an interpolated one needs all the choices.
        for index in sorted(range(len(entries)), key=lambda index: (self._waits(entries[index]), -index)):
            entry = entries[index]
            parts[index] = [placed(own, _keys(package))] if entry is None else self._expanded(entry)
        return [part for index in sorted(parts) for part in parts[index]]

    def _waits(self, entry: _Default | None) -> bool:
        return entry is not None and "${" in str(self._overrides.get(entry.key, entry.option))

    def _expanded(self, entry: _Default) -> list[Tree]:
        if entry.is_override or entry.group.partition("/")[0] == "hydra":
            return []
        option = self._overrides.get(entry.key, entry.option) if entry.is_choice else entry.option
        if isinstance(option, str) and "${" in option:
            option = _CHOICE.sub(lambda found: str(self.choices.get(found[1].strip(), found[0])), option)
            if not entry.is_choice:
                # A choice may hold a slash, and so move the config to another group.
                more, slash, option = option.rpartition("/")
                group, spelt = (
                    f"{name}{slash}{more}".lstrip("/") for name in (entry.group, entry.spelt_group)
                )
                entry = replace(entry, group=group, spelt_group=spelt)
        if entry.is_choice:
            self.choices[entry.key] = option
        if isinstance(option, tuple):
            return self._all_included(entry, option)
        return [] if option is None else self._included(replace(entry, option=option))

    def _all_included(self, entry: _Default, options: tuple[str, ...]) -> list[Tree]:
        """The trees of a list of options. The last is read first, so that its overrides win."""
        if entry.package and "_group_" in entry.package:
            # `_group_` means the list's group, even for an option in a folder below that.
            entry = replace(entry, package=f"{_GLOBAL}.{entry.package_with(None)}")
        parts: list[Tree] = []
        for option in reversed(options):
            spelt, _, name = f"{entry.spelt_group}/{option}".rpartition("/")
            group = entry.group + spelt.removeprefix(entry.spelt_group)
            parts = self._included(replace(entry, group=group, spelt_group=spelt, option=name)) + parts
        return parts

    def _included(self, entry: _Default) -> list[Tree]:
        path = f"{entry.group}/{entry.option}".lstrip("/")
        self._files += 1
        if entry.option == MANDATORY:
            return self._unread(entry, f"the command line must choose `{entry.key}`")
        if path in self._open:
            return self._unread(entry, f"`{path}` is in its own defaults list")
        if self._files > MAX_FILES:
            return self._unread(entry, f"it is made of more than the limit of {MAX_FILES} configs")
        config = self._load(path)
        if config is None:
            return [] if entry.is_optional else self._unread(entry, f"the config `{path}` is not found")
        self._open.append(path)
        try:
            return self._parts(entry, config)
        finally:
            self._open.pop()

    def _unread(self, entry: _Default, reason: str) -> list[Tree]:
        self.problems.append(reason)
        return [placed(Unread(reason, self._at), _keys(entry.package_with(None)))]


def _defaults_list(
    tree: Tree, group: str, package: str, appended: Sequence[_Default]
) -> list[_Default | None]:
    """A config's defaults, and then the appended ones. None stands for `_self_`."""
    listed = child(tree, "defaults")
    items = listed.items if isinstance(listed, Row) else ()
    entries = [_entry(item, group, package) for item in items]
    # Hydra adds no `_self_` to a list of overrides alone, so appending a group loses the config.
    only_overrides = entries and all(entry and entry.is_override for entry in entries)
    is_lost = only_overrides and any(entry.option for entry in appended)
    if None not in entries and not is_lost:
        entries.append(None)
    return [*entries, *appended]


def _entry(item: Tree, parent_group: str, parent_package: str) -> _Default | None:
    """Reads one item of a defaults list. Returns None for `_self_`."""
    if literal(item) == "_self_":
        return None
    key, value, is_optional = literal(item), None, False
    if isinstance(item, Branch):
        if len(item.entries) > 1:
            # The spelling before Hydra 1.1.
            item, is_optional = without(item, "optional"), literal(child(item, "optional")) is True
        key, value = next(iter(item.entries.items()), ("", item))
    *keywords, name = str(key).split() or [""]
    spelt, has_package, package = name.partition("@")
    option: str | tuple[str, ...] | None
    if value is None:
        fixed, mark, chosen = spelt.partition("${")
        spelt, slash, option = fixed.rpartition("/")
        spelt, option = spelt or slash, option + mark + chosen
    elif isinstance(value, Row):
        option = tuple(str(literal(part)) for part in value.items)
    else:
        option = None if literal(value) is None else str(literal(value))
    group = spelt.strip("/") if spelt.startswith("/") else f"{parent_group}/{spelt}".strip("/")
    return _Default(
        group,
        spelt.strip("/"),
        option,
        package if has_package else None,
        parent_package,
        is_choice=value is not None,
        is_optional=is_optional or "optional" in keywords,
        is_override="override" in keywords,
    )


def _keys(package: str) -> Keys:
    return tuple(package.split(".", MAX_DEPTH)) if package else ()


class _Merger:
    """Merges as OmegaConf does: key by key in place, so that a reference sees all that came before it."""

    def __init__(self, at: Node) -> None:
        self._top: dict[Hashable, Tree] = {None: Branch({}, at)}
        self._copied = 0

    @property
    def tree(self) -> Tree:
        return self._top[None]

    def add(self, part: Tree) -> None:
        self._merge(self._top, None, part, ())

    def _merge(self, holder: dict[Hashable, Tree], key: Hashable, over: Tree, keys: Keys) -> None:
        base, is_mandatory = holder.get(key), literal(over) == MANDATORY
        if base is not None and is_interpolated(base) and (is_mandatory or isinstance(over, Branch)):
            base = self._copy_of_target(base, keys)
        if isinstance(over, Branch) and isinstance(base, Branch):
            entries = dict(base.entries)
            holder[key] = Branch(entries, base.at, over.rest or base.rest)
            for name, part in over.entries.items():
                self._merge(entries, name, part, (*keys, name))
        elif isinstance(over, Branch) and isinstance(base, Unread):
            holder[key] = Branch(over.entries, over.at, base)
        else:
            holder[key] = base if base is not None and is_mandatory else over

    def _copy_of_target(self, reference: Tree, keys: Keys) -> Tree:
        """What is merged into a reference to a container is merged into a copy of that."""
        target, target_keys = Resolver(self.tree).resolve(reference, keys)
        if isinstance(target, Leaf):
            return reference
        if isinstance(target, Unread):
            return target
        if keys[: len(target_keys)] == target_keys:
            return Unread("it refers to a mapping that holds it", reference.at, is_data=True)
        pending: list[tuple[Tree, int]] = [(target, len(keys))]
        while pending:
            (tree, depth), self._copied = pending.pop(), self._copied + 1
            if self._copied > MAX_VALUES or depth > MAX_DEPTH:
                return Unread("it copies too large a part of the config", reference.at, is_data=True)
            pending += [(part, depth + 1) for _, part in parts_of(tree)]
        return target


def _keys_of(root: Tree, steps: Sequence[str], *, follows: bool) -> Keys:
    """Where an override's key leads. A removal follows references on the way, and a setting replaces them."""
    resolver, tree = Resolver(root), root
    keys: Keys = ()
    for step in steps:
        if follows and isinstance((found := resolver.resolve(tree, keys))[0], Branch | Row):
            tree, keys = found
        key: Hashable = step
        if isinstance(tree, Row) and _INDEX.fullmatch(step):
            key = int(step) + len(tree.items) if step.startswith("-") else int(step)
        tree, keys = child(tree, key) or Branch({}, tree.at), (*keys, key)
    return keys


def _changed(tree: Tree | None, keys: Keys, given: Tree | None) -> Tree | None:
    """The tree with the entry at these keys set to `given`, or removed if that is None."""
    if not keys:
        return given
    if isinstance(tree, Branch | Row):
        inner = _changed(child(tree, keys[0]), keys[1:], given)
        parts = {**dict(parts_of(tree)), keys[0]: inner}
        kept = {key: part for key, part in parts.items() if part is not None}
        return Row(tuple(kept.values()), tree.at) if isinstance(tree, Row) else replace(tree, entries=kept)
    if given is None:
        return tree
    rest = tree if isinstance(tree, Unread) else None
    return Branch({keys[0]: placed(given, keys[1:])}, given.at, rest)
