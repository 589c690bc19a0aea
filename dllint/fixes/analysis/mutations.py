"""Which code may change a variable's value in place, or give a global another value."""

from __future__ import annotations

import ast

from dllint.fixes.analysis.codebase import Codebase, Global, Origin
from dllint.fixes.analysis.module import ParsedModule
from dllint.syntax.effects import LIKELY, is_called_for_effect, is_changed, is_store, with_parts
from dllint.syntax.nodes import Def, dotted, is_assigned, last_name


def changes(module: ParsedModule, name: str, owner: ast.AST) -> list[ast.Name]:
    """Returns the uses of a variable that may change its value in place. Aliases are not followed."""
    return [use for use in module.uses(name, owner) if _changes(module, use, owner)]


def run_time_changes(codebase: Codebase, variable: Global) -> list[tuple[ParsedModule, ast.AST]]:
    """Returns what may bind a global or change its value, other than when the modules are imported."""
    found = [(variable.module, binder) for binder in variable.binders]
    found += [(user, use) for user, use in codebase.references(variable) if _changes_global(user, use)]
    found += codebase.rebindings(variable)
    return [(user, node) for user, node in found if not _runs_on_import(codebase, user, node, set())]


def changed_global(codebase: Codebase, module: ParsedModule, use: ast.expr) -> Origin | None:
    """Returns the global that this use may change, if any. `cls` stands for the class of its method."""
    if not _changes_global(module, use) and not is_assigned(use):
        return None
    if dotted(use) == "cls" or last_name(use) == "__class__":
        classes = module.classes_around(use)
        return Global(module, classes[-1].name) if classes else None
    return codebase.origin(module, use)


def _changes_global(module: ParsedModule, use: ast.expr) -> bool:
    return is_store(use) or _changes(module, use, module.tree)


def _runs_on_import(codebase: Codebase, module: ParsedModule, node: ast.AST, seen: set[ast.AST]) -> bool:
    """Whether a node runs only on import, be it in a function, as in a decorator that fills a registry."""
    function = _outermost_function(module, node)
    if function is None:
        return not module.under_guard(node)
    if function in seen or function.name == "__init_subclass__":
        return True
    seen.add(function)
    uses = codebase.uses_of(module, function)
    return bool(uses) and all(_runs_on_import(codebase, user, use, seen) for user, use in uses)


def _outermost_function(module: ParsedModule, node: ast.AST) -> Def | None:
    function = None
    scope = module.scope[node]
    while scope is not module.tree:
        if isinstance(scope, Def):
            function = scope
        scope = module.scope[scope]
    return function


def _changes(module: ParsedModule, use: ast.expr, owner: ast.AST) -> bool:
    is_in_own_scope = module.scope[use] is owner
    return any(
        is_changed(module, part, LIKELY) or (is_in_own_scope and is_called_for_effect(module, part, LIKELY))
        for part in with_parts(module, use)
    )
