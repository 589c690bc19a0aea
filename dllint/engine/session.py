"""The entry point that every front end uses."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

import msgspec

from dllint.config import Options, Settings
from dllint.configs.files import Configs
from dllint.engine.cache import ProjectCache, digest
from dllint.engine.scope import CheckScope, folder_for, scopes_for
from dllint.finding import Finding, LoaderSummary, Location
from dllint.index.reads import INSTALLED
from dllint.index.screening import imports_a_package, is_unrelated
from dllint.index.store import Files, Store
from dllint.paths import stored_path
from dllint.source.environment import Environment

_Placed = TypeVar("_Placed", Finding, LoaderSummary)


@dataclass
class Result:
    findings: list[Finding] = field(default_factory=list)
    loaders: list[LoaderSummary] = field(default_factory=list)
    # How many files the named paths hold.
    files: int = 0
    # Internal errors. The findings of other files still stand.
    errors: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    # That of each project.
    environments: list[Environment] = field(default_factory=list)


class Session:
    """Keeps what it has read between calls, and notices changed files by itself. Not thread-safe."""

    def __init__(self, options: Options | None = None, *, offers_fixes: bool = True) -> None:
        """A front end that cannot show fixes saves their time."""
        self.options = options or Options()
        self._offers_fixes = offers_fixes
        self._store, self._installed = Store(), Store()
        self._caches: dict[tuple[str, bool, str | None], ProjectCache] = {}

    def project_folder(self, path: str) -> str:
        return folder_for(stored_path(path))

    def has_word(self, word: str) -> bool:
        """Whether any file has the word, as it was last analysed."""
        return any(file.held((word,)) for file in self._store)

    def analyse(
        self,
        paths: Sequence[str],
        *,
        overlays: Mapping[str, str] | None = None,
        loaders: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> Result:
        """Lints the paths. Overlays are unsaved texts, by `stored_path`. Raises `UsageError`."""
        overlays = overlays or {}
        result = Result()
        if not paths:
            from dllint.engine.selection import Selection

            # Bad settings are an error even when there is nothing to apply them to.
            Selection(self.options.settings_for(os.getcwd()))
        with _no_collections():
            for scope in scopes_for(paths, self.options, overlays):
                self._add(result, scope, overlays, loaders, progress)
        distinct = {(finding.code, finding.location): finding for finding in result.findings}
        result.findings = sorted(_once(list(distinct.values()), overlays), key=lambda finding: finding.order)
        result.loaders = _once(result.loaders, overlays)
        result.loaders.sort(key=lambda loader: loader.location.order)
        return result

    def _add(
        self,
        result: Result,
        scope: CheckScope,
        overlays: Mapping[str, str],
        with_loaders: bool,
        progress: Callable[[int, int], None] | None,
    ) -> None:
        settings = scope.settings
        files = files_of(scope, self._store, overlays, self._installed)
        cache = self._caches.setdefault(
            (scope.root, settings.no_cache, settings.cache_dir), ProjectCache(scope.root, settings)
        )
        versions = [(path, file.digest) for path, file in files.items()]
        named = () if scope.is_whole else (sorted(scope.named), sorted(scope.places))
        left_out = scope.left_out if with_loaders else None
        key = digest(
            versions, scope.links, scope.inner, named, settings.for_analysis(), left_out, scope.environment
        )
        # A hook that names files and a check of everything take turns, so each keeps its own.
        section = "project" if scope.is_whole else "named"
        if not self._offers_fixes:
            section += "-without-fixes"
        last = cache.load(section)
        result.files += scope.size
        result.environments.append(scope.environment)
        if last.get("key") != key or last["others_key"] != self._others_key(files, last["others"]):
            if _has_default_rules(settings) and _is_unrelated(scope, files):
                return
            # Importing the analysis takes longer than a run that is wholly cached.
            from dllint.engine.analysis import analyse_project

            analysis = analyse_project(
                scope,
                files,
                overlays,
                cache,
                with_loaders=with_loaders,
                offers_fixes=self._offers_fixes,
                progress=progress,
            )
            last = {"key": key, "others_key": self._others_key(files, analysis.others)}
            last |= msgspec.to_builtins(analysis)
            cache.save(section, last, to_disk=not overlays and not analysis.errors)
        result.findings += msgspec.convert(last["findings"], list[Finding])
        result.loaders += msgspec.convert(last["loaders"], list[LoaderSummary])
        result.errors += last["errors"]
        result.remarks += last["remarks"]

    def _others_key(self, files: Files, paths: list[str]) -> str:
        left_out = [path for path in paths if path.endswith(".py") and not path.startswith(INSTALLED)]
        sources = [self._store.current(path, {}).digest for path in left_out]
        return digest(sources, [files.version(path) for path in paths])


def files_of(
    scope: CheckScope, store: Store, overlays: Mapping[str, str], installed: Store | None = None
) -> Files:
    """Reads a scope's files. Saved reproducers are left out, and are no longer named."""
    read = (store.current(path, overlays) for path in sorted(scope.files))
    configs = Configs(scope.root, scope.settings, overlays, is_a_project=not scope.is_lone_file)
    files = Files(
        {file.path: file for file in read if not file.is_reproducer}, configs, scope.environment, installed
    )
    scope.files.intersection_update(files)
    scope.named.intersection_update(files)
    return files


def _once(items: list[_Placed], overlays: Mapping[str, str]) -> list[_Placed]:
    """Drops the repeats in a file that was named twice, or that two projects share, by way of a link."""
    paths = {item.location.path for item in items}
    real = {path: path if path in overlays else os.path.realpath(path) for path in paths}
    chosen: dict[Location, str] = {}
    kept = []
    for item in sorted(items, key=lambda item: real[item.location.path] != item.location.path):
        path = item.location.path
        if chosen.setdefault(replace(item.location, path=real[path]), path) == path:
            kept.append(item)
    return kept


def _has_default_rules(settings: Settings) -> bool:
    selectors = settings.select or settings.extend_select or settings.ignore or settings.per_file_ignores
    return not (selectors or settings.loader_classes or settings.unpicklable_types)


def _is_unrelated(scope: CheckScope, files: Files) -> bool:
    """Whether no file can be about loaders, nor import left-out code or a package that is."""
    names = scope.names_left_out
    if not all(is_unrelated(file) and not file.imports_naming(names) for file in files.values()):
        return False
    # So may a package that is installed beside torch.
    if not any(os.path.isdir(os.path.join(folder, "torch")) for folder in scope.environment.folders):
        return True
    return not any(map(imports_a_package, files.values()))


@contextmanager
def _no_collections() -> Iterator[None]:
    """Nothing becomes garbage while a root runs, and each root's is collected when it ends."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
