"""Gives a finding of a run the places and details that a static one has, for the fixes to read."""

from __future__ import annotations

import ast
from dataclasses import replace

from dllint.finding import Finding, Related
from dllint.fixes.analysis.module import ParsedModule
from dllint.paths import stored_path
from dllint.syntax.nodes import DefinitionNode, Function
from dllint.verify.events import Event
from dllint.verify.locator import Located, Locator

_KINDS_OF_TYPES = {
    "builtins.generator": "generator",
    "builtins.module": "module",
    "builtins.function": "lambda",
}


def with_trail(finding: Finding, event: Event, locator: Locator) -> Finding:
    details = event.get("fix_details")
    if not details:
        return finding
    holders = []
    for holder in details.get("holders", ()):
        stored, cls = locator.stored(holder), locator.definition(holder)
        if stored is not None:
            holders.append(Related(stored.location, "stored here", "stored"))
        if cls.node is not None:
            holders.append(Related(cls.location, "an object of this class holds it", "class"))
    starts = (
        locator.iterations(locator.loader(event["loader"]), details["started"]) if event["loader"] else []
    )
    iterations = [Related(place, "its workers start here", "iteration") for place in starts]
    detail = {"loaded": "\n".join(map(stored_path, details["files"]))}
    if finding.code == "LDR107":
        detail["sent"] = "\n".join(f"{name} {stored_path(file)}" for file, name in details["sent"])
    else:
        cause = locator.cause(event) if event.get("at") else Located(finding.location)
        described = _of_value(cause, event) if "type" in details else _of_definition(cause, details)
        detail |= {"argument": details["argument"], "path": details["path"], **described}
    return replace(finding, related=(*holders, *finding.related, *iterations), detail=detail)


def merged(first: Finding, other: Finding) -> Finding:
    """Joins the findings of two loaders that have met one cause, so that a fix suits both."""
    detail = {**other.detail, **first.detail}
    for key in {"loaded", "sent", "local", "stuck"}.intersection(detail):
        items = {item for found in (first, other) for item in found.detail.get(key, "").splitlines()}
        detail[key] = "\n".join(sorted(items))
    related = [*first.related, *(item for item in other.related if item.tag in ("loader", "iteration"))]
    if not (first.places("iteration") and other.places("iteration")):
        related = [item for item in related if item.tag != "iteration"]
    return replace(first, related=tuple(dict.fromkeys(related)), detail=detail)


def kind_of(module: ParsedModule, node: ast.AST) -> str:
    """Names the kind of a definition that a worker cannot import. Any other node has none."""
    if isinstance(node, ast.Lambda):
        return "lambda"
    if not isinstance(node, DefinitionNode):
        return ""
    if isinstance(module.scope[node], Function):
        return "local-class" if isinstance(node, ast.ClassDef) else "local-function"
    return "main-guard" if module.scope[node] is module.tree and module.under_guard(node) else ""


def _of_definition(cause: Located, details: Event) -> dict[str, str]:
    if cause.module is None or cause.node is None:
        return {"kind": "lambda", "obstacle": "the run does not show which definition made it"}
    detail = {key: "\n".join(details[key]) for key in ("local", "stuck")}
    if not details["is_importable"]:
        detail["obstacle"] = "a worker could not import this file by the name that the program gave it"
    return {**detail, "kind": kind_of(cause.module, cause.node)}


def _of_value(cause: Located, event: Event) -> dict[str, str]:
    details = event["fix_details"]
    kind = "dict-view" if event.get("view") else _KINDS_OF_TYPES.get(details["type"], "handle")
    detail = {"kind": kind, "type": details["type"], "access": "read" if details["is_read_only"] else ""}
    if kind == "lambda":
        detail["obstacle"] = "it is not defined in a file of the project"
    elif not isinstance(cause.node, ast.Call | ast.Subscript):
        detail["obstacle"] = "the run does not show which expression made it"
    return detail
