"""Lists, tuples, sets and dicts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dllint.flow import attributes, calls, iteration, statements
from dllint.flow.core import aliases, limits
from dllint.flow.core.conditions import equals
from dllint.flow.core.guards import ALWAYS, NEVER, Guard, any_of
from dllint.flow.core.joins import TOO_MANY
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.limits import MAX_ALTERNATIVES
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    IS_OPEN,
    ITEMS,
    LOOSE,
    MISSING,
    NONE,
    Alternative,
    Arguments,
    Class,
    Const,
    Elements,
    External,
    Gap,
    Items,
    Object,
    Symbol,
    Table,
    Value,
    constant,
    gap_of,
    is_none,
    joined_gap,
    settled,
    usual_text,
)
from dllint.flow.modules import lookups, registries
from dllint.syntax.tree import Node

# The object whose `__dict__` a table is.
VIEW_OF = Slot[Object]()
# Entries were removed by names that are not known.
IS_PRUNED = Slot[bool]()

MAX_ITEMS = 100
TOO_LONG = Gap(f"it is past the limit of {MAX_ITEMS} items", None, is_limit=True)


def new_items(m: Machine, kind: str, elements: Elements, node: Node | None) -> Items:
    made = m.new(Items(), _SEQUENCE, node)
    made.kind, made.gap, made.is_configured = kind, elements.gap, elements.are_configured
    is_open = not elements.is_exact or len(elements.items) > MAX_ITEMS
    made.state[ITEMS] = tuple(limits.abridged(m, elements.items, MAX_ITEMS, TOO_LONG))
    made.state[IS_OPEN] = is_open
    if elements.source is not None:
        made.taken_from = (elements.source,)
    return made


def new_tuple(m: Machine, values: list[Value], node: Node | None) -> Items:
    return new_items(m, "tuple", Elements([(ALWAYS, value) for value in values], is_exact=True), node)


def new_table(m: Machine, node: Node | None) -> Table:
    made = m.new(Table(), _MAPPING, node)
    made.entries, made.may_be_registry = {}, bool(m.loading)
    return made


def view_of_attributes(m: Machine, target: Object, node: Node) -> Table:
    attributes.initialise(target)
    view = new_table(m, node)
    view.entries, view.stores, view.born = target.attributes, target.stores, target.born
    view.state[VIEW_OF] = target
    return view


def exact_items(m: Machine, value: Value | None) -> list[Value] | None:
    """A sequence's items, where they are the same whenever the current statement runs."""
    if not isinstance(value, Items) or not value.is_exact:
        return None
    present = [(guard, item) for guard, item in value.items if guard.meets(m.guard)]
    if not all(m.guard.implies(guard) for guard, _ in present):
        return None
    return [m.narrow(item) for _, item in present]


def entries_of(m: Machine, table: Table) -> Iterator[tuple[Guard, Any, Value]]:
    """Each constant key that may be there, with the guard under which it is."""
    for key, entry in list(table.entries.items()):
        there = [alternative for alternative in m.alternatives(entry) if alternative[1] is not MISSING]
        if there:
            yield any_of(guard for guard, _ in there), key, m.choice(there, m.guard)


def get_item(m: Machine, container: Value, key: Value, node: Node) -> Value:
    key = settled(key)

    def read(alternative: Value) -> Value:
        if isinstance(alternative, External) and alternative.name == "sys.modules":
            return lookups.imported_module(m, key, node)
        if isinstance(alternative, Class | External):
            return alternative
        if isinstance(written := constant(settled(alternative)), str) and (part := _slice_of(key)):
            return Const(written[part], node)
        if not isinstance(alternative, Object):
            return m.unknown(node)
        own = (
            None
            if isinstance(alternative, Table)
            else calls.call_special(m, alternative, "__getitem__", [key], node)
        )
        found = (
            own
            or alternative.behaviour.item(m, alternative, m.narrow(key), node)
            or _unknown_item(m, alternative, key, node)
        )
        if m.process is not alternative.process and isinstance(alternative, Table) and isinstance(key, Const):
            m.knowledge.observer.read(m, alternative, key.value, found, node)
        return found

    result = m.each(container, read)
    aliases.note_origin(result, node, [container])
    return result


def _slice_of(key: Value) -> slice | None:
    if not (isinstance(key, Items) and key.kind == "slice"):
        return None
    bounds = [constant(bound, "") for _, bound in key.items]
    are_known = all(bound is None or isinstance(bound, int) for bound in bounds)
    return slice(*bounds) if are_known and bounds[2] != 0 else None


def _unknown_item(m: Machine, container: Object, key: Value, node: Node) -> Value:
    if isinstance(key, Const) and isinstance(key.value, str | int):
        known = container.attributes.get(key.value, MISSING) if isinstance(container, Symbol) else MISSING
        return m.present(known, lambda: attributes.child(m, container, str(key.value), node))
    return m.unknown(node, gap=container.gap)


