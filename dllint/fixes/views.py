"""A dict view becomes a list."""

from __future__ import annotations

import ast

from dllint.finding import Finding, Fix
from dllint.fixes.module import Module, NoFix
from dllint.fixes.patch import Patch
from dllint.fixes.scopes import dotted, last_name
from dllint.fixes.timing import in_loop

_READERS = ("len", "list", "sorted", "tuple", "set", "enumerate", "zip", "iter", "sum", "min", "max")
_FRESH = ("dict", "load", "loads", "safe_load", "OrderedDict", "Counter")


def to_list(module: Module, finding: Finding) -> Fix:
    call = module.at(finding.location, ast.Call)
    if not isinstance(call.func, ast.Attribute) or module.binders(
        "list", module.owner("list", module.scope[call])
    ):
        raise NoFix("`list` means something else here")
    patch = Patch(module)
    patch.insert(module.start(call), "list(")
    patch.insert(module.end(call), ")")
    statement = module.statement(call)
    targets = getattr(statement, "targets", []) if getattr(statement, "value", None) is call else []
    uses = _uses(module, targets[0]) if len(targets) == 1 else []
    if any(_is_set_operation(module, use) for use in uses):
        raise NoFix("it is used as a set")
    if not _is_final(module, call.func.value, call):
        patch.risk("the list does not follow later changes to the dict")
    kept = len(targets) == 1 and isinstance(targets[0], ast.Attribute)
    private = (
        module.is_script or call.func.attr == "values" or (kept and last_name(targets[0]).startswith("_"))
    )
    if not (kept and private and all(_only_reads(module, use) for use in uses)):
        patch.risk("other code may use it as a set")
    return patch.fix(f"Store a list of the {call.func.attr}")


def _uses(module: Module, target: ast.expr) -> list[ast.expr]:
    if isinstance(target, ast.Name):
        return [use for use in module.uses(target.id, module.owner_of(target)) if use is not target]
    return [use for use in module.attributes.get(last_name(target), ()) if use is not target]


def _is_set_operation(module: Module, use: ast.expr) -> bool:
    parent = module.parent[use]
    return isinstance(parent, ast.BinOp) or last_name(parent) in ("isdisjoint", "mapping")


def _only_reads(module: Module, use: ast.expr) -> bool:
    parent = module.parent[use]
    if isinstance(parent, ast.Compare):
        return use is parent.comparators[0] and isinstance(parent.ops[0], ast.In | ast.NotIn)
    if isinstance(parent, ast.Subscript):
        return isinstance(parent.ctx, ast.Load)
    return isinstance(parent, ast.For | ast.comprehension) or (
        isinstance(parent, ast.Call) and dotted(parent.func) in _READERS
    )


def _is_final(module: Module, mapping: ast.expr, view: ast.Call) -> bool:
    """Whether nothing can change the dict once the view is made."""
    if isinstance(mapping, ast.Dict | ast.DictComp) or (
        isinstance(mapping, ast.Call) and last_name(mapping) in _FRESH
    ):
        return True
    if not dotted(mapping) or in_loop(module, view):
        return False
    if isinstance(mapping, ast.Attribute) and not (module.is_script and module.is_self(mapping.value)):
        return False
    for use in _uses(module, mapping):
        parent = module.parent[use]
        before = module.scope[use] is module.scope[view] and module.start(use) < module.start(view)
        if isinstance(getattr(use, "ctx", None), ast.Store):
            value = module.value_of(use)
            if value is None or dotted(value) or not _is_final(module, value, view):
                return False
        elif isinstance(parent, ast.Attribute):
            if not before and parent.attr not in ("keys", "values", "items", "get"):
                return False
        elif not _only_reads(module, use) and not (before and isinstance(parent, ast.Subscript)):
            return False
    if isinstance(mapping, ast.Name):
        return module.owner_of(mapping) is module.scope[view] and all(
            isinstance(found, ast.Name) for found in module.binders_of(mapping)
        )
    return any(isinstance(getattr(use, "ctx", None), ast.Store) for use in _uses(module, mapping))
