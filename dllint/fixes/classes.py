"""Whether a local class can stand at module level."""

from __future__ import annotations

import ast

from dllint.fixes import imports
from dllint.fixes.captures import Mover, imported_globally, only_import
from dllint.fixes.functions import is_constant
from dllint.fixes.module import Module, NoFix
from dllint.fixes.patch import Patch
from dllint.fixes.scopes import Def, Function, defaults, last_name
from dllint.fixes.timing import defined_above

_PLAIN_DECORATORS = ("staticmethod", "classmethod", "property", "setter", "cached_property", "dataclass")


def free_class(patch: Patch, cls: ast.ClassDef, move: Mover) -> None:
    """Moves the definitions and imports that the class needs. Raises `NoFix` if it captures a value."""
    module = patch.module
    top = module.top(cls)
    for use in module.free_names(cls):
        binders = module.binders_of(use)
        if binders == [cls] or use.id == "__class__" or defined_above(module, use, top):
            continue
        is_global = module.owner_of(use) is module.tree
        if statement := only_import(module, binders):
            _lift_import(patch, use, statement, cls)
        elif is_global and all(module.scope[binder] is not module.tree for binder in binders) and binders:
            patch.risk(f"a worker may not see the value that the global `{use.id}` gets at run time")
        elif is_global and all(map(module.importable, binders)):
            if not _runs_later(module, use, cls):
                raise NoFix(f"{use.id} is defined further down")
        elif not (len(binders) == 1 and isinstance(binders[0], Def | ast.ClassDef) and move(binders[0])):
            raise NoFix(f"the class captures {use.id}")
    if not _is_the_same_each_time(module, cls):
        patch.risk("the class statement then runs once, on import")


def _lift_import(patch: Patch, use: ast.Name, statement: str, cls: ast.ClassDef) -> None:
    module = patch.module
    top = module.top(cls)
    on_top = [found for found in module.binders(use.id, module.tree) if module.importable(found)]
    if imported_globally(module, use.id, statement):
        if _runs_later(module, use, cls) or any(module.start(found) < module.start(top) for found in on_top):
            return
    elif on_top or (module.owner_of(use) is not module.tree and not module.is_free(use.id)):
        raise NoFix(f"{use.id} means something else at module level")
    imports.add(patch, statement, top)
    patch.risk(f"`{use.id}` is then imported with the module")


def _runs_later(module: Module, use: ast.Name, cls: ast.ClassDef) -> bool:
    """Whether it is in the body of a method, which the class statement does not run."""
    scope = module.scope[use]
    while module.inside(scope, cls) and not isinstance(scope, Function):
        scope = module.scope[scope]
    return module.inside(scope, cls)


def _is_the_same_each_time(module: Module, cls: ast.ClassDef) -> bool:
    """Whether making it once, and early, is as good as making it at each call."""
    decorators = list(cls.decorator_list)
    for member in cls.body:
        if isinstance(member, Def):
            decorators += member.decorator_list
            values = list(defaults(member).values())
        elif isinstance(member, ast.Assign | ast.AnnAssign | ast.Expr):
            values = [member.value] if member.value else []
        elif isinstance(member, ast.Pass):
            continue
        else:
            return False
        if not all(map(is_constant, values)):
            return False
    if cls.keywords or any(isinstance(base, ast.Call) for base in cls.bases):
        return False
    # `Local.count += 1`, `cls.cache = ...` or `type(self).n = ...` would outlast the call.
    stores = (found for group in module.attributes.values() for found in group)
    holders = [found.value for found in stores if not isinstance(found.ctx, ast.Load)]
    shared = any(
        last_name(holder) == cls.name
        or (last_name(holder) in ("cls", "type", "__class__") and module.inside(holder, cls))
        for holder in holders
    )
    return not shared and all(last_name(decorator) in _PLAIN_DECORATORS for decorator in decorators)
