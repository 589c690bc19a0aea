"""A loader's worker count and start method, and what happens when it is iterated."""

from __future__ import annotations

from collections.abc import Callable

from dllint.domains.facts import Iteration, Loader, Workers
from dllint.domains.loaders import start_methods
from dllint.flow.core.conditions import above
from dllint.flow.core.guards import NEVER, Guard, any_of
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import MISSING, TRUE, Const, Object, Symbol, Value, is_none
from dllint.flow.intrinsics.python import has_one_round
from dllint.syntax.tree import Node

LOADER = Slot[Loader]()
MOVES_BATCHES = Slot[Value]()
_PICKLE_RESULTS = Slot[list[Guard]]()
# When a distributed sampler shuffles, and has not been told the epoch.
SHUFFLES = Slot[Guard]()
# On a sampler that gives each index once: whether it does so in order.
WHOLE_IN_ORDER = Slot[bool]()
# On the world: when each iteration so far has started workers.
WORKERS_STARTED = Slot[list[Guard]]()
# What a loader holds is being pickled, which runs the constructors that were put off.
IS_SENDING = Slot[bool]()


# What the analysis does when workers start, and whether that includes a fetch.
WORKER_PHASE = Slot[Callable[[Machine, Loader, Iteration, bool], None]]()
# How many conditions a loader fetches under. What it sends is looked at under every one.
_MAX_FETCHES = 2


def count_of(m: Machine, count: Value, node: Node | None) -> Workers:
    alternatives = m.alternatives(count)
    known = any_of(
        guard
        for guard, alternative in alternatives
        if isinstance(alternative, Const) or getattr(alternative, "default", None)
    )
    some = above(m, count, 0)
    origin = next((_origin(alternative) for guard, alternative in alternatives if guard.meets(some)), None)
    described = dict.fromkeys(_described(alternative) for _, alternative in alternatives)
    return Workers(some, above(m, count, 1), known, origin or node, " or ".join(described))


def _origin(count: Value) -> Node | None:
    default = count.default if isinstance(count, Symbol) else None
    return (default and default.origin) or count.origin


def _described(count: Value) -> str:
    if isinstance(count, Const):
        return str(count.value)
    if not isinstance(count, Symbol) or not count.label:
        return "unknown"
    if count.default is None or not count.is_option:
        return count.label
    return f"{count.label} (default {count.default.value})"


def start(m: Machine, loader: Loader, node: Node) -> None:
    """Starts a loader's workers, as iterating it does."""
    repeats = [loop for loop in m.loops if not loop.is_starting and not loop.sources]
    repeats = [loop for loop in repeats if not has_one_round(m, loop)]
    is_script = m.script is not None and not m.loading and m.process is None
    started = Iteration(
        loader,
        node,
        m.stack,
        m.guard,
        m.guard & ~m.is_main if is_script else NEVER,
        repeats[-1].node if repeats else None,
        tuple(m.loops),
    )
    if m.loops and m.loops[-1].is_starting:
        m.loops[-1].sources.append(loader.target)
    loader.was_iterated = True
    apply_start_method(m, loader)
    m.facts.append(started)
    m.world.memo.setdefault(WORKERS_STARTED, []).append(m.guard & loader.workers.some)
    pickle_results = loader.target.memo.setdefault(_PICKLE_RESULTS, [])
    if m.guard.implies(any_of(pickle_results)):
        return
    pickle_results.append(m.guard)
    m.knowledge.parts[WORKER_PHASE](m, loader, started, len(pickle_results) <= _MAX_FETCHES)


def forget_pickle_results(loader: Loader) -> None:
    """Makes the next workers receive the dataset anew, since it has changed."""
    loader.target.memo.pop(_PICKLE_RESULTS, None)


def apply_start_method(m: Machine, loader: Loader) -> None:
    """Settles how a loader's workers start on each platform."""
    context = loader.target.attributes.get("multiprocessing_context", MISSING)
    loader.methods = start_methods.in_force(m, context).working_on(m.platform)
    loader.preloaded = m.world.state.get(start_methods.PRELOADED, ("__main__",))


def hand_over(m: Machine, loader: Object) -> None:
    """Records that a framework now places the loader's batches and sets its sampler's epoch."""
    m.replace(loader.state, MOVES_BATCHES, TRUE)
    loader.state[LOADER].escaped = True


def samplers_of(m: Machine, loader: Loader) -> list[Value]:
    """All the samplers that may choose a loader's samples."""
    given = (loader.arguments.get(name, MISSING) for name in ("sampler", "batch_sampler"))
    alternatives = (alternative for value in given for _, alternative in m.alternatives(value, loader.guard))
    return [
        alternative for alternative in alternatives if alternative is not MISSING and not is_none(alternative)
    ]


def reads_it_all(m: Machine, loader: Loader) -> bool:
    """Whether a loader is known to go through the whole of its dataset."""
    samplers = samplers_of(m, loader)
    return not loader.is_open and all(
        isinstance(one, Object) and WHOLE_IN_ORDER in one.memo for one in samplers
    )
