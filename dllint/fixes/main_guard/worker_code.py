"""Which of a script's functions and classes a worker may run."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.mutations import changes
from dllint.syntax.nodes import Def, DefinitionNode, Function

_DATASET_METHODS = {"__getitem__", "__iter__", "get"}


def worker_code(module: ParsedModule, loaders: list[ast.AST]) -> Iterator[ast.AST]:
    """`loaders` are the expressions that build them, lead to where they are built, or feed a pool."""
    feeding = _feeding(module, loaders)
    for definition, scope in module.scope.items():
        if (
            scope is not module.tree
            or not isinstance(definition, DefinitionNode)
            or module.under_guard(definition)
        ):
            continue
        feeds = definition.name in feeding or definition in loaders
        if isinstance(definition, ast.ClassDef):
            members = {getattr(member, "name", "") for member in definition.body}
            is_dataset = bool(members & _DATASET_METHODS) and "forward" not in members
            if is_dataset or feeds:
                yield definition
            continue
        uses = module.uses(definition.name, module.tree)
        if feeds and any(_is_callback(module, use) for use in uses):
            yield definition
        elif feeds or any(module.inside(loader, definition) for loader in loaders):
            inner = (found for statement in definition.body for found in ast.walk(statement))
            yield from (found for found in inner if isinstance(found, Function | ast.ClassDef))


def feeders(module: ParsedModule, loaders: list[ast.AST]) -> list[ast.expr]:
    """The expressions that name what other modules contribute to the loaders."""
    imported = [name for name in _feeding(module, loaders) if _is_imported(module, name)]
    uses: list[ast.expr] = [use for name in imported for use in module.names[name]]
    for index, use in enumerate(uses):
        while isinstance(outer := module.parent[use], ast.Attribute):
            uses[index] = use = outer
    return uses


def _is_imported(module: ParsedModule, name: str) -> bool:
    return all(isinstance(binder, ast.alias) for binder in module.binders(name, module.tree))


def _is_callback(module: ParsedModule, use: ast.Name) -> bool:
    return module.call_of(use) is None or isinstance(module.scope[use], ast.Lambda)


def _feeding(module: ParsedModule, loaders: list[ast.AST]) -> set[str]:
    """The names that the loaders' arguments may be computed from."""
    names: set[str] = set()
    variables: set[tuple[str, ast.AST]] = set()
    pending = list(loaders)
    while pending:
        for name in ast.walk(pending.pop()):
            if isinstance(name, ast.Name) and (variable := (name.id, module.owner_of(name))) not in variables:
                variables.add(variable)
                names.add(name.id)
                pending += map(module.statement, changes(module, *variable))
                pending += (
                    found for binder in module.binders(*variable) for found in _sources(module, binder)
                )
    return names


def _sources(module: ParsedModule, binder: ast.AST) -> list[ast.AST]:
    """The code that the binder's value comes from."""
    if isinstance(binder, DefinitionNode):
        return [binder]
    if not isinstance(binder, ast.arg):
        statement = module.statement(binder)
        return [module.value_of(binder) or getattr(statement, "iter", statement)]
    function = module.scope[binder]
    if not isinstance(function, Def):
        return []
    cls = module.class_of(function)
    calls = map(module.call_of, module.names.get((cls or function).name, ()))
    return [cls or function.args, *filter(None, calls)]
