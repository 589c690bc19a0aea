"""From an import statement to the project's file, the way a run of the importer would find it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

from dllint.index.reads import LISTING, NAMESAKES
from dllint.syntax.tree import Binding

_INIT = "__init__.py"
# Projects often have a folder of this name, and the library's own modules are seldom imported.
_COMMON_FOLDER = "datasets"


def _stem(path: str) -> str:
    return path.removesuffix(os.sep + _INIT).removesuffix(".py")


class ImportResolver:
    """A module is named by its file, and a package without `__init__.py` by its folder."""

    def __init__(
        self,
        root: str,
        files: Collection[str],
        extra_roots: Sequence[str],
        libraries: Collection[str],
        edits_path: Callable[[str], bool],
        links: Mapping[str, str],
        note: Callable[[str], None] = lambda read: None,
    ) -> None:
        """`note` is told which new or removed files could change an answer, as a read."""
        self._note = note
        self._links = links
        self._edits_path = edits_path
        self._root = root
        self._files = {path for path in files if path.endswith(".py")}
        self._extra_roots = list(extra_roots)
        self._libraries = {*libraries, *sys.stdlib_module_names}
        self._answers: dict[tuple[str, str, int], str | None] = {}

    @cached_property
    def _folders(self) -> set[str]:
        folders: set[str] = set()
        for path in self._files:
            while (path := os.path.dirname(path)) not in folders:
                folders.add(path)
        return folders

    @cached_property
    def _top_level_homes(self) -> dict[str, list[str]]:
        """For each name of a top-level package or loose module, the folders that hold one."""
        homes: dict[str, list[str]] = {}
        for path in sorted(self._files):
            folder, name = os.path.split(path)
            if name == _INIT:
                folder, name = os.path.split(folder)
            if not self._is_package(folder):
                homes.setdefault(name.removesuffix(".py"), []).append(folder)
        return homes

    def resolve(self, importer: str, dotted: str, level: int = 0) -> str | None:
        top = dotted.partition(".")[0]
        self._note(sys.intern(NAMESAKES + top))
        self._note(sys.intern(NAMESAKES + dotted.rpartition(".")[2]))
        if not level and not self._may_be_named(top):
            return None
        key = (importer, dotted, level)
        if key not in self._answers:
            self._answers[key] = self._resolve(importer, dotted, level)
        return self._answers[key] or (None if level else self._on_added_path(importer, dotted))

    def source_of(self, importer: str, binding: Binding) -> str | None:
        """The project's module that an import binds, or takes its name from. None for a library's."""
        path = self.resolve(importer, binding.module, binding.level)
        if path is None or binding.level or path.endswith(_INIT):
            return path
        # If a plain module or a bare folder lacks what is imported from it, a library of its name wins.
        if binding.member is None:
            return path if self.resolve(importer, binding.loads or binding.module) else None
        if path.endswith(".py") or binding.member == "*" or self.submodule(path, binding.member):
            return path
        # A package without `__init__.py` may be several folders.
        inner = self.resolve(importer, binding.dotted)
        return inner and self.package_of(inner)

    def named_by(self, importer: str, binding: Binding) -> list[str]:
        """The project's modules that an import names, the innermost last."""
        source = self.source_of(importer, binding)
        if "." in binding.loads:
            inner = self.resolve(importer, binding.loads)
        else:
            inner = self.submodule(source, binding.member) if source and binding.member else None
        return [path for path in (source, inner) if path]

    def package_of(self, module: str) -> str:
        folder = os.path.dirname(_stem(module))
        return os.path.join(folder, _INIT) if self._is_package(folder) else folder

    def _may_be_named(self, name: str) -> bool:
        """Whether any module, folder or link has this name. Most imports are of something else."""
        return name in self._names

    @cached_property
    def _names(self) -> set[str]:
        return {
            os.path.basename(path).removesuffix(".py")
            for path in (*self._files, *self._folders, *self._links)
        }

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """The files of modules and packages, by the last part of their dotted names."""
        found: dict[str, list[str]] = {}
        for path in sorted(self._files):
            found.setdefault(os.path.basename(_stem(path)), []).append(path)
        return found

    def _on_added_path(self, importer: str, dotted: str) -> str | None:
        """For a file that adds to `sys.path`: the nearest module that some folder would give this name."""
        names = dotted.split(".")
        if names[0] in sys.stdlib_module_names or (names[0] in self._libraries and len(names) == 1):
            return None
        tail = os.sep + os.path.join(*names)
        homes = {
            path: _stem(path).removesuffix(tail)
            for path in self._by_name.get(names[-1], ())
            if _stem(path).endswith(tail) and path != importer
        }
        nearness = {
            path: len(os.path.commonpath((home, importer)))
            for path, home in homes.items()
            if not self._is_package(home)
        }
        nearest = [path for path, own in nearness.items() if own == max(nearness.values())]
        return nearest[0] if len(nearest) == 1 and self._edits_path(importer) else None

    def submodule(self, package: str, name: str) -> str | None:
        if package.endswith(".py") and os.path.basename(package) != _INIT:
            return None
        self._note(sys.intern(NAMESAKES + name.rpartition(".")[2]))
        return self._under(package.removesuffix(os.sep + _INIT), name)

    def submodules(self, package: str) -> list[str]:
        """The names of the public modules that lie directly in a package."""
        self._note(LISTING)
        folder = package.removesuffix(os.sep + _INIT)
        names = (os.path.basename(path)[:-3] for path in self._files if os.path.dirname(path) == folder)
        return sorted(name for name in names if not name.startswith("_"))

    def top_package(self, path: str) -> str | None:
        """The outermost of the packages that hold the file."""
        top, folder = None, os.path.dirname(path)
        while self._is_package(folder) and folder != os.path.dirname(folder):
            top, folder = folder, os.path.dirname(folder)
        return top

    def _resolve(self, importer: str, dotted: str, level: int) -> str | None:
        folder = os.path.dirname(importer)
        if level:
            for _ in range(level - 1):
                folder = os.path.dirname(folder)
            return self._under(folder, dotted)
        top = dotted.partition(".")[0]
        is_library = top in self._libraries
        namespace = None
        for home in self._search_path(importer, top, guess=not is_library):
            found = self._under(home, dotted)
            if found is None or (found == importer and "." not in dotted and not found.endswith(_INIT)):
                continue
            is_own = (top == _COMMON_FOLDER and found.endswith(".py")) or not is_library
            if not is_own and not (self._under(home, top) or "").endswith(".py"):
                continue
            if found.endswith(".py"):
                return found
            namespace = namespace or found
        return namespace

    def _search_path(self, importer: str, top: str, *, guess: bool) -> list[str]:
        folder = os.path.dirname(importer)
        package_root = os.path.dirname(self.top_package(importer) or importer)
        homes = [package_root, os.path.join(self._root, "src"), self._root, *self._extra_roots]
        if not guess:
            return homes
        # What `sys.path` edits and editable installs usually add.
        while len(folder) > len(self._root):
            homes += [folder, os.path.join(folder, "src")]
            folder = os.path.dirname(folder)
        elsewhere = self._top_level_homes.get(top, [])
        if len(elsewhere) == 1 and self._is_package(os.path.join(elsewhere[0], top)):
            homes += elsewhere
        return homes

    def _is_package(self, folder: str) -> bool:
        return os.path.join(folder, _INIT) in self._files

    def _under(self, folder: str, dotted: str) -> str | None:
        path = named = self._links.get(folder, folder)
        for name in dotted.split(".") if dotted else ():
            named = path + os.sep + name
            path = self._links.get(named, named)
        if (package := path + os.sep + _INIT) in self._files:
            return package
        if dotted and (module := self._links.get(named + ".py", named + ".py")) in self._files:
            return module
        return path if path in self._folders else None
