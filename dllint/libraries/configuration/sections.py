"""From a config's tree to the interpreter's values, and back. A key is an option with that default."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dllint.configs.interpolation import Resolver, is_interpolated
from dllint.configs.tree import MANDATORY, Branch, Keys, Leaf, Row, Tree, Unread, dotted, leaves
from dllint.flow import attributes, construction, containers
from dllint.flow.core.conditions import assume_true
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    Arguments,
    Class,
    Const,
    Elements,
    External,
    Items,
    Object,
    Symbol,
    Table,
    Value,
    constant,
    settled,
    usual,
)
from dllint.flow.intrinsics import records
from dllint.flow.modules.lookups import REASON
from dllint.libraries.configuration import resolvers
from dllint.syntax.tree import Node

# The most values that one run makes of configs. References can make a small file stand for any number.
MAX_MADE = 20_000
MAX_DEPTH = 16
# Hydra and jsonargparse replace a mapping that has one of these keys by an object.
_NAMING_KEYS = ("_target_", "class_path")

# A run's options by their place and value, and how many values it has made.
_OPTIONS = Slot[dict[Hashable, Symbol]]()
_MADE = Slot[int]()


@dataclass(frozen=True)
class _Whole:
    """What the parts of one config share."""

    # None where `${...}` is only text.
    resolver: Resolver | None
    # Code has put no object in the config.
    is_plain: bool
    # Its parts are OmegaConf's own classes, which resolve an entry each time that it is read.
    is_omegaconf: bool
    # The parts in which each reference has been replaced by its value.
    resolved: list[Keys] = field(default_factory=list)
    # What code has assigned, and the entries that refer to each place.
    assigned: dict[Keys, Value] = field(default_factory=dict)
    referrers: dict[Keys, list[tuple[Section, Hashable]]] = field(default_factory=dict)


class Section(Table):
    """A mapping of a config. Its entries are made when they are first needed."""

    is_configured = True

    def __init__(self, m: Machine, tree: Branch, keys: Keys, whole: _Whole) -> None:
        super().__init__()
        self._machine = m
        self.tree, self.keys, self.whole = tree, keys, whole
        self.is_shut = whole.is_plain
        # The entries as they were made.
        self.first: dict[Any, Value] | None = None

    @cached_property
    def describes_objects(self) -> bool:
        return _describes_objects(self.tree)

    @property
    def is_resolved(self) -> bool:
        return any(self.keys[: len(part)] == part for part in self.whole.resolved)

    @cached_property
    def entries(self) -> dict[Any, Value]:  # type: ignore[override]
        m, self.is_shut = self._machine, False
        with m.back_at(self.born, self.stack, self.process):
            self.first = {
                key: _value(m, tree, (*self.keys, key), self.whole) for key, tree in self.tree.entries.items()
            }
            for key, inner in self.first.items():
                if isinstance(inner, Section):
                    inner.names = (str(key),)
                    # What was merged in unread may add keys at any depth.
                    inner.source = inner.source or (
                        self.source and attributes.child(m, self.source, str(key), None)
                    )
        entries = dict(self.first)
        for key, tree in self.tree.entries.items():
            if self.whole.resolver is not None and is_interpolated(tree):
                place = self.whole.resolver.resolve(tree, (*self.keys, key))[1]
                self.whole.referrers.setdefault(place, []).append((self, key))
                entries[key] = self.whole.assigned.get(place, entries[key])
        return entries


def note_resolved(m: Machine, config: Value) -> None:
    for alternative in m.possible_values(config):
        if isinstance(alternative, Section) and not alternative.is_resolved:
            alternative.whole.resolved.append(alternative.keys)


def is_omegaconf(value: Value) -> bool:
    if isinstance(value, Section):
        return value.whole.is_omegaconf
    return isinstance(value, Items) and value.behaviour is _LIST_CONFIG


def _note_read(m: Machine, section: Object, key: object, node: Node) -> None:
    """Records a worker's read of an entry that needs a resolver, in a section that the worker was sent."""
    assert isinstance(section, Section)
    if m.process is section.process or not is_omegaconf(section) or section.is_resolved:
        return
    tree, resolver = section.tree.entries.get(key), section.whole.resolver
    if tree is None or resolver is None or not is_interpolated(tree):
        return
    is_as_written = section.entries[key] is (section.first or {})[key]
    found = resolver.resolve(tree, (*section.keys, key))[0]
    if is_as_written and isinstance(found, Unread) and found.resolver:
        resolvers.note_read(m, found.resolver, node)


