"""What is known of each loader, for `dllint loaders`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from dllint.engine.units import location_of
from dllint.finding import Finding, LoaderSummary
from dllint.project.project import Project
from dllint.rules.rule import Site

_FAILING_UNDER_SPAWN = ("LDR101", "LDR102", "LDR103", "LDR104", "LDR105", "LDR106", "LDR107")
_FAILING_ANYWHERE = ("LDR202", "LDR203", "LDR204", "LDR501", "LDR502")


def summarise(
    project: Project, notes: list[dict[str, Any]], claims: set[str], findings: list[Finding]
) -> list[LoaderSummary]:
    by_site: dict[Site, list[dict[str, Any]]] = {}
    for note in notes:
        by_site.setdefault(Site(*note["site"]), []).append(note)
    summaries = []
    for site, seen in by_site.items():
        # A run from a real call knows more than one with unknown arguments.
        seen = [note for note in seen if note["called"] not in claims] or seen
        location = location_of(project, site)
        failing = (f for f in findings if f.code in _FAILING_UNDER_SPAWN + _FAILING_ANYWHERE)
        codes = tuple(sorted({finding.code for finding in failing if location in finding.places("loader")}))
        started = [note for note in seen if note["has_workers"] and note["may_spawn"]]
        reasons = tuple(dict.fromkeys(gap for note in started for gap in note["gaps"]))
        summary = LoaderSummary(
            location, _joined(seen, "workers"), _joined(seen, "dataset"), _joined(seen, "collate"), "ok"
        )
        if codes:
            summaries.append(replace(summary, status="fails", codes=codes))
        elif reasons:
            summaries.append(replace(summary, status="unknown", reasons=reasons))
        elif not started:
            has_workers = any(note["has_workers"] for note in seen)
            summaries.append(
                replace(summary, reasons=("its workers are forked" if has_workers else "it has no workers",))
            )
        else:
            summaries.append(summary)
    return sorted(summaries, key=lambda summary: summary.location.order)


def _joined(notes: list[dict[str, Any]], key: str) -> str:
    return " or ".join(dict.fromkeys(part for note in notes for part in note[key].split(" or ")))
