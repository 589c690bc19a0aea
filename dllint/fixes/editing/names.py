"""Alternatives to a name that is taken."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count


def variants(name: str) -> Iterator[str]:
    """Yields the name itself, and then the name with the numbers from 2 on."""
    yield name
    for number in count(2):
        yield f"{name}_{number}" if name.islower() else f"{name}{number}"
