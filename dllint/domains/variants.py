"""Other configs than the usual one that a root may be run with. Each changes one choice, never several."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.syntax.tree import Node

MAX_VARIANTS = 12


@dataclass(frozen=True)
class Variant:
    # The call that reads the config.
    node: Node
    # A Hydra override, or a file's path.
    choice: str
    # The config, as a message names it.
    label: str
    # The program has no config of its own there, so the usual run knew little.
    fills_a_blank: bool
    # The settings say that the program is run with this config, so what it shows is no guess.
    is_named: bool = False


@dataclass(frozen=True)
class ConfigRead:
    """A fact: the program reads this config file."""

    path: str
    node: Node


# Slots of the world.
VARIANT = Slot[Variant]()
_OFFERS = Slot[list[Callable[[], Iterable[Variant]]]]()


def chosen_at(m: Machine, node: Node) -> str | None:
    variant = m.world.memo.get(VARIANT)
    return variant.choice if variant is not None and variant.node is node else None


def offer(m: Machine, variants: Callable[[], Iterable[Variant]]) -> None:
    """Offers variants, which are worked out when the root has ended, since they depend on what it read."""
    if VARIANT not in m.world.memo and m.process is None:
        m.world.memo.setdefault(_OFFERS, []).append(variants)


def offered(m: Machine) -> list[Variant]:
    every = dict.fromkeys(variant for variants in m.world.memo.get(_OFFERS, ()) for variant in variants())
    if named := [variant for variant in every if variant.is_named]:
        return named
    guesses = list(every)
    if len(guesses) > MAX_VARIANTS:
        first = guesses[MAX_VARIANTS]
        leave_untried(m, f"{first.label} is past the limit of {MAX_VARIANTS} other configs", first.node)
    return guesses[:MAX_VARIANTS]


def leave_untried(m: Machine, what: str, node: Node) -> None:
    m.stop_looking(f"{what}; name those that you use in `config-files`", node)
