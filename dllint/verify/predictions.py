"""Turns a finding into a prediction, which the probe can test."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dllint.finding import Finding, Location
from dllint.syntax.nodes import DefinitionNode, Parents, ancestors, blocks_of, last_name, statement_of
from dllint.verify.probe.experiments import EXPERIMENTS
from dllint.verify.probe.plan import Prediction, SourceRange
from dllint.verify.syntax import CannotRebuild, EditableModule

# These are about a GPU. Without one they run under a simulation.
DEVICE_CODES = ("LDR109", "LDR401", "LDR402", "LDR403", "LDR404")
NOTHING_TO_RUN = "this rule has no experiment of its own"


def is_testable(finding: Finding) -> bool:
    return finding.code in EXPERIMENTS


def is_confirmed(finding: Finding) -> bool:
    return finding.verdict is not None and finding.verdict.status == "confirmed"


def is_refuted(finding: Finding) -> bool:
    return finding.verdict is not None and finding.verdict.status == "refuted"


def locations_of(finding: Finding) -> list[Location]:
    """Returns the finding's own location and then the related ones. A slice marks each by its index here."""
    return [finding.location, *(related.location for related in finding.related)]


def prediction_of(number: int, finding: Finding, places: Mapping[int, SourceRange]) -> Prediction:
    related: list[tuple[str, SourceRange]] = [
        (item.tag, places[key]) for key, item in enumerate(finding.related, 1) if key in places
    ]
    return Prediction(number, finding.code, finding.severity, dict(finding.detail), places[0], related)


def places_in_sources(finding: Finding, sources: dict[str, EditableModule]) -> dict[int, SourceRange]:
    places = {}
    for key, location in enumerate(locations_of(finding)):
        try:
            if location.path not in sources:
                sources[location.path] = EditableModule(location.path)
            source = sources[location.path]
            node = source.node_at(location)
        except CannotRebuild:
            if key == 0:
                raise
            continue
        place = place_of(node, source.parents, location.path, source.shift(location.cell))
        if location.cell is not None:
            place = replace(place, cell=list(source.document.lines(location.cell)))
        places[key] = place
    return places


def place_of(node: Any, parents: Parents, path: str, shift: int = 0) -> SourceRange:
    own: Any = statement_of(node, parents)
    body = next(blocks_of(own), None)
    last = max(own.lineno, _first_line(body[0]) - 1) if body else own.end_lineno
    calls = [outer for outer in ancestors(node, parents) if isinstance(outer, ast.Call)]
    return SourceRange(
        path=path,
        kind=type(node).__name__,
        line=node.lineno - shift,
        end_line=node.end_lineno - shift,
        end_column=node.end_col_offset,
        first=_first_line(own) - shift,
        last=last - shift,
        text="" if next(blocks_of(node), None) else ast.unparse(node),
        call=ast.unparse(calls[0]) if calls else "",
        name=_name_of(node, parents.get(node)),
        target=_target_of(own),
        cell=None,
    )


def _name_of(node: ast.AST, parent: ast.AST | None) -> str:
    if isinstance(node, DefinitionNode):
        return node.name
    if isinstance(node, ast.keyword):
        return node.arg or ""
    if isinstance(parent, ast.keyword) and not isinstance(node, ast.Call):
        return parent.arg or ""
    return last_name(node)


def _target_of(statement: ast.stmt) -> str:
    if isinstance(statement, ast.AnnAssign):
        return ast.unparse(statement.target)
    if isinstance(statement, ast.Assign | ast.Delete):
        return ast.unparse(statement.targets[0])
    return ""


def _first_line(node: ast.stmt) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])
