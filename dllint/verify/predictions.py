"""A finding as the probe reads it."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from dllint.finding import Finding, Location
from dllint.syntax.nodes import DefinitionNode, Parents, ancestors, blocks_of, last_name, statement_of
from dllint.verify.probe.experiments import EXPERIMENTS
from dllint.verify.syntax import CannotRebuild, EditableModule

# These are about a GPU. Without one they run under a simulation.
DEVICE_CODES = ("LDR109", "LDR401", "LDR402", "LDR403", "LDR404")
NOTHING_TO_RUN = "this rule has no experiment of its own"

Place = dict[str, Any]


def is_testable(finding: Finding) -> bool:
    return finding.code in EXPERIMENTS


def locations_of(finding: Finding) -> list[Location]:
    """The finding's own comes first. A location's index here is its key in a slice's marks."""
    return [finding.location, *(related.location for related in finding.related)]


def prediction_of(number: int, finding: Finding, places: Mapping[int, Place]) -> dict[str, Any]:
    related = [(item.role, places[key]) for key, item in enumerate(finding.related, 1) if key in places]
    fields = {"code": finding.code, "severity": finding.severity, "detail": dict(finding.detail)}
    return {"number": number, "place": places[0], "related": related, **fields}


def places_in_sources(finding: Finding, sources: dict[str, EditableModule]) -> dict[int, Place]:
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
        places[key] = place_of(node, source.parents, location.path, source.shift(location.cell))
        if location.cell is not None:
            places[key]["cell"] = source.document.lines(location.cell)
    return places


def place_of(node: Any, parents: Parents, path: str, shift: int = 0) -> Place:
    own: Any = statement_of(node, parents)
    body = next(blocks_of(own), None)
    last = max(own.lineno, _first_line(body[0]) - 1) if body else own.end_lineno
    parent = parents.get(node)
    calls = [outer for outer in ancestors(node, parents) if isinstance(outer, ast.Call)]
    if isinstance(node, DefinitionNode):
        name = node.name
    elif isinstance(node, ast.keyword) or (
        isinstance(parent, ast.keyword) and not isinstance(node, ast.Call)
    ):
        name = (node if isinstance(node, ast.keyword) else parent).arg or ""  # type: ignore[union-attr]
    else:
        name = last_name(node)
    targets = getattr(own, "targets", None) or ([own.target] if isinstance(own, ast.AnnAssign) else [])
    return {
        "path": path,
        "kind": type(node).__name__,
        "line": node.lineno - shift,
        "end_line": node.end_lineno - shift,
        "end_column": node.end_col_offset,
        "first": _first_line(own) - shift,
        "last": last - shift,
        "text": "" if next(blocks_of(node), None) else ast.unparse(node),
        "call": ast.unparse(calls[0]) if calls else "",
        "name": name,
        "target": ast.unparse(targets[0]) if targets else "",
        "cell": None,
    }


def _first_line(node: ast.stmt) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])
