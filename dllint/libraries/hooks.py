"""Lets one library's model watch the calls that another models."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable

from dllint.flow.core.knowledge import Behaviour, Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Arguments, Value


def before_call(knowledge: Knowledge, name: str, hook: Callable[[Machine, str, Arguments], None]) -> None:
    """Runs `hook` on each call of `name`, ahead of any handler that is registered for it so far."""
    known = knowledge.callables.get(name)

    def handler(m: Machine, name: str, arguments: Arguments) -> Value | None:
        hook(m, name, arguments)
        return None if known is None or isinstance(known, Behaviour) else known(m, name, arguments)

    if name in knowledge.callables.entries and inspect.isfunction(known):
        # The tests find a library's names by the module of their handlers.
        functools.update_wrapper(handler, known)
    knowledge.callables.add(handler, [name])
