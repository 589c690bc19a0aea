"""How the code round a moved definition uses it, and keeping those uses right."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.movables import Movable
from dllint.fixes.analysis.timing import in_loop
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.fixes.hoist.callers import Callers
from dllint.fixes.hoist.captures import Captures
from dllint.syntax.nodes import Def, Function, dotted, nodes, positional_parameters


def local_name_of(module: ParsedModule, node: Movable) -> str | None:
    """Returns the variable that stands for the definition and never for anything else."""
    binder, scope = _binder(module, node), module.scope[node]
    name = dotted(binder) if isinstance(binder, ast.Name) else getattr(binder, "name", None)
    if not name or isinstance(scope, ast.ClassDef) or module.owner(name, scope) is not scope:
        return None
    declared = any(name in found.names for found in nodes(scope, ast.Nonlocal))
    return name if module.binders(name, scope) == [binder] and not declared else None


def rename(patch: Patch, node: Movable, name: str, *, everywhere: bool) -> None:
    """Points the uses of a definition's variable, or only those inside the definition, at a new name."""
    for use in _uses(patch.module, node):
        if (
            use.id != name
            and isinstance(use.ctx, ast.Load)
            and (everywhere or patch.module.inside(use, node))
        ):
            patch.replace(use, name)


def returned_at_once(module: ParsedModule, function: Def, point: ast.AST) -> ast.Name | None:
    """Returns the `f` of a `return f` that follows the definition and is its only use."""
    following = module.statements_after(function)
    uses = _uses(module, function)
    if point is function and len(uses) == 1 and following and isinstance(following[0], ast.Return):
        return uses[0] if following[0].value is uses[0] else None
    return None


def check_defaults(patch: Patch, function: Function, staying: Sequence[ast.arg], callers: Callers) -> None:
    """Checks that no call overrides by position a default that a `partial` will bind by keyword."""
    positional = positional_parameters(function)
    first = min((positional.index(arg) for arg in staying if arg in positional), default=None)
    if first is None:
        return
    is_passed = any(len(call.args) > first or nodes(call, ast.Starred) for call in callers.calls)
    if is_passed or (first == 0 and callers.is_handed_an_argument):
        raise NoFix("a default is overridden by position")
    if not callers.are_all_seen:
        patch.risk(f"`{positional[first].arg}` can no longer be passed by position")


def share_state(patch: Patch, function: Def, point: ast.AST, captures: Captures) -> None:
    """Points the enclosing function's later uses of the state at the new object."""
    module = patch.module
    scope = module.scope[function]
    for name in captures.state:
        owner = module.owner_of(captures.values[name][0])
        if owner is not scope or in_loop(module, function):
            raise NoFix(f"several functions would share `{name}`")
        for use in module.uses(name, owner):
            if module.inside(use, function) or (
                module.scope[use] is scope and module.start(use) < module.start(point)
            ):
                continue
            follows = any(module.inside(use, found) for found in module.block(function))
            plain = isinstance(use.ctx, ast.Load) and module.scope[use] is scope
            if not (follows and plain and local_name_of(module, function)):
                raise NoFix(f"`{name}` is shared with other code")
            patch.replace(use, f"{function.name}.{name}")


def _binder(module: ParsedModule, node: Movable) -> ast.AST | None:
    if not isinstance(node, ast.Lambda):
        return node
    parent = module.parent[node]
    return parent.targets[0] if isinstance(parent, ast.Assign) and len(parent.targets) == 1 else None


def _uses(module: ParsedModule, node: Movable) -> list[ast.Name]:
    binder = _binder(module, node)
    name = binder.id if isinstance(binder, ast.Name) else getattr(binder, "name", "")
    return module.uses(name, module.owner(name, module.scope[node]))
