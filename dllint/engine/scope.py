"""From the paths that the user names to the projects that hold them."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dllint.config import Options, Settings, UsageError, project_root, settings_in
from dllint.finding import Finding
from dllint.index.module import Module
from dllint.paths import Speller
from dllint.source.decoding import SUFFIXES, Unreadable, is_config
from dllint.source.discovery import has_suffix, is_excluded, is_inside, list_files, matches
from dllint.source.document import read_document
from dllint.source.environment import Environment, environment_for


@dataclass
class CheckScope:
    """One project: all its files, and those that the user asked about."""

    root: str
    settings: Settings
    files: set[str]
    named: set[str] = field(default_factory=set)
    # Folders inside it that have settings of their own, and so are projects too.
    inner: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    # The named folders and config files. Configs are not listed, since only those that code reads count.
    places: set[str] = field(default_factory=set)
    is_lone_file: bool = False
    # What was passed over when the files were listed, each with the reason.
    left_out: dict[str, str] = field(default_factory=dict)
    environment: Environment = field(default_factory=Environment)

    @property
    def size(self) -> int:
        """How many files are named."""
        return len(self.named) + sum(map(is_config, self.places))

    @property
    def is_whole(self) -> bool:
        return self.root in self.places and self.named == self.files

    @property
    def names_left_out(self) -> set[str]:
        """The names by which code would import what was left out."""
        names = (os.path.basename(path).removesuffix(".py") for path in self.left_out)
        return set(filter(str.isidentifier, names))

    def is_concerned_by(self, finding: Finding) -> bool:
        way = (related.location.path for related in finding.related)
        return any(map(self.is_named, (finding.path, *way)))

    def is_named(self, path: str) -> bool:
        if not is_config(path):
            return path in self.named
        return any(is_inside(path, place) for place in self.places) and not self.is_in_inner_project(path)

    def is_in_inner_project(self, path: str) -> bool:
        return any(is_inside(path, folder) for folder in self.inner)


def folder_for(path: str) -> str:
    return project_root(path) or (path if os.path.isdir(path) else os.path.dirname(path))


def scopes_for(paths: Sequence[str], options: Options, overlays: Mapping[str, str]) -> list[CheckScope]:
    scopes: dict[str, CheckScope] = {}
    pending = sorted(_checked(paths, overlays), key=lambda path: (not os.path.isdir(path), path))
    folders = [path for path in pending if os.path.isdir(path)]
    for path in pending:
        # With no project round it, a path belongs to the outermost named folder that holds it.
        root = project_root(path) or next((folder for folder in folders if is_inside(path, folder)), None)
        is_lone_file = root is None
        root = root or os.path.dirname(path)
        if root not in scopes:
            scopes[root] = _with_environment(_open(root, options, overlays, is_lone_file))
        scope = scopes[root]
        if scope.settings.force_exclude and is_excluded(path, scope.settings):
            continue
        if os.path.isdir(path):
            inner = [folder for folder in scope.inner if is_inside(folder, path)]
            pending += [folder for folder in inner if folder not in pending]
            _name_folder(scope, path, inner)
        elif is_config(path):
            scope.places.add(path)
        else:
            scope.files.add(path)
            scope.named.add(path)
    return list(scopes.values())


def _name_folder(scope: CheckScope, folder: str, inner_projects: list[str]) -> None:
    """Names the files in a folder, and behind its links, but for those of projects inside it."""
    scope.places.add(folder)
    linked = [target for link, target in scope.links.items() if is_inside(link, folder)]
    inside = _files_in([folder, *linked], scope.files) or _left_out(folder, scope.settings)
    scope.files.update(inside)
    scope.named.update(file for file in inside if not any(is_inside(file, own) for own in inner_projects))


def _files_in(places: Collection[str], files: Collection[str]) -> list[str]:
    starts = tuple({os.path.join(place, "") for place in places})
    return [file for file in files if (file + os.sep).startswith(starts)]


def _left_out(folder: str, settings: Settings) -> list[str]:
    """Lists a folder that is ignored or excluded, which is still checked when it is named."""

    def others(patterns: tuple[str, ...]) -> tuple[str, ...]:
        anything_in_it = os.path.join(folder, "*")
        return tuple(item for item in patterns if not matches([item], anything_in_it, settings.base))

    if folder != settings.base and not settings.force_exclude:
        settings = replace(
            settings, exclude=others(settings.exclude + settings.extend_exclude), extend_exclude=()
        )
    return list_files(folder, settings).files


def _checked(paths: Sequence[str], overlaid: Collection[str]) -> set[str]:
    speller = Speller()
    typed_as = {speller.stored_path(path): path for path in paths}
    for stored, path in typed_as.items():
        if stored not in overlaid and not os.path.exists(stored):
            raise UsageError(f"{path}: no such file or directory")
    return set(typed_as)


def _open(root: str, options: Options, overlays: Mapping[str, str], is_lone_file: bool) -> CheckScope:
    settings = options.settings_for(root)
    if is_lone_file:
        return CheckScope(
            root, settings, _siblings_and_their_packages(root, settings, overlays), is_lone_file=True
        )
    listing = list_files(root, settings)
    unsaved = [
        path
        for path in overlays
        if is_inside(path, root) and path.endswith(SUFFIXES) and not os.path.exists(path)
    ]
    reads_settings = options.config_file is None and not options.isolated
    inner = [folder for folder in listing.subprojects if reads_settings and _has_settings(folder)]
    files = {*listing.files, *unsaved}
    return CheckScope(root, settings, files, inner=inner, links=listing.links, left_out=listing.left_out)


def _with_environment(scope: CheckScope) -> CheckScope:
    """An editable install of the project's own code tells where its imports resolve from."""
    found = environment_for(scope.settings, scope.root)

    def is_own(place: str) -> bool:
        return is_inside(place, scope.root) and bool(_files_in([place], scope.files))

    others = tuple(folder for folder in found.folders if not is_own(folder))
    mapped = {name: place for name, place in found.mapped.items() if not is_own(place)}
    homes = [folder for folder in found.folders if folder not in others]
    homes += [os.path.dirname(place) for name, place in found.mapped.items() if name not in mapped]
    scope.settings = replace(scope.settings, src=(*scope.settings.src, *homes))
    scope.environment = replace(found, folders=others, mapped=mapped)
    return scope


def _has_settings(folder: str) -> bool:
    try:
        return settings_in(folder) is not None
    except UsageError:
        # It is raised again if that folder is among those to check.
        return True


def _siblings_and_their_packages(folder: str, settings: Settings, overlays: Mapping[str, str]) -> set[str]:
    """A file with no project round it may lie in a home folder, which is too much to read."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return set()
    files = {entry.path for entry in entries if has_suffix(entry.name, SUFFIXES) and os.path.isfile(entry)}
    files.update(path for path in overlays if os.path.dirname(path) == folder and not is_config(path))
    packages = {
        entry.name: entry.path
        for entry in entries
        if entry.name.isidentifier()
        and os.path.isdir(entry)
        and not is_inside(os.path.realpath(folder), os.path.realpath(entry))
    }
    unread = sorted(files)
    while unread and packages:
        try:
            imports = Module(read_document(unread.pop(), overlays)).imports
        except Unreadable:
            continue
        for binding in imports:
            if package := packages.pop((binding.module or binding.member or "").partition(".")[0], None):
                found = list_files(package, settings).files
                files.update(found)
                unread += found
    return files
