"""Which names a piece of code binds, and which it takes from the scope round it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from dllint.verify.syntax import DEFINITIONS, FUNCTIONS, blocks_of

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SCOPES = (*DEFINITIONS, ast.Lambda, *_COMPREHENSIONS)


def header_of(statement: ast.stmt) -> list[ast.AST]:
    """A statement without the statements in it. A definition is all one piece."""
    if isinstance(statement, DEFINITIONS) or next(blocks_of(statement), None) is None:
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
        if not isinstance(statement, DEFINITIONS):
            for inner in blocks_of(statement):
                yield from statements_in(inner)


def alias_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def bound_by(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(alias_name(node))
        elif isinstance(node, (*DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) and node.name:
            names.add(node.name)
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)
    return names


def parameters_of(arguments: ast.arguments) -> list[ast.arg]:
    every = [
        *arguments.posonlyargs,
        *arguments.args,
        arguments.vararg,
        *arguments.kwonlyargs,
        arguments.kwarg,
    ]
    return [parameter for parameter in every if parameter is not None]


def declared_outside(function: ast.AST) -> set[str]:
    kinds = (ast.Global, ast.Nonlocal)
    return {name for node in ast.walk(function) if isinstance(node, kinds) for name in node.names}


def outer_names(
    nodes: Iterable[ast.AST], hidden: frozenset[str] = frozenset(), in_class: frozenset[str] = frozenset()
) -> Iterator[ast.Name]:
    """The uses of names that belong to the scope that the nodes are in, or to one further out."""
    for node in nodes:
        if isinstance(node, ast.Name):
            if node.id not in hidden and node.id not in in_class:
                yield node
        elif isinstance(node, (*FUNCTIONS, ast.Lambda)):
            body = node.body if isinstance(node.body, list) else [node.body]
            yield from outer_names((c for c in ast.iter_child_nodes(node) if c not in body), hidden, in_class)
            own = bound_by(body) | {parameter.arg for parameter in parameters_of(node.args)}
            yield from outer_names(body, hidden | (own - declared_outside(node)))
        elif isinstance(node, ast.ClassDef):
            yield from outer_names([*node.decorator_list, *node.bases, *node.keywords], hidden, in_class)
            so_far: frozenset[str] = frozenset()
            for statement in node.body:
                uses = outer_names([statement], hidden, so_far)
                yield from (name for name in uses if isinstance(name.ctx, ast.Load))
                so_far |= bound_by([statement])
        elif isinstance(node, _COMPREHENSIONS):
            first = node.generators[0]
            yield from outer_names([first.iter], hidden, in_class)
            rest = [child for child in ast.iter_child_nodes(node) if child is not first]
            own = bound_by(generator.target for generator in node.generators)
            yield from outer_names([*rest, *first.ifs], hidden | own)
        else:
            yield from outer_names(ast.iter_child_nodes(node), hidden, in_class)


def read_by(nodes: Iterable[ast.AST]) -> set[str]:
    nodes = list(nodes)
    augmented = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
    return {
        name.id for name in outer_names(nodes) if not isinstance(name.ctx, ast.Store) or name in augmented
    }


def root_name(node: ast.AST) -> str | None:
    """`a` of `a.b[0].c()`; of `vars(a)` and `getattr(a, ...)` too."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        if not isinstance(node, ast.Call):
            node = node.value
        elif isinstance(node.func, ast.Name) and node.func.id in ("vars", "getattr", "type") and node.args:
            node = node.args[0]
        else:
            node = node.func
    return node.id if isinstance(node, ast.Name) else None


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) in (
        "__name__ == '__main__'",
        "'__main__' == __name__",
    )
