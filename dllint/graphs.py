"""The search that most analyses are built on."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item", bound=Hashable)


def closure(starts: Iterable[_Item], step: Callable[[_Item], Iterable[_Item]]) -> list[_Item]:
    """Returns the starts and all that any number of steps lead to, each once and the nearest first."""
    items = list(dict.fromkeys(starts))
    seen = set(items)
    for item in items:
        fresh = [found for found in dict.fromkeys(step(item)) if found not in seen]
        items += fresh
        seen.update(fresh)
    return items
