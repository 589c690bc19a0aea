"""What git ignores: the ignore files in force in a folder, less the files that git tracks."""

from __future__ import annotations

import codecs
import os
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from dllint.config import folders_above
from dllint.paths import composed
from dllint.source.decoding import CONFIG_SUFFIXES, SUFFIXES, Unreadable, read_bytes
from dllint.source.patterns import Patterns, compile_patterns

# Git sets these for its hooks. They would point every folder at the hook's repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
_TRUE = ("true", "yes", "on", "1")


class _Repository:
    """What only git can tell. Where it cannot run, nothing is tracked and its settings are the defaults."""

    def __init__(self, top: str) -> None:
        self.top = top
        listed = self._ask(
            "config", "-z", "--get-regexp", r"^core\.(excludesfile|ignorecase|precomposeunicode)$"
        )
        settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
        self.ignore_case = settings.get("core.ignorecase", "").lower() in _TRUE
        self.precomposes = settings.get("core.precomposeunicode", "").lower() in _TRUE
        default = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", "ignore")
        store = os.path.join(top, ".git")
        if os.path.isfile(store):
            # A worktree or a submodule.
            store = self._ask("rev-parse", "--git-common-dir").removesuffix("\n")
        self.ignore_files = (
            os.path.join(top, os.path.expanduser(settings.get("core.excludesfile", default))),
            os.path.join(top, store, "info", "exclude"),
        )

    def tracks(self, path: str) -> bool:
        return self._compared(path) in self._tracked

    def as_read(self, path: str) -> str:
        """Git on macOS composes the names that it reads from a folder."""
        return composed(path) if self.precomposes else path

    def _compared(self, path: str) -> str:
        return self.as_read(path).lower() if self.ignore_case else self.as_read(path)

    @cached_property
    def _tracked(self) -> set[str]:
        """Tracked sources, links and submodules, and the folders that hold them."""
        paths = {self.top}
        for entry in self._ask("ls-files", "-z", "--stage").split("\0"):
            if entry.endswith(SUFFIXES + CONFIG_SUFFIXES) or entry.startswith(("120000", "160000")):
                path = os.path.join(self.top, os.path.normpath(entry.partition("\t")[2]))
                while path not in paths:
                    paths.add(path)
                    path = os.path.dirname(path)
        return set(map(self._compared, paths))

    def _ask(self, *arguments: str) -> str:
        import subprocess

        if (git := _git()) is None:
            return ""
        # Reading the index would run the file monitor, a program that the repository's settings name.
        command = [git, "-C", self.top, "-c", "core.fsmonitor=", *arguments]
        variables = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
        try:
            done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True)
        except OSError:
            return ""
        return os.fsdecode(done.stdout)


def _git() -> str | None:
    """Finds git on PATH alone.

    Windows looks in the working directory first, and would run a project's git.exe.
    """
    name = "git.exe" if os.name == "nt" else "git"
    candidates = (os.path.join(folder, name) for folder in os.get_exec_path() if os.path.isabs(folder))
    return next((path for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK)), None)


@dataclass(frozen=True)
class Ignores:
    repository: _Repository | None = None
    # Each ignore file's folder and patterns. The first file that speaks of a path decides.
    files: tuple[tuple[str, Patterns], ...] = ()
    # The folder itself is ignored, so no pattern can let anything in it back in.
    everything: bool = False

    def entering(self, folder: str) -> Ignores:
        """These ignores with the folder's own ignore file added. A nested repository inherits nothing."""
        ignores, paths = self, []
        if os.path.exists(os.path.join(folder, ".git")):
            repository = _Repository(folder)
            ignores, paths = Ignores(repository), [*repository.ignore_files]
        if not os.path.islink(own := os.path.join(folder, ".gitignore")):
            paths.append(own)
        for path in paths:
            try:
                data = read_bytes(path)
            except Unreadable:
                continue
            patterns = _patterns(data, ignores.repository is not None and ignores.repository.ignore_case)
            ignores = replace(ignores, files=((os.path.join(folder, ""), patterns), *ignores.files))
        return ignores

    def below(self, path: str, is_folder: bool) -> Ignores | None:
        """What holds for this entry of the folder, or None if git leaves it out."""
        as_read = self.repository.as_read if self.repository else str
        verdicts = (
            patterns.verdict(as_read(path[len(folder) :]), is_folder) for folder, patterns in self.files
        )
        if not self.everything and not next((found for found in verdicts if found is not None), False):
            return self
        if self.repository is None or not self.repository.tracks(path):
            return None
        return replace(self, everything=not os.path.islink(path))


def ignores_above(root: str) -> Ignores:
    """What `root` inherits from its repository. Nothing if it is ignored itself, since it was asked for."""
    folders = folders_above(root)
    top = next((at for at, folder in enumerate(folders) if os.path.exists(os.path.join(folder, ".git"))), 0)
    ignores = Ignores()
    for at in range(top, 0, -1):
        ignores = ignores.entering(folders[at]).below(folders[at - 1], True) or Ignores()
        if ignores.repository is None:
            break
    return ignores


@lru_cache(maxsize=256)
def _patterns(data: bytes, ignore_case: bool) -> Patterns:
    lines = data.removeprefix(codecs.BOM_UTF8).split(b"\n")
    return compile_patterns((line.removesuffix(b"\r") for line in lines), ignore_case=ignore_case)
