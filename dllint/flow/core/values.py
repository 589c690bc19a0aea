"""Abstract values. Each remembers the expression that made it and the calls that led there."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from dllint.flow.core.guards import ALWAYS, Guard
from dllint.flow.core.slots import Slot, Slots
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Call, ClassDef, FunctionDef, Node, spelling

if TYPE_CHECKING:
    from dllint.flow.core.knowledge import Behaviour
    from dllint.flow.core.machine import LoopRun
    from dllint.flow.scopes import Scope

# The calls in progress, outermost first.
Stack = tuple[Node, ...]
_MAX_JOINED_GAPS = 8


@dataclass(frozen=True)
class Gap:
    """Why the analysis gave up on something."""

    # A clause, such as "`build` is not followed".
    reason: str
    node: Node | None
    # A limit made the run pass over the project's own code or data, which may have changed what it got.
    is_limit: bool = False
    # A call that was worth following was passed over, or left before its end.
    is_cut_short: bool = False
    # The unknown is an argument that no caller in sight gives.
    is_of_a_parameter: bool = field(default=False, compare=False)
    # The value that the unknown is a part of, or was worked out from. It may yet be looked into.
    source: Value | None = field(default=None, compare=False)
    # The other gaps that were joined into this one.
    others: tuple[Gap, ...] = field(default=(), compare=False)


def joined_gap(*gaps: Gap | None) -> Gap | None:
    """One gap for a value that may come from any of several unknowns. It gives the first reason."""
    first = next(filter(None, gaps), None)
    if first is None or first.source is None:
        return first
    known = (first, *first.others)
    more = [gap for gap in gaps if gap and not any(gap is other for other in known)]
    if len(known) + len(more) > _MAX_JOINED_GAPS:
        return replace(first, source=None, others=())
    return replace(first, others=(*first.others, *more)) if more else first


class Value:
    origin: Node | None = None

    def likeness(self) -> Hashable:
        """A key by which the alternatives of a choice that are alike are merged into one."""
        return self

    def merged(self, guard: Guard, other: Value, other_guard: Guard) -> Value:
        return self

    def outline(self) -> Hashable:
        """A key for a value in an object's state, such as its device.

        Equal keys lead to the same findings.
        """
        return self.likeness()


Alternative = tuple[Guard, Value]

ITEMS = Slot[tuple[Alternative, ...]]()
LOOSE = Slot[tuple[Alternative, ...]]()
IS_OPEN = Slot[bool]()
# The text of an unknown that is put together from options, when those are at their defaults.
USUAL_TEXT = Slot[str](is_distinctive=True, is_minor=True)


class Const(Value):
    def __init__(self, value: Any, origin: Node | None = None) -> None:
        self.value = value
        self.origin = origin

    def likeness(self) -> Hashable:
        return (self.value.__class__, self.value)


# An attribute, key or argument that is not there.
MISSING = Value()
NONE = Const(None)
TRUE = Const(True)
FALSE = Const(False)


class Choice(Value):
    """One of several values, whose guards exclude each other."""

    # The last write that went into the choice, which a read under the same guard gets despite any widening.
    latest: Alternative | None = None
    # The guard and the result of the last `Machine.narrow`.
    narrowed: Alternative | None = None

    def __init__(self, alternatives: tuple[Alternative, ...]) -> None:
        self.alternatives = alternatives

    def outline(self) -> Hashable:
        return frozenset(alternative.outline() for _, alternative in self.alternatives)


class External(Value):
    """A module, function or class from outside the project, by its dotted name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def likeness(self) -> Hashable:
        return self.name


class ProjectModule(Value):
    def __init__(self, path: str) -> None:
        self.path = path


