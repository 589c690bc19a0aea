"""From the paths that the user names to the projects that hold them."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from dllint.config import Options, Settings, UsageError, project_root, settings_in
from dllint.project.module import Module
from dllint.source.decoding import Unreadable
from dllint.source.discovery import SUFFIXES, is_excluded, is_inside, list_files
from dllint.source.document import read_document


@dataclass
class Scope:
    """One project: all its files, and those that the user asked about."""

    root: str
    settings: Settings
    files: set[str]
    named: set[str] = field(default_factory=set)
    # Folders inside it that have settings of their own, and so are projects too.
    inner: list[str] = field(default_factory=list)


def folder_for(path: str) -> str:
    return project_root(path) or (path if os.path.isdir(path) else os.path.dirname(path))


def scopes_for(paths: Sequence[str], options: Options, overlaid: Collection[str]) -> list[Scope]:
    scopes: dict[str, Scope] = {}
    pending = sorted(
        {_checked(path, overlaid) for path in paths}, key=lambda path: (not os.path.isdir(path), path)
    )
    for path in pending:
        root = project_root(path)
        if root is None:
            # Named folders come first, so a file inside one joins it.
            root = next((known for known in scopes if is_inside(path, known)), None) or folder_for(path)
        if root not in scopes:
            is_lone_file = not os.path.isdir(path) and project_root(path) is None
            scopes[root] = _open(root, options, overlaid, is_lone_file)
        scope = scopes[root]
        if scope.settings.force_exclude and is_excluded(path, scope.settings):
            continue
        if not os.path.isdir(path):
            scope.files.add(path)
            scope.named.add(path)
            continue
        inner = [folder for folder in scope.inner if is_inside(folder, path)]
        pending += inner
        # A folder that is ignored is still checked when it is named.
        inside = [file for file in scope.files if is_inside(file, path)] or list_files(
            path, scope.settings
        ).files
        scope.files.update(inside)
        scope.named.update(file for file in inside if not any(is_inside(file, folder) for folder in inner))
    return list(scopes.values())


def _checked(path: str, overlaid: Collection[str]) -> str:
    absolute = os.path.abspath(path)
    if absolute not in overlaid and not os.path.exists(absolute):
        raise UsageError(f"{path}: no such file or directory")
    return absolute


def _open(root: str, options: Options, overlaid: Collection[str], is_lone_file: bool) -> Scope:
    settings = options.settings_for(root)
    if is_lone_file:
        return Scope(root, settings, _siblings_and_their_packages(root, settings))
    listing = list_files(root, settings)
    unsaved = [
        path
        for path in overlaid
        if is_inside(path, root) and path.endswith(SUFFIXES) and not os.path.exists(path)
    ]
    reads_settings = options.config_file is None and not options.isolated
    inner = [folder for folder in listing.subprojects if reads_settings and settings_in(folder)]
    return Scope(root, settings, {*listing.files, *unsaved}, inner=inner)


def _siblings_and_their_packages(folder: str, settings: Settings) -> set[str]:
    """A file with no project round it may lie in a home folder, which is too much to read."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return set()
    files = {entry.path for entry in entries if entry.name.endswith(SUFFIXES) and entry.is_file()}
    packages = {
        entry.name: entry.path
        for entry in entries
        if entry.name.isidentifier() and entry.is_dir(follow_symlinks=False)
    }
    unread = sorted(files)
    while unread and packages:
        try:
            imports = Module(read_document(unread.pop())).imports
        except Unreadable:
            continue
        for binding in imports:
            if package := packages.pop((binding.module or binding.member or "").partition(".")[0], None):
                found = list_files(package, settings).files
                files.update(found)
                unread += found
    return files