class _ListConfig(containers.SequenceBehaviour):
    def is_instance(self, target: Object, class_name: str) -> bool | None:
        if class_name in ("list", "List"):
            return False
        return class_name == "MutableSequence" or super().is_instance(target, class_name)

    def class_name(self, target: Object) -> str | None:
        return "omegaconf.ListConfig"


class _Mapping(containers.MappingBehaviour):
    def is_instance(self, target: Object, class_name: str) -> bool | None:
        if class_name in ("dict", "Dict", "DictConfig"):
            return is_omegaconf(target) == (class_name == "DictConfig")
        return super().is_instance(target, class_name)

    def class_name(self, target: Object) -> str | None:
        return "omegaconf.DictConfig" if is_omegaconf(target) else None

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        _note_read(m, target, name, node)
        return super().attribute(m, target, name, node)

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        _note_read(m, target, constant(key), node)
        return super().item(m, target, key, node)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name == "get":
            _note_read(m, target, constant(arguments.get(0)), arguments.node)
        return super().method(m, target, name, arguments)

    def set_item(self, m: Machine, target: Object, key: Value, value: Value, node: Node) -> None:
        """A reference is resolved when it is read, so it sees what code has assigned since."""
        super().set_item(m, target, key, value, node)
        assert isinstance(target, Section)
        place = (*target.keys, constant(key))
        if isinstance(key, Const) and target.whole.resolver is not None:
            target.whole.assigned[place] = target.entries[key.value]
            for section, name in target.whole.referrers.get(place, ()):
                m.write(section.entries, name, value, section.born)


_MAPPING = _Mapping()
_LIST_CONFIG = _ListConfig()


def value_of(m: Machine, tree: Tree, *, interpolates: bool = False, is_builtin: bool = False) -> Value:
    """A config's tree as a value. With `interpolates` it is OmegaConf's, unless `is_builtin` is set too."""
    is_plain = not any(isinstance(leaf.value, Value) for _, leaf in leaves(tree))
    resolver = Resolver(tree) if interpolates else None
    return _value(m, tree, (), _Whole(resolver, is_plain, interpolates and not is_builtin))


def unknown_settings(m: Machine, node: Node, reason: str = "") -> Symbol:
    """Options of which nothing is known, but that they are plain data."""
    made = assume_true(m.unknown(node))
    made.is_option = True
    if reason:
        made.memo[REASON] = m.give_up(reason, node).reason
    return made


def _value(m: Machine, tree: Tree, keys: Keys, whole: _Whole, depth: int = 0) -> Value:
    count = m.world.memo[_MADE] = m.world.memo.get(_MADE, 0) + 1
    if count > MAX_MADE or depth > MAX_DEPTH:
        tree = Unread(f"the config expands to more than the limit of {MAX_MADE:,} values", tree.at)
    if whole.resolver is not None:
        tree, keys = whole.resolver.resolve(tree, keys)
    if isinstance(tree, Unread):
        return _unread(m, tree, keys)
    if isinstance(tree, Leaf):
        return _leaf(m, tree, keys)
    if isinstance(tree, Row):
        # A list is overridden as a whole, if at all.
        first, others = tree.items[: containers.MAX_ITEMS], tree.items[containers.MAX_ITEMS :]
        items = [settled(_value(m, item, (*keys, n), whole, depth + 1)) for n, item in enumerate(first)]
        if others:
            is_data = whole.is_plain and not any(map(_describes_objects, others))
            items.append(m.unknown(tree.at, gap=None if is_data else containers.TOO_LONG))
        elements = Elements([(ALWAYS, item) for item in items], is_exact=True, are_configured=True)
        row = containers.new_items(m, "list", elements, tree.at)
        if whole.is_omegaconf:
            row.behaviour = _LIST_CONFIG
        return row
    section = m.new(Section(m, tree, keys, whole), _MAPPING, tree.at)
    if tree.rest is not None and isinstance(rest := _value(m, tree.rest, keys, whole), Symbol):
        section.source = rest
    return section


def _describes_objects(tree: Tree) -> bool:
    return any(keys and keys[-1] in _NAMING_KEYS for keys, _ in leaves(tree))


def _unread(m: Machine, tree: Unread, keys: Keys) -> Symbol:
    gap = m.give_up(tree.reason, tree.at)
    made = m.unknown(tree.at, dotted(keys), None if tree.is_data else gap)
    made.is_option, made.memo[REASON] = True, tree.reason
    return made


