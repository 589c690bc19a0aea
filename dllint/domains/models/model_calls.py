"""Calling a model: whether its inputs are on its device, and where its result is."""

from __future__ import annotations

from dllint.domains.arrays import UNKNOWN_PLACEMENT, Array, Placement, Traits, devices, new_array
from dllint.domains.arrays.devices import IN_FORWARD
from dllint.domains.facts import DeviceClash, Mistake
from dllint.domains.images import scaling
from dllint.domains.models import (
    HAS_MOVED_PARTS,
    HAS_WEIGHTS,
    IS_MODULE,
    SCATTERS,
    ancestors,
    has_weights,
    may_have_weights,
    model_uses,
)
from dllint.domains.models.model_devices import placement_of
from dllint.flow import attributes, callables, calls, containers
from dllint.flow.core.copying import replace
from dllint.flow.core.evidence import SEEN, Evidence, assumed
from dllint.flow.core.guards import ALWAYS, NEVER
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    Arguments,
    External,
    Function,
    Items,
    Object,
    Symbol,
    Table,
    Value,
)
from dllint.index.vocabulary import Topic
from dllint.source.discovery import is_inside
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Node

# What a message calls each type that a float32 layer rejects.
NOT_FLOAT32 = {"int": "an integer", "uint8": "an integer", "float64": "a float64"}
_ON_THE_HOST = {"cpu", "numpy", "item", "tolist", "batch_sizes"}
_KEEPS_INPUTS = "the model does not move its inputs"

# On the world: the running `forward` is that of a model that may have been left on the CPU.
_IS_SUSPECTED = Slot[bool]()
# On the world: how many calls there have been of models and layers.
_CALLS = Slot[int]()

# Possible clashes, each with the position of its input.
_Suspects = list[tuple[int, DeviceClash]]


def placement_of_value(m: Machine, value: Value) -> Placement:
    """The placement of a tensor over all that the value can be."""
    placement, covered = UNKNOWN_PLACEMENT, NEVER
    for guard, alternative in m.alternatives(value):
        is_tensor = isinstance(alternative, Array) and alternative.traits.kind == "tensor"
        part = alternative.placement if isinstance(alternative, Array) and is_tensor else UNKNOWN_PLACEMENT
        placement = part if covered is NEVER else placement.merged(covered, part, guard)
        covered |= guard
    return placement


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


def call(m: Machine, model: Object, arguments: Arguments, *, checked: int = 1) -> Value:
    """Calls a model. Where `forward` is not in sight, the first `checked` inputs must be on its device."""
    inputs, node = inputs_of(m, arguments), arguments.node
    given, main = model_uses.main_input(m, [value for value, _ in inputs])
    if not model.born.meets(m.guard):
        # The path that made it does not lead here, though a simplified condition has let it through.
        return _output(m, node, main, UNKNOWN_PLACEMENT)
    _lend_dicts(inputs)
    model_uses.note_use(m, model, given, main, arguments)
    devices.note_settled(m, node)
    m.world.memo[_CALLS] = m.world.memo.get(_CALLS, 0) + 1
    first = placement_of_value(m, inputs[0][0]) if inputs else UNKNOWN_PLACEMENT
    _note_moved_inputs(m, model, inputs)
    suspects = _suspects(m, model, inputs, node)
    forward = callables.method_of(m, model, "forward") if not isinstance(model, Symbol) else None
    if forward is None or not _may_rescale(m, main, forward):
        scaling.note_input(m, inputs[0][0] if inputs else MISSING, node)
    if forward is None:
        evidence = _evidence_without_forward(m, model, first, main, node)
        _note_first_clash(m, model, suspects, checked, evidence)
    elif suspects or _is_worth_running(m, forward, inputs, main):
        result = _run_forward(m, model, forward, arguments, suspects)
        if isinstance(result, Array) and not suspects:
            return result
    placement = UNKNOWN_PLACEMENT if suspects else _placement_of_result(m, model, forward, first, main)
    return _output(m, node, main, placement)


def _lend_dicts(inputs: list[tuple[Value, Node]]) -> None:
    """Some models write their results into the batch."""
    for value, _ in inputs:
        if isinstance(value, Table):
            value.was_lent = True


def _note_moved_inputs(m: Machine, model: Object, inputs: list[tuple[Value, Node]]) -> None:
    if any(m.guard.meets(placement_of_value(m, value).gpu) for value, _ in inputs):
        devices.moved_input(model).is_seen = True


