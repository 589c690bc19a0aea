"""Lambdas that something already defined can stand in for."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.timing import timing
from dllint.fixes.editing import imports
from dllint.fixes.editing.patch import Patch
from dllint.fixes.hoist.callers import Callers
from dllint.fixes.hoist.captures import Captures
from dllint.fixes.hoist.conditions import is_settled
from dllint.syntax.nodes import Def, dotted, is_constant, last_name, nodes, parameters, root_name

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


def shortcut(
    patch: Patch, function: ast.Lambda, captures: Captures, callers: Callers, moved: Mapping[ast.AST, str]
) -> Reference | None:
    """`moved` has the new names of the local functions that this fix has taken to module level."""
    module, body = patch.module, function.body
    own = [arg.arg for arg in function.args.args]
    simple = len(own) == len(parameters(function)) and not function.args.defaults
    has_comment = "#" in module.text(function)
    if not simple or has_comment or captures.imports or not callers.pass_only(len(own)):
        return None
    # A stand-in has other parameters. A script has no need to take the chance.
    if not callers.are_all_seen and not module.document.is_notebook:
        return None
    if not callers.are_all_seen:
        patch.risk("it can then be called only with positional arguments")
    factory = _FACTORIES.get(ast.unparse(body))
    if factory and not own and last_name(module.parent[function]) == "defaultdict":
        unhidden = not module.has_star_import and not module.binders(
            factory, module.owner(factory, module.scope[function])
        )
        return (factory, []) if unhidden else None
    if isinstance(body, ast.Call) and [dotted(argument) for argument in body.args[: len(own)]] == own:
        return _forwarded(patch, function, body, captures, moved)
    # In a script a named function reads better, but a notebook cannot define one for workers.
    return _operator(patch, function, own) if module.document.is_notebook else None


def _operator(patch: Patch, function: ast.Lambda, own: list[str]) -> Reference | None:
    """`itemgetter` for `lambda x: x[0]`, and `methodcaller` for `lambda x: x.squeeze(-1)`."""
    module, body = patch.module, function.body
    if isinstance(body, ast.Subscript):
        subject, given, name = body.value, [body.slice], "itemgetter"
        text = ast.unparse(body.slice)
        if nodes(body.slice, ast.Slice):
            numpy = imports.imported(module, "numpy.s_", function)
            if numpy is None:
                return None
            text = f"{numpy}[{ast.unparse(body)[len(dotted(subject)) + 1 : -1]}]"
    elif isinstance(body, ast.Call) and isinstance(body.func, ast.Attribute):
        subject, name = body.func.value, "methodcaller"
        given = [*body.args, *(keyword.value for keyword in body.keywords)]
        arguments = [module.text(argument) for argument in (*body.args, *body.keywords)]
        text = ", ".join([module.quote + body.func.attr + module.quote, *arguments])
    else:
        return None
    parts = [part for value in given for part in nodes(value, ast.expr)]
    names = [part.id for part in parts if isinstance(part, ast.Name)]
    plain = ast.Name | ast.Attribute | ast.Slice | ast.Tuple | ast.Constant | ast.UnaryOp | ast.BinOp
    if [dotted(subject)] != own or own[0] in names or not all(isinstance(part, plain) for part in parts):
        return None
    if not _have_values(module, function, given):
        return None
    if names:
        patch.risk(f"`{names[0]}` is bound at once, so its later values are missed")
    return f"{imports.spell(patch, f'operator.{name}', function, bare=True)}({text})", []


def _forwarded(
    patch: Patch, function: ast.Lambda, call: ast.Call, captures: Captures, moved: Mapping[ast.AST, str]
) -> Reference | None:
    """For `lambda x: f(x, size)`, `f` and what to bind."""
    module, in_notebook = patch.module, patch.module.document.is_notebook
    own = [arg.arg for arg in function.args.args]
    root, extra = root_name(call.func), call.args[len(own) :]
    if (
        root is None
        or not dotted(call.func)
        or root.id in own
        or any(not found.arg for found in call.keywords)
    ):
        return None
    values = [*extra, *(keyword.value for keyword in call.keywords)]
    types = [value for value in values if not own and module.qualified(value).startswith("builtins.")]
    others = [value for value in values if not is_constant(value) and value not in types]
    for value in others:
        is_global = in_notebook and isinstance(value, ast.Name) and value.id not in own
        if dotted(value) not in captures.values and not is_global:
            return None
    sibling = next((found for found in module.binders_of(root) if found in moved and call.func is root), None)
    target = (
        sibling if sibling and _is_plain(sibling) else _target(patch, function, call.func, root, captures)
    )
    by_name = isinstance(target, Def) and not target.args.posonlyargs
    names = [arg.arg for arg in target.args.args] if isinstance(target, Def) and by_name else []
    names = names[len(own) + (call.func is not root) :]
    if target is None or (own and len(extra) > len(names)):
        return None
    if not _have_values(module, function, others):
        return None
    if in_notebook and (others or not module.qualified(call.func).startswith(("builtins.", "collections."))):
        patch.risk(f"`{dotted(call.func)}` and its arguments are bound at once, and must pickle")
    bound = [(f"{names[index]}=" if own else "") + module.text(value) for index, value in enumerate(extra)]
    return moved.get(target, dotted(call.func)), [*bound, *map(module.text, call.keywords)]


def _target(
    patch: Patch, function: ast.Lambda, callee: ast.expr, root: ast.Name, captures: Captures
) -> ast.AST | None:
    """What the callee is, if it is sure to pickle as the same thing."""
    module = patch.module
    qualified = module.qualified(callee)
    if captures.instance:
        cls = module.class_of(module.owner_of(root))
        if cls is None or captures.instance != [root] or getattr(callee, "value", None) is not root:
            return None
        methods = module.binders(last_name(callee), cls)
        is_only = len(methods) == len(patch.codebase.methods(last_name(callee))) == 1
        is_replaced = patch.codebase.is_assigned(last_name(callee))
        return methods[0] if is_only and not is_replaced and _is_plain(methods[0]) else None
    if not is_settled(patch, root, module.top(function)):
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


def _have_values(module: ParsedModule, function: ast.Lambda, read: list[ast.expr]) -> bool:
    """Whether the variables can be read as soon as the lambda is made."""
    names = [name for value in read for name in nodes(value, ast.Name) if module.binders_of(name)]
    return all(timing(module, name.id, module.owner_of(name), function).bound for name in names)
