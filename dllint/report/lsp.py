"""Findings as Language Server Protocol diagnostics, for `--output-format lsp` and for the server."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dllint.finding import Edit, Finding, Location
from dllint.report.json import dumps
from dllint.report.model import Report, Sources, is_refuted
from dllint.report.text import printable, printable_lines, verdict_label

_SEVERITIES = {"error": 1, "warning": 2}
_HINT = 4


def render(report: Report) -> str:
    translator = Translator(report.sources)
    by_uri: dict[str, list[dict[str, Any]]] = {}
    for finding in report.findings:
        by_uri.setdefault(file_uri(finding.path, finding.cell), []).append(translator.diagnostic(finding))
    return dumps([{"uri": uri, "diagnostics": diagnostics} for uri, diagnostics in by_uri.items()])


def file_uri(path: str, cell: int | None) -> str:
    return Path(path).as_uri() + ("" if cell is None else f"#cell={cell}")


def code_units(text: str, encoding: str) -> int:
    if encoding == "utf-8":
        return len(text.encode("utf-8", "surrogatepass"))
    return len(text.encode("utf-16-le", "surrogatepass")) // 2 if encoding == "utf-16" else len(text)


@dataclass(frozen=True)
class Translator:
    """Turns findings, edits and locations into the protocol's JSON data."""

    sources: Sources
    encoding: str = "utf-16"
    uri: Callable[[str, int | None], str] = file_uri

    def diagnostic(self, finding: Finding) -> dict[str, Any]:
        fix = finding.fix
        return {
            "range": self.range(finding.location),
            "severity": _HINT if is_refuted(finding) else _SEVERITIES[finding.severity],
            "code": finding.code,
            "source": "dllint",
            "message": _message(finding),
            "relatedInformation": [
                {"location": self._location(item.location), "message": printable(item.message)}
                for item in finding.related
            ],
            "data": {
                "name": finding.name,
                "fix": fix and {"safe": fix.safe, "message": fix.message, "edit": self.edit(fix.edits)},
                "verdict": finding.verdict and asdict(finding.verdict),
            },
        }

    def edit(self, edits: Iterable[Edit]) -> dict[str, Any]:
        """A `WorkspaceEdit`."""
        changes: dict[str, list[dict[str, Any]]] = {}
        for edit in edits:
            change = {"range": self.range(edit.location), "newText": edit.text}
            changes.setdefault(self.uri(edit.location.path, edit.location.cell), []).append(change)
        return {"changes": changes}

    def range(self, span: Location) -> dict[str, Any]:
        return {
            "start": self._position(span, span.line, span.column),
            "end": self._position(span, span.end_line, span.end_column),
        }

    def _location(self, span: Location) -> dict[str, Any]:
        return {"uri": self.uri(span.path, span.cell), "range": self.range(span)}

    def _position(self, span: Location, line: int, column: int) -> dict[str, int]:
        before = self.sources.line(span, line)[: column - 1].ljust(column - 1)
        return {"line": line - 1, "character": code_units(before, self.encoding)}


def _message(finding: Finding) -> str:
    lines = [printable(finding.message), *(line for note in finding.notes for line in printable_lines(note))]
    if finding.help:
        lines += printable_lines(f"help: {finding.help}")
    if finding.verdict:
        lines += printable_lines(f"{verdict_label(finding.verdict)}: {finding.verdict.detail}")
    return "\n".join(lines)
