"""The lambdas and local definitions that a value holds, as far as its own file shows."""

from __future__ import annotations

import ast

from dllint.fixes.analysis.module import ParsedModule
from dllint.syntax.effects import LIST_FILLERS
from dllint.syntax.nodes import (
    Def,
    DefinitionNode,
    arguments_of,
    defaults,
    last_name,
    parameters,
)

Movable = ast.Lambda | DefinitionNode

_KEEPS_ITS_ARGUMENTS = ("partial", "defaultdict", "dict", "map", "filter", "zip", "enumerate", "iter")
_MAX_DEPTH = 6


def movables_in(module: ParsedModule, value: ast.AST) -> list[Movable]:
    """Returns the local definitions that must move for a value to pickle."""
    search = _MovableSearch(module)
    search.visit(value, 0)
    return search.found


def pickled_attributes(module: ParsedModule, cls: ast.ClassDef) -> list[ast.expr | None]:
    """Returns the values that a class stores on its instances, unless it has a pickling hook of its own."""
    if any(getattr(member, "name", "") in ("__getstate__", "__reduce__") for member in cls.body):
        return []
    return [module.value_of(store) for store in module.own_stores(cls)]


class _MovableSearch:
    def __init__(self, module: ParsedModule) -> None:
        self.module = module
        self.found: list[Movable] = []
        self._seen: set[ast.AST] = set()

    def visit(self, node: ast.AST | None, depth: int) -> None:
        if node is None or node in self._seen or depth > _MAX_DEPTH:
            return
        self._seen.add(node)
        module = self.module
        if isinstance(node, Movable):
            if isinstance(node, ast.Lambda) or not module.importable(node):
                self.found.append(node)
        elif isinstance(node, ast.Name):
            self._bindings(node, depth + 1)
            self._contents(node, depth + 1)
        elif isinstance(node, ast.Call):
            self._call(node, depth)
        else:
            for part in parts_of(node):
                self.visit(part, depth)

    def _bindings(self, name: ast.Name, depth: int) -> None:
        """Visits each value that the variable is given."""
        module = self.module
        for binder in module.binders_of(name):
            if isinstance(binder, ast.arg):
                for argument in self._arguments(binder):
                    self.visit(argument, depth)
            else:
                self.visit(binder if isinstance(binder, DefinitionNode) else module.value_of(binder), depth)

    def _contents(self, name: ast.Name, depth: int) -> None:
        """Visits each value that is put into the variable's object."""
        module = self.module
        if module.is_self(name):
            return
        for use in module.uses(name.id, module.owner_of(name)):
            part = module.parent[use]
            if not isinstance(part, ast.Attribute | ast.Subscript) or part.value is not use:
                continue
            call = module.call_of(part)
            if isinstance(part.ctx, ast.Store):
                self.visit(module.value_of(part), depth)
            elif call and call.args and last_name(call) in LIST_FILLERS:
                self.visit(call.args[-1], depth)

    def _arguments(self, parameter: ast.arg) -> list[ast.expr]:
        """Returns a parameter's default, and what the file's own calls pass for it."""
        module = self.module
        function = module.scope[parameter]
        if not isinstance(function, Def):
            return []
        found = [default] if (default := defaults(function).get(parameter)) else []
        cls = module.class_of(function)
        position = parameters(function).index(parameter) - (1 if cls else 0)
        if position < 0:
            return found
        called = cls if cls and function.name == "__init__" else function
        for call in module.calls_by_name(called.name):
            found += call.args[position : position + 1]
            found += [keyword.value for keyword in call.keywords if keyword.arg == parameter.arg]
        return found

    def _call(self, call: ast.Call, depth: int) -> None:
        module = self.module
        name = last_name(call.func)
        if name in _KEEPS_ITS_ARGUMENTS or name.lstrip("_")[:1].isupper():
            for argument in arguments_of(call):
                self.visit(argument, depth)
        for callee in module.binders_of(call.func):
            if isinstance(callee, ast.ClassDef):
                self.visit(callee, depth)
                for value in pickled_attributes(module, callee):
                    self.visit(value, depth + 1)
            elif isinstance(callee, Def):
                for found in module.own_nodes(callee, ast.Return):
                    self.visit(found.value, depth + 1)


def parts_of(node: ast.AST) -> list[ast.expr]:
    """Returns the expressions whose values a node's value is, or holds."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return node.elts
    if isinstance(node, ast.Dict | ast.BoolOp):
        return node.values
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.ListComp | ast.SetComp):
        return [node.elt]
    return [node.value] if isinstance(node, ast.DictComp | ast.Starred) else []
