"""Walks the objects that a loader holds, and names the way to each."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import itertools
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing import context, reduction
from typing import Any

from .isolation import copies, sending
from .plan import ProbePlan, SourceRange, is_installed, is_users

SLOTS = ("dataset", "collate_fn", "worker_init_fn")
_ATOMS = (type(None), bool, int, float, complex, str, bytes)
_SEQUENCES = (list, tuple, set, frozenset, collections.deque)
_MAX_DEPTH = 60
_MAX_REACHED = 50_000
_MAX_ITEMS = 200
_MAX_IN_COMPOSITION = 2_000


@dataclass(frozen=True, eq=False)
class ObjectPath:
    """Steps from a loader, such as `dataset` `.parts` `[0]`, and the object after each."""

    steps: tuple[str, ...]
    objects: tuple[Any, ...]

    @property
    def end(self) -> Any:
        return self.objects[-1]

    def then(self, step: str, value: Any) -> ObjectPath:
        return ObjectPath((*self.steps, step), (*self.objects, value))

    def trimmed(self) -> ObjectPath:
        """Cuts the path off at a library's object, since nobody can edit a zip file's `fp`."""
        if not definition_of(self.end):
            for count, (value, step) in enumerate(zip(self.objects, self.steps[1:]), 1):
                if not _is_transparent(value, step):
                    return ObjectPath(self.steps[:count], self.objects[:count])
        return self

    def __str__(self) -> str:
        """A variable that a function has captured starts the path anew, under its own name."""
        text = ""
        for step in self.trimmed().steps:
            text = step[2:-1] if step.startswith(".<") else text + step
        return text


def _is_transparent(value: Any, step: str) -> bool:
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None)
    if file and is_installed(file) and step[:1] == "." and step[1:2] != "_":
        return True
    package = str(type(value).__module__).partition(".")[0]
    holders = (dict, functools.partial, types.MethodType, types.SimpleNamespace, *_SEQUENCES)
    return (
        issubclass(type(value), holders)
        or package in ("torch", "torchvision", "argparse")
        or definition_of(type(value)) is not None
    )


def definition_of(value: Any) -> tuple[str, int] | None:
    """Returns the file and line of a function or class of the user's. A class has the line 0."""
    if type(value) is types.MethodType:
        value = value.__func__
    if type(value) is types.FunctionType:
        file, line = value.__code__.co_filename, value.__code__.co_firstlineno
    elif issubclass(type(value), type):
        methods = (item for item in vars(value).values() if type(item) is types.FunctionType)
        files = [method.__code__.co_filename for method in methods]
        module_file = getattr(sys.modules.get(value.__module__), "__file__", None)
        file, line = next(filter(is_users, files), module_file or "<none>"), 0
    else:
        return None
    return (file, line) if is_users(file) else None


def defined_at(value: Any, place: SourceRange) -> bool:
    return any(_is_defined_at(layer, place) for layer in _layers(value))


def _layers(value: Any) -> Iterator[Any]:
    """Yields a decorator's result, such as `lru_cache`'s, and each function inside it."""
    for _ in range(_MAX_DEPTH):
        yield value
        value = inspect.getattr_static(
            value.__func__ if type(value) is types.MethodType else value, "__wrapped__", None
        )
        if value is None:
            return


def _is_defined_at(value: Any, place: SourceRange) -> bool:
    found = definition_of(value)
    if found is None:
        return False
    if issubclass(type(value), type):
        return place.kind == "ClassDef" and value.__name__ == place.name and place.in_file(found[0])
    function = getattr(value, "__func__", value)
    if place.kind == "Lambda":
        return function.__code__.co_name == "<lambda>" and found[1] == place.line and place.in_file(found[0])
    return bool(function.__code__.co_name == place.name) and place.statement_holds(*found)


def class_at(value: Any, places: list[SourceRange]) -> type | None:
    """Returns the class of `value`, or the base of it, that is defined at one of the places."""
    return next((cls for cls in type(value).__mro__ for place in places if _is_defined_at(cls, place)), None)


def loaded_classes() -> Iterator[type]:
    seen, pending = {id(object)}, [object]
    while pending:
        for cls in type.__subclasses__(pending.pop()):
            if id(cls) not in seen:
                seen.add(id(cls))
                pending.append(cls)
                yield cls


def reachable(root: Any, name: str = "dataset") -> Iterator[ObjectPath]:
    """Yields what a forked worker inherits: attributes whatever `__getstate__` says, and closures."""
    seen = {id(root)}
    pending = collections.deque([ObjectPath((name,), (root,))])
    while pending and len(seen) < _MAX_REACHED:
        path = pending.popleft()
        yield path
        for step, value in itertools.chain(
            itertools.islice(_items(path.end), _MAX_ITEMS), _attributes(path.end)
        ):
            if type(value) not in _ATOMS and id(value) not in seen:
                seen.add(id(value))
                pending.append(path.then(step, value))


def composition(loader: Any) -> frozenset[int]:
    """Returns a key that is equal for loaders of the same classes and functions, as in two epochs."""
    paths = (itertools.islice(reachable(getattr(loader, slot)), _MAX_IN_COMPOSITION) for slot in SLOTS)
    ends = (path.end for path in itertools.chain.from_iterable(paths))
    functions = (end.__func__ if type(end) is types.MethodType else end for end in ends)
    return frozenset(
        hash(end.__code__) if type(end) is types.FunctionType else id(type(end)) for end in functions
    )


