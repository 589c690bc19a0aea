"""Which models go to Lightning's `fit` in evaluation mode, and so are trained in it."""

from __future__ import annotations

from dllint.domains import models
from dllint.domains.certainty import holds_by_default
from dllint.flow import callables
from dllint.flow.core.evidence import assumed, of_conditions
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Object, constant
from dllint.index.vocabulary import Topic
from dllint.libraries.training import lightning_models, lightning_state
from dllint.libraries.training.lightning_models import FitCall
from dllint.rules.devices.passes import modes
from dllint.rules.devices.passes.lasting_modes import TrainingInEvaluationMode

_KEEPS_MODES = assumed("Lightning is 2.2 or later")
_WEIGHT_SWITCHES = {"requires_grad", "requires_grad_"}


def note(m: Machine) -> None:
    for fit in [fact for fact in m.facts if isinstance(fact, FitCall)]:
        with m.under(fit.guard):
            _note_fit(m, fit)


def _note_fit(m: Machine, fit: FitCall) -> None:
    when = m.when(fit.mode, lambda mode: constant(mode) is False)
    if fit.training_parts or not holds_by_default(m, when):
        return
    switch = next(mode.origin for mode in m.possible_values(fit.mode) if constant(mode) is False)
    modules = _modules_of(m, fit.model)
    if switch is None or switch.definition.name == "__init__" or _may_be_meant(m, fit.model, modules):
        return
    lightning_state.run_hook(m, fit.model, "configure_optimizers", [], fit.arguments.node)
    trained = (module for module in modules if module.memo.get(models.IS_OPTIMIZED))
    if layer := next(filter(None, (modes.seen_layer(m, module, ()) for module in trained)), None):
        evidence = _KEEPS_MODES & of_conditions(when)
        call, given = fit.arguments.node, fit.arguments.node_of(0, "model")
        m.facts.append(TrainingInEvaluationMode(switch, call, None, layer, evidence, given))


def _modules_of(m: Machine, model: Object) -> list[Object]:
    modules = [model]
    for module in modules:
        modules += [part for part in models.parts_of(m, module) if part not in modules]
    return modules


def _may_be_meant(m: Machine, model: Object, modules: list[Object]) -> bool:
    """Whether some of the model only extracts features, or its parts have modes of their own."""
    hooks = lightning_models.hooks_of(m, model)
    called = {name for hook in hooks for name in callables.members_of(m, hook)}
    if model.memo.get(models.HAS_CHOSEN_WEIGHTS) or not _WEIGHT_SWITCHES.isdisjoint(called):
        return True
    steps = [hook for hook in hooks if hook.name in ("training_step", "forward")]
    if any(lightning_models.may_reach(m, model, step, Topic.NO_GRAD) for step in steps):
        return True
    for module in modules:
        methods = filter(
            None, (callables.method_of(m, module, name) for name in ("forward", *sorted(called)))
        )
        if any(lightning_models.may_reach(m, module, method, Topic.TRAIN) for method in methods):
            return True
    return any(map(_has_a_later_part, modules))


def _has_a_later_part(module: Object) -> bool:
    """Whether a part is attached after the constructor. After `.eval()`, a new head is in training mode."""
    stores = (store for written in module.stores.values() for store in written)
    return any(models.is_model(part) and node.definition.name != "__init__" for part, node, _ in stores)
