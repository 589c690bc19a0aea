"""Lines of source with their spans underlined and labelled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dllint.finding import Location
from dllint.report.style import Style
from dllint.report.text import display_width, printable

_MAX_SPAN_LINES = 6
_MAX_LINE_LENGTH = 160
_ELLIPSIS = "..."


@dataclass(frozen=True)
class Label:
    location: Location
    text: str
    look: str = "frame"
    primary: bool = False

    @property
    def lines(self) -> range:
        """A secondary span is shown by its first line alone."""
        span = self.location
        last = span.end_line - (span.end_column == 1) if self.primary else span.line
        return range(span.line, max(span.line, min(last, span.line + _MAX_SPAN_LINES - 1)) + 1)


def visible(source: str) -> str:
    return printable(source.replace("\t", "    "))


def excerpt(source: Sequence[str], labels: Sequence[Label], gutter: int, style: Style) -> Iterator[str]:
    """All labels are in `source`, which is one script or cell."""
    previous = None
    for number in _shown_lines(source, labels):
        if previous is not None and number > previous + 1:
            yield style.paint(_ELLIPSIS, "frame")
        previous = number
        here = [label for label in labels if number in label.lines]
        yield from _annotated(source[number - 1], number, here, gutter, style)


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
    # A very long line is shown once for each stretch of it that has a label.
    while True:
        first = spans[0][0] if spans else 0
        left = max(0, first - _MAX_LINE_LENGTH // 4) if len(line) > _MAX_LINE_LENGTH else 0
        right = left + _MAX_LINE_LENGTH
        lead = _ELLIPSIS if left else ""
        text = lead + visible(line[left:right]) + (_ELLIPSIS if right < len(line) else "")
        yield f"{style.paint(f'{number:>{gutter}} |', 'frame')} {text}".rstrip()
        for start, end, label in sorted(spans, key=lambda span: not span[2].primary):
            if start < right and (start < end or len(label.lines) == 1):
                indent = display_width(lead + visible(line[left:start]))
                length = max(1, display_width(visible(line[start : min(end, right)])))
                marks = ("^" if label.primary else "-") * length
                words = printable(label.text) if number == label.lines[-1] else ""
                yield f"{margin} {' ' * indent}{style.paint(f'{marks} {words}'.rstrip(), label.look)}"
        spans = [span for span in spans if span[0] >= right]
        if not spans:
            return


def _span(label: Label, line: str, number: int) -> tuple[int, int]:
    location = label.location
    start = location.column - 1 if number == location.line else len(line) - len(line.lstrip())
    end = location.end_column - 1 if number == location.end_line else len(line.rstrip())
    return min(start, len(line)), end