def _evidence_without_forward(
    m: Machine, model: Object, first: Placement, main: Array | None, node: Node
) -> Evidence:
    """How well it is known that nothing out of sight moves the inputs to the model's device."""
    evidence = keeps_its_inputs(m, model)
    are_both_unseen = not evidence.is_seen and not first.evidence.is_seen
    if are_both_unseen and main and main.traits.batch_of and not _is_moved_here(m, model, node):
        # With neither the loader nor the model in sight, either may do the moving.
        evidence &= assumed(_KEEPS_INPUTS, devices.moved_input(main.traits.batch_of))
    return evidence


def _note_first_clash(
    m: Machine, model: Object, suspects: _Suspects, checked: int, evidence: Evidence
) -> None:
    for position, clash in suspects:
        if position < checked and not model.cls:
            m.facts.append(replace(clash, evidence=clash.evidence & evidence))
            return


def is_on_another_device(m: Machine, model: Object, arguments: Arguments) -> bool:
    """Whether a model is on another device than one of its inputs."""
    return bool(_suspects(m, model, inputs_of(m, arguments), arguments.node))


def _is_moved_here(m: Machine, model: Object, use: Node) -> bool:
    moved_at = placement_of(m, model).moved_at
    return moved_at is not None and moved_at.definition is use.definition


def call_unknown(m: Machine, callee: Symbol, arguments: Arguments) -> Value | None:
    """Calls an unknown that is given tensors, and so may prove to be a model. None if it is given none."""
    inputs = inputs_of(m, arguments)
    given, main = model_uses.main_input(m, [value for value, _ in inputs])
    if main is None or main.traits.kind != "tensor" or not (main.traits.batch_of or main.traits.image_format):
        return None
    model_uses.note_use(m, callee, given, main, arguments)
    first = placement_of_value(m, inputs[0][0])
    if m.guard.meets(first.gpu):
        devices.moved_input(callee).is_seen = True
    placement = _placement_of_result(m, callee, None, first, main)
    guess = assumed("what is called here is a model", model_uses.proof_of_a_model(callee))
    # Whether the callee rescales the batch shows only in what is done with its result.
    calls.unfollowed(m, replace(arguments, result_is_used=False))
    output = _output(m, arguments.node, main, replace(placement, evidence=placement.evidence & guess))
    output.gap = calls.gap_of_result(m, callee, arguments)
    return output


def _output(m: Machine, node: Node, main: Array | None, placement: Placement) -> Array:
    source, is_made_up = (main.traits.batch_of, main.traits.is_made_up) if main else (None, False)
    traits = Traits(
        is_plain=False, may_be_scalar=True, batch_of=source, is_output=True, is_made_up=is_made_up
    )
    return new_array(m, node, traits, replace(placement, made_in_forward=False))


def keeps_its_inputs(m: Machine, model: Object) -> Evidence:
    """The evidence that a model whose `forward` is not in sight takes its inputs where they are."""
    if not isinstance(model, Symbol):
        return SEEN
    whole = next(member for member in reversed(ancestors(model)) if isinstance(member, Symbol))
    is_a_parameter = whole.is_assumed and not m.runs_a_program
    is_a_library_module = IS_MODULE in whole.memo and isinstance(next(iter(whole.taken_from), None), External)
    is_a_library_module |= any(
        holder.cls is None and holder.memo.get(HAS_WEIGHTS) for holder in ancestors(model)[1:]
    )
    is_a_library_module &= not model.label.startswith("_")
    if is_a_parameter or is_a_library_module or m.world.state.get(IN_FORWARD):
        return assumed(_KEEPS_INPUTS)
    return assumed(_KEEPS_INPUTS, devices.moved_input(model))


