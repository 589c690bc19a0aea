"""The small tree that LibCST's is lowered to: meaning without layout, a tenth of the memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from dllint.syntax.outline import Definition


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """A node is identified by its definition and its index there, which also give its position."""

    definition: Definition = field(init=False)
    index: int = field(init=False)


@dataclass(slots=True, eq=False, repr=False)
class Name(Node):
    id: str


@dataclass(slots=True, eq=False, repr=False)
class Constant(Node):
    value: object


@dataclass(slots=True, eq=False, repr=False)
class Template(Node):
    parts: list[Node]


@dataclass(slots=True, eq=False, repr=False)
class Attribute(Node):
    value: Node
    name: str


@dataclass(slots=True, eq=False, repr=False)
class Subscript(Node):
    value: Node
    key: Node


@dataclass(slots=True, eq=False, repr=False)
class Slice(Node):
    parts: tuple[Node | None, Node | None, Node | None]


@dataclass(slots=True, eq=False, repr=False)
class Argument:
    value: Node
    keyword: Name | None
    star: str


@dataclass(slots=True, eq=False, repr=False)
class Call(Node):
    function: Node
    arguments: list[Argument]


@dataclass(slots=True, eq=False, repr=False)
class Display(Node):
    kind: str
    items: list[Node]


@dataclass(slots=True, eq=False, repr=False)
class Starred(Node):
    value: Node


@dataclass(slots=True, eq=False, repr=False)
class DictDisplay(Node):
    # No key means `**value`.
    pairs: list[tuple[Node | None, Node]]


@dataclass(slots=True, eq=False, repr=False)
class Clause:
    target: Node
    source: Node
    conditions: list[Node]


@dataclass(slots=True, eq=False, repr=False)
class Comprehension(Node):
    kind: str
    key: Node | None
    element: Node
    clauses: list[Clause]


@dataclass(slots=True, eq=False, repr=False)
class Binary(Node):
    operator: str
    left: Node
    right: Node


@dataclass(slots=True, eq=False, repr=False)
class Unary(Node):
    operator: str
    value: Node


@dataclass(slots=True, eq=False, repr=False)
class Logical(Node):
    operator: str
    left: Node
    right: Node


@dataclass(slots=True, eq=False, repr=False)
class Compare(Node):
    left: Node
    links: list[tuple[str, Node]]


@dataclass(slots=True, eq=False, repr=False)
class Conditional(Node):
    test: Node
    body: Node
    otherwise: Node


@dataclass(slots=True, eq=False, repr=False)
class Walrus(Node):
    target: Node
    value: Node


@dataclass(slots=True, eq=False, repr=False)
class Yield(Node):
    value: Node | None
    delegates: bool


@dataclass(slots=True, eq=False, repr=False)
class Opaque(Node):
    """An expression whose value the analysis does not model."""


@dataclass(slots=True, eq=False, repr=False)
class Parameter:
    name: Name
    kind: Literal["plain", "keyword", "*", "**"]
    default: Node | None
    annotation: Node | None


@dataclass(slots=True, eq=False, repr=False)
class FunctionDef(Node):
    """A `def`, or a lambda, which has no name."""

    name: Name | None
    parameters: list[Parameter]
    body: list[Node]
    decorators: list[Node]
    is_generator: bool
    # Every name, attribute and keyword in the body; and the last two alone.
    words: frozenset[str]
    members: frozenset[str]


@dataclass(slots=True, eq=False, repr=False)
class ClassDef(Node):
    name: Name
    bases: list[Node]
    keywords: list[Argument]
    body: list[Node]
    decorators: list[Node]


@dataclass(slots=True, eq=False, repr=False)
class Assign(Node):
    targets: list[Node]
    value: Node | None
    annotation: Node | None = None


@dataclass(slots=True, eq=False, repr=False)
class AugmentedAssign(Node):
    target: Node
    operator: str
    value: Node


@dataclass(slots=True, eq=False, repr=False)
class Evaluate(Node):
    value: Node


@dataclass(slots=True, eq=False, repr=False)
class Return(Node):
    value: Node | None


@dataclass(slots=True, eq=False, repr=False)
class Jump(Node):
    kind: Literal["raise", "break", "continue"]


@dataclass(slots=True, eq=False, repr=False)
class Assert(Node):
    test: Node


@dataclass(slots=True, eq=False, repr=False)
class Delete(Node):
    target: Node


@dataclass(slots=True, eq=False, repr=False)
class Declare(Node):
    names: list[str]
    is_global: bool


@dataclass(frozen=True, slots=True)
class Binding:
    """One name that an import binds. `import a.b` is name "a", module "a", with `loads` "a.b"."""

    name: str
    module: str
    member: str | None
    level: int = 0
    loads: str = ""

    @property
    def dotted(self) -> str:
        """The dotted name of what it binds. That of a relative import starts with its dots."""
        return "." * self.level + ".".join(filter(None, (self.module, self.member)))


def module_binding(dotted: str, alias: str | None) -> Binding:
    top = dotted.partition(".")[0]
    return Binding(alias, dotted, None) if alias else Binding(top, top, None, loads=dotted)


@dataclass(slots=True, eq=False, repr=False)
class Import(Node):
    bindings: list[Binding]


@dataclass(slots=True, eq=False, repr=False)
class If(Node):
    test: Node
    body: list[Node]
    otherwise: list[Node]


@dataclass(slots=True, eq=False, repr=False)
class Loop(Node):
    """A `for`; or a `while`, which has no target and whose source is its test."""

    target: Node | None
    source: Node
    body: list[Node]
    otherwise: list[Node]
    assigned: tuple[str, ...]


@dataclass(slots=True, eq=False, repr=False)
class Try(Node):
    body: list[Node]
    handlers: list[tuple[str | None, list[Node]]]
    final: list[Node]
    # For each handler, the plain names among the classes that it catches.
    caught: list[tuple[str, ...]]


@dataclass(slots=True, eq=False, repr=False)
class With(Node):
    items: list[tuple[Node, Node | None]]
    body: list[Node]


def parts_of(node: object) -> Iterator[object]:
    assert is_dataclass(node)
    return (getattr(node, part.name) for part in fields(node) if part.init)


def children(parts: Iterable[object]) -> Iterator[Node]:
    """The outermost nodes among these parts."""
    for part in parts:
        if isinstance(part, Node):
            yield part
        elif isinstance(part, list | tuple):
            yield from children(part)
        elif is_dataclass(part):
            yield from children(parts_of(part))


def walk(nodes: Iterable[object]) -> Iterator[Node]:
    """Every node among these nodes and below them."""
    for node in children(nodes):
        yield node
        yield from walk(parts_of(node))


def spelling(node: Node | None) -> str:
    """A short form of an expression, for messages."""
    match node:
        case Name():
            return node.id
        case Constant():
            return repr(node.value)
        case Attribute():
            return f"{spelling(node.value)}.{node.name}"
        case Subscript():
            return f"{spelling(node.value)}[{spelling(node.key)}]"
        case Call():
            return f"{spelling(node.function)}({'...' if node.arguments else ''})"
        case FunctionDef():
            return node.name.id if node.name else "lambda"
        case ClassDef():
            return node.name.id
    return "..."


def last_word(node: Node | None) -> str:
    """What an expression is called: `c` for `a.b.c`, `a["c"]` and `a.c()`."""
    match node:
        case Name():
            return node.id
        case Attribute():
            return node.name
        case Subscript(key=Constant(value=str() as key)):
            return key
        case Subscript():
            return last_word(node.value)
        case Call():
            return last_word(node.function)
    return ""
