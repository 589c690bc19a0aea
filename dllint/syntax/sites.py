"""Places in code as plain data, which outlast edits elsewhere in their file."""

from __future__ import annotations

from typing import NamedTuple

from dllint.syntax.outline import Definition
from dllint.syntax.tree import Node

# Positions that are no node's index: the line at fault in a definition that does not parse, and its start.
UNPARSED, START = -1, -2


class Site(NamedTuple):
    """A node's file, the address of its definition, and its index there."""

    path: str
    address: str
    position: int


def site_of(place: Node | Definition, position: int = START) -> Site:
    """`position` is for a definition, since a node has its own."""
    if isinstance(place, Definition):
        return Site(place.document.path, place.address, position)
    return Site(place.definition.document.path, place.definition.address, place.index)
