"""Whether something happens as a matter of course, or only in a case that the code may have ruled out."""

from __future__ import annotations

from dllint.domains import hints
from dllint.flow.core.guards import RAISES, Atom, Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Object, Symbol


def is_usual(m: Machine, guard: Guard, since: int) -> bool:
    """Whether a guard holds by default, and rests on no atom after the first `since` that needs a run."""
    return (
        guard.by_default
        and guard.is_exact
        and not any(atom.order > since and _is_open(m, atom) for atom in guard.atoms())
    )


def _is_open(m: Machine, atom: Atom) -> bool:
    subject = atom.subject
    if subject is RAISES:
        return True
    is_harmless = isinstance(subject, Symbol) and (subject.varies or hints.DEVICE.search(subject.label))
    return atom.default is None and subject is not m.world and not is_harmless


def rests_on_a_type_test(guard: Guard) -> bool:
    """Whether the class of an unknown decides the guard. A helper has such branches for its other callers."""
    return any(
        isinstance(key, tuple) and key[0] == "instance" and atom in answer.atoms()
        for atom in guard.atoms()
        if isinstance(atom.subject, Object) and atom.default is None
        for key, answer in atom.subject.answers.items()
    )


def holds_by_default(m: Machine, guard: Guard) -> bool:
    """Whether a guard holds wherever the current statement runs, unless an option is changed."""
    free = guard.forgetting(lambda atom: atom.default is not None)
    return (guard & m.guard).by_default and m.guard.implies(free)
