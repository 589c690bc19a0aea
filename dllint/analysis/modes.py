"""Which calls give evaluation data to a model in training mode, once a root has run to its end."""

from __future__ import annotations

from dllint.analysis import roles
from dllint.domains import hints, model_calls, models
from dllint.domains.facts import (
    CallInTrainingMode,
    Role,
    WholeModel,
)
from dllint.domains.loaders import LOADER
from dllint.domains.model_calls import ModelCall
from dllint.domains.models import (
    EVALUATED_UNKNOWNS,
    HAS_TRAINED,
    IS_LOADED,
    IS_WRAPPER,
    LOADED_FROM,
    MODE_DEPENDENCE,
    TRAINING,
    Saved,
)
from dllint.flow import attributes, calls, definitions
from dllint.flow.machine import Machine
from dllint.flow.values import NONE, TRUE, Object, Symbol, Value, constant
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

_MAX_DEPTH = 6
UNSEEN_LAYERS = ("dropout or batch norm, if it has any,", None)

Layer = tuple[str, Node | None]


def note_calls_in_training_mode(m: Machine) -> None:
    for saved in [fact for fact in m.facts if isinstance(fact, Saved)]:
        with m.under(saved.guard):
            layer = mode_dependent_layer(m, saved.value, 0) if _is_training(m, saved.mode) else None
        m.facts.append(WholeModel(saved.file, saved.node, layer and layer[0]))
    for call in list(model_calls.calls_made(m)):
        source = call.input.traits.batch_of
        if source is None or not model_calls.trains(source).possible:
            with m.under(call.guard):
                _note_call(m, call)


def _is_training(m: Machine, mode: Value) -> bool:
    """With the options at their defaults, and on no path is it known to be otherwise."""
    is_never_off = not m.when(mode, lambda option: constant(option) is False).possible
    when = m.when(mode, lambda option: constant(option) is True)
    return m.guard.implies(when) or (is_never_off and when.by_default and when.is_exact)


def _note_call(m: Machine, call: ModelCall) -> None:
    model, source = call.model, call.input.traits.batch_of
    file = model.memo.get(LOADED_FROM, "") if TRAINING not in model.state else ""
    # Under a condition that was dropped, a call may seem to be reached without the `eval()` before it.
    if not (file or _is_training(m, call.mode)) or (call.follows_eval and not call.guard.is_exact):
        return
    role, is_named = _role(m, call)
    layer = mode_dependent_layer(m, model, 0) if role == "evaluation" else None
    chosen_at = next((option.origin for option in m.alternatives(call.mode) if option.origin), None)
    if role == "evaluation" and layer is None and chosen_at is not None and is_unseen(m, model, 0):
        # Whoever calls `train()` on a model takes it to have such layers.
        layer = UNSEEN_LAYERS
    chosen_in = chosen_at.piece if chosen_at else None
    holders = models.ancestors(model)
    m.facts.append(
        CallInTrainingMode(
            call.node,
            role,
            layer,
            chosen_at or model.origin,
            source.origin if source else None,
            names=(*call.callers, *model.names),
            is_part=any(not holder.memo.get(IS_WRAPPER) for holder in holders[1:]),
            chooser=m.index.topics(chosen_in)
            if chosen_in is call.node.piece and chosen_in.name
            else Topic.NONE,
            may_be_evaluating=any(other not in holders for other in m.world.memo.get(EVALUATED_UNKNOWNS, ())),
            role_is_named=is_named,
            file=file,
        )
    )


def _has_its_own_mode(m: Machine, model: Object, depth: int) -> bool:
    is_switched = depth and constant(m.narrow(model.state.get(TRAINING, TRUE))) is not True
    return bool(is_switched and not models.is_overruled(m, model)) or bool(
        definitions.method_of(m, model, "train")
    )


def is_unseen(m: Machine, model: Object, depth: int) -> bool:
    """Whether it holds a model whose layers are not known, and whose mode is its own."""
    if _has_its_own_mode(m, model, depth):
        return False
    if isinstance(model, Symbol) or model.memo.get(models.HAS_UNSEEN_LAYERS):
        return True
    attributes.initialise(model)
    if any(found.gap for found in calls.reachable_nearby(m, [model, *model.attributes.values()])):
        return True
    held = (
        m.alternatives(model.attributes.get("module", NONE))
        if model.memo.get(IS_WRAPPER)
        else models.parts_of(m, model)
    )
    return depth < _MAX_DEPTH and any(
        is_unseen(m, part, depth + 1) for part in held if isinstance(part, Object)
    )


def _role(m: Machine, call: ModelCall) -> tuple[Role | None, bool]:
    """With whether only a name says so."""
    source = call.input.traits.batch_of
    loader = source.state.get(LOADER) if source else None
    if loader and loader.hook_role:
        return loader.hook_role, False
    if is_inference(m, call):
        return "evaluation", False
    by_caller = hints.role_of_names(call.callers[-1:])
    if source is None:
        is_trained_here = m.world.memo.get(HAS_TRAINED) and call.has_no_gradients and call.mode.origin
        return by_caller if is_trained_here else None, True
    named = (
        roles.stated_role(m, loader)
        if loader
        else hints.role_of_names([getattr(source, "label", ""), *source.names])
    )
    return named or (
        by_caller if call.has_no_gradients or (loader and m.world.memo.get(HAS_TRAINED)) else None
    ), True


def is_inference(m: Machine, call: ModelCall) -> bool:
    """Trained weights are given real data, in a program that trains nothing."""
    is_loaded = LOADED_FROM in call.model.memo or any(
        holder.memo.get(IS_LOADED) for holder in models.ancestors(call.model)
    )
    if not is_loaded or m.world.memo.get(HAS_TRAINED) or m.world.memo.get(models.HAS_OPTIMIZER):
        return False
    traits = call.input.traits
    if traits.batch_of is not None:
        return call.has_no_gradients and m.runs_a_program
    return traits.picture is not None


def mode_dependent_layer(m: Machine, model: Object, depth: int) -> Layer | None:
    if _has_its_own_mode(m, model, depth):
        return None
    if members := model.memo.get(models.MEMBERS):
        layers = [mode_dependent_layer(m, member, 0) for member in members]
        return layers[0] if all(layers) else None
    if kind := model.memo.get(MODE_DEPENDENCE):
        return (kind, model.origin) if (model.born & m.guard).by_default else None
    forward = definitions.method_of(m, model, "forward")
    if (
        forward
        and definitions.topics_of(m, forward) & Topic.DROPOUT
        and "training" in definitions.members_of(m, forward)
    ):
        return "dropout", model.origin
    parts = models.parts_of(m, model) if depth < _MAX_DEPTH else []
    return next(filter(None, (mode_dependent_layer(m, part, depth + 1) for part in parts)), None)
