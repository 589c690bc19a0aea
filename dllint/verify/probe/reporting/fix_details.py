"""What a fix needs to know of an object that cannot reach a worker, and that only the live object shows."""

from __future__ import annotations

import contextlib
import dis
import inspect
import io
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

from .. import sites
from ..failures import instruction_span
from ..graph import ObjectPath, blame_among, definition_of, sent_by_name
from ..plan import ProbePlan, is_users, real_path


def place_of(path: ObjectPath) -> dict[str, Any]:
    """Describes the culprit's own definition, or that of the nearest class of the user's that stores it."""
    return _definition(path.end) if definition_of(path.end) else next(_holders(path), {})


def of_object(plan: ProbePlan, loader: Any, path: ObjectPath) -> dict[str, Any]:
    value = path.end
    details = {"argument": path.steps[0], "path": "".join(path.steps), "holders": list(_holders(path))}
    if definition_of(value):
        return {
            **details,
            **_of_program(loader),
            **_captures(plan, path),
            "is_importable": _is_importable(value),
        }
    kind = "builtins.open" if isinstance(value, io.IOBase) and _package(value) == "_io" else _type_name(value)
    return {**details, **_of_program(loader), "type": kind, "is_read_only": _is_read_only(value)}


def of_script(plan: ProbePlan, loader: Any) -> dict[str, Any]:
    """Returns what the fix for a missing main guard needs."""
    files = _users_modules()
    sent = [(files[module], name) for module, name in sent_by_name(plan, loader) if module in files]
    return {**_of_program(loader), "sent": sorted(sent)}


def _of_program(loader: Any) -> dict[str, Any]:
    started = None if sites.is_idle(loader) else sites.current_site()
    return {"files": sorted(set(_users_modules().values())), "started": started and started[:2]}


def _users_modules() -> dict[str, str]:
    """Returns the file of each imported module of the user's, by the module's name."""
    modules = {name: module for name, module in list(sys.modules.items()) if type(module) is types.ModuleType}
    files = {name: vars(module).get("__file__") for name, module in modules.items()}
    return {
        name: os.path.abspath(file) for name, file in files.items() if type(file) is str and is_users(file)
    }


def _definition(value: Any) -> dict[str, Any]:
    """`inside` is a line of a class, or a span of a function's body. It tells namesakes apart."""
    if issubclass(type(value), type):
        lines = [method.__code__.co_firstlineno for method in _methods(value)]
        return {"at": definition_of(value), "name": value.__qualname__, "inside": lines[:1]}
    # `functools.wraps` changes the function's name, and not its code's.
    code = getattr(value, "__func__", value).__code__
    spans = (instruction_span(code, step.offset) for step in dis.get_instructions(code))
    inside = next((span for span in spans if span and span[3]), ())
    return {"at": definition_of(value), "name": code.co_name, "inside": inside, "is_function": True}


def _holders(path: ObjectPath) -> Iterator[dict[str, Any]]:
    """Describes the user's classes that store the path's object, innermost first."""
    for step, owner in reversed(list(zip(path.steps[1:], path.objects))):
        classes = [cls for cls in type(owner).__mro__ if definition_of(cls)] if step.startswith(".") else []
        if classes:
            cls = next((cls for cls in classes if _stores(cls, step[1:])), classes[0])
            yield {**_definition(cls), "attribute": step[1:]}


def _methods(cls: type) -> list[Any]:
    methods = [inspect.unwrap(item) for item in vars(cls).values() if type(item) is types.FunctionType]
    return [method for method in methods if type(method) is types.FunctionType]


def _stores(cls: type, attribute: str) -> bool:
    steps = (step for method in _methods(cls) for step in dis.get_instructions(method))
    return any(step.opname == "STORE_ATTR" and step.argval == attribute for step in steps)


def _package(value: Any) -> str:
    return str(type(value).__module__).partition(".")[0]


def _type_name(value: Any) -> str:
    return f"{_package(value)}.{type(value).__qualname__}"


def _is_read_only(handle: Any) -> bool:
    """Whether it only reads, and from a file that has a name."""
    if definition_of(type(handle)):
        return False
    with contextlib.suppress(Exception):
        reads = not handle.writable() if isinstance(handle, io.IOBase) else handle.mode == "r"
        name = getattr(handle, "filename", None) or handle.name
        return bool(reads) and os.path.isfile(os.fspath(name))
    return False


def _is_importable(definition: Any) -> bool:
    """Whether a worker that imports its module's name gets the file that defines it."""
    namespace = getattr(definition, "__globals__", None)
    name = str(namespace.get("__name__") if namespace else definition.__module__)
    module, place = sys.modules.get(name), definition_of(definition)
    if module is None or place is None or (namespace and namespace is not vars(module)):
        return False
    if name == "__main__":
        file = vars(module).get("__file__")
        # multiprocessing does not import a package's `__main__.py` again.
        if str(getattr(module.__spec__, "name", "")).rpartition(".")[2] == "__main__":
            return False
    else:
        file = getattr(_spec_of(name), "origin", None)
    return file is not None and real_path(file) == real_path(place[0])


def _spec_of(name: str) -> Any:
    """Finds a module as a new process would, whatever the program has put in `sys.modules`."""
    package = name.rpartition(".")[0]
    parent = _spec_of(package) if package else None
    path = parent and parent.submodule_search_locations
    if package and not path:
        return None
    with contextlib.suppress(Exception):
        return next(filter(None, (finder.find_spec(name, path) for finder in sys.meta_path)), None)
    return None


def _captures(plan: ProbePlan, path: ObjectPath) -> dict[str, list[str]]:
    """Names the variables that do not pickle: `local` ones hold nested definitions, and `stuck` ones not."""
    local, stuck = set(), set()
    functions = [path.end] if type(path.end) is types.FunctionType else []
    # What is on the way to the workers anyway has findings of its own.
    travelling = set(map(id, path.objects))
    for function in functions:
        for name, value in _variables(function):
            faults = [] if id(value) in travelling else blame_among(plan, {name: value})
            for fault in (fault for fault in faults if travelling.isdisjoint(map(id, fault.objects))):
                if not definition_of(fault.end) or "<" not in fault.end.__qualname__:
                    stuck.add(name)
                    continue
                local.add(name)
                if type(fault.end) is types.FunctionType and fault.end not in functions:
                    functions.append(fault.end)
    return {"local": sorted(local), "stuck": sorted(stuck)}


def _variables(function: Any) -> Iterator[tuple[str, Any]]:
    """Yields what a fix may bind: captured variables, their attributes, defaults and globals."""
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            yield name, cell.cell_contents
            attributes = getattr(cell.cell_contents, "__dict__", {}) if name == "self" else {}
            yield from ((f"self.{key}", attributes[key]) for key in code.co_names if key in attributes)
    yield from zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()))
    yield from (function.__kwdefaults__ or {}).items()
    yield from ((name, function.__globals__[name]) for name in code.co_names if name in function.__globals__)
