"""What each of a program's top-level statements does when it runs."""

from __future__ import annotations

import ast
from functools import cache, cached_property

from dllint.fixes.analysis.codebase import Codebase, Global
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.mutations import changed_global
from dllint.fixes.main_guard.actions import Action, actions_applied, actions_at
from dllint.fixes.main_guard.changes import changes_in_place
from dllint.fixes.main_guard.provenance import NodeRef, Provenance
from dllint.fixes.main_guard.reachable import ReachableCode
from dllint.syntax.nodes import is_main_guard


class StatementSummary:
    """Some statements of one module, with the project's code that they may run."""

    def __init__(self, provenance: Provenance, module: ParsedModule, statements: list[ast.stmt]) -> None:
        self._provenance = provenance
        self.code = ReachableCode(provenance, module, statements)

    @cached_property
    def actions(self) -> list[Action]:
        direct = [action for site in self.code.sites for action in actions_at(self._provenance, site)]
        applied = dict.fromkeys(self.code.applied)
        return direct + [action for site in applied for action in actions_applied(self._provenance, site)]

    @cached_property
    def named(self) -> set[Global]:
        """The globals that the statements read or assign."""
        origins = (self._provenance.codebase.origin(*use) for use in self._uses)
        return {origin for origin in origins if isinstance(origin, Global)}

    @cached_property
    def changed(self) -> set[Global]:
        """The globals that the statements assign, or change under their own names."""
        codebase = self._provenance.codebase
        origins = (changed_global(codebase, home, use) for home, use in self._uses)
        return {origin for origin in origins if isinstance(origin, Global)}

    @cached_property
    def _uses(self) -> list[tuple[ParsedModule, ast.expr]]:
        return [(home, node) for home, node in self.code.sites if isinstance(node, ast.Name | ast.Attribute)]


class ScriptAnalysis:
    """Cached answers about the top-level statements of a script, and of the modules that it imports."""

    def __init__(self, module: ParsedModule, codebase: Codebase) -> None:
        self.module = module
        self.codebase = codebase
        self.provenance = Provenance(codebase)
        self.on_import = cache(self._on_import)
        self.in_main = cache(self._in_main)
        self.changers = cache(self._changers)

    def _on_import(self, module: ParsedModule, statement: ast.stmt) -> StatementSummary:
        return StatementSummary(self.provenance, module, [statement])

    def _in_main(self, statement: ast.stmt) -> StatementSummary:
        """Summarises a statement of the script as the main process runs it, so with a guard's body."""
        if is_main_guard(statement):
            return StatementSummary(self.provenance, self.module, statement.body)
        return self.on_import(self.module, statement)

    def _changers(self, variable: Global) -> list[ast.stmt]:
        """Returns the script's statements that bind the variable or change its value."""
        codebase, body = self.codebase, self.module.tree.body
        nodes = set(variable.binders)
        # What an import names is a global of another module, and is judged as that.
        if not nodes or not all(isinstance(binder, ast.alias) for binder in nodes):
            nodes |= changes_in_place(codebase, variable)
            nodes |= {node for _, node in codebase.rebindings(variable)}
        found = {statement for statement in body if self.in_main(statement).code.nodes & nodes}
        if variable.definition:
            found |= {statement for statement in body if variable in self.in_main(statement).changed}
        return [statement for statement in body if statement in found]

    def site(self, statement: ast.AST) -> NodeRef:
        return NodeRef(self.module, statement)
