"""Conditions under which something holds, as ordered binary decision diagrams.

Equal conditions are the same object, so "can these hold together" is `a & b is not NEVER`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable

# The subject of an atom that stands for a condition too intricate to keep.
DROPPED = object()
# The subject of an atom that asks whether the body of a `try` raises.
RAISES = object()
# Room for a guard's number in a key.
_BITS = 26
_SUPPORT_BITS = 240
# A guard may have this many nodes beyond any limit, if they ask about options or the platform.
_NODES_FOR_SETTINGS = 250


class OutOfSteps(Exception):
    """The root has used up its budget."""


class Budget:
    """Counts work in steps, never by the clock, so that results repeat. It also holds one root's guards.

    Guards share tables that are keyed by numbers: a table for each would cost more to free than to fill.
    """

    def __init__(self, steps: int, operations: int) -> None:
        # The statements and calls that may still be interpreted.
        self.left = steps
        # Operations on guards have a limit of their own, so they take nothing from the calls.
        self.operations_left = operations
        self.atoms = 0
        self.nodes: dict[int, Guard] = {}
        self.negations: dict[int, Guard] = {}
        self.conjunctions: dict[int, Guard] = {}
        self.disjunctions: dict[int, Guard] = {}
        self.simplifications: dict[int, Guard] = {}
        self.meetings: dict[int, bool] = {}

    def spend(self, steps: int = 1) -> None:
        self.left -= steps
        if self.left < 0:
            raise OutOfSteps

    def lift(self) -> None:
        """Removes the limits, for the questions that are asked once the root has run."""
        self.left = self.operations_left = sys.maxsize

    def release(self) -> None:
        """Empties the tables. Reference counts then free the guards, which spares the collector."""
        for table in (self.nodes, self.negations, self.conjunctions, self.disjunctions, self.simplifications):
            table.clear()


class Atom:
    """One yes-or-no question. `default` is its answer when the user sets no option."""

    __slots__ = ("bit", "budget", "default", "is_about_data", "may_limit", "order", "subject")

    def __init__(
        self, budget: Budget, default: bool | None, subject: object, is_about_data: bool = False
    ) -> None:
        budget.atoms += 1
        # The question is about data, not an option or the platform, so no finding can say how to answer it.
        self.is_about_data = is_about_data
        # What the question is about, if it is about any one thing.
        self.subject = subject
        # Newer atoms go on top, which makes adding one to a long path cheap.
        self.order = budget.atoms
        self.bit = 1 << (self.order % _SUPPORT_BITS)
        self.budget = budget
        self.default = default
        # The question is whether something is set, or how large it is.
        self.may_limit = False

    def choose(self, yes: Guard, no: Guard) -> Guard:
        """The guard that is `yes` where this atom holds, and `no` elsewhere."""
        if yes is no:
            return yes
        nodes = self.budget.nodes
        key = (self.order << _BITS | yes.number) << _BITS | no.number
        node = nodes.get(key)
        if node is None:
            node = nodes[key] = Guard(self, yes, no, len(nodes) + 2)
        return node


class Guard:
    """A node of a decision diagram: if `atom` then `yes` else `no`.

    Operations are so many that each counts itself against the budget in line, without a call.
    """

    __slots__ = (
        "_size",
        "atom",
        "no",
        "number",
        "paths",
        "rests_on_data",
        "rests_on_settings",
        "support",
        "yes",
    )

    def __init__(self, atom: Atom, yes: Guard, no: Guard, number: int) -> None:
        self.atom = atom
        self.yes = yes
        self.no = no
        self.number = number
        # The guard's size as a tree, which bounds its number of nodes.
        self.paths: int = yes.paths + no.paths + 1
        self.rests_on_data: bool = atom.is_about_data or yes.rests_on_data or no.rests_on_data
        self.rests_on_settings: bool = not atom.is_about_data or yes.rests_on_settings or no.rests_on_settings
        # Two guards that share no bit share no atom, and so say nothing of each other.
        self.support: int = atom.bit | yes.support | no.support
        # The number of nodes, and of nodes about data, once they have been counted.
        self._size: tuple[int, int] | None = None

    def __invert__(self) -> Guard:
        if self.number < 2:
            return NEVER if self is ALWAYS else ALWAYS
        negations = self.atom.budget.negations
        result = negations.get(self.number)
        if result is None:
            result = negations[self.number] = self.atom.choose(~self.yes, ~self.no)
            negations[result.number] = self
        return result

    def __and__(self, other: Guard) -> Guard:
        if self is other or other is ALWAYS or self is NEVER:
            return self
        if self is ALWAYS or other is NEVER:
            return other
        return _joined(self, other, self.atom.budget.conjunctions, ALWAYS)

    def __or__(self, other: Guard) -> Guard:
        if self is other or other is NEVER or self is ALWAYS:
            return self
        if self is NEVER or other is ALWAYS:
            return other
        return _joined(self, other, self.atom.budget.disjunctions, NEVER)

    @property
    def possible(self) -> bool:
        return self is not NEVER

    def meets(self, other: Guard) -> bool:
        """Whether both can hold. Cheaper than building their conjunction."""
        if self is NEVER or other is NEVER:
            return False
        if not self.support & other.support or self is other:
            return True
        top, below = self, other
        atom, lower = self.atom, other.atom
        if atom.order < lower.order:
            top, below, atom, lower = other, self, lower, atom
        budget = atom.budget
        key = top.number << _BITS | below.number
        answer = budget.meetings.get(key)
        if answer is None:
            budget.operations_left -= 1
            if budget.operations_left < 0:
                raise OutOfSteps
            yes, no = top.yes, top.no
            if lower is atom:
                answer = yes.meets(below.yes) or no.meets(below.no)
            else:
                answer = (yes is not NEVER and yes.meets(below)) or (no is not NEVER and no.meets(below))
            budget.meetings[key] = answer
        return answer

    def implies(self, other: Guard) -> bool:
        return self is other or not self.meets(~other)

    @property
    def by_default(self) -> bool:
        """Whether it can hold with every option at its default."""
        pending, seen = [self], set()
        while pending:
            node = pending.pop()
            if node is ALWAYS:
                return True
            if node is not NEVER and node not in seen:
                seen.add(node)
                default = node.atom.default
                pending += [node.yes, node.no] if default is None else [node.yes if default else node.no]
        return False

    def given(self, care: Guard) -> Guard:
        """A smaller guard that agrees with this one wherever `care` holds."""
        if not self.support & care.support:
            return self
        if self is care:
            return ALWAYS
        atom = self.atom
        budget = atom.budget
        key = self.number << _BITS | care.number
        result = budget.simplifications.get(key)
        if result is None:
            budget.operations_left -= 1
            if budget.operations_left < 0:
                raise OutOfSteps
            yes, no = care.yes, care.no
            if care.atom.order > atom.order:
                result = self.given(yes if no is NEVER else no if yes is NEVER else yes | no)
            elif care.atom is not atom:
                result = atom.choose(self.yes.given(care), self.no.given(care))
            elif yes is NEVER or no is NEVER:
                result = self.no.given(no) if yes is NEVER else self.yes.given(yes)
            else:
                result = atom.choose(self.yes.given(yes), self.no.given(no))
            budget.simplifications[key] = result
        return result

    def is_larger_than(self, nodes: int) -> bool:
        """Whether it has more nodes than this.

        Findings rest on options and the platform, so questions about those have room of their own.
        """
        if self.paths <= nodes or (self.paths <= nodes + _NODES_FOR_SETTINGS and not self.rests_on_data):
            return False
        if self._size is None:
            found, seen = [self], {ALWAYS, NEVER}
            for node in found:
                if node.yes not in seen:
                    seen.add(node.yes)
                    found.append(node.yes)
                if node.no not in seen:
                    seen.add(node.no)
                    found.append(node.no)
            self._size = len(found), sum([node.atom.is_about_data for node in found])
        return self._size[1] > nodes or self._size[0] > nodes + _NODES_FOR_SETTINGS

    @property
    def is_exact(self) -> bool:
        """False if it rests on a condition that was dropped, so that how it relates to others is lost."""
        return all(atom.subject is not DROPPED for atom in self.atoms())

    def atoms(self) -> list[Atom]:
        """The questions that it depends on, oldest first."""
        pending, seen = [self], {ALWAYS, NEVER}
        found = set()
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                found.add(node.atom)
                pending += (node.yes, node.no)
        return sorted(found, key=lambda atom: atom.order)

    def forgetting(self, is_free: Callable[[Atom], bool]) -> Guard:
        """True wherever some answer to the free questions makes it true."""
        done = {ALWAYS: ALWAYS, NEVER: NEVER}

        def visit(node: Guard) -> Guard:
            if node not in done:
                yes, no = visit(node.yes), visit(node.no)
                done[node] = yes | no if is_free(node.atom) else node.atom.choose(yes, no)
            return done[node]

        return visit(self)

    def assuming(self, answer: Callable[[Atom], bool | None]) -> Guard:
        """The guard that is left once some questions are answered. An answer of None leaves one open."""
        done = {ALWAYS: ALWAYS, NEVER: NEVER}

        def visit(node: Guard) -> Guard:
            if node not in done:
                if (given := answer(node.atom)) is None:
                    done[node] = node.atom.choose(visit(node.yes), visit(node.no))
                else:
                    done[node] = visit(node.yes if given else node.no)
            return done[node]

        return visit(self)


def _joined(top: Guard, below: Guard, known: dict[int, Guard], neutral: Guard) -> Guard:
    """`&` or `|` of two different guards, neither ALWAYS nor NEVER. Most arms end without a call."""
    atom, lower = top.atom, below.atom
    if atom.order < lower.order:
        top, below, atom, lower = below, top, lower, atom
    key = top.number << _BITS | below.number
    result = known.get(key)
    if result is None:
        budget = atom.budget
        budget.operations_left -= 1
        if budget.operations_left < 0:
            raise OutOfSteps
        yes, no = top.yes, top.no
        with_yes, with_no = (below.yes, below.no) if lower is atom else (below, below)
        if yes.number > 1 and with_yes.number > 1:
            yes = yes if yes is with_yes else _joined(yes, with_yes, known, neutral)
        elif yes is neutral or (yes.number > 1 and with_yes is not neutral):
            yes = with_yes
        if no.number > 1 and with_no.number > 1:
            no = no if no is with_no else _joined(no, with_no, known, neutral)
        elif no is neutral or (no.number > 1 and with_no is not neutral):
            no = with_no
        result = known[key] = top if yes is top.yes and no is top.no else atom.choose(yes, no)
    return result


def _terminals() -> tuple[Guard, Guard]:
    always, never = Guard.__new__(Guard), Guard.__new__(Guard)
    always.paths = never.paths = 0
    always.rests_on_data = never.rests_on_data = False
    always.rests_on_settings = never.rests_on_settings = False
    always.support = never.support = 0
    always.number, never.number = 1, 0
    return always, never


ALWAYS, NEVER = _terminals()


def any_of(guards: Iterable[Guard]) -> Guard:
    result = NEVER
    for guard in guards:
        result |= guard
    return result
