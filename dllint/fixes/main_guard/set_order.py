"""Uses of a set that show its order, which for strings differs from one process to the next."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from dllint.fixes.analysis.codebase import Codebase
from dllint.fixes.analysis.escapes import Escapes, Occurrence
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.main_guard.provenance import NodeRef
from dllint.syntax.nodes import last_name

_BLIND_TO_ORDER = re.compile(
    r"sorted|len|bool|set|frozenset|min|max|any|all|isinstance|print|is(subset|superset|disjoint)|add_argument"
)
_COMBINING = ("union", "intersection", "difference", "symmetric_difference", "copy")
_OPERATORS = (ast.BitOr, ast.BitAnd, ast.BitXor, ast.Sub)


def order_shown(codebase: Codebase, code: Iterable[NodeRef]) -> Iterator[NodeRef]:
    """Yields the expressions, anywhere, that take the items of a set of this code in its order."""
    starts = [occurrence for module, node in code if (occurrence := _set_made_by(module, node))]
    for occurrence in _Sets(codebase).follow(starts):
        if _shows_order(codebase, occurrence.module, occurrence.node):
            yield NodeRef(occurrence.module, occurrence.node)


class _Sets(Escapes):
    """Follows a set and the sets that are made from it, but not its items."""

    def onward(self, occurrence: Occurrence) -> Iterator[Occurrence]:
        module, parent = occurrence.module, occurrence.module.parent[occurrence.node]
        call = module.call_of(parent)
        if not occurrence.is_bare:
            yield from super().onward(occurrence)
        elif isinstance(parent, ast.BinOp):
            yield replace(occurrence, node=parent)
        elif call and last_name(call) in _COMBINING:
            yield replace(occurrence, node=call)
        elif isinstance(parent, ast.Call) and self.codebase.library_name(module, parent.func):
            return
        elif not isinstance(parent, ast.For | ast.comprehension | ast.Subscript):
            yield from super().onward(occurrence)


def _set_made_by(module: ParsedModule, node: ast.AST) -> Occurrence | None:
    if isinstance(node, ast.Set):
        has_only_numbers = all(isinstance(getattr(item, "value", None), int) for item in node.elts)
        return None if has_only_numbers else Occurrence(module, node)
    if isinstance(node, ast.BinOp) and isinstance(node.op, _OPERATORS):
        is_of_views = any(last_name(side) in ("keys", "items") for side in (node.left, node.right))
        return Occurrence(module, node) if is_of_views else None
    if isinstance(node, ast.Call):
        first = last_name(node.args[0]) if node.args else ""
        if module.qualified(node.func).startswith(("builtins.set.", "builtins.frozenset.")):
            return Occurrence(module, node)
        if module.qualified(node.func) in ("builtins.set", "builtins.frozenset") and first != "range":
            return Occurrence(module, node)
        if last_name(node) in ("defaultdict", "map") and first in ("set", "frozenset"):
            return Occurrence(module, node, is_boxed=True)
    return Occurrence(module, node) if isinstance(node, ast.SetComp) else None


def _shows_order(codebase: Codebase, module: ParsedModule, node: ast.AST) -> bool:
    parent = module.parent[node]
    if isinstance(parent, ast.comprehension):
        whole = module.parent[parent]
        return node is parent.iter and not isinstance(whole, ast.SetComp) and not _is_sorted(module, whole)
    if isinstance(parent, ast.Attribute):
        return parent.attr == "pop"
    if isinstance(parent, ast.Assign):
        return isinstance(parent.targets[0], ast.Tuple | ast.List)
    if isinstance(parent, ast.AugAssign):
        return isinstance(parent.op, ast.Add)
    if isinstance(parent, ast.keyword):
        parent = module.parent[parent]
    if isinstance(parent, ast.Call):
        if codebase.definition(module, parent.func) or last_name(parent) in _COMBINING:
            return False
        # The items of a `Counter` or a dict stand in the order in which they came.
        if last_name(parent).endswith("update") and isinstance(parent.func, ast.Attribute):
            return not _is_a_set(module, parent.func.value)
        return not _is_sorted(module, node)
    return isinstance(parent, ast.For | ast.Starred | ast.YieldFrom | ast.FormattedValue)


def _is_sorted(module: ParsedModule, node: ast.AST) -> bool:
    """Whether the node goes straight to a call whose result is the same for any order."""
    parent = module.parent[node]
    call = module.parent[parent] if isinstance(parent, ast.keyword) else parent
    if not isinstance(call, ast.Call):
        return False
    if last_name(call) in ("list", "tuple"):
        return _is_sorted(module, call) or _is_sorted_next(module, call)
    # Items with equal keys keep their order.
    return bool(_BLIND_TO_ORDER.fullmatch(last_name(call))) and all(k.arg != "key" for k in call.keywords)


def _is_sorted_next(module: ParsedModule, value: ast.expr) -> bool:
    statement = module.parent[value]
    if not isinstance(statement, ast.Assign):
        return False
    following = module.statements_after(statement)[:1]
    return [*map(ast.unparse, following)] == [f"{ast.unparse(statement.targets[0])}.sort()"]


def _is_a_set(module: ParsedModule, node: ast.expr) -> bool:
    values = module.values_of(node)
    return bool(values) and all(value and _set_made_by(module, value) for value in values)
