"""The sockets that the library layer plugs into."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dllint.flow.core.guards import Guard
from dllint.flow.core.platforms import Platform
from dllint.flow.core.slots import Slots
from dllint.flow.core.values import Alternative, Arguments, Class, Elements, Function, Object, Value
from dllint.index.vocabulary import Registry, Topic, Vocabulary
from dllint.syntax.tree import Node

if TYPE_CHECKING:
    from dllint.flow.core.machine import Machine
    from dllint.flow.scopes import Scope


# Takes the callable's dotted name. None means that the call is not understood.
Handler = Callable[["Machine", str, Arguments], Value | None]


class Behaviour:
    """What one kind of object does. A method that returns None leaves the result unknown."""

    # The topic of code that makes such an object.
    topic = Topic.NONE
    # Such an object is worth following into any function that it is handed to.
    is_tracked = False
    # A comparison gives an array, and no truth value.
    compares_by_element = False
    # What is done to such an object is done to all that it holds, as with a model.
    is_whole = False
    # The behaviour is used even where the project holds a copy of the library, which is dear to read.
    replaces_local_copy = False
    # False for a base whose subclasses get `__init__` from the next base in line.
    has_constructor = True
    # An attribute that is not found is really missing, so a subclass's `__getattr__` is asked.
    has_no_other_attributes = False

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        """The `__init__` of a library class, on its own instance or a subclass's."""
        target.kept = arguments

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        return None

    def class_attribute(self, m: Machine, cls: Class, name: str, node: Node) -> Value | None:
        """A class attribute that one of the project's classes inherits from this kind."""
        return None

    def stored(self, m: Machine, target: Object, name: str, value: Value, node: Node) -> Value:
        """Sees an attribute assignment, and returns what to store."""
        return value

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        return None

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        return None

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        return None

    def set_item(self, m: Machine, target: Object, key: Value, value: Value, node: Node) -> None:
        return None

    def iterate(self, m: Machine, target: Object, node: Node) -> Elements | None:
        return None

    def unpack(self, m: Machine, target: Object, count: int, node: Node) -> list[Value] | None:
        return None

    def will_unpack(self, m: Machine, target: Object, count: int, has_star: bool, node: Node) -> None:
        """Is told that the object is assigned to `count` targets, besides any with a star."""

    def operate(self, m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value | None:
        return None

    def truth(self, m: Machine, target: Object) -> Guard | None:
        """When the object is true. None means always."""
        return None

    def contains(self, m: Machine, target: Object, member: Value) -> Guard | None:
        return None

    def is_instance(self, target: Object, class_name: str) -> bool | None:
        return None

    def supplies_method(self, name: str) -> bool | None:
        """Whether a project's subclass inherits this special method. None if that is not known."""
        return None

    def class_name(self, target: Object) -> str | None:
        """The dotted name of the object's class, where that is a library's."""
        is_constructed = type(target) is Object and target.type_name.rpartition(".")[2][:1].isupper()
        return target.type_name if is_constructed else None

    def has_attribute(self, target: Object, name: str) -> bool | None:
        return None

    def enter(self, m: Machine, target: Object) -> None:
        """The start of a `with` block."""

    def exit(self, m: Machine, target: Object) -> None:
        """The end of a `with` block."""

    def family(self, target: Object) -> Hashable | None:
        """In a large choice, objects of one family are widened to one. Only this kind may have the family."""
        return None

    def widen(self, m: Machine, members: Sequence[Alternative]) -> Value:
        """One value that has what all the members of a family share."""
        raise NotImplementedError

    def copied(self, m: Machine, original: Object, copies: dict[Object, Object]) -> None:
        """Is told of a copy. `copies` maps the original, and the holders copied with it, to their copies."""

    def havoc(self, m: Machine, target: Object) -> None:
        """Forgets whatever unread code may have changed in the object."""

    def may_get(self, m: Machine, target: Object, name: str, arguments: Arguments) -> None:
        """Is told that a method was called on an unknown that may be this object."""

    def escape(self, m: Machine, target: Object, arguments: Arguments) -> None:
        """Is told that the object was handed to a call that is not followed."""
        self.havoc(m, target)


class Observer:
    """Is told of every write to a global, an attribute or a container, and of a worker's reads and calls."""

    def read(self, m: Machine, holder: Object | Scope, key: object, value: Value, node: Node) -> None:
        return None

    def wrote(self, m: Machine, holder: Object | Scope, key: object, value: Value, node: Node) -> None:
        return None

    def called(self, m: Machine, callee: Value, node: Node) -> None:
        return None


@dataclass
class Knowledge:
    """All that the interpreter is told of libraries, and of which calls to follow."""

    # Functions, and classes that can be subclassed.
    callables: Registry[Handler | Behaviour] = field(default_factory=Registry)
    # The class that every network derives from.
    network_base: str = ""
    # Variables, such as `sys.platform`.
    values: dict[str, Callable[[Machine, Node | None], Value]] = field(default_factory=dict)
    # Names that only some platforms have.
    exists_on: dict[str, Callable[[Platform], Guard]] = field(default_factory=dict)
    # Modules that only some platforms have.
    imports_on: dict[str, Callable[[Platform], Guard]] = field(default_factory=dict)
    # What a value does when nothing is known of it.
    unknown: Behaviour = field(default_factory=Behaviour)
    observer: Observer = field(default_factory=Observer)
    # Whether a call into the project is worth parsing and running.
    should_follow: Callable[[Machine, Function, Arguments], bool] = lambda m, function, arguments: True
    # Whether a call into an installed package, given by its dotted name, is read now or put off.
    should_read: Callable[[Machine, str], bool] = lambda m, name: False
    # Whether a function leads to a sink, so that it has no allowance to keep to.
    is_a_goal: Callable[[Machine, Function], bool] = lambda m, function: True
    # Whether an instance's constructor must run now, and not when first needed.
    should_construct: Callable[[Machine, Object, Arguments], bool] = lambda m, target, arguments: True
    # Defaults that a function's decorators give its parameters.
    declared_options: list[Callable[[Machine, Function], dict[str, Value]]] = field(default_factory=list)
    # A call of a library function that no handler understood.
    unmodelled: Handler = lambda m, name, arguments: None
    # Library calls whose results are not modelled, but always pickle.
    gives_data: Registry[bool] = field(default_factory=Registry)
    # Decorators and bases that make a class's annotated names its fields.
    records: Registry[bool] = field(default_factory=Registry)
    # Classes of dicts, each with whether its keys are attributes too.
    dicts: Registry[bool] = field(default_factory=Registry)
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    # What a lower layer needs of a higher one.
    parts: Slots = field(default_factory=Slots)

    def has_table(self, name: str) -> bool:
        """Whether a dotted name is modelled, so that its source is not read."""
        tables = (self.callables, self.gives_data, self.records, self.dicts)
        return name in self.values or any(table.get(name) is not None for table in tables)

    def function(self, handler: Handler, *names: str, topic: Topic = Topic.NONE) -> None:
        self.callables.add(handler, names)
        self.about(topic, *names)

    def kind(self, behaviour: Behaviour, *names: str) -> None:
        self.callables.add(behaviour, names)
        self.about(behaviour.topic, *names)

    def about(self, topic: Topic, *names: str) -> None:
        """Tells the index of dotted names, methods (`.name()`), or attributes and keywords (`.name`)."""
        vocabulary = self.vocabulary
        vocabulary.names.add(topic, [name for name in names if not name.startswith(".")])
        for name in (name for name in names if name.startswith(".")):
            (vocabulary.methods if name.endswith("()") else vocabulary.members)[name.strip(".()")] = topic


def each(prefix: str, names: str) -> list[str]:
    """`each("os.", "a b")` is `["os.a", "os.b"]`."""
    return [prefix + name for name in names.split()]
