"""Joins the chosen statements of several modules into one. No module of the project is ever imported."""

from __future__ import annotations

import ast
import builtins
import os
from collections.abc import Iterator

from dllint.index.module import Module
from dllint.index.names import NameResolver, Package, Seen
from dllint.syntax.nodes import (
    DefinitionNode,
    Import,
    alias_name,
    binding_of,
    header_of,
    statement_of,
    statements_in,
    walk,
)
from dllint.syntax.scopes import bound_by, outer_names
from dllint.verify.slicing.routes import Route
from dllint.verify.slicing.selection import StatementSelection, run_on_import
from dllint.verify.slicing.standins import HELPERS
from dllint.verify.syntax import CannotRebuild, EditableModule, expression, replace_node

_LIBRARY = "<library>"
_BUILTINS = {*dir(builtins), "__file__"}


# A file and a global name of it, or `_LIBRARY` and the import that gives the name.
_Symbol = tuple[str, str]


class Linker(NameResolver[_Symbol]):
    """Resolves the names of a route's statements, and keeps each statement that a name needs."""

    def __init__(self, route: Route) -> None:
        super().__init__(route.project.imports)
        self.route, self.project = route, route.project
        self.selections: dict[str, StatementSelection] = {}
        # Each use of a global: the expression, what it means, and the local names in sight.
        self._uses: dict[ast.expr, tuple[_Symbol, set[str]]] = {}
        self._unbound: set[str] = set()
        self.stand_ins: list[str] = []
        self.assumptions: list[str] = []
        self._read: set[ast.stmt] = set()
        # Imports of names that their module goes on to rebind. Each becomes an assignment.
        self._copies: dict[tuple[ast.stmt, str], _Symbol] = {}

    def link(self) -> ast.Module:
        roots = [self.project.source_of(module) for module in self.route.goals]
        # A class that only a registry names is used by no statement.
        for source in [
            *roots,
            *map(self.project.source_of, [self.project.marks[0], *self.project.marked("class")]),
        ]:
            self._selection(source)
        if self.project.finding.code < "LDR300":
            self._add_pickling_overrides([source.path for source in (*roots, *self.project.trail_sources)])
        while self._resolve_new():
            pass
        order = self._order(roots)
        names = self._names(order)
        body: list[ast.stmt] = []
        for source in order:
            self._rewrite(source, names)
            body += source.tree.body
        return ast.Module(body, [])

    def _add_pickling_overrides(self, paths: list[str]) -> None:
        """Adds the modules that may be imported for nothing but what they do to pickling."""
        summaries = self.route.summaries
        certain = summaries.pickling.loaded_by(paths, surely=True)
        for path in summaries.pickling.candidates(paths):
            source = self.project.source(path)
            body = run_on_import(source.tree.body)
            if any(summaries.of(own).overrides_pickling for own in statements_in(body)):
                self._selection(source)
                if path not in certain:
                    self.assumptions.append(f"{os.path.basename(path)} is imported")

    def _selection(self, source: EditableModule) -> StatementSelection:
        if source.path not in self.selections:
            goals = self.route.goals.get(source.tree, [])
            selection = self.selections[source.path] = self.route.select(source.tree, goals, bool(goals))
            for own in selection.statements:
                if isinstance(own, ast.ImportFrom) and own.module == "__future__":
                    selection.keep(own)
                elif self._may_register_views(source, own):
                    selection.keep(own)
                    selection.needed |= bound_by([own])
        return self.selections[source.path]

    def _may_register_views(self, source: EditableModule, own: ast.stmt) -> bool:
        """Whether a library's import may load `multiprocessing.managers`, which makes dict views pickle."""
        if not isinstance(own, Import) or self.project.finding.detail.get("kind") != "dict-view":
            return False
        return not any(self.project.imported_module(source.path, own, alias) for alias in own.names)

    def _resolve_new(self) -> bool:
        size = len(self._read), sum(len(selection.needed) for selection in self.selections.values())
        for path, selection in list(self.selections.items()):
            selection.close()
            for own in [
                own for own in selection.statements if own in selection.kept and own not in self._read
            ]:
                self._read.add(own)
                self._resolve_uses(self.project.source(path), own)
        return size != (len(self._read), sum(len(selection.needed) for selection in self.selections.values()))

    def _resolve_uses(self, source: EditableModule, own: ast.stmt) -> None:
        inner = list(walk(header_of(own)))
        local = {node.id for node in inner if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        local |= {node.arg for node in inner if isinstance(node, ast.arg)}
        for name in list(outer_names(header_of(own))):
            node: ast.expr = name
            meaning = self.variable(source.outline, name.id, set())
            while isinstance(meaning, Package):
                outer = self.project.parents[node]
                if not isinstance(outer, ast.Attribute):
                    break
                node, meaning = outer, self.member(meaning.path, outer.attr, set())
            if isinstance(meaning, tuple):
                self._uses[node] = (meaning, local if isinstance(own, DefinitionNode) else set())
            elif meaning is None:
                self._unbound.add(name.id)
            else:
                self._stand_in_for_module(node)

    def _stand_in_for_module(self, node: ast.expr) -> None:
        """Replaces a module that is used as a value, as in `getattr(models, name)`."""
        text = ast.unparse(node)
        self.stand_ins.append(text)
        own = statement_of(node, self.project.parents)
        is_cause = self.project.marks[0] in ast.walk(own)
        if isinstance(own, ast.Expr) and isinstance(own.value, ast.Call) and node in ast.walk(own.value.func):
            raise CannotRebuild(f"`{ast.unparse(own.value.func)}` may cure the fault, and cannot be followed")
        value = f"__import__('types').ModuleType({text!r})" if is_cause else "ABSENT"
        self.project.replace(node, expression(value))

    def module(self, path: str) -> Module | None:
        return self.project.source(path).outline if os.path.isfile(path) else None

    def bound(self, module: Module, name: str, seen: Seen) -> _Symbol | Package | str | None:
        """Returns what a module's own statements give a global, and keeps those statements."""
        source = self.project.source(module.path)
        selection = self._selection(source)
        binders = selection.binders(name)
        if not binders:
            return None
        imports = [
            (own, alias) for own in binders if isinstance(own, Import) for alias in own.names
            if alias_name(alias) == name
        ]  # fmt: skip
        for own, alias in reversed(imports):
            if self.project.imported_module(source.path, own, alias):
                meaning = self.imported(module, binding_of(own, alias), set(seen))
                # A fallback beside the import, as in `except ImportError`, is for a module that is missing.
                is_rebound = any(later in source.tree.body for later in binders[binders.index(own) + 1 :])
                if meaning is not None and not is_rebound:
                    return meaning
                if isinstance(meaning, tuple):
                    self._copies[own, name] = meaning
        selection.needed.add(name)
        spellings = {_spelling(own, alias) for own, alias in imports}
        if len(imports) == len(binders) and len(spellings) == 1 and (imports[0][0], name) not in self._copies:
            return (_LIBRARY, spellings.pop())
        return (module.path, name)

    def from_library_star(self, module: Module, name: str) -> None:
        """Keeps the star imports of libraries, since any of them may give the name."""
        if name in _BUILTINS or name in HELPERS:
            return
        selection = self._selection(self.project.source(module.path))
        for own in selection.binders("*"):
            if isinstance(own, Import) and not self.project.imported_module(module.path, own, own.names[0]):
                selection.keep(own)

    def _order(self, roots: list[EditableModule]) -> list[EditableModule]:
        """Returns the modules in an order that has each after those that it imports."""
        order: list[EditableModule] = []
        seen = {root.path for root in roots}

        def visit(source: EditableModule) -> None:
            for path in self._loaded_by(source):
                if path in self.selections and path not in seen:
                    seen.add(path)
                    visit(self.project.source(path))
            order.append(source)

        for root in roots:
            visit(root)
            if root is roots[-1]:
                order.pop()
        for path in [path for path in self.selections if path not in seen]:
            if path not in seen:
                seen.add(path)
                visit(self.project.source(path))
        return [*order, roots[-1]]

    def _loaded_by(self, source: EditableModule) -> Iterator[str]:
        for own in statements_in(source.tree.body):
            if not isinstance(own, Import) or own in self.project.hoisted:
                continue
            for alias in own.names:
                yield from self.project.imports.named_by(source.path, binding_of(own, alias))

    def _names(self, order: list[EditableModule]) -> dict[_Symbol, str]:
        """Picks one name for each global, its own where that is free."""
        wishes: dict[_Symbol, str] = {}
        for source in reversed(order):
            selection = self.selections[source.path]
            for own in (own for own in selection.statements if own in selection.kept):
                for name in sorted(bound_by(header_of(own)) - {"*"}):
                    if isinstance(own, Import) and name not in selection.needed:
                        continue
                    symbol = self.variable(source.outline, name, set())
                    if isinstance(symbol, tuple):
                        wishes.setdefault(symbol, name if symbol[0] == _LIBRARY else symbol[1])
        shadows: dict[_Symbol, set[str]] = {}
        for node, (symbol, local) in self._uses.items():
            shadows.setdefault(symbol, set()).update(local - {getattr(node, "id", "")})
        taken = {*self._unbound, *HELPERS}
        names = {}
        for symbol, name in sorted(wishes.items(), key=lambda wish: wish[0][0] != _LIBRARY):
            # `import a.b` can only be called `a`.
            while symbol != (_LIBRARY, f"import {name}") and (
                name in taken or name in shadows.get(symbol, ())
            ):
                name += "_"
            taken.add(name)
            names[symbol] = name
        return names

    def _rewrite(self, source: EditableModule, names: dict[_Symbol, str]) -> None:
        """Cuts a module down to its selection, with each global under its final name."""
        selection = self.selections[source.path]
        selection.apply()
        self._rename_uses(source, names)
        for own in list(statements_in(source.tree.body)):
            if isinstance(own, DefinitionNode):
                own.name = self._final_name(source, own.name, names)
            elif isinstance(own, Import) and getattr(own, "module", "") != "__future__":
                rewritten = (self._rewritten_import(source, own, alias, names) for alias in own.names)
                replace_node(own, [new for new in rewritten if new], self.project.parents)
        if goals := self.route.goals.get(source.tree):
            self.route.leave_loops_early(selection, goals)
            self.route.guard(source.tree)

    def _final_name(self, source: EditableModule, name: str, names: dict[_Symbol, str]) -> str:
        symbol = self.variable(source.outline, name, set())
        return names.get(symbol, name) if isinstance(symbol, tuple) else name

    def _rename_uses(self, source: EditableModule, names: dict[_Symbol, str]) -> None:
        for node in list(ast.walk(source.tree)):
            if isinstance(node, ast.Global):
                node.names = [self._final_name(source, name, names) for name in node.names]
            elif isinstance(node, ast.Name) and node in self._uses:
                node.id = names.get(self._uses[node][0], node.id)
            elif isinstance(node, ast.Attribute) and node in self._uses:
                plain = ast.Name(names.get(self._uses[node][0], node.attr), node.ctx)
                self.project.replace(node, plain)

    def _rewritten_import(
        self, source: EditableModule, own: Import, alias: ast.alias, names: dict[_Symbol, str]
    ) -> ast.stmt | None:
        """Returns what is left of one name of an import: an assignment, a library's import, or nothing."""
        name = alias_name(alias)
        if copied := self._copies.get((own, name)):
            target = ast.Name(self._final_name(source, name, names), ast.Store())
            return ast.Assign([target], ast.Name(names.get(copied, copied[1]), ast.Load()), lineno=0)
        is_of_project = self.project.imported_module(source.path, own, alias) is not None
        if is_of_project or not _is_used(alias, self.selections[source.path]):
            return None
        final = name if name == "*" else self._final_name(source, name, names)
        asname = alias.asname if final == name else final
        one = [ast.alias(alias.name, None if asname == alias.name else asname)]
        return ast.Import(one) if isinstance(own, ast.Import) else ast.ImportFrom(own.module, one, own.level)


def _is_used(alias: ast.alias, selection: StatementSelection) -> bool:
    return alias.name == "*" or "managers" in alias.name or alias_name(alias) in selection.needed


def _spelling(own: ast.stmt, alias: ast.alias) -> str:
    if isinstance(own, ast.ImportFrom):
        return f"from {own.module} import {alias.name} as {alias_name(alias)}"
    return f"import {alias.name} as {alias.asname}" if alias.asname else f"import {alias_name(alias)}"
