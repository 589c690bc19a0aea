"""From the findings of all roots to a project's: one for each cause."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from dllint.engine.results import idle_workers
from dllint.finding import Finding, Location

_MAX_LOADERS = 12


def merged(findings: Iterable[Finding]) -> list[Finding]:
    groups: dict[tuple[str, Location], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.code, finding.location), []).append(finding)
    return sorted(
        idle_workers.one_for_each_option(map(_as_one, groups.values())),
        key=lambda finding: (finding.order, finding.location.end_line, finding.location.end_column),
    )


def _as_one(group: list[Finding]) -> Finding:
    """The gravest of a group, with its whole trail, and the other loaders and uses after it."""
    group.sort(
        key=lambda f: (
            f.severity != "error",
            idle_workers.OPTION in f.detail,
            "variant" in f.detail,
            len(f.notes),
            not f.places("loader"),
            [place.order for place in f.places("loader")],
            -len(f.related),
        )
    )
    first = group[0]
    related = list(first.related)
    known = {(item.tag, item.location) for item in related}
    for other in group[1:]:
        for item in other.related:
            if (
                item.tag in ("loader", "iteration", "use")
                and (item.tag, item.location) not in known
                and len(known) < len(first.related) + 2 * _MAX_LOADERS
            ):
                known.add((item.tag, item.location))
                related.append(item)
    # One fix must do for every caller.
    detail = dict(first.detail)
    for key in ("stuck", "unsure"):
        if names := {name for finding in group for name in finding.detail.get(key, "").splitlines()}:
            detail[key] = "\n".join(sorted(names))
    return replace(first, related=tuple(related), detail=detail)
