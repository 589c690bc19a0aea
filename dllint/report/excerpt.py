"""Lines of source with their spans underlined and labelled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dllint.finding import Location
from dllint.report.style import Style
from dllint.report.text import display_width, printable
from dllint.report.window import ELLIPSIS, window

_MAX_SPAN_LINES = 3


@dataclass(frozen=True)
class Label:
    location: Location
    text: str
    look: str = "frame"
    primary: bool = False

    @property
    def lines(self) -> range:
        """The numbers of the lines to show. A secondary span is shown by its first line alone."""
        span = self.location
        last = span.end_line - (span.end_column == 1) if self.primary else span.line
        return range(span.line, max(span.line, min(last, span.line + _MAX_SPAN_LINES - 1)) + 1)


def excerpt(source: Sequence[str], labels: Sequence[Label], gutter: int, style: Style) -> Iterator[str]:
    """Yields the labelled lines of `source`, which is the one script or cell that has all the labels."""
    previous = None
    for number in _shown_lines(source, labels):
        if previous is not None and number > previous + 1:
            yield style.paint(ELLIPSIS, "frame")
        previous = number
        here = [label for label in labels if number in label.lines]
        yield from _annotated(source[number - 1].rstrip(), number, here, gutter, style)


def _shown_lines(source: Sequence[str], labels: Sequence[Label]) -> list[int]:
    numbers = {number for label in labels for number in label.lines if 0 < number <= len(source)}
    for label in labels:
        above = label.location.line - 1
        if label.primary and 0 < above < len(source) and source[above - 1].strip():
            numbers.add(above)
    # A gap of one line takes as much room as the mark for a gap.
    numbers |= {number + 1 for number in numbers if number + 2 in numbers}
    return sorted(numbers)


def _annotated(line: str, number: int, labels: Sequence[Label], gutter: int, style: Style) -> Iterator[str]:
    spans = sorted(((*_span(label, line, number), label) for label in labels), key=lambda span: span[:2])
    margin = style.paint(" " * gutter + " |", "frame")
    room = style.room_for_code(gutter + 3)
    # A line that does not fit is shown once for each stretch of it that has a label.
    while True:
        shown = window(line, *(spans[0][:2] if spans else (0, 0)), room)
        yield f"{style.paint(f'{number:>{gutter}} |', 'frame')} {shown.text}".rstrip()
        later = [span for span in spans[1:] if shown.right < len(line) and span[0] >= shown.right]
        for start, end, label in sorted(
            spans[: len(spans) - len(later)], key=lambda span: not span[2].primary
        ):
            if start < end or len(label.lines) == 1:
                column = shown.column(start)
                marks = ("^" if label.primary else "-") * max(1, shown.column(end) - column)
                words = printable(label.text) if number == label.lines[-1] else ""
                for indent, text in _labelled(column, marks, words, gutter + 3, style):
                    yield f"{margin} {' ' * indent}{style.paint(text, label.look)}"
        spans = later
        if not spans:
            return


def _labelled(column: int, marks: str, words: str, margin: int, style: Style) -> list[tuple[int, str]]:
    """Rows with their indents. The words go after the marks, or else before them, or else below."""
    room, width = style.room(margin), display_width(words)
    if not words or room is None or column + len(marks) + 1 + width <= room:
        return [(column, f"{marks} {words}".rstrip())]
    if width < column:
        return [(column - width - 1, f"{words} {marks}")]
    indent = max(0, min(column, room - width))
    return [(column, marks), *((indent, line) for line in style.wrap(words, margin + indent))]


def _span(label: Label, line: str, number: int) -> tuple[int, int]:
    location = label.location
    start = location.column - 1 if number == location.line else len(line) - len(line.lstrip())
    end = location.end_column - 1 if number == location.end_line else len(line)
    return min(start, len(line)), end
