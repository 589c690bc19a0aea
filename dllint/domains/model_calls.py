"""Calling a model: whether its inputs are on its device, and which data it is trained on."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains import devices, scaling
from dllint.domains.arrays import NOWHERE, Array, Place, Traits, new_array
from dllint.domains.devices import IN_FORWARD, MOVE_COUNT
from dllint.domains.facts import DeviceClash, Loader, Mistake
from dllint.domains.loaders import LOADER
from dllint.domains.models import (
    HAS_MOVED_PARTS,
    HAS_TRAINED,
    LAST_WAS_EVAL,
    NO_GRAD_DEPTH,
    SCATTERS,
    Event,
    ancestors,
    has_weights,
    history_of,
    mode_of,
    place_of,
)
from dllint.domains.survey import SURVEY, project_uses
from dllint.flow import attributes, calls, containers, decorating, definitions
from dllint.flow.copying import replace
from dllint.flow.guards import ALWAYS, NEVER, Guard
from dllint.flow.machine import LoopRun, Machine
from dllint.flow.slots import Slot
from dllint.flow.values import (
    MISSING,
    Arguments,
    Function,
    Items,
    Object,
    Symbol,
    Table,
    Value,
)
from dllint.index.vocabulary import Topic
from dllint.source.discovery import is_inside
from dllint.syntax.outline import Piece
from dllint.syntax.tree import Node

_MOVE_WORDS = {"to", "cuda", "type_as", "device"}

_HOST_WORDS = {"cpu", "numpy", "item", "tolist"}


@dataclass(frozen=True)
class ModelCall:
    model: Object
    input: Array
    node: Node
    guard: Guard
    # True in training mode, False in evaluation mode, else unknown.
    mode: Value
    # The names of the functions that are running.
    callers: tuple[str, ...]
    has_no_gradients: bool
    # The last switch of any model's mode was to evaluation.
    follows_eval: bool


# What a message calls each type that a float32 layer rejects.
NOT_FLOAT32 = {"int": "an integer", "uint8": "an integer", "float64": "a float64"}

# On a loader.
_TRAINS = Slot[Guard]()

# Of the world.
_CALLS = Slot[list[ModelCall]]()

_AWAITING_BACKWARD = Slot[list[tuple[Object, tuple[LoopRun, ...]]]]()


def calls_made(m: Machine) -> list[ModelCall]:
    return m.world.memo.setdefault(_CALLS, [])


def place_of_value(m: Machine, value: Value) -> Place:
    """The place of a tensor over all that the value can be."""
    place, covered = NOWHERE, NEVER
    for guard, option in m.options(value):
        is_tensor = isinstance(option, Array) and option.traits.kind == "tensor"
        part = option.place if isinstance(option, Array) and is_tensor else NOWHERE
        place = part if covered is NEVER else place.merged(covered, part, guard)
        covered |= guard
    return place


def inputs_of(m: Machine, arguments: Arguments) -> list[tuple[Value, Node]]:
    """A call's arguments with their expressions, the main input first."""
    given = [(value, arguments.node_of(position)) for position, value in enumerate(arguments.positional)]
    given += [
        (value, arguments.nodes[name])
        for name, value in arguments.keywords.items()
        if name in arguments.nodes
    ]
    for value, node in arguments.splatted:
        entries = (
            [part for _, _, part in containers.entries_of(m, value)] if isinstance(value, Table) else [value]
        )
        given += [(entry, node) for entry in entries]
    return given


def first_array(m: Machine, value: Value) -> Array | None:
    return next((found for found in calls.reachable_nearby(m, [value], 1) if isinstance(found, Array)), None)


