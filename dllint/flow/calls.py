"""Calls: dispatch on the callee, binding of arguments, and running a function's body."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dllint.flow import (
    attributes,
    callables,
    construction,
    containers,
    iteration,
    scopes,
    skipping,
    statements,
)
from dllint.flow.core import allowances, limits
from dllint.flow.core.conditions import assume_true
from dllint.flow.core.guards import ALWAYS, Guard, OutOfSteps
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import OPERATIONS_PER_STEP, Frame, Machine
from dllint.flow.core.values import (
    MISSING,
    NONE,
    Arguments,
    Choice,
    Class,
    Const,
    Elements,
    External,
    Function,
    Gap,
    Items,
    Method,
    Object,
    Symbol,
    Table,
    Value,
    gap_of,
)
from dllint.flow.modules import deferred, installed
from dllint.syntax.tree import FunctionDef, Node, Parameter, Yield, last_word, walk

# The most nodes that a callee's checks, and the whole guard with them, may have to be kept in the caller.
_MAX_CHECKS, _MAX_CHECKED_PATH = 16, 32
QUERY_PREFIXES = ("is_", "has_", "get_", "startswith", "endswith", "exists")


def call(m: Machine, callee: Value, arguments: Arguments) -> Value:
    if type(callee) is Choice:
        return m.each(callee, lambda alternative: call(m, alternative, arguments))
    if isinstance(callee, Symbol) and callee.gap and callee.gap.is_limit and m.process is None:
        limits.leave_unknown(m, [callee, *arguments.values()], callee.gap)
    result = _call_one(m, callee, arguments) or unfollowed(m, arguments, gap_of_result(m, callee, arguments))
    if type(callee) is External or (isinstance(callee, Object) and callee.gap):
        deferred.note(m, callee, arguments, result)
    return result


def gap_of_result(m: Machine, callee: Value, arguments: Arguments) -> Gap | None:
    """Why the result of a call that nothing understood may be more than plain data."""
    if isinstance(callee, External):
        if m.knowledge.gives_data.get(callee.name):
            return None
        return m.give_up(f"dllint does not know what `{callee.name}` gives", arguments.node)
    owner = callee.parent[0] if isinstance(callee, Symbol) and callee.parent else callee
    if isinstance(owner, Object) and owner.cls and owner.partly_known:
        return owner.gap
    if isinstance(callee, Symbol) and not (callee.parent or callee.gap or callee.type_name):
        return m.give_up("what is called here is not known", arguments.node)
    gap = gap_of(callee)
    if gap is not None and any(isinstance(own.source, Items) for own in (gap, *gap.others)):
        # That a list's items pickle says nothing of what they give.
        return replace(gap, source=None, others=())
    return gap


def call_method(m: Machine, receiver: Value, name: str, arguments: Arguments) -> Value:
    return call(m, attributes.get_attribute(m, receiver, name, arguments.node), arguments)


def call_special(m: Machine, target: Object, name: str, given: list[Value], node: Node) -> Value | None:
    """Calls a method such as `__iter__`, if one of the project's classes defines it."""
    method = callables.method_of(m, target, name)
    return None if method is None else call(m, method, Arguments(node, [target, *given]))


def _call_one(m: Machine, callee: Value, arguments: Arguments) -> Value | None:
    if isinstance(callee, Method):
        return _call_function(m, callee.function, arguments.shifted([callee.receiver]))
    if (
        isinstance(callee, Function | Class)
        and callee.definition
        and (taught := m.index.taught_name(callee.definition))
    ):
        return _call_library(m, taught, arguments)
    if isinstance(callee, Function):
        return _call_function(m, callee, arguments)
    if isinstance(callee, Class):
        return construction.instantiate(m, callee, arguments)
    if isinstance(callee, External):
        return _call_library(m, callee.name, arguments)
    if not isinstance(callee, Object):
        return None
    if own := callables.method_of(m, callee, "__call__"):
        return _call_function(m, own, arguments.shifted([callee]))
    if isinstance(callee, Symbol) and callee.parent is not None:
        receiver, name = callee.parent
        if name == "__init__":
            construction.construct_by_bases(m, receiver, arguments)
            return NONE
        if name == "__getstate__" and receiver.cls and not callables.unread_base(m, receiver.cls):
            state = containers.view_of_attributes(m, receiver, arguments.node)
            return call(m, External("builtins.dict"), Arguments(arguments.node, [state]))
        if result := receiver.behaviour.method(m, receiver, name, arguments):
            return result
        if name.startswith(QUERY_PREFIXES):
            return query(m, callee, name, arguments, gap_of_result(m, callee, arguments))
    return callee.behaviour.call(m, callee, arguments)


