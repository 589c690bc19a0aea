"""Built-in functions, and the parts of the standard library that pass values along."""

from __future__ import annotations

import copy
from collections.abc import Callable

from dllint.flow import attributes, calls, containers, iteration, statements, text, unasked
from dllint.flow.core.conditions import above, are_constants, assume_true, never_negative, truth
from dllint.flow.core.guards import ALWAYS, NEVER, Guard, any_of
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import LoopRun, Machine
from dllint.flow.core.slots import Slot, Slots
from dllint.flow.core.values import (
    ITEMS,
    NONE,
    Arguments,
    Class,
    Const,
    Elements,
    Function,
    Items,
    Object,
    Symbol,
    Table,
    Value,
    constant,
    joined_gap,
)
from dllint.syntax.tree import Comprehension, Node

# On an iterator: `iter` has already started its source.
IS_STARTED = Slot[bool]()
# On the world: the arguments of the `range` that each loop goes through.
_RANGES = Slot[dict[LoopRun, list[Value]]]()

_MAX_COPY_DEPTH = 6


def _harmless(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return m.unknown(arguments.node)


def _show(m: Machine, name: str, arguments: Arguments) -> Value | None:
    for value in arguments.positional:
        unasked.show(m, value, arguments.node, is_repr=name.endswith("repr"))
    return m.unknown(arguments.node)


def _exit(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if m.guard is not m.alive:
        statements.stop(m, m.guard)
    return NONE


def _super(m: Machine, name: str, arguments: Arguments) -> Value | None:
    after = arguments.get(0) or (m.frame.function and m.frame.function.defined_in)
    receiver = arguments.get(1) or m.frame.receiver
    return attributes.Super(after, receiver) if isinstance(after, Class) and receiver else None


def _convert(m: Machine, name: str, arguments: Arguments) -> Value | None:
    kind = name.rpartition(".")[2]
    value = arguments.get(0)
    if value is None or kind == "bool":
        return value and m.boolean(truth(m, value))
    if kind == "str":
        unasked.show(m, value, arguments.node)
    converters: dict[str, Callable[..., object]] = {"int": int, "float": float, "str": str, "abs": abs}

    def converted(alternative: Value) -> Value:
        if isinstance(alternative, Const) and kind in converters:
            try:
                return Const(converters[kind](alternative.value), alternative.origin)
            except (TypeError, ValueError, OverflowError):
                pass
        if not isinstance(alternative, Symbol):
            return m.unknown(arguments.node)
        if kind == "str":
            is_path = bool(alternative.type_name)
            return text.partly_known(m, [alternative], arguments.node) if is_path else alternative
        is_parsed = text.FRAGMENTS in alternative.memo and not alternative.is_option
        return m.unknown(arguments.node) if is_parsed else alternative

    return m.each(value, converted)


def _extreme(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """`min` and `max`."""
    given = arguments.positional
    values = containers.exact_items(m, given[0]) if len(given) == 1 else given
    if not values or arguments.keywords:
        return m.unknown(arguments.node)
    is_min = name.endswith("min")
    default = _extreme_by_default(values, is_min, arguments.node)
    if all(isinstance(constant(value), int | float) for value in values):
        return default
    result = m.unknown(arguments.node)
    result.is_option = any(isinstance(value, Symbol) and value.is_option for value in values)
    result.default = default
    if is_min:
        return assume_true(result, ~any_of(~truth(m, value) for value in values))
    return assume_true(result, any_of(truth(m, value) for value in values))


def _extreme_by_default(values: list[Value], is_min: bool, node: Node) -> Const | None:
    """The least or greatest of the values with every option at its default, if that is known."""
    defaults = [constant(value.default if isinstance(value, Symbol) else value) for value in values]
    numbers = [number for number in defaults if isinstance(number, int | float)]
    if len(numbers) < len(values) and not (is_min and 0 in numbers):
        return None
    if not is_min:
        return Const(max(numbers), node)
    least = values[defaults.index(min(numbers))]
    # The option's own default is kept, so that all that is worked out from one option leads back to it.
    return least.default if isinstance(least, Symbol) else Const(min(numbers), node)


def _any_or_all(m: Machine, name: str, arguments: Arguments) -> Value | None:
    source = arguments.get(0) or NONE
    # Going through anything else could run code, which a call that is not followed does not.
    if not isinstance(source, Items) and not isinstance(source.origin, Comprehension):
        return None
    elements = iteration.iterate(m, source, arguments.node)
    if not (elements.is_exact and elements.items and are_constants(m, *(item for _, item in elements.items))):
        return None
    if name.endswith("any"):
        return m.boolean(any_of(guard & truth(m, item) for guard, item in elements.items))
    return m.boolean(~any_of(guard & ~truth(m, item) for guard, item in elements.items))


def _len(m: Machine, name: str, arguments: Arguments) -> Value | None:
    def length(value: Value) -> Value:
        if (items := containers.exact_items(m, value)) is not None:
            return Const(len(items), arguments.node)
        if isinstance(written := constant(value), str):
            return Const(len(written), arguments.node)
        if not isinstance(value, Object):
            return m.unknown(arguments.node)
        if isinstance(value, Items | Table):
            return never_negative(assume_true(m.unknown(arguments.node), truth(m, value)))
        unasked.take_length(m, value, arguments.node)
        count = attributes.child(m, value, "len()", arguments.node)
        count.gap = None
        return never_negative(count)

    return m.each(arguments.get(0) or NONE, length)


def _staticmethod(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if isinstance(function := arguments.get(0), Function):
        function.binding = "static"
    return function


def _collect(m: Machine, name: str, arguments: Arguments) -> Value | None:
    kind = name.rpartition(".")[2]
    source = arguments.get(0)
    elements = Elements([], True) if source is None else iteration.iterate(m, source, arguments.node)
    if source is not None and kind in ("list", "sorted"):
        # These two size their result only once they have started the source.
        unasked.take_length(m, source, arguments.node)
    if kind in ("sorted", "reversed"):
        elements = Elements(elements.items[::-1], elements.is_exact and kind == "reversed", elements.gap)
    return containers.new_items(m, kind if kind in ("tuple", "set") else "list", elements, arguments.node)


def _dict(m: Machine, name: str, arguments: Arguments) -> Value | None:
    table = containers.fill(m, containers.new_table(m, arguments.node), arguments)
    table.may_be_registry &= not table.entries
    return table


def _defaultdict(m: Machine, name: str, arguments: Arguments) -> Value | None:
    table = containers.fill(m, containers.new_table(m, arguments.node), arguments.shifted([], drop=1))
    table.attributes["default_factory"] = arguments.get(0) or NONE
    table.source = m.unknown(arguments.node)
    return table


def _range(m: Machine, name: str, arguments: Arguments) -> Value | None:
    def produce(at: Node) -> Elements:
        if m.loops and m.loops[-1].is_starting:
            m.world.memo.setdefault(_RANGES, {})[m.loops[-1]] = arguments.positional
        number = m.unknown(at)
        number.answers["equals", None] = NEVER
        return Elements([(ALWAYS, number)])

    return iteration.new_iterator(m, "range", arguments.node, produce)


def has_second_round(m: Machine, loop: LoopRun) -> Guard:
    """When a loop over a `range` is known to count through more than one number."""
    bounds = m.world.memo.get(_RANGES, {}).get(loop, [])
    if len(bounds) not in (1, 2):
        return NEVER
    first = constant(bounds[0]) if len(bounds) == 2 else 0
    return above(m, bounds[-1], first + 1) if isinstance(first, int) else NEVER


def has_one_round(m: Machine, loop: LoopRun) -> bool:
    """Whether a loop over a `range` counts through one number at most, whatever the options are."""
    bounds = [constant(bound) for bound in m.world.memo.get(_RANGES, {}).get(loop, [])]
    if len(bounds) not in (1, 2, 3) or not all(isinstance(bound, int) for bound in bounds) or 0 in bounds[2:]:
        return False
    return not range(*bounds)[1:]


def _zip(m: Machine, name: str, arguments: Arguments) -> Value | None:
    counts = name.endswith("enumerate")
    sources = list(arguments.values())[:1] if counts else arguments.positional

    def produce(at: Node) -> Elements:
        columns = [iteration.iterate(m, source, at) for source in sources]
        rows = [containers.exact_items(m, containers.new_items(m, "list", column, at)) for column in columns]
        exact = [row for row in rows if row is not None]
        if arguments.has_spread or not columns:
            return Elements([])
        if len(exact) == len(rows) and name.startswith("builtins"):
            numbers = [_counted(m, arguments.get(1, "start"), len(exact[0]), at)] if counts else []
            tuples = zip(*numbers, *exact, strict=False)
            return Elements(
                [(ALWAYS, containers.new_tuple(m, [*row], at)) for row in tuples],
                is_exact=True,
                are_configured=columns[0].are_configured,
            )
        number = m.unknown(at)
        row = [iteration.any_element(m, column, at) for column in columns]
        if counts:
            row.insert(0, number)
        return Elements([(ALWAYS, containers.new_tuple(m, row, at))])

    return iteration.new_iterator(m, name, arguments.node, produce, *sources)


def _counted(m: Machine, start: Value | None, count: int, node: Node) -> list[Value]:
    """The numbers that `enumerate` gives."""
    first = 0 if start is None else constant(start)
    return [Const(first + index) if isinstance(first, int) else m.unknown(node) for index in range(count)]


def _map(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if len(arguments.positional) != 2:
        return None
    function, source = arguments.positional

    def produce(at: Node) -> Elements:
        elements = iteration.iterate(m, source, at)
        if name.endswith("filter"):
            return Elements(elements.items, gap=elements.gap)
        is_exact = elements.is_exact and len(elements.items) <= iteration.MAX_ROUNDS
        rounds = elements.items if is_exact else [(ALWAYS, iteration.any_element(m, elements, at))]
        mapped = [(guard, calls.call(m, function, Arguments(at, [item]))) for guard, item in rounds]
        return Elements(mapped, is_exact)

    return iteration.new_iterator(m, name, arguments.node, produce, function, source)


def _iter(m: Machine, name: str, arguments: Arguments) -> Value | None:
    sources = arguments.positional if name.endswith("chain") else arguments.positional[:1]
    if name.endswith("iter") and sources:
        # Unlike the adaptors of `itertools`, `iter` starts its source at once.
        started = iteration.iterate(m, sources[0], arguments.node)
        made = iteration.new_iterator(m, name, arguments.node, lambda at: started, *sources)
        made.state[IS_STARTED] = True
        return made

    def produce(at: Node) -> Elements:
        parts = [iteration.iterate(m, source, at) for source in sources]
        gap = joined_gap(*(part.gap for part in parts))
        return Elements([item for part in parts for item in part.items], gap=gap)

    return iteration.new_iterator(m, name, arguments.node, produce, *sources)


def _next(m: Machine, name: str, arguments: Arguments) -> Value | None:
    source, node = arguments.get(0) or NONE, arguments.node
    own = calls.call_special(m, source, "__next__", [], node) if isinstance(source, Object) else None
    return own or iteration.any_element(m, iteration.iterate(m, source, node), node)


def _cast(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return arguments.get(1)


def _copy(m: Machine, name: str, arguments: Arguments) -> Value | None:
    value = arguments.get(0)
    depth = _MAX_COPY_DEPTH if name.endswith("deepcopy") else 1
    return value and _duplicate(m, value, depth, {})


def _duplicate(m: Machine, value: Value, depth: int, copies: dict[Object, Object]) -> Value:
    # One copy serves for every alternative that holds the original.
    born = next(iter(copies.values())).born if copies else m.guard
    is_a_part = bool(copies)

    def one(original: Value) -> Value:
        is_plain = isinstance(original, Function | Class) or (
            isinstance(original, Symbol) and is_a_part and not original.attributes
        )
        if not isinstance(original, Object) or is_plain or depth == 0:
            return original
        if original not in copies:
            attributes.initialise(original)
            m.budget.spend()
            twin = copies[original] = copy.copy(original)
            twin.born, twin.process, twin.names, twin.loops = born, m.process, (), tuple(m.loops)
            twin.owner = copies.get(original.owner) if original.owner else None
            # A copy of some settings has the same values.
            is_settings = isinstance(original, Symbol) and not original.state
            twin.state, twin.memo = Slots(original.state), Slots(original.memo)
            twin.answers = dict(original.answers)
            # A call of another's unknown attribute would reach the original.
            twin.children = dict(original.children) if is_settings else {}
            twin.stores = {key: list(stores) for key, stores in original.stores.items()}
            original.behaviour.copied(m, original, copies)
            twin.attributes = {key: inner(item) for key, item in original.attributes.items()}
            if isinstance(twin, Table) and not twin.is_shut:
                twin.entries = {key: inner(item) for key, item in twin.entries.items()}
            if isinstance(twin, Items):
                twin.state[ITEMS] = tuple((guard, inner(item)) for guard, item in twin.items)
        return copies[original]

    def inner(item: Value) -> Value:
        return _duplicate(m, item, depth - 1, copies)

    return m.each(value, one)


def _from_keys(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node, table = arguments.node, containers.new_table(m, arguments.node)
    keys = iteration.iterate(m, arguments.get(0) or NONE, node)
    rounds = keys.items if keys.is_exact else [(ALWAYS, m.unknown(node))]
    for guard, key in rounds:
        with m.under(m.guard & guard):
            containers.set_item(m, table, key, arguments.get(1) or Const(None, node), node)
    return table


def register(knowledge: Knowledge) -> None:
    knowledge.function(
        _harmless, *each("builtins.", "id hash format"), "logging.*", "warnings.warn", "pprint.pprint"
    )
    knowledge.function(_show, *each("builtins.", "print repr"))
    knowledge.function(_exit, *each("builtins.", "exit quit"), "sys.exit", "os._exit")
    knowledge.function(_super, "builtins.super")
    knowledge.function(_convert, *each("builtins.", "int float str bool abs round"))
    knowledge.function(_extreme, *each("builtins.", "min max"))
    knowledge.function(_any_or_all, *each("builtins.", "any all"))
    knowledge.function(_len, "builtins.len")
    knowledge.function(_staticmethod, "builtins.staticmethod")
    knowledge.function(
        _collect, *each("builtins.", "list tuple set frozenset sorted reversed"), "collections.deque"
    )
    knowledge.function(_dict, "builtins.dict", "collections.OrderedDict")
    knowledge.dicts.add(
        False, ["builtins.dict", *each("collections.", "OrderedDict UserDict"), "typing.Dict"]
    )
    knowledge.function(_from_keys, "builtins.dict.fromkeys", "collections.OrderedDict.fromkeys")
    knowledge.function(_defaultdict, "collections.defaultdict")
    knowledge.function(_range, "builtins.range")
    knowledge.function(
        _zip, *each("builtins.", "enumerate zip"), *each("itertools.", "zip_longest product izip")
    )
    knowledge.function(_map, *each("builtins.", "map filter"))
    knowledge.function(_iter, "builtins.iter", *each("itertools.", "cycle islice chain"))
    knowledge.function(_next, "builtins.next")
    knowledge.function(_cast, "typing.cast")
    knowledge.function(_copy, "copy.copy", "copy.deepcopy")
