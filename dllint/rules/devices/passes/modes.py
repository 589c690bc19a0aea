"""Which uses give evaluation data to a model in training mode, once a root has run to its end."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.analysis import roles
from dllint.analysis.tracing import note_withheld
from dllint.domains import models
from dllint.domains.certainty import holds_by_default
from dllint.domains.models import LOADED_FROM, MODE_DEPENDENCE, TRAINING, Saved, model_modes, model_uses
from dllint.domains.models.model_uses import ModelUse
from dllint.flow import attributes, callables, calls
from dllint.flow.core.evidence import SEEN, Evidence, assumed, of_conditions
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Object, Stack, Symbol, Value, constant
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Call, Node

_MAX_DEPTH = 6


@dataclass(frozen=True)
class LiveLayer:
    """A layer that behaves differently in training."""

    kind: str
    node: Node | None
    evidence: Evidence = SEEN


@dataclass(frozen=True)
class EvaluationInTrainingMode:
    node: Node
    layer: LiveLayer
    mode_node: Node | None
    loader_node: Node | None
    # The calls that lead to the use.
    stack: Stack
    evidence: Evidence


@dataclass(frozen=True)
class SavedWhole:
    file: str
    node: Node
    # The kind of a layer that the value has, if it is a model in training mode.
    layer: str | None


@dataclass(frozen=True)
class EvaluatedAsLoaded:
    """A model that came whole from a file is evaluated in whichever mode it was saved in."""

    file: str
    node: Node


_UNSEEN = LiveLayer(
    "dropout or batch norm, if it has any,", None, assumed("the model has dropout or batch norm")
)


def note(m: Machine) -> None:
    for saved in [fact for fact in m.facts if isinstance(fact, Saved)]:
        with m.under(saved.guard):
            layer = seen_layer(m, saved.value, ()) if _is_in_training(m, saved.mode) else None
        m.facts.append(SavedWhole(saved.file, saved.node, layer.kind if layer else None))
    for use in model_uses.outermost_uses(m):
        with m.under(use.guard):
            if reason := _note_use(m, use):
                note_withheld(m, use.node, "LDR406", reason)


def _note_use(m: Machine, use: ModelUse) -> str | None:
    """Records a use that evaluates in training mode. For another in that mode, gives the reason why not."""
    file = use.model.memo.get(LOADED_FROM, "") if TRAINING not in use.model.state else ""
    if not (file or _is_in_training(m, use.mode)):
        return None
    role = roles.evaluates(m, use)
    if role is None:
        return "the call is taken for training" if use.trains.possible else "the call is not seen to evaluate"
    if file:
        m.facts.append(EvaluatedAsLoaded(file, use.node))
    elif _is_chosen_for(m, use):
        return "its `train()` serves no training, and so is taken to be meant"
    elif fact := _fact_of(m, use, role):
        m.facts.append(fact)
    else:
        return "no dropout or batch norm is seen in the model"
    return None


def _is_in_training(m: Machine, mode: Value) -> Evidence | None:
    """The evidence that the mode is training by default, and on no path is known to be otherwise."""
    when = m.when(mode, lambda alternative: constant(alternative) is True)
    if m.guard.implies(when):
        return SEEN
    is_never_off = not m.when(mode, lambda alternative: constant(alternative) is False).possible
    return of_conditions(when.given(m.guard)) if is_never_off and holds_by_default(m, when) else None


def _switch_of(m: Machine, use: ModelUse) -> Node | None:
    return next(
        (alternative.origin for alternative in m.possible_values(use.mode) if alternative.origin), None
    )


def _is_chosen_for(m: Machine, use: ModelUse) -> bool:
    """Whether a `train()` that serves no training is there for this use, as in Monte Carlo dropout.

    One that an earlier loop or call has left behind is not.
    """
    node = _switch_of(m, use)
    earlier = [switch for switch in model_modes.switches(m) if switch.node is node and switch.time < use.time]
    if node is None or not earlier or earlier[-1].loops != use.loops[: len(earlier[-1].loops)]:
        return False
    is_in_a_caller = any(call.definition is node.definition for call in (*use.stack, use.node))
    if not is_in_a_caller and not _is_the_only_switch(m, earlier[-1].model, node):
        return False
    since = next(switch.time for switch in model_modes.switches(m) if switch.node is node)
    others = (other for other in model_uses.uses(m) if other.time > since and other.trains.possible)
    return not any(other.time < use.time or _is_set_by(m, other, node) for other in others)


def _is_the_only_switch(m: Machine, model: Object, node: Node) -> bool:
    return all(switch.node in (node, None) for switch in model_modes.switches(m) if switch.model is model)


def _is_set_by(m: Machine, use: ModelUse, switch: Node) -> bool:
    return any(mode.origin is switch for _, mode in m.alternatives(use.mode, use.guard))


def _fact_of(m: Machine, use: ModelUse, role: Evidence) -> EvaluationInTrainingMode | None:
    switch = _switch_of(m, use)
    is_fed = use.source is not None and models.IS_LOADED in use.model.memo
    is_new = use.model.cls is None and (role.is_seen or is_fed)
    # Whoever switches a model takes it to have such layers, and most networks of a library do.
    layer = layer_of(m, use, may_assume=switch is not None or is_new)
    mode = _is_in_training(m, use.mode)
    if layer is None or mode is None:
        return None
    loader = use.source.origin if use.source else None
    evidence = role & mode & layer.evidence
    entry = _entry_of(m, use)
    stack = use.stack[: use.stack.index(entry)] if entry in use.stack else use.stack
    return EvaluationInTrainingMode(entry, layer, switch or use.model.origin, loader, stack, evidence)


def _entry_of(m: Machine, use: ModelUse) -> Node:
    """The call to report. Where a method of its holder calls a part, that is the call of the method."""
    holders = models.ancestors(use.model)[1:]
    classes = {cls.definition for holder in holders for cls in callables.own_classes(m, holder.cls)} - {None}
    looping = {loop.node.definition for loop in use.loops if loop.sources}
    entry = use.node
    for call in reversed(use.stack):
        if (
            entry.definition.parent not in classes
            or entry.definition in looping
            or not isinstance(call, Call)
        ):
            break
        entry = call
    return entry


def layer_of(
    m: Machine, use: ModelUse, *, may_assume: bool, frozen: tuple[Object, ...] | None = None
) -> LiveLayer | None:
    frozen = use.frozen_parts if frozen is None else frozen
    if layer := seen_layer(m, use.model, frozen):
        return layer
    is_an_unseen_part = isinstance(use.model, Symbol) and not models.is_model(use.model)
    if may_assume and not frozen and not is_an_unseen_part and _has_unseen_layers(m, use.model, 0):
        return _UNSEEN
    return None


def _has_unseen_layers(m: Machine, model: Object, depth: int) -> bool:
    if isinstance(model, Symbol) or model.memo.get(models.HAS_UNSEEN_LAYERS):
        return True
    if members := model.memo.get(models.MEMBERS):
        return any(seen_layer(m, member, ()) for member in members)
    attributes.initialise(model)
    nearby = calls.reachable_nearby(m, [model, *model.attributes.values()])
    # A method that was passed over leaves a gap, but no layer unless it sets an attribute.
    if any(found.gap and (found.cls is None or found.partly_known) for found in nearby):
        return True
    parts = _parts_that_follow(m, model, ()) if depth < _MAX_DEPTH else []
    return any(_has_unseen_layers(m, part, depth + 1) for part in parts)


def _parts_that_follow(m: Machine, model: Object, frozen: tuple[Object, ...]) -> list[Object]:
    """The parts that are in the mode of the whole model, and that its code uses."""
    parts = [
        part for part in models.parts_of(m, model) if part not in frozen and not _overrides_train(m, part)
    ]
    used = _attributes_used(m, model)
    if used is None:
        return parts
    unused = [
        value for name, value in model.attributes.items() if name not in used and str(name).isidentifier()
    ]
    held = [value for name, value in model.attributes.items() if name in used]
    idle = set(calls.reachable_nearby(m, unused, 0)).difference(calls.reachable_nearby(m, held))
    return [part for part in parts if part not in idle]


def _overrides_train(m: Machine, part: Object) -> bool:
    return "train" in part.attributes or callables.method_of(m, part, "train") is not None


def _attributes_used(m: Machine, model: Object) -> set[str] | None:
    """The attributes that a model's methods name, its constructor aside. None if they may use any."""
    classes = [cls.definition for cls in callables.own_classes(m, model.cls)]
    if not classes or None in classes or not callables.method_of(m, model, "forward"):
        return None
    methods = [member for cls in classes if cls for member in cls.members if member.name != "__init__"]
    summaries = [m.index.summary(method) for method in methods]
    used = {name for summary in summaries for name in summary.members}
    is_dynamic = any("getattr" in summary.calls for summary in summaries)
    if is_dynamic or not used.isdisjoint(("children", "named_children", "_modules")):
        return None
    return used


def seen_layer(m: Machine, model: Object, frozen: tuple[Object, ...], depth: int = 0) -> LiveLayer | None:
    if members := model.memo.get(models.MEMBERS):
        layers = [seen_layer(m, member, ()) for member in members]
        return layers[0] if all(layers) else None
    if kind := model.memo.get(MODE_DEPENDENCE):
        return LiveLayer(kind, model.origin) if model.born.given(m.guard).by_default else None
    forward = callables.method_of(m, model, "forward")
    has_dropout = forward is not None and callables.topics_of(m, forward) & Topic.DROPOUT
    if forward is not None and has_dropout and "training" in callables.members_of(m, forward):
        return LiveLayer("dropout", model.origin)
    parts = _parts_that_follow(m, model, frozen) if depth < _MAX_DEPTH else []
    return next(filter(None, (seen_layer(m, part, frozen, depth + 1) for part in parts)), None)
