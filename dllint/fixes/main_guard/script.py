"""What each of a program's top-level statements does when it runs."""

from __future__ import annotations

import ast
from functools import cache, cached_property

from dllint.fixes.codebase import Codebase, Global
from dllint.fixes.effects import changed_global
from dllint.fixes.main_guard.actions import Action, actions_applied, actions_at
from dllint.fixes.main_guard.changes import changes_in_place
from dllint.fixes.main_guard.reach import Reach
from dllint.fixes.main_guard.sources import Site, Sources
from dllint.fixes.module import Module
from dllint.syntax.nodes import is_main_guard


class Step:
    """Some statements of one module, with the project's code that they may run."""

    def __init__(self, sources: Sources, module: Module, statements: list[ast.stmt]) -> None:
        self._sources = sources
        self.reach = Reach(sources, module, statements)

    @cached_property
    def actions(self) -> list[Action]:
        direct = [action for site in self.reach.sites for action in actions_at(self._sources, site)]
        applied = dict.fromkeys(self.reach.applied)
        return direct + [action for site in applied for action in actions_applied(self._sources, site)]

    @cached_property
    def named(self) -> set[Global]:
        """The globals that it reads or assigns."""
        origins = (self._sources.codebase.origin(*use) for use in self._uses)
        return {origin for origin in origins if isinstance(origin, Global)}

    @cached_property
    def changed(self) -> set[Global]:
        """Those that it assigns or changes by their own names."""
        codebase = self._sources.codebase
        origins = (changed_global(codebase, home, use) for home, use in self._uses)
        return {origin for origin in origins if isinstance(origin, Global)}

    @cached_property
    def _uses(self) -> list[tuple[Module, ast.expr]]:
        return [(home, node) for home, node in self.reach.sites if isinstance(node, ast.Name | ast.Attribute)]


class Script:
    def __init__(self, module: Module, codebase: Codebase) -> None:
        self.module = module
        self.codebase = codebase
        self.sources = Sources(codebase)
        self.on_import = cache(self._on_import)
        self.in_main = cache(self._in_main)
        self.changers = cache(self._changers)

    def _on_import(self, module: Module, statement: ast.stmt) -> Step:
        return Step(self.sources, module, [statement])

    def _in_main(self, statement: ast.stmt) -> Step:
        """A statement of the script, as the main process runs it."""
        if isinstance(statement, ast.If) and is_main_guard(statement):
            return Step(self.sources, self.module, statement.body)
        return self.on_import(self.module, statement)

    def _changers(self, variable: Global) -> list[ast.stmt]:
        """The script's statements that bind the variable or change its value."""
        codebase, body = self.codebase, self.module.tree.body
        nodes = set(variable.binders)
        # What an import names is a global of another module, and is judged as that.
        if not nodes or not all(isinstance(binder, ast.alias) for binder in nodes):
            nodes |= changes_in_place(codebase, variable)
            nodes |= {node for _, node in codebase.rebindings(variable)}
        found = {statement for statement in body if self.in_main(statement).reach.nodes & nodes}
        if variable.definition:
            found |= {statement for statement in body if variable in self.in_main(statement).changed}
        return [statement for statement in body if statement in found]

    def site(self, statement: ast.AST) -> Site:
        return Site(self.module, statement)
