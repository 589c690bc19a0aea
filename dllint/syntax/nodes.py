"""Small questions about the nodes of a standard `ast` tree."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TypeVar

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
    """Without the contexts and operators, of which all trees share one instance."""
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
    """In the order of `ast.walk`."""
    found = [root]
    for node in found:
        found += children(node)
    return [node for node in found if isinstance(node, kind)]


def walk(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (node for root in roots for node in ast.walk(root))


def calls_to(root: ast.AST, *names: str) -> list[ast.Call]:
    """By the last name of what is called."""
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


def blocks_of(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """The lists of statements directly in a compound statement."""
    for name in ("body", "orelse", "finalbody"):
        block = getattr(node, name, None)
        if isinstance(block, list):
            yield block
    for clause in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield clause.body


def header_of(statement: ast.stmt) -> list[ast.AST]:
    """A statement without the statements in it. A definition is all one piece."""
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
    """All statements of one scope, in order."""
    for statement in block:
        yield statement
        if not isinstance(statement, DefinitionNode):
            for inner in blocks_of(statement):
                yield from statements_in(inner)


def parameters(function: Function) -> list[ast.arg]:
    args = function.args
    every = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
    return [arg for arg in every if arg is not None]


def defaults(function: Function) -> dict[ast.arg, ast.expr]:
    args = function.args
    positional = [*args.posonlyargs, *args.args]
    pairs = [
        *zip(positional[len(positional) - len(args.defaults) :], args.defaults, strict=True),
        *zip(args.kwonlyargs, args.kw_defaults, strict=True),
    ]
    return {arg: value for arg, value in pairs if value is not None}


def annotations_of(function: Function) -> list[ast.expr]:
    every = [*(arg.annotation for arg in parameters(function)), getattr(function, "returns", None)]
    return [annotation for annotation in every if annotation is not None]


def is_static(method: Def) -> bool:
    return "staticmethod" in map(last_name, method.decorator_list)


def dotted(node: ast.AST) -> str:
    """`a.b.c` for such an expression, else the empty string."""
    if isinstance(node, ast.Attribute):
        base = dotted(node.value)
        return base and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST) -> str:
    """`c` of `a.b.c` or `a.b.c(...)`."""
    if isinstance(node, ast.Call):
        node = node.func
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def root_name(node: ast.AST) -> ast.Name | None:
    """The `a` of `a.b[c].d()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node if isinstance(node, ast.Name) else None


def alias_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def imported_name(statement: ast.AST, alias: ast.alias) -> str:
    """The dotted name of what an import binds. A relative one starts with its dots."""
    if isinstance(statement, ast.ImportFrom):
        return "." * statement.level + ".".join(filter(None, (statement.module, alias.name)))
    return alias.name if alias.asname else alias_name(alias)


def is_main_guard(node: ast.AST) -> bool:
    if not isinstance(node, ast.If):
        return False
    both = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And)
    for test in getattr(node.test, "values", ()) if both else [node.test]:
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
            sides = {getattr(side, "value", dotted(side)) for side in (test.left, *test.comparators)}
            if sides == {"__name__", "__main__"}:
                return True
    return False


def is_constant(node: ast.AST) -> bool:
    """Whether it is a literal that cannot be changed, and that cannot fail."""
    if isinstance(node, ast.Tuple):
        return all(map(is_constant, node.elts))
    return isinstance(node, ast.Constant) or _is_number(node)


def _is_number(node: ast.AST) -> bool:
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.UAdd | ast.USub) and _is_number(node.operand)
    if isinstance(node, ast.BinOp):
        divides = isinstance(node.op, ast.Div | ast.Pow) and isinstance(node.right, ast.Constant)
        succeeds = isinstance(node.op, ast.Add | ast.Sub | ast.Mult) or (divides and node.right.value)  # type: ignore[attr-defined]
        return bool(succeeds) and _is_number(node.left) and _is_number(node.right)
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)
