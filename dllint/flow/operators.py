"""Arithmetic, concatenation and text."""

from __future__ import annotations

import operator as builtin
from collections.abc import Callable
from typing import Any

from dllint.flow import containers, text
from dllint.flow.core import limits
from dllint.flow.core.conditions import assume_true, truth
from dllint.flow.core.guards import NEVER
from dllint.flow.core.joins import TOO_MANY
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    Class,
    Const,
    Elements,
    External,
    Items,
    Object,
    Symbol,
    Table,
    Value,
    constant,
    usual_text,
)
from dllint.syntax.tree import Node

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": builtin.add,
    "-": builtin.sub,
    "*": builtin.mul,
    "/": builtin.truediv,
    "//": builtin.floordiv,
    "%": builtin.mod,
    "|": builtin.or_,
    "&": builtin.and_,
}
_MAX_COMBINATIONS = 24


def binary(m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value:
    if len(m.possible_values(left)) * len(m.possible_values(right)) > _MAX_COMBINATIONS:
        return limits.stand_in(m, (left, right), TOO_MANY)
    return m.each(left, lambda a: m.each(m.narrow(right), lambda b: _apply(m, operator, a, b, node)))


def overloaded_comparison(m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value | None:
    """The result where comparing gives no plain truth value, as with arrays."""
    if operator not in ("==", "!=", "<", "<=", ">", ">="):
        return None
    sides = [alternative for side in (left, right) for alternative in m.possible_values(side)]
    if any(isinstance(side, Object) and side.behaviour.compares_by_element for side in sides):
        return binary(m, operator, left, right, node)
    return None


def _apply(m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value:
    if isinstance(left, Const) and isinstance(right, Const) and not (operator == "%" and usual_text(left)):
        return _fold(operator, left.value, right.value, node) or m.unknown(node)
    for side in sorted((left, right), key=lambda side: isinstance(side, Symbol | Items)):
        if isinstance(side, Object) and (result := side.behaviour.operate(m, operator, left, right, node)):
            return result
    if isinstance(left, Items) or isinstance(right, Items):
        return _sequence_operation(m, operator, left, right, node)
    if operator == "|" and (union := _union(m, left, right, node)):
        return union
    if usual_text(left) is not None or usual_text(right) is not None:
        return _text_operation(m, operator, left, right, node)
    return _derived(m, operator, left, right, node)


def _union(m: Machine, left: Value, right: Value, node: Node) -> Value | None:
    """`|` of two dicts, or of two classes, which gives a tuple as `isinstance` reads it."""
    if isinstance(left, Class | External) and isinstance(right, Class | External):
        return containers.new_tuple(m, [left, right], node)
    if not isinstance(left, Table):
        return None
    merged = containers.new_table(m, node)
    for side in (left, right):
        containers.update(m, merged, side, node)
    return merged


def _text_operation(m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value:
    if operator == "%":
        return text.formatted(m, left, containers.exact_items(m, right) or [right], {}, node, style="%")
    return text.partly_known(m, [left, right] if operator == "+" else [left, m.unknown(node)], node)


def _fold(operator: str, left: Any, right: Any, node: Node | None) -> Const | None:
    are_numbers = isinstance(left, int | float) and isinstance(right, int | float)
    try:
        if operator == "**" and are_numbers and abs(right) <= 64 and 0 < left <= 2**16:
            return Const(left**right, node)
        if operator in _ARITHMETIC and are_numbers and max(abs(left), abs(right)) < 2**64:
            return Const(_ARITHMETIC[operator](left, right), node)
    except (ArithmeticError, TypeError):
        return None
    if operator == "+" and isinstance(left, str) and isinstance(right, str):
        return Const(left + right, node) if len(left) + len(right) <= text.MAX_TEXT else None
    return None


def _sequence_operation(m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value:
    sequence, other = (left, right) if isinstance(left, Items) else (right, left)
    assert isinstance(sequence, Items)
    if operator == "+":
        joined = containers.new_items(m, sequence.kind, Elements([], is_exact=True), node)
        for side in (left, right):
            containers.extend(m, joined, side, node)
        return joined
    if operator != "*":
        return m.unknown(node)
    times = constant(other)
    if isinstance(times, int) and 0 <= times * len(sequence.items) <= 16 and abs(times) <= 16:
        return containers.new_items(
            m, sequence.kind, Elements([*sequence.items] * times, sequence.is_exact, sequence.gap), node
        )
    return containers.new_items(m, sequence.kind, Elements([*sequence.items], gap=sequence.gap), node)


def _derived(m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value:
    """Arithmetic on an option is an option: its default follows, and zero stays zero when scaled."""
    source = next((side for side in (left, right) if isinstance(side, Symbol) and side.default), None)
    source = source or next((side for side in (left, right) if isinstance(side, Symbol)), None)
    if source is None:
        return m.unknown(node)
    other = right if source is left else left
    key = (operator, source is left, constant(other, other))
    if key in source.children:
        return source.children[key]
    result = source.children[key] = m.unknown(node, source.label)
    result.is_option, result.is_assumed = source.is_option, source.is_assumed
    result.varies = any(isinstance(side, Symbol) and side.varies for side in (left, right))
    if source.default is not None:
        result.default = _fold_defaults(operator, left, right, source.default.origin)
    if operator == "*":
        assume_true(result, truth(m, source) if constant(other, 1) else NEVER)
    return result


def _fold_defaults(operator: str, left: Value, right: Value, node: Node | None) -> Const | None:
    first, second = (side.default if isinstance(side, Symbol) else side for side in (left, right))
    if isinstance(first, Const) and isinstance(second, Const):
        return _fold(operator, first.value, second.value, node)
    return None
