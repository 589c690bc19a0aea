"""GitLab's Code Quality report."""

from __future__ import annotations

from typing import Any

from dllint.engine.baseline import fingerprints
from dllint.finding import Finding
from dllint.report.json import dumps
from dllint.report.model import Report, is_refuted
from dllint.report.text import advice, place, printable, repository_path, repository_root, verdict_label

_SEVERITIES = {"error": "major", "warning": "minor"}


def render(report: Report) -> str:
    root = repository_root()
    marks = fingerprints(report.findings, root, report.sources.overlays)
    return dumps([_issue(*pair, root) for pair in zip(report.findings, marks, strict=True)])


def _issue(finding: Finding, fingerprint: str, root: str) -> dict[str, Any]:
    span = finding.location
    description = f"{finding.code}: {printable(finding.message)}"
    begin, end = (
        {"line": span.line, "column": span.column},
        {"line": span.end_line, "column": span.end_column},
    )
    if span.cell is not None:
        description += f" (cell {span.cell}, line {span.line})"
        begin = end = {"line": 1, "column": 1}
    if finding.verdict:
        description += f" [{verdict_label(finding.verdict)}]"
    trail = [f"{place(item.location, root)}: {printable(item.message)}" for item in finding.related]
    return {
        "type": "issue",
        "check_name": finding.code,
        "description": description,
        # The body is Markdown. In an indented block nothing is markup.
        "content": {"body": "\n".join("    " + line for line in trail + advice(finding))},
        "categories": ["Bug Risk"],
        "severity": "info" if is_refuted(finding) else _SEVERITIES[finding.severity],
        "fingerprint": fingerprint,
        "location": {"path": repository_path(span.path, root), "positions": {"begin": begin, "end": end}},
    }
