"""Where the analysis stopped looking. Each place makes loaders unknown, or is listed as unread itself."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterator
from functools import cached_property
from typing import NamedTuple

from dllint.analysis.roots import Root, Run
from dllint.analysis.sinks import is_missed_if_unread
from dllint.engine.queries.context import Context
from dllint.engine.queries.engine import QueryEngine
from dllint.engine.results.root_result import Limit
from dllint.engine.scope import CheckScope
from dllint.finding import Location
from dllint.graphs import closure
from dllint.index.disk import DiskResolver
from dllint.index.module import Module, imports_in
from dllint.index.screening import defines_code
from dllint.index.store import Store
from dllint.index.vocabulary import Topic
from dllint.rules import claims
from dllint.source.decoding import Unreadable
from dllint.source.discovery import is_inside
from dllint.syntax.outline import Definition
from dllint.syntax.sites import UNPARSED, Site, site_of
from dllint.syntax.tree import Binding

_IMPORT = re.compile(r"(?:from|import)\b(?:[^\n;(\\]|\\\n|\([^()]*\))*")


class UnreadPlace(NamedTuple):
    location: Location
    reason: str


def limits_of(context: Context, run: Run) -> list[Limit]:
    met = [(gap.reason, site_of(gap.node) if gap.node else None) for gap in run.limits]
    for definition, problem in run.unreadable.items():
        is_missed = is_to_be_named(context, definition)
        # IPython runs a line such as `pip install torch` as a command.
        if is_missed or not definition.document.is_notebook or "(" in definition.masked:
            site = site_of(definition, UNPARSED)
            met.append((not_read(context, definition, problem), site if is_missed else None))
    if run.ran_out:
        met.append((out_of_steps(context, run.root), _start_of_building(context, run)))
    better = claims.from_a_real_call(run)
    return [Limit(reason, site, better) for reason, site in met]


def not_read(context: Context, definition: Definition, problem: Unreadable) -> str:
    subject = f"`{definition.qualified_name}`" if definition.name else "a statement"
    return (
        f"{subject} in `{context.project.relative(definition.document.path)}` is not read: {problem.reason}"
    )


def out_of_steps(context: Context, root: Root) -> str:
    subject = f"`{root.definition.qualified_name}` in " if root.definition else ""
    return f"the analysis of {subject}`{context.project.relative(root.module.path)}` ran out of steps"


def is_to_be_named(context: Context, definition: Definition) -> bool:
    """Whether a definition that does not parse is reported. An unclosed string is reported with its file."""
    return is_missed_if_unread(context.index, definition) and not definition.is_unclosed


def _start_of_building(context: Context, run: Run) -> Site | None:
    """The root's last definition that may build a loader."""
    root = run.root
    statements = [own for own in root.module.body.definitions if not own.name]
    for definition in [root.definition] if root.definition else reversed(statements):
        if context.index.reaches(definition, Topic.LOADER):
            return site_of(definition)
    return None


def unread_files(queries: QueryEngine) -> Iterator[UnreadPlace]:
    for path, fingerprint in queries.cache.fingerprints.items():
        if problem := fingerprint["problem"]:
            reason, cell, line = problem
            subject = "the rest of this file" if cell is None else "the rest of this cell"
            subject = subject if fingerprint["is_readable"] else "this file"
            yield UnreadPlace(Location(path, cell, line, 1, line, 1), f"{subject} is not checked: {reason}")


class ImportedFiles:
    """The named files, and those that they import at any depth."""

    def __init__(self, queries: QueryEngine, scope: CheckScope) -> None:
        self._project = queries.project
        self._scope = scope

    def __contains__(self, path: object) -> bool:
        return path in self._scope.named or path in self._others

    @cached_property
    def _others(self) -> set[str]:
        """The files of inner projects are left out, since those are checked by themselves."""
        every = closure(sorted(self._scope.named), self._project.imported_by)
        return {path for path in every if not self._scope.is_in_inner_project(path)}


class IgnoredImports:
    """Imports of code that lies in the project, but was left out when its files were listed."""

    def __init__(self, queries: QueryEngine, scope: CheckScope, importers: Container[str]) -> None:
        self._project = queries.project
        self._scope = scope
        # The files on disk that the answer rests on.
        self.probed: set[str] = set()
        self.found: dict[str, UnreadPlace] = {}
        names = scope.names_left_out
        for path, held in queries.mentions(names):
            bindings = self._project.files[path].imports_naming(names)
            if bindings and path in importers and (module := self._project.module(path)):
                self._look_at(module, bindings, held)

    def _look_at(self, module: Module, bindings: list[Binding], names: list[str]) -> None:
        left_out = self._scope.left_out
        added = [place for place in left_out if module.edits_path and os.path.basename(place) in names]
        disk = DiskResolver([module.path], [*self._scope.settings.src, *added])
        for binding in bindings:
            for file in _files_of(disk, module, binding):
                place = self._place_of(file)
                if place and place not in self.found and (place != file or _holds_code(disk, file)):
                    reason = f"`{self._project.relative(place)}` is imported, but not read: {left_out[place]}"
                    self.found[place] = UnreadPlace(_location_of(module, binding), reason)
        self.probed.update(filter(self._place_of, disk.probed))

    def _place_of(self, file: str) -> str | None:
        if file in self._project.files:
            return None
        return next((place for place in self._scope.left_out if is_inside(file, place)), None)


def _files_of(disk: DiskResolver, module: Module, binding: Binding) -> list[str]:
    return [path for path in disk.named_by(module.path, binding) if path.endswith(".py")]


def _holds_code(disk: DiskResolver, file: str) -> bool:
    """A generated file of constants, such as `_version.py`, is no loss."""
    module = Store().current(file, {}).module
    if isinstance(module, Unreadable):
        return True
    return defines_code(module) or any(_files_of(disk, module, binding) for binding in module.imports)


def _location_of(module: Module, binding: Binding) -> Location:
    document = module.document
    starts = (found.start() for found in _IMPORT.finditer(document.masked) if binding in imports_in(found[0]))
    line = document.line_at(next(starts, 0))
    return document.locate(line, 1, line, 1)
