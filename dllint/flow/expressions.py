"""Evaluates expressions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dllint.flow import (
    attributes,
    callables,
    calls,
    containers,
    iteration,
    operators,
    scopes,
    statements,
    text,
)
from dllint.flow.core import aliases, limits
from dllint.flow.core.conditions import compare, truth
from dllint.flow.core.guards import ALWAYS, NEVER, Guard
from dllint.flow.core.machine import Frame, Machine
from dllint.flow.core.values import (
    MISSING,
    NONE,
    Alternative,
    Arguments,
    Choice,
    Const,
    Elements,
    Gap,
    Object,
    Symbol,
    Table,
    Value,
    is_none,
    joined_gap,
    settled,
)
from dllint.flow.modules import registries
from dllint.syntax import tree as s

_MAX_PAIRS = 256
_TOO_MANY_PAIRS = Gap(f"it is past the limit of {_MAX_PAIRS} entries", None, is_limit=True)
_MAX_EVALUATED = 2_000
_LITERALS = (s.Constant, s.Unary, s.Binary, s.Display, s.DictDisplay)


def evaluate(m: Machine, node: s.Node) -> Value:
    return _EVALUATORS[type(node)](m, node)


def test(m: Machine, node: s.Node) -> Guard:
    """When an expression is true, without building its value."""
    if isinstance(node, s.Logical):
        first = test(m, node.left)
        rest = m.guard & (first if node.operator == "and" else ~first)
        if rest is NEVER:
            return first
        with m.under(rest):
            second = test(m, node.right)
        return first & second if node.operator == "and" else first | second
    if isinstance(node, s.Unary) and node.operator == "not":
        return ~test(m, node.value)
    outcome = _comparison(m, node) if isinstance(node, s.Compare) else evaluate(m, node)
    return outcome if isinstance(outcome, Guard) else m.condition(truth(m, outcome))


def _operand(m: Machine, node: s.Attribute | s.Subscript) -> Value:
    """What is indexed, or has an attribute read. A branch that does so with None ends there."""
    value = evaluate(m, node.value)
    is_allowed = isinstance(node, s.Attribute) and hasattr(None, node.name)
    if is_none(value) and not is_allowed and _is_a_parameter(m, node.value) and _is_in_a_branch(m):
        statements.stop(m, m.guard)
    return value


def _is_a_parameter(m: Machine, operand: s.Node) -> bool:
    """Whether the operand is a parameter, which unread code cannot have set, unlike a global."""
    function = m.frame.function and m.frame.function.node
    if not function or not isinstance(operand, s.Name):
        return False
    return any(parameter.name.id == operand.id for parameter in function.parameters)


def _is_in_a_branch(m: Machine) -> bool:
    """Whether only some paths of the function come here.

    Where the whole function would raise, it is likelier that its caller was misread.
    """
    return not m.frame.scope.born.implies(m.guard | ~m.alive)


def evaluate_call(m: Machine, node: s.Call, *, result_is_used: bool = True) -> Value:
    m.budget.spend()
    m.evaluated.add(node)
    callee = evaluate(m, node.function)
    arguments = evaluate_arguments(m, node)
    arguments.result_is_used = result_is_used
    if m.process is not None:
        m.knowledge.observer.called(m, callee, node)
    result = calls.call(m, callee, arguments) if m.guard is not NEVER else NONE
    if result_is_used:
        aliases.note_result(result, callee, arguments)
    if m.tracer is not None:
        m.tracer(m, callee, arguments, result)
    return result


def evaluate_arguments(m: Machine, node: s.Call) -> Arguments:
    arguments = Arguments(node)
    for argument in node.arguments:
        value = evaluate(m, argument.value)
        if argument.keyword is not None:
            arguments.keywords[argument.keyword.id] = value
            arguments.nodes[argument.keyword.id] = argument.value
        elif argument.star == "**":
            _add_keywords(m, arguments, value, node)
            arguments.splatted += ((value, argument.value),)
        elif argument.star == "*":
            _add_positional(m, arguments, value, argument.value)
        elif not arguments.has_spread:
            arguments.nodes[len(arguments.positional)] = argument.value
            arguments.positional.append(value)
    return arguments


def _add_positional(m: Machine, arguments: Arguments, value: Value, node: s.Node) -> None:
    elements = iteration.iterate(m, value, node)
    if arguments.has_spread:
        return
    if elements.is_exact and all(m.guard.implies(guard) for guard, _ in elements.items):
        arguments.positional += [item for _, item in elements.items]
    else:
        arguments.has_spread = True
        arguments.spread = elements


def _add_keywords(m: Machine, arguments: Arguments, value: Value, node: s.Node) -> None:
    merged = containers.new_table(m, node)
    containers.update(m, merged, value, node)
    for key, entry in merged.entries.items():
        if isinstance(key, str) and m.narrow(entry) is not MISSING:
            arguments.keywords.setdefault(key, m.narrow(entry))
    if not merged.is_exact:
        arguments.extra = arguments.extra or merged.source or m.unknown(node)


def _template(m: Machine, node: s.Template) -> Value:
    return text.joined(m, [evaluate(m, part) for part in node.parts], node)


def _display(m: Machine, node: s.Display) -> Value:
    items: list[Alternative] = []
    is_exact, gap = True, None
    for item in node.items[: containers.MAX_ITEMS]:
        if isinstance(item, s.Starred):
            elements = iteration.iterate(m, evaluate(m, item.value), item)
            items += elements.items
            is_exact, gap = is_exact and elements.is_exact, joined_gap(gap, elements.gap)
        else:
            items.append((ALWAYS, evaluate(m, item)))
    if rest := node.items[containers.MAX_ITEMS :]:
        items.append((ALWAYS, _rest_of(m, rest, containers.TOO_LONG)))
    return containers.new_items(m, node.kind, Elements(items, is_exact, gap), node)


def _rest_of(m: Machine, nodes: list[s.Node], excess: Gap) -> Symbol:
    """What stands for expressions that are past a limit. Only cheap ones are evaluated."""
    if all(isinstance(node, _LITERALS) for node in s.walk(nodes)):
        return m.unknown(None)
    calls_made = (node for node in s.walk(nodes) if isinstance(node, s.Call))
    is_cheap = all(m.index.library_name(call.function) == "builtins.dict" for call in calls_made)
    if not is_cheap or len(nodes) > _MAX_EVALUATED or any(isinstance(node, s.Starred) for node in nodes):
        return m.unknown(None, gap=replace(excess, node=nodes[0]))
    return limits.stand_in(m, [evaluate(m, node) for node in nodes], excess)


def _dict_display(m: Machine, node: s.DictDisplay) -> Value:
    table = containers.new_table(m, node)
    table.may_be_registry &= not node.pairs
    for key, value in node.pairs[:_MAX_PAIRS]:
        if key is None:
            containers.update(m, table, evaluate(m, value), node)
        else:
            containers.set_item(m, table, evaluate(m, key), evaluate(m, value), value)
    if rest := [value for _, value in node.pairs[_MAX_PAIRS:]]:
        table.source = _rest_of(m, rest, _TOO_MANY_PAIRS)
    return table


def _comprehension(m: Machine, node: s.Comprehension) -> Value:
    outer = m.frame
    scope = scopes.Scope("function", outer.scope.module, outer.scope, m.guard)
    table: Table = containers.new_table(m, node)
    made = Elements([], is_exact=True)

    def run(clauses: list[s.Clause]) -> None:
        if not clauses:
            if node.key is None:
                made.items.append((m.guard, evaluate(m, node.element)))
            else:
                key = evaluate(m, node.key)
                # One round that stands for many sets every key that it can, and not one or another.
                key = m.unknown(node) if isinstance(key, Choice) and not made.is_exact else key
                containers.set_item(m, table, key, evaluate(m, node.element), node)
            return
        clause = clauses[0]
        with m.inside(outer if clause is node.clauses[0] else m.frame):
            source = evaluate(m, clause.source)
        elements = iteration.iterate(m, source, clause.source)
        rounds = elements.items
        table.is_configured = made.are_configured = elements.are_configured
        if elements.are_configured and 0 < len(rounds) <= iteration.MAX_CONFIGURED:
            made.is_exact &= elements.is_exact
            if not elements.is_exact:
                table.source = m.unknown(node, gap=elements.gap)
        elif not elements.is_exact or len(rounds) > iteration.MAX_ROUNDS:
            made.is_exact = False
            rounds = [(ALWAYS, iteration.any_element(m, elements, clause.source))]
        for present, element in rounds:
            with m.under(m.guard & present):
                scope.born = m.guard
                statements.store(m, clause.target, element)
                for condition in clause.conditions:
                    m.guard &= test(m, condition) if m.guard.possible else NEVER
                if m.guard.possible:
                    run(clauses[1:])

    with m.inside(Frame(scope, outer.function, outer.receiver, outer.returns, outer.yields)):
        run(node.clauses)
    if node.kind == "dict":
        return table
    if node.kind == "generator":
        return iteration.new_iterator(m, "generator", node, lambda at: made)
    return containers.new_items(m, node.kind, made, node)


def _logical(m: Machine, node: s.Logical) -> Value:
    left = evaluate(m, node.left)
    is_true = m.condition(truth(m, left))
    goes_on = is_true if node.operator == "and" else ~is_true
    if not m.guard.meets(goes_on):
        return left
    with m.under(m.guard & goes_on):
        right = evaluate(m, node.right)
    return m.narrow(m.either(goes_on, right, left))


def _compare(m: Machine, node: s.Compare) -> Value:
    outcome = _comparison(m, node)
    return m.boolean(outcome) if isinstance(outcome, Guard) else outcome


def _comparison(m: Machine, node: s.Compare) -> Value | Guard:
    """The guard under which a comparison holds, or its value where that is no plain truth value."""
    left = evaluate(m, node.left)
    holds = ALWAYS
    for operator, operand in node.links:
        right = evaluate(m, operand)
        if len(node.links) == 1 and (
            result := operators.overloaded_comparison(m, operator, left, right, node)
        ):
            return result
        if isinstance(right, Table):
            registries.fill(m, right, settled(left))
        holds &= compare(m, operator, left, right)
        left = right
    return m.condition(holds)


def _conditional(m: Machine, node: s.Conditional) -> Value:
    condition = m.narrow(m.boolean(test(m, node.test)))
    return m.each(
        condition, lambda arm: evaluate(m, node.body if truth(m, arm) is ALWAYS else node.otherwise)
    )


def _unary(m: Machine, node: s.Unary) -> Value:
    if node.operator == "not":
        return m.boolean(test(m, node))
    sign = {"-": -1, "+": 1}.get(node.operator)
    value = evaluate(m, node.value)
    if node.operator == "~" and isinstance(value, Object) and value.behaviour.compares_by_element:
        return operators.binary(m, "^", value, Const(True), node)
    return m.unknown(node) if sign is None else operators.binary(m, "*", value, Const(sign), node)


def _slice(m: Machine, node: s.Slice) -> Value:
    parts = [(ALWAYS, NONE if part is None else evaluate(m, part)) for part in node.parts]
    return containers.new_items(m, "slice", Elements(parts, is_exact=True), node)


def _walrus(m: Machine, node: s.Walrus) -> Value:
    value = evaluate(m, node.value)
    statements.store(m, node.target, value)
    return value


def _yield(m: Machine, node: s.Yield) -> Symbol:
    value = Const(None, node) if node.value is None else evaluate(m, node.value)
    if node.delegates:
        value = iteration.any_element(m, iteration.iterate(m, value, node), node)
    m.frame.yields.append((m.guard, value))
    if m.frame.at_yield is not None:
        m.frame.at_yield(value)
    return m.unknown(node)


_EVALUATORS: dict[type, Callable[[Machine, Any], Value]] = {
    s.Name: lambda m, node: scopes.lookup(m, node.id, node),
    s.Constant: lambda m, node: Const(node.value, node),
    s.Attribute: lambda m, node: attributes.get_attribute(m, _operand(m, node), node.name, node),
    s.Subscript: lambda m, node: containers.get_item(m, _operand(m, node), evaluate(m, node.key), node),
    s.Binary: lambda m, node: operators.binary(
        m, node.operator, evaluate(m, node.left), evaluate(m, node.right), node
    ),
    s.FunctionDef: lambda m, node: callables.function_from(m, node),
    s.Opaque: lambda m, node: m.unknown(node),
    s.Starred: lambda m, node: m.unknown(node),
    s.Call: evaluate_call,
    s.Template: _template,
    s.Display: _display,
    s.DictDisplay: _dict_display,
    s.Comprehension: _comprehension,
    s.Logical: _logical,
    s.Compare: _compare,
    s.Conditional: _conditional,
    s.Unary: _unary,
    s.Slice: _slice,
    s.Walrus: _walrus,
    s.Yield: _yield,
}
