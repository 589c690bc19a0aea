"""Chooses the fix for something that cannot reach a worker."""

from __future__ import annotations

import ast

from dllint.finding import Finding, Fix
from dllint.fixes.analysis.codebase import Codebase
from dllint.fixes.dict_views import to_list
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.fixes.handles.lazy import open_lazily
from dllint.fixes.handles.observed import check_opener
from dllint.fixes.handles.stored import find_handle
from dllint.fixes.hoist.hoisting import hoist
from dllint.syntax.nodes import DefinitionNode

MOVABLE = ("lambda", "local-function", "local-class", "main-guard")


def fix(finding: Finding, codebase: Codebase) -> Fix | None:
    kind = "handle" if finding.code == "LDR108" else finding.detail.get("kind")
    if kind not in (*MOVABLE, "handle", "dict-view"):
        return None
    if obstacle := finding.detail.get("obstacle"):
        raise NoFix(obstacle)
    module = codebase.module(finding.path)
    if kind == "dict-view":
        return to_list(Patch(module, codebase), finding)
    if kind == "handle":
        holder = codebase.module(next((place.path for place in finding.places("stored")), finding.path))
        patch, handle = Patch(holder, codebase), find_handle(holder, finding, module)
        if codebase.is_of_a_run:
            check_opener(patch, finding, handle)
        return open_lazily(patch, finding, handle)
    found = module.node_at(finding.location)
    if not isinstance(found, ast.Lambda | DefinitionNode):
        raise NoFix("no definition is there")
    return hoist(Patch(module, codebase), finding, found)
