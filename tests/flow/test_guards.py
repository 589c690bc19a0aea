"""Guards against truth tables. A table is the set of rows in which a condition holds."""

import itertools
import random

import pytest

from dllint.flow.core.guards import ALWAYS, NEVER, Atom, Budget, OutOfSteps, any_of

ATOMS = 5
ROWS = frozenset(itertools.product([False, True], repeat=ATOMS))


class Formulas:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        budget = Budget(0, 10**7)
        self.atoms = [Atom(budget, self.chance.choice([True, False, None]), None) for _ in range(ATOMS)]
        self.made = [(ALWAYS, ROWS), (NEVER, frozenset())]
        for index, atom in enumerate(self.atoms):
            self.made.append((atom.choose(ALWAYS, NEVER), frozenset(row for row in ROWS if row[index])))
        for _ in range(80):
            (a, a_rows), (b, b_rows) = self.chance.choices(self.made, k=2)
            results = [(a & b, a_rows & b_rows), (a | b, a_rows | b_rows), (~a, ROWS - a_rows)]
            self.made.append(self.chance.choice([*results, (a & ~b | ~a & b, a_rows ^ b_rows)]))

    def table(self, guard):
        def holds(node, row):
            while node not in (ALWAYS, NEVER):
                node = node.yes if row[self.atoms.index(node.atom)] else node.no
            return node is ALWAYS

        return {row for row in ROWS if holds(guard, row)}

    def pairs(self):
        return [self.chance.choices(self.made, k=2) for _ in range(150)]


@pytest.fixture(params=range(8))
def formulas(request):
    return Formulas(request.param)


def flipped(row, index):
    return (*row[:index], not row[index], *row[index + 1 :])


def test_operators_and_that_equal_conditions_are_one_object(formulas):
    by_table = {}
    for guard, rows in formulas.made:
        assert formulas.table(guard) == rows
        assert guard.possible == bool(rows)
        assert by_table.setdefault(rows, guard) is guard


def test_relations_between_two(formulas):
    for (a, a_rows), (b, b_rows) in formulas.pairs():
        assert a.meets(b) == bool(a_rows & b_rows)
        assert a.implies(b) == (a_rows <= b_rows)
        assert formulas.table(any_of([a, b])) == a_rows | b_rows
        assert formulas.table(a.given(b)) & b_rows == a_rows & b_rows


def test_defaults(formulas):
    defaults = [atom.default for atom in formulas.atoms]
    usual = {row for row in ROWS if all(d in (None, value) for d, value in zip(defaults, row, strict=True))}
    for guard, rows in formulas.made:
        assert guard.by_default == bool(rows & usual)


def test_which_atoms_matter_and_forgetting_one(formulas):
    for guard, rows in formulas.made:
        mirrors = {atom: {flipped(row, i) for row in rows} for i, atom in enumerate(formulas.atoms)}
        assert guard.atoms() == [atom for atom, mirror in mirrors.items() if mirror != rows]
        free = formulas.chance.choice(formulas.atoms)
        assert formulas.table(guard.forgetting({free}.__contains__)) == rows | mirrors[free]


def test_a_guard_that_explodes_runs_out_of_steps():
    budget = Budget(0, 2000)
    questions = [Atom(budget, None, None).choose(ALWAYS, NEVER) for _ in range(60)]
    with pytest.raises(OutOfSteps):
        any_of(a & b for a, b in zip(questions[:30], questions[30:], strict=True))
