"""A dict view becomes a list."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from dllint.finding import Finding, Fix
from dllint.fixes.analysis.escapes import Escapes, Occurrence
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.reflection import is_namespace, reads_any_attribute
from dllint.fixes.analysis.timing import in_loop
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.syntax.effects import CHANGING, is_store
from dllint.syntax.nodes import dotted, last_name

_READERS = ("len", "list", "sorted", "tuple", "set", "enumerate", "zip", "iter", "sum", "min", "max")
_FRESH = re.compile(
    r"builtins\.dict|collections\.(?:OrderedDict|Counter)|(?:json|pickle|yaml|torch)\.\w*loads?"
)


def to_list(patch: Patch, finding: Finding) -> Fix:
    module, codebase = patch.module, patch.codebase
    call = module.at(finding.location, ast.Call)
    is_hidden = module.binders("list", module.owner("list", module.scope[call]))
    if not isinstance(call.func, ast.Attribute) or is_hidden:
        raise NoFix("`list` means something else here")
    patch.insert(module.start(call), "list(")
    patch.insert(module.end(call), ")")
    places = Escapes(codebase).follow([Occurrence(module, call)])
    if any(_is_set_operation(place.module, place.node) for place in places if _is_view(place, call)):
        raise NoFix("it is used as a set, or compared as one")
    if not _is_final(patch, call.func.value, call):
        if _is_changed_later(patch, call.func.value, call):
            raise NoFix("the dict changes later, and a list would not follow it")
        patch.risk("the list does not follow later changes to the dict")
    statement = module.statement(call)
    targets = getattr(statement, "targets", []) if getattr(statement, "value", None) is call else []
    kept = len(targets) == 1 and isinstance(targets[0], ast.Attribute)
    uses = _uses(patch, module, targets[0]) if kept else []
    private = (
        module.is_script or call.func.attr == "values" or (kept and last_name(targets[0]).startswith("_"))
    )
    is_only_read = kept and all(_only_reads(user, use) for user, use in uses)
    if not (private and is_only_read) or _may_be_read_unnamed(patch):
        patch.risk("other code may tell a list from a view")
    return patch.fix(f"Store a list of the {call.func.attr}")


def _is_view(place: Occurrence, view: ast.Call) -> bool:
    """Its items are followed too, through subscripts and loop variables."""
    node = place.node
    binders = place.module.binders_of(node) if isinstance(node, ast.Name) else []
    is_item = any(not isinstance(b, ast.arg) and place.module.value_of(b) is None for b in binders)
    is_named = (
        bool(dotted(node)) or last_name(node) == "getattr" or is_namespace(getattr(node, "value", node))
    )
    return node is view or (is_named and not is_item)


def _uses(patch: Patch, module: ParsedModule, target: ast.expr) -> list[tuple[ParsedModule, ast.expr]]:
    found: Sequence[tuple[ParsedModule, ast.expr]] = [
        *patch.codebase.attributes(last_name(target)),
        *patch.codebase.spellings(last_name(target)),
    ]
    if isinstance(target, ast.Name):
        found = patch.codebase.uses_of(module, target, target.id)
    return [(user, use) for user, use in found if use is not target]


def _is_set_operation(module: ParsedModule, use: ast.AST) -> bool:
    parent = module.parent[use]
    if isinstance(parent, ast.Compare):
        return not isinstance(parent.ops[0], ast.In | ast.NotIn | ast.Is | ast.IsNot)
    return isinstance(parent, ast.BinOp | ast.AugAssign) or last_name(parent) in ("isdisjoint", "mapping")


def _may_be_read_unnamed(patch: Patch) -> bool:
    """Whether the file, or one that imports it, reads attributes whose names it does not spell."""
    return any(map(reads_any_attribute, [patch.module, *patch.codebase.users(patch.module)]))


def _is_changed_later(patch: Patch, mapping: ast.expr, view: ast.Call) -> bool:
    """Whether code is in sight that changes the dict once the view is made."""
    module = patch.module
    uses = _uses(patch, module, mapping) if dotted(mapping) else []
    if isinstance(mapping, ast.Name):
        stores = (target for _, use in uses for target in getattr(module.parent.get(use), "targets", ()))
        uses += [
            use
            for target in stores
            if isinstance(target, ast.Attribute)
            for use in _uses(patch, module, target)
        ]
    for user, use in uses:
        parent = user.parent[use]
        is_earlier = user.scope[use] is module.scope[view] and user.start(use) < module.start(view)
        is_write = (isinstance(parent, ast.Subscript) and is_store(parent)) or last_name(parent) in CHANGING
        if is_write and getattr(parent, "value", None) is use and not is_earlier:
            return True
    return False


def _only_reads(module: ParsedModule, use: ast.expr) -> bool:
    parent = module.parent[use]
    if isinstance(parent, ast.Compare):
        return use is parent.comparators[0] and isinstance(parent.ops[0], ast.In | ast.NotIn)
    if isinstance(parent, ast.Subscript):
        return isinstance(parent.ctx, ast.Load)
    return isinstance(parent, ast.For | ast.comprehension) or (
        isinstance(parent, ast.Call) and dotted(parent.func) in _READERS
    )


def _is_final(patch: Patch, mapping: ast.expr, view: ast.Call) -> bool:
    """Whether nothing can change the dict once the view is made."""
    module = patch.module
    if isinstance(mapping, ast.Dict | ast.DictComp) or (
        isinstance(mapping, ast.Call) and _FRESH.fullmatch(patch.codebase.library_name(module, mapping.func))
    ):
        return True
    if not dotted(mapping) or in_loop(module, view):
        return False
    if isinstance(mapping, ast.Attribute) and not (module.is_script and module.is_self(mapping.value)):
        return False
    uses = _uses(patch, module, mapping)
    for user, use in uses:
        if user is not module:
            return False
        parent = module.parent[use]
        before = module.scope[use] is module.scope[view] and module.start(use) < module.start(view)
        if isinstance(getattr(use, "ctx", None), ast.Store):
            value = module.value_of(use)
            if value is None or dotted(value) or not _is_final(patch, value, view):
                return False
        elif isinstance(parent, ast.Attribute):
            if not (before and module.call_of(parent)) and parent.attr not in (
                "keys",
                "values",
                "items",
                "get",
            ):
                return False
        elif not _only_reads(module, use) and not (before and isinstance(parent, ast.Subscript)):
            return False
    if isinstance(mapping, ast.Name):
        return module.owner_of(mapping) is module.scope[view] and all(
            isinstance(found, ast.Name) for found in module.binders_of(mapping)
        )
    return any(isinstance(getattr(use, "ctx", None), ast.Store) for _, use in uses)
