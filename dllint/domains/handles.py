"""Something that is open in one process, and cannot be sent to another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from dllint.domains.facts import Use, WorkerRun
from dllint.flow.core.guards import ALWAYS, Guard
from dllint.flow.core.knowledge import Behaviour, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.platforms import Platform
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, TRUE, Arguments, Const, Elements, Object, Value
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

_READS = {"read", "readline", "readlines", "readinto", "seek", "open", "extractfile", "extract", "get"}
_DATA_CLASSES = each("", "str bytes list tuple dict int Path PurePath PathLike ndarray Tensor DataFrame")


@dataclass(eq=False)
class Handle(Behaviour):
    topic = Topic.UNPICKLABLE
    description: str
    # Forked processes that read it move one shared file offset.
    shares_offset: bool = False
    # Methods whose results are handles too.
    children: dict[str, Handle] = field(default_factory=dict)
    # Attributes that are handles too, and the handle that iterating gives.
    parts: dict[str, Handle] = field(default_factory=dict)
    yields: Handle | None = None
    picklable_once_closed: bool = False
    # Where pickling fails, if not everywhere that workers are spawned.
    only_on: Callable[[Platform], Guard] | None = None
    # The last words of the classes that it is an instance of, where they are known.
    classes: tuple[str, ...] = ()
    is_tracked = True

    def open(self, m: Machine, type_name: str, node: Node) -> Object:
        made = m.new(Object(), self, node)
        made.type_name = type_name
        return made

    def opened(self, m: Machine, name: str, arguments: Arguments) -> Object:
        """The handler of a call that makes such a handle."""
        made = self.open(m, name, arguments.node)
        made.memo[PATH] = arguments.get(0, "file") or NONE
        given = (value for argument in arguments.values() for value in m.possible_values(argument))
        made.memo[_IS_WRAPPER] = any(map(_is_open, given))
        return made

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        return None

    def is_instance(self, target: Object, class_name: str) -> bool | None:
        return class_name in self.classes if self.classes or class_name in _DATA_CLASSES else None

    def _note_read(self, m: Machine, target: Object, node: Node) -> None:
        if self.shares_offset and isinstance(m.process, WorkerRun) and target.process is not m.process:
            still_open = m.guard & ~m.when(
                target.state.get(IS_CLOSED, Const(False)), lambda closed: closed is TRUE
            )
            m.process.reads.append(Use(target, node, still_open, self.description))

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name == "close":
            self.exit(m, target)
        elif name in _READS:
            self._note_read(m, target, arguments.node)
        if name == "read" and PATH in target.memo:
            return contents_of(m, target.memo[PATH], arguments.node)
        child = self.children.get(name)
        return child.open(m, target.type_name, arguments.node) if child else None

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        self._note_read(m, target, node)
        return None

    def iterate(self, m: Machine, target: Object, node: Node) -> Elements | None:
        self._note_read(m, target, node)
        if self.yields is None:
            return None
        return Elements([(ALWAYS, self.yields.open(m, target.type_name, node))])

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        return self.parts[name].open(m, target.type_name, node) if name in self.parts else None

    def exit(self, m: Machine, target: Object) -> None:
        m.write(target.state, IS_CLOSED, TRUE, target.born, Const(False))


# On an object that is a handle besides being of its own kind.
HANDLE = Slot[Handle](is_distinctive=True)
# The handle was opened on another, or on a generator.
_IS_WRAPPER = Slot[bool]()
IS_CLOSED = Slot[Value]()
# The path of an open file, also kept on all that was read from it.
PATH = Slot[Value]()


def _is_open(value: Value) -> bool:
    if not isinstance(value, Object):
        return False
    return isinstance(value.memo.get(HANDLE, value.behaviour), Handle) or value.type_name == "generator"


def wrapping_of(value: Value) -> dict[str, str]:
    """The detail of a finding which tells a fix that its handle was opened on another."""
    return {"wraps": "a handle"} if isinstance(value, Object) and value.memo.get(_IS_WRAPPER) else {}


def contents_of(m: Machine, path: Value, node: Node) -> Value:
    text = m.unknown(node)
    text.memo[PATH] = path
    return text
