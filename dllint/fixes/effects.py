"""What a statement may do besides binding names: change a value in place, or draw random numbers."""

from __future__ import annotations

import ast
import re

from dllint.fixes.module import Module
from dllint.fixes.scopes import Def, dotted, last_name, nodes

_RANDOM = re.compile(
    r"(?:numpy\.)?random\.(?!Random|default_rng|.*seed)"
    r"|torch\.(?:rand(?!om\.)|normal|bernoulli|multinomial)|torch\..*\.random_split"
)
_MUTATORS = re.compile(r"append|extend|insert|add(?:_\w+)?|update|setdefault|pop|remove|sort|reverse|clear")
_CHANGES_ITS_ARGUMENT = re.compile(r"shuffle|setattr|(?:update|merge|add_)\w*")
_REPORTS = ("info", "debug", "dump", "save", "log", "write", "head", "describe", "to_csv")


def changes(module: Module, name: str, owner: ast.AST) -> list[ast.Name]:
    """The uses that may change the variable's value in place."""
    return [use for use in module.uses(name, owner) if _changes(module, use, owner)]


def draws(module: Module, node: ast.AST, seen: frozenset[ast.AST] = frozenset()) -> bool:
    """Whether it uses a global random generator, be it through the module's functions."""
    for call in nodes(node, ast.Call):
        if _RANDOM.match(module.qualified(call.func)):
            return True
        callees = module.binders_of(call.func) if isinstance(call.func, ast.Name) else []
        functions = [found for found in callees if isinstance(found, Def) and found not in seen]
        if any(draws(module, function, seen | {function}) for function in functions):
            return True
    return False


def _changes(module: Module, use: ast.Name, owner: ast.AST) -> bool:
    statement = module.statement(use)
    action = statement.value if isinstance(statement, ast.Expr) else None
    part: ast.expr = use
    while isinstance(outer := module.parent[part], ast.Attribute | ast.Subscript) and outer.value is part:
        part = outer
    if part is use:
        return isinstance(action, ast.Call) and use in action.args and _changes_arguments(module, action)
    if not isinstance(getattr(part, "ctx", None), ast.Load):
        return True
    call = module.call_of(part)
    # A method whose result is dropped is called for its effect.
    for_effect = call is action and module.scope[use] is owner and last_name(part) not in _REPORTS
    return call is not None and (for_effect or bool(_MUTATORS.fullmatch(last_name(part))))


def _changes_arguments(module: Module, call: ast.Call) -> bool:
    binders = module.binders_of(call.func) if isinstance(call.func, ast.Name) else []
    if len(binders) != 1 or not isinstance(function := binders[0], Def):
        return bool(_CHANGES_ITS_ARGUMENT.fullmatch(last_name(call)))
    own = {arg.arg for arg in function.args.args}
    return any(
        dotted(part.value) in own
        and (isinstance(part.ctx, ast.Store) or _MUTATORS.fullmatch(last_name(part)))
        for part in ast.walk(function)
        if isinstance(part, ast.Attribute | ast.Subscript)
    )
