"""A dataset's methods: the missing index, and a misspelt name."""

from __future__ import annotations

import ast
import builtins

from dllint.finding import Finding, Fix
from dllint.fixes.analysis.codebase import Codebase, Global
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.editing import signatures
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.syntax.nodes import nodes, parameters, positional_parameters

_INDEX_NAMES = ("index", "idx", "i", "item", "ind", "ix", "key", "id", "n", "k", "j")


def add_index(finding: Finding, codebase: Codebase) -> Fix:
    module = codebase.module(finding.path)
    method = module.at(finding.location, ast.FunctionDef)
    if finding.detail.get("kind") != "no-index" or method.decorator_list:
        raise NoFix("the parameters are the author's to choose")
    patch = Patch(module, codebase)
    present = positional_parameters(method)
    if present != parameters(method):
        raise NoFix("it has unusual parameters")
    outer = [name for name in module.free_names(method) if module.owner_of(name) is module.tree]
    uses_self = any(name.id == "self" for name in outer)
    if present and uses_self:
        signatures.add_first_parameter(patch, method, "self")
        return patch.fix("Add the parameter `self`")
    name = _index_name(patch, method, [name for name in outer if name.id != "self"])
    signatures.add_parameters(patch, method, [name] if present else ["self", name], ())
    if any(not call.args for user, use in codebase.attributes("__getitem__") if (call := user.call_of(use))):
        raise NoFix("other code calls it with no index")
    return patch.fix(f"Add the parameter `{name}`")


def respell_method(finding: Finding, codebase: Codebase) -> Fix:
    module = codebase.module(finding.path)
    method = module.at(finding.location, ast.FunctionDef)
    right = finding.detail.get("method", "")
    # `get_item` or `length` may be called by that name from any file.
    if (
        not right
        or "_" not in (method.name[0], method.name[-1])
        or module.binders(right, module.scope[method])
    ):
        raise NoFix("the method may be meant to have that name")
    patch = Patch(module, codebase)
    patch.edit(*module.name_span(method), right)
    uses = codebase.attributes(method.name)
    cls = module.scope[method]
    if codebase.spellings(method.name) or any(
        user is not module or not (module.is_self(use.value) and module.inside(use, cls))
        for user, use in uses
    ):
        raise NoFix("other code calls it by that name")
    if uses and len(codebase.methods(method.name)) > 1:
        raise NoFix("a subclass may override it by that name")
    for _, use in uses:
        patch.edit(module.end(use) - len(use.attr), module.end(use), right)
    patch.risk(f"`{right}` then takes effect, and code outside the project may call it by its old name")
    return patch.fix(f"Rename `{method.name}` to `{right}`")


def _index_name(patch: Patch, method: ast.FunctionDef, outer: list[ast.Name]) -> str:
    """Picks the name of the missing index, going by the globals that the method reads."""
    module = patch.module
    indexing = {name.id for name in outer if _is_in_subscript(module, name)}
    undefined = {name.id for name in outer if _is_undefined(module, name)}
    likely = [name for name in _INDEX_NAMES if name in undefined] or sorted(undefined & indexing)
    if len(likely) == 1 or (len(undefined) == 1 and not module.has_star_import):
        name = likely[0] if likely else undefined.pop()
        if _may_be_a_global(patch, name) or not likely:
            patch.risk(f"`{name}` may be meant as a global")
        return name
    if likely:
        raise NoFix("the body could mean several names")
    return _name_from_usual_ones(patch, method, indexing)


def _is_undefined(module: ParsedModule, name: ast.Name) -> bool:
    return not module.binders_of(name) and not hasattr(builtins, name.id) and not name.id.startswith("__")


def _may_be_a_global(patch: Patch, name: str) -> bool:
    module = patch.module
    if module.has_star_import or patch.codebase.is_rebound(Global(module, name)):
        return True
    return module.is_in_broken_code(name)


def _name_from_usual_ones(patch: Patch, method: ast.FunctionDef, indexing: set[str]) -> str:
    for name in _INDEX_NAMES:
        if name in indexing:
            patch.risk(f"the parameter hides the global `{name}`")
            return name
    patch.risk("the body does not use it yet")
    taken = {name.id for name in nodes(method, ast.Name)}
    return next(name for name in _INDEX_NAMES if name not in taken)


def _is_in_subscript(module: ParsedModule, name: ast.Name) -> bool:
    subscripts = (outer for outer in module.ancestors(name) if isinstance(outer, ast.Subscript))
    return any(module.inside(name, subscript.slice) for subscript in subscripts)
