"""Typed keys for what is known of an object besides its attributes. The module that makes a slot owns it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Generic, TypeVar, overload

T = TypeVar("T")
Default = TypeVar("Default")


class Slot(Generic[T]):
    """A slot `is_distinctive` if an unknown that has it may not be merged with other unknowns.

    A distinctive slot `is_minor` if it tells only of plain data, and is given up when a choice is widened.
    """

    def __init__(self, *, is_distinctive: bool = False, is_minor: bool = False) -> None:
        self.is_distinctive = is_distinctive
        self.is_minor = is_minor


if TYPE_CHECKING:

    class Slots:
        """A plain dict at run time, as slots are read at every step."""

        def __init__(self, other: Slots = ..., /) -> None: ...
        def __getitem__(self, slot: Slot[T]) -> T: ...
        def __setitem__(self, slot: Slot[T], value: T) -> None: ...
        def __contains__(self, slot: Slot[T]) -> bool: ...
        def __iter__(self) -> Iterator[Slot[object]]: ...
        def setdefault(self, slot: Slot[T], value: T) -> T: ...
        def pop(self, slot: Slot[T], default: None) -> T | None: ...
        @overload
        def get(self, slot: Slot[T]) -> T | None: ...
        @overload
        def get(self, slot: Slot[T], default: Default) -> T | Default: ...
        def get(self, slot: Slot[T], default: object = None) -> object: ...

else:
    Slots = dict
