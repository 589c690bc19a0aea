"""What a statement may do through all the project's code that it names, however deep and in whatever file."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator
from typing import NamedTuple

from dllint.index.module import Module
from dllint.index.names import NameResolver, Package, Seen
from dllint.syntax.nodes import (
    Def,
    DefinitionNode,
    dotted,
    header_of,
    last_name,
    nodes,
    statement_of,
    statements_in,
    walk,
)
from dllint.syntax.scopes import read_by
from dllint.verify.slicing.effects import rewrites
from dllint.verify.slicing.pickling import PICKLING_HOOKS, PicklingOverrides
from dllint.verify.slicing.project import EditableProject
from dllint.verify.syntax import CannotRebuild, EditableModule

# These run without being named.
_IMPLICIT = (
    *("__new__", "__init__", "__post_init__", "__init_subclass__"),
    *("__call__", "__enter__", "__exit__"),
)


class EffectSummary(NamedTuple):
    """What running a statement may do to the objects of a finding."""

    # Whether it gets to the flagged code.
    makes: bool
    # Whether it sets or removes an attribute that may be one of the finding's.
    rewrites: bool
    # Whether it changes how things are pickled.
    overrides_pickling: bool
    # The names that it reads from outside its functions.
    reads: set[str]


class EffectSummaries:
    """Summarises statements by following every name in them through the project's imports."""

    def __init__(self, project: EditableProject, attributes: set[str]) -> None:
        self._project = project
        self._names = _CodeResolver(project)
        # What a pickling hook reads may switch it on.
        hooks = [hook for name in PICKLING_HOOKS for hook in project.definitions(name)]
        read = {node.attr for hook in hooks for node in ast.walk(hook) if isinstance(node, ast.Attribute)}
        self._attributes = attributes | read
        self.pickling = PicklingOverrides(project, attributes)
        self._known: dict[tuple[ast.stmt, bool], tuple[EffectSummary, list[ast.stmt]]] = {}

    def of(self, own: ast.stmt) -> EffectSummary:
        """Summarises running a statement's header. For a definition, that does not include calling it."""
        first, named = self._step(own, is_used=False)
        summaries, pending, seen = [first], list(named), set()
        while pending:
            definition = pending.pop()
            if definition not in seen:
                seen.add(definition)
                summary, named = self._step(definition, is_used=True)
                summaries.append(summary)
                pending += named
        return EffectSummary(
            makes=any(summary.makes for summary in summaries),
            rewrites=any(summary.rewrites for summary in summaries),
            overrides_pickling=any(summary.overrides_pickling for summary in summaries),
            reads={name for summary in summaries for name in summary.reads},
        )

    def _step(self, own: ast.stmt, is_used: bool) -> tuple[EffectSummary, list[ast.stmt]]:
        if (own, is_used) not in self._known:
            project, source = self._project, self._project.source_of(own)
            parts = list(_running_parts(own, is_used))
            inner = list(walk(parts))
            causes = {
                statement_of(mark, project.parents) for mark in (project.marks[0], *project.marked("stored"))
            }
            summary = EffectSummary(
                project.marks[0] in (own, *inner),
                rewrites(inner, self._attributes, project.parents, causes),
                not self.pickling.nodes_in(source).isdisjoint(inner),
                read_by(parts),
            )
            uses = {
                ast.unparse(node): node
                for node in inner
                if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
            }
            self._known[own, is_used] = (
                summary,
                [found for use in uses.values() for found in self._meant(use, source)],
            )
        return self._known[own, is_used]

    def _meant(self, use: ast.Name | ast.Attribute, source: EditableModule) -> list[ast.stmt]:
        """Returns every definition that a name may stand for, where the linker needs exactly one."""
        meaning = self._names.lookup(source.outline, dotted(use), set()) if dotted(use) else None
        found = list(meaning) if isinstance(meaning, tuple) else []
        if isinstance(use, ast.Name):
            # It may be a local function.
            found += (own for own in self._project.definitions(use.id) if _is_plain(own, source))
        elif use.attr not in _IMPLICIT:
            found += self._project.definitions(use.attr)
        return found


def _is_plain(definition: ast.stmt, source: EditableModule) -> bool:
    """Whether a definition is of this file, and no member of a class."""
    return definition in source.parents and not isinstance(source.parents[definition], ast.ClassDef)


class _CodeResolver(NameResolver[tuple[ast.stmt, ...]]):
    """Resolves a name to all the code that calling it may run, whichever of its bindings holds."""

    def __init__(self, project: EditableProject) -> None:
        super().__init__(project.imports)
        self._project = project

    def module(self, path: str) -> Module | None:
        try:
            return self._project.source(path).outline if os.path.isfile(path) else None
        except CannotRebuild:
            return None

    def bound(self, module: Module, name: str, seen: Seen) -> tuple[ast.stmt, ...] | Package | None:
        found: list[ast.stmt] = []
        package = None
        for own in statements_in(self._project.source(module.path).tree.body):
            if _names_code(own, name):
                found.append(own)
        for binding in module.imports:
            meaning = self.imported(module, binding, seen) if binding.name == name else None
            if isinstance(meaning, tuple):
                found += meaning
            elif isinstance(meaning, Package):
                package = meaning
        return package or tuple(found) or None


def _names_code(own: ast.stmt, name: str) -> bool:
    """Whether a statement binds the name to a definition, to a table of those, or to another name for one."""
    if isinstance(own, DefinitionNode):
        return own.name == name
    if not isinstance(own, ast.Assign) or name not in map(last_name, own.targets):
        return False
    return all(last_name(call) == "partial" for call in nodes(own.value, ast.Call))


def _running_parts(own: ast.stmt, is_used: bool) -> Iterator[ast.AST]:
    if not isinstance(own, DefinitionNode) or (is_used and isinstance(own, Def)):
        yield from header_of(own)
        return
    yield from own.decorator_list
    if isinstance(own, ast.ClassDef):
        yield from (*own.bases, *own.keywords)
        for member in own.body:
            yield from _running_parts(member, is_used and getattr(member, "name", "") in _IMPLICIT)
