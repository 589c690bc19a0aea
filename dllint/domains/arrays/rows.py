"""Whether the rows of a table have been through a scaler, where they were followed from their source."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.syntax.tree import Node, walk


@dataclass(eq=False)
class Rows:
    """The origin of an array's values, shared by all that is cut, copied or converted from it."""

    # The call that reads, draws or scales the rows.
    node: Node
    is_scaled: bool = False
    # The rows began as random numbers, which may be no data but a dummy input.
    is_drawn: bool = False
    # What the scaler was given.
    source: Rows | None = None
    # Some rows may have been changed in place.
    is_lost: bool = False


def is_being_drawn(rows: Rows | None, expression: Node) -> bool:
    """In `rand(8, 3) * 90`, the arithmetic is part of the source. Any later may be scaling by hand."""
    return rows is not None and rows.is_drawn and not rows.is_scaled and rows.node in walk([expression])


def lose(rows: Rows | None) -> None:
    if rows is not None:
        rows.is_lost = True
