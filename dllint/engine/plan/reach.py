"""Which files' roots can come to run code of a given file, or read a given config. It errs towards more."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from dllint.engine.queries.context import Context
from dllint.engine.queries.engine import QueryEngine
from dllint.graphs import closure
from dllint.index.module import Module
from dllint.index.project import Project
from dllint.index.registrants import used_on_import
from dllint.index.vocabulary import Topic
from dllint.source.decoding import is_config
from dllint.syntax.outline import Definition


class Links(NamedTuple):
    # Files; and folders, ending in a separator, whose package it holds whole.
    imports: list[str]
    # The files whose registries it may fill.
    fills: list[str]
    # It reads a config or looks a name up, which can lead anywhere.
    looks_up: bool
    # Most JSON is data, so reading some makes no root and leads to no other file.
    may_read_json: bool


def links(context: Context, path: str, _: None) -> Links:
    project, index, module = context.project, context.index, context.module(path)
    used = (
        found for definition in module.body.definitions for found in used_on_import(index, module, definition)
    )
    has_the_table = "modules" in module.document.masked and any(b.module == "sys" for b in module.imports)
    return Links(
        imports=[*project.imported_by(path), *sorted(set(_packages_held(project, module)))],
        fills=sorted({found.document.path for found in used if isinstance(found, Definition)} - {path}),
        looks_up=has_the_table or any(index.about(module, Topic.LOOKUP | Topic.CONFIG)),
        may_read_json=any(binding.module == "json" for binding in module.imports),
    )


def _packages_held(project: Project, module: Module) -> Iterator[str]:
    """The packages that a module imports whole, so that any of their modules is an attribute away."""
    for binding in module.imports:
        source = project.imports.source_of(module.path, binding)
        if source and binding.member and binding.member != "*":
            source = project.imports.submodule(source, binding.member)
        if source and not (folder := source.removesuffix("__init__.py")).endswith(".py"):
            yield os.path.join(folder, "")


def is_in_a_config(context: Context, _: str, words: Sequence[str]) -> bool:
    project = context.project
    configs = map(project.config, project.configs_under(project.root))
    return any(config.count_of(words) for config in configs if config)


def may_load(context: Context, path: str, program: str) -> bool:
    return context.project.may_load(context.module(path), context.module(program))


def is_standalone(context: Context, path: str, _: None) -> bool:
    return context.project.is_standalone(context.module(path))


class ImportGraph:
    def __init__(self, queries: QueryEngine, starts: Collection[str]) -> None:
        """`starts` are the files that have roots."""
        self._queries = queries
        self._starts = starts
        paths = queries.readable
        self._links = dict(zip(paths, queries.ask_each(links, ((path, None) for path in paths)), strict=True))
        self._importers: dict[str, list[str]] = {}
        for path, found in self._links.items():
            for imported in found.imports:
                self._importers.setdefault(imported, []).append(path)
        self._homes: dict[str, list[str]] = {}
        for path in paths:
            self._homes.setdefault(self._home_of(path), []).append(path)
        self._looking = set(closure((p for p in paths if self._links[p].looks_up), self._leading_to))

    def of(self, targets: Iterable[str]) -> set[str]:
        """The files whose roots can reach any of these. A folder stands for the roots directly in it."""
        queries, targets = self._queries, set(targets)
        found = {path for path in self._starts if os.path.join(os.path.dirname(path), "") in targets}
        if any(map(is_config, targets)):
            found |= self._looking
        if any(path.endswith(".json") for path in targets):
            readers = (path for path, own in self._links.items() if own.may_read_json)
            found.update(closure(readers, self._leading_to))
        files = sorted(targets & self._links.keys())
        are_alone = queries.ask_each(is_standalone, ((path, None) for path in files))
        programs = [path for path, is_alone in zip(files, are_alone, strict=True) if is_alone]
        if others := set(files).difference(programs):
            found.update(self._with_lookups(others))
        for program in programs:
            near = sorted(self._with_lookups([program]).intersection(self._starts) - found)
            allowed = queries.ask_each(may_load, ((path, program) for path in near))
            found.update(path for path, may in zip(near, allowed, strict=True) if may)
        return found

    def _with_lookups(self, files: Iterable[str]) -> set[str]:
        """The files that lead to these. A lookup does so only if a file or a config spells where they lie."""
        found: set[str] = set()
        asked: set[str] = set()
        fresh = set(closure(files, self._leading_to))
        while fresh:
            found |= fresh
            homes = {self._home_of(path) for path in fresh if path in self._links}
            words = {word for home in homes for word in self._words_for(home)} - asked
            asked |= words
            is_configured = bool(words) and self._queries.ask(is_in_a_config, min(self._links), sorted(words))
            if is_configured:
                return found | self._looking
            spelling = [path for path, _ in self._queries.mentions(words)]
            # A package's own code can name it by `__name__`, or by a dot.
            spelling += (path for home in homes for path in self._homes.get(home, ()))
            fresh = self._looking.intersection(closure(spelling, self._leading_to)) - found
        return found

    def _home_of(self, path: str) -> str:
        """A file's outermost package, or else its folder."""
        return self._queries.project.imports.top_package(path) or os.path.dirname(path)

    def _words_for(self, home: str) -> list[str]:
        """The words that a dotted name of anything in a package or folder can start with."""
        project = self._queries.project
        is_a_package = os.path.join(home, "__init__.py") in project.files
        loose = [] if is_a_package else [os.path.basename(path)[:-3] for path in self._homes[home]]
        return [
            *filter(str.isidentifier, [*project.relative(home).split("/"), os.path.basename(home), *loose])
        ]

    def _leading_to(self, path: str) -> Iterator[str]:
        yield from self._importers.get(path, ())
        if path in self._links:
            yield from self._links[path].fills
        if (folder := os.path.join(os.path.dirname(path.rstrip(os.sep)), "")) != path:
            yield folder
