"""Adds to a selection the statements that might cure the fault, though the slice needs no name from them."""

from __future__ import annotations

import ast

from dllint.syntax.effects import holder_of
from dllint.syntax.nodes import DefinitionNode, Import, header_of, last_name, parameters
from dllint.syntax.scopes import bound_by, read_by
from dllint.verify.slicing.selection import StatementSelection
from dllint.verify.slicing.summaries import EffectSummaries


def lessons(selection: StatementSelection, reach: EffectSummaries) -> list[ast.stmt]:
    """Those that change how things are pickled."""
    if not reach.teaching.is_in_reach_of(selection.effects.project.source_of(selection.scope).path):
        return []
    return [own for own in selection.statements if reach.of(own).teaches]


def handlers(selection: StatementSelection, reach: EffectSummaries) -> list[ast.stmt]:
    """Those that can get at the flagged object or what holds it, and run code that rewrites objects."""
    deeds = {own: reach.of(own) for own in selection.statements if not isinstance(own, DefinitionNode)}
    scope = selection.scope
    arguments = set() if isinstance(scope, ast.Module) else {own.arg for own in parameters(scope)}
    makers = [own for own in deeds if deeds[own].makes]
    selection.close()
    # What is not made here comes in as an argument.
    given = set() if makers else arguments
    holders = selection.aliases(_made_by(makers) | (given & selection.needed), through_calls=True)
    found: list[ast.stmt] = []
    handed: list[ast.stmt] = []
    for own, done in deeds.items():
        if done.rewrites and not holders.isdisjoint(done.reads):
            found.append(own)
        elif isinstance(own, ast.Expr) and isinstance(call := own.value, ast.Call):
            if not holders.isdisjoint(read_by([call])) or not given.isdisjoint(map(last_name, call.args)):
                is_suspect = done.rewrites or _is_computed(call.func, selection, arguments)
                (found if is_suspect else handed).append(own)
            elif done.rewrites and not read_by([*call.args, *call.keywords]):
                # `close_all()` works on what earlier calls were handed.
                found += [*handed, own]
    return found


def _made_by(makers: list[ast.stmt]) -> set[str]:
    names: set[str] = set()
    for own in makers:
        targets = [own.value] if isinstance(own, ast.Expr) else getattr(own, "targets", [])
        names |= bound_by(header_of(own)) | {holder_of(target) for target in targets}
    return names


def _is_computed(function: ast.expr, selection: StatementSelection, arguments: set[str]) -> bool:
    """Whether only running the code tells what is called, as in `hook(data)` or `hooks[0](data)`."""
    if not isinstance(function, ast.Name):
        return not isinstance(function, ast.Attribute)
    named = DefinitionNode | Import
    return function.id in arguments or any(
        not isinstance(own, named) for own in selection.binders(function.id)
    )
