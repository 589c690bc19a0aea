"""What a statement may do besides binding names: change a value in place."""

from __future__ import annotations

import ast
import re

from dllint.fixes.analysis.codebase import Codebase, Global, Origin
from dllint.fixes.analysis.module import ParsedModule
from dllint.syntax.effects import CHANGING, is_store
from dllint.syntax.nodes import Def, dotted, last_name

_MUTATORS = re.compile("|".join((*CHANGING, "sort", "reverse", r"add(?:_\w+)?")))
_CHANGES_ITS_ARGUMENT = re.compile(r"shuffle|setattr|(?:update|merge|add_)\w*")
_REPORTS = ("info", "debug", "dump", "save", "log", "write", "head", "describe", "to_csv")


def changes(module: ParsedModule, name: str, owner: ast.AST) -> list[ast.Name]:
    """The uses that may change the variable's value in place."""
    return [use for use in module.uses(name, owner) if _changes(module, use, owner)]


def run_time_changes(codebase: Codebase, variable: Global) -> list[tuple[ParsedModule, ast.AST]]:
    """What may bind the variable or change its value, other than when the modules are imported."""
    found = [(variable.module, binder) for binder in variable.binders]
    found += [(user, use) for user, use in codebase.references(variable) if is_change(user, use)]
    found += codebase.rebindings(variable)
    return [(user, node) for user, node in found if not _runs_on_import(codebase, user, node, set())]


def changed_global(codebase: Codebase, module: ParsedModule, use: ast.expr) -> Origin | None:
    """The global that this use may change, if any. `cls` stands for the class of its method."""
    if not is_change(module, use) and not isinstance(getattr(use, "ctx", None), ast.Store):
        return None
    if dotted(use) == "cls" or last_name(use) == "__class__":
        classes = [outer for outer in module.ancestors(use) if isinstance(outer, ast.ClassDef)]
        return Global(module, classes[-1].name) if classes else None
    return codebase.origin(module, use)


def is_change(module: ParsedModule, use: ast.expr) -> bool:
    """Whether a use of a global gives it another value, or may change its value in place."""
    return is_store(use) or _changes(module, use, module.tree)


def _runs_on_import(codebase: Codebase, module: ParsedModule, node: ast.AST, seen: set[ast.AST]) -> bool:
    """Whether it runs only then, be it in a function, as a decorator that fills a registry does."""
    function, scope = None, module.scope[node]
    while scope is not module.tree:
        function, scope = scope if isinstance(scope, Def) else function, module.scope[scope]
    if function is None:
        return not module.under_guard(node)
    if function in seen or function.name == "__init_subclass__":
        return True
    seen.add(function)
    uses = codebase.uses_of(module, function)
    return bool(uses) and all(_runs_on_import(codebase, user, use, seen) for user, use in uses)


def _changes(module: ParsedModule, use: ast.expr, owner: ast.AST) -> bool:
    statement = module.statement(use)
    action = statement.value if isinstance(statement, ast.Expr) else None
    part: ast.expr = use
    while isinstance(outer := module.parent[part], ast.Attribute | ast.Subscript) and outer.value is part:
        part = outer
    if part is use:
        return isinstance(action, ast.Call) and use in action.args and _changes_arguments(module, action)
    if is_store(part):
        return True
    call = module.call_of(part)
    # A method whose result is dropped is called for its effect.
    for_effect = call is action and module.scope[use] is owner and last_name(part) not in _REPORTS
    return call is not None and (for_effect or bool(_MUTATORS.fullmatch(last_name(part))))


def _changes_arguments(module: ParsedModule, call: ast.Call) -> bool:
    binders = module.binders_of(call.func) if isinstance(call.func, ast.Name) else []
    if len(binders) != 1 or not isinstance(function := binders[0], Def):
        return bool(_CHANGES_ITS_ARGUMENT.fullmatch(last_name(call.func)))
    own = {arg.arg for arg in function.args.args}
    return any(
        dotted(part.value) in own
        and (isinstance(part.ctx, ast.Store) or _MUTATORS.fullmatch(last_name(part)))
        for part in ast.walk(function)
        if isinstance(part, ast.Attribute | ast.Subscript)
    )