def _placement_of_result(
    m: Machine, model: Object, forward: Function | None, given: Placement, main: Array | None
) -> Placement:
    if forward is not None and _ON_THE_HOST & _members_with_helpers(m, model, forward):
        return UNKNOWN_PLACEMENT
    if forward and forward.definition and m.index.gives(forward.definition, Topic.TENSOR | Topic.MOVE):
        # What `forward` makes and fills stays where it was made, and what it moves may be anywhere.
        return UNKNOWN_PLACEMENT
    placement = placement_of(m, model)
    if m.guard.meets(placement.gpu):
        return placement
    is_a_batch_left_behind = main is not None and main.traits.batch_of and given.cpu is ALWAYS
    if placement.cpu.possible or not is_a_batch_left_behind or model.memo.get(SCATTERS):
        return replace(given, cpu=given.cpu & placement.cpu)
    # A model on an unknown device either fails on its input, or gives its result where that is.
    if (
        forward is not None
        and forward.definition is not None
        and not m.index.reaches(forward.definition, Topic.MOVE)
    ):
        return replace(given, evidence=given.evidence & assumed(_KEEPS_INPUTS))
    return replace(given, evidence=given.evidence & assumed(_KEEPS_INPUTS, devices.moved_input(model)))


def _members_with_helpers(m: Machine, model: Object, forward: Function) -> frozenset[str]:
    """The attributes that `forward` names, and those of the methods that it calls on its model."""
    if forward.definition is None or model.cls is None or model.cls.definition is None:
        return callables.members_of(m, forward)
    methods = m.index.dispatched(model.cls.definition, forward.definition)
    return frozenset().union(*(m.index.summary(method).members for method in methods))


def _is_worth_running(
    m: Machine, forward: Function, inputs: list[tuple[Value, Node]], main: Array | None
) -> bool:
    if forward.definition is None or forward.definition in m.relevant or _with_odd_type(inputs):
        return True
    if _are_mixed(m, inputs) or _may_rescale(m, main, forward):
        return True
    if (
        main is not None
        and main.traits.image_format is not None
        and _has_another_entry(m, forward.definition)
    ):
        return True
    return not m.world.state.get(IN_FORWARD) and m.index.reaches(forward.definition, Topic.DEFAULT_DEVICE)


def _has_another_entry(m: Machine, forward: Definition) -> bool:
    """Whether a public method calls a part that `forward` calls. Their inputs can be compared only there."""
    members = forward.parent.members if forward.parent else []
    others = [member for member in members if member.kind == "def" and member.name[0] != "_"]
    own = set(m.index.summary(forward).own_calls)
    return any(
        other is not forward
        and other.name not in own
        and not own.isdisjoint(m.index.summary(other).own_calls)
        for other in others
    )


def _with_odd_type(inputs: list[tuple[Value, Node]]) -> Node | None:
    odd = (at for value, at in inputs if isinstance(value, Array) and value.traits.dtype in NOT_FLOAT32)
    return next(odd, None)


def _may_rescale(m: Machine, given: Array | None, forward: Function) -> bool:
    if given is None or given.traits.image_format is None or forward.definition is None:
        return False
    return m.index.summary(forward.definition).has_byte_range


def _are_mixed(m: Machine, inputs: list[tuple[Value, Node]]) -> bool:
    """Whether part of a batch is left on the CPU beside something that is not, as a loss may get them."""
    given = calls.reachable_nearby(m, [value for value, _ in inputs], 1)
    arrays = [found for found in given if isinstance(found, Array)]
    is_left = any(array.traits.batch_of and m.guard.implies(array.placement.cpu) for array in arrays)
    return is_left and any(m.guard.meets(array.placement.gpu) for array in arrays)


def _suspects(m: Machine, model: Object, inputs: list[tuple[Value, Node]], node: Node) -> _Suspects:
    found: _Suspects = []
    if not inputs or model.memo.get(SCATTERS):
        return found
    own = placement_of(m, model)
    for position, (value, at) in enumerate(inputs):
        given = placement_of_value(
            m, value.items[0][1] if isinstance(value, Items) and value.items else value
        )
        if clash := devices.clash(m, own, given):
            guard, evidence = clash[0], clash[1] & _is_unwrapped(model)
            found.append((position, DeviceClash(node, guard, evidence, True, at, given, own, True, m.stack)))
        elif position == 0 and _may_be_left_behind(m) and devices.clash(m, given, own):
            # The model's constructor may move it.
            for member in ancestors(model):
                attributes.initialise(member)
            own = placement_of(m, model)
            clash = devices.clash(m, given, own)
            if clash and has_weights(m, model) and not model.memo.get(HAS_MOVED_PARTS):
                found.append((position, DeviceClash(node, *clash, True, at, given, own, False, m.stack)))
    return found


