"""Code that reaches a module, a global or an attribute by a string, or by a name that it computes."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dllint.fixes.analysis.module import ParsedModule
from dllint.syntax.effects import is_store
from dllint.syntax.nodes import dotted, last_name
from dllint.syntax.outline import WORD

_READERS = ("getattr", "hasattr", "attrgetter", "methodcaller", "__getattribute__")
# `object` is that of `mock.patch.object`.
_WRITERS = ("setattr", "delattr", "__setattr__", "patch", "object", "multiple", "spy")
_NAMESPACES = ("__dict__", "vars", "globals")
# A file that has one of these words may load code that no import statement names.
LOADING = ("import_module", "__import__", "locate", "resolve_name", "entry_points", "instantiate", "eval")
# These may call what they fetch.
CALLING = ("eval", "instantiate")
_FETCHING = (*LOADING, "module_from_spec", "get_method", "get_class", "get_object")
_TAKING = ("get", "load")
# Without one of these in its text, a file cannot satisfy `may_fill`.
FILLS_A_MODULE = r"(set|del)attr|vars\(|__dict__|\bpatch\b|\breload\(|\.spy\("


def lookup_by(module: ParsedModule, text: ast.Constant) -> ast.expr | None:
    """Returns the call or subscript that takes the string for a name."""
    parent = module.parent[text]
    if isinstance(parent, ast.keyword) and parent.arg in ("target", "attribute", "name"):
        parent = module.parent[parent]
    if isinstance(parent, ast.Subscript):
        return parent if is_namespace(parent.value) else None
    if not isinstance(parent, ast.Call):
        return None
    is_of_namespace = is_namespace(getattr(parent.func, "value", text))
    return parent if is_of_namespace or last_name(parent) in (*_READERS, *_WRITERS) else None


def is_namespace(node: ast.AST) -> bool:
    return last_name(node) in _NAMESPACES


def reads_any_attribute(module: ParsedModule) -> bool:
    """Whether the module takes an object's attributes all at once, or by a name that it computes."""
    calls = module.calls_by_name("getattr")
    if any(not isinstance(key, ast.Constant) for call in calls for key in call.args[1:2]):
        return True
    return bool(module.attributes.get("__dict__") or module.calls_by_name("vars"))


def gives_value(lookup: ast.expr) -> bool:
    return isinstance(lookup, ast.Subscript) or last_name(lookup) in ("getattr", "get", "__getattribute__")


def assigns(lookup: ast.expr) -> bool:
    return is_store(lookup) or last_name(lookup) in (*_WRITERS, "pop")


def may_fill(module: ParsedModule, namespace: ast.AST, name: str) -> bool:
    """Whether this use of a module, or of the dict of its globals, may assign the name."""
    parent = module.parent[namespace]
    if is_namespace(parent):
        return may_fill(module, parent, name)
    if isinstance(parent, ast.Subscript):
        return is_store(parent) and _may_be(parent.slice, name)
    call = module.call_of(parent) if isinstance(parent, ast.Attribute) else parent
    if not isinstance(call, ast.Call):
        return False
    by_keyword = any(keyword.arg in (name, None) for keyword in call.keywords)
    if last_name(call) == "update":
        return is_namespace(namespace) and (by_keyword or bool(call.args))
    if call.args[:1] != [namespace]:
        return False
    if last_name(call) in _WRITERS:
        return by_keyword or any(_may_be(key, name) for key in call.args[1:2])
    return last_name(call) == "reload" or (last_name(call) == "dict" and isinstance(call.func, ast.Attribute))


def _may_be(key: ast.expr, name: str) -> bool:
    return not isinstance(key, ast.Constant) or key.value == name


def lookups_in(module: ParsedModule) -> Iterator[ast.expr]:
    """Yields the expressions that may fetch a module or a definition by a name that is computed."""
    for call in module.nodes(module.tree, ast.Call):
        is_computed = dotted(call.func) == "getattr" and _literal_key(call) is None
        if call.args and (is_computed or last_name(call) in _FETCHING):
            yield call
        # What is taken from a registry, or an entry point, shows by being called.
        callees = module.values_of(call.func) if isinstance(call.func, ast.Name) else [call.func]
        for callee in filter(None, callees):
            is_taken = isinstance(callee, ast.Call) and last_name(callee) in _TAKING
            if is_taken or isinstance(callee, ast.Subscript):
                yield callee


def may_fetch(lookup: ast.expr, name: str) -> bool:
    key = _literal_key(lookup)
    return key is None or name in WORD.findall(key)


def _literal_key(lookup: ast.expr) -> str | None:
    """Returns the name that a lookup asks for, if that is a literal. A registry's key need not be a name."""
    if not isinstance(lookup, ast.Call) or last_name(lookup) not in ("getattr", *_FETCHING):
        return None
    keys = lookup.args[1:2] if last_name(lookup) == "getattr" else lookup.args[:1]
    return next((str(key.value) for key in keys if isinstance(key, ast.Constant)), None)
