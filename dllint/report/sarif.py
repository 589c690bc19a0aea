"""SARIF 2.1.0, within what GitHub's code scanning accepts."""

from __future__ import annotations

import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dllint.engine.baseline import fingerprints
from dllint.finding import Finding, Fix, Location
from dllint.report.json import dumps
from dllint.report.line_hashes import line_hashes
from dllint.report.model import Report, is_refuted
from dllint.report.text import advice, place, printable, repository_path, repository_root
from dllint.rules import RULES
from dllint.version import __version__

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ROOT_ID = "%SRCROOT%"
_MAX_DESCRIPTION = 1024


def render(report: Report) -> str:
    root = repository_root()
    codes = sorted({finding.code for finding in report.findings})
    marks = fingerprints(report.findings, root, report.sources.overlays)
    hashes = {path: _line_hashes_of(path, report) for path in {finding.path for finding in report.findings}}
    run = {
        "tool": {"driver": {"name": "dllint", "version": __version__, "rules": list(map(_rule, codes))}},
        "originalUriBaseIds": {_ROOT_ID: {"uri": Path(root).as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [
            _result(finding, codes.index(finding.code), mark, hashes[finding.path], root)
            for finding, mark in zip(report.findings, marks, strict=True)
        ],
    }
    return dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _line_hashes_of(path: str, report: Report) -> list[str]:
    if path in report.sources.overlays:
        return line_hashes(report.sources.overlays[path])
    try:
        # As GitHub reads it, whatever its encoding is.
        return line_hashes(Path(path).read_bytes().decode("utf-8", "replace"))
    except OSError:
        return []


def _rule(code: str) -> dict[str, Any]:
    rule = RULES[code]
    summary = {"text": rule.summary[:_MAX_DESCRIPTION]}
    return {
        "id": code,
        "name": rule.name,
        "shortDescription": summary,
        "fullDescription": summary,
        "help": {"text": rule.explanation, "markdown": rule.explanation},
        "properties": {"tags": ["correctness", "pytorch"]},
    }


def _result(
    finding: Finding, rule_index: int, fingerprint: str, hashes: list[str], root: str
) -> dict[str, Any]:
    result: dict[str, Any] = {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": "note" if is_refuted(finding) else finding.severity,
        "message": {"text": _message(finding, root)},
        "locations": [_location(finding.location, root)],
        "partialFingerprints": {"dllint/v1": fingerprint},
    }
    line = _region(finding.location)["startLine"]
    if line <= len(hashes):
        result["partialFingerprints"]["primaryLocationLineHash"] = hashes[line - 1]
    if finding.related:
        trail = [_location(item.location, root, item.message) for item in finding.related]
        result["relatedLocations"] = [{"id": number, **step} for number, step in enumerate(trail, 1)]
        steps = [_location(finding.location, root, finding.message), *trail]
        result["codeFlows"] = [{"threadFlows": [{"locations": [{"location": step} for step in steps]}]}]
    # An edit in a cell is no region of the notebook's file.
    if finding.fix and all(edit.location.cell is None for edit in finding.fix.edits):
        result["fixes"] = [_fix(finding.fix, root)]
    if finding.verdict:
        result["properties"] = {"verdict": asdict(finding.verdict)}
    return result


def _message(finding: Finding, root: str) -> str:
    lines = [_literal(finding.message).removesuffix(".") + "."]
    if finding.cell is not None:
        lines.append(f"In cell {finding.cell}, line {finding.line}.")
    # A viewer shows only the related locations that the message links to.
    for number, item in enumerate(finding.related, 1):
        lines.append(f"[{_literal(place(item.location, root))}]({number}): {_literal(item.message)}")
    return "\n".join(lines + [_literal(line) for line in advice(finding)])


def _literal(text: str) -> str:
    """In a SARIF message, brackets make links and braces make placeholders."""
    return re.sub(r"[\\\[\]]", r"\\\g<0>", printable(text)).replace("{", "{{").replace("}", "}}")


def _location(location: Location, root: str, message: str = "") -> dict[str, Any]:
    physical = {"artifactLocation": _artifact(location.path, root), "region": _region(location)}
    data: dict[str, Any] = {"physicalLocation": physical}
    if message:
        data["message"] = {"text": _literal(message)}
    if location.cell is not None:
        data["properties"] = {"cell": location.cell, "line": location.line, "column": location.column}
    return data


def _artifact(path: str, root: str) -> dict[str, str]:
    relative = repository_path(path, root)
    if relative.startswith("../") or os.path.isabs(relative):
        return {"uri": Path(path).as_uri()}
    return {"uri": quote(os.fsencode(relative)), "uriBaseId": _ROOT_ID}


def _region(span: Location) -> dict[str, int]:
    if span.cell is not None:
        return {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1}
    return {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.end_line,
        "endColumn": span.end_column,
    }


def _fix(fix: Fix, root: str) -> dict[str, Any]:
    by_path: dict[str, list[dict[str, Any]]] = {}
    for edit in fix.edits:
        replacement = {"deletedRegion": _region(edit.location), "insertedContent": {"text": edit.text}}
        by_path.setdefault(edit.location.path, []).append(replacement)
    return {
        "description": {"text": _literal(fix.message)},
        "artifactChanges": [
            {"artifactLocation": _artifact(path, root), "replacements": replacements}
            for path, replacements in by_path.items()
        ],
        "properties": {"safe": fix.safe},
    }
