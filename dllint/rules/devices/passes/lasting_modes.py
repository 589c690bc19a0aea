"""Which models are trained in the evaluation mode that a validation has left them in."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import takewhile

from dllint.domains import models
from dllint.domains.models import IS_OPTIMIZED, model_modes, model_uses
from dllint.domains.models.model_modes import Switch
from dllint.domains.models.model_uses import ModelUse
from dllint.flow.core.evidence import Evidence, of_conditions
from dllint.flow.core.guards import Guard
from dllint.flow.core.machine import LoopRun, Machine
from dllint.flow.core.values import Object, constant
from dllint.rules.devices.passes import modes
from dllint.syntax.tree import Binary, Node

_COMPARISONS = ("==", "equals", "<", "<=", ">", ">=", "above")


@dataclass(frozen=True)
class TrainingInEvaluationMode:
    # The call of `eval`, and the call that trains.
    switch: Node
    call: Node
    # The source of the innermost loop that repeats both.
    loop: Node | None
    layer: modes.LiveLayer
    evidence: Evidence
    # The model's expression, where that call is a trainer's.
    argument: Node | None = None


def note(m: Machine) -> None:
    for use in model_uses.outermost_uses(m):
        if use.trains.possible and not use.has_no_gradients:
            with m.under(use.guard):
                _note_use(m, use)


def _concerns(switch: Switch, model: Object) -> bool:
    return switch.model in models.ancestors(model) or model in models.ancestors(switch.model)


def _turns_off(switch: Switch) -> bool:
    return constant(switch.mode) is False


def _note_use(m: Machine, use: ModelUse) -> None:
    own = [switch for switch in model_modes.switches(m) if _concerns(switch, use.model)]
    earlier = [switch for switch in own if switch.time < use.time]
    found = _lasting_switch(m, use, earlier, later=own[len(earlier) :])
    if found is None:
        return
    switch, loop = found
    was_trained = any(constant(other.mode) is True for other in earlier)
    layer = modes.layer_of(m, use, may_assume=was_trained, frozen=None if constant(use.mode) else ())
    if layer is not None and switch.node is not None and switch.model in models.ancestors(use.model):
        evidence = layer.evidence & of_conditions(switch.guard & use.guard)
        source = loop.node.source if loop else None
        m.facts.append(TrainingInEvaluationMode(switch.node, use.node, source, layer, evidence))


def _lasting_switch(
    m: Machine, use: ModelUse, earlier: list[Switch], later: list[Switch]
) -> tuple[Switch, LoopRun | None] | None:
    """The `eval()` that is still in force at a training use, and the loop that repeats both."""
    if constant(use.mode) is True:
        for loop in reversed(use.loops):
            is_repeated = loop.is_open and loop not in use.model.loops
            if is_repeated and (found := _left_by_a_round(use, loop, earlier, later)):
                return found
    elif earlier and not m.when(use.mode, lambda mode: not isinstance(constant(mode), bool)).possible:
        return _left_by_a_validation(m, use, earlier)
    return None


def _left_by_a_round(
    use: ModelUse, loop: LoopRun, earlier: list[Switch], later: list[Switch]
) -> tuple[Switch, LoopRun] | None:
    """The switch that one round of the loop ends with, if the next one does not start with another."""
    inside = [switch for switch in later if loop in switch.loops]
    if not inside or not _turns_off(last := inside[-1]) or any(loop in switch.loops for switch in earlier):
        return None
    guard = last.guard & use.guard
    comes_back = any(guard.meets(end) for end in loop.finishing)
    # Training itself may wait for a flag, such as `--do-train`.
    is_usual = last.guard.given(use.guard).by_default
    return (last, loop) if comes_back and is_usual and not _is_once(last.guard, use.guard) else None


def _is_once(guard: Guard, usual: Guard) -> bool:
    """Whether the guard waits for a number to be reached, which may be that of the last round."""
    known = {atom.subject for atom in usual.atoms()}
    tested = [atom.subject for atom in guard.atoms() if atom.subject not in known]
    counts = [
        subject
        for subject in tested
        if isinstance(subject, Object) and not getattr(subject, "is_option", False)
    ]
    if any(
        isinstance(found, Object) and isinstance(found.origin, Binary) and found.origin.operator == "%"
        for found in tested
    ):
        return False
    return any(isinstance(key, tuple) and key[0] in _COMPARISONS for count in counts for key in count.answers)


def _left_by_a_validation(
    m: Machine, use: ModelUse, earlier: list[Switch]
) -> tuple[Switch, LoopRun | None] | None:
    """The earlier `eval()` that a validation has left in force, and the innermost loop round both.

    A model that is frozen, or is trained so on purpose, is switched without being evaluated.
    """
    tail = list(takewhile(_turns_off, reversed(earlier)))[::-1]
    if not tail or not any(holder.memo.get(IS_OPTIMIZED) for holder in models.ancestors(use.model)):
        return None
    switch = tail[0]
    end = tail[1].time if len(tail) > 1 else use.time
    if not _is_evaluated_between(m, use, switch.time, end) or not (switch.guard & use.guard).by_default:
        return None
    if constant(use.mode) is not False and _is_once(switch.guard, use.guard):
        return None
    return switch, next((loop for loop in reversed(use.loops) if loop in switch.loops), None)


def _is_evaluated_between(m: Machine, training: ModelUse, start: int, end: int) -> bool:
    """Whether the model's first use between two times is an evaluation."""
    for use in model_uses.uses(m):
        if start < use.time < end and use.model is training.model:
            return use.has_no_gradients or (not use.trains.possible and use.loops != training.loops)
    return False
