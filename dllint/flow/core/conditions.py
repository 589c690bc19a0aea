"""When a value is true, equal to a constant, or above one."""

from __future__ import annotations

import operator as operators
from collections.abc import Callable, Iterable
from typing import Any

from dllint.flow.core.guards import ALWAYS, NEVER, Guard, any_of
from dllint.flow.core.joins import MAX_GUARD_NODES
from dllint.flow.core.limits import MAX_ALTERNATIVES
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    Choice,
    Const,
    External,
    Items,
    Object,
    Symbol,
    Table,
    Value,
    constant,
    settled,
    usual,
)

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operators.lt,
    "<=": operators.le,
    ">": operators.gt,
    ">=": operators.ge,
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
# On the unknown that `type(x)` gives: the object `x`.
TYPE_OF = Slot[Object]()

_NEGATED = {"!=": "==", "is not": "is", "not in": "in"}

# Whether something is among more items than this is a question of its own.
_MAX_COMPARED = 30


def holds_for(m: Machine, value: Value, test: Callable[[Value], Guard]) -> Guard:
    return _over(m, value, test) if isinstance(value, Choice) else test(value)


def _over(m: Machine, value: Choice, test: Callable[[Value], Guard]) -> Guard:
    m.tests_of_choices += 1
    answers = [
        (guard, test(alternative)) for guard, alternative in value.alternatives if guard.meets(m.guard)
    ]
    if all(answer is answers[0][1] for _, answer in answers):
        return answers[0][1] if answers else ALWAYS
    return _any(m, (guard & answer for guard, answer in answers))


def _any(m: Machine, guards: Iterable[Guard]) -> Guard:
    """Like `any_of`, but a result that grows too intricate becomes a question of its own."""
    result = NEVER
    parts = [guard for guard in guards if guard is not NEVER]
    for guard in parts:
        result |= guard
        if result.is_larger_than(MAX_GUARD_NODES):
            return ALWAYS if ALWAYS in parts else m.stand_in(tuple(parts))
    return result


def _fixed(answer: object) -> Guard:
    return ALWAYS if answer else NEVER


def _by_default(symbol: Symbol, test: Callable[[Any], object]) -> bool | None:
    try:
        return None if (default := usual(symbol)) is None else bool(test(default.value))
    except TypeError:
        return None


def truth(m: Machine, value: Value) -> Guard:
    if isinstance(value, Const):
        return _fixed(value.value)
    if isinstance(value, Choice):

        def of_alternative(alternative: Value) -> Guard:
            if not (isinstance(alternative, Object) and alternative.behaviour.is_tracked):
                return truth(m, alternative)
            # Its `__len__` may run, and must do so only where it is the value.
            with m.under(m.when(value, lambda other: other is alternative)):
                return truth(m, alternative)

        return _over(m, value, of_alternative)
    if isinstance(value, Symbol):
        return m.question(value, "truth", _by_default(value, bool))
    if isinstance(value, Object):
        return value.behaviour.truth(m, value) or ALWAYS
    if isinstance(value, External) and value.name not in m.knowledge.exists_on:
        return m.question(m.world, ("truth", value.name))
    return _fixed(value is not MISSING)


def assume_true(symbol: Symbol, guard: Guard = ALWAYS) -> Symbol:
    """Sets the guard under which a new symbol is true."""
    symbol.answers["truth"] = guard
    return symbol


def never_negative(count: Symbol) -> Symbol:
    """Says that a symbol is a plain count, which is above 0 wherever it is true."""
    count.answers["equals", -1] = NEVER
    return count


def equals(m: Machine, value: Value, wanted: Any) -> Guard:
    if isinstance(value, Const):
        return _fixed(value.value == wanted)
    if isinstance(value, Choice):
        return _over(m, value, lambda alternative: equals(m, alternative, wanted))
    if isinstance(value, Symbol):
        return _symbol_equals(m, value, wanted)
    if isinstance(value, External) and wanted is not None:
        return m.question(m.world, ("equals", value.name, wanted))
    if not isinstance(value, Object) or wanted is None or isinstance(value, Items | Table):
        return NEVER
    return m.question(value, ("equals", wanted))


def _symbol_equals(m: Machine, symbol: Symbol, wanted: Any) -> Guard:
    if isinstance(wanted, bool):
        return truth(m, symbol) if wanted else ~truth(m, symbol)
    if wanted is None and isinstance(settled(symbol), Const):
        return NEVER
    key = ("equals", wanted)
    if key not in symbol.answers:
        # Each constant takes a share of what the earlier ones left, so no two can hold together.
        unclaimed = ("unclaimed", bool(wanted))
        left = symbol.answers.get(unclaimed) or (truth(m, symbol) if wanted else ~truth(m, symbol))
        chosen = m.atom(_by_default(symbol, lambda default: default == wanted), symbol)
        chosen.atom.may_limit = True
        if isinstance(wanted, str):
            for part, holds in _text_tests(symbol, "in"):
                chosen &= holds if part in wanted else ~holds
        symbol.answers[key], symbol.answers[unclaimed] = left & chosen, left & ~chosen
    return symbol.answers[key]


