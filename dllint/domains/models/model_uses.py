"""The uses of models: what each call is given, and whether what it gives reaches `backward`."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains import models
from dllint.domains.arrays import Array, Traits
from dllint.domains.arrays.devices import IN_FORWARD
from dllint.domains.loaders import LOADER
from dllint.domains.models import model_modes
from dllint.flow import calls, decorating
from dllint.flow.core.evidence import Precedent
from dllint.flow.core.guards import NEVER, Guard
from dllint.flow.core.machine import LoopRun, Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import MISSING, Arguments, Object, Stack, Symbol, Value, constant
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node


@dataclass(eq=False)
class ModelUse:
    """A call of a model, of a part of one or of one of its methods. An unknown may turn out to be none."""

    model: Object
    # The main input.
    input: Value
    # What each array that it can be was like at the call. Later code may change one in place.
    traits: dict[Value, Traits]
    # The loaders, or the unknowns that stand for some, that the input can come from.
    sources: tuple[Object, ...]
    node: Node
    stack: Stack
    guard: Guard
    loops: tuple[LoopRun, ...]
    time: int
    # The names of the functions that are running.
    callers: tuple[str, ...]
    # No other model's `forward` is running.
    is_outermost: bool
    result_is_used: bool
    has_no_gradients: bool
    # True in training mode, False in evaluation mode, else MISSING; and the parts that are not in training.
    mode: Value = MISSING
    frozen_parts: tuple[Object, ...] = ()
    # Where a `backward` comes after the call in the same round.
    trains: Guard = NEVER

    @property
    def source(self) -> Object | None:
        return self.sources[0] if self.sources else None


# On a loader: where a loop over it calls `backward`.
_TRAINS = Slot[Guard]()
# On a loader: what a model makes of its batches is compared with another part of them.
IS_SCORED = Slot[bool]()
# On an unknown that is called: whether it proves to be a model.
_PROVES_A_MODEL = Slot[Precedent]()
# Slots of the world.
NO_GRAD_DEPTH = Slot[int]()
_USES = Slot[list[ModelUse]]()
_BACKWARD_LOOPS = Slot[list[tuple[LoopRun, ...]]]()


def uses(m: Machine) -> list[ModelUse]:
    return m.world.memo.setdefault(_USES, [])


def outermost_uses(m: Machine) -> list[ModelUse]:
    """The uses outside any `forward`, less the calls of unknowns that never proved to be models."""
    return [use for use in uses(m) if use.is_outermost and is_of_a_model(use)]


def is_of_a_model(use: ModelUse) -> bool:
    return any(map(models.is_model, models.ancestors(use.model)))


def proof_of_a_model(unknown: Object) -> Precedent:
    return unknown.memo.setdefault(_PROVES_A_MODEL, Precedent())


def note_model(unknown: Object) -> None:
    unknown.memo[models.IS_MODEL] = proof_of_a_model(unknown).is_seen = True


def has_no_gradients(m: Machine) -> bool:
    decorators = (name for function in m.running for name in decorating.library_decorators(m, function))
    return bool(m.world.state.get(NO_GRAD_DEPTH)) or any(
        m.index.topic_of(name) & Topic.NO_GRAD for name in decorators
    )


def main_input(m: Machine, inputs: list[Value]) -> tuple[Value, Array | None]:
    """The first input that comes from a loader, or else the first with an array in it; and that array."""
    found: list[tuple[Value, Array]] = []
    for value in inputs[:4]:
        arrays = [part for part in calls.reachable_nearby(m, [value], 1) if isinstance(part, Array)]
        found += [(value if array in m.possible_values(value) else array, array) for array in arrays]
    batches = [pair for pair in found if pair[1].traits.batch_of]
    if not batches and inputs and isinstance(m.narrow(inputs[0]), Symbol):
        # What follows an unknown may be only a mask or a state.
        return inputs[0], None
    return next(iter(batches or found), (inputs[0] if inputs else MISSING, None))


def _sources_of(m: Machine, given: Value) -> tuple[Object, ...]:
    """Where the trail of an input is lost, it comes from the loader that is being iterated."""
    arrays = [alternative for alternative in m.possible_values(given) if isinstance(alternative, Array)]
    sources = [array.traits.batch_of for array in arrays if array.traits.batch_of]
    if not sources and not any(array.traits.is_made_up or array.traits.image_format for array in arrays):
        running = next((loop for loop in reversed(m.loops) if loop.sources), None)
        sources = running.sources if running else []
    return tuple(dict.fromkeys(sources))


def note_use(m: Machine, model: Object, given: Value, array: Array | None, arguments: Arguments) -> None:
    is_outermost = not m.world.state.get(IN_FORWARD)
    if m.process is not None or m.loading or not (is_outermost or (array and array.traits.image_format)):
        return
    use = ModelUse(
        model,
        given,
        {found: found.traits for found in m.possible_values(given) if isinstance(found, Array)},
        _sources_of(m, given),
        arguments.node,
        m.stack,
        m.guard,
        tuple(m.loops),
        m.tick(),
        tuple(function.name for function in m.running),
        is_outermost,
        arguments.result_is_used,
        has_no_gradients(m),
    )
    if is_outermost:
        use.mode = model_modes.mode_of(m, model)
        parts = model_modes.parts_with_a_mode(m, model)
        use.frozen_parts = tuple(part for part in parts if constant(model_modes.mode_of(m, part)) is not True)
    uses(m).append(use)


def note_backward(m: Machine, loss: Value | None) -> None:
    """What has gone through a model in this round is training data."""
    running = tuple(m.loops)
    m.world.memo.setdefault(_BACKWARD_LOOPS, []).append(running)
    sources = [*next((loop.sources for loop in reversed(running) if loop.sources), [])]
    if isinstance(loss, Array) and loss.traits.batch_of is not None:
        sources.append(loss.traits.batch_of)
    for use in uses(m):
        if _is_in_the_round(m, use, running, sources) and use.guard.meets(m.guard):
            use.trains |= m.guard
            sources += [source for source in use.sources if source not in sources]
            if not use.has_no_gradients:
                proof_of_a_model(use.model).is_seen = True
    for source in sources:
        source.memo[_TRAINS] = trains(source) | m.guard
        if loader := source.state.get(LOADER):
            loader.trains = trains(source)


def _is_in_the_round(m: Machine, use: ModelUse, running: tuple[LoopRun, ...], sources: list[Object]) -> bool:
    if use.loops == running[: len(use.loops)]:
        # What is computed once, before a training loop starts, cannot be trained in each of its rounds.
        later_loops = running[len(use.loops) :]
        is_repeated = any(loop.is_open for loop in use.loops)
        return is_repeated or not any(_has_its_own_inputs(m, loop) for loop in later_loops)
    is_below = running == use.loops[: len(running)]
    has_other_data = any(loop.sources for loop in use.loops[len(running) :]) and use.source not in sources
    return is_below and not use.has_no_gradients and not has_other_data


def _has_its_own_inputs(m: Machine, loop: LoopRun) -> bool:
    """Whether a loop takes batches, or calls a model anew in each round."""
    return bool(loop.sources) or (loop.is_open and any(loop in use.loops for use in uses(m)))


def note_comparison(arrays: list[Array]) -> None:
    """Notes that a loss, or an operator such as `==`, compares these arrays."""
    if any(array.traits.is_output for array in arrays):
        for array in arrays:
            if array.traits.batch_of and not array.traits.is_output:
                array.traits.batch_of.memo[IS_SCORED] = True


def note_adjusted_batches(m: Machine) -> None:
    """An unknown that is no model, and whose result goes to one, is a step of preparation."""
    through_an_unknown = set()
    for use in uses(m):
        loader = use.source.state.get(LOADER) if use.source else None
        if loader and not is_of_a_model(use):
            through_an_unknown.add(loader)
        elif loader in through_an_unknown and isinstance(use.input, Array) and use.input.traits.is_output:
            assert loader is not None
            loader.batches_are_adjusted = True


def trains(source: Object) -> Guard:
    return source.memo.get(_TRAINS, NEVER)


def has_trained(m: Machine, within: LoopRun | None = None) -> bool:
    return any(within is None or within in loops for loops in m.world.memo.get(_BACKWARD_LOOPS, ()))
