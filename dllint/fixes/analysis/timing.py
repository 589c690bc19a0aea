"""Whether a variable has its last value at some point of the code."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from dllint.fixes.analysis.module import ParsedModule
from dllint.syntax.nodes import Comprehension, Loop

_EXITS = (ast.Return, ast.Raise, ast.Continue, ast.Break)


@dataclass(frozen=True)
class Timing:
    """When a variable is bound, as seen from one point of the code."""

    # It has a value on every path to the point.
    bound: bool
    # Bindings further down that can run after the point.
    later: list[ast.AST]
    # A loop round the point can bind it again.
    repeated: bool
    # Another function can bind it.
    elsewhere: bool

    @property
    def settled(self) -> bool:
        return self.bound and not (self.later or self.repeated or self.elsewhere)


def timing(
    module: ParsedModule, name: str, owner: ast.AST, point: ast.AST, ignore: ast.AST | None = None
) -> Timing:
    """Tells when a variable is bound, as seen from a point. Bindings inside `ignore` do not count."""
    while (scope := module.scope[point]) is not owner and scope is not module.tree:
        point = scope
    if isinstance(owner, Comprehension):
        return Timing(bound=True, later=[], repeated=True, elsewhere=False)
    binders = [
        binder
        for binder in module.binders(name, owner)
        if not _is_declaration(module, binder) and (ignore is None or not _within(module, binder, ignore))
    ]
    own = [binder for binder in binders if module.scope[binder] is owner]
    loops = [outer for outer in _up_to(module, point, owner) if isinstance(outer, Loop)]
    looped = any(module.inside(binder, loop) for binder in own for loop in loops)
    later = [
        binder
        for binder in own
        if _takes_effect(module, binder) > module.start(point) and _can_follow(module, point, binder)
    ]
    return Timing(_is_bound(module, own, owner, point), later, looped, len(own) < len(binders))


def in_loop(module: ParsedModule, node: ast.AST) -> bool:
    return any(isinstance(outer, Loop) for outer in _up_to(module, node, module.scope[node]))


def _can_follow(module: ParsedModule, point: ast.AST, other: ast.AST) -> bool:
    """Whether a node further down can run after the point, loops aside."""
    others = [other, *module.ancestors(other)]
    protected = any(isinstance(outer, ast.Try | ast.With) for outer in module.ancestors(point))
    for inner in (point, *module.ancestors(point)):
        if inner in others:
            break
        block = module.block(inner)
        if block and not any(outer in block for outer in others):
            parent = module.parent[inner]
            other_arm = isinstance(parent, ast.If) and parent in others
            if other_arm or (isinstance(block[-1], ast.Return) and not protected):
                return False
    return True


def _within(module: ParsedModule, binder: ast.AST, outer: ast.AST) -> bool:
    return binder is not outer and module.inside(binder, outer)


def _up_to(module: ParsedModule, node: ast.AST, scope: ast.AST) -> list[ast.AST]:
    chain = list(module.ancestors(node))
    return chain[: chain.index(scope)]


def _is_declaration(module: ParsedModule, binder: ast.AST) -> bool:
    parent = module.parent[binder]
    return isinstance(parent, ast.AnnAssign) and parent.value is None


def _takes_effect(module: ParsedModule, binder: ast.AST) -> int:
    if isinstance(binder, ast.ExceptHandler):
        return module.end(binder)
    statement = module.statement(binder)
    whole = statement is binder or isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign)
    return module.end(statement if whole and not isinstance(binder, ast.arg) else binder)


def _is_bound(module: ParsedModule, binders: list[ast.AST], owner: ast.AST, point: ast.AST) -> bool:
    if any(isinstance(getattr(binder, "ctx", None), ast.Del) for binder in binders):
        binders = [binder for binder in binders if module.start(binder) < module.start(point)]
        if any(isinstance(getattr(binder, "ctx", None), ast.Del) for binder in binders):
            return False
    if any(isinstance(binder, ast.arg) for binder in binders):
        return True
    # A walrus may sit in a part of its statement that does not run.
    sure = {
        module.statement(found) for found in binders if not isinstance(module.parent[found], ast.NamedExpr)
    }
    for inner in (point, *_up_to(module, point, owner)):
        block, parent = module.block(inner), module.parent[inner]
        if isinstance(inner, ast.stmt) and _binds(block[: block.index(inner)], sure):
            return True
        if parent in sure and isinstance(parent, ast.For | ast.With) and inner in parent.body:
            return True
    return False


def _binds(block: list[ast.stmt], sure: set[ast.stmt]) -> bool:
    """Whether every path through the block binds the variable or leaves."""
    for statement in block:
        if isinstance(statement, ast.If):
            found = _binds(statement.body, sure) and _binds(statement.orelse, sure)
        elif isinstance(statement, ast.With):
            found = statement in sure or _binds(statement.body, sure)
        elif isinstance(statement, ast.Try):
            arms = [statement.body + statement.orelse, *(handler.body for handler in statement.handlers)]
            found = all(_binds(arm, sure) for arm in arms)
        else:
            found = isinstance(statement, _EXITS) or (
                statement in sure and not isinstance(statement, Loop | ast.Match)
            )
        if found:
            return True
    return False
