"""Finds a project's scripts and notebooks, honouring ignore files and exclusions."""

from __future__ import annotations

import os
import stat
import sys
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from dllint.config import SETTINGS_FILES, Settings, UsageError
from dllint.paths import composed
from dllint.source.decoding import SUFFIXES
from dllint.source.ignoring import Ignores, ignores_above
from dllint.source.patterns import Patterns, compile_patterns

SKIPPED_FOLDERS = frozenset(
    """.bzr .direnv .dllint_cache .eggs .git .hg .ipynb_checkpoints .jj .mypy_cache .nox .pants.d .pyenv
    .pytest_cache .pytype .ruff_cache .svn .tox .venv .vscode __pycache__ __pypackages__ _build buck-out
    dist-packages node_modules site-packages venv""".split()  # noqa: SIM905
)
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
# Most links lead to data sets. Behind one, a folder with more entries than this and no source is data.
_MAX_ENTRIES_WITHOUT_SOURCE = 200
_TAKEN_FOR_DATA = f"it is a link to over {_MAX_ENTRIES_WITHOUT_SOURCE} entries, none of them source"
_IGNORED = "git's ignore patterns leave it out"


@dataclass
class Listing:
    # The source files. Folders that cannot be read are listed too, to be reported as unreadable files are.
    files: list[str] = field(default_factory=list)
    # Folders below the root that have a settings file or a pyproject.toml of their own.
    subprojects: list[str] = field(default_factory=list)
    # Each second way to a file or folder, with the path under which that is listed.
    links: dict[str, str] = field(default_factory=dict)
    # The files and folders that were passed over without the settings asking for it, each with the reason.
    left_out: dict[str, str] = field(default_factory=dict)


def list_files(root: str, settings: Settings, suffixes: tuple[str, ...] = SUFFIXES) -> Listing:
    return _Walk(root, settings, suffixes).run()


class _Walk:
    """One walk down a folder, which fills a listing."""

    def __init__(self, root: str, settings: Settings, suffixes: tuple[str, ...]) -> None:
        self._root = root
        self._real_root = os.path.realpath(root)
        self._settings = settings
        self._suffixes = suffixes
        self._listing = Listing()
        inherited = ignores_above(root) if settings.respect_gitignore else Ignores()
        # Links wait at the far end, so that what they lead to is listed under its own name if it can be.
        self._pending = deque([(root, self._real_root, True, inherited)])

    def run(self) -> Listing:
        listing = self._listing
        listed: dict[str, str] = {}
        while self._pending:
            path, real, is_folder, ignores = self._pending.pop()
            # An `__init__.py` makes a package of its own folder, wherever its text is kept.
            if listed.setdefault(real, path) != path and os.path.basename(path) != "__init__.py":
                listing.links[path] = listed[real]
            elif is_folder:
                self._visit_folder(path, real, ignores)
            else:
                listing.files.append(path)
        listing.files.sort()
        listing.subprojects.sort()
        return listing

    def _visit_folder(self, path: str, real: str, ignores: Ignores) -> None:
        try:
            with os.scandir(path) as scan:
                entries = {entry.name: entry for entry in scan}
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError:
            self._listing.files.append(path)
            return
        if path != self._root:
            is_outside = not is_inside(real, self._real_root)
            holds_the_project = is_outside and is_inside(self._real_root, real)
            if holds_the_project or not entries.keys().isdisjoint(_ENVIRONMENT_MARKERS):
                return
            if is_outside and _is_data(entries):
                self._listing.left_out[path] = _TAKEN_FOR_DATA
                return
            if not entries.keys().isdisjoint(SETTINGS_FILES):
                self._listing.subprojects.append(path)
        if self._settings.respect_gitignore and (".gitignore" in entries or ".git" in entries):
            ignores = ignores.entering(path)
        for name in sorted(name for name, entry in entries.items() if _may_hold(entry, self._suffixes)):
            self._queue(entries[name], real, ignores)

    def _queue(self, entry: os.DirEntry[str], real_folder: str, ignores: Ignores) -> None:
        is_folder = entry.is_dir()
        if _is_named_by_exclude(entry.path, is_folder, self._settings):
            return
        below = ignores.below(entry.path, is_folder)
        if below is None:
            self._listing.left_out[entry.path] = _IGNORED
        elif _is_link(entry):
            self._pending.appendleft((entry.path, os.path.realpath(entry), is_folder, below))
        else:
            self._pending.append((entry.path, os.path.join(real_folder, entry.name), is_folder, below))


def is_excluded(path: str, settings: Settings) -> bool:
    """Whether a path is excluded that was named, and so not reached by walking down to it."""
    inside = _relative(path, settings.base).split(os.sep)
    if not SKIPPED_FOLDERS.isdisjoint(inside[:-1]):
        return True
    return _is_named_by_exclude(path, os.path.isdir(path), settings)


def matches(patterns: Sequence[str], path: str, base: str, *, is_folder: bool = False) -> bool:
    """Whether a path matches patterns in .gitignore syntax that are relative to `base`."""
    if not patterns:
        return False
    verdict = _compiled(tuple(patterns)).verdict
    relative = composed(_relative(path, base))
    above = (relative[:at] for at, character in enumerate(relative) if character == os.sep)
    return bool(verdict(relative, is_folder)) or any(verdict(folder, True) for folder in above)


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def has_suffix(name: str, suffixes: tuple[str, ...]) -> bool:
    """In archives and on other systems' disks, macOS keeps the metadata of `a.py` in `._a.py`."""
    return name.endswith(suffixes) and not name.startswith("._")


def _relative(path: str, base: str) -> str:
    try:
        return os.path.relpath(path, base)
    except ValueError:  # On another Windows drive, where only patterns for bare names can match.
        return os.pardir + os.path.splitdrive(path)[1]


def _is_link(entry: os.DirEntry[str]) -> bool:
    # A junction is the link that Windows lets anyone make.
    if (
        sys.platform == "win32"
        and entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    ):
        return True
    return entry.is_symlink()


def _is_named_by_exclude(path: str, is_folder: bool, settings: Settings) -> bool:
    return matches(settings.exclude + settings.extend_exclude, path, settings.base, is_folder=is_folder)


def _may_hold(entry: os.DirEntry[str], suffixes: tuple[str, ...]) -> bool:
    try:
        if entry.is_dir():
            return entry.name not in SKIPPED_FOLDERS
        return has_suffix(entry.name, suffixes) and entry.is_file()
    except OSError:
        # A link that leads to itself, or through a closed folder.
        return False


def _is_data(names: Collection[str]) -> bool:
    return len(names) > _MAX_ENTRIES_WITHOUT_SOURCE and not any(name.endswith(SUFFIXES) for name in names)


@lru_cache(maxsize=256)
def _compiled(patterns: tuple[str, ...]) -> Patterns:
    compiled = compile_patterns(os.fsencode(composed(pattern).removeprefix("./")) for pattern in patterns)
    if compiled.invalid:
        raise UsageError(f"`{compiled.invalid[0]}` is not a valid file pattern")
    return compiled
