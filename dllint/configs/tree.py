"""The tree of a config, and how two are merged."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from dllint.source.document import Document
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Node

# The way from the top of a tree: keys of mappings, and indices of lists.
Keys = tuple[Hashable, ...]
# OmegaConf's mark for a value that something else must give.
MANDATORY = "???"
# The most digits of a number. Python refuses to print a very long one.
MAX_DIGITS = 400


class WholeFile(Definition):
    """A config is one definition, so that a place in it can stand wherever one in code can."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.start = self.head = self.end = 0
        self.address = ""
        self.parent, self.kind, self.name, self.parsed = None, "statement", "", None


@dataclass(slots=True, eq=False, repr=False)
class Written(Node):
    """An entry of a config file."""

    keys: Keys
    # Lines and columns from 1, with an exclusive end. None where it is worked out only when needed.
    span: tuple[int, int, int, int] | None


@dataclass(frozen=True, eq=False)
class Leaf:
    """A constant; or, where code made the tree, any of its values."""

    value: object
    at: Node


@dataclass(frozen=True, eq=False)
class Row:
    items: tuple[Tree, ...]
    at: Node


@dataclass(frozen=True, eq=False)
class Branch:
    entries: dict[Hashable, Tree]
    at: Node
    # What stands for the keys that it is not known to have, if there may be any.
    rest: Leaf | Unread | None = field(default=None)


@dataclass(frozen=True, eq=False)
class Unread:
    # A clause, such as "it has the tag `!include`".
    reason: str
    at: Node
    # The unread part is sure to be numbers, text and containers of those.
    is_data: bool = False
    # The resolver of OmegaConf that must be run to read it.
    resolver: str = ""


Tree = Leaf | Row | Branch | Unread


def child(tree: Tree, key: Hashable) -> Tree | None:
    if isinstance(tree, Row):
        return tree.items[key] if isinstance(key, int) and 0 <= key < len(tree.items) else None
    return tree.entries.get(key) if isinstance(tree, Branch) else None


def parts_of(tree: Tree) -> Iterable[tuple[Hashable, Tree]]:
    if isinstance(tree, Row):
        return enumerate(tree.items)
    return tree.entries.items() if isinstance(tree, Branch) else ()


def literal(tree: Tree | None) -> object:
    return tree.value if isinstance(tree, Leaf) else None


def without(branch: Branch, *keys: Hashable) -> Branch:
    return Branch(
        {key: tree for key, tree in branch.entries.items() if key not in keys}, branch.at, branch.rest
    )


def placed(tree: Tree, keys: Keys) -> Tree:
    """A tree that has this one under these keys."""
    for key in reversed(keys):
        tree = Branch({key: tree}, tree.at)
    return tree


def merged(base: Tree, over: Tree) -> Tree:
    """Merges two trees.

    Mappings are merged key by key, unless `over` has `_delete_`; anything else replaces.
    """
    if literal(over) == MANDATORY:
        return base
    if isinstance(base, Unread) and isinstance(over, Branch):
        return Branch(over.entries, over.at, base)
    if not (isinstance(base, Branch) and isinstance(over, Branch)):
        return over
    if literal(over.entries.get("_delete_")) is True:
        return without(over, "_delete_")
    entries = dict(base.entries)
    for key, tree in over.entries.items():
        entries[key] = merged(entries[key], tree) if key in entries else tree
    return Branch(entries, base.at, over.rest or base.rest)


def leaves(tree: Tree, keys: Keys = ()) -> Iterator[tuple[Keys, Leaf]]:
    if isinstance(tree, Leaf):
        yield keys, tree
    for key, part in parts_of(tree):
        yield from leaves(part, (*keys, key))


def dotted(keys: Keys) -> str:
    return ".".join(map(str, keys))
