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
from dllint.syntax.effects import MUTATORS, is_store
from dllint.syntax.nodes import dotted, is_assigned, last_name, tests_membership_in

_READERS = ("len", "list", "sorted", "tuple", "set", "enumerate", "zip", "iter", "sum", "min", "max")
_FRESH = re.compile(
    r"builtins\.dict|collections\.(?:OrderedDict|Counter)|(?:json|pickle|yaml|torch)\.\w*loads?"
)


def to_list(patch: Patch, finding: Finding) -> Fix:
    module, codebase = patch.module, patch.codebase
    call = module.at(finding.location, ast.Call)
    is_hidden = module.binders_at("list", call)
    if not isinstance(call.func, ast.Attribute) or is_hidden:
        raise NoFix("`list` means something else here")
    patch.insert(module.start(call), "list(")
    patch.insert(module.end(call), ")")
    occurrences = Escapes(codebase).follow([Occurrence(module, call)])
    if any(
        _is_set_operation(occurrence.module, occurrence.node)
        for occurrence in occurrences
        if _is_view(occurrence, call)
    ):
        raise NoFix("it is used as a set, or compared as one")
    if not _is_final(patch, call.func.value, call):
        if _is_changed_later(patch, call.func.value, call):
            raise NoFix("the dict changes later, and a list would not follow it")
        patch.risk("the list does not follow later changes to the dict")
    if not _is_kept_privately(patch, call) or _may_be_read_unnamed(patch):
        patch.risk("other code may tell a list from a view")
    return patch.fix(f"Store a list of the {call.func.attr}")


def _is_kept_privately(patch: Patch, view: ast.Call) -> bool:
    """Whether the view goes into one attribute, which no code uses in a way that a list would change."""
    module = patch.module
    statement = module.parent[view]
    if not isinstance(statement, ast.Assign) or len(statement.targets) != 1:
        return False
    target = statement.targets[0]
    if not isinstance(target, ast.Attribute):
        return False
    uses = _uses(patch, target)
    is_private = module.is_script or last_name(view) == "values" or target.attr.startswith("_")
    return is_private and all(_only_reads(user, use) for user, use in uses)


def _is_view(occurrence: Occurrence, view: ast.Call) -> bool:
    """Whether an occurrence is the view itself. The search also follows its items."""
    node = occurrence.node
    binders = occurrence.module.binders_of(node)
    is_item = any(not isinstance(b, ast.arg) and occurrence.module.value_of(b) is None for b in binders)
    is_named = (
        bool(dotted(node)) or last_name(node) == "getattr" or is_namespace(getattr(node, "value", node))
    )
    return node is view or (is_named and not is_item)


def _uses(patch: Patch, target: ast.expr) -> list[tuple[ParsedModule, ast.expr]]:
    found: Sequence[tuple[ParsedModule, ast.expr]] = [
        *patch.codebase.attributes(last_name(target)),
        *patch.codebase.spellings(last_name(target)),
    ]
    if isinstance(target, ast.Name):
        found = patch.codebase.uses_of(patch.module, target, target.id)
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
    uses = _uses(patch, mapping) if dotted(mapping) else []
    if isinstance(mapping, ast.Name):
        stores = (target for _, use in uses for target in getattr(module.parent.get(use), "targets", ()))
        uses += [
            use for target in stores if isinstance(target, ast.Attribute) for use in _uses(patch, target)
        ]
    for user, use in uses:
        parent = user.parent[use]
        is_earlier = user is module and module.comes_before(use, view)
        is_write = (isinstance(parent, ast.Subscript) and is_store(parent)) or last_name(parent) in MUTATORS
        if is_write and getattr(parent, "value", None) is use and not is_earlier:
            return True
    return False


def _only_reads(module: ParsedModule, use: ast.expr) -> bool:
    parent = module.parent[use]
    if isinstance(parent, ast.Compare):
        return tests_membership_in(parent, use)
    if isinstance(parent, ast.Subscript):
        return isinstance(parent.ctx, ast.Load)
    return isinstance(parent, ast.For | ast.comprehension) or (
        isinstance(parent, ast.Call) and dotted(parent.func) in _READERS
    )


def _is_final(patch: Patch, mapping: ast.expr, view: ast.Call) -> bool:
    """Whether nothing can change the dict once the view is made."""
    module = patch.module
    if isinstance(mapping, ast.Dict | ast.DictComp):
        return True
    if isinstance(mapping, ast.Call):
        return bool(_FRESH.fullmatch(patch.codebase.library_name(module, mapping.func)))
    if not dotted(mapping) or in_loop(module, view):
        return False
    if isinstance(mapping, ast.Attribute) and not (module.is_script and module.is_own_attribute(mapping)):
        return False
    uses = _uses(patch, mapping)
    if not all(user is module and _leaves_it_final(patch, use, view) for user, use in uses):
        return False
    if isinstance(mapping, ast.Name):
        is_only_assigned = all(isinstance(found, ast.Name) for found in module.binders_of(mapping))
        return is_only_assigned and module.owner_of(mapping) is module.scope[view]
    return any(is_assigned(use) for _, use in uses)


def _leaves_it_final(patch: Patch, use: ast.expr, view: ast.Call) -> bool:
    """Whether one use of the dict neither changes it after the view is made nor shares it."""
    module = patch.module
    parent = module.parent[use]
    is_earlier = module.comes_before(use, view)
    if is_assigned(use):
        value = module.value_of(use)
        return value is not None and not dotted(value) and _is_final(patch, value, view)
    if isinstance(parent, ast.Attribute):
        is_earlier_call = is_earlier and module.call_of(parent) is not None
        return is_earlier_call or parent.attr in ("keys", "values", "items", "get")
    return _only_reads(module, use) or (is_earlier and isinstance(parent, ast.Subscript))