def _call_library(m: Machine, name: str, arguments: Arguments) -> Value | None:
    owner, _, last = name.rpartition(".")
    receiver = arguments.get(0)
    if last == "__init__" and isinstance(receiver, Object):
        construction.construct_by_bases(m, receiver, arguments.shifted([], drop=1), [External(owner)])
        return NONE
    known = m.knowledge.callables.get(name)
    is_class = last[:1].isupper()
    if isinstance(known, Behaviour):
        if is_class or name in m.knowledge.vocabulary.taught:
            return construction.construct_library_object(m, name, known, arguments)
    elif known is not None and (result := known(m, name, arguments)):
        return result
    if m.project.may_be_installed(name) and m.knowledge.should_read(m, name):  # noqa: SIM102
        if installed.has_steps(m) and (source := installed.source_of(m, name, arguments.node)):
            return call(m, source, arguments)
    if result := m.knowledge.unmodelled(m, name, arguments):
        return result
    if is_class:
        opaque = assume_true(unfollowed(m, arguments, gap_of_result(m, External(name), arguments)))
        opaque.type_name, opaque.kept = name, arguments
        return opaque
    if last.startswith(QUERY_PREFIXES):
        return query(m, m.world, name, arguments, gap_of_result(m, External(name), arguments))
    return None


def query(m: Machine, subject: Object, name: str, arguments: Arguments, gap: Gap | None) -> Value | None:
    """A question about constants has the same answer each time."""
    given = list(arguments.values())
    if not all(isinstance(value, Const) for value in given):
        return None
    key = ("query", name, *(value.value for value in given if isinstance(value, Const)))
    return subject.children.setdefault(key, m.unknown(arguments.node, f"{name.rpartition('.')[2]}()", gap))


def reachable_nearby(m: Machine, values: Iterator[Value] | list[Value], depth: int = 2) -> Iterator[Object]:
    """The objects among some values and in their containers."""
    for value in values:
        for alternative in m.possible_values(value):
            if not isinstance(alternative, Object):
                continue
            yield alternative
            inner: list[Value] = []
            if isinstance(alternative, Items):
                inner = [item for _, item in alternative.items[:12]]
            elif isinstance(alternative, Table) and not alternative.is_shut:
                inner = [*list(alternative.entries.values())[:24], *(item for _, item in alternative.loose)]
            elif isinstance(alternative, iteration.Iterator):
                inner = [*alternative.sources]
            if inner and depth:
                yield from reachable_nearby(m, inner, depth - 1)


def havoc(m: Machine, value: Value) -> None:
    """Forgets what unread code may have changed in a value and in what it holds."""
    for found in reachable_nearby(m, [value]):
        found.behaviour.havoc(m, found)


def unfollowed(m: Machine, arguments: Arguments, gap: Gap | None = None) -> Symbol:
    """The result of a call that is not read."""
    for found in reachable_nearby(m, arguments.values()):
        found.behaviour.escape(m, found, arguments)
        if isinstance(found, Function):
            skipping.havoc_named_models(m, found)
    return m.unknown(arguments.node, f"{last_word(arguments.node)}()", gap)


def _call_function(m: Machine, function: Function, arguments: Arguments) -> Value | None:
    if installed.defines(function):
        with installed.reading(m):
            return _call_installed(m, function, arguments)
    definition = function.definition
    is_wanted = m.is_registering or m.is_reading or m.knowledge.should_follow(m, function, arguments)
    is_aside = is_wanted and not (m.is_registering or m.is_reading) and not m.knowledge.is_a_goal(m, function)
    refusal = skipping.limit_met(m, function, arguments, is_aside) if is_wanted else skipping.UNRELATED
    node = None if refusal else callables.function_node(m, function)
    if refusal and refusal is not skipping.THE_SAME and definition is not None and definition in m.relevant:
        m.passed_over[definition] = f"a call of `{function.name}` {refusal.reason}"
    if node is None:
        return skipping.skip(m, function, arguments, refusal or skipping.UNPARSED)
    function.was_called = True
    _note_followed(m, function, node, arguments)
    guard, alive, left, outer = m.guard, m.alive, m.budget.left, m.allowance
    m.allowance = allowances.for_a_call(m, function) if is_aside else None
    try:
        return run_function(m, function, node, arguments)
    except OutOfSteps:
        if m.ran_out:
            raise
        # One long function is given up, so that it does not hide what its callers go on to do.
        m.ran_out, m.guard, m.alive = True, guard, alive
        m.budget.left, m.budget.operations_left = m.reserve // 5, m.reserve * OPERATIONS_PER_STEP // 5
        return skipping.skip(m, function, arguments, skipping.CUT_SHORT)
    finally:
        m.allowance = outer
        allowances.charge(m, function, left - m.budget.left)


def _call_installed(m: Machine, function: Function, arguments: Arguments) -> Value:
    """Little of a package is ever entered, so from there on every call is followed while its steps last."""
    if not installed.has_steps(m):
        return skipping.skip(m, function, arguments, skipping.PAST_PACKAGE_STEPS)
    if len(m.running) >= skipping.MAX_DEPTH or m.running.count(function) >= skipping.MAX_REENTRIES:
        return skipping.skip(m, function, arguments, skipping.TOO_DEEP)
    node = callables.function_node(m, function)
    if node is None:
        return skipping.skip(m, function, arguments, skipping.UNPARSED._replace(is_limit=True))
    function.was_called = True
    guard, alive, m.returned_on = m.guard, m.alive, m.guard
    try:
        result = run_function(m, function, node, arguments)
    except OutOfSteps:
        # Not every step is a call that can be refused.
        m.guard, m.alive = guard, alive
        return skipping.skip(m, function, arguments, skipping.PAST_PACKAGE_STEPS)
    is_needed = function.name == "__init__" or not installed.is_installed(arguments.node)
    if is_needed and guard.by_default and not m.returned_on.by_default:
        # The program is taken to run, so a check that it seems to fail has been misread.
        m.guard, m.alive = guard, alive
        return skipping.skip(m, function, arguments, skipping.MISREAD)
    return result


