"""Small tools that the parts of the probe share."""

from __future__ import annotations

import contextlib
import hashlib
import random
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any


def fingerprint(value: Any) -> str:
    """Returns a digest that is equal for equal samples, in any process."""
    return hashlib.sha256(repr(_plain(value)).encode("utf-8", "replace")).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, sys.modules["torch"].Tensor):
        value = value.detach().cpu()
        return tuple(value.shape), _plain((value.to_dense() if value.is_sparse else value).flatten().tolist())
    if isinstance(value, Mapping):
        return [(key, _plain(item)) for key, item in value.items()]
    if isinstance(value, (list, tuple)):
        if all(type(item) in (int, float) for item in value):
            return hash(tuple(item if item == item else -1.5 for item in value)), list(value[:64])
        return [_plain(item) for item in value]
    if hasattr(value, "tobytes"):
        return hashlib.sha256(value.tobytes()).hexdigest()
    return _plain(vars(value)) if getattr(value, "__dict__", None) else value


def weakly(value: Any) -> Callable[[], Any]:
    """Refers to a value weakly if it can. A plain list or dict holds nothing that is opened lazily."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value


def seed_all(seed: int) -> None:
    random.seed(seed)
    sys.modules["torch"].default_generator.manual_seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed)


@contextlib.contextmanager
def random_state_kept() -> Iterator[None]:
    torch, numpy = sys.modules["torch"], sys.modules.get("numpy")
    states = random.getstate(), torch.get_rng_state(), numpy and numpy.random.get_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        torch.set_rng_state(states[1])
        if numpy:
            numpy.random.set_state(states[2])


@contextlib.contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    missing = object()
    before = vars(owner).get(name, missing)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if before is missing:
            delattr(owner, name)
        else:
            setattr(owner, name, before)


@contextlib.contextmanager
def call_replaced(step: Any, call: Callable[..., Any]) -> Iterator[None]:
    """Makes `step(...)` run `call(original, ...)`, for this one object."""
    cls = type(step)
    original = cls.__call__

    def replacement(self: Any, *arguments: Any, **keywords: Any) -> Any:
        bound = original.__get__(self)
        return call(bound, *arguments, **keywords) if self is step else bound(*arguments, **keywords)

    with patched(cls, "__call__", replacement):
        yield


def skip_step(original: Any, *arguments: Any, **keywords: Any) -> Any:
    """Hands back a step's input, as a replacement for `call_replaced`."""
    if not arguments:
        return keywords
    return arguments[0] if len(arguments) == 1 else arguments
