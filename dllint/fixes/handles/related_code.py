"""Whether the rest of the project can live with a handle that becomes a property and opens later."""

from __future__ import annotations

import ast
import re

from dllint.finding import Finding
from dllint.fixes.analysis.codebase import ClassRef, is_in_any
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.fixes.handles.stored import (
    HOOKS,
    StoredHandle,
    check_state_is_not_kept,
    is_closed,
    moves_position,
    reads_on,
)
from dllint.syntax.effects import is_store
from dllint.syntax.nodes import Loop, last_name, nodes

# These keep their state in `__dict__`, and leave pickling to Python.
_PLAIN_BASE = re.compile(
    r"builtins\.object|abc\.ABC|typing\.Generic|torch(?:vision|audio|_geometric)?\..*Dataset"
)
_TAKES_FILES_AWAY = re.compile(
    r"os\.(?:remove|unlink|rename|replace|chdir)|shutil\.(?:rmtree|move)|tempfile\.\w*Tempo\w+"
)


def check_related_code(patch: Patch, finding: Finding, handle: StoredHandle) -> None:
    """Withholds the fix if a base, a subclass or any other code relies on the handle as it is."""
    codebase = patch.codebase
    descendants = codebase.descendants(patch.module, handle.cls)
    related: list[ClassRef] = []
    for home, cls in descendants:
        if not all(map(_PLAIN_BASE.fullmatch, codebase.foreign_bases(home, cls))):
            raise NoFix("a base class that is not read may manage its attributes")
        related += codebase.ancestry(home, cls)
    _check_classes(patch, handle, related, descendants)
    _check_unedited_uses(patch, handle, related, descendants)
    _check_opens_later(patch, finding, handle, descendants)


def _check_classes(
    patch: Patch, handle: StoredHandle, related: list[ClassRef], descendants: list[ClassRef]
) -> None:
    for home, cls in related:
        hooks = [*HOOKS, *handle.attributes, "__setstate__"]
        # Only this file's hooks can be edited, and a subclass's would hide the new one.
        if home is not patch.module or (home, cls) in descendants:
            hooks.append("__getstate__")
        if cls.keywords or (cls is not handle.cls and any(home.binders(name, cls) for name in hooks)):
            raise NoFix("a related class manages the attributes")
        keys = [found.value for found in nodes(cls, ast.Constant) if _is_key(home, found)]
        if any(name in keys for name in handle.attributes):
            raise NoFix("the attribute is used by its name")
    if any(map(patch.codebase.is_assigned_by_string, handle.attributes)):
        raise NoFix("the attribute is used by its name")


def _check_unedited_uses(
    patch: Patch, handle: StoredHandle, related: list[ClassRef], descendants: list[ClassRef]
) -> None:
    module = patch.module
    for user, use in (found for name in handle.attributes for found in patch.codebase.attributes(name)):
        is_related = is_in_any(related, user, use)
        is_edited = user is module and is_in_any(descendants, user, use)
        is_of_another_class = user.is_own_attribute(use) and not is_related
        if is_edited or is_of_another_class:
            continue
        if is_store(use) or (is_related and is_closed(user, use)):
            raise NoFix("other code assigns or closes the attribute")
        check_state_is_not_kept(user, use)
        if handle.is_stream and moves_position(user, use) and reads_on(module, handle):
            raise NoFix("reading goes on from where other code left off")


def _is_key(module: ParsedModule, text: ast.Constant) -> bool:
    """Whether a string names an attribute, as in `self.__dict__["file"]`."""
    parent = module.parent[text]
    holder = getattr(getattr(parent, "func", parent), "value", parent)
    return last_name(holder) in ("__dict__", "vars", "state")


def _check_opens_later(
    patch: Patch, finding: Finding, handle: StoredHandle, descendants: list[ClassRef]
) -> None:
    module, codebase = patch.module, patch.codebase
    makers: list[tuple[ParsedModule, ast.AST]] = [(module, handle.statements[0])]
    makers += [use for home, cls in descendants for use in codebase.uses_of(home, cls)]
    for user, maker in makers:
        around = [maker, *user.ancestors(maker)]
        if any(_is_tried(user, inner) for inner in around[:-1]):
            raise NoFix("a failure to open it is handled where it opens now")
    for user in {user for user, _ in makers}:
        for call in nodes(user.tree, ast.Call):
            name = codebase.library_name(user, call.func)
            if _takes_a_file_away(call, name) and not _is_after_all_use(user, call, finding):
                raise NoFix(f"`{name or last_name(call)}` may take the file away before it is opened")


def _takes_a_file_away(call: ast.Call, library_name: str) -> bool:
    # A path's `replace` takes one argument, and a string's takes two.
    is_renaming = last_name(call) in ("rename", "replace") and len(call.args) == 1 and not call.keywords
    return is_renaming or last_name(call) == "unlink" or bool(_TAKES_FILES_AWAY.fullmatch(library_name))


def _is_after_all_use(module: ParsedModule, call: ast.Call, finding: Finding) -> bool:
    """Whether the call runs after the loader's last pass. Workers open the file anew for each."""
    loops = module.marked(finding, "iteration")
    repeated = [outer for outer in module.ancestors(call) if isinstance(outer, Loop)]
    return bool(loops) and all(
        module.comes_before(loop, call) and not any(module.inside(loop, outer) for outer in repeated)
        for loop in loops
    )


def _is_tried(module: ParsedModule, statement: ast.AST) -> bool:
    parent = module.parent[statement]
    suppresses = any(last_name(item.context_expr) == "suppress" for item in getattr(parent, "items", ()))
    return (suppresses or bool(getattr(parent, "handlers", ()))) and statement in getattr(parent, "body", ())
