import sys
import threading

import pytest

from dllint.source.decoding import Unreadable
from dllint.source.document import Document
from dllint.source.masking import mask
from dllint.syntax.limits import _STACK_BYTES, MAX_NESTING_SCORE, nesting_score, on_deep_stack
from dllint.syntax.outline import outline
from dllint.syntax.parsing import locate, statements_of

SHAPES = {
    "lists": lambda n: "x = " + "[" * n + "]" * n,
    "calls": lambda n: "x = " + "f(a, " * n + ")" * n,
    "methods": lambda n: "x = a" + ".f()" * n,
    "sums": lambda n: "x = a" + " + a" * n,
    "signs": lambda n: "x = " + "-" * n + "a",
    "conditionals": lambda n: "x = " + "a if b else " * n + "c",
    "lambdas": lambda n: "x = " + "lambda a, b: " * n + "c",
    "comprehension": lambda n: "x = [a " + "for a, b in c " * n + "]",
    "strings": lambda n: "x = " + "'a' " * n,
    "elif": lambda n: "if a: pass\n" + "elif a: pass\n" * n,
}


def definition_of(text):
    (definition,) = outline(Document("/a.py", text))
    return definition


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_code_just_under_the_limit_is_parsed_and_just_over_it_refused(shape):
    first, second = (nesting_score(mask(shape(n))) for n in (10, 11))
    size = 10 + (MAX_NESTING_SCORE - first) // (second - first)
    definition = definition_of(shape(size))
    (statement,) = on_deep_stack(lambda: statements_of(definition))
    assert on_deep_stack(lambda: locate(definition, statement.index)).line == 1
    with pytest.raises(Unreadable, match="nested more deeply"):
        statements_of(definition_of(shape(size + 1)))


@pytest.mark.parametrize("field", ["(" * 400 + "a" + ")" * 400, "(')', " * 20_000 + ")" * 20_000], ids="ab")
def test_nesting_inside_an_f_string_counts(field):
    with pytest.raises(Unreadable, match="nested more deeply"):
        statements_of(definition_of(f'x = f"{{{field}}}"'))


@pytest.mark.parametrize("item", ["(1, -2.5)", "lambda a, b: a", "[a for a, b in c]", "f'{a.b}'"])
def test_a_long_flat_list_is_not_deep(item):
    (statement,) = statements_of(definition_of("x = [" + f"{item},\n" * 600 + "]"))
    assert len(statement.value.items) == 600


def recurse(depth):
    return depth and 1 + recurse(depth - 1)


def test_a_deep_stack_passes_on_errors_and_restores_the_settings():
    before = (sys.getrecursionlimit(), threading.stack_size())
    assert on_deep_stack(lambda: recurse(5000)) == 5000
    with pytest.raises(ZeroDivisionError):
        on_deep_stack(lambda: 1 / 0)
    assert (sys.getrecursionlimit(), threading.stack_size()) == before


def test_a_run_that_ends_leaves_another_its_depth():
    before = sys.getrecursionlimit()
    first_started, second_started = threading.Event(), threading.Event()
    first = threading.Thread(
        target=on_deep_stack, args=[lambda: (first_started.set(), second_started.wait())]
    )
    first.start()
    first_started.wait()
    assert on_deep_stack(lambda: second_started.set() or first.join() or recurse(5000)) == 5000
    assert sys.getrecursionlimit() == before


def test_every_system_takes_the_stack_size():
    # Windows has a limit, and macOS takes only whole pages, of 16 KiB on Apple's processors.
    assert _STACK_BYTES < 256 * 2**20 and _STACK_BYTES % 2**14 == 0