class Object(Value):
    """Anything with identity. `attributes` and `state` change only through `Machine.write`."""

    # What the object does when it is called, read, iterated and so on.
    behaviour: Behaviour
    # The calls that were in progress when the object was made.
    stack: Stack = ()
    # The guard under which the object was made.
    born: Guard = ALWAYS
    # The loops that were running when the object was made.
    loops: tuple[LoopRun, ...] = ()
    # The run of a worker that made it, or None for the main process.
    process: object = None
    # The object's class, if the source of that was read.
    cls: Class | None = None
    # The dotted name of the library callable that made it.
    type_name = ""
    # The variables, attributes and keys that it was stored under.
    names: tuple[str, ...] = ()
    # The first object that held it as an attribute.
    owner: Object | None = None
    # Its constructor, where that has been put off until something needs it.
    pending: Callable[[], None] | None = None
    # Arguments of a constructor that was not read, which may have kept them.
    kept: Arguments | None = None
    # Some of its attributes were set by code that was not read.
    partly_known = False
    # Why it, or some of what it holds, is not known. An unknown without one is plain data, such as a number.
    gap: Gap | None = None
    # The object comes from a config. Such a value keeps its type, and as a name it means what is written.
    is_configured = False
    # The object is a config's section whose entries have not been made yet, and are all plain data.
    is_shut = False
    # Code that was not read has had the object, and may have added to it.
    was_lent = False
    # The object stands for any item of a container, so two reads that give it may be of different objects.
    is_example = False
    # For an unknown: the values that the expression which gave it had at hand, any of which it may be.
    taken_from: tuple[Value, ...] = ()

    def __init__(self) -> None:
        # The attributes that the program can see.
        self.attributes: dict[Any, Value] = {}
        # What dllint knows of the object, hidden from the program. A sandbox undoes changes to this.
        self.state = Slots()
        # What dllint knows of the object on every path. A sandbox does not undo a plain store here.
        self.memo = Slots()
        # The guard of each question that has been asked of the object, so that asking again gives the same.
        self.answers: dict[Hashable, Guard] = {}
        # The unknowns that were read or derived from the object, so that each is the same the next time.
        self.children: dict[Hashable, Symbol] = {}
        # For each attribute, every value written to it, with the target and stack of that write.
        self.stores: dict[Any, list[tuple[Value, Node, Stack]]] = {}


class Symbol(Object):
    """An unknown with an identity."""

    # The name that it was read under, such as a parameter's or an attribute's.
    label = ""
    # The value of an option when the user leaves it alone.
    default: Const | None = None
    is_option = False
    # The object and name that it was read from.
    parent: tuple[Object, str] | None = None
    # The symbol comes from a root's parameter or an unseen global, of which a caller would know more.
    is_assumed = False
    # The symbol differs from one round to the next, as an index or a random number does.
    varies = False
    # For a random number: the range that it lies in.
    bounds: tuple[float, float] | None = None

    @property
    def is_blank(self) -> bool:
        """Whether nothing is known of the symbol, so that a choice between two such says nothing."""
        if (
            self.default
            or self.attributes
            or self.state
            or self.type_name
            or (self.memo and any(slot.is_distinctive for slot in self.memo))
        ):
            return False
        return self.parent is None or (isinstance(self.parent[0], Symbol) and self.parent[0].is_blank)

    def likeness(self) -> Hashable:
        return (Symbol, self.parent and self.parent[1]) if self.is_blank else self

    def merged(self, guard: Guard, other: Value, other_guard: Guard) -> Value:
        assert isinstance(other, Symbol)
        if other is self:
            return self
        both = Symbol()
        both.behaviour, both.origin = self.behaviour, self.origin
        both.stack, both.process, both.parent = self.stack, self.process, self.parent
        both.label = self.label if self.label == other.label else ""
        both.is_option = self.is_option and other.is_option
        both.is_assumed = self.is_assumed and other.is_assumed
        both.gap = joined_gap(self.gap, other.gap)
        both.varies = self.varies or other.varies
        both.taken_from = (self, other)
        return both


class Function(Object):
    scope: Scope
    name = "<lambda>"
    # A top-level function or method has a definition, and is parsed only when it is followed.
    definition: Definition | None = None
    node: FunctionDef | None = None
    defaults: dict[str, Value] | None = None
    defined_in: Class | None = None
    # Made inside another function, so pickle cannot find it by name.
    is_local = False
    was_called = False
    # What reading it from an instance or a class does.
    binding: Literal["method", "static", "class", "property", "cached"] = "method"


class Class(Object):
    scope: Scope
    name = ""
    definition: Definition | None = None
    node: ClassDef | None = None
    is_local = False
    lineage: list[Value] | None = None


class Method(Value):
    def __init__(self, function: Function, receiver: Value, origin: Node | None) -> None:
        self.function = function
        self.receiver = receiver
        self.origin = origin


class Items(Object):
    """A list, tuple or set. Each item has the guard under which it is there."""

    kind = "list"
    # The lists that this one was widened from, or to.
    aliases: tuple[Items, ...] = ()

    @property
    def items(self) -> tuple[Alternative, ...]:
        return self.state[ITEMS]

    @property
    def is_exact(self) -> bool:
        """False where the items only stand for some unknown number of such things."""
        return not self.state.get(IS_OPEN)


