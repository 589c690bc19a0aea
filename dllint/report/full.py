"""The default format: each finding with its source, its trail and its remedy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dllint.finding import Finding, Related
from dllint.report.excerpt import Label, excerpt
from dllint.report.grouping import Group, grouped
from dllint.report.model import Report
from dllint.report.notes import note_lines
from dllint.report.preview import preview
from dllint.report.style import VERDICT_LOOKS, Style
from dllint.report.text import (
    aligned,
    counted,
    display_width,
    place,
    printable,
    printable_lines,
    verdict_label,
)
from dllint.report.trail import brief_trail
from dllint.report.window import window

_MIN_QUOTE_WIDTH = 20
_MAX_QUOTE_WIDTH = 60


def render(report: Report) -> str:
    groups = map(Group, report.findings) if report.verbose else grouped(report.findings, report.sources)
    return "".join("\n".join(_block(group, report)) + "\n\n" for group in groups)


def _block(group: Group, report: Report) -> Iterator[str]:
    finding = group.first
    trail = finding.related if report.verbose else brief_trail(finding)
    labels = _labels(finding, trail)
    gutter = len(str(max(label.lines[-1] for label in labels)))
    yield from _heading(finding, gutter, report)
    yield from _excerpts(labels, gutter, report)
    if hidden := [item for item in finding.related if item not in trail]:
        yield from _remark("note", [_left_out(hidden)], "bold", gutter, report.style)
    yield from _remarks(finding, gutter, report)
    if group.others:
        yield from _other_places(group, gutter, report)


def _left_out(hidden: Sequence[Related]) -> str:
    loaders = sum(item.tag == "loader" for item in hidden)
    among = f", with {counted(loaders, 'more loader')}" if loaders else ""
    return f"`--verbose` shows {counted(len(hidden), 'more step')}{among}"


def _labels(finding: Finding, trail: Sequence[Related]) -> list[Label]:
    own = [item.message for item in trail if item.location == finding.location]
    labels = [Label(finding.location, "; ".join(dict.fromkeys(own)), finding.severity, primary=True)]
    labels += [Label(item.location, item.message) for item in trail if item.location != finding.location]
    return list(dict.fromkeys(labels))


def _fix_mark(finding: Finding, report: Report) -> str:
    return " [*]" if report.is_fixable(finding) else ""


def _heading(finding: Finding, gutter: int, report: Report) -> Iterator[str]:
    style = report.style
    tag = f"{finding.severity}[{finding.code}]"
    fixable = _fix_mark(finding, report)
    indent = len(tag + fixable) + 2
    hanging = style.hanging(indent, gutter + 3)
    first, *rest = style.wrap(printable(finding.message), indent, hanging)
    yield (
        style.paint(tag, finding.severity)
        + style.paint(fixable, "hint")
        + style.paint(f": {first}".rstrip(), "bold")
    )
    yield from (" " * hanging + style.paint(line, "bold") for line in rest)


def _excerpts(labels: Sequence[Label], gutter: int, report: Report) -> Iterator[str]:
    """Yields an excerpt for each file or cell, in the order in which the trail enters them."""
    groups: dict[tuple[str, int | None], list[Label]] = {}
    for label in labels:
        groups.setdefault((label.location.path, label.location.cell), []).append(label)
    paint = report.style.paint
    rule = paint(" " * gutter + " |", "frame")
    for unit, group in groups.items():
        source = report.sources.lines(*unit)
        if all(label.location.line <= len(source) for label in group):
            yield _pointer(group[0], gutter, report.style)
            yield rule
            yield from excerpt(source, group, gutter, report.style)
            yield rule
        else:
            for label in group:
                yield f"{_pointer(label, gutter, report.style)} {printable(label.text)}".rstrip()


def _pointer(label: Label, gutter: int, style: Style) -> str:
    return f"{' ' * gutter}{style.paint('-->' if label.primary else ':::', 'frame')} {place(label.location)}"


def _remarks(finding: Finding, gutter: int, report: Report) -> Iterator[str]:
    style = report.style
    if finding.notes:
        indent = _indent("note", gutter)
        lines = list(note_lines(finding.notes, style.room(indent)))
        yield from _titled("note", lines, "bold", gutter, indent, style)
    if finding.help:
        yield from _remark("help", printable_lines(finding.help), "hint", gutter, style)
    if verdict := finding.verdict:
        look = VERDICT_LOOKS[verdict.status]
        yield from _remark(verdict_label(verdict), printable_lines(verdict.detail), look, gutter, style)
    if fix := finding.fix:
        yield from _remark(
            "fix" if fix.safe else "unsafe fix", [printable(fix.message)], "hint", gutter, style
        )
        if report.is_fixable(finding):
            yield from preview(fix, finding.location, gutter, report)
    elif finding.fix_withheld:
        yield from _remark("no fix", [printable(finding.fix_withheld)], "bold", gutter, style)


def _other_places(group: Group, gutter: int, report: Report) -> Iterator[str]:
    """Yields a row for each other finding of a group, with its source where there is room."""
    style = report.style
    what = "this cause" if group.has_one_cause else "this fault"
    title = f"{counted(len(group.others), 'more finding')} with {what}, which `--verbose` shows in full"
    yield from _remark("also", [title], "bold", gutter, style)
    lead = f"{' ' * gutter}{style.paint('-->', 'frame')} "
    names = [place(other.location) + _fix_mark(other, report) for other in group.others]
    for other, name, (padded,) in zip(group.others, names, aligned([[name] for name in names]), strict=True):
        room = _MAX_QUOTE_WIDTH
        if style.width is not None:
            room = style.width - gutter - len("-->   ") - display_width(padded)
        quote = _quote(other, room, report) if room >= _MIN_QUOTE_WIDTH else ""
        yield f"{lead}{padded}  {style.paint(quote, 'dim')}" if quote else lead + name


def _quote(finding: Finding, room: int, report: Report) -> str:
    """The finding's line; or if that does not fit, the part from the finding's column on."""
    line = report.sources.line(finding.location, finding.line).rstrip()
    whole = window(line.lstrip(), 0, 0, room)
    return (
        whole.text if whole.right == len(whole.line) else window(line[finding.column - 1 :], 0, 0, room).text
    )


def _indent(title: str, gutter: int) -> int:
    return gutter + len(f" = {title}: ")


def _remark(title: str, paragraphs: Sequence[str], look: str, gutter: int, style: Style) -> Iterator[str]:
    indent = _indent(title, gutter)
    hanging = style.hanging(indent, gutter + 3)
    lines = style.wrap(paragraphs[0], indent, hanging)
    lines += [line for paragraph in paragraphs[1:] for line in style.wrap(paragraph, hanging)]
    return _titled(title, lines, look, gutter, hanging, style)


def _titled(
    title: str, lines: Sequence[str], look: str, gutter: int, hanging: int, style: Style
) -> Iterator[str]:
    yield f"{' ' * gutter} {style.paint('=', 'frame')} {style.paint(title, look)}: {lines[0]}".rstrip()
    yield from ((" " * hanging + line).rstrip() for line in lines[1:])
