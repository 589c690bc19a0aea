"""The files of one project, and what a name in one of them refers to."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from dllint.configs.files import ConfigFile
from dllint.graphs import closure
from dllint.index.imports import ImportResolver
from dllint.index.module import Module
from dllint.index.names import NameResolver, Package, Seen
from dllint.index.packages import Packages, Source
from dllint.index.reads import IMPORTS, LISTING, NAMESAKES, SEARCH, Read, Remembered
from dllint.index.store import Files
from dllint.index.vocabulary import Registry
from dllint.source.discovery import is_inside
from dllint.syntax.outline import Definition

T = TypeVar("T")

# A definition or statement, a module, or the dotted name of something outside the project.
Target = Definition | Package | str


class Project:
    def __init__(
        self,
        root: str,
        files: Files,
        extra_roots: Sequence[str],
        libraries: Registry[Any] | None = None,
        links: Mapping[str, str] | None = None,
        has_table: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """`has_table` tells the names from outside whose source is not to be read."""
        self.root = root
        self.files = files
        self.links = dict(links or {})
        self._libraries = libraries or Registry()
        packages = self._libraries.packages()
        self.imports = ImportResolver(
            root, files, extra_roots, packages, self._edits_path, self.links, self.note
        )
        self.names = _DefinitionResolver(self)
        self._has_table = has_table
        self.packages = Packages(files.environment, files.installed, has_table, self.note)
        self._remembered: dict[Hashable, Remembered] = {}
        # What has been read since this was last cleared.
        self.reads: set[Read] = set()

    def note(self, read: str) -> None:
        self.reads.add(read)

    def note_text(self, definition: Definition) -> None:
        """The text of anything but a function is part of its file's outline."""
        self.reads.add(definition.document.path)
        if definition.kind == "def":
            self.reads.add(definition.key)

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The answer for a key, worked out at first need. Each use counts as all the reads that this took."""
        known = self._remembered.get(key)
        if known is None:
            outer, self.reads = self.reads, set()
            try:
                known = self._remembered[key] = Remembered(compute(), self.reads)
            finally:
                self.reads = outer
        self.reads.add(known)
        answer: T = known.answer
        return answer

    def recalled(self, key: Hashable) -> Any:
        """What is remembered under the key, or None."""
        known = self._remembered.get(key)
        if known is None:
            return None
        self.reads.add(known)
        return known.answer

    def remember_too(self, key: Hashable, others: Iterable[Hashable]) -> None:
        """Remembers the key's answer for other keys too, which working it out has shown to share it."""
        for other in others:
            self._remembered.setdefault(other, self._remembered[key])

    def module(self, path: str) -> Module | None:
        return self._module(path, path)

    def _module(self, path: str, read: str) -> Module | None:
        file = self.files.get(path)
        if file is None:
            return self.packages.module(path)
        self.reads.add(read)
        return file.module if isinstance(file.module, Module) else None

    def may_be_installed(self, dotted: str) -> bool:
        """Whether a name's source may be in an installed package. Asking reads nothing."""
        return self.packages.may_hold(dotted) and not self._has_table(dotted)

    def installed(self, dotted: str) -> Source | str | None:
        """What `Packages.find` gives for a name.

        A package is not read where it has files of the project's.
        """
        if not self.may_be_installed(dotted):
            return dotted
        found = self.remembered(("installed", dotted), lambda: self.packages.find(dotted))
        return None if isinstance(found, Source) and found.module.path in self.files else found

    def problem_in(self, path: str) -> str | None:
        """Why some of a file is not read."""
        if path not in self.files:
            return None
        self.reads.add(path)
        problem = self.files[path].problem
        return problem.reason if problem else None

    def paths(self) -> list[str]:
        self.reads.add(LISTING)
        return list(self.files)

    def config(self, path: str) -> ConfigFile | None:
        self.reads.add(path)
        return self.files.configs.file(path)

    def configs_under(self, folder: str) -> list[str]:
        self.reads.add(os.path.join(folder, ""))
        return self.files.configs.under(folder)

    def search(self, word: str) -> list[str]:
        """The files that hold a word, in code, strings or comments."""
        self.reads.add(SEARCH + word)
        return self.files.holding(word)

    def names_for(self, name: str) -> list[str]:
        """A name, and each other that an import or a renaming anywhere gives to something so named."""

        def aliases(word: str) -> Iterator[str]:
            for module in filter(None, map(self.module, self.search(word))):
                yield from (alias for alias, original in module.aliases if original == word)

        return closure([name], aliases)

    def _edits_path(self, path: str) -> bool:
        """Whether a file edits `sys.path`, or imports one beside it that does, as in `import _init_paths`."""
        module = self._module(path, IMPORTS + path)
        if module is None or module.edits_path:
            return module is not None
        names = [binding.module for binding in module.imports if binding.module.isidentifier()]
        self.reads.update(NAMESAKES + name for name in names)
        beside = (os.path.join(os.path.dirname(path), f"{name}.py") for name in names)
        helpers = (self._module(file, IMPORTS + file) for file in beside)
        return any(helper is not None and helper.edits_path for helper in helpers)

    def module_of(self, definition: Definition) -> Module:
        module = self.module(definition.document.path)
        assert module is not None
        return module

    def imported_by(self, path: str) -> list[str]:
        """The files that a file's imports name, those inside functions too."""
        return self.remembered(("imports", path), lambda: self._imported_by(path))

    def _imported_by(self, path: str) -> list[str]:
        module = self._module(path, IMPORTS + path)
        if module is None:
            return []
        found = (source for binding in module.imports for source in self.imports.named_by(path, binding))
        return [source for source in dict.fromkeys(found) if source in self.files]

    def imported_at_once(self, path: str) -> list[str]:
        """The files that importing this one imports: not those in functions or under a main guard."""
        return self.remembered(("at once", path), lambda: list(self._imported_at_once(path)))

    def _imported_at_once(self, path: str) -> Iterator[str]:
        module = self.module(path)
        if module is None:
            return
        folder = os.path.dirname(path.removesuffix(os.sep + "__init__.py"))
        if self.module(package := os.path.join(folder, "__init__.py")):
            yield package
        for binding in module.imports_at_once:
            yield from self.imports.named_by(path, binding)

    def importers_of(self, path: str) -> list[str]:
        """The files whose imports name this file."""
        # Importing `package.name` runs the package too, but takes nothing from it.
        return [other for other in self._may_import(path) if path in self.imported_by(other)]

    def _may_import(self, path: str) -> list[str]:
        package = path.removesuffix("__init__.py")
        name = os.path.basename(os.path.normpath(package)).removesuffix(".py")
        inside = [other for other in self.paths() if other.startswith(package)] if package != path else []
        return [*self.search(name), *inside]

    def is_standalone(self, module: Module) -> bool:
        """Whether the module is a program that no file imports."""
        path = module.path
        return module.is_program and self.remembered(("alone", path), lambda: not self.importers_of(path))

    def may_load(self, start: Module, module: Module) -> bool:
        """Whether a run from `start` may get into a module by a lookup or a registry.

        A package's library code does not run a standalone program that lies outside that package.
        """
        if start.is_program or module.document.is_installed or not module.is_program:
            return True
        package = self.imports.top_package(start.path)
        return package is None or is_inside(module.path, package) or not self.is_standalone(module)

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.root).replace(os.sep, "/")

    def from_library_star(self, module: Module, name: str) -> str | None:
        """The dotted name of what `from library import *` is known to bring under this name."""
        if module.document.is_installed and (dotted := self.packages.starred(module, name)):
            return dotted
        for star in module.stars:
            is_outside = not star.level and self.imports.resolve(module.path, star.module) is None
            if is_outside and self._libraries.exports(star.module, name):
                return f"{star.module}.{name}"
        return None


class _DefinitionResolver(NameResolver[Definition]):
    """Resolves by the outline alone. Of several statements that bind a name, it picks one."""

    def __init__(self, project: Project) -> None:
        super().__init__(project.imports)
        self._project = project

    def module(self, path: str) -> Module | None:
        return self._project.module(path)

    def bound(self, module: Module, name: str, seen: Seen) -> Target | None:
        if name in module.by_name:
            return module.by_name[name]
        if name in module.imported:
            return self.imported(module, module.imported[name], seen)
        if name in module.renamings and (found := self.lookup(module, module.renamings[name], seen)):
            return found
        return module.body.binders[name][0] if name in module.body.binders else None

    def from_library_star(self, module: Module, name: str) -> str | None:
        return self._project.from_library_star(module, name)