def set_item(m: Machine, container: Value, key: Value, value: Value, node: Node) -> None:
    key = settled(key)
    if isinstance(name := constant(key), str):
        statements.give_name(m, value, name)

    def write(alternative: Value) -> Value:
        if isinstance(alternative, Symbol) and isinstance(name, str):
            attributes.set_attribute(m, alternative, name, value, node)
        elif isinstance(alternative, Object):
            alternative.behaviour.set_item(m, alternative, m.narrow(key), value, node)
        return NONE

    m.each(container, write)


def extend(m: Machine, target: Items, source: Value, node: Node) -> None:
    _add(m, target, len(target.items), iteration.iterate(m, source, node), node)


def _add(m: Machine, target: Items, position: int, elements: Elements, node: Node) -> None:
    target.gap = joined_gap(target.gap, elements.gap)
    if elements.source is not None and not elements.items:
        target.taken_from += (elements.source,)
    added = tuple((guard & m.guard, item) for guard, item in elements.items)
    items = target.items[:position] + added + target.items[position:]
    m.replace(target.state, ITEMS, tuple(limits.abridged(m, items, MAX_ITEMS, TOO_LONG)))
    repeats = m.in_open_loop and target.loops != tuple(m.loops)
    if not elements.is_exact or repeats or len(items) > MAX_ITEMS:
        m.replace(target.state, IS_OPEN, True)
    for _, item in added:
        attributes.note_store(m, target, None, item, node)
    if target.aliases and not all(limits.is_plain_data(item) for _, item in added):
        others, target.aliases = target.aliases, ()
        for alias in others:
            alias.aliases = tuple(other for other in alias.aliases if other is not target)
            alias.gap = joined_gap(
                alias.gap, Gap("it may be a list that is added to under another name", node)
            )


def _add_loose(m: Machine, target: Table, added: tuple[Alternative, ...]) -> None:
    m.replace(
        target.state, LOOSE, tuple(limits.abridged(m, target.loose + added, MAX_ALTERNATIVES, TOO_MANY))
    )


def update(m: Machine, target: Table, source: Value, node: Node) -> None:
    def merge(alternative: Value) -> Value:
        if isinstance(alternative, Table):
            for guard, key, value in entries_of(m, alternative):
                with m.under(guard):
                    m.write(target.entries, key, value, target.born)
                target.stores.setdefault(key, []).extend(alternative.stores.get(key, [])[-4:])
            _add_loose(m, target, alternative.loose)
            target.source = target.source or alternative.source
            target.is_configured |= alternative.is_configured
            target.was_lent |= alternative.was_lent
        elif isinstance(alternative, Symbol):
            for key in alternative.attributes.keys() & target.entries.keys():
                m.write(target.entries, key, alternative.attributes[key], target.born)
            target.source = target.source or alternative
        elif not is_none(alternative):
            pairs = iteration.iterate(m, alternative, node)
            for guard, pair in pairs.items:
                with m.under(m.guard & guard):
                    name, value = iteration.unpack(m, pair, 2, None, node)
                    set_item(m, target, name, value, node)
            if not pairs.is_exact:
                target.source = target.source or m.unknown(node, gap=pairs.gap)
        return NONE

    m.each(source, merge)
    if target.source is not None and (owner := target.state.get(VIEW_OF)):
        owner.partly_known, owner.gap = True, joined_gap(owner.gap, target.source.gap)


def _gap_within(m: Machine, whole: Items) -> Gap | None:
    """Why an unknown part of a sequence may be more than plain data."""
    if limits.is_plain_data(whole):
        return None
    gaps = (found.gap for found in calls.reachable_nearby(m, [whole]))
    gap = next(filter(None, gaps), Gap("it is not known which items a slice keeps", whole.origin))
    return replace(gap, source=whole, others=())


