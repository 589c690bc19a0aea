"""A fix as the lines that it removes and adds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, groupby, takewhile
from operator import eq

from dllint.finding import Edit, Fix, Location
from dllint.report.model import Report
from dllint.report.text import counted, place
from dllint.report.window import ELLIPSIS, window

_MAX_ROWS = 8


def preview(fix: Fix, shown: Location, gutter: int, report: Report) -> list[str]:
    """The rows that show a fix. An edit in another file or cell than that of `shown` gets a heading."""
    paint = report.style.paint
    room = report.style.room_for_code(gutter + 3)
    rows: list[str] = []
    changed = 0
    edits = sorted(fix.edits, key=lambda edit: edit.location.order)
    for unit, group in groupby(edits, lambda edit: (edit.location.path, edit.location.cell)):
        together = list(group)
        if rows or unit != (shown.path, shown.cell):
            rows.append(f"{' ' * gutter}{paint(':::', 'frame')} {place(together[0].location)}")
        for index, hunk in enumerate(_hunks(report.sources.lines(*unit), together)):
            if index:
                rows.append(paint(ELLIPSIS, "frame"))
            changed += len(hunk)
            for number, sign, line in hunk:
                start = _first_change(line, [other for _, its_sign, other in hunk if its_sign != sign])
                text = window(line, start, start + room // 2, room - max(0, len(str(number)) - gutter)).text
                change = paint(f"{sign} {text}".rstrip(), "added" if sign == "+" else "removed")
                rows.append(f"{paint(f'{number:>{gutter}}', 'frame')} {change}")
    # A part of a fix would mislead, so a long one is left out as a whole.
    if len(rows) > _MAX_ROWS and not report.verbose:
        return [f"{paint(ELLIPSIS, 'frame')} `--diff` shows its {counted(changed, 'line')}"]
    return rows


def _first_change(line: str, others: Sequence[str]) -> int:
    """The column where a line parts from the likest of the others, which must stay in sight."""
    return max((sum(takewhile(bool, map(eq, line, other))) for other in others), default=0)


def _hunks(before: Sequence[str], edits: Sequence[Edit]) -> Iterator[list[tuple[int, str, str]]]:
    if not before:
        return
    after = _edited(before, edits).split("\n")
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            removed = [(index + 1, "-", before[index]) for index in range(old_start, old_end)]
            yield removed + [(index + 1, "+", after[index]) for index in range(new_start, new_end)]


def _edited(lines: Sequence[str], edits: Sequence[Edit]) -> str:
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    text = "\n".join(lines)
    for edit in reversed(edits):
        span = edit.location
        start = starts[min(span.line - 1, len(lines))] + span.column - 1
        end = starts[min(span.end_line - 1, len(lines))] + span.end_column - 1
        text = text[:start] + edit.text.replace("\r\n", "\n") + text[end:]
    return text
