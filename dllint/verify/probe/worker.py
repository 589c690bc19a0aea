"""The part of a trial that runs in its worker."""

from __future__ import annotations

import ast
import faulthandler
import importlib.util
import io
import json
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from typing import Any

from .plan import GUARDS_VARIABLE, real_path

LOG_SUFFIX, ARRIVAL_SUFFIX = ".log", ".arrived"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


def _own_file(folder: str, suffix: str) -> str:
    return os.path.join(folder, f"{os.getpid()}{suffix}")


def capture_stderr(folder: str) -> None:
    log = os.open(_own_file(folder, LOG_SUFFIX), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 2)
    os.close(log)
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    # Enabled afresh, as torch puts in handlers of its own that print no stack.
    faulthandler.disable()
    faulthandler.enable(2, all_threads=False)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class Arrival:
    """Stands round the user's `worker_init_fn`. By the time it is called, all else has been loaded."""

    def __init__(
        self, folder: str, own: Callable[[int], object] | None, extra: Callable[[], object] | None, idle: bool
    ) -> None:
        self.folder, self.own, self.extra, self.idle = folder, own, extra, idle

    def __call__(self, worker_id: int) -> None:
        capture_stderr(self.folder)
        with open(_own_file(self.folder, ARRIVAL_SUFFIX), "w"):
            pass
        if self.own is not None and not self.idle:
            self.own(worker_id)
        if self.extra is not None:
            self.extra()


class Removed:
    """Takes the place of a cause in a control. It accepts whatever unpickling does to it."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Removed:
        return object.__new__(cls)

    def __call__(self, *arguments: Any, **keywords: Any) -> Removed:
        return self

    def __getattr__(self, name: str) -> Removed:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __setstate__(self, state: Any) -> None:
        pass

    def __setitem__(self, key: Any, value: Any) -> None:
        pass


def removed_class() -> type:
    return Removed


def apply_guards() -> None:
    """Imports the named files as if a main guard began at the named lines."""
    guards = {real_path(file): line for file, line in json.loads(os.environ.get(GUARDS_VARIABLE, "[]"))}
    if not guards:
        return
    open_code, get_code = io.open_code, SourceFileLoader.get_code

    def guarded(path: str) -> str:
        with open(path, "rb") as stream:
            tree = ast.parse(importlib.util.decode_source(stream.read()))
        line = guards[real_path(path)]
        tree.body = [
            node for node in tree.body if (node.end_lineno or 0) < line or isinstance(node, _DEFINITIONS)
        ]
        return ast.unparse(tree)

    def open_script(path: str) -> Any:
        return io.BytesIO(guarded(path).encode()) if real_path(path) in guards else open_code(path)

    def module_code(self: SourceFileLoader, name: str) -> Any:
        if real_path(self.path) in guards:
            return compile(guarded(self.path), self.path, "exec", dont_inherit=True)
        return get_code(self, name)

    io.open_code = open_script
    SourceFileLoader.get_code = module_code  # type: ignore[method-assign,assignment]