def holds(root: Any, value: Any) -> bool:
    return any(path.end is value for path in reachable(root))


def _items(value: Any) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    if issubclass(kind, dict):
        for key, item in list(dict.items(value)):
            yield (f"[{key!r}]" if type(key) in _ATOMS else "[key]"), item
            if type(key) not in _ATOMS:
                yield ".keys()", key
        if issubclass(kind, collections.defaultdict):
            yield ".default_factory", value.default_factory
    elif issubclass(kind, _SEQUENCES):
        base: Any = next(base for base in _SEQUENCES if issubclass(kind, base))
        yield from ((f"[{index}]", item) for index, item in enumerate(base.__iter__(value)))
    elif kind is types.MethodType:
        yield ".__self__", value.__self__
    elif issubclass(kind, functools.partial):
        yield from ((".func", value.func), (".args", value.args), (".keywords", value.keywords))


def _attributes(value: Any) -> Iterator[tuple[str, Any]]:
    if type(value) is types.FunctionType:
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or ()):
            with contextlib.suppress(ValueError):
                yield f".<{name}>", cell.cell_contents
    elif not issubclass(type(value), (type, types.ModuleType)):
        with contextlib.suppress(AttributeError, TypeError):
            yield from (
                (f".{name}", item) for name, item in object.__getattribute__(value, "__dict__").items()
            )


class _PretendedStart:
    """Lets locks and queues pickle as they do while a process starts."""

    @staticmethod
    def duplicate_for_child(descriptor: int) -> int:
        return descriptor

    DupFd = int


class _Discard:
    def write(self, data: Any) -> None:
        pass


class _DryPickler(reduction.ForkingPickler):
    """Pickles as for a worker, without moving tensors to shared memory."""

    def __init__(self, rejects: Callable[[Any], bool]) -> None:
        super().__init__(_Discard())
        self.rejects = rejects

    def reducer_override(self, value: Any) -> Any:
        if self.rejects(value):
            raise pickle.PicklingError("looked for")
        torch = sys.modules["torch"]
        if issubclass(type(value), torch.Tensor) and (value.is_leaf or not value.requires_grad):
            return tuple, ()
        if sending.has_stand_in(value):
            return tuple, ()
        return NotImplemented


def blame(
    plan: ProbePlan, loader: Any, rejects: Callable[[Any], bool] = lambda value: False
) -> list[ObjectPath]:
    """Finds the innermost objects that would be sent to a worker and do not pickle, or that are rejected."""
    return blame_among(plan, {slot: getattr(loader, slot) for slot in SLOTS}, rejects)


def blame_among(
    plan: ProbePlan, values: dict[str, Any], rejects: Callable[[Any], bool] = lambda value: False
) -> list[ObjectPath]:
    found: list[ObjectPath] = []
    # Holds each object, so that its id is not used again.
    seen: dict[int, Any] = {}

    def fails(value: Any) -> bool:
        if type(value) in _ATOMS:
            return False
        try:
            _DryPickler(rejects).dump(value)
        except Exception:
            return True
        return False

    def descend(path: ObjectPath) -> None:
        seen[id(path.end)] = path.end
        inner = []
        if not rejects(path.end) and len(path.steps) < _MAX_DEPTH:
            inner = [(step, value) for step, value in _pickled_parts(path.end) if fails(value)]
        if not inner:
            found.append(path)
        for step, value in inner:
            if id(value) not in seen:
                descend(path.then(step, value))

    context.set_spawning_popen(_PretendedStart())  # type: ignore[arg-type]
    try:
        with sending.pickling(copies.is_disposable(plan)):
            for name, value in values.items():
                if id(value) not in seen and fails(value):
                    descend(ObjectPath((name,), (value,)))
    finally:
        context.set_spawning_popen(None)
    return found


def sent_by_name(plan: ProbePlan, loader: Any) -> set[tuple[str, str]]:
    """Returns the globals that a worker must find to load what it is sent, each with its module's name."""
    names = set()

    def note(value: Any) -> bool:
        if issubclass(type(value), type) or callable(value):
            name = str(getattr(value, "__qualname__", "")).partition(".")[0]
            names.add((str(getattr(value, "__module__", "")), name))
        return False

    blame(plan, loader, note)
    return names


def _pickled_parts(value: Any) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    if issubclass(kind, (type, types.FunctionType, types.ModuleType)):
        return
    if kind in (dict, collections.defaultdict, types.MethodType, functools.partial, *_SEQUENCES):
        yield from _items(value)
        return
    reducer = _DryPickler(bool).dispatch_table.get(kind)
    try:
        recipe = reducer(value) if reducer else value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    except Exception:
        return
    if not isinstance(recipe, tuple):
        return
    padded: list[Any] = [*recipe, None, None, None]
    builder, arguments, state, sequence, mapping = padded[:5]
    yield from (("", part) for part in (builder, *arguments))
    # A class with slots has two dicts of state.
    states = state if type(state) is tuple else (state,)
    for part in states:
        if type(part) is dict:
            yield from ((f".{name}", item) for name, item in part.items())
        else:
            yield "", part
    yield from _items(list(sequence or ()))
    yield from _items(dict(mapping or ()))
