"""Whether a step treats one image differently from call to call. Only literal arguments can prove that."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from dllint.domains.facts import Use, WorkerRun
from dllint.domains.images import pairing
from dllint.flow import containers
from dllint.flow.core.guards import Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import MISSING, Object, Symbol, Value, constant
from dllint.syntax.tree import Call, Node, last_word

# A seed was set in a worker, whose draws may then be the same for a sample each time.
IS_SEEDED = Slot[bool]()
# On a generator: it takes its seed from the system, so no two that are made alike draw alike.
IS_UNSEEDED = Slot[bool]()
# An argument that is no literal. An option counts as such: a strength or a probability may well be set to 0
# for evaluation.
NO_LITERAL = object()

_MAX_WAYS = 8
_ONE_NUMBER = ("uniform", "randint", "randrange")


@dataclass(frozen=True)
class StepArguments:
    """A step's arguments, none of which is a choice."""

    m: Machine
    values: dict[str, Value]
    # False where other arguments may have been passed.
    is_whole: bool

    def literal(self, name: str, default: object = None) -> Any:
        value = self.values.get(name, MISSING)
        if value is MISSING:
            return default if self.is_whole else NO_LITERAL
        items = containers.exact_items(self.m, value)
        if items is None:
            return constant(value, NO_LITERAL)
        listed = tuple(constant(item, NO_LITERAL) for item in items)
        return NO_LITERAL if NO_LITERAL in listed else listed


Test = Callable[[StepArguments], bool]


def ways(m: Machine, step: Object) -> Iterator[tuple[Guard, StepArguments]]:
    """The sets of arguments that a step may have been made with."""
    found: list[tuple[Guard, dict[str, Value]]] = [(m.guard, {})]
    for name, value in step.attributes.items():
        found = [
            (both, {**values, name: alternative})
            for guard, values in found
            for both, alternative in m.alternatives(value, guard)
        ][:_MAX_WAYS]
    return ((guard, StepArguments(m, values, not step.partly_known)) for guard, values in found)


def always(given: StepArguments) -> bool:
    return True


def is_range(value: object) -> bool:
    return isinstance(value, tuple) and any(
        low != high for low, high in zip(value[::2], value[1::2], strict=False)
    )


def is_positive(value: object) -> bool:
    return isinstance(value, int | float) and value > 0


def ranges(**defaults: object) -> Test:
    """A test for a step that draws from each of these arguments, where one number is a fixed value."""
    return lambda given: any(is_range(given.literal(name, default)) for name, default in defaults.items())


def limits(**defaults: object) -> Test:
    """A test for a step that draws from each of these arguments, where a number `n` means `(-n, n)`."""
    return lambda given: (
        ranges(**defaults)(given)
        or any(is_positive(given.literal(name, default)) for name, default in defaults.items())
    )


def strengths(**defaults: object) -> Test:
    """A test for a step whose draws these arguments bound, with one number for all axes or one for each."""

    def test(given: StepArguments) -> bool:
        found = [given.literal(name, default) for name, default in defaults.items()]
        return any(
            is_positive(n) for value in found for n in (value if isinstance(value, tuple) else [value])
        )

    return test


def either(*tests: Test) -> Test:
    return lambda given: any(test(given) for test in tests)


def _is_drawn(m: Machine, value: object) -> bool:
    """Whether the value comes straight from a global generator, for this sample."""
    if not isinstance(value, Object) or value.process is not m.process or not isinstance(value.origin, Call):
        return False
    module, _, name = (m.index.library_name(value.origin.function) or "").rpartition(".")
    return module in ("random", "numpy.random") and name.islower() and name != "default_rng"


def note_augmentation(m: Machine, label: str, node: Node) -> None:
    if isinstance(m.process, WorkerRun) and IS_SEEDED not in m.world.state:
        holder = m.process.running[0] if m.process.running else m.unknown(None)
        m.process.augmentations.append(Use(holder, node, m.guard, label, m.stack[m.process.depth :]))


def note_drawn_amount(m: Machine, amount: Value, node: Node) -> None:
    """Notes that one random number is added to a whole image, or scales it.

    An array of noise may be the task.
    """
    if isinstance(amount, Symbol) and _is_drawn(m, amount) and last_word(amount.origin) in _ONE_NUMBER:
        assert isinstance(amount.origin, Call)
        if len(amount.origin.arguments) <= 2:
            note_augmentation(m, "change of brightness", node)


def note_by_hand(m: Machine, label: str, node: Node, amounts: Iterable[Value] = ()) -> bool:
    """Whether a fixed operation, such as a flip, augments: a draw decides on it or gives its amount."""
    if m.process is None:
        return False
    parts = [part for amount in amounts for part in containers.exact_items(m, amount) or [amount]]
    draws = frozenset(
        found for found in (*parts, *(atom.subject for atom in m.guard.atoms())) if _is_drawn(m, found)
    )
    if draws:
        note_augmentation(m, label, node)
        if not label.startswith("adjust_"):
            pairing.note_by_hand(m, label, node, draws)
    return bool(draws)
