"""The default format: each finding with its source, its trail and its remedy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dllint.finding import Finding, Related
from dllint.report.excerpt import Label, excerpt
from dllint.report.model import Report
from dllint.report.preview import preview
from dllint.report.style import VERDICT_LOOKS, Style
from dllint.report.text import counted, place, printable, printable_lines, verdict_label

_MAX_LOADERS = 3


def render(report: Report) -> str:
    return "".join("\n".join(_block(finding, report)) + "\n\n" for finding in report.findings)


def _block(finding: Finding, report: Report) -> Iterator[str]:
    trail = finding.related if report.verbose else _up_to_last_shown_loader(finding.related)
    labels = _labels(finding, trail)
    gutter = len(str(max(label.lines[-1] for label in labels)))
    yield from _heading(finding, report)
    yield from _excerpts(labels, gutter, report)
    if hidden := sum(item.role == "loader" for item in finding.related[len(trail) :]):
        more = f"it reaches {counted(hidden, 'more loader')}, which `--verbose` shows"
        yield from _remark("note", [more], "bold", gutter, report.style)
    yield from _remarks(finding, gutter, report)


def _up_to_last_shown_loader(trail: Sequence[Related]) -> Sequence[Related]:
    loaders = [index for index, item in enumerate(trail) if item.role == "loader"]
    return trail[: loaders[_MAX_LOADERS]] if len(loaders) > _MAX_LOADERS else trail


def _labels(finding: Finding, trail: Sequence[Related]) -> list[Label]:
    own = [item.message for item in trail if item.location == finding.location]
    labels = [Label(finding.location, "; ".join(dict.fromkeys(own)), finding.severity, primary=True)]
    labels += [Label(item.location, item.message) for item in trail if item.location != finding.location]
    return list(dict.fromkeys(labels))


def _heading(finding: Finding, report: Report) -> Iterator[str]:
    paint = report.style.paint
    tag = f"{finding.severity}[{finding.code}]"
    fixable = " [*]" if report.is_fixable(finding) else ""
    indent = len(tag + fixable) + 2
    first, *rest = report.style.wrap(printable(finding.message), indent)
    yield paint(tag, finding.severity) + paint(fixable, "hint") + paint(f": {first}", "bold")
    yield from (" " * indent + paint(line, "bold") for line in rest)


def _excerpts(labels: Sequence[Label], gutter: int, report: Report) -> Iterator[str]:
    """One for each file or cell, in the order that the trail enters them."""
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
        # Never wrapped: they may be columns.
        lines = [line for note in finding.notes for line in printable_lines(note)]
        yield from _remark("note", lines, "bold", gutter, Style(style.color))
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


def _remark(title: str, paragraphs: Sequence[str], look: str, gutter: int, style: Style) -> Iterator[str]:
    indent = gutter + len(f" = {title}: ")
    first, *rest = (line for paragraph in paragraphs for line in style.wrap(paragraph, indent))
    yield f"{' ' * gutter} {style.paint('=', 'frame')} {style.paint(title, look)}: {first}".rstrip()
    yield from ((" " * indent + line).rstrip() for line in rest)
