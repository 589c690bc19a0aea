"""How well a fact is known: seen, assumed or approximate. The engine decides what each may report."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.flow.core.guards import Guard


@dataclass(eq=False)
class Precedent:
    """Something that a run may come to see, before or after the fact that rests on it."""

    is_seen: bool = False


@dataclass(frozen=True)
class Evidence:
    # Clauses, such as "`device` is an accelerator".
    assumptions: tuple[str, ...] = ()
    # An assumption that is plausible only with one of these is approximate until the run has seen it.
    precedents: tuple[Precedent, ...] = ()
    # The fact rests on a dropped condition, a widened value or a spent budget.
    is_lost: bool = False

    def __and__(self, other: Evidence) -> Evidence:
        """The evidence for what rests on both."""
        if other is SEEN or other is self:
            return self
        if self is SEEN:
            return other
        return Evidence(
            tuple(dict.fromkeys(self.assumptions + other.assumptions)),
            tuple(dict.fromkeys(self.precedents + other.precedents)),
            self.is_lost or other.is_lost,
        )

    @property
    def is_seen(self) -> bool:
        return not self.assumptions and not self.is_lost

    @property
    def is_approximate(self) -> bool:
        return self.is_lost or not all(precedent.is_seen for precedent in self.precedents)


SEEN = Evidence()
APPROXIMATE = Evidence(is_lost=True)


def assumed(clause: str, *precedents: Precedent) -> Evidence:
    return Evidence((clause,), precedents)


def of_conditions(*guards: Guard) -> Evidence:
    return SEEN if all(map(_is_exact_by_default, guards)) else APPROXIMATE


def _is_exact_by_default(guard: Guard) -> bool:
    """What was dropped under another option takes nothing from the usual run."""
    if guard.is_exact:
        return True
    usual = guard.assuming(lambda atom: atom.default)
    return usual.possible and usual.is_exact