def call(m: Machine, model: Object, arguments: Arguments, *, checked: int = 1) -> Value:
    """Calls a model. Where `forward` is not visible, the first `checked` inputs must be on its device."""
    inputs = inputs_of(m, arguments)
    arrays = [array for value, _ in inputs[:4] if (array := first_array(m, value))]
    main = next((array for array in arrays if array.traits.batch_of), next(iter(arrays), None))
    is_outermost = not m.world.state.get(IN_FORWARD)
    for value, _ in inputs:
        if isinstance(value, Table):
            # Some models write their results into the batch.
            value.was_lent = True
    if main is not None and is_outermost:
        _note_call(m, model, main, arguments.node)
    if is_outermost and m.process is None:
        history_of(m).append(
            Event(
                "call",
                model,
                arguments.node,
                m.guard,
                tuple(m.loops),
                mode_of(m, model),
                _has_no_gradients(m),
            )
        )
    suspects = _suspects(m, model, inputs, arguments.node, is_outermost)
    if main is None or not m.guard.implies(main.place.cpu) or place_of(m, model).gpu.possible:
        devices.note_settled(m, arguments.node)
    forward = definitions.method_of(m, model, "forward")
    odd_type = next(
        (at for value, at in inputs if isinstance(value, Array) and value.traits.dtype in NOT_FLOAT32),
        None,
    )
    result = None
    is_telling = suspects or odd_type or _are_mixed(m, inputs) or _may_rescale(m, main, forward)
    if forward is None or not _may_rescale(m, main, forward):
        scaling.note_input(m, inputs[0][0] if inputs else MISSING, arguments.node)
    if forward is not None and (is_telling or forward.piece is None or forward.piece in m.relevant):
        result = _run_forward(m, model, forward, arguments, suspects, odd_type)
    elif (
        forward is None and not model.cls and (sure := [c for position, c in suspects if position < checked])
    ):
        if not isinstance(model, Symbol):
            m.facts.append(sure[0])
        elif not m.world.state[SURVEY].forwards_move:
            m.facts.append(replace(sure[0], is_model_visible=False))
    if isinstance(result, Array) and not suspects:
        return result
    place = place_of(m, model)
    if not m.guard.meets(place.gpu) and inputs:
        given = place_of_value(m, inputs[0][0])
        is_followed = main is not None and main.traits.batch_of and _leaves_inputs_alone(m, model, forward)
        place = (
            replace(given, is_assumed=True)
            if is_followed and not place.cpu.possible and given.cpu is ALWAYS
            else replace(given, cpu=given.cpu & place.cpu)
        )
    if suspects or (forward is not None and _HOST_WORDS & definitions.members_of(m, forward)):
        place = NOWHERE
    traits = Traits(
        is_plain=False, may_be_scalar=True, batch_of=main and main.traits.batch_of, is_output=True
    )
    return new_array(m, arguments.node, traits, replace(place, made_in_forward=False))


def _may_rescale(m: Machine, given: Array | None, forward: Function | None) -> bool:
    if given is None or given.traits.picture is None or forward is None or forward.piece is None:
        return False
    return m.index.entry(forward.piece).has_byte_range


def _are_mixed(m: Machine, inputs: list[tuple[Value, Node]]) -> bool:
    """Part of a batch is left on the CPU beside something that is not, as a loss may get them."""
    arrays = [found for value, _ in inputs for found in m.alternatives(value) if isinstance(found, Array)]
    is_left = any(array.traits.batch_of and m.guard.implies(array.place.cpu) for array in arrays)
    return is_left and any(m.guard.meets(array.place.gpu) for array in arrays)


def _leaves_inputs_alone(m: Machine, model: Object, forward: Function | None) -> bool:
    """Then a model of an unknown device either fails on its input, or gives its result where that is."""
    if forward is not None:
        return not model.memo.get(SCATTERS) and not _MOVE_WORDS & definitions.members_of(m, forward)
    is_plain = isinstance(model, Symbol) and model.is_assumed
    return is_plain and not (m.world.state[SURVEY].forwards_move or project_uses(m, Topic.PARALLEL))


def _suspects(
    m: Machine, model: Object, inputs: list[tuple[Value, Node]], node: Node, is_outermost: bool
) -> list[tuple[int, DeviceClash]]:
    found: list[tuple[int, DeviceClash]] = []
    for position, (value, at) in enumerate([] if model.memo.get(SCATTERS) else inputs):
        given = place_of_value(m, value.items[0][1] if isinstance(value, Items) and value.items else value)
        if (guard := devices.clash(m, place_of(m, model), given)).possible:
            found.append(
                (position, DeviceClash(node, guard, True, at, given, place_of(m, model), True, m.stack))
            )
        elif position == 0 and is_outermost and devices.clash(m, given, place_of(m, model)).possible:
            for member in ancestors(model):
                attributes.initialise(member)
            guard = devices.clash(m, given, place_of(m, model))
            if guard.possible and not model.memo.get(HAS_MOVED_PARTS) and has_weights(m, model):
                found.append(
                    (position, DeviceClash(node, guard, True, at, given, place_of(m, model), False, m.stack))
                )
    return found


