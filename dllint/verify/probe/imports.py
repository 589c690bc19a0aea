"""Acts on a module once the program has imported it, and never imports it sooner."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import types
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from typing import Any, NamedTuple


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(tracer)


class _Finder:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[], None]]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.actions:
            return None
        finders: list[Any] = [found for found in sys.meta_path if found is not self]
        specs = (found.find_spec(name, path, target) for found in finders if hasattr(found, "find_spec"))
        spec: ModuleSpec | None = next(filter(None, specs), None)
        loader: Any = spec and spec.loader
        if spec is None or not hasattr(loader, "exec_module"):
            return spec
        if isinstance(loader, type):
            # All built-in modules share this one.
            loader = spec.loader = loader()
        execute = loader.exec_module

        def execute_then_act(module: Any) -> None:
            # Tracing would only slow a large library's import.
            with untraced():
                execute(module)
                for action in self.actions.pop(module.__name__, []):
                    action()

        loader.exec_module = execute_then_act
        return spec


_finder = _Finder()


def after_import(name: str, action: Callable[[], None]) -> None:
    if name in sys.modules:
        action()
        return
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.actions.setdefault(name, []).append(action)


class _Wrapping(NamedTuple):
    owner: Any
    name: str
    original: Any
    wrapper: Any


_wrappings: list[_Wrapping] = []


class _Builtin:
    """Stands in for a built-in function, which does not become a method where a class holds it."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._call(*arguments, **keywords)

    def __reduce__(self) -> str:
        return str(vars(self)["__qualname__"])


class _ClassStandIn(type):
    """Stands in for a class. Its instances are made in another way, and are still the original's."""

    original: Any
    make: Callable[..., Any]

    def __call__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        return cls.make(*arguments, **keywords)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.original)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.original, name)


def stand_in(original: Any, call: Callable[..., Any]) -> Any:
    """Returns something of the original's kind that runs `call`."""
    if isinstance(original, type):
        members = {"original": original, "make": staticmethod(call), "__module__": original.__module__}
        return _ClassStandIn(original.__name__, (), members)
    is_builtin = isinstance(original, (types.BuiltinFunctionType, _Builtin))
    return functools.update_wrapper(_Builtin(call) if is_builtin else call, original, updated=())


def surround(module: str, dotted: str, around: Callable[..., Any]) -> None:
    """Has `around(original, *arguments)` called in place of the module's function, class or method."""

    def patch() -> None:
        *classes, name = dotted.split(".")
        owner = functools.reduce(getattr, classes, sys.modules[module])
        original = getattr(owner, name, None)
        if original is None:
            return
        wrapper = stand_in(original, lambda *arguments, **keywords: around(original, *arguments, **keywords))
        # It must pickle, and `shutil` must find it among the functions that take a descriptor.
        wrapper.__module__, wrapper.__qualname__ = module, dotted
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in able:
                able.add(wrapper)
        # Before Python 3.11, pathlib keeps references of its own.
        accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", object)
        kept = [(accessor, own) for own, value in vars(accessor).items() if value is original]
        for holder, own in [(owner, name), *kept]:
            setattr(holder, own, wrapper)
            _wrappings.append(_Wrapping(holder, own, original, wrapper))

    after_import(module, patch)


def precede(module: str, dotted: str, check: Callable[..., None]) -> None:
    """Has `check` called first, with the same arguments, whenever the module's function or method is."""

    def checked(original: Any, /, *arguments: Any, **keywords: Any) -> Any:
        check(*arguments, **keywords)
        return original(*arguments, **keywords)

    surround(module, dotted, checked)


@contextlib.contextmanager
def unwrapped() -> Iterator[None]:
    """Puts the original functions back for a while.

    Pickle refuses a function that its module no longer holds, such as an `open` that was stored before.
    """
    wrappings = list(_wrappings)
    for wrapping in reversed(wrappings):
        setattr(wrapping.owner, wrapping.name, wrapping.original)
    try:
        yield
    finally:
        for wrapping in wrappings:
            setattr(wrapping.owner, wrapping.name, wrapping.wrapper)
