"""Chooses the statements of one scope that some wanted ones depend on."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from dllint.syntax.effects import holder_of
from dllint.syntax.nodes import (
    Def,
    DefinitionNode,
    Import,
    Loop,
    ancestors,
    blocks_of,
    header_of,
    is_main_guard,
    last_name,
    parameters,
    statements_in,
    walk,
)
from dllint.syntax.scopes import bound_by, declared_outside, read_by
from dllint.verify.slicing.effects import Effects

_PARSER_CALLS = ("add_argument", "set_defaults", "add_subparsers", "add_parser")


class StatementSelection:
    """The statements of one scope that a slice keeps, and the names that those need."""

    def __init__(
        self,
        scope: Def | ast.Module,
        effects: Effects,
        until: ast.stmt | None = None,
        guarded: bool = True,
    ) -> None:
        """Statements after `until` never run, and nor do those under a main guard unless `guarded`."""
        self.scope, self.effects = scope, effects
        self.parents = effects.project.parents
        self.kept: set[ast.stmt] = set()
        self.needed: set[str] = set()
        body = scope.body if guarded else run_on_import(scope.body)
        self.statements = list(statements_in(body))
        if until is not None:
            inside = len(list(statements_in([until])))
            del self.statements[self.statements.index(until) + inside :]
        self._bound = {own: bound_by(header_of(own)) for own in self.statements}
        source = effects.project.source_of(scope)
        imports = [own for own in source.tree.body if isinstance(own, Import)]
        imports += (own for own in self.statements if isinstance(own, Import))
        # `os.makedirs(...)` does not change `os`.
        self._libraries = bound_by(
            alias
            for own in imports
            for alias in own.names
            if not effects.project.imported_module(source.path, own, alias)
        )
        self._changed = {own: self._changed_by(own) for own in self.statements}
        for own in self.statements:
            if not isinstance(own, DefinitionNode) and effects.is_global(header_of(own)):
                self.keep(own)
            elif isinstance(own, ast.Return):
                # It may be the way round the fault.
                self._keep_way_to(own)

    def _changed_by(self, own: ast.stmt) -> set[str]:
        if isinstance(own, DefinitionNode):
            return {
                name for decorator in own.decorator_list if (name := _registry_in(decorator))
            } - self._libraries
        changed = self.effects.changed_by(own, header_of(own)) - self._libraries
        for call in _calls_in(own):
            for callee in self.effects.project.definitions(last_name(call)):
                if isinstance(callee, Def):
                    changed |= declared_outside(callee)
        return changed | _written_paths(own)

    def keep(self, own: ast.stmt) -> None:
        self.needed |= read_by(header_of(own))
        self.kept.add(own)
        self._keep_way_to(own)

    def _keep_way_to(self, own: ast.stmt) -> None:
        for outer in ancestors(own, self.parents):
            if outer is self.scope:
                break
            if isinstance(outer, ast.stmt) and outer not in self.kept:
                self.keep(outer)

    def binders(self, name: str) -> list[ast.stmt]:
        return [own for own in self.statements if name in self._bound[own]]

    def close(self) -> None:
        """Adds what the kept statements need, until nothing is missing."""
        size = -1
        while size != len(self.kept) + len(self.needed):
            size = len(self.kept) + len(self.needed)
            watched = self.aliases(self.needed)
            parses = any(last_name(node).startswith("parse_") for node in self._kept_calls())
            for own in self.statements:
                if own in self.kept:
                    continue
                if (
                    self._bound[own] & self.needed
                    or self._changed[own] & watched
                    or (parses and any(last_name(node) in _PARSER_CALLS for node in _calls_in(own)))
                    or self._is_part_of_kept(own)
                ):
                    self.keep(own)

    def _kept_calls(self) -> list[ast.Call]:
        return [call for own in self.kept for call in _calls_in(own)]

    def _is_part_of_kept(self, own: ast.stmt) -> bool:
        if isinstance(own, ast.Global | ast.Nonlocal):
            return True
        outers = list(ancestors(own, self.parents))
        if isinstance(own, ast.Break | ast.Continue):
            return next((outer for outer in outers if isinstance(outer, Loop)), None) in self.kept
        # A block that writes a needed file is kept whole.
        return any(isinstance(outer, ast.With) and _written_paths(outer) & self.needed for outer in outers)

    def aliases(self, names: Iterable[str], through_calls: bool = False) -> set[str]:
        """Returns these names and their aliases. `through_calls` adds all that is computed from them."""
        found = set(names) - self._libraries
        # The second pass finds what a loop assigns before its source.
        for own in [*self.statements, *self.statements]:
            value = own.iter if isinstance(own, ast.For) else getattr(own, "value", None)
            if value is not None and self._bound[own]:
                parts = value.elts if isinstance(value, ast.Tuple | ast.List) else [value]
                roots = read_by(parts) if through_calls else {holder_of(p) for p in parts if not _is_new(p)}
                if not found.isdisjoint(roots):
                    found |= self._bound[own]
        return found

    def changers(self, names: set[str]) -> list[ast.stmt]:
        return [own for own in self.statements if self._changed[own] & names]

    def apply(self) -> None:
        """Removes the other statements from the tree."""
        for own in self.statements:
            if isinstance(own, ast.Return) and own not in self.kept:
                own.value = None
                self.kept.add(own)
        self._filter(self.scope.body)
        if not self.scope.body and not isinstance(self.scope, ast.Module):
            self.scope.body.append(ast.Pass())

    def _filter(self, block: list[ast.stmt]) -> None:
        block[:] = [own for own in block if own in self.kept]
        for own in block:
            if isinstance(own, DefinitionNode):
                continue
            for inner in list(blocks_of(own)):
                was_empty = not inner
                self._filter(inner)
                if not inner and not was_empty and inner is not getattr(own, "orelse", None):
                    inner.append(ast.Pass())

    def needed_parameters(self) -> set[str]:
        assert not isinstance(self.scope, ast.Module)
        return {parameter.arg for parameter in parameters(self.scope)} & self.needed


def run_on_import(body: list[ast.stmt]) -> list[ast.stmt]:
    """Returns the statements without the main guards. One with a second test stays for its `else`."""
    guards = [own for own in body if is_main_guard(own)]
    skipped = {own for own in guards if not (own.orelse and isinstance(own.test, ast.BoolOp))}
    return [own for own in body if own not in skipped]


def _is_new(value: ast.expr) -> bool:
    return isinstance(value, ast.Call) and last_name(value) not in ("getattr", "vars", "values", "items")


def _calls_in(own: ast.stmt) -> list[ast.Call]:
    parts = [] if isinstance(own, DefinitionNode) else header_of(own)
    return [node for node in walk(parts) if isinstance(node, ast.Call)]


def _registry_in(decorator: ast.expr) -> str | None:
    """Returns the `MODELS` of `@MODELS.register()`."""
    return holder_of(decorator) if "regist" in last_name(decorator) else None


def _written_paths(own: ast.stmt) -> set[str]:
    """Returns the `path` of `with open(path, "w")`."""
    if not isinstance(own, ast.With):
        return set()
    names = set()
    for call in _calls_in(own):
        modes = [node.value for node in call.args[1:2] if isinstance(node, ast.Constant)]
        if modes and str(modes[0]).startswith("w") and isinstance(call.args[0], ast.Name):
            names.add(call.args[0].id)
    return names