def restrict(m: Machine, symbol: Symbol, values: list[Value]) -> None:
    """Says that a new symbol is one of a few strings, or None."""
    wanted = list(dict.fromkeys(constant(value, 0) for value in values))
    texts = [text for text in wanted if isinstance(text, str) and text]
    if not texts or len(texts) + (None in wanted) != len(wanted) or len(texts) > MAX_ALTERNATIVES:
        return
    if None not in wanted:
        assume_true(symbol)
    for text in texts[:-1]:
        _symbol_equals(m, symbol, text)
    unclaimed = ("unclaimed", True)
    symbol.answers["equals", texts[-1]] = symbol.answers.get(unclaimed) or truth(m, symbol)
    symbol.answers[unclaimed] = NEVER


def above(m: Machine, value: Value, bound: float) -> Guard:
    """`value > bound`. A symbol is taken to be a count, or -1 for "none"."""
    if isinstance(value, Const):
        return _fixed(isinstance(value.value, int | float) and value.value > bound)
    if isinstance(value, Choice):
        return _over(m, value, lambda alternative: above(m, alternative, bound))
    if not isinstance(value, Symbol):
        return m.question(value, ("above", bound)) if isinstance(value, Object) else m.atom()
    if bound == -1:
        return ~equals(m, value, -1)
    if bound == 0:
        return truth(m, value) & ~equals(m, value, -1)
    if bound == 1:
        return above(m, value, 0) & ~equals(m, value, 1)
    opaque = m.question(value, ("above", bound), _by_default(value, lambda default: default > bound))
    return opaque & above(m, value, min(int(bound), 1)) if bound > 0 else opaque


def compare(m: Machine, operator: str, left: Value, right: Value) -> Guard:
    if operator in _NEGATED:
        return ~compare(m, _NEGATED[operator], left, right)
    if isinstance(right, Choice):
        return _over(m, right, lambda alternative: compare(m, operator, left, alternative))
    if isinstance(left, Choice):
        return _over(m, left, lambda alternative: compare(m, operator, alternative, right))
    if operator == "in":
        return contains(m, right, left)
    if operator != "is" and (holds := _compare_tuples(m, operator, left, right)):
        return holds
    if isinstance(left, Const) and not isinstance(right, Const):
        return compare(m, _MIRRORED.get(operator, operator), right, left)
    if operator in _ORDERINGS:
        return _ordering(m, operator, left, right)
    if isinstance(right, Const):
        return equals(m, left, right.value)
    if isinstance(left, External) and isinstance(right, Symbol):
        left, right = right, left
    if isinstance(right, External):
        return _equals_external(m, left, right)
    return ALWAYS if left is right else _opaque(m, "==", left, right)


def _equals_external(m: Machine, value: Value, external: External) -> Guard:
    """When a value is a library's name, as in `type(x) == torch.Tensor`. Only last names are compared."""
    name = external.name.rpartition(".")[2]
    if isinstance(value, External):
        return _fixed(value.name.rpartition(".")[2] == name)
    instance = value.memo.get(TYPE_OF) if isinstance(value, Symbol) else None
    if instance and instance.behaviour.is_instance(instance, name) is False:
        return NEVER
    return equals(m, value, external.name)


def are_constants(m: Machine, *values: Value) -> bool:
    return all(isinstance(alternative, Const) for value in values for alternative in m.possible_values(value))


def _compare_tuples(m: Machine, operator: str, left: Value, right: Value) -> Guard | None:
    """The first items that differ decide, or else the lengths. None if it comes down to an unknown."""
    if not (isinstance(left, Items) and isinstance(right, Items)):
        return None
    if not all(side.kind == "tuple" and side.is_exact for side in (left, right)):
        return None
    if any(guard is not ALWAYS for guard, _ in (*left.items, *right.items)):
        return None
    holds, undecided = NEVER, ALWAYS
    for (_, one), (_, other) in zip(left.items, right.items, strict=False):
        if not are_constants(m, one, other):
            return None
        same = compare(m, "==", one, other)
        holds |= undecided & ~same & compare(m, operator, one, other)
        undecided &= same
        if not undecided.possible:
            return holds
    return holds | (undecided & compare(m, operator, Const(len(left.items)), Const(len(right.items))))


