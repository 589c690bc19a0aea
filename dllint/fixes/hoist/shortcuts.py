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
from dllint.syntax.nodes import (
    Def,
    arguments_of,
    dotted,
    is_constant,
    last_name,
    nodes,
    parameters,
    root_name,
)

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
    """Returns what can stand in for a lambda. `moved` has the new names of the functions just moved."""
    module, body = patch.module, function.body
    own = [arg.arg for arg in function.args.args]
    simple = len(own) == len(parameters(function)) and not function.args.defaults
    has_comment = "#" in module.text(function)
    if not simple or has_comment or captures.imports or not callers.pass_only(len(own)):
        return None
    # A stand-in has other parameters. A script has no need to take the chance.
    if not callers.are_all_seen:
        if not module.document.is_notebook:
            return None
        patch.risk("it can then be called only with positional arguments")
    factory = _FACTORIES.get(ast.unparse(body))
    if factory and not own and last_name(module.parent[function]) == "defaultdict":
        may_be_hidden = module.has_star_import or module.binders_at(factory, function)
        return None if may_be_hidden else (factory, [])
    if isinstance(body, ast.Call) and [dotted(argument) for argument in body.args[: len(own)]] == own:
        return _forwarded(patch, function, body, captures, moved)
    # In a script a named function reads better, but a notebook cannot define one for workers.
    return _operator(patch, function, own) if module.document.is_notebook else None


def _operator(patch: Patch, function: ast.Lambda, own: list[str]) -> Reference | None:
    """Returns `itemgetter` for `lambda x: x[0]`, and `methodcaller` for `lambda x: x.squeeze(-1)`."""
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
        given = arguments_of(body)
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
    """Returns `f` and the arguments to bind, for `lambda x: f(x, size)`."""
    module = patch.module
    own = [arg.arg for arg in function.args.args]
    root = root_name(call.func)
    if root is None or not dotted(call.func) or root.id in own:
        return None
    if any(keyword.arg is None for keyword in call.keywords):
        return None
    variables = _variables_to_bind(module, arguments_of(call)[len(own) :], own, captures)
    if variables is None:
        return None
    sibling = next((found for found in module.binders_of(call.func) if found in moved), None)
    target = (
        sibling if sibling and _is_plain(sibling) else _target(patch, function, call.func, root, captures)
    )
    if target is None:
        return None
    bound = _extra_arguments(module, call, target, len(own))
    if bound is None or not _have_values(module, function, variables):
        return None
    is_standard = module.qualified(call.func).startswith(("builtins.", "collections."))
    if module.document.is_notebook and (variables or not is_standard):
        patch.risk(f"`{dotted(call.func)}` and its arguments are bound at once, and must pickle")
    return moved.get(target, dotted(call.func)), [*bound, *map(module.text, call.keywords)]


def _variables_to_bind(
    module: ParsedModule, values: list[ast.expr], own: list[str], captures: Captures
) -> list[ast.expr] | None:
    """Returns the values that are variables, or None if any value cannot be bound in advance."""
    variables = []
    for value in values:
        is_type = not own and module.qualified(value).startswith("builtins.")
        if is_constant(value) or is_type:
            continue
        is_global = module.document.is_notebook and isinstance(value, ast.Name) and value.id not in own
        if dotted(value) not in captures.values and not is_global:
            return None
        variables.append(value)
    return variables


def _extra_arguments(module: ParsedModule, call: ast.Call, target: ast.AST, passed: int) -> list[str] | None:
    """Spells the positional arguments after the first `passed` for a `partial`, or returns None."""
    extra = [module.text(value) for value in call.args[passed:]]
    if not passed or not extra:
        return extra
    # A `partial` puts its own positional arguments first, so these have to go by keyword.
    if not isinstance(target, Def) or target.args.posonlyargs:
        return None
    is_method = isinstance(call.func, ast.Attribute)
    remaining = target.args.args[passed + 1 if is_method else passed :]
    if len(extra) > len(remaining):
        return None
    return [f"{parameter.arg}={text}" for parameter, text in zip(remaining, extra, strict=False)]


def _target(
    patch: Patch, function: ast.Lambda, callee: ast.expr, root: ast.Name, captures: Captures
) -> ast.AST | None:
    """Returns the definition or library name that the callee is, if it surely pickles as the same."""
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
