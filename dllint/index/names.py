"""What a module's global refers to, by way of imports, submodules and star imports."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from dllint.index.imports import ImportResolver
from dllint.index.module import Module
from dllint.index.packages import absolute_name
from dllint.syntax.outline import WORD
from dllint.syntax.tree import Binding

T = TypeVar("T")

# A name that is passed on by more modules than this means nothing, and is unknown where it is used.
_MAX_HOPS = 50

# Module paths, each with a name that has been looked for there.
Seen = set[tuple[str, str]]


@dataclass(frozen=True)
class Package:
    """A module or package of the project, by its path."""

    path: str


class NameResolver(ABC, Generic[T]):
    """Follows a name from module to module, in Python's order.

    A subclass says what a module's own statements make of a name, as a `T`: the index gives a definition, the
    interpreter a value, and a fix or a slice a variable. A text is the dotted name of something outside.
    """

    def __init__(self, imports: ImportResolver) -> None:
        self._imports = imports
        self._hops = 0

    @abstractmethod
    def module(self, path: str) -> Module | None:
        """The module in a file, if that can be read."""

    @abstractmethod
    def bound(self, module: Module, name: str, seen: Seen) -> T | Package | str | None:
        """What the module's own statements give a name. For an import among them, ask `imported`."""

    def from_library_star(self, module: Module, name: str) -> T | str | None:
        """What a star import from outside the project gives a name that nothing else binds."""
        return None

    def lookup(self, module: Module, dotted: str, seen: Seen) -> T | Package | str | None:
        """What a dotted name means. An attribute of a class or variable gives that class or variable."""
        first, *rest = dotted.split(".")
        meaning, _ = self.within(self.variable(module, first, set(seen)), rest, seen)
        return meaning

    def variable(self, module: Module, name: str, seen: Seen) -> T | Package | str | None:
        """What a name means in a module, builtins aside."""
        if (module.path, name) in seen:
            return None
        seen.add((module.path, name))
        return (
            self.bound(module, name, seen)
            or self.starred(module, name, seen)
            or self.from_library_star(module, name)
        )

    def starred(self, module: Module, name: str, seen: Seen) -> T | Package | str | None:
        """What the last of a module's star imports of the project's own code gives a name."""
        if module.document.is_installed or name.startswith("__"):
            return None
        for star in module.stars:
            path = self._imports.source_of(module.path, star)
            if path and self._may_export(path, name) and (found := self._held_by(path, name, seen)):
                return found
        return None

    def imported(self, module: Module, binding: Binding, seen: Seen) -> T | Package | str | None:
        """What one of a module's imports binds."""
        if module.document.is_installed:
            return absolute_name(module, binding)
        path = self._imports.source_of(module.path, binding)
        if path is None:
            return None if binding.level else binding.dotted
        return Package(path) if binding.member is None else self.member(path, binding.member, seen)

    def member(self, path: str, name: str, seen: Seen) -> T | Package | str | None:
        """What an attribute of a module or package means."""
        return self._held_by(path, name, seen)

    def within(
        self, owner: T | Package | str | None, names: Iterable[str], seen: Seen
    ) -> tuple[T | Package | str | None, bool]:
        """Follows attributes as far as they are a module's, and tells whether that was all of them."""
        for name in names:
            if isinstance(owner, str):
                owner = f"{owner}.{name}"
            elif isinstance(owner, Package):
                owner = self.member(owner.path, name, set(seen))
            else:
                return owner, False
        return owner, True

    def _held_by(self, path: str, name: str, seen: Seen) -> T | Package | str | None:
        module = self.module(path) if self._hops < _MAX_HOPS else None
        self._hops += 1
        try:
            if module and (found := self.variable(module, name, seen)):
                return found
        finally:
            self._hops -= 1
        # `from . import name` in a package comes back to that package, and binds its submodule.
        inner = self._imports.submodule(path, name)
        return Package(inner) if inner else None

    def _may_export(self, path: str, name: str) -> bool:
        """A private name must be in `__all__`. A public one need not, as decorators often add to that."""
        if not name.startswith("_"):
            return True
        module = self.module(path)
        listings = module.body.binders.get("__all__", ()) if module else ()
        return any(name in WORD.findall(listing.source) for listing in listings)
