"""The expressions that fetch a module or a definition by a name that is computed."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dllint.fixes.analysis.module import ParsedModule
from dllint.syntax.nodes import dotted, last_name
from dllint.syntax.outline import WORD

# A file that has one of these words may load code that no import statement names.
LOADING = ("import_module", "__import__", "locate", "resolve_name", "entry_points", "instantiate", "eval")
# These may call what they fetch.
CALLING = ("eval", "instantiate")
_FETCHING = (*LOADING, "module_from_spec", "get_method", "get_class", "get_object")
_TAKING = ("get", "load")


def lookups_in(module: ParsedModule) -> Iterator[ast.expr]:
    for call in module.nodes(module.tree, ast.Call):
        is_computed = dotted(call.func) == "getattr" and _key_of(call) is None
        if call.args and (is_computed or last_name(call) in _FETCHING):
            yield call
        # What is taken from a registry, or an entry point, shows by being called.
        for callee in _callees(module, call):
            if isinstance(callee, ast.Subscript) or (
                isinstance(callee, ast.Call) and last_name(callee) in _TAKING
            ):
                yield callee


def _callees(module: ParsedModule, call: ast.Call) -> list[ast.expr | None]:
    if isinstance(call.func, ast.Name):
        return [module.value_of(binder) for binder in module.binders_of(call.func)]
    return [call.func]


def may_fetch(lookup: ast.expr, name: str) -> bool:
    key = _key_of(lookup)
    return key is None or name in WORD.findall(key)


def _key_of(lookup: ast.expr) -> str | None:
    """The name that it asks for, if that is a literal. A registry's key need not be a name."""
    if not isinstance(lookup, ast.Call) or last_name(lookup) not in ("getattr", *_FETCHING):
        return None
    keys = lookup.args[1:2] if last_name(lookup) == "getattr" else lookup.args[:1]
    return next((str(key.value) for key in keys if isinstance(key, ast.Constant)), None)
