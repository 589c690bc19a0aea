"""From a dotted name to its source in an installed package."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dllint.index.module import Module
from dllint.index.reads import INSTALLED
from dllint.index.store import Store
from dllint.source.environment import Environment
from dllint.syntax.tree import Binding

# These are known from tables alone: they are native code, or too dear to read.
_NOT_READ = frozenset(
    (
        *sys.stdlib_module_names,
        *("torch", "torchvision", "numpy", "scipy", "pandas", "sklearn", "PIL", "cv2", "matplotlib"),
    )
)
_INIT = "__init__.py"
_MAX_HOPS = 20
# A package may gather its names with hundreds of star imports. Past this many, only the likely ones are read.
_MAX_STARS = 24
_MAX_STARRED_FILES = 60


class Source(NamedTuple):
    """A global of an installed module, with the attributes that are then read from it."""

    module: Module
    name: str
    attributes: tuple[str, ...]


class _Place(NamedTuple):
    # None for a package without `__init__.py`.
    file: str | None
    folders: tuple[str, ...]


class Packages:
    def __init__(
        self,
        environment: Environment,
        store: Store,
        has_table: Callable[[str], bool],
        note: Callable[[str], None],
    ) -> None:
        """`note` is told of each file and folder that an answer rests on, as a read."""
        self._environment, self._store, self._has_table, self._note = environment, store, has_table, note
        self._listings: dict[str, frozenset[str]] = {}
        # The modules that have been found, by path.
        self._modules: dict[str, Module | None] = {}

    def module(self, path: str) -> Module | None:
        module = self._modules.get(path)
        if module is not None:
            self._note(INSTALLED + path)
        return module

    def read(self, path: str, name: str = "") -> Module | None:
        self._note(INSTALLED + path)
        if path not in self._modules:
            read = self._store.current(path, {}).module
            self._modules[path] = read if isinstance(read, Module) else None
        if module := self._modules[path]:
            module.document.is_installed = True
            module.name = name or module.name
        return module

    def may_hold(self, dotted: str) -> bool:
        return bool(self._environment.folders) and dotted.partition(".")[0] not in _NOT_READ

    def find(self, dotted: str) -> Source | str | None:
        """The source of a dotted name, or None if it cannot be followed.

        A name that leads to a module, or to something that has a table, gives the dotted name of that.
        """
        for _ in range(_MAX_HOPS):
            if not self.may_hold(dotted) or self._has_table(dotted):
                return dotted
            found = self._step(dotted)
            if not isinstance(found, str) or found == dotted:
                return found
            dotted = found
        return None

    def _step(self, dotted: str) -> Source | str | None:
        """Goes as far as the first import that passes the name on."""
        top, *rest = dotted.split(".")
        place, name = self._top_level(top), top
        while place is not None and rest:
            word, *rest = rest
            inner = self._under(place.folders, word)
            # `from package.transforms import X` means the module, even where the package binds that name too.
            module = self.read(place.file, name) if place.file and not (inner and rest) else None
            origin = self._origin_of(module, word, is_a_module=inner is not None) if module else None
            if origin is module and module is not None:
                return Source(module, word, tuple(rest))
            if isinstance(origin, str) and origin != f"{name}.{word}":
                return ".".join((origin, *rest))
            place, name = inner, f"{name}.{word}"
        return dotted if place else None

    def _origin_of(self, module: Module, name: str, *, is_a_module: bool) -> Module | str | None:
        """The module itself if it makes that global, or else the dotted name that it imports."""
        if name in module.by_name:
            return module
        if name in module.body.binders:
            return absolute_name(module, module.imported[name]) if name in module.imported else module
        return None if is_a_module else self.starred(module, name)

    def starred(self, module: Module, name: str) -> str | None:
        """The dotted name of what a star import gives the module under this name."""
        sources = [module]
        for source in sources:
            for dotted in _likely_stars(source, name):
                inner = self._module_named(dotted)
                if inner is not None and name in inner.body.binders:
                    return f"{dotted}.{name}"
                if inner is not None and inner not in sources:
                    sources.append(inner)
                if len(sources) > _MAX_STARRED_FILES:
                    return None
        return None

    def _module_named(self, dotted: str) -> Module | None:
        top, *rest = dotted.split(".")
        place = self._top_level(top) if self.may_hold(top) else None
        for word in rest:
            place = place and self._under(place.folders, word)
        return self.read(place.file, dotted) if place and place.file else None

    def _top_level(self, name: str) -> _Place | None:
        found = self._under(self._environment.folders, name)
        mapped = self._environment.mapped.get(name)
        if mapped and not (found and found.file):
            return self._under((os.path.dirname(mapped),), os.path.basename(mapped))
        return found

    def _under(self, folders: tuple[str, ...], name: str) -> _Place | None:
        """Finds a module in some folders as Python does.

        Listings tell cases apart, whatever the disk does.
        """
        portions = []
        for folder in folders:
            names, path = self._listing(folder), os.path.join(folder, name)
            if name in names and _INIT in self._listing(path):
                return _Place(os.path.join(path, _INIT), (path,))
            if f"{name}.py" in names:
                return _Place(f"{path}.py", ())
            if name in names and self._listing(path):
                portions.append(path)
        return _Place(None, tuple(portions)) if portions else None

    def _listing(self, folder: str) -> frozenset[str]:
        self._note(INSTALLED + folder)
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]


def absolute_name(module: Module, binding: Binding) -> str:
    """The dotted name of what an import in an installed module gives."""
    package = module.name.split(".")
    if not module.path.endswith(_INIT):
        package.pop()
    start = package[: len(package) - binding.level + 1] if binding.level else []
    member = None if binding.member == "*" else binding.member
    return ".".join(filter(None, (*start, binding.module, member)))


def _likely_stars(module: Module, name: str) -> Iterator[str]:
    """The module's star imports, first those that resemble the name, as `bert` does `BertModel`."""
    spelt = name.lower().replace("_", "")
    every = [absolute_name(module, star) for star in module.stars]
    likely = [dotted for dotted in every if dotted.rpartition(".")[2].replace("_", "") in spelt]
    yield from sorted(likely, key=len, reverse=True)
    if len(every) <= _MAX_STARS:
        yield from (dotted for dotted in every if dotted not in likely)
