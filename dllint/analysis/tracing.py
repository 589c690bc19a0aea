"""Records what one root knew at the calls on one line."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dllint.analysis.descriptions import about_loader, describe, held_by
from dllint.domains.data import datasets
from dllint.domains.loaders import LOADER
from dllint.domains.models import Model
from dllint.flow.calls import reachable_nearby
from dllint.flow.core.guards import Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Arguments, Class, Function, Gap, Method, Object, Symbol, Value
from dllint.syntax.tree import Node, spelling


@dataclass
class TracedCall:
    """One call, on one occasion."""

    node: Node
    known: list[str] = field(default_factory=list)
    # Each gap, with the name of what it is about if that has one.
    gaps: dict[Gap, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Withheld:
    """Why a rule that might be expected at a call does not report it."""

    node: Node
    code: str
    reason: str


def note_withheld(m: Machine, node: Node, code: str, reason: str) -> None:
    if m.tracer is not None:
        m.facts.append(Withheld(node, code, reason))


class CallTracer:
    def __init__(self, is_wanted: Callable[[Node], bool]) -> None:
        self._is_wanted = is_wanted
        self._seen: list[tuple[Machine, Guard, Value, TracedCall]] = []

    def __call__(self, m: Machine, callee: Value, arguments: Arguments, result: Value) -> None:
        classes = [found.origin for found in m.possible_values(callee) if isinstance(found, Class)]
        if not any(node and self._is_wanted(node) for node in (arguments.node, *classes)):
            return
        traced = TracedCall(arguments.node)
        with _free_of_charge(m):
            for name, value in _named(m, callee, arguments, result):
                _note(m, traced, name, value)
        self._seen.append((m, m.guard, result, traced))

    def finish(self) -> Iterator[TracedCall]:
        """Adds what only the end of the root shows, such as a loader's role."""
        seen, self._seen = self._seen, []
        for m, guard, result, traced in seen:
            m.guard = guard
            for made in m.possible_values(result):
                if not isinstance(made, Object) or made.origin is not traced.node:
                    continue
                if loader := made.state.get(LOADER):
                    traced.known += about_loader(m, loader)
                    traced.gaps |= loader.gaps
                elif datasets.is_dataset(made):
                    for name, value in held_by(made).items():
                        _note(m, traced, f"its `{name}`", value)
            for gap in m.gaps:
                if gap.node is traced.node:
                    traced.gaps.setdefault(gap, "")
            yield traced


def _named(m: Machine, callee: Value, arguments: Arguments, result: Value) -> Iterator[tuple[str, Value]]:
    for alternative in m.possible_values(callee):
        if isinstance(alternative, Method):
            yield "what it is called on", alternative.receiver
        elif (
            isinstance(alternative, Symbol)
            and alternative.parent
            and not isinstance(alternative.behaviour, Model)
        ):
            yield "what it is called on", alternative.parent[0]
        elif isinstance(alternative, Object) and not isinstance(alternative, Function | Class):
            yield "what is called", callee
    for position, value in enumerate(arguments.positional):
        written = spelling(arguments.nodes.get(position))
        yield f"argument {position + 1}" if written.startswith("...") else f"`{written}`", value
    for name, value in arguments.keywords.items():
        yield f"`{name}`", value
    if arguments.result_is_used:
        yield "the result", result


def _note(m: Machine, traced: TracedCall, name: str, value: Value) -> None:
    if name != f"`{(described := describe(m, value))}`":
        traced.known.append(f"{name} is {described}")
    for found in reachable_nearby(m, [value], 1):
        if found.gap is not None:
            traced.gaps.setdefault(found.gap, "")


@contextmanager
def _free_of_charge(m: Machine) -> Iterator[None]:
    """Looking must not use up the steps of the run that is looked at."""
    saved = m.budget.left, m.budget.operations_left
    m.budget.lift()
    try:
        yield
    finally:
        m.budget.left, m.budget.operations_left = saved