class SequenceBehaviour(Behaviour):
    def truth(self, m: Machine, target: Object) -> Guard | None:
        assert isinstance(target, Items)
        return any_of(guard for guard, _ in target.items) if target.is_exact else m.question(target, "truth")

    def has_attribute(self, target: Object, name: str) -> bool | None:
        assert isinstance(target, Items)
        return hasattr({"list": list, "set": set}.get(target.kind, tuple), name)

    def is_instance(self, target: Object, class_name: str) -> bool | None:
        assert isinstance(target, Items)
        if target.is_configured and class_name == "ListConfig":
            return True
        return class_name.lower() in (target.kind, "sequence", "iterable", "collection", "sized")

    def iterate(self, m: Machine, target: Object, node: Node) -> Elements | None:
        assert isinstance(target, Items)
        items = [item for item in target.items if item[0].meets(m.guard)]
        return Elements(items, target.is_exact, target.gap, target.is_configured and target.is_exact)

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        assert isinstance(target, Items)
        items = exact_items(m, target)
        if isinstance(key, Items) and key.kind == "slice":
            if items is None or (part := _slice_of(key)) is None:
                return new_items(m, target.kind, Elements([], gap=_gap_within(m, target)), node)
            return new_items(m, target.kind, Elements([(ALWAYS, v) for v in items[part]], True), node)
        if isinstance(constant(key), str):
            # Python raises here, so what follows says nothing of the items.
            return m.unknown(node, gap=_gap_within(m, target))
        if isinstance(index := constant(key), int) and target.is_exact:
            return None if items is None or not -len(items) <= index < len(items) else items[index]
        # A sample's index comes to each of the items.
        picks_each = isinstance(key, Symbol) and key.varies
        return iteration.any_element(m, iteration.iterate(m, target, node), node, key if picks_each else None)

    def set_item(self, m: Machine, target: Object, key: Value, value: Value, node: Node) -> None:
        assert isinstance(target, Items)
        items, index = exact_items(m, target), constant(key)
        if items is not None and isinstance(index, int) and -len(items) <= index < len(items):
            items[index] = m.either(m.guard | ~target.born, value, items[index])
            present = [(ALWAYS, item) for item in items if item is not MISSING]
            m.replace(target.state, ITEMS, tuple(present))
            attributes.note_store(m, target, None, value, node)
        else:
            self._scramble(m, target)
            _add(m, target, 0, Elements([] if value is MISSING else [(ALWAYS, value)]), node)

    def _scramble(self, m: Machine, target: Items) -> None:
        """Records that some of the items are gone, and it is not known which."""
        m.replace(target.state, ITEMS, tuple((guard & ~m.guard, item) for guard, item in target.items))
        m.replace(target.state, IS_OPEN, True)

    def escape(self, m: Machine, target: Object, arguments: Arguments) -> None:
        assert isinstance(target, Items)
        target.was_lent |= target.kind == "list"
        if target.kind == "list" and not target.items:
            m.replace(target.state, IS_OPEN, True)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        assert isinstance(target, Items)
        given, node = arguments.positional, arguments.node
        if name in ("append", "add") and given:
            _add(m, target, len(target.items), Elements([(ALWAYS, given[0])], is_exact=True), node)
        elif name in ("extend", "update") and given:
            extend(m, target, given[0], node)
        elif name == "insert" and len(given) == 2:
            index = constant(given[0])
            is_placed = isinstance(index, int) and (index == 0 or exact_items(m, target) is not None)
            _add(m, target, index if is_placed else 0, Elements([(ALWAYS, given[1])], is_placed), node)
        elif name == "pop":
            position = given[0] if given else Const(-1)
            taken = self.item(m, target, position, node)
            self.set_item(m, target, position, MISSING, node)
            return taken
        elif name in ("remove", "clear"):
            self.set_item(m, target, NONE, MISSING, node)
        elif name == "copy":
            return new_items(m, target.kind, iteration.iterate(m, target, node), node)
        elif name in ("sort", "reverse"):
            m.replace(target.state, IS_OPEN, True)
        else:
            return None
        return NONE


