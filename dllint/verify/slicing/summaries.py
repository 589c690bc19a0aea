"""What a statement may do through all the project's code that it names, however deep and in whatever file."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from dllint.syntax.effects import holder_of
from dllint.syntax.nodes import (
    Def,
    DefinitionNode,
    Import,
    alias_name,
    header_of,
    last_name,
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
            nodes = list(walk(parts))
            causes = {
                statement_of(mark, project.parents) for mark in (project.marks[0], *project.marked("stored"))
            }
            summary = EffectSummary(
                project.marks[0] in (own, *nodes),
                rewrites(nodes, self._attributes, project.parents, causes),
                not self.pickling.nodes_in(source).isdisjoint(nodes),
                read_by(parts),
            )
            uses = {
                ast.unparse(node): node
                for node in nodes
                if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
            }
            self._known[own, is_used] = (
                summary,
                [found for use in uses.values() for found in self._meant(use, source)],
            )
        return self._known[own, is_used]

    def _meant(self, use: ast.Name | ast.Attribute, source: EditableModule) -> list[ast.stmt]:
        """Returns every definition that a name may stand for, where the linker needs exactly one."""
        found = list(self._bindings(source, {holder_of(use), *ast.unparse(use).split(".")}, set()))
        is_method = isinstance(use, ast.Attribute) and use.attr not in _IMPLICIT
        return [*found, *(self._project.definitions(last_name(use)) if is_method else ())]

    def _bindings(
        self, source: EditableModule, words: set[str], seen: set[EditableModule]
    ) -> Iterator[ast.stmt]:
        seen.add(source)
        for word in sorted(words):
            for own in self._project.definitions(word):
                if own in source.parents and not isinstance(source.parents[own], ast.ClassDef):
                    yield own
        for own in statements_in(source.tree.body):
            if isinstance(own, ast.Assign) and not words.isdisjoint(map(last_name, own.targets)):
                # A table of functions, or another name for one.
                if all(last_name(n) == "partial" for n in ast.walk(own.value) if isinstance(n, ast.Call)):
                    yield own
            elif isinstance(own, Import):
                yield from self._imported_bindings(source, own, words, seen)

    def _imported_bindings(
        self, source: EditableModule, own: Import, words: set[str], seen: set[EditableModule]
    ) -> Iterator[ast.stmt]:
        for alias in own.names:
            if alias_name(alias) not in {*words, "*"}:
                continue
            for path in self._project.files_imported(source.path, own, alias):
                try:
                    other = self._project.source(path)
                except CannotRebuild:
                    continue
                if other not in seen:
                    yield from self._bindings(other, {*words, alias.name}, seen)


def _running_parts(own: ast.stmt, is_used: bool) -> Iterator[ast.AST]:
    if not isinstance(own, DefinitionNode) or (is_used and isinstance(own, Def)):
        yield from header_of(own)
        return
    yield from own.decorator_list
    if isinstance(own, ast.ClassDef):
        yield from (*own.bases, *own.keywords)
        for member in own.body:
            yield from _running_parts(member, is_used and getattr(member, "name", "") in _IMPLICIT)
