"""Finds a project's scripts and notebooks, honouring ignore files and exclusions."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from dllint.config import SETTINGS_FILES, Settings, UsageError, folders_above

SUFFIXES = (".py", ".ipynb")
_SKIPPED_FOLDERS = frozenset(
    """.bzr .direnv .dllint_cache .eggs .git .hg .ipynb_checkpoints .jj .mypy_cache .nox .pants.d .pyenv
    .pytest_cache .pytype .ruff_cache .svn .tox .venv .vscode __pycache__ __pypackages__ _build buck-out
    dist-packages node_modules site-packages venv""".split()  # noqa: SIM905
)
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")

# Says whether a path relative to its folder is ignored; None where no pattern speaks of it.
_Matcher = Callable[[str], bool | None]
_Ignores = tuple[tuple[str, _Matcher], ...]


@dataclass
class Listing:
    files: list[str] = field(default_factory=list)
    # Folders below the root that have a settings file or a pyproject.toml of their own.
    subprojects: list[str] = field(default_factory=list)


def list_files(root: str, settings: Settings) -> Listing:
    listing = Listing()
    inherited = _ignores_above(root) if settings.respect_gitignore else ()
    pending = [(root, inherited)]
    while pending:
        folder, ignores = pending.pop()
        try:
            with os.scandir(folder) as scan:
                entries = list(scan)
        except OSError:
            continue
        names = {entry.name for entry in entries}
        if folder != root and not names.isdisjoint(_ENVIRONMENT_MARKERS):
            continue
        if folder != root and not names.isdisjoint(SETTINGS_FILES):
            listing.subprojects.append(folder)
        if settings.respect_gitignore and ".gitignore" in names:
            ignores += _ignore_file(folder, os.path.join(folder, ".gitignore"))
        for entry in entries:
            # Links to folders are not followed, so a loop of them is harmless.
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name in _SKIPPED_FOLDERS if is_folder else not entry.name.endswith(SUFFIXES):
                continue
            if _is_ignored(entry.path, is_folder, ignores) or _is_named_by_exclude(
                entry.path, is_folder, settings
            ):
                continue
            if is_folder:
                pending.append((entry.path, ignores))
            elif os.path.isfile(entry.path):
                listing.files.append(entry.path)
    listing.files.sort()
    listing.subprojects.sort()
    return listing


def is_excluded(path: str, settings: Settings) -> bool:
    """For a path that was named, and so not reached by walking down to it."""
    inside = os.path.relpath(path, settings.base).split(os.sep)
    if not _SKIPPED_FOLDERS.isdisjoint(inside[:-1]):
        return True
    return _is_named_by_exclude(path, os.path.isdir(path), settings)


def matches(patterns: Sequence[str], path: str, base: str, *, is_folder: bool = False) -> bool:
    """Whether a path matches patterns in .gitignore syntax that are relative to `base`."""
    if not patterns:
        return False
    relative = os.path.relpath(path, base).replace(os.sep, "/")
    return bool(_matcher(tuple(patterns), strict=True)(relative + "/" * is_folder))


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _is_named_by_exclude(path: str, is_folder: bool, settings: Settings) -> bool:
    return matches(settings.exclude + settings.extend_exclude, path, settings.base, is_folder=is_folder)


def _is_ignored(path: str, is_folder: bool, ignores: _Ignores) -> bool:
    for folder, matcher in reversed(ignores):
        verdict = matcher(path[len(folder) :].lstrip(os.sep).replace(os.sep, "/") + "/" * is_folder)
        if verdict is not None:
            return verdict
    return False


def _ignores_above(root: str) -> _Ignores:
    """The ignore files between the repository's top and `root`, unless they ignore `root` itself."""
    ignores: _Ignores = ()
    for folder in folders_above(root):
        if folder != root:
            ignores = _ignore_file(folder, os.path.join(folder, ".gitignore")) + ignores
        if os.path.exists(os.path.join(folder, ".git")):
            ignores = _ignore_file(folder, os.path.join(folder, ".git", "info", "exclude")) + ignores
            above = tuple(item for item in ignores if item[0] != root)
            return () if _is_ignored(root, True, above) else ignores
    return ()


def _ignore_file(folder: str, path: str) -> _Ignores:
    if not os.path.isfile(path):
        return ()
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as stream:
            lines = tuple(line for line in stream.read().splitlines() if line and not line.startswith("#"))
    except OSError:
        return ()
    return ((folder, _matcher(lines, strict=False)),) if lines else ()


@lru_cache(maxsize=256)
def _matcher(patterns: tuple[str, ...], *, strict: bool) -> _Matcher:
    from pathspec import GitIgnoreSpec

    compiled: list[Any] = []
    for pattern in patterns:
        try:
            compiled += GitIgnoreSpec.from_lines([pattern.removeprefix("./") if strict else pattern]).patterns
        except Exception:
            # Git passes over a pattern that it cannot read.
            if strict:
                raise UsageError(f"`{pattern}` is not a valid file pattern") from None
    spec = GitIgnoreSpec(compiled)
    return lambda relative: spec.check_file(relative).include
