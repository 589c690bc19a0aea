"""Makes one value of several. It keeps the conditions that tell them apart only where those can matter."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

from dllint.flow.core import limits, widening
from dllint.flow.core.guards import ALWAYS, DROPPED, NEVER, Guard
from dllint.flow.core.limits import MAX_ALTERNATIVES
from dllint.flow.core.values import Alternative, Choice, Const, Gap, Object, Symbol, Value

if TYPE_CHECKING:
    from dllint.flow.core.machine import Machine

TOO_MANY = Gap(f"it can be more things than the limit of {MAX_ALTERNATIVES}", None, is_limit=True)
MAX_GUARD_NODES = 16
_MAX_UNION_NODES = 2 * MAX_GUARD_NODES
# Tests of unknown data tell this many unknowns or arrays apart, with guards of this many nodes.
_MAX_DATA_ALTERNATIVES = 2
_MAX_DATA_TESTS = 3

# The guard of a choice, a value's own guard in that choice, and the value.
_Leaf = tuple[Guard, Guard, Value]


class _TooIntricate(Exception):
    """The union of many guards can grow without bound, so it is given up half way."""


def joined(m: Machine, alternatives: Iterable[Alternative], within: Guard) -> Value:
    """One value for alternatives whose guards exclude each other.

    The result means something only where `within` holds.
    """
    pairs = [pair for pair in alternatives if pair[0] is not NEVER]
    if not pairs:
        return m.unknown(None)
    first = pairs[0][1]
    for _, value in pairs:
        if value is not first:
            break
    else:
        return first
    groups = _alike(pairs)
    if len(groups) == 1 and type(groups[0][0][2]) in (Const, Symbol):
        return _merged_plain([value for _, _, value in groups[0]])
    if within is not ALWAYS:
        groups = [[(outer.given(within), own, value) for outer, own, value in leaves] for leaves in groups]
    if len(groups) > 1 and _rests_on_much_data(groups):
        groups = _widened(m, groups, is_forced=False)
    if len(groups) > MAX_ALTERNATIVES:
        groups = _widened(m, groups, is_forced=True)
    if len(groups) == 1 and all(value is groups[0][0][2] for _, _, value in groups[0]):
        return groups[0][0][2]
    try:
        return _limited(m, _alternatives_of(groups), within)
    except _TooIntricate:
        return _dropped(m, [_shared(m, leaves) for leaves in _widened(m, groups, is_forced=True)])


def _alike(pairs: Iterable[Alternative]) -> list[list[_Leaf]]:
    groups: dict[Hashable, list[_Leaf]] = {}
    for guard, value in pairs:
        if type(value) is not Choice:
            groups.setdefault(value.likeness(), []).append((guard, ALWAYS, value))
            continue
        for own, alternative in value.alternatives:
            if own.meets(guard):
                groups.setdefault(alternative.likeness(), []).append((guard, own, alternative))
    return list(groups.values())


def _rests_on_much_data(groups: list[list[_Leaf]]) -> bool:
    if sum([isinstance(leaves[0][2], Object) for leaves in groups]) < 2:
        return False
    is_many = len(groups) > _MAX_DATA_ALTERNATIVES
    for leaves in groups:
        for outer, own, _ in leaves:
            is_of_data = outer.rests_on_data or own.rests_on_data
            if is_of_data and (is_many or outer.paths + own.paths > _MAX_DATA_TESTS):
                return True
    return False


def _widened(m: Machine, groups: list[list[_Leaf]], *, is_forced: bool) -> list[list[_Leaf]]:
    """Makes one value of the groups of each family, which needs no atom until something asks about it."""
    found = []
    families = widening.families([leaves[0][2] for leaves in groups], is_forced=is_forced)
    for family in families:
        leaves = [leaf for position in family for leaf in groups[position]]
        if len(family) > 1:
            shared = widening.widened(m, [(own if outer is ALWAYS else outer, v) for outer, own, v in leaves])
            leaves = [(outer, own, shared) for outer, own, _ in leaves]
        found.append(leaves)
    return found


def _merged_plain(values: list[Value]) -> Value:
    merged = values[0]
    for value in values[1:]:
        merged = merged.merged(ALWAYS, value, ALWAYS)
    return merged


def _alternatives_of(groups: list[list[_Leaf]]) -> list[Alternative]:
    largest = max(groups, key=len)
    if len(largest) <= _MAX_DATA_ALTERNATIVES or not isinstance(largest[0][2], Symbol):
        alternatives = [_merged(leaves) for leaves in groups]
    else:
        # An unknown that comes in many ways is simply what the value is where it is nothing else.
        alternatives = [_merged(leaves) for leaves in groups if leaves is not largest]
        rest = ALWAYS
        for guard, _ in alternatives:
            rest = _bounded(rest) & ~guard
        alternatives.insert(groups.index(largest), (rest, _merged_plain([value for _, _, value in largest])))
    return [alternative for alternative in alternatives if alternative[0] is not NEVER]


def _bounded(guard: Guard) -> Guard:
    if guard.paths > _MAX_UNION_NODES and guard.is_larger_than(_MAX_UNION_NODES):
        raise _TooIntricate
    return guard


def _shared(m: Machine, leaves: list[_Leaf]) -> Value:
    """One value for several that are alike, without their guards."""
    values = [value for _, _, value in leaves]
    if type(values[0]) is not Symbol and isinstance(values[0], Object) and len(set(values)) > 1:
        return widening.widened(m, [(outer, value) for outer, _, value in leaves])
    return _merged_plain(values) if isinstance(values[0], Symbol) else values[0]


def _merged(leaves: list[_Leaf]) -> Alternative:
    outer, own, merged = leaves[0]
    covered = own & outer
    for outer, own, value in leaves[1:]:
        if len(leaves) > _MAX_DATA_ALTERNATIVES:
            _bounded(covered)
        guard = own & outer
        covered, merged = covered | guard, merged.merged(covered, value, guard)
    return covered, merged


def _limited(m: Machine, distinct: list[Alternative], within: Guard) -> Value:
    if len(distinct) > 1 and _is_intricate(distinct):
        here = within & m.alive
        left = _alike((guard.given(here), value) for guard, value in distinct if guard.meets(here))
        distinct = [_merged(leaves) for leaves in _widened(m, left, is_forced=True)]
        if len(distinct) > 1 and _is_intricate(distinct):
            return _dropped(m, [value for _, value in distinct])
    if len(distinct) > MAX_ALTERNATIVES:
        distinct = _within_limit(m, distinct)
    if len(distinct) < 2:
        return distinct[0][1] if distinct else m.unknown(None)
    return Choice(tuple(distinct))


def _dropped(m: Machine, values: list[Value]) -> Value:
    """A choice among values whose guards are dropped. Which value it is becomes a new question."""
    m.widenings += 1
    alternatives = _within_limit(m, [(ALWAYS, value) for value in values])
    return Choice(tuple(_picks(m, alternatives, DROPPED))) if len(alternatives) > 1 else values[0]


def _within_limit(m: Machine, alternatives: Sequence[Alternative]) -> list[Alternative]:
    return limits.abridged(m, limits.most_important_first(alternatives), MAX_ALTERNATIVES, TOO_MANY)


def _is_intricate(alternatives: list[Alternative]) -> bool:
    return any(
        guard.paths > MAX_GUARD_NODES and guard.is_larger_than(MAX_GUARD_NODES) for guard, _ in alternatives
    )


def any_among(m: Machine, alternatives: Sequence[Alternative], subject: object) -> Value:
    """Any one of values that can all be there at once, such as a list's items."""
    values = [value for _, value in alternatives]
    if len(values) > _MAX_DATA_ALTERNATIVES:
        families = widening.families(values, is_forced=len(values) > MAX_ALTERNATIVES)
        alternatives = [_one_for(m, [alternatives[position] for position in family]) for family in families]
    elif len({value.likeness() for value in values}) == 1 and type(values[0]) in (Const, Symbol):
        return _merged_plain(values)
    return joined(m, _picks(m, _within_limit(m, alternatives), subject), ALWAYS)


def _one_for(m: Machine, members: list[Alternative]) -> Alternative:
    if len(members) == 1:
        return members[0]
    is_one = len({value.likeness() for _, value in members}) == 1 and type(members[0][1]) is Const
    return ALWAYS, members[0][1] if is_one else widening.widened(m, members)


def _picks(m: Machine, alternatives: Sequence[Alternative], subject: object) -> list[Alternative]:
    present = [guard.given(m.guard) for guard, _ in alternatives]
    present = [ALWAYS if guard.paths > _MAX_DATA_TESTS else guard for guard in present]
    picks, untaken = [], ALWAYS
    for position, (_, value) in enumerate(alternatives[:-1]):
        taken = untaken & present[position]
        # There is nothing to choose where no later one is there.
        if any(present[position].meets(later) for later in present[position + 1 :]):
            taken &= m.atom(subject=subject)
        picks.append((taken, value))
        untaken &= ~taken
    return [*picks, (untaken, alternatives[-1][1])]
