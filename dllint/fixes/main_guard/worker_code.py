"""Which of a script's functions and classes a worker may run."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.mutations import changes
from dllint.graphs import closure
from dllint.syntax.nodes import Def, DefinitionNode, Function, walk

_DATASET_METHODS = {"__getitem__", "__iter__", "get"}

# A name, and the scope that owns it.
_Variable = tuple[str, ast.AST]


def worker_code(module: ParsedModule, loaders: list[ast.AST]) -> Iterator[ast.AST]:
    """Yields the script's definitions that a worker may run, given the expressions that feed workers."""
    feeding = _feeding(module, loaders)
    for definition in module.scope:
        if not isinstance(definition, DefinitionNode) or not module.importable(definition):
            continue
        feeds = definition.name in feeding or definition in loaders
        if isinstance(definition, ast.ClassDef):
            if feeds or _is_dataset(definition):
                yield definition
            continue
        uses = module.uses(definition.name, module.tree)
        if feeds and any(_is_callback(module, use) for use in uses):
            yield definition
        elif feeds or any(module.inside(loader, definition) for loader in loaders):
            yield from (
                found for found in walk(definition.body) if isinstance(found, Function | ast.ClassDef)
            )


def _is_dataset(cls: ast.ClassDef) -> bool:
    members = {getattr(member, "name", "") for member in cls.body}
    return bool(members & _DATASET_METHODS) and "forward" not in members


def feeders(module: ParsedModule, loaders: list[ast.AST]) -> list[ast.expr]:
    """Returns the expressions that name what other modules contribute to the loaders."""
    imported = [name for name in _feeding(module, loaders) if _is_imported(module, name)]
    return [_whole_dotted_name(module, use) for name in imported for use in module.names[name]]


def _whole_dotted_name(module: ParsedModule, start: ast.expr) -> ast.expr:
    outer = module.parent[start]
    return _whole_dotted_name(module, outer) if isinstance(outer, ast.Attribute) else start


def _is_imported(module: ParsedModule, name: str) -> bool:
    return all(isinstance(binder, ast.alias) for binder in module.binders(name, module.tree))


def _is_callback(module: ParsedModule, use: ast.Name) -> bool:
    return module.call_of(use) is None or isinstance(module.scope[use], ast.Lambda)


def _feeding(module: ParsedModule, loaders: list[ast.AST]) -> set[str]:
    """Returns the names that the loaders' arguments may be computed from.

    Unlike `Provenance.behind` it stays in the script, and takes in the calls that give a parameter its value.
    """

    def variables_in(code: list[ast.AST]) -> list[_Variable]:
        return [(name.id, module.owner_of(name)) for name in walk(code) if isinstance(name, ast.Name)]

    def inputs_of(variable: _Variable) -> list[_Variable]:
        code = [found for binder in module.binders(*variable) for found in _sources(module, binder)]
        return variables_in([*code, *map(module.statement, changes(module, *variable))])

    return {name for name, _ in closure(variables_in(loaders), inputs_of)}


def _sources(module: ParsedModule, binder: ast.AST) -> list[ast.AST]:
    """Returns the code that the binder's value comes from."""
    if isinstance(binder, DefinitionNode):
        return [binder]
    if not isinstance(binder, ast.arg):
        statement = module.statement(binder)
        return [module.value_of(binder) or getattr(statement, "iter", statement)]
    function = module.scope[binder]
    if not isinstance(function, Def):
        return []
    cls = module.class_of(function)
    return [cls or function.args, *module.calls_by_name((cls or function).name)]
