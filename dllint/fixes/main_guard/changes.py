"""What may change a global's value in place, under any name that it or a part of it comes to have."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from dllint.fixes.analysis.codebase import Codebase, Global
from dllint.fixes.analysis.escapes import Escapes, Occurrence
from dllint.fixes.analysis.module import ParsedModule
from dllint.syntax.effects import POSSIBLE, is_called_for_effect, is_changed, is_store
from dllint.syntax.nodes import is_constant, is_read, last_name, parameters

_COPYING = re.compile(r"builtins\.(list|tuple|dict|sorted|reversed|zip|enumerate)|copy\.copy")
# Any method of these, and any subscript, may change them.
_CHANGED_BY_USE = re.compile(
    r"defaultdict|Random|RandomState|default_rng|Generator|manual_seed|count|cycle|iter"
)


def changes_in_place(codebase: Codebase, variable: Global) -> set[ast.AST]:
    """Returns the nodes that may change a global's value, and the other modules' assignments to it."""
    home = variable.module
    if isinstance(variable.definition, ast.ClassDef):
        return _changes(
            codebase, _shared_attributes(codebase, home, variable.definition), changes_by_use=False
        )
    if variable.definition:
        return set()
    uses = codebase.references(variable)
    stores: set[ast.AST] = {use for _, use in uses if is_store(use)}
    values = [home.value_of(binder) for binder in variable.binders]
    if values and all(value and is_constant(value) for value in values):
        return stores
    changes_by_use = any(value and _CHANGED_BY_USE.fullmatch(last_name(value)) for value in values)
    reads = [Occurrence(user, use) for user, use in uses if is_read(use)]
    return stores | _changes(codebase, reads, changes_by_use=changes_by_use)


def _changes(codebase: Codebase, reads: list[Occurrence], *, changes_by_use: bool) -> set[ast.AST]:
    aliases = _Aliases(codebase)
    occurrences = aliases.follow(reads)
    found = {
        occurrence.node
        for occurrence in occurrences
        if _is_changed(codebase, occurrence.module, occurrence.node)
    }
    if changes_by_use:
        wholes = (occurrence for occurrence in occurrences if occurrence.node not in aliases.parts)
        found |= {
            occurrence.node for occurrence in wholes if _is_drawn_on(occurrence.module, occurrence.node)
        }
    return found | aliases.augmented


def _shared_attributes(codebase: Codebase, module: ParsedModule, cls: ast.ClassDef) -> list[Occurrence]:
    """Returns the reads of containers that all instances share, and so a pickled instance lacks."""
    own = {store.attr for store in module.own_stores(cls)}
    assignments = (member for member in cls.body if isinstance(member, ast.Assign))
    names = {last_name(found.targets[0]) for found in assignments if not is_constant(found.value)}
    uses = (use for name in sorted(names - own - {""}) for use in codebase.attributes(name))
    return [Occurrence(user, use) for user, use in uses if not is_store(use)]


@dataclass
class _Aliases(Escapes):
    """Follows a value and its parts to every name that they get."""

    # The nodes that give an attribute or item of the value.
    parts: set[ast.AST] = field(default_factory=set)
    # The `+=` on another name for the whole.
    augmented: set[ast.AST] = field(default_factory=set)

    def onward(self, occurrence: Occurrence) -> Iterator[Occurrence]:
        module, node = occurrence.module, occurrence.node
        parent = module.parent[node]
        call = module.parent[parent] if isinstance(parent, ast.keyword) else parent
        library = self.codebase.library_name(module, call.func) if isinstance(call, ast.Call) else ""
        if _COPYING.fullmatch(library):
            yield occurrence.at(call, is_boxed=True)
        elif library in ("builtins.vars", "builtins.getattr"):
            yield occurrence.at(call)
        elif library or isinstance(parent, ast.AugAssign):
            return
        elif isinstance(parent, ast.Attribute) and occurrence.is_bare:
            yield from self._through_attribute(occurrence, parent)
        elif isinstance(parent, ast.Assign) and node in self.parts:
            # Most parts are plain settings, and to follow them by the names of attributes would take in all.
            names = (target for target in parent.targets if isinstance(target, ast.Name))
            yield from (found for target in names for found in self._as_parts(self.bound(occurrence, target)))
        elif node in self.parts or isinstance(parent, ast.Subscript | ast.For | ast.comprehension):
            yield from self._as_parts(super().onward(occurrence))
        else:
            yield from super().onward(occurrence)

    def bound(self, occurrence: Occurrence, binder: ast.AST) -> Iterator[Occurrence]:
        module = occurrence.module
        is_assigned = isinstance(binder, ast.Name) and module.value_of(binder) is occurrence.node
        if isinstance(binder, ast.Name) and is_assigned and occurrence.node not in self.parts:
            binders = module.binders_of(binder)
            self.augmented.update(
                found for found in binders if isinstance(module.parent[found], ast.AugAssign)
            )
        return super().bound(occurrence, binder)

    def _as_parts(self, occurrences: Iterable[Occurrence]) -> Iterator[Occurrence]:
        for occurrence in occurrences:
            self.parts.add(occurrence.node)
            yield occurrence

    def _through_attribute(self, occurrence: Occurrence, attribute: ast.Attribute) -> Iterator[Occurrence]:
        call = occurrence.module.call_of(attribute)
        if call is None:
            if not is_store(attribute):
                yield from self._as_parts([occurrence.at(attribute)])
            return
        if attribute.attr in ("get", "values", "items", "setdefault"):
            yield from self._as_parts([occurrence.at(call)])
        for home, method in self.codebase.methods(attribute.attr):
            if home.class_of(method):
                yield from self.bound(Occurrence(home, method), parameters(method)[0])


def _is_changed(codebase: Codebase, module: ParsedModule, node: ast.AST) -> bool:
    if is_changed(module, node, POSSIBLE):
        return True
    if call := module.call_of(node):
        # It may be a closure, or an object, that keeps what it is given.
        return isinstance(module.parent[call], ast.Expr)
    # The project's own methods are followed.
    method = last_name(module.parent[node])
    return is_called_for_effect(module, node, POSSIBLE) and not codebase.methods(method)


def _is_drawn_on(module: ParsedModule, node: ast.AST) -> bool:
    parent = module.parent[node]
    if isinstance(parent, ast.Attribute):
        return parent.attr not in ("keys", "values", "items", "get")
    return isinstance(parent, ast.Subscript | ast.keyword)
