"""A finding's notes, of which some are the rows of a table with two columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from dllint.report.text import aligned, display_width, printable_lines, wrapped

_DIVIDER = "  |  "
_HANGING = "  "


def note_lines(notes: Sequence[str], room: int | None) -> Iterator[str]:
    lines = [line for note in notes for line in printable_lines(note)]
    for is_table, rows in groupby(lines, lambda line: _DIVIDER in line):
        if room is None:
            yield from rows
        elif is_table:
            yield from _table(list(rows), room)
        else:
            yield from (part for row in rows for part in wrapped(row, room, room))


def _table(rows: Sequence[str], room: int) -> list[str]:
    """Fits a table to the room. Each cell is wrapped within its column, so that the two stay side by side."""
    if max(map(display_width, rows)) <= room:
        return list(rows)
    pairs = [[cell.strip() for cell in row.split(_DIVIDER, 1)] for row in rows]
    left, right = (max(map(display_width, column)) for column in zip(*pairs, strict=True))
    room -= len(_DIVIDER)
    left = min(left, max(room // 2, room - right))
    cells = [
        cut
        for first, second in pairs
        for cut in zip_longest(_cell(first, left), _cell(second, room - left), fillvalue="")
    ]
    return [_DIVIDER.join(row).rstrip() for row in aligned(cells)]


def _cell(text: str, room: int) -> list[str]:
    first, *rest = wrapped(text, room, room - len(_HANGING))
    return [first, *(_HANGING + line for line in rest)]
