"""What must hold for a moved definition to do what it did: on import, and in a worker."""

from __future__ import annotations

import ast
import builtins
import re

from dllint.fixes.analysis.codebase import Global
from dllint.fixes.analysis.escapes import Escapes, Occurrence
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.mutations import run_time_changes
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.syntax.nodes import DefinitionNode, dotted, is_constant, last_name, root_name

# What every supported version of these libraries has, as soon as the name that it starts with is imported.
_ALWAYS_THERE = re.compile(
    r"(?:builtins|typing|abc|collections|collections\.abc|dataclasses|functools|pathlib|enum)\.\w+"
    r"|torch\.(?:Tensor|no_grad|inference_mode|nn\.Module|utils\.data\.\w+)|numpy\.ndarray"
)
_LISTING = ("globals", "locals", "vars", "dir")


def is_settled(patch: Patch, name: ast.Name, top: ast.stmt) -> bool:
    """Whether the name surely has a value just above a statement of the module, and never gets another."""
    module = patch.module
    if module.owner_of(name) is not module.tree:
        return False
    binders, stars = module.binders_of(name), module.binders("*", module.tree)
    origin = patch.codebase.origin(module, name)
    above = [found for found in binders + stars if module.runs_before(found, top)]
    # Importing the same thing again changes nothing.
    is_one_import = origin not in (None, Global(module, name.id))
    changing = stars if is_one_import else binders + stars
    if any(found not in above for found in changing):
        return False
    if isinstance(origin, Global):
        if patch.codebase.is_rebound(origin):
            return False
        if len(origin.binders) != 1 or not origin.module.is_unconditional(origin.binders[0]):
            return False
    elif patch.codebase.is_assigned_by_string(name.id):
        return False
    if not binders:
        return hasattr(builtins, name.id) or (origin is not None and all(map(module.is_unconditional, stars)))
    return origin is not None and any(module.is_unconditional(found) for found in binders if found in above)


def is_there_on_import(patch: Patch, node: ast.AST, top: ast.stmt) -> bool:
    """Whether an expression above `top` runs no code, cannot fail, and gives what it gave where it stood."""
    module = patch.module
    if isinstance(node, ast.Tuple | ast.List):
        return all(is_there_on_import(patch, part, top) for part in node.elts)
    if isinstance(node, ast.Subscript):
        is_generic = re.match(
            r"typing\.|collections\.abc\.|builtins\.(list|dict|tuple|set|type)$", _library(patch, node.value)
        )
        return bool(is_generic) and all(
            is_there_on_import(patch, part, top) for part in (node.value, node.slice)
        )
    root = root_name(node)
    if root is None or not dotted(node):
        return is_constant(node)
    if not is_settled(patch, root, top):
        return False
    origin = patch.codebase.origin(module, node)
    if isinstance(origin, Global) and node is not root:
        # Only a direct member: a submodule may not have been imported yet.
        definition = origin.definition
        return dotted(node).count(".") == 1 and bool(
            definition and origin.module.is_unconditional(definition)
        )
    return node is root or bool(_ALWAYS_THERE.fullmatch(_library(patch, node)))


def _library(patch: Patch, node: ast.AST) -> str:
    return patch.codebase.library_name(patch.module, node)


def check_worker_sees_the_same(patch: Patch, definition: ast.AST, bound: set[Global]) -> None:
    """Withholds the fix if the definition reads a global that the program changes after import."""
    named, reached = patch.codebase.reached(patch.module, [definition])
    code = {node for _, node in reached}
    # A bound value is the function's own. The functions that it calls still read the global.
    read = named - bound
    for variable in named:
        if bound and variable.definition:
            read |= patch.codebase.reached(variable.module, [variable.definition])[0]
    for variable in sorted(read, key=lambda variable: variable.name):
        for home, change in run_time_changes(patch.codebase, variable):
            is_in_worker = not code.isdisjoint([change, *home.ancestors(change)])
            if not is_in_worker and not isinstance(change, DefinitionNode):
                raise NoFix(f"a worker would not see what `{variable.name}` gets at run time")


def check_names_are_not_listed(patch: Patch, scope: ast.AST) -> None:
    """Notes a risk if any code goes through all names of the module or scope, which the fix changes."""
    module = patch.module
    listings: list[tuple[ParsedModule, ast.AST]] = []
    for name in _LISTING:
        for call in module.calls_by_name(name):
            is_concerned = name == "globals" or module.scope[call] in (module.tree, scope)
            if is_concerned and not call.args and not module.binders_of(call.func):
                listings.append((module, call))
    listings += [(module, found) for found in module.own_namespaces]
    for other, alias in patch.codebase.importers(module):
        listings += [(other, use) for use in other.names.get(alias.asname or alias.name, ())]
    fetched = (Occurrence(*lookup) for lookup in patch.codebase.lookups)
    for occurrence in Escapes(patch.codebase).follow(fetched):
        if last_name(occurrence.module.parent[occurrence.node]) in (*_LISTING, "getmembers", "__dict__"):
            listings.append((occurrence.module, occurrence.node))
    if any(_takes_all(home, listing) for home, listing in listings):
        patch.risk("code that lists the module's names would see a new one")


def _takes_all(module: ParsedModule, namespace: ast.AST) -> bool:
    """Whether a namespace is used for more than reading one name."""
    parent = module.parent[namespace]
    if isinstance(parent, ast.Attribute) and parent.attr == "__dict__":
        return _takes_all(module, parent)
    if isinstance(parent, ast.Call):
        return dotted(parent.func) not in ("getattr", "hasattr", "setattr", "print")
    if isinstance(parent, ast.Attribute):
        return isinstance(namespace, ast.Call | ast.Attribute) and parent.attr != "get"
    return not isinstance(parent, ast.Subscript | ast.Compare)
