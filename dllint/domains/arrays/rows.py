"""Whether the rows of a table have been through a scaler, where they were followed from their source."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.syntax.tree import Node, walk


@dataclass(eq=False)
class Rows:
    """All that is cut, copied or converted from one array shares this, as it may share its memory."""

    # The call that reads, draws or scales them.
    node: Node
    is_scaled: bool = False
    # They began as random numbers, which may be no data but a dummy input.
    is_drawn: bool = False
    # What the scaler was given.
    source: Rows | None = None
    # Some of them may have been changed in place.
    is_lost: bool = False


def is_being_drawn(rows: Rows | None, expression: Node) -> bool:
    """In `rand(8, 3) * 90`, the arithmetic is part of the source. Any later may be scaling by hand."""
    return rows is not None and rows.is_drawn and not rows.is_scaled and rows.node in walk([expression])


def lose(rows: Rows | None) -> None:
    if rows is not None:
        rows.is_lost = True
