"""Adds to a selection the statements that might cure the fault, though the slice needs no name from them."""

from __future__ import annotations

import ast

from dllint.syntax.effects import holder_of
from dllint.syntax.nodes import DefinitionNode, Import, header_of, last_name, parameters
from dllint.syntax.scopes import bound_by, read_by
from dllint.verify.slicing.selection import StatementSelection
from dllint.verify.slicing.summaries import EffectSummaries


def pickling_overrides(selection: StatementSelection, summaries: EffectSummaries) -> list[ast.stmt]:
    """Returns the statements of the scope that change how things are pickled."""
    if not summaries.pickling.is_in_reach_of(selection.effects.project.source_of(selection.scope).path):
        return []
    return [own for own in selection.statements if summaries.of(own).overrides_pickling]


def rewriters(selection: StatementSelection, summaries: EffectSummaries) -> list[ast.stmt]:
    """Returns the statements that can get at the flagged object or its holder, and may rewrite objects."""
    effects = {own: summaries.of(own) for own in selection.statements if not isinstance(own, DefinitionNode)}
    scope = selection.scope
    arguments = set() if isinstance(scope, ast.Module) else {own.arg for own in parameters(scope)}
    makers = [own for own, summary in effects.items() if summary.makes]
    selection.close()
    # What is not made here comes in as an argument.
    given = set() if makers else arguments
    holders = selection.aliases(_made_by(makers) | (given & selection.needed), through_calls=True)
    found: list[ast.stmt] = []
    handed: list[ast.stmt] = []
    for own, summary in effects.items():
        if summary.rewrites and not holders.isdisjoint(summary.reads):
            found.append(own)
            continue
        if not isinstance(own, ast.Expr) or not isinstance(call := own.value, ast.Call):
            continue
        if holders.isdisjoint(read_by([call])) and given.isdisjoint(map(last_name, call.args)):
            # `close_all()` works on what earlier calls were handed.
            if summary.rewrites and not read_by([*call.args, *call.keywords]):
                found += [*handed, own]
        elif summary.rewrites or _is_computed(call.func, selection, arguments):
            found.append(own)
        else:
            handed.append(own)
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
