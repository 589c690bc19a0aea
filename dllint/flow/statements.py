"""Runs statements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dllint.flow import (
    attributes,
    callables,
    containers,
    decorating,
    exceptions,
    expressions,
    iteration,
    operators,
    scopes,
)
from dllint.flow.core.conditions import truth
from dllint.flow.core.guards import NEVER, RAISES, Atom, Guard, any_of
from dllint.flow.core.joins import MAX_GUARD_NODES
from dllint.flow.core.machine import MAX_PATH_NODES, LoopRun, Machine
from dllint.flow.core.values import MISSING, NONE, Choice, Const, Items, Object, Symbol, Value
from dllint.syntax import tree as s

_MAX_UNROLLED = 8
_MAX_NAMES = 6


def run_block(m: Machine, block: list[s.Node]) -> None:
    for statement in block:
        if m.guard is NEVER:
            return
        m.budget.spend()
        _RUNNERS[type(statement)](m, statement)


def give_name(m: Machine, value: Value, name: str) -> None:
    for alternative in m.possible_values(value) if type(value) is Choice else (value,):
        if (
            isinstance(alternative, Object)
            and name not in alternative.names
            and len(alternative.names) < _MAX_NAMES
        ):
            alternative.names += (name,)


def store(m: Machine, target: s.Node, value: Value) -> None:
    if isinstance(target, s.Name):
        give_name(m, value, target.id)
        scopes.assign(m, target.id, value, target)
        m.frame.scope.targets[target.id] = target
    elif isinstance(target, s.Attribute):
        attributes.set_attribute(m, expressions.evaluate(m, target.value), target.name, value, target)
    elif isinstance(target, s.Subscript):
        container, key = expressions.evaluate(m, target.value), expressions.evaluate(m, target.key)
        containers.set_item(m, container, key, value, target)
    elif isinstance(target, s.Starred):
        store(m, target.value, value)
    elif isinstance(target, s.Display):
        stars = [index for index, item in enumerate(target.items) if isinstance(item, s.Starred)]
        parts = iteration.unpack(m, value, len(target.items), stars[0] if stars else None, target)
        for item, part in zip(target.items, parts, strict=True):
            store(m, item, part)


def stop(m: Machine, guard: Guard) -> None:
    """The program raises or exits wherever this guard holds."""
    m.alive &= ~guard
    m.guard &= ~guard


def _assign(m: Machine, node: s.Assign) -> None:
    if node.value is not None:
        value = expressions.evaluate(m, node.value)
        for target in node.targets:
            store(m, target, value)


def _augment(m: Machine, node: s.AugmentedAssign) -> None:
    old, change = expressions.evaluate(m, node.target), expressions.evaluate(m, node.value)

    def updated(current: Value) -> Value:
        if isinstance(current, Items) and current.kind == "list" and node.operator == "+":
            containers.extend(m, current, change, node)
            return current
        # An unknown attribute may be a buffer, which is changed in place and goes where its model goes.
        is_unknown_member = isinstance(current, Symbol) and isinstance(node.target, s.Attribute)
        if is_unknown_member and isinstance(change, Object) and change.behaviour.compares_by_element:
            return current
        if isinstance(current, Const) and m.in_open_loop:
            return m.unknown(node)
        return operators.binary(m, node.operator, current, change, node)

    store(m, node.target, m.each(old, updated))


def _evaluate(m: Machine, node: s.Evaluate) -> None:
    document = node.definition.document
    # A notebook shows the last value of a cell.
    is_shown = m.frame.scope.kind == "module" and document.is_notebook and node.definition.parsed == [node]
    is_shown = is_shown and any(cell.end == node.definition.end for cell in document.cells)
    parts = node.value.items if isinstance(node.value, s.Display) else [node.value]
    for part in parts:
        if isinstance(part, s.Call):
            expressions.evaluate_call(m, part, result_is_used=is_shown)
        else:
            expressions.evaluate(m, part)


def _return(m: Machine, node: s.Return) -> None:
    value = Const(None, node) if node.value is None else expressions.evaluate(m, node.value)
    if m.frame.function is not None:
        give_name(m, value, f"{m.frame.function.name}()")
    m.frame.returns.append((m.guard, value))
    m.guard = NEVER


def _jump(m: Machine, node: s.Jump) -> None:
    if node.kind == "raise" or not m.loops:
        stop(m, m.guard)
    elif node.kind == "break":
        m.loops[-1].broken |= m.guard
    else:
        m.loops[-1].continued |= m.guard
    m.guard = NEVER


def _assert(m: Machine, node: s.Assert) -> None:
    atoms = m.budget.atoms
    holds = expressions.test(m, node.test)
    if _cannot_matter(holds, atoms):
        return
    is_small = not m.guard.is_larger_than(MAX_GUARD_NODES)
    if (m.guard.meets(holds) and is_small) or isinstance(node.test, s.Constant):
        stop(m, m.guard & ~holds)


def _delete(m: Machine, node: s.Delete) -> None:
    targets = node.target.items if isinstance(node.target, s.Display) else [node.target]
    for target in targets:
        if not isinstance(target, s.Name):
            store(m, target, MISSING)


def _declare(m: Machine, node: s.Declare) -> None:
    scope = m.frame.scope
    for name in node.names:
        home = scope.top if node.is_global else scope.parent
        while home is not None and home.parent is not None and name not in home.variables:
            home = home.parent
        if home is not None and home is not scope:
            scope.declared[name] = home


def _import(m: Machine, node: s.Import) -> None:
    scope = m.frame.scope
    for binding in node.bindings:
        if m.catchers and not binding.level and (exists := m.knowledge.imports_on.get(binding.module)):
            exceptions.throw(m, ~exists(m.platform), ModuleNotFoundError)
        scopes.assign(m, binding.name, scopes.Imported(scope.module, binding), node)


def _branch(
    m: Machine, condition: Guard, body: list[s.Node], otherwise: list[s.Node], most_nodes: int
) -> None:
    entry, alive = m.guard, m.alive
    m.guard = taken = entry & condition
    run_block(m, body)
    after_body = m.guard
    m.guard = passed = entry & ~condition
    run_block(m, otherwise)
    joined = entry if after_body is taken and m.guard is passed else after_body | m.guard
    m.guard = joined
    if joined is not entry and m.alive is not alive and joined.is_larger_than(most_nodes):
        # Past this size, a check that raises is taken to pass.
        m.guard, m.alive = joined | (entry & ~m.alive), alive


def _if(m: Machine, node: s.If) -> None:
    atoms, choices = m.budget.atoms, m.tests_of_choices
    condition = expressions.test(m, node.test)
    only_raises = len(node.body) == 1 and isinstance(first := node.body[0], s.Jump) and first.kind == "raise"
    if only_raises and _cannot_matter(condition, atoms):
        run_block(m, node.otherwise)
    else:
        # A check that rules out one of a value's alternatives, such as `None`, is worth more nodes.
        is_distinctive = only_raises and m.tests_of_choices != choices
        _branch(
            m, condition, node.body, node.otherwise, MAX_PATH_NODES if is_distinctive else MAX_GUARD_NODES
        )


def _cannot_matter(check: Guard, earlier_atoms: int) -> bool:
    """A check of unknown data that no live value rests on is taken to pass, and leaves no atom."""
    if not check.rests_on_data or check.rests_on_settings:
        return False
    return all(atom.order > earlier_atoms and not _may_be_asked_again(atom) for atom in check.atoms())


def _may_be_asked_again(atom: Atom) -> bool:
    """Whether later code may ask the same question, as a loader asks whether a count is 0."""
    subject = atom.subject
    return (
        atom.may_limit
        and isinstance(subject, Symbol)
        and bool(subject.names or subject.parent or subject.is_option)
    )


def _try(m: Machine, node: s.Try) -> None:
    entry, alive = m.guard, m.alive
    raised = m.atom(default=False, subject=RAISES) if node.handlers else NEVER
    m.guard = entry & ~raised
    with exceptions.catching(m, node.caught) as catchers:
        run_block(m, node.body)
    after = m.guard
    # Where it is known what the body raises, it raises nothing else.
    known = [one.caught.assuming(lambda atom: False if atom is raised.atom else None) for one in catchers]
    unhandled = entry & raised & ~any_of(known)
    for position, (name, handler) in enumerate(node.handlers, 1):
        m.guard = unhandled if position == len(node.handlers) else unhandled & m.atom()
        unhandled &= ~m.guard
        m.guard |= known[position - 1]
        if name and m.guard.possible:
            scopes.assign(m, name, m.unknown(node))
        run_block(m, handler)
        after |= m.guard
    m.guard = after if after.possible else entry & m.alive & alive
    run_block(m, node.final)
    m.guard &= after


def _with(m: Machine, node: s.With, position: int = 0) -> None:
    if position == len(node.items):
        run_block(m, node.body)
        return
    expression, target = node.items[position]
    manager, entry = expressions.evaluate(m, expression), m.guard

    def run_body(entered: Value) -> None:
        if target is not None:
            store(m, target, entered)
        _with(m, node, position + 1)

    if isinstance(manager, iteration.Iterator) and manager.yields_once:
        iteration.run_around(m, manager, run_body, expression)
        return
    if isinstance(manager, Object) and exceptions.SUPPRESSES in manager.memo:
        with exceptions.catching(m, [manager.memo[exceptions.SUPPRESSES]]) as (catcher,):
            run_body(NONE)
        m.guard |= catcher.caught
        return
    run_body(m.each(manager, lambda alternative: iteration.enter(m, alternative, expression)))
    # It is left on every path, those that return or break too.
    after, m.guard = m.guard, entry & m.alive
    for guard, alternative in m.alternatives(manager, entry):
        if isinstance(alternative, Object):
            with m.under(guard):
                iteration.leave(m, alternative, expression)
    m.guard = after


def _loop(m: Machine, node: s.Loop) -> None:
    run = LoopRun(node)
    m.loops.append(run)
    try:
        rounds = _rounds(m, node, run)
        run.is_starting = False
        for present, element in rounds:
            entry = m.guard
            m.guard = entry & present
            if node.target is not None and m.guard.possible:
                store(m, node.target, element)
            run_block(m, node.body)
            run.finishing = (m.guard, run.continued)
            m.guard |= run.continued | (entry & ~present)
            run.continued = NEVER
            if run.is_open and not (m.guard | run.broken).possible:
                m.guard = entry & m.alive
    finally:
        m.loops.pop()
    run_block(m, node.otherwise)
    m.guard |= run.broken


def _rounds(m: Machine, node: s.Loop, run: LoopRun) -> list[tuple[Guard, Value]]:
    if node.target is None:
        _forget_counters(m, node)
        return [(expressions.test(m, node.source), NONE)]
    elements = iteration.iterate(m, expressions.evaluate(m, node.source), node.source)
    numbers = sum(isinstance(item, Const) and type(item.value) in (int, float) for _, item in elements.items)
    is_short = elements.is_exact and len(elements.items) <= _MAX_UNROLLED
    is_configured = elements.are_configured and 0 < len(elements.items) <= iteration.MAX_CONFIGURED
    if (is_short or is_configured) and numbers <= 2:
        run.is_open = False
        return elements.items
    _forget_counters(m, node)
    return [(m.guard, iteration.any_element(m, elements, node.source))]


def _forget_counters(m: Machine, node: s.Loop) -> None:
    """The one run of the body stands for later rounds too, when a constant has changed."""
    variables = m.frame.scope.variables
    for name in node.assigned:
        old = variables.get(name)
        if isinstance(old, Const):
            later: Symbol = m.unknown(node, name)
            scopes.assign(m, name, m.either(~truth(m, later), old, later) if old.value is None else later)


def _define_function(m: Machine, node: s.FunctionDef) -> None:
    decorating.define(m, callables.function_from(m, node))


def _define_class(m: Machine, node: s.ClassDef) -> None:
    decorating.define(m, callables.class_from(m, node))


_RUNNERS: dict[type, Callable[[Machine, Any], None]] = {
    s.Assign: _assign,
    s.AugmentedAssign: _augment,
    s.Evaluate: _evaluate,
    s.Return: _return,
    s.Jump: _jump,
    s.Assert: _assert,
    s.Delete: _delete,
    s.Declare: _declare,
    s.Import: _import,
    s.If: _if,
    s.Try: _try,
    s.With: _with,
    s.Loop: _loop,
    s.FunctionDef: _define_function,
    s.ClassDef: _define_class,
}
