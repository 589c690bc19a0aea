"""GitHub Actions workflow commands, which become annotations."""

from __future__ import annotations

from dllint.finding import Finding
from dllint.report.model import Report, is_refuted
from dllint.report.text import advice, place, printable, repository_path, repository_root


def render(report: Report) -> str:
    root = repository_root()
    return "".join(_command(finding, root) + "\n" for finding in report.findings)


def _command(finding: Finding, root: str) -> str:
    span = finding.location
    properties: dict[str, object] = {
        "title": f"dllint ({finding.code})",
        "file": repository_path(span.path, root),
    }
    if span.cell is not None:
        # GitHub counts the lines of the notebook's JSON. The text names the cell.
        properties |= {"line": 1, "endLine": 1}
    else:
        properties |= {"line": span.line, "endLine": span.end_line}
        # Columns are only accepted within one line.
        if span.line == span.end_line:
            properties |= {"col": span.column, "endColumn": span.end_column}
    lines = [f"{place(span, root)}: {finding.code} {printable(finding.message)}"]
    lines += [f"  {place(item.location, root)}: {printable(item.message)}" for item in finding.related]
    listed = ",".join(f"{key}={_property(str(value))}" for key, value in properties.items())
    text = _data("\n".join(lines + advice(finding)))
    return f"::{'notice' if is_refuted(finding) else finding.severity} {listed}::{text}"


def _data(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