def _leaf(m: Machine, leaf: Leaf, keys: Keys) -> Value:
    if isinstance(leaf.value, Value):
        return leaf.value
    if leaf.value is None:
        return Const(None, leaf.at)
    options, key = m.world.memo.setdefault(_OPTIONS, {}), (leaf.at, type(leaf.value), leaf.value)
    if key not in options:
        option = options[key] = m.unknown(leaf.at, dotted(keys))
        option.default, option.born = Const(leaf.value, leaf.at), ALWAYS
        option.is_option = option.is_configured = True
    return options[key]


def tree_of(m: Machine, value: Value, node: Node, keys: Keys = ()) -> Tree:
    """A value as a config's tree. A dataclass counts as a mapping, as it does for OmegaConf."""
    m.budget.spend()
    value = settled(m.narrow(value))
    is_top = not keys
    if isinstance(value, Class) and is_top and records.is_record(m, value):
        value = construction.instantiate(m, value, Arguments(node))
    at = value.origin or node
    if isinstance(value, Const):
        return Leaf(value.value, at)
    if isinstance(value, External) and value.name == "omegaconf.MISSING":
        return Leaf(MANDATORY, at)
    if len(keys) > MAX_DEPTH or not isinstance(value, Object):
        return Leaf(value, at)
    if isinstance(value, Items) and (items := containers.exact_items(m, value)) is not None:
        return Row(tuple(tree_of(m, item, at, (*keys, n)) for n, item in enumerate(items)), at)
    if isinstance(value, Table):
        return _tree_of_table(m, value, at, keys)
    if value.cls is not None and records.is_record(m, value.cls):
        return _tree_of_record(m, value, at, keys)
    if isinstance(value, Symbol) and (value.attributes or is_top):
        return Branch(_trees_of(m, value.attributes, at, keys), at, Leaf(value, at))
    return Leaf(value, at)


def _tree_of_record(m: Machine, record: Object, at: Node, keys: Keys) -> Tree:
    attributes.initialise(record)
    fields = {name: usual(field) or field for name, field in record.attributes.items()}
    return Branch({name: tree_of(m, field, at, (*keys, name)) for name, field in fields.items()}, at)


def _trees_of(m: Machine, entries: dict[Any, Value], at: Node, keys: Keys) -> dict[Hashable, Tree]:
    there = {key: entry for key, entry in entries.items() if m.narrow(entry) is not MISSING}
    return {key: tree_of(m, entry, at, (*keys, key)) for key, entry in there.items()}


def _tree_of_table(m: Machine, table: Table, at: Node, keys: Keys) -> Tree:
    """A dict's tree.

    References stay as written, to be resolved after a merge, unless their section has moved.
    """
    rest = None if table.is_exact else Leaf(table.source or m.unknown(at), at)
    if not isinstance(table, Section) or (table.whole.resolver and (table.keys != keys or table.is_resolved)):
        return Branch(_trees_of(m, table.entries, at, keys), at, rest)
    if table.first is None and not table.whole.resolved:
        return Branch(table.tree.entries, at, rest)
    return Branch(_trees_of_section(m, table, at, keys), at, rest)


def _trees_of_section(m: Machine, section: Section, at: Node, keys: Keys) -> dict[Hashable, Tree]:
    """The trees of a section's entries. A leaf that code has not replaced stays as it is written."""
    entries = section.entries
    written = {
        key: tree
        for key, tree in section.tree.entries.items()
        if isinstance(tree, Leaf | Unread) and entries.get(key) is (section.first or {})[key]
    }
    others = {key: entry for key, entry in entries.items() if key not in written}
    trees = _trees_of(m, others, at, keys) | written
    return {key: trees[key] for key in section.entries if key in trees}


def merge_into(m: Machine, target: Value, source: Value, node: Node, depth: int = 0) -> None:
    """Merges `source` into a dict or a settings object, in place."""
    for guard, table in m.alternatives(source):
        if not isinstance(table, Table):
            continue
        for there, key, value in containers.entries_of(m, table):
            with m.under(guard & there):
                existing = getattr(target, "entries", getattr(target, "attributes", {}))
                held = m.narrow(existing.get(key, MISSING))
                is_inner = isinstance(held, Table) or (isinstance(held, Symbol) and bool(held.attributes))
                if is_inner and isinstance(value, Table) and depth < MAX_DEPTH:
                    merge_into(m, held, value, node, depth + 1)
                else:
                    containers.set_item(m, target, Const(key), value, node)
