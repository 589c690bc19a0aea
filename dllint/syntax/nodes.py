"""Small questions about the nodes of a standard `ast` tree."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TypeGuard, TypeVar

from dllint.syntax.tree import Binding, module_binding

Def = ast.FunctionDef | ast.AsyncFunctionDef
Function = Def | ast.Lambda
DefinitionNode = Def | ast.ClassDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Import = ast.Import | ast.ImportFrom
Loop = ast.For | ast.AsyncFor | ast.While
Parents = dict[ast.AST, ast.AST]

_Node = TypeVar("_Node", bound=ast.AST)
_NOT_CHILDREN = ("ctx", "op", "ops", "id", "attr", "kind", "type_comment")


def children(node: ast.AST) -> list[ast.AST]:
    """Returns a node's children, without the contexts and operators that all trees share."""
    found: list[ast.AST] = []
    for field in _of_children(node._fields):
        value = getattr(node, field, None)
        if isinstance(value, list):
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


@cache
def _of_children(fields: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(field for field in fields if field not in _NOT_CHILDREN)


def nodes(root: ast.AST, kind: type[_Node]) -> list[_Node]:
    """Returns the nodes of one kind under the root, in the order of `ast.walk`."""
    found = [root]
    for node in found:
        found += children(node)
    return [node for node in found if isinstance(node, kind)]


def walk(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (node for root in roots for node in ast.walk(root))


def calls_to(root: ast.AST, *names: str) -> list[ast.Call]:
    """Returns the calls under the root whose callee's last name is one of these."""
    return [call for call in nodes(root, ast.Call) if last_name(call) in names]


def parents_in(tree: ast.AST) -> Parents:
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


def ancestors(node: ast.AST, parents: Parents) -> Iterator[ast.AST]:
    while node in parents:
        node = parents[node]
        yield node


def statement_of(node: ast.AST, parents: Parents) -> ast.stmt:
    while not isinstance(node, ast.stmt):
        node = parents[node]
    return node


def with_ancestors(inner: Iterable[ast.AST], parents: Parents) -> set[ast.AST]:
    """Returns these nodes and all that hold any of them."""
    return {outer for node in inner for outer in (node, *ancestors(node, parents))}


def top_statement(node: ast.AST, parents: Parents) -> ast.stmt:
    """Returns the module's own statement that holds the node."""
    return statement_of([node, *ancestors(node, parents)][-2], parents)


def block_of(statement: ast.AST, parents: Parents) -> list[ast.stmt]:
    """Returns the list of statements that holds this one. It is empty for any other node."""
    return next((block for block in blocks_of(parents[statement]) if statement in block), [])


def blocks_of(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """Yields the lists of statements directly in a compound statement."""
    for name in ("body", "orelse", "finalbody"):
        block = getattr(node, name, None)
        if isinstance(block, list):
            yield block
    for clause in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield clause.body


def header_of(statement: ast.stmt) -> list[ast.AST]:
    """Returns a statement's parts without the statements in it. A definition is returned whole."""
    if isinstance(statement, DefinitionNode) or next(blocks_of(statement), None) is None:
        return [statement]
    parts: list[ast.AST] = []
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.ExceptHandler | ast.match_case):
            parts += (part for part in ast.iter_child_nodes(child) if not isinstance(part, ast.stmt))
        elif not isinstance(child, ast.stmt):
            parts.append(child)
    return parts


def statements_in(block: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """Yields all statements of one scope, in order."""
    for statement in block:
        yield statement
        if not isinstance(statement, DefinitionNode):
            for inner in blocks_of(statement):
                yield from statements_in(inner)


def parameters(function: Function) -> list[ast.arg]:
    args = function.args
    every = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
    return [arg for arg in every if arg is not None]


def positional_parameters(function: Function) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args]


def defaults(function: Function) -> dict[ast.arg, ast.expr]:
    args = function.args
    positional = positional_parameters(function)
    pairs = [
        *zip(positional[len(positional) - len(args.defaults) :], args.defaults, strict=True),
        *zip(args.kwonlyargs, args.kw_defaults, strict=True),
    ]
    return {arg: value for arg, value in pairs if value is not None}


def arguments_of(call: ast.Call) -> list[ast.expr]:
    """Returns the values that a call passes, by position and then by keyword."""
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def argument(call: ast.Call, position: int | None, keyword: str) -> ast.expr | None:
    """Returns what a call passes for one parameter, by position or by keyword."""
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((given.value for given in call.keywords if given.arg == keyword), None)


def unpacks_arguments(call: ast.Call) -> bool:
    return any(isinstance(given, ast.Starred) for given in call.args)


def key_of(value: ast.AST, mapping: ast.Dict) -> ast.expr | None:
    """Returns the key of a value in a dict display. A `**` entry has none."""
    return next((key for key, own in zip(mapping.keys, mapping.values, strict=True) if own is value), None)


def string_in(node: ast.AST | None) -> str | None:
    """Returns the text of a string literal, and None for any other node."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def is_read(node: ast.AST) -> bool:
    """Whether an expression is evaluated, rather than assigned or deleted."""
    return not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def is_assigned(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def has_yield(function: Function) -> bool:
    """Whether a `yield` is anywhere in the function, be it in a nested one."""
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))


def tests_membership_in(comparison: ast.Compare, container: ast.AST) -> bool:
    """Whether the comparison starts with `item in container` or `item not in container`."""
    return container is comparison.comparators[0] and isinstance(comparison.ops[0], ast.In | ast.NotIn)


def annotations_of(function: Function) -> list[ast.expr]:
    every = [*(arg.annotation for arg in parameters(function)), getattr(function, "returns", None)]
    return [annotation for annotation in every if annotation is not None]


def is_static(method: Def) -> bool:
    return "staticmethod" in map(last_name, method.decorator_list)


def dotted(node: ast.AST) -> str:
    """Returns the text of a dotted name such as `a.b.c`, and the empty string for any other node."""
    if isinstance(node, ast.Attribute):
        base = dotted(node.value)
        return base and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST) -> str:
    """Returns the `c` of `a.b.c` or `a.b.c(...)`, or else the empty string."""
    if isinstance(node, ast.Call):
        node = node.func
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def root_name(node: ast.AST) -> ast.Name | None:
    """Returns the `a` of `a.b[c].d()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node if isinstance(node, ast.Name) else None


def alias_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def binding_of(statement: ast.AST, alias: ast.alias) -> Binding:
    if isinstance(statement, ast.ImportFrom):
        return Binding(alias_name(alias), statement.module or "", alias.name, statement.level)
    return module_binding(alias.name, alias.asname)


def is_main_guard(node: ast.AST) -> TypeGuard[ast.If]:
    """Whether the node is `if __name__ == "__main__":`, be it with more conditions joined by `and`."""
    if not isinstance(node, ast.If):
        return False
    if isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And):
        return any(map(_asks_for_main, node.test.values))
    return _asks_for_main(node.test)


def _asks_for_main(test: ast.expr) -> bool:
    if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Eq):
        return False
    sides = {getattr(side, "value", dotted(side)) for side in (test.left, *test.comparators)}
    return sides == {"__name__", "__main__"}


def is_constant(node: ast.AST) -> bool:
    """Whether the node is a literal that cannot be changed, and that cannot fail."""
    if isinstance(node, ast.Tuple):
        return all(map(is_constant, node.elts))
    return isinstance(node, ast.Constant) or _is_number(node)


def _is_number(node: ast.AST) -> bool:
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.UAdd | ast.USub) and _is_number(node.operand)
    if isinstance(node, ast.BinOp):
        return _cannot_raise(node) and _is_number(node.left) and _is_number(node.right)
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _cannot_raise(operation: ast.BinOp) -> bool:
    if isinstance(operation.op, ast.Div | ast.Pow):
        return isinstance(operation.right, ast.Constant) and bool(operation.right.value)
    return isinstance(operation.op, ast.Add | ast.Sub | ast.Mult)