def _note_followed(m: Machine, function: Function, node: FunctionDef, arguments: Arguments) -> None:
    gets_anything = arguments.extra and arguments.extra.is_assumed and len(node.parameters) > 1
    if function.definition is None or gets_anything or m.is_reading:
        return
    m.followed.add(function.definition)
    if m.runs_a_program and any(type(given) is Symbol and given.is_assumed for given in arguments.values()):
        m.guessed.add(function.definition)


def run_function(m: Machine, function: Function, node: FunctionDef, arguments: Arguments) -> Value:
    scope = scopes.Scope("function", function.scope.module, function.scope, m.guard)
    _bind(m, function, node, arguments, scope.variables)
    receiver = arguments.get(0) if function.defined_in else None
    if not node.is_generator:
        return _run_body(m, node, Frame(scope, function, receiver), arguments.node)

    def produce(at: Node) -> Elements:
        frame = Frame(scope, function, receiver, at_yield=made.at_yield)
        if m.budget.left > m.reserve // 5 and len(m.running) < skipping.MAX_DEPTH:
            scope.born = m.guard
            _run_body(m, node, frame, at)
            return Elements(frame.yields)
        reason = f"`{function.name}` is not followed, as the steps are used up"
        return Elements([], gap=m.give_up(reason, at, is_cut_short=True))

    made = iteration.new_iterator(m, "generator", arguments.node, produce, *arguments.values())
    made.yields_once = bool(node.decorators) and sum(isinstance(part, Yield) for part in walk(node.body)) == 1
    return made


def _run_body(m: Machine, node: FunctionDef, frame: Frame, site: Node) -> Value:
    assert frame.function is not None
    entry, alive, stack = m.guard, m.alive, m.stack
    m.stack = (*stack, site)
    m.running.append(frame.function)
    try:
        with m.inside(frame):
            statements.run_block(m, node.body)
    finally:
        m.running.pop()
        m.stack = stack
    results = [*frame.returns, (m.guard, Const(None, node.name or node))]
    returned = m.returned_on = entry & m.alive
    if m.alive is not alive and _is_worth_keeping(m, entry, returned):
        m.guard = returned
    else:
        m.guard, m.alive = entry, alive
    for catcher in m.catchers:
        m.guard &= ~catcher.caught
    return m.choice(results, returned)


def _is_worth_keeping(m: Machine, entry: Guard, returned: Guard) -> bool:
    """What a callee's checks rule out holds in its caller too, but guards must not grow without end."""
    if m.catchers or not returned.by_default:
        return False
    checks = returned.given(entry)
    return not checks.rests_on_data and checks.paths <= _MAX_CHECKS and returned.paths <= _MAX_CHECKED_PATH


def _bind(
    m: Machine, function: Function, node: FunctionDef, arguments: Arguments, variables: dict[str, Value]
) -> None:
    positional = list(arguments.positional)
    keywords = dict(arguments.keywords)
    for parameter in node.parameters:
        name = parameter.name.id
        if parameter.kind == "*":
            rest = [(ALWAYS, value) for value in positional] + (
                arguments.spread.items if arguments.spread else []
            )
            is_exact = not arguments.has_spread or (
                arguments.spread is not None and arguments.spread.is_exact
            )
            gap = gap_of(arguments.spread or arguments.extra)
            elements = Elements(rest, is_exact, None if is_exact else gap)
            variables[name] = containers.new_items(m, "tuple", elements, parameter.name)
            positional = []
        elif parameter.kind == "**":
            table = variables[name] = containers.new_table(m, parameter.name)
            table.entries, table.source = keywords, arguments.extra
        else:
            given = (
                positional.pop(0) if positional and parameter.kind == "plain" else keywords.pop(name, MISSING)
            )
            value = m.present(given, lambda p=parameter: _not_given(m, function, p, arguments))  # type: ignore[misc]
            if isinstance(value, Object) and not value.names:
                statements.give_name(m, value, name)
            variables[name] = value


def _not_given(m: Machine, function: Function, parameter: Parameter, arguments: Arguments) -> Value:
    name = parameter.name.id
    default = callables.defaults_of(m, function).get(name)
    extra = arguments.extra
    if extra is not None and name in extra.attributes:
        return extra.attributes[name]
    if default is not None and extra is None and not (arguments.has_spread and parameter.kind == "plain"):
        return default
    every = (declare(m, function).get(name) for declare in m.knowledge.declared_options)
    declared = next(filter(None, every), None)
    return declared or construction.assumed_parameter(m, function, parameter, default, extra)
