"""LDR406 and LDR410: a model in the wrong mode."""

from __future__ import annotations

from dllint.verify.judging.observation import Judgement, Observation, ObservedSite, loader_sites
from dllint.verify.judging.recording import Recording
from dllint.verify.judging.values import Values
from dllint.verify.probe.recording.records import CallsRecord, WatchedLoader

_MIN_STEPS = 3


def evaluation_mode(recording: Recording) -> Judgement:
    scoring = [calls for calls in recording.evaluation if _is_for_a_result(recording, calls)]
    is_made = scoring or any(calls.gets_data and calls.idle_layers for calls in recording.evaluation)
    lacking = None if is_made else "no model was evaluated"
    if any(calls not in scoring and _may_be_a_score(recording, calls) for calls in recording.evaluation):
        lacking = "a trained model ran in training mode on data from no loader, which may be on purpose"
    live = [calls for calls in scoring if calls.live_layers and not _is_live_on_purpose(calls)]
    if any(_may_be_sampled(recording, calls) for calls in live):
        lacking = "a model in training mode got the same data several times, as in Monte Carlo dropout"
    judgement = Judgement(("LDR406",), "Evaluation with dropout or batch norm in training mode", lacking)
    for calls in live:
        if not _may_be_sampled(recording, calls):
            judgement.observations.append(_of_live_layers(calls, recording.loader_of(calls)))
    return judgement


def _of_live_layers(calls: CallsRecord, loader: WatchedLoader | None) -> Observation:
    layers = " and ".join(calls.live_layers)
    return Observation(
        "LDR406",
        f"the model is in training mode on evaluation data, so its {layers} makes the results wrong",
        "call `.eval()` on it first, and `.train()` before it is trained again",
        f"its {layers} ran in training mode in {calls.count} calls that no gradient came through",
        [
            ObservedSite(calls.site, "the model is evaluated here", "use"),
            *loader_sites(loader, "the evaluation data"),
        ],
    )


def _is_for_a_result(recording: Recording, calls: CallsRecord) -> bool:
    """Whether the calls are for a result, and not to find a shape, renew batch norm or feed training."""
    if calls.site is None:
        return False
    # A library that runs a model in training mode, as `update_bn` does, means to.
    is_for_its_effect = calls.live_layers if calls.is_by_library else recording.locator.is_dropped(calls.site)
    if is_for_its_effect:
        return False
    training = recording.training_of(calls)
    is_fitted = _is_fitted(recording, calls)
    if loader := recording.loader_of(calls):
        is_a_pass = loader.most_batches > 1 or any(one.is_complete for one in loader.passes)
        is_named = recording.role_of(loader) == "evaluation"
        return is_a_pass and (is_fitted or is_named) and not _gives_training_data(recording, loader)
    is_amid_training = any(other.last_time > calls.time for other in training)
    looks = recording.inputs.get(calls.key)
    values = Values(looks) if looks else None
    return is_fitted and not is_amid_training and bool(values and values.all and not values.is_made_up)


def _is_fitted(recording: Recording, calls: CallsRecord) -> bool:
    return calls.is_restored or any(other.time < calls.last_time for other in recording.training_of(calls))


def _may_be_a_score(recording: Recording, calls: CallsRecord) -> bool:
    is_live = calls.gets_data and bool(calls.live_layers) and not calls.is_by_library
    return is_live and calls.loader is None and calls.count > 1 and bool(recording.training_of(calls))


def _gives_training_data(recording: Recording, loader: WatchedLoader) -> bool:
    own = recording.indices_of(loader)
    twins = recording.training_loaders_like(loader)
    trained = {index for twin in twins for index in recording.indices_of(twin)}
    return len(own & trained) > len(own) / 2


def _is_live_on_purpose(calls: CallsRecord) -> bool:
    """Whether only some layers are switched on, or the model gives its losses only in that mode."""
    return not calls.is_in_training_mode or bool(calls.idle_layers) or calls.gives_losses


def _may_be_sampled(recording: Recording, calls: CallsRecord) -> bool:
    """Whether a fitted model gets one input several times, with no training in between."""
    loader = recording.loader_of(calls)
    passes = loader.passes if loader else []
    repeats_a_pass = len(passes) > 2 and len({one.steps for one in passes}) == 1
    return _is_fitted(recording, calls) and (repeats_a_pass or calls.repeats > calls.count / 3)


def training_mode(recording: Recording) -> Judgement:
    stepped = [calls for calls in recording.training if calls.steps]
    lacking = None if stepped else "no optimizer trained a model"
    judgement = Judgement(("LDR410",), "Training in evaluation mode", lacking)
    for calls in stepped:
        if calls.idle_steps >= _MIN_STEPS:
            loader, layers = recording.loader_of(calls), " and ".join(calls.idle_layers)
            total = sum(
                other.steps for other in stepped if (other.model, other.site) == (calls.model, calls.site)
            )
            judgement.observations.append(
                Observation(
                    "LDR410",
                    f"the model is trained in evaluation mode, with its {layers} turned off",
                    "call `.train()` on it at the start of each epoch",
                    f"in {calls.idle_steps} of {total} steps, all weights that learnt were in that mode",
                    [
                        ObservedSite(calls.site, "the model is trained here", "use"),
                        *loader_sites(loader, "the training data"),
                    ],
                )
            )
    return judgement
