"""Which scope each name belongs to, and where it is bound and used."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import TypeVar, cast

from dllint.syntax.nodes import (
    Comprehension,
    Def,
    Function,
    alias_name,
    ancestors,
    annotations_of,
    binding_of,
    block_of,
    children,
    defaults,
    dotted,
    nodes,
    parameters,
    root_name,
    statement_of,
    top_statement,
)

_Node = TypeVar("_Node", bound=ast.AST)
_SCOPES = {
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
}
# The field that holds the name. The classes go by theirs, as some are newer than our oldest Python.
_BINDERS = {
    **dict.fromkeys(("FunctionDef", "AsyncFunctionDef", "ClassDef", "ExceptHandler"), "name"),
    **dict.fromkeys(("MatchAs", "MatchStar", "TypeVar", "ParamSpec", "TypeVarTuple"), "name"),
    "MatchMapping": "rest",
    "arg": "arg",
}
_NOTED = {*_BINDERS, "Name", "Attribute", "alias", "Global", "Nonlocal"}


class Scopes:
    """An index of one module's tree: the parent and scope of each node, and the variable of each name."""

    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree
        self.parent: dict[ast.AST, ast.AST] = {}
        # The scope in which each node is evaluated.
        self.scope: dict[ast.AST, ast.AST] = {}
        self.names: dict[str, list[ast.Name]] = defaultdict(list)
        self.attributes: dict[str, list[ast.Attribute]] = defaultdict(list)
        self._bound: dict[str, list[tuple[ast.AST, ast.AST]]] = defaultdict(list)
        self._locals: set[tuple[ast.AST, str]] = set()
        self._declared: dict[tuple[ast.AST, str], ast.Global | ast.Nonlocal] = {}
        # By name and then by owner. Each name is sorted out when first asked for.
        self._binders: dict[str, dict[ast.AST, list[ast.AST]]] = {}
        self._uses: dict[str, dict[ast.AST, list[ast.Name]]] = {}
        self._index()

    def owner(self, name: str, scope: ast.AST) -> ast.AST:
        """Returns the scope that owns a name as seen from `scope`. For a builtin it is the module."""
        start = scope
        while scope is not self.tree:
            if scope is start or not isinstance(scope, ast.ClassDef):
                declared = self._declared.get((scope, name))
                if isinstance(declared, ast.Global):
                    break
                if declared is None and (scope, name) in self._locals:
                    return scope
            scope = self.scope[scope]
        return self.tree

    def owner_of(self, name: ast.Name) -> ast.AST:
        return self.owner(name.id, self.scope[name])

    def binders(self, name: str, owner: ast.AST) -> list[ast.AST]:
        """Returns every node that binds or deletes the variable."""
        if name not in self._binders:
            self._binders[name] = self._by_owner(name, self._bound.get(name, ()))
        return list(self._binders[name].get(owner, ()))

    def binders_of(self, name: ast.AST) -> list[ast.AST]:
        """Returns the nodes that bind a name's variable. Any other expression has none."""
        return self.binders_at(name.id, name) if isinstance(name, ast.Name) else []

    def binders_at(self, name: str, node: ast.AST) -> list[ast.AST]:
        """Returns the nodes that bind what the name would mean in the place of this node."""
        return self.binders(name, self.owner(name, self.scope[node]))

    def values_of(self, name: ast.AST) -> list[ast.expr | None]:
        """Returns what each binder gives a name's variable, or None where that is no plain assignment."""
        return [self.value_of(binder) for binder in self.binders_of(name)]

    def calls_by_name(self, name: str) -> list[ast.Call]:
        """Returns each `name(...)` of the module, whatever the name means there."""
        return [call for use in self.names.get(name, ()) if (call := self.call_of(use))]

    def uses(self, name: str, owner: ast.AST) -> list[ast.Name]:
        """Returns every `Name` node of the variable, those that are assigned too."""
        if name not in self._uses:
            placed = ((node, self.scope[node]) for node in self.names.get(name, ()))
            self._uses[name] = self._by_owner(name, placed)
        return list(self._uses[name].get(owner, ()))

    def _by_owner(self, name: str, placed: Iterable[tuple[_Node, ast.AST]]) -> dict[ast.AST, list[_Node]]:
        found: dict[ast.AST, list[_Node]] = {}
        for node, scope in placed:
            found.setdefault(self.owner(name, scope), []).append(node)
        return found

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        return ancestors(node, self.parent)

    def inside(self, node: ast.AST, outer: ast.AST) -> bool:
        return node is outer or outer in self.ancestors(node)

    def statement(self, node: ast.AST) -> ast.stmt:
        return statement_of(node, self.parent)

    def top(self, node: ast.AST) -> ast.stmt:
        return top_statement(node, self.parent)

    def classes_around(self, node: ast.AST) -> list[ast.ClassDef]:
        """Returns the classes that hold the node, innermost first."""
        return [outer for outer in self.ancestors(node) if isinstance(outer, ast.ClassDef)]

    def block(self, statement: ast.AST) -> list[ast.stmt]:
        return block_of(statement, self.parent)

    def statements_after(self, statement: ast.stmt) -> list[ast.stmt]:
        """Returns the rest of the statement's block."""
        block = self.block(statement)
        return block[block.index(statement) + 1 :]

    def own_nodes(self, scope: ast.AST, kind: type[_Node]) -> list[_Node]:
        """Returns the scope's nodes of one kind, without those of the scopes inside it."""
        return [node for node in nodes(scope, kind) if self.scope[node] is scope]

    def free_names(self, node: ast.AST) -> list[ast.Name]:
        """Returns the names in the node whose variables live outside it, in the order of the source."""
        found = [
            name
            for name in nodes(node, ast.Name)
            if (owner := self.owner_of(name)) is self.tree or not self.inside(owner, node)
        ]
        return sorted(found, key=lambda name: (name.lineno, name.col_offset))

    def value_of(self, target: ast.AST) -> ast.expr | None:
        """Returns the value that a plain assignment gives this target."""
        parent = self.parent[target]
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr) and target is not parent.value:
            return parent.value
        if isinstance(parent, ast.Tuple) and isinstance(whole := self.value_of(parent), ast.Tuple):
            return dict[ast.AST, ast.expr](zip(parent.elts, whole.elts, strict=False)).get(target)
        return parent.context_expr if isinstance(parent, ast.withitem) else None

    def call_of(self, callee: ast.AST) -> ast.Call | None:
        parent = self.parent[callee]
        return parent if isinstance(parent, ast.Call) and parent.func is callee else None

    def class_of(self, method: ast.AST) -> ast.ClassDef | None:
        """Returns the class of an instance method, and None for any other node."""
        if not isinstance(method, Def) or not parameters(method):
            return None
        unbound = any(dotted(found) in ("staticmethod", "classmethod") for found in method.decorator_list)
        owner = self.scope[method]
        return owner if isinstance(owner, ast.ClassDef) and not unbound else None

    def is_self(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Name) or not isinstance(method := self.owner_of(node), Def):
            return False
        return self.class_of(method) is not None and parameters(method)[0].arg == node.id

    def is_own_attribute(self, node: ast.AST) -> bool:
        """Whether the node is a `self.x` of an instance method."""
        return isinstance(node, ast.Attribute) and self.is_self(node.value)

    def own_stores(self, cls: ast.ClassDef) -> list[ast.Attribute]:
        """Returns each `self.x` that the class's methods assign or delete."""
        stores = (node for node in nodes(cls, ast.Attribute) if not isinstance(node.ctx, ast.Load))
        return [node for node in stores if self.is_self(node.value)]

    def qualified(self, node: ast.AST) -> str:
        """Resolves a dotted name by this file alone: `np.load` is `numpy.load`. Empty if not imported."""
        root, path = root_name(node), dotted(node)
        if root is None or not path:
            return ""
        binders = self.binders_of(root)
        if not binders:
            return f"builtins.{path}"
        if not isinstance(alias := binders[0], ast.alias):
            return ""
        return binding_of(self.parent[alias], alias).dotted + path[len(root.id) :]

    def _index(self) -> None:
        # Parts of a scope's node that are evaluated outside it.
        outside: dict[ast.AST, ast.AST] = {}
        pending: list[tuple[ast.AST, ast.AST]] = [(self.tree, self.tree)]
        while pending:
            node, scope = pending.pop()
            self.scope[node] = scope = outside.get(node, scope)
            if type(node).__name__ in _NOTED:
                self._note(node, scope)
            if type(node) in _SCOPES:
                outside.update(dict.fromkeys(header(node), scope))
                scope = node
            for child in reversed(children(node)):
                self.parent[child] = node
                pending.append((child, scope))

    def _note(self, node: ast.AST, scope: ast.AST) -> None:
        if isinstance(node, ast.Name):
            self.names[node.id].append(node)
        elif isinstance(node, ast.Attribute):
            self.attributes[node.attr].append(node)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            self._declared.update({(scope, name): node for name in node.names})
        if bound := _bound_name(node):
            while isinstance(self.parent[node], ast.NamedExpr) and isinstance(scope, Comprehension):
                scope = self.scope[scope]
            self._bound[bound].append((node, scope))
            self._locals.add((scope, bound))


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return alias_name(node)
    field = _BINDERS.get(type(node).__name__)
    return getattr(node, field) if field else None