def run_as_forward(m: Machine, forward: Function, arguments: Arguments) -> Value:
    outer = m.world.state.get(IN_FORWARD, False)
    m.world.state[IN_FORWARD] = True
    try:
        return calls.call(m, forward, arguments)
    finally:
        m.world.state[IN_FORWARD] = outer


def _run_forward(
    m: Machine,
    model: Object,
    forward: Function,
    arguments: Arguments,
    suspects: list[tuple[int, DeviceClash]],
    odd_type: Node | None,
) -> Value:
    """Runs `forward`, which may move its inputs. A fault in it that an argument causes is the call's."""
    known, moves, skipped = len(m.facts), m.world.memo.get(MOVE_COUNT, 0), m.skipped_calls
    place, was_followed = place_of(m, model), forward.piece in m.followed
    result = run_as_forward(m, forward, arguments.shifted([model]))
    if forward.piece is not None and not was_followed and not _settles(m, forward.piece, place):
        m.followed.discard(forward.piece)
    blamed = []
    for index, fact in enumerate(m.facts[known:], known):
        if isinstance(fact, Mistake) and fact.kind == "input-dtype" and odd_type is not None:
            m.facts[index] = replace(fact, node=odd_type)
        elif isinstance(fact, DeviceClash):
            causes = [clash for _, clash in suspects if clash.place.made_at is fact.place.made_at]
            if causes:
                m.facts[index] = causes[0]
                blamed.append(causes[0])
    saw_no_move = m.world.memo.get(MOVE_COUNT, 0) == moves and m.skipped_calls == skipped
    # Any other tensor may be only an index, which is welcome on the CPU.
    main = first_array(m, arguments.get(0) or MISSING)
    is_data = main and (main.traits.batch_of or main.traits.picture or "float" in (main.traits.dtype or ""))
    # An input on an accelerator is welcome to no model on the CPU.
    is_data = is_data or (main and m.guard.meets(main.place.gpu))
    if is_data and not blamed and saw_no_move and not _MOVE_WORDS & definitions.members_of(m, forward):
        m.facts += [clash for position, clash in suspects if position == 0]
    return result


def _settles(m: Machine, forward: Piece, place: Place) -> bool:
    """A run on an unknown device does not; nor one on the CPU, of a package that others may use elsewhere."""
    package = m.project.imports.top_package(forward.document.path)
    is_own = package is None or is_inside(m.root.module.path, package)
    return place.gpu.possible or (is_own and m.guard.implies(place.cpu))


def _has_no_gradients(m: Machine) -> bool:
    decorators = (name for function in m.running for name in decorating.library_decorators(m, function))
    return bool(m.world.state.get(NO_GRAD_DEPTH)) or any(
        m.index.topic_of(name) & Topic.NO_GRAD for name in decorators
    )


def _note_call(m: Machine, model: Object, main: Array, node: Node) -> None:
    source = main.traits.batch_of
    callers = tuple(function.name for function in m.running)
    calls_made(m).append(
        ModelCall(
            model,
            main,
            node,
            m.guard,
            mode_of(m, model),
            callers,
            _has_no_gradients(m),
            bool(m.world.memo.get(LAST_WAS_EVAL)),
        )
    )
    if source is not None:
        m.world.memo.setdefault(_AWAITING_BACKWARD, []).append((source, tuple(m.loops)))


def note_backward(m: Machine, loss: Value | None) -> None:
    """Marks as training data whatever has gone through a model in the loops that are still running."""
    running, m.world.memo[HAS_TRAINED] = tuple(m.loops), True
    history_of(m).append(Event("backward", m.world, None, m.guard, running))
    waiting = m.world.memo.get(_AWAITING_BACKWARD, [])
    sources = [source for source, loops in waiting if loops == running[: len(loops)]]
    sources += next((loop.sources for loop in reversed(running) if loop.sources), [])
    if isinstance(loss, Array) and loss.traits.batch_of is not None:
        sources.append(loss.traits.batch_of)
    for source in sources:
        source.memo[_TRAINS] = trains(source) | m.guard
        loader: Loader | None = source.state.get(LOADER)
        if loader is not None:
            loader.trains = trains(source)


def trains(source: Object) -> Guard:
    return source.memo.get(_TRAINS, NEVER)
