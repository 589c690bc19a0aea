"""Counts by rule, the commonest first."""

from __future__ import annotations

from collections import Counter
from typing import Any

from dllint.finding import Finding
from dllint.report.json import VERSION, dumps
from dllint.report.model import Report
from dllint.report.text import aligned


def as_json(report: Report) -> str:
    return dumps({"version": VERSION, "statistics": _rows(report)})


def as_table(report: Report) -> str:
    rows = _rows(report)
    digits = len(str(rows[0]["count"])) if rows else 0
    cells = aligned([_cells(row, digits) for row in rows])
    paint = report.style.paint
    lines = []
    for row, (count, code, *rest) in zip(rows, cells, strict=True):
        painted = [paint(count, "bold"), paint(code, "error" if row["errors"] else "warning")]
        lines.append("  ".join(filter(None, [*painted, *rest])).rstrip() + "\n")
    return "".join(lines)


def _cells(row: dict[str, Any], digits: int) -> list[str]:
    mark = ""
    if row["fixable"]:
        mark = "[*]" if row["fixable"] == row["count"] else "[-]"
    verdicts = ", ".join(f"{count} {status}" for status, count in row["verdicts"].items())
    return [str(row["count"]).rjust(digits), row["code"], mark, row["name"], verdicts]


def _rows(report: Report) -> list[dict[str, Any]]:
    by_code: dict[str, list[Finding]] = {}
    for finding in report.findings:
        by_code.setdefault(finding.code, []).append(finding)
    return [
        {
            "code": code,
            "name": findings[0].name,
            "count": len(findings),
            "errors": sum(finding.severity == "error" for finding in findings),
            "fixable": sum(map(report.is_fixable, findings)),
            "verdicts": Counter(sorted(finding.verdict.status for finding in findings if finding.verdict)),
        }
        for code, findings in sorted(by_code.items(), key=lambda item: (-len(item[1]), item[0]))
    ]
