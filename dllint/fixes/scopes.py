"""Which scope each name belongs to, and where it is bound and used."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeVar

Def = ast.FunctionDef | ast.AsyncFunctionDef
Function = Def | ast.Lambda
Definition = Def | ast.ClassDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Import = ast.Import | ast.ImportFrom

_Node = TypeVar("_Node", bound=ast.AST)
_SHARED = (ast.expr_context, ast.operator, ast.boolop, ast.unaryop, ast.cmpop)
_SCOPES = {
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
}
_NAMED_BINDERS = {
    *("FunctionDef", "AsyncFunctionDef", "ClassDef", "ExceptHandler", "MatchAs", "MatchStar"),
    *("TypeVar", "ParamSpec", "TypeVarTuple"),
}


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


def nodes(root: ast.AST, kind: type[_Node]) -> list[_Node]:
    return [node for node in ast.walk(root) if isinstance(node, kind)]


def dotted(node: ast.AST) -> str:
    """`a.b.c` for such an expression, else the empty string."""
    if isinstance(node, ast.Attribute):
        base = dotted(node.value)
        return base and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Call):
        return last_name(node.func)
    return node.attr if isinstance(node, ast.Attribute) else dotted(node)


def root_name(node: ast.AST) -> ast.Name | None:
    """The `a` of `a.b[c].d()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node if isinstance(node, ast.Name) else None


class Scopes:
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
        self._index()

    def owner(self, name: str, scope: ast.AST) -> ast.AST:
        """The scope whose variable this name is, seen from `scope`. For a builtin it is the module."""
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
        """Every node that binds or deletes the variable."""
        return [node for node, scope in self._bound.get(name, ()) if self.owner(name, scope) is owner]

    def binders_of(self, name: ast.Name) -> list[ast.AST]:
        return self.binders(name.id, self.owner_of(name))

    def uses(self, name: str, owner: ast.AST) -> list[ast.Name]:
        """Every `Name` of the variable, stores too."""
        return [node for node in self.names.get(name, ()) if self.owner_of(node) is owner]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node is not self.tree:
            node = self.parent[node]
            yield node

    def inside(self, node: ast.AST, outer: ast.AST) -> bool:
        return node is outer or outer in self.ancestors(node)

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(found for found in (node, *self.ancestors(node)) if isinstance(found, ast.stmt))

    def top(self, node: ast.AST) -> ast.stmt:
        """The module's own statement that holds the node."""
        return self.statement([node, *self.ancestors(node)][-2])

    def block(self, statement: ast.AST) -> list[ast.stmt]:
        """The list of statements that this is one of."""
        blocks = (getattr(self.parent[statement], field, None) for field in ("body", "orelse", "finalbody"))
        return next((found for found in blocks if isinstance(found, list) and statement in found), [])

    def free_names(self, node: ast.AST) -> list[ast.Name]:
        """The names in the node whose variables live outside it, in the order of the source."""
        found = [
            name
            for name in nodes(node, ast.Name)
            if (owner := self.owner_of(name)) is self.tree or not self.inside(owner, node)
        ]
        return sorted(found, key=lambda name: (name.lineno, name.col_offset))

    def value_of(self, target: ast.AST) -> ast.expr | None:
        """What a plain assignment gives this target."""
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
        """The class of which this is an instance method."""
        if not isinstance(method, Def) or not parameters(method):
            return None
        unbound = any(dotted(found) in ("staticmethod", "classmethod") for found in method.decorator_list)
        owner = self.scope[method]
        return owner if isinstance(owner, ast.ClassDef) and not unbound else None

    def is_self(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Name) or not isinstance(method := self.owner_of(node), Def):
            return False
        return self.class_of(method) is not None and parameters(method)[0].arg == node.id

    def own_stores(self, cls: ast.ClassDef) -> list[ast.Attribute]:
        """Each `self.x` that the class's methods assign or delete."""
        stores = (node for node in nodes(cls, ast.Attribute) if not isinstance(node.ctx, ast.Load))
        return [node for node in stores if self.is_self(node.value)]

    def qualified(self, node: ast.AST) -> str:
        """The dotted name with its import resolved: `np.load` gives `numpy.load`. Empty if not imported."""
        root, path = root_name(node), dotted(node)
        if root is None or not path:
            return ""
        binders = self.binders_of(root)
        if not binders:
            return f"builtins.{path}"
        if not isinstance(alias := binders[0], ast.alias):
            return ""
        statement = self.parent[alias]
        if isinstance(statement, ast.ImportFrom):
            source = f"{'.' * statement.level}{statement.module or ''}.{alias.name}"
        else:
            source = alias.name if alias.asname else root.id
        return source + path[len(root.id) :]

    def _index(self) -> None:
        # Parts of a scope's node that are evaluated outside it.
        outside: dict[ast.AST, ast.AST] = {}
        pending: list[tuple[ast.AST, ast.AST]] = [(self.tree, self.tree)]
        while pending:
            node, scope = pending.pop()
            self.scope[node] = scope = outside.get(node, scope)
            self._note(node, scope)
            if type(node) in _SCOPES:
                outside.update(dict.fromkeys(header(node), scope))
                scope = node
            for child in reversed(list(ast.iter_child_nodes(node))):
                if not isinstance(child, _SHARED):
                    self.parent[child] = node
                    pending.append((child, scope))

    def _note(self, node: ast.AST, scope: ast.AST) -> None:
        bound = None
        if isinstance(node, ast.Name):
            self.names[node.id].append(node)
            if not isinstance(node.ctx, ast.Load):
                bound = node.id
                while isinstance(self.parent[node], ast.NamedExpr) and isinstance(scope, Comprehension):
                    scope = self.scope[scope]
        elif isinstance(node, ast.Attribute):
            self.attributes[node.attr].append(node)
        elif isinstance(node, ast.arg):
            bound = node.arg
        elif isinstance(node, ast.alias):
            bound = node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.Global | ast.Nonlocal):
            self._declared.update({(scope, name): node for name in node.names})
        elif isinstance(node, ast.MatchMapping):
            bound = node.rest
        elif type(node).__name__ in _NAMED_BINDERS:
            bound = getattr(node, "name", None)
        if bound:
            self._bound[bound].append((node, scope))
            self._locals.add((scope, bound))


def annotations_of(function: Function) -> list[ast.expr]:
    every = [*(arg.annotation for arg in parameters(function)), getattr(function, "returns", None)]
    return [annotation for annotation in every if annotation is not None]


def header(node: ast.AST) -> list[ast.expr]:
    """The parts of a function, class or comprehension that the scope round it evaluates."""
    if isinstance(node, Comprehension):
        return [node.generators[0].iter]
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *(keyword.value for keyword in node.keywords)]
    if isinstance(node, Function):
        return [*getattr(node, "decorator_list", ()), *defaults(node).values(), *annotations_of(node)]
    return []
