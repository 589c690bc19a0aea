"""A model that is trained in evaluation mode."""

from __future__ import annotations

import ast

from dllint.finding import Finding, Fix
from dllint.fixes.analysis.codebase import Codebase
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.syntax.nodes import DefinitionNode, dotted, nodes


def switch_back(finding: Finding, codebase: Codebase) -> Fix:
    """Calls `train()` before the training loop, or before each step if validation is inside that loop."""
    place = finding.places("use")[0]
    module = codebase.module(place.path)
    call = module.at(place, ast.Call)
    # A trainer is given the model, which any other call calls.
    given = finding.places("model")
    expression = module.at(given[0], ast.expr) if given else call.func
    method = finding.detail.get("method", "train")
    model = dotted(expression).removesuffix(".forward")
    statement = module.statement(call)
    binders = [binder for name in nodes(expression, ast.Name) for binder in module.binders_of(name)]
    if not model or any(
        module.scope[binder] is not module.scope[statement] and module.inside(binder, statement)
        for binder in binders
    ):
        raise NoFix("the model has no name there")
    # The new call has to come after these.
    earlier = [
        *binders,
        *(module.at(loop, ast.expr) for loop in finding.places("iteration") if loop.path == place.path),
    ]
    if finding.path == place.path:
        earlier.append(module.at(finding.location, ast.Call))
    for outer in module.ancestors(statement):
        if isinstance(outer, DefinitionNode) or any(module.inside(node, outer) for node in earlier):
            break
        if isinstance(outer, ast.For | ast.While):
            statement = outer
    patch = Patch(module, codebase)
    patch.insert_before(statement, f"{model}.{method}()")
    patch.risk("any part of it that is frozen on purpose is switched too")
    return patch.fix(f"Call `{model}.{method}()` before training")
