"""Whether the rest of the project can live with a handle that becomes a property and opens later."""

from __future__ import annotations

import ast
import re

from dllint.finding import Finding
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
from dllint.syntax.nodes import Loop, last_name, nodes

# These keep their state in `__dict__`, and leave pickling to Python.
_PLAIN_BASE = re.compile(
    r"builtins\.object|abc\.ABC|typing\.Generic|torch(?:vision|audio|_geometric)?\..*Dataset"
)
_TAKES_FILES_AWAY = re.compile(
    r"os\.(?:remove|unlink|rename|replace|chdir)|shutil\.(?:rmtree|move)|tempfile\.\w*Tempo\w+"
)


def check_related_code(patch: Patch, finding: Finding, handle: StoredHandle) -> None:
    module, codebase = patch.module, patch.codebase
    descendants = codebase.descendants(module, handle.cls)
    family = []
    for home, cls in descendants:
        own, foreign = codebase.ancestry(home, cls)
        if not all(map(_PLAIN_BASE.fullmatch, foreign)):
            raise NoFix("a base class that is not read may manage its attributes")
        family += own
    for home, cls in family:
        # Only this file's hooks can be edited, and a subclass's would hide the new one.
        is_editable = home is module and (cls is handle.cls or (home, cls) not in descendants)
        hooks = [*HOOKS, *handle.attributes, "__setstate__", *([] if is_editable else ["__getstate__"])]
        if cls.keywords or any(home.binders(name, cls) for name in hooks if cls is not handle.cls):
            raise NoFix("a related class manages the attributes")
        if any(
            found.value in handle.attributes for found in nodes(cls, ast.Constant) if _is_key(home, found)
        ):
            raise NoFix("the attribute is used by its name")
    if any(map(codebase.is_assigned_by_string, handle.attributes)):
        raise NoFix("the attribute is used by its name")
    for user, use in (found for name in handle.attributes for found in codebase.attributes(name)):
        is_kin = any(home is user and user.inside(use, cls) for home, cls in family)
        is_edited = user is module and any(
            home is user and user.inside(use, cls) for home, cls in descendants
        )
        is_ours = is_kin or not user.is_self(use.value)
        if (
            is_ours
            and not is_edited
            and (not isinstance(use.ctx, ast.Load) or (is_kin and is_closed(user, use)))
        ):
            raise NoFix("other code assigns or closes the attribute")
        if is_ours and not is_edited:
            check_state_is_not_kept(user, use)
            if handle.is_stream and moves_position(user, use) and reads_on(module, handle):
                raise NoFix("reading goes on from where other code left off")
    _check_opens_later(patch, finding, handle, descendants)


def _is_key(module: ParsedModule, text: ast.Constant) -> bool:
    """As in `self.__dict__["file"]`."""
    parent = module.parent[text]
    holder = getattr(getattr(parent, "func", parent), "value", parent)
    return last_name(holder) in ("__dict__", "vars", "state")


def _check_opens_later(
    patch: Patch, finding: Finding, handle: StoredHandle, descendants: list[tuple[ParsedModule, ast.ClassDef]]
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
            is_of_path = (
                last_name(call) in ("rename", "replace") and len(call.args) == 1 and not call.keywords
            )
            takes = _TAKES_FILES_AWAY.fullmatch(name) or last_name(call) == "unlink" or is_of_path
            if takes and not _is_after_all_use(user, call, finding):
                raise NoFix(f"`{name or last_name(call)}` may take the file away before it is opened")


def _is_after_all_use(module: ParsedModule, call: ast.Call, finding: Finding) -> bool:
    """Workers open the file anew each time that the loader is iterated."""
    loops = [found[0] for place in finding.places("iteration") if (found := module.covering(place))]
    repeated = [outer for outer in module.ancestors(call) if isinstance(outer, Loop)]
    return bool(loops) and all(
        module.scope[loop] is module.scope[call]
        and module.start(loop) < module.start(call)
        and not any(module.inside(loop, outer) for outer in repeated)
        for loop in loops
    )


def _is_tried(module: ParsedModule, statement: ast.AST) -> bool:
    parent = module.parent[statement]
    suppresses = any(last_name(item.context_expr) == "suppress" for item in getattr(parent, "items", ()))
    return (suppresses or bool(getattr(parent, "handlers", ()))) and statement in getattr(parent, "body", ())