def header(node: ast.AST) -> list[ast.expr]:
    """Returns the parts of a function, class or comprehension that the scope round it evaluates."""
    if isinstance(node, Comprehension):
        return [node.generators[0].iter]
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *(keyword.value for keyword in node.keywords)]
    if isinstance(node, Function):
        return [*getattr(node, "decorator_list", ()), *defaults(node).values(), *annotations_of(node)]
    return []


def bound_by(code: Iterable[ast.AST]) -> set[str]:
    """Returns the names that some code binds or deletes in the scope that it is in."""
    found = list(code)
    for node in found:
        if type(node) not in _SCOPES:
            found += ast.iter_child_nodes(node)
    return {name for name in map(_bound_name, found) if name}


def outer_names(code: Iterable[ast.AST]) -> Iterator[ast.Name]:
    """Yields the names that belong to the scope that some code is in, or to one further out.

    The code is indexed by itself, so it may be part of a tree that is being edited.
    """
    scopes = Scopes(ast.Module(cast(list[ast.stmt], list(code)), []))
    for name in (node for node in scopes.scope if isinstance(node, ast.Name)):
        owner = scopes.owner_of(name)
        if isinstance(owner, ast.ClassDef) and isinstance(name.ctx, ast.Load):
            # Until a class body has bound a name, as in `size = size`, it reads the one outside.
            earlier = takewhile(lambda own: not scopes.inside(name, own), owner.body)  # noqa: B023
            owner = owner if name.id in bound_by(earlier) else scopes.tree
        if owner is scopes.tree:
            yield name


def read_by(code: Iterable[ast.AST]) -> set[str]:
    code = list(code)
    augmented = [node.target for node in code if isinstance(node, ast.AugAssign)]
    return {name.id for name in outer_names(code) if not isinstance(name.ctx, ast.Store) or name in augmented}


def declared_outside(function: ast.AST) -> set[str]:
    kinds = (ast.Global, ast.Nonlocal)
    return {name for node in ast.walk(function) if isinstance(node, kinds) for name in node.names}