class MappingBehaviour(Behaviour):
    def truth(self, m: Machine, target: Object) -> Guard | None:
        assert isinstance(target, Table)
        known = any_of(guard for guard, _, _ in entries_of(m, target))
        return known if target.is_exact else known | m.question(target, "truth")

    def has_attribute(self, target: Object, name: str) -> bool | None:
        return hasattr(dict, name) or None

    def escape(self, m: Machine, target: Object, arguments: Arguments) -> None:
        target.was_lent = True

    def is_instance(self, target: Object, class_name: str) -> bool | None:
        if target.is_configured and class_name in ("DictConfig", "ConfigDict", "CfgNode"):
            return True
        return class_name in ("dict", "Dict", "Mapping", "MutableMapping", "Iterable")

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        """Reads an entry as an attribute, as a config's dict allows."""
        assert isinstance(target, Table)
        if hasattr(dict, name):
            return None
        has_another_source = target.is_configured and target.source and name not in target.entries
        return (
            self._find(m, target, Const(name), MISSING, node)
            if has_another_source
            else target.entries.get(name)
        )

    def iterate(self, m: Machine, target: Object, node: Node) -> Elements | None:
        assert isinstance(target, Table)
        return self._view(m, target, "keys", node)

    def _view(self, m: Machine, target: Table, part: str, node: Node) -> Elements:
        pairs: list[tuple[Guard, Value, Value]] = [
            (g, Const(k, node), v) for g, k, v in entries_of(m, target)
        ]
        pairs += [(guard, m.unknown(node), value) for guard, value in target.loose]
        if part == "keys":
            items = [(guard, key) for guard, key, _ in pairs]
        elif part == "values":
            items = [(guard, value) for guard, _, value in pairs]
        else:
            items = [(guard, new_tuple(m, [key, value], node)) for guard, key, value in pairs]
        return Elements(
            items, target.is_exact, gap_of(target.source), target.is_configured and not target.loose
        )

    def _find(self, m: Machine, target: Table, key: Value, default: Value, node: Node) -> Value:
        def otherwise() -> Value:
            if target.loose:
                held = iteration.as_example(m.one_of(target.loose))
                return held if default is MISSING else m.either(m.atom(), held, default)
            if target.source is None:
                return default
            found = get_item(m, target.source, key, node)
            if isinstance(found, Symbol) and isinstance(default, Const) and found.default is None:
                found.default = default
            return found

        key = settled(key)
        registries.fill(m, target, key)
        if isinstance(key, Const):
            return m.present(target.entries.get(key.value, MISSING), otherwise)
        picks, matched = [], NEVER
        entries = sorted(entries_of(m, target), key=lambda entry: entry[1] != usual_text(key))
        if len(entries) >= MAX_ALTERNATIVES:
            entries[1:] = sorted(entries[1:], key=lambda entry: not limits.holds_an_unpicklable(entry[2]))
        for guard, name, value in entries[: MAX_ALTERNATIVES - 1]:
            is_it = equals(m, key, name) & guard & ~matched
            picks.append((is_it, value))
            matched |= is_it
        if rest := [value for _, _, value in entries[MAX_ALTERNATIVES - 1 :]]:
            picks.append((~matched, limits.stand_in(m, [*rest, otherwise()], TOO_MANY)))
        elif not target.is_exact or default is not MISSING:
            picks.append((~matched, otherwise()))
        return m.narrow(m.choice(picks))

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        assert isinstance(target, Table)
        found = m.each(key, lambda alternative: self._find(m, target, alternative, MISSING, node))
        return m.present(found, lambda: m.unknown(node))

    def set_item(self, m: Machine, target: Object, key: Value, value: Value, node: Node) -> None:
        assert isinstance(target, Table)
        if m.loading and m.running and not target.stack:
            registries.leave_open(m, target)
        for guard, alternative in m.alternatives(key):
            with m.under(guard):
                if isinstance(alternative, Const):
                    m.write(target.entries, alternative.value, value, target.born)
                    attributes.note_store(m, target, alternative.value, value, node)
                    continue
                # Any entry may be the one that is replaced.
                for name, entry in list(target.entries.items()):
                    calls.havoc(m, entry)
                    if value is not MISSING and isinstance(entry, Object) and VIEW_OF not in target.state:
                        m.write(target.entries, name, m.either(m.atom(), m.unknown(node), entry), target.born)
                if value is MISSING or VIEW_OF in target.state:
                    m.replace(target.state, IS_PRUNED, True)
                if value is not MISSING:
                    _add_loose(m, target, ((guard, value),))
                    attributes.note_store(m, target, None, value, node)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        assert isinstance(target, Table)
        node, key = arguments.node, arguments.get(0)
        if name in ("__getitem__", "__setitem__") and key is not None:
            if (value := arguments.get(1)) is not None:
                set_item(m, target, key, value, node)
            return self.item(m, target, key, node)
        if name in ("get", "pop", "setdefault") and key is not None:
            default = arguments.get(1, "default") or (MISSING if name == "pop" else Const(None, node))
            found = m.each(key, lambda alternative: self._find(m, target, alternative, default, node))
            found = m.present(found, lambda: m.unknown(node))
            if name != "get":
                self.set_item(m, target, settled(key), MISSING if name == "pop" else found, node)
            return found
        if name in ("keys", "values", "items"):
            return iteration.new_iterator(m, f"dict_{name}", node, lambda at: self._view(m, target, name, at))
        if name == "update":
            fill(m, target, arguments)
            return NONE
        if name == "copy" or (name in ("to_dict", "toDict", "clone") and target.is_configured):
            twin = new_table(m, node)
            update(m, twin, target, node)
            return twin
        if name == "clear":
            for existing in list(target.entries):
                m.write(target.entries, existing, MISSING, target.born)
            m.replace(target.state, LOOSE, tuple((guard & ~m.guard, value) for guard, value in target.loose))
            return NONE
        return None


def fill(m: Machine, target: Table, arguments: Arguments) -> Table:
    """What `dict(...)` and `update(...)` do with their arguments."""
    for source in (arguments.get(0), arguments.extra):
        if source is not None:
            update(m, target, source, arguments.node)
    for key, value in arguments.keywords.items():
        set_item(m, target, Const(key), value, arguments.node_of(None, key))
    return target


_SEQUENCE = SequenceBehaviour()
_MAPPING = MappingBehaviour()
