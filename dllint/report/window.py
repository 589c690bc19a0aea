"""The stretch of a source line that fits the terminal."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import accumulate

from dllint.report.text import display_width, printable

ELLIPSIS = "..."


def visible(source: str) -> str:
    return printable(source.replace("\t", "    "))


@dataclass(frozen=True)
class Window:
    """`line[left:right]`, with an ellipsis at each end that is cut."""

    line: str
    left: int
    right: int

    @property
    def text(self) -> str:
        return self._up_to(self.right) + (ELLIPSIS if self.right < len(self.line) else "")

    def column(self, index: int) -> int:
        """Where that character of the line is printed."""
        return display_width(self._up_to(min(index, self.right)))

    def _up_to(self, index: int) -> str:
        return (ELLIPSIS if self.left > 0 else "") + visible(self.line[self.left : index])


def window(line: str, start: int, end: int, room: int) -> Window:
    """Cuts a line to `room` columns that show `line[start:end]`, or as much of its beginning as fits."""
    if len(line) <= room and display_width(visible(line)) <= room:
        return Window(line, 0, len(line))
    # Nothing further off can be shown, and the line may be huge.
    base = max(0, start - room)
    near = line[base : start + room + 1]
    columns = [0, *accumulate(display_width(visible(character)) for character in near)]
    inner = room - 2 * len(ELLIPSIS)
    span_start, span_end = (columns[min(index - base, len(near))] for index in (start, max(start + 1, end)))
    # Far enough for the span to end in sight. If it is too long for that, what leads up to it tells more.
    skipped = span_end - inner if span_end - span_start <= inner else span_start - inner // 2
    indent = len(line) - len(line.lstrip())
    left = min(start, max(base + bisect_left(columns, skipped), indent))
    left = 0 if base == 0 and columns[left] <= len(ELLIPSIS) else left
    edge = columns[left - base] + room - (len(ELLIPSIS) if left > 0 else 0)
    if base + len(near) == len(line) and columns[-1] <= edge:
        return Window(line, left, len(line))
    return Window(line, left, max(start + 1, base + bisect_right(columns, edge - len(ELLIPSIS)) - 1))
