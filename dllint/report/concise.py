"""One line a finding."""

from __future__ import annotations

from dllint.finding import Finding
from dllint.report.model import Report
from dllint.report.style import VERDICT_LOOKS
from dllint.report.text import place, printable


def render(report: Report) -> str:
    return "".join(_line(finding, report) + "\n" for finding in report.findings)


def _line(finding: Finding, report: Report) -> str:
    paint = report.style.paint
    parts = [paint(place(finding.location), "bold") + ":", paint(finding.code, finding.severity)]
    if report.is_fixable(finding):
        parts.append(paint("[*]", "hint"))
    parts.append(printable(finding.message))
    if verdict := finding.verdict:
        parts.append(paint(f"[{verdict.status}: {verdict.evidence}]", VERDICT_LOOKS[verdict.status]))
    return " ".join(parts)
