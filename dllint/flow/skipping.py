"""Why a call of a function in sight is not followed, and what must then be forgotten."""

from __future__ import annotations

from typing import NamedTuple

from dllint.flow import callables, calls, construction, scopes
from dllint.flow.core import allowances, limits
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Arguments, Function, Object, Symbol, Value, joined_gap
from dllint.flow.modules import deferred, installed

MAX_DEPTH = 48
MAX_REENTRIES = 2


class Refusal(NamedTuple):
    """Why a call is not followed."""

    reason: str
    # The call was worth following, so it may have stored anything in what it was given.
    is_limit: bool = False


UNRELATED = Refusal("was skipped, as it seems to involve no dataset")
UNPARSED = Refusal("does not parse")
_NO_STEPS = Refusal("is not followed, as the steps for it are used up")
CUT_SHORT = Refusal("is not followed to its end, as the steps are used up")
TOO_DEEP = Refusal("is not followed, as the calls are nested too deeply", is_limit=True)
_PAST_ALLOWANCE = Refusal("is not followed, as the call that it is in is past its limit of steps")
PAST_PACKAGE_STEPS = Refusal("is not read, as the steps for installed packages are used up", is_limit=True)
MISREAD = Refusal("could not be followed to its end", is_limit=True)
THE_SAME = Refusal(f"is not followed again, as it is past the limit of {allowances.DEAR_STEPS} steps")
_TOO_OFTEN = Refusal("is not followed again, as it is past its limit of runs")


def havoc_named_models(m: Machine, function: Function) -> None:
    """Forgets the state of the models that a callback names, as it is not known when that is called."""
    outer, m.skipping = m.skipping, function
    scope: scopes.Scope | None = function.scope
    while scope is not None:
        for found in calls.reachable_nearby(m, _named_by(function, scope.variables)):
            if found.behaviour.is_whole or isinstance(found, Symbol):
                found.behaviour.havoc(m, found)
        scope = scope.parent
    m.skipping = outer


def limit_met(m: Machine, function: Function, arguments: Arguments, is_aside: bool) -> Refusal | None:
    if m.budget.left <= m.reserve // 5 or (m.is_reading and not installed.has_steps(m)):
        return _NO_STEPS
    # Recursion over a config ends where the config does.
    is_reentered = m.running.count(function) >= MAX_REENTRIES
    if len(m.running) >= MAX_DEPTH or (
        is_reentered and not any(map(allowances.is_a_config, arguments.values()))
    ):
        return TOO_DEEP
    if is_aside and allowances.is_spent(m, function, arguments) and not allowances.has_grace(m, function):
        return _NO_STEPS if m.is_on_reserve else _PAST_ALLOWANCE
    is_the_same = None if m.is_reading else allowances.as_a_repeat(m, function, arguments)
    if is_the_same is None:
        return None
    return THE_SAME if is_the_same else _TOO_OFTEN


def skip(m: Machine, function: Function, arguments: Arguments, why: Refusal) -> Value:
    m.skipped_calls += 1
    m.skipping = function
    try:
        return _result_of_skipping(m, function, arguments, why)
    finally:
        m.skipping = None


def _result_of_skipping(m: Machine, function: Function, arguments: Arguments, why: Refusal) -> Value:
    reason, is_cut_short = f"`{function.name}` {why.reason}", why not in (UNRELATED, UNPARSED)
    gap = m.give_up(reason, arguments.node, is_limit=why.is_limit, is_cut_short=is_cut_short)
    if gap.is_limit and m.process is None:
        limits.leave_unknown(m, arguments.values(), gap)
    receiver = arguments.get(0)
    cls = receiver.cls if function.defined_in and isinstance(receiver, Object) else None
    if callables.may_store(m, function, cls):
        for found in calls.reachable_nearby(m, arguments.values(), 0):
            found.gap = joined_gap(found.gap, gap if found.cls else None)
    named = _named_by(function, function.scope.top.variables)
    if cls is not None and isinstance(receiver, Object):
        construction.forget_assigned(m, receiver, function, gap)
        arguments = arguments.shifted([], drop=1)
        named += _named_by(function, receiver.attributes)
        if receiver.behaviour.is_whole:
            receiver.behaviour.havoc(m, receiver)
    for value in named:
        calls.havoc(m, value)
    if why is not UNRELATED:
        _havoc_what_is_held(m, function, arguments)
    construction.forget_given(m, function, arguments, gap)
    result = calls.unfollowed(m, arguments, gap)
    result.taken_from = (*named, *arguments.values())
    if why is UNRELATED and arguments.result_is_used:
        deferred.note(m, function, arguments, result)
    is_query = function.name.startswith(calls.QUERY_PREFIXES)
    return (is_query and calls.query(m, function, function.name, arguments, gap)) or result


def _havoc_what_is_held(m: Machine, function: Function, arguments: Arguments) -> None:
    """Forgets the state of what a skipped function's arguments hold.

    The index cannot see that the function calls their methods.
    """
    members = sorted(callables.members_of(m, function))
    for holder in [found for found in calls.reachable_nearby(m, arguments.values(), 0) if found.cls]:
        methods = (callables.method_of(m, holder, name) for name in members)
        for method in (function, *filter(None, methods)):
            m.skipping = method
            held = [holder] if holder.behaviour.is_whole else _named_by(method, holder.attributes)
            for value in held:
                calls.havoc(m, value)
    m.skipping = function


def _named_by(function: Function, variables: dict[str, Value]) -> list[Value]:
    """A function that is not read may change or return the globals and attributes that it names."""
    return [variables[name] for name in sorted(callables.words_of(function) & variables.keys())]