def _is_unwrapped(model: Object) -> Evidence:
    """The evidence that a model runs bare, where another path puts it in a wrapper that moves its inputs."""
    wrappers = (holder for holder in ancestors(model)[1:] if holder.memo.get(SCATTERS))
    return assumed("it is run on one GPU") if any(wrapper.born.by_default for wrapper in wrappers) else SEEN


def _may_be_left_behind(m: Machine) -> bool:
    """A part is judged only where its whole is suspected."""
    return not m.world.state.get(IN_FORWARD) or bool(m.world.state.get(_IS_SUSPECTED))


def run_as_forward(m: Machine, forward: Function, arguments: Arguments) -> Value:
    outer = m.world.state.get(IN_FORWARD, False)
    m.world.state[IN_FORWARD] = True
    try:
        return calls.call(m, forward, arguments)
    finally:
        m.world.state[IN_FORWARD] = outer


def _run_forward(
    m: Machine, model: Object, forward: Function, arguments: Arguments, suspects: _Suspects
) -> Value:
    """Runs `forward`, which may move its inputs. A fault in it that an argument causes is the call's."""
    known, moves = len(m.facts), m.world.memo.get(devices.MOVES_OF_DATA, 0)
    earlier_calls, skipped = m.world.memo.get(_CALLS, 0), m.skipped_calls
    placement, was_followed = placement_of(m, model), forward.definition in m.followed
    outer = m.world.state.get(_IS_SUSPECTED, False)
    m.world.state[_IS_SUSPECTED] = any(not clash.operand_is_on_cpu for _, clash in suspects)
    try:
        result = run_as_forward(m, forward, arguments.shifted([model]))
    finally:
        m.world.state[_IS_SUSPECTED] = outer
    if forward.definition is not None and not was_followed and not _settles(m, forward.definition, placement):
        m.followed.discard(forward.definition)
    is_blamed = _blame_the_call(m, known, arguments, suspects)
    calls_a_layer = m.world.memo.get(_CALLS, 0) > earlier_calls
    may_move = m.world.memo.get(devices.MOVES_OF_DATA, 0) > moves or m.skipped_calls > skipped
    if calls_a_layer and not is_blamed and not may_move:
        _note_lost_input(m, model, arguments, suspects)
    return result


def _blame_the_call(m: Machine, known: int, arguments: Arguments, suspects: _Suspects) -> bool:
    """Points the faults after the first `known` facts at their arguments. True if a clash was seen so."""
    is_blamed = False
    for index, fact in enumerate(m.facts[known:], known):
        if isinstance(fact, Mistake) and fact.kind == "input-dtype":
            m.facts[index] = replace(fact, node=_with_odd_type(inputs_of(m, arguments)) or fact.node)
        elif isinstance(fact, DeviceClash):
            causes = [clash for _, clash in suspects if clash.placement.made_at is fact.placement.made_at]
            if causes:
                m.facts[index] = replace(causes[0], evidence=causes[0].evidence & fact.evidence)
                is_blamed |= not fact.evidence.is_approximate
    return is_blamed


def _note_lost_input(m: Machine, model: Object, arguments: Arguments, suspects: _Suspects) -> None:
    """Notes the clash of an input whose trail ended before a layer, with nothing moved on the way."""
    _, main = model_uses.main_input(m, arguments.positional[:1])
    # The moves of what an outer `forward` has made are not counted.
    if main is None or main.placement.made_in_forward:
        return
    # Any other tensor may be only an index, which is welcome on the CPU.
    is_data = main.traits.batch_of or main.traits.image_format or "float" in (main.traits.dtype or "")
    if (is_data or m.guard.meets(main.placement.gpu)) and may_have_weights(m, model):
        is_plain = main.traits.is_plain or not main.traits.is_whole_batch
        guess = assumed(_KEEPS_INPUTS) if is_plain else assumed(_KEEPS_INPUTS, devices.moved_input(model))
        first = [clash for position, clash in suspects if position == 0]
        m.facts += [replace(clash, evidence=clash.evidence & guess) for clash in first]


def _settles(m: Machine, forward: Definition, placement: Placement) -> bool:
    """Whether this run of `forward` stands for all others.

    A run on an unknown device does not; nor one on the CPU, of a package that others may use elsewhere.
    """
    package = m.project.imports.top_package(forward.document.path)
    is_own = package is None or is_inside(m.root.module.path, package)
    return placement.gpu.possible or (is_own and m.guard.implies(placement.cpu))
