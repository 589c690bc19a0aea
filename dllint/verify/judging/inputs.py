"""LDR210, LDR301 and LDR302: what a model is given."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dllint.verify.judging.observation import Judgement, Observation, ObservedSite, loader_sites
from dllint.verify.judging.recording import Recording
from dllint.verify.judging.values import Values
from dllint.verify.probe.recording.records import CallsRecord

_MIN_VALUES = 64
_MIN_ROWS = 16
# No augmentation, and no rare class, moves or stretches inputs this far.
_FAR_STRETCH, _FAR_SHIFT = 10.0, 2.0
# This much of normalized data lies well outside 0 to 1.
_SHARE_OUTSIDE, _MARGIN = 0.15, 0.3
# Constants that differ by rounding differ by less.
_TOLERANCE = 0.05
_SIGNIFICANT = 4.0
_FLOATS = ("float16", "bfloat16", "float32")


class _Side(NamedTuple):
    calls: CallsRecord
    values: Values
    # Its samples are a fair share of its data, and not just the first classes.
    is_fair: bool


class _Difference(NamedTuple):
    message: str
    figures: Callable[[Values], str] = str


def non_finite(recording: Recording) -> Judgement:
    looked_at = [calls for calls in recording.calls if calls.gets_data]
    judgement = Judgement(
        ("LDR210",), "NaN or infinity in a model's input", None if looked_at else "no model was called"
    )
    for calls in looked_at:
        if calls.first_non_finite is not None:
            loader = recording.loader_of(calls)
            judgement.observations.append(
                Observation(
                    "LDR210",
                    f"{loader.subject} gives NaN or infinity as an input"
                    if loader and loader.role
                    else "the model's input holds NaN or infinity, and so does its output",
                    "fill or drop the missing values, and look for a division by zero in their scaling",
                    f"{calls.non_finite} of {calls.count} batches have one; {_first_of(recording, calls)}",
                    [
                        *loader_sites(loader, "this loader gives it"),
                        ObservedSite(calls.site, "the model gets it here", "use"),
                    ],
                )
            )
    return judgement


def _first_of(recording: Recording, calls: CallsRecord) -> str:
    batch, row = calls.first_non_finite or (0, 0)
    loader = recording.loader_of(calls)
    samples = recording.all_samples_of(loader) if loader else []
    numbers = sorted({own.number for own in samples if not own.is_finite and own.number is not None})
    if numbers:
        return f"it is in {len(numbers)} of the samples seen, such as `dataset[{numbers[0]}]`"
    return f"the first is in row {row}" + (f" of batch {batch}" if loader else "")


def scale(recording: Recording) -> Judgement:
    judgement = Judgement(("LDR301",), "The scale of inputs in training and in evaluation", None)
    return _compared(recording, judgement, _of_scale, "use the same scaling and `Normalize` on both sides")


def form(recording: Recording) -> Judgement:
    judgement = Judgement(("LDR302",), "Their type, and their channels' number and order", None)
    return _compared(
        recording, judgement, _of_form, "read and convert the data in the same way on both sides"
    )


def _compared(
    recording: Recording,
    judgement: Judgement,
    compare: Callable[[_Side, _Side], _Difference | None],
    remedy: str,
) -> Judgement:
    """Evaluation is at fault only if it matches none of the ways in which the model was trained."""
    judgement.lacking = "no trained model was evaluated on enough data"
    for evaluation, trained in _pairs(recording):
        judgement.lacking = None
        differences = [compare(training, evaluation) for training in trained]
        if differences[0] is None or None in differences:
            continue
        training, (message, figures) = trained[0], differences[0]
        ours, theirs = recording.loader_of(training.calls), recording.loader_of(evaluation.calls)
        judgement.observations.append(
            Observation(
                judgement.codes[0],
                message,
                remedy,
                f"in training: {figures(training.values)}\nin evaluation: {figures(evaluation.values)}",
                [
                    *loader_sites(theirs, "the evaluation data"),
                    ObservedSite(evaluation.calls.site, "the model is evaluated here", "use"),
                    *loader_sites(ours, "the training data", "train"),
                    ObservedSite(training.calls.site, "it is trained here", "step"),
                ],
            )
        )
    return judgement


def _pairs(recording: Recording) -> Iterator[tuple[_Side, list[_Side]]]:
    sides = {calls.key: side for calls in recording.calls if (side := _side_of(recording, calls))}
    trained_on = {loader.key for loader in recording.training_loaders}
    for calls in recording.evaluation:
        if calls.key not in sides or _is_a_dummy(recording, sides[calls.key]):
            continue
        # A teacher, or a frozen backbone, gets training data without being trained.
        alongside = [own for own in recording.calls if own.model == calls.model and own.loader in trained_on]
        others = alongside or recording.training_of(calls)
        if trained := [sides[other.key] for other in others if other.key in sides]:
            yield sides[calls.key], trained


def _side_of(recording: Recording, calls: CallsRecord) -> _Side | None:
    looks, loader = recording.inputs.get(calls.key), recording.loader_of(calls)
    values = Values(looks) if looks else None
    if values is None or len(values.all) < _MIN_VALUES or not all(values.channels):
        return None
    is_whole = loader is not None and any(one.is_complete for one in loader.passes)
    return _Side(calls, values, is_whole or (loader is not None and not loader.is_sequential))


def _is_a_dummy(recording: Recording, side: _Side) -> bool:
    loader = recording.loader_of(side.calls)
    is_loaded = recording.inputs[side.calls.key][0].is_from_batch or (loader and loader.most_batches > 1)
    return not is_loaded and side.values.is_made_up


def _of_scale(training: _Side, evaluation: _Side) -> _Difference | None:
    ours, theirs = training.values, evaluation.values
    # Whole numbers are ids, unless they are pixels.
    are_measured = all("float" in side.dtype or side.is_image for side in (ours, theirs))
    if not are_measured or len(ours.channels) != len(theirs.channels) or not (ours.span and theirs.span):
        return None
    if _is_unit(ours) and _is_normalized(theirs) and not _is_far(ours, theirs):
        return _Difference("evaluation normalizes its inputs, but training does not")
    if _is_unit(theirs) and _is_normalized(ours) and not _is_far(ours, theirs):
        return _Difference("training normalizes its inputs, but evaluation does not")
    if _is_far(ours, theirs):
        return _Difference("training and evaluation scale their inputs differently")
    if _has_other_constants(ours, theirs):
        return _Difference("training and evaluation normalize with different constants", _with_steps)
    return None


def _is_unit(values: Values) -> bool:
    return values.all[0] >= 0 and values.all[-1] <= 1 + 1e-4 and values.is_image


def _is_normalized(values: Values) -> bool:
    return values.share_outside(-_MARGIN, 1 + _MARGIN) >= _SHARE_OUTSIDE


def _is_far(ours: Values, theirs: Values) -> bool:
    narrow, wide = sorted((ours.span, theirs.span))
    shift = abs(ours.quantile(0.5) - theirs.quantile(0.5))
    # One dark or plain image is narrow too.
    is_typical = (
        len(theirs.means) >= _MIN_ROWS or theirs.span > ours.span or ours.span > 5 * _FAR_STRETCH * narrow
    )
    return (wide > _FAR_STRETCH * narrow and is_typical) or shift > _FAR_SHIFT * wide


def _has_other_constants(ours: Values, theirs: Values) -> bool:
    if ours.steps is None or theirs.steps is None:
        return False
    if not _are_close(ours.steps, theirs.steps):
        # With too few levels in sight, or posterized, a step may seem a whole number of levels.
        ratios = [max(pair) / min(pair) for pair in zip(ours.steps, theirs.steps, strict=True)]
        is_a_multiple = all(abs(ratio - round(ratio)) < 0.01 for ratio in ratios)
        return not is_a_multiple or (ours.has_all_levels and theirs.has_all_levels)
    blacks = zip(map(min, ours.channels), map(min, theirs.channels), ours.steps, strict=True)
    is_shifted = any(abs(one - other) > _TOLERANCE * 255 * step for one, other, step in blacks)
    return ours.has_all_levels and theirs.has_all_levels and is_shifted


def _are_close(ours: list[float], theirs: list[float]) -> bool:
    return all(math.isclose(one, other, rel_tol=_TOLERANCE) for one, other in zip(ours, theirs, strict=True))


def _with_steps(values: Values) -> str:
    return f"{values}; one level of a pixel is {_listed(values.steps or [])}"


def _listed(numbers: list[float]) -> str:
    return f"({', '.join(f'{number:.3g}' for number in numbers)})"


def _of_form(training: _Side, evaluation: _Side) -> _Difference | None:
    ours, theirs = training.values, evaluation.values
    if ours.dtype != theirs.dtype and not {ours.dtype, theirs.dtype} <= {*_FLOATS}:
        is_an_id = "float" not in ours.dtype and "float" not in theirs.dtype
        message = "training and evaluation give their inputs different types"
        return None if is_an_id else _Difference(message, lambda values: values.dtype)
    if not (ours.is_image and theirs.is_image):
        return None
    if len(ours.channels) != len(theirs.channels):
        message = "training and evaluation give different numbers of channels"
        return _Difference(message, lambda values: f"shape {tuple(values.shape)}")
    if len(ours.channels) == 3 and training.is_fair and evaluation.is_fair and _are_reversed(ours, theirs):
        return _Difference("evaluation has red and blue the other way round", _channel_means)
    return None


def _are_reversed(ours: Values, theirs: Values) -> bool:
    """Whether red leads blue on one side by about as much as it trails on the other."""
    if min(len(ours.means), len(theirs.means)) < _MIN_ROWS:
        return False
    in_levels = ours.has_all_levels and theirs.has_all_levels
    (one, one_error), (other, other_error) = _red_lead(ours, in_levels), _red_lead(theirs, in_levels)
    is_clear = abs(one) > _SIGNIFICANT * one_error and abs(other) > _SIGNIFICANT * other_error
    is_large = abs(one - other) > (0.04 * 255 if in_levels else 0.4 * ours.deviation)
    return is_clear and is_large and one * other < 0 and 0.5 < abs(one / other) < 2


def _red_lead(values: Values, in_levels: bool) -> tuple[float, float]:
    """Returns by how much red exceeds blue, and the standard error.

    In a pixel's levels, that does not depend on how each channel was normalized.
    """
    blacks = [min(channel) for channel in values.channels] if in_levels else [0.0] * 3
    steps = values.steps if in_levels and values.steps else [1.0] * 3
    leads = [(red - blacks[0]) / steps[0] - (blue - blacks[2]) / steps[2] for red, _, blue in values.means]
    return statistics.fmean(leads), statistics.stdev(leads) / math.sqrt(len(leads))


def _channel_means(values: Values) -> str:
    return (
        f"channel means {_listed([statistics.fmean(channel) for channel in zip(*values.means, strict=True)])}"
    )