def _ordering(m: Machine, operator: str, left: Value, right: Value) -> Guard:
    if isinstance(left, Const) and isinstance(right, Const):
        try:
            return _fixed(_ORDERINGS[operator](left.value, right.value))
        except TypeError:
            return m.atom()
    if isinstance(right, Symbol) and right.bounds and not (isinstance(left, Symbol) and left.bounds):
        return _ordering(m, _MIRRORED[operator], right, left)
    if isinstance(left, Symbol) and left.bounds:
        is_below = _is_below(m, left, left.bounds, right)
        return is_below if operator in ("<", "<=") else ~is_below
    if not (isinstance(right, Const) and isinstance(right.value, int | float) and abs(right.value) < 2**53):
        return _opaque(m, operator, left, right)
    return _against_a_number(m, operator, left, right.value)


def _against_a_number(m: Machine, operator: str, value: Value, bound: float) -> Guard:
    # `<` is the negation of `>=`, and `<=` that of `>`.
    is_inclusive = operator in (">=", "<")
    if isinstance(value, Symbol) and type(constant(usual(value))) is float and bound > 0:
        greater = _fraction_exceeds(m, value, ">=" if is_inclusive else ">", bound)
    else:
        # For whole numbers, `>= n` is `> n - 1`.
        step = 1 if is_inclusive and isinstance(bound, int) else 0
        greater = above(m, value, bound - step)
    return greater if operator in (">", ">=") else ~greater


def _fraction_exceeds(m: Machine, fraction: Symbol, operator: str, bound: float) -> Guard:
    """When a float is above a bound. Unlike a count, a float can lie between 0 and 1."""
    by_default = _by_default(fraction, lambda default: _ORDERINGS[operator](default, bound))
    return m.question(fraction, (operator, bound), by_default) & above(m, fraction, 0)


def _is_below(m: Machine, draw: Symbol, bounds: tuple[float, float], threshold: Value) -> Guard:
    low, high = bounds
    if isinstance(number := constant(threshold), int | float) and not low < number < high:
        return _fixed(number >= high)
    is_below = _opaque(m, "<", draw, threshold)
    # A probability that is not known may be 0.
    return is_below & truth(m, threshold) if isinstance(threshold, Symbol) and low == 0 else is_below


def contains(m: Machine, container: Value, member: Value) -> Guard:
    if isinstance(container, Const) and isinstance(member, Const):
        are_text = isinstance(container.value, str) and isinstance(member.value, str)
        return _fixed(member.value in container.value) if are_text else m.atom()
    if isinstance(container, Items):
        if not container.is_exact or len(container.items) > _MAX_COMPARED:
            return _opaque(m, "in", container, member)
        return _any(m, (guard & compare(m, "==", member, item) for guard, item in container.items))
    if isinstance(container, Table):
        return _has_key(m, container, settled(member))
    if isinstance(container, Object) and (held := container.behaviour.contains(m, container, member)):
        return held
    if isinstance(container, Symbol) and isinstance(member, Const):
        return _symbol_contains(m, container, member.value)
    return _opaque(m, "in", container, member)


def _has_key(m: Machine, table: Table, member: Value) -> Guard:
    entries = table.entries
    keys = [member.value] if isinstance(member, Const) else list(entries)
    if len(keys) > _MAX_COMPARED:
        return _opaque(m, "in", table, member)
    known = any_of(
        equals(m, member, key) & m.when(entries[key], lambda entry: entry is not MISSING, ALWAYS)
        for key in keys
        if key in entries
    )
    return known if table.is_exact else known | _opaque(m, "in", table, member)


def _symbol_contains(m: Machine, symbol: Symbol, part: object) -> Guard:
    """When `part in symbol` holds. Where the symbol is known to equal some text, that text decides."""
    if ("in", part) not in symbol.answers:
        holds = m.question(symbol, ("in", part), _by_default(symbol, lambda text: part in text))
        if isinstance(part, str):
            for text, is_equal in _text_tests(symbol, "equals"):
                holds = holds | is_equal if part in text else holds & ~is_equal
        symbol.answers["in", part] = holds
    return symbol.answers["in", part]


def _text_tests(symbol: Symbol, kind: str) -> list[tuple[str, Guard]]:
    pairs = [
        (key, guard) for key, guard in symbol.answers.items() if isinstance(key, tuple) and key[0] == kind
    ]
    return [(key[1], guard) for key, guard in pairs if isinstance(key[1], str)]


def _opaque(m: Machine, operator: str, subject: Value, other: Value) -> Guard:
    key = other.value if isinstance(other, Const) else other
    return m.question(subject, (operator, key)) if isinstance(subject, Object) else m.atom()