class Table(Object):
    """A dict. Constant keys are in `entries`; the rest of the values in `loose`."""

    entries: dict[Any, Value]
    # Where keys that it is not known to have are looked up.
    source: Symbol | None = None
    # The dict was made empty when its module was imported, so other modules may fill it.
    may_be_registry = False

    @property
    def describes_objects(self) -> bool:
        """Whether the dict is a config that a library may build objects from."""
        return False

    @property
    def loose(self) -> tuple[Alternative, ...]:
        return self.state.get(LOOSE, ())

    @property
    def is_exact(self) -> bool:
        return self.source is None and not self.loose


@dataclass
class Elements:
    """What iterating gives: every item if `is_exact`, else examples, or nothing where that is unknown."""

    items: list[Alternative]
    is_exact: bool = False
    # Why there may be other items than these, of any kind.
    gap: Gap | None = None
    # The items come from a config, and each is worth a round of its own.
    are_configured: bool = False
    # What was iterated, if not all of its items are known.
    source: Value | None = None


@dataclass
class Arguments:
    node: Node
    positional: list[Value] = field(default_factory=list)
    # A value may be MISSING under some guards, where it came from a dict.
    keywords: dict[str, Value] = field(default_factory=dict)
    # An unknown `*args` follows the positional ones.
    has_spread: bool = False
    # What is known of the items of that `*args`.
    spread: Elements | None = None
    # An unknown `**kwargs`.
    extra: Symbol | None = None
    # The expression of each argument, by position or keyword.
    nodes: dict[int | str, Node] = field(default_factory=dict)
    # Each `**value`, with its expression.
    splatted: tuple[tuple[Value, Node], ...] = ()
    result_is_used: bool = True

    def get(self, position: int | None, *names: str) -> Value | None:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        for name in names:
            if name in self.keywords:
                return self.keywords[name]
        return None

    def node_of(self, position: int | None, name: str = "") -> Node:
        return self.nodes.get(name) or self.nodes.get(-1 if position is None else position) or self.node

    def values(self) -> Iterator[Value]:
        yield from self.positional
        yield from self.keywords.values()

    def shifted(self, before: list[Value], drop: int = 0) -> Arguments:
        """The same call, with other first positional arguments."""
        offset = len(before) - drop
        nodes = {
            key + offset if isinstance(key, int) else key: node
            for key, node in self.nodes.items()
            if not isinstance(key, int) or key >= drop
        }
        moved = Arguments(self.node)
        moved.__dict__.update(self.__dict__, positional=before + self.positional[drop:], nodes=nodes)
        return moved


def every_alternative(value: Value) -> list[Value]:
    """All that a value can be, even where the current statement does not run."""
    return [alternative for _, alternative in value.alternatives] if isinstance(value, Choice) else [value]


def parts_of(value: Value) -> list[Value]:
    """The alternatives of a choice or the items of a sequence, without their guards."""
    if isinstance(value, Choice):
        return [alternative for _, alternative in value.alternatives]
    return [item for _, item in value.items] if isinstance(value, Items) else []


def written_calls(stack: Stack) -> list[tuple[Node, str]]:
    """The calls of a stack that the source spells out, innermost first, each with what it calls."""
    return [(node, spelling(node.function)) for node in reversed(stack) if isinstance(node, Call)]


def constant(value: Value | None, otherwise: Any = None) -> Any:
    return value.value if isinstance(value, Const) else otherwise


def usual(value: Value | None) -> Const | None:
    """The constant that a value is with every option at its default."""
    if isinstance(value, Symbol):
        return Const(value.memo[USUAL_TEXT], value.origin) if USUAL_TEXT in value.memo else value.default
    return value if isinstance(value, Const) else None


def usual_text(value: Value | None) -> str | None:
    return text if isinstance(text := constant(usual(value)), str) else None


def settled(value: Value) -> Value:
    """A config's value as it is written there. Anything else stays as it is."""
    return (isinstance(value, Symbol) and value.is_configured and usual(value)) or value


def gap_of(value: Value | Elements | None) -> Gap | None:
    return getattr(value, "gap", None)


def is_none(value: Value | None) -> bool:
    return isinstance(value, Const) and value.value is None
