"""Where a value may come from, going back by names through variables, parameters and returns."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from dllint.fixes.analysis.codebase import Codebase, Global
from dllint.fixes.analysis.escapes import receiving
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.mutations import changes
from dllint.graphs import closure
from dllint.syntax.nodes import Def, DefinitionNode, Function, defaults, last_name, root_name


class NodeRef(NamedTuple):
    """A node, with the module that it is in."""

    module: ParsedModule
    node: ast.AST

    def __str__(self) -> str:
        return f"{self.module.file_name}:{getattr(self.node, 'lineno', 1)}"


class Provenance:
    """Follows a value backwards, where `Escapes` follows it forwards."""

    def __init__(self, codebase: Codebase) -> None:
        self.codebase = codebase
        self.given = cache(self._given)
        self.callables = cache(self._callables_in)
        self._makers = cache(self._makers_of)
        self._mentions = cache(self._mentioned_in)

    def of(self, start: NodeRef) -> list[NodeRef]:
        """Returns the expressions and definitions that a value comes from, and that come from no others."""
        return [site for site in closure([start], self.given) if not self.given(site)]

    def behind(self, code: Iterable[NodeRef]) -> list[NodeRef]:
        """Returns the code, and all that defines or fills what it names."""
        return closure(code, self._mentions)

    def _callables_in(self, module: ParsedModule, code: ast.AST) -> list[NodeRef]:
        """Returns the code's lambdas, its names from libraries, and the definitions that it passes on."""
        found: list[NodeRef] = []
        for node in module.nodes(code, ast.expr):
            if not isinstance(node, ast.Lambda | ast.Name | ast.Attribute):
                continue
            if isinstance(node, ast.Lambda) or self.codebase.library_name(module, node):
                found.append(NodeRef(module, node))
            elif not module.call_of(node) and (definition := self.codebase.definition(module, node)):
                found.append(NodeRef(*definition))
        return found

    def _mentioned_in(self, site: NodeRef) -> list[NodeRef]:
        module, code = site
        found: list[NodeRef] = []
        for use in module.nodes(code, ast.expr):
            if not isinstance(use, ast.Name | ast.Attribute):
                continue
            origin = self.codebase.origin(module, use)
            if isinstance(origin, Global):
                found += self._makers(origin)
            elif (
                origin is None and (root := root_name(use)) and not module.inside(module.owner_of(root), code)
            ):
                found += self.given(NodeRef(module, use))
        return list(dict.fromkeys(found))

    def _makers_of(self, variable: Global) -> list[NodeRef]:
        home = variable.module
        values = [value for binder in variable.binders for value in self._values(NodeRef(home, binder))]
        if variable.definition:
            return values
        return values + [
            NodeRef(home, home.statement(use)) for use in changes(home, variable.name, home.tree)
        ]

    def _given(self, site: NodeRef) -> list[NodeRef]:
        """Returns what an expression's value comes from, one step back."""
        module, node = site
        if isinstance(node, ast.IfExp):
            return [NodeRef(module, node.body), NodeRef(module, node.orelse)]
        if isinstance(node, ast.BoolOp):
            return [NodeRef(module, value) for value in node.values]
        if isinstance(node, ast.Call):
            callee = self.codebase.definition(module, node.func)
            if callee is None or not isinstance(callee[1], Def):
                return []
            home, function = callee
            returns = (found for found in home.nodes(function, ast.Return) if home.scope[found] is function)
            return [NodeRef(home, found.value) for found in returns if found.value]
        return [value for binder in self._binders(site) for value in self._values(binder)]

    def _binders(self, site: NodeRef) -> list[NodeRef]:
        module, node = site
        origin = self.codebase.origin(module, node) if isinstance(node, ast.Name | ast.Attribute) else None
        if isinstance(origin, Global):
            return [NodeRef(origin.module, binder) for binder in origin.binders]
        if isinstance(node, ast.Name) and not module.is_self(node):
            return [NodeRef(module, binder) for binder in module.binders_of(node)]
        if isinstance(node, ast.Attribute) and module.is_self(node.value):
            same = module.attributes[node.attr]
            return [NodeRef(module, store) for store in same if isinstance(store.ctx, ast.Store)]
        return []

    def _values(self, site: NodeRef) -> Iterator[NodeRef]:
        module, binder = site
        if isinstance(binder, DefinitionNode):
            yield site
        elif isinstance(binder, ast.arg):
            yield from self._arguments(module, binder)
        elif value := module.value_of(binder):
            yield NodeRef(module, value)
        else:
            # An item of a loop, or part of what is unpacked, stands for the whole.
            whole = next(n for n in module.ancestors(binder) if isinstance(n, ast.stmt | ast.comprehension))
            if value := getattr(whole, "iter", None) or getattr(whole, "value", None):
                yield NodeRef(module, value)

    def _arguments(self, module: ParsedModule, parameter: ast.arg) -> Iterator[NodeRef]:
        function = module.scope[parameter]
        assert isinstance(function, Function)
        if default := defaults(function).get(parameter):
            yield NodeRef(module, default)
        if not isinstance(function, Def):
            return
        cls = module.class_of(function)
        called = cls if cls and function.name == "__init__" else function
        for user, use in self.codebase.uses_of(module, called):
            if (call := user.call_of(use)) is None:
                continue
            given: list[tuple[str | None, ast.expr]] = [(None, argument) for argument in call.args]
            given += [(keyword.arg, keyword.value) for keyword in call.keywords]
            for keyword, value in given:
                if parameter in receiving(function, call, value, keyword, 1 if cls else 0):
                    yield NodeRef(user, value)

    def option_defaults(self, site: NodeRef) -> list[NodeRef] | None:
        """Returns the defaults of the command-line option that `args.name` reads. None if it is no option."""
        module, node = site
        if not isinstance(node, ast.Attribute):
            return None
        homes = {module, *(found.module for found in self.of(NodeRef(module, node.value)))}
        options = [
            (home, call)
            for home in homes
            for use in home.attributes.get("add_argument", ())
            if (call := home.call_of(use)) and node.attr in _option_names(call)
        ]
        values = [
            NodeRef(home, k.value) for home, call in options for k in call.keywords if k.arg == "default"
        ]
        return values if options else None


def _option_names(call: ast.Call) -> list[str]:
    spellings = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "dest")]
    return [str(getattr(text, "value", last_name(text))).lstrip("-").replace("-", "_") for text in spellings]
