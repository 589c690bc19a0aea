"""Whether something is for training or for evaluation, by what happens to it. Names only break ties."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from dllint.domains import models
from dllint.domains.arrays import Array, may_be_made_up
from dllint.domains.data.datasets import SPLIT
from dllint.domains.facts import Loader, Role
from dllint.domains.hints import is_a_scoring_verb, role_of_names, words_in
from dllint.domains.loaders import LOADER
from dllint.domains.models import model_uses
from dllint.domains.models.model_uses import ModelUse
from dllint.flow.core.conditions import truth
from dllint.flow.core.evidence import SEEN, Evidence, assumed
from dllint.flow.core.guards import ALWAYS, Guard, any_of
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Object, Symbol, constant

_BY_NAME = {"train": SEEN, "evaluation": assumed("this data is for evaluation, as only a name says")}
_FLAG_NOISE = {"is", "for", "mode", "flag", "phase", "set", "split"}


def role_of_dataset(dataset: Object) -> Role | None:
    split = dataset.state.get(SPLIT)
    return role_of_names(dataset.names) or split


def role_of_loader(m: Machine, loader: Loader) -> Role | None:
    return stated_role(m, loader) or loader.used_role


def stated_role(m: Machine, loader: Loader) -> Role | None:
    """The role that `backward()`, a hook or a name gives a loader.

    A pass without gradients states none, as it may give training metrics.
    """
    if loader.trains.possible:
        return "train"
    if named := loader.hook_role or role_of_names(loader.target.names):
        return named
    datasets = (
        m.alternatives(loader.arguments["dataset"], loader.guard) if "dataset" in loader.arguments else []
    )
    found = {role_of_dataset(dataset) if isinstance(dataset, Object) else None for _, dataset in datasets}
    return found.pop() if len(found) == 1 else None


def evidence_of(loader: Loader | None, role: Role) -> Evidence:
    is_seen = loader is not None and bool(loader.hook_role or loader.used_role or loader.trains.possible)
    return SEEN if is_seen else _BY_NAME[role]


def _named_role(m: Machine, source: Object) -> Role | None:
    if loader := source.state.get(LOADER):
        return stated_role(m, loader)
    return role_of_names([getattr(source, "label", ""), *source.names])


def evaluates(m: Machine, use: ModelUse) -> Evidence | None:
    """The evidence that a use of a model is for a score or a prediction, or None if it seems not to be."""
    if _reaches_backward(use):
        return None
    source = use.source
    named = _named_role(m, source) if source else None
    if named == "train" or _is_a_preview(use) or _finds_a_shape(use):
        return None
    is_trained = _is_trained(m, use.model) or _was_fitted_before(use)
    is_fitted = is_trained or _has_loaded_weights(use.model)
    cannot_train = _cannot_train(m, use)
    if _comes_from_a_hook(use):
        return SEEN
    is_a_prediction = is_fitted and _has_a_real_result(m, use)
    if is_a_prediction and _is_data(m, use) and (cannot_train or (is_trained and source)):
        return SEEN
    is_amid_other_work = _is_amid_other_work(m, use)
    if is_a_prediction and cannot_train and not is_amid_other_work:
        return assumed("its input is real data")
    by_caller = _has_an_evaluating_caller(use, is_fitted)
    if named == "evaluation" or (by_caller and _has_a_real_result(m, use)):
        return _BY_NAME["evaluation"]
    return None


def _reaches_backward(use: ModelUse) -> bool:
    return use.trains.possible or (use.source is not None and model_uses.trains(use.source).possible)


def _has_loaded_weights(model: Object) -> bool:
    return any(held.memo.get(models.IS_LOADED) for held in models.ancestors(model))


def _cannot_train(m: Machine, use: ModelUse) -> bool:
    """A `backward` in code that was not read needs gradients, and weights that an optimizer has."""
    is_inference = (
        m.runs_a_program and not model_uses.has_trained(m) and not m.world.memo.get(models.HAS_OPTIMIZER)
    )
    return use.has_no_gradients or constant(use.mode) is False or is_inference


def _comes_from_a_hook(use: ModelUse) -> bool:
    loader = use.source.state.get(LOADER) if use.source else None
    return bool(loader and loader.hook_role)


def _has_a_real_result(m: Machine, use: ModelUse) -> bool:
    """With its result dropped, a use may be there only to refresh batch norm."""
    return use.result_is_used and not _is_made_up(m, use)


def _is_amid_other_work(m: Machine, use: ModelUse) -> bool:
    """Whether the use is in a training loop, or in a constructor."""
    return any(model_uses.has_trained(m, loop) for loop in use.loops) or "__init__" in use.callers


def _finds_a_shape(use: ModelUse) -> bool:
    """A constructor runs its model once, on what comes from no loader."""
    return use.source is None and "__init__" in use.callers


def _has_an_evaluating_caller(use: ModelUse, is_fitted: bool) -> bool:
    caller = use.callers[-1:]
    if use.has_no_gradients and any(map(is_a_scoring_verb, caller)):
        return True
    return role_of_names(caller) == "evaluation" and (is_fitted or use.has_no_gradients)


def _is_a_preview(use: ModelUse) -> bool:
    """Whether the use is an unscored batch between two steps of training, as when a GAN draws samples."""
    if use.source is not None and model_uses.IS_SCORED in use.source.memo:
        return False
    innermost = use.loops[-1] if use.loops else None
    return innermost is not None and any(model_uses.trains(source).possible for source in innermost.sources)


def _is_trained(m: Machine, model: Object) -> bool:
    family = set(models.ancestors(model))
    trained = (use.model for use in model_uses.uses(m) if use.trains.possible and not use.has_no_gradients)
    return any(not family.isdisjoint(models.ancestors(other)) for other in trained)


def _was_fitted_before(use: ModelUse) -> bool:
    return any(held.memo.get(models.FITTED_AT, use.time) < use.time for held in models.ancestors(use.model))


def _is_data(m: Machine, use: ModelUse) -> bool:
    arrays = [alternative for alternative in m.possible_values(use.input) if isinstance(alternative, Array)]
    return use.source is not None or any(
        array.traits.image_format or array.traits.is_whole_batch for array in arrays
    )


def _is_made_up(m: Machine, use: ModelUse) -> bool:
    """Whether the input is made up, like noise for a generator or zeros to find out a shape."""
    return any(map(may_be_made_up, m.possible_values(use.input)))


def note_roles_from_use(m: Machine) -> None:
    for use in model_uses.outermost_uses(m):
        for source in use.sources:
            if (loader := source.state.get(LOADER)) and not loader.used_role:
                with m.under(use.guard):
                    if evaluates(m, replace(use, sources=(source,))) is SEEN:
                        loader.used_role = "evaluation"


def split_by_branch(m: Machine, guards: Iterable[Guard]) -> tuple[Guard, Guard, set[object]] | None:
    """Finds the flags and split names that the guards test.

    Returns when they mean training, when they mean evaluation, and the flags.
    """
    subjects = {atom.subject: None for guard in guards for atom in guard.atoms()}
    training, evaluating, flags = ALWAYS, ALWAYS, set()
    for symbol in subjects:
        if isinstance(symbol, Symbol) and (meanings := _meanings(m, symbol)):
            training, evaluating = training & meanings[0], evaluating & meanings[1]
            flags.add(symbol)
    return (training, evaluating, {*flags}) if flags else None


def _meanings(m: Machine, symbol: Symbol) -> tuple[Guard, Guard] | None:
    """When a flag or a split's name means training, and when evaluation."""
    tests: dict[Role, list[Guard]] = {"train": [], "evaluation": []}
    for key, guard in symbol.answers.items():
        is_text_test = isinstance(key, tuple) and key[0] in ("equals", "in") and isinstance(key[1], str)
        if isinstance(key, tuple) and is_text_test and (role := role_of_names([key[1]])):
            tests[role].append(guard)
    words = [word for word in words_in(symbol.label) if word not in _FLAG_NOISE]
    if not any(tests.values()) and len(words) == 1 and (role := role_of_names(words)):
        tests[role].append(truth(m, symbol))
    if not any(tests.values()):
        return None
    training, evaluating = any_of(tests["train"]), any_of(tests["evaluation"])
    return (
        training if tests["train"] else ~evaluating,
        evaluating & ~training if tests["evaluation"] else ~training,
    )
