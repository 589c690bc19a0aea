"""What the fix must check besides, when only a run has shown that a call opens a handle."""

from __future__ import annotations

import ast

from dllint.finding import Finding
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.fixes.handles.stored import REOPENED, StoredHandle, opener_of
from dllint.syntax.nodes import last_name

_OPENER_NAMES = {name.rpartition(".")[2] for name in REOPENED}


def check_opener(patch: Patch, finding: Finding, handle: StoredHandle) -> None:
    """Checks that the source names what opens the handle, or that the run saw it only read a file."""
    module, codebase = patch.module, patch.codebase
    call = opener_of(module, module.at(finding.location, ast.expr))
    if module.qualified(call.func) in REOPENED:
        return
    is_method = module.is_own_attribute(call.func)
    is_helper = is_method or codebase.definition(module, call.func) is not None
    if not (is_helper or isinstance(call.func, ast.Call) or last_name(call) in _OPENER_NAMES):
        raise NoFix("the run does not show that this call opens it")
    if not finding.detail["path"].endswith(f".{handle.attributes[0]}") or finding.detail["access"] != "read":
        raise NoFix("the run does not show that this call only opens a file for reading")
    patch.risk("the call is taken to do no more than open a file for reading, as in this run")
