"""The stable JSON format."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

from dllint.finding import Finding, Fix, Location
from dllint.report.model import Report
from dllint.report.text import relative_path

VERSION = 1


def render(report: Report) -> str:
    findings = sorted(report.findings, key=lambda item: (relative_path(item.path), item.order))
    data = {"version": VERSION, "findings": [_finding(finding) for finding in findings]}
    if report.coverage is not None:
        data["loaders_tested"] = report.loaders_tested
        data["checks"] = [asdict(check) for check in report.coverage.checks]
    return dumps(data)


def dumps(data: object) -> str:
    """JSON in ASCII alone, so that it is valid whatever the stream's encoding."""
    return json.dumps(data, indent=2) + "\n"


def location_data(location: Location) -> dict[str, Any]:
    return {**asdict(location), "path": relative_path(location.path)}


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "code": finding.code,
        "name": finding.name,
        "severity": finding.severity,
        "message": finding.message,
        "help": finding.help,
        **location_data(finding.location),
        "related": [{**location_data(item.location), "message": item.message} for item in finding.related],
        "notes": list(finding.notes),
        "fix": finding.fix and _fix(finding.fix),
        "fix_withheld": finding.fix_withheld,
        "verdict": finding.verdict and asdict(finding.verdict),
    }


def _fix(fix: Fix) -> dict[str, Any]:
    edits = [{**location_data(edit.location), "text": edit.text} for edit in fix.edits]
    return {"safe": fix.safe, "message": fix.message, "edits": edits}
