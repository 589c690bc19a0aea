"""Findings that read as one: those with one cause, and repeats of one fault."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from dllint.finding import Finding
from dllint.report.model import Sources

# The names, keys and numbers in a message.
_PARTICULARS = re.compile(r"`[^`]*`|'[^']*'|\d+")


@dataclass(frozen=True)
class Group:
    first: Finding
    others: Sequence[Finding] = ()
    # Without one cause, each finding is a fault of its own, with the same remedy.
    has_one_cause: bool = False


def grouped(findings: Sequence[Finding], sources: Sources) -> list[Group]:
    """Groups the findings. Each group stands where its first finding did."""
    by_cause = _linked(findings, range(len(findings)), _causes)
    shared = [members for members in by_cause if len(members) > 1]
    alone = [members[0] for members in by_cause if len(members) == 1]
    repeated = _linked(findings, alone, lambda finding: _repeats(finding, sources))
    parts = [(members, True) for members in shared] + [(members, False) for members in repeated]
    return [
        Group(findings[first], [findings[other] for other in others], has_one_cause)
        for (first, *others), has_one_cause in sorted(parts)
    ]


def _kind(finding: Finding) -> Hashable:
    """What the first finding of a group has to say for all of them."""
    wording = _PARTICULARS.sub("", finding.message)
    return finding.code, finding.severity, wording, finding.notes, finding.verdict


def _causes(finding: Finding) -> Sequence[Hashable]:
    """The place that a finding stems from, if its rule names one by `detail["cause"]`."""
    return [item.location for item in finding.related if item.tag == finding.detail.get("cause")][:1]


def _repeats(finding: Finding, sources: Sources) -> Sequence[Hashable]:
    """What makes two findings with one remedy repeats: their loader, their code, or their words and file."""
    span = finding.location
    lines = sources.lines(span.path, span.cell)[span.line - 1 : span.end_line]
    links: list[Hashable] = [*finding.places("loader")[:1]]
    if code := " ".join(" ".join(lines).split()):
        links.append(code)
    # Equal words say little of a symptom, whose cause is somewhere else.
    if "cause" not in finding.detail:
        links.append((finding.path, finding.message))
    return [(finding.help, link) for link in links]


def _linked(
    findings: Sequence[Finding], positions: Iterable[int], links_of: Callable[[Finding], Sequence[Hashable]]
) -> list[list[int]]:
    """The sets of positions whose findings are of one kind and are joined by common links."""
    parents = {position: position for position in positions}

    def root(position: int) -> int:
        while parents[position] != position:
            parents[position] = parents[parents[position]]
            position = parents[position]
        return position

    first_with: dict[Hashable, int] = {}
    for position in parents:
        for link in links_of(findings[position]):
            other = first_with.setdefault((_kind(findings[position]), link), position)
            parents[root(position)] = root(other)
    sets: dict[int, list[int]] = {}
    for position in parents:
        sets.setdefault(root(position), []).append(position)
    return list(sets.values())
