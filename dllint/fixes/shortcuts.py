"""Lambdas that something already defined can stand in for."""

from __future__ import annotations

import ast

from dllint.fixes import imports
from dllint.fixes.captures import Captures
from dllint.fixes.functions import is_constant
from dllint.fixes.module import Module
from dllint.fixes.patch import Patch
from dllint.fixes.scopes import Def, dotted, last_name, nodes, parameters, root_name
from dllint.fixes.timing import defined_above

# A callable, and the arguments to bind to it.
Reference = tuple[str, list[str]]

_FACTORIES = {
    "0": "int",
    "0.0": "float",
    "''": "str",
    "False": "bool",
    "[]": "list",
    "{}": "dict",
    "()": "tuple",
}
_BUILTINS = ("int", "float", "str", "bool", "list", "tuple", "dict", "set", "len", "sorted", "abs")


def shortcut(patch: Patch, function: ast.Lambda, captures: Captures) -> Reference | None:
    module, body = patch.module, function.body
    own = [arg.arg for arg in function.args.args]
    simple = len(own) == len(parameters(function)) and not function.args.defaults
    has_comment = "#" in module.text(function)
    if not simple or has_comment or captures.imports or _called_by_keyword(module, function):
        return None
    factory = _FACTORIES.get(ast.unparse(body))
    if factory and not own and last_name(module.parent[function]) == "defaultdict":
        unhidden = not module.binders(factory, module.owner(factory, module.scope[function]))
        return (factory, []) if unhidden else None
    if isinstance(body, ast.Call) and [dotted(argument) for argument in body.args[: len(own)]] == own:
        return _forwarded(patch, function, body, captures)
    # In a script a named function reads better, but a notebook cannot define one for workers.
    is_item = isinstance(body, ast.Subscript) and [dotted(body.value)] == own and is_constant(body.slice)
    if is_item and module.document.is_notebook:
        assert isinstance(body, ast.Subscript)
        getter = imports.spell(patch, "operator.itemgetter", function, bare=True)
        return f"{getter}({ast.unparse(body.slice)})", []
    return None


def _forwarded(patch: Patch, function: ast.Lambda, call: ast.Call, captures: Captures) -> Reference | None:
    """For `lambda x: f(x, size)`, `f` and what to bind."""
    module = patch.module
    own = [arg.arg for arg in function.args.args]
    root = root_name(call.func)
    if root is None or not dotted(call.func) or root.id in own:
        return None
    extra = call.args[len(own) :]
    for value in (*extra, *(keyword.value for keyword in call.keywords)):
        named = dotted(value) in captures.values or (
            not own and module.qualified(value).startswith("builtins.")
        )
        in_notebook = module.document.is_notebook and isinstance(value, ast.Name) and value.id not in own
        if not (is_constant(value) or named or in_notebook):
            return None
    target = _target(patch, function, call.func, root, captures)
    names = [arg.arg for arg in target.args.args] if isinstance(target, Def) else []
    names = names[len(own) + (call.func is not root) :]
    by_name = own and isinstance(target, Def) and not target.args.posonlyargs and len(extra) <= len(names)
    if target is None or (extra and own and not by_name) or any(found.arg is None for found in call.keywords):
        return None
    if module.document.is_notebook and (
        module.qualified(call.func).partition(".")[0] != "builtins" or nodes(call, ast.keyword)
    ):
        patch.risk(f"`{dotted(call.func)}` and its arguments must pickle")
    bound = [(f"{names[index]}=" if own else "") + module.text(value) for index, value in enumerate(extra)]
    return dotted(call.func), [
        *bound,
        *(f"{found.arg}={module.text(found.value)}" for found in call.keywords),
    ]


def _target(
    patch: Patch, function: ast.Lambda, callee: ast.expr, root: ast.Name, captures: Captures
) -> ast.AST | None:
    """What the callee is, if it is sure to pickle as the same thing."""
    module = patch.module
    qualified = module.qualified(callee)
    if captures.instance:
        cls = module.class_of(module.owner_of(root)) if captures.instance == [root] else None
        methods = [
            found
            for found in getattr(cls, "body", ())
            if f"{root.id}.{getattr(found, 'name', '')}" == dotted(callee)
        ]
        return methods[0] if len(methods) == 1 and _is_plain(methods[0]) else None
    if not defined_above(module, root, module.top(function)):
        return None
    if qualified.removeprefix("builtins.") in _BUILTINS or qualified == "collections.defaultdict":
        return callee
    if module.document.is_notebook:
        # The functions of `random` and `numpy.random` are methods, and would take a copy of the generator.
        return callee if qualified and "random." not in qualified else None
    binders = module.binders_of(root)
    return binders[0] if callee is root and len(binders) == 1 and _is_plain(binders[0]) else None


def _is_plain(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and not node.decorator_list and not node.name.startswith("__")


def _called_by_keyword(module: Module, function: ast.Lambda) -> bool:
    """Whether some call in the file may name its parameters, which a stand-in would not have."""
    own = {arg.arg for arg in function.args.args}
    statement = module.statement(function)
    holders = [last_name(target) for target in getattr(statement, "targets", ())]
    callees = [
        use for name in holders for use in (*module.names.get(name, ()), *module.attributes.get(name, ()))
    ]
    calls = filter(None, map(module.call_of, callees))
    return any(keyword.arg is None or keyword.arg in own for call in calls for keyword in call.keywords)
