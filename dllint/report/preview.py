"""A fix as the lines that it removes and adds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, groupby

from dllint.finding import Edit, Fix, Location
from dllint.report.excerpt import visible
from dllint.report.model import Report
from dllint.report.text import place

_MAX_LINES = 16
_MAX_LINE_LENGTH = 160


def preview(fix: Fix, shown: Location, gutter: int, report: Report) -> list[str]:
    """`shown` is where the reader takes the lines to be, unless told otherwise."""
    paint = report.style.paint
    rows: list[str] = []
    edits = sorted(fix.edits, key=lambda edit: edit.location.order)
    for unit, group in groupby(edits, lambda edit: (edit.location.path, edit.location.cell)):
        together = list(group)
        if rows or unit != (shown.path, shown.cell):
            rows.append(f"{' ' * gutter}{paint(':::', 'frame')} {place(together[0].location)}")
        for index, hunk in enumerate(_hunks(report.sources.lines(*unit), together)):
            rows += [paint("...", "frame")] if index else []
            for number, sign, line in hunk:
                text = visible(line[:_MAX_LINE_LENGTH]) + "..." * (len(line) > _MAX_LINE_LENGTH)
                change = paint(f"{sign} {text}".rstrip(), "added" if sign == "+" else "removed")
                rows.append(f"{paint(f'{number:>{gutter}}', 'frame')} {change}")
    if len(rows) > _MAX_LINES and not report.verbose:
        rows[_MAX_LINES - 1 :] = [f"{paint('...', 'frame')} `--diff` shows the rest"]
    return rows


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
