"""Exceptions that a library call is known to raise, on their way to the code that catches them."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dllint.flow.core.guards import Guard
from dllint.flow.core.knowledge import Behaviour, Knowledge
from dllint.flow.core.machine import Catcher, Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import Arguments, External, Object, Value

# On a context manager: the names of the exceptions that end at it.
SUPPRESSES = Slot[tuple[str, ...]]()


def throw(m: Machine, guard: Guard, error: type[Exception]) -> None:
    """Where the guard holds, the current call raises.

    If nothing in sight catches it the run goes on, since a caller that is out of sight may.
    """
    for catcher in reversed(m.catchers):
        if any(getattr(builtins, name, None) in error.__mro__ for name in catcher.names):
            catcher.caught |= m.guard & guard
            m.guard &= ~guard
            return


def is_expected(m: Machine, error: type[Exception]) -> bool:
    """Whether running code catches the error by its own name, and so has a plan for it."""
    return any(error.__name__ in catcher.names for catcher in m.catchers)


@contextmanager
def catching(m: Machine, clauses: Sequence[tuple[str, ...]]) -> Iterator[list[Catcher]]:
    """Runs a block under some `except` clauses. The first that fits gets the exception."""
    outer, own = m.catchers, [Catcher(names) for names in clauses]
    m.catchers = (*outer, *reversed(own))
    try:
        yield own
    finally:
        m.catchers = outer


def _suppress(m: Machine, name: str, arguments: Arguments) -> Value | None:
    made = m.new(Object(), Behaviour(), arguments.node)
    classes = (given.name for given in arguments.positional if isinstance(given, External))
    made.memo[SUPPRESSES] = tuple(cls.removeprefix("builtins.") for cls in classes)
    return made


def register(knowledge: Knowledge) -> None:
    knowledge.function(_suppress, "contextlib.suppress")
