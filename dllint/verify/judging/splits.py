"""LDR303, LDR306, LDR309 and LDR509: which samples the loaders give, and with which labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from itertools import groupby, pairwise
from typing import NamedTuple

from dllint.verify.judging.observation import Judgement, Observation, ObservedSite, loader_sites
from dllint.verify.judging.recording import NO_EVALUATION, NO_TRAINING, Recording
from dllint.verify.probe.recording.records import CallsRecord, SampleRecord, WatchedLoader

_MIN_COMPARED = 8
_SHARE_VARYING = 0.2
_MIN_SHARED, _SHARE_SHARED = 3, 0.02
_NEARLY_ALL = 0.95
_MIN_BATCHES = 4
_MIN_SAMPLES_OF_A_LABEL = 8
_MIN_SAMPLES_OF_ONE_LABEL = 64


def _related(
    recording: Recording, loader: WatchedLoader, training: WatchedLoader | None = None
) -> list[ObservedSite]:
    is_trained_on = loader in recording.training_loaders
    return [
        *loader_sites(loader, "this loader"),
        ObservedSite(
            recording.first_use_of(loader),
            f"the model is {'trained' if is_trained_on else 'evaluated'} here",
            "use",
        ),
        *loader_sites(training, "the training data", "train"),
    ]


# Samples that vary


def varying_samples(recording: Recording) -> Judgement:
    lacking = (
        "no evaluation sample could be compared with itself"
        if recording.evaluation_loaders
        else NO_EVALUATION
    )
    judgement = Judgement(("LDR303",), "Evaluation samples that vary", lacking)
    for loader in recording.evaluation_loaders:
        compared, varying = _variation(recording, loader)
        if (
            compared < _MIN_COMPARED
            or _is_scored_repeatedly(recording, loader)
            or _is_for_training(recording, loader)
        ):
            continue
        judgement.lacking = None
        if varying >= _SHARE_VARYING * compared:
            judgement.observations.append(
                Observation(
                    "LDR303",
                    f"{loader.subject}'s samples vary at random, so the scores on them are noisy",
                    "give evaluation data a pipeline without random steps",
                    f"{varying} of {compared} evaluation samples came out differently the second time",
                    _related(recording, loader),
                )
            )
    return judgement


def _variation(recording: Recording, loader: WatchedLoader) -> tuple[int, int]:
    """Returns how many samples were read twice, and how many of those differed."""
    return _between_passes(recording, loader) or loader.refetched or (0, 0)


def _between_passes(recording: Recording, loader: WatchedLoader) -> tuple[int, int] | None:
    if loader.is_stream or len(loader.passes) < 2:
        return None
    first, second = (
        {own.number: own for own in recording.samples_of(one) if own.is_single and own.number is not None}
        for one in loader.passes[-2:]
    )
    pairs = [(own, second[at]) for at, own in first.items() if at in second and own.label == second[at].label]
    varying = sum(one.content != other.content for one, other in pairs)
    return (len(pairs), varying) if len(pairs) >= _MIN_COMPARED else None


def _is_scored_repeatedly(recording: Recording, loader: WatchedLoader) -> bool:
    """Whether one model makes several passes with no training between, as in test-time augmentation."""
    callers = {(calls.model, calls.site) for calls in recording.evaluation if calls.loader == loader.key}
    passes = [
        one
        for other in recording.evaluation_loaders
        if (other.dataset, other.site) == (loader.dataset, loader.site)
        for one in other.passes
    ]
    steps = [one.steps for one in passes if one.batches == loader.most_batches]
    # A last validation may be followed by one more, for the report.
    return len(steps) > 1 and max(Counter(steps).values()) >= min(len(steps), 3) and len(callers) == 1


def _is_for_training(recording: Recording, loader: WatchedLoader) -> bool:
    """Whether the loader gives the training samples once more, for their accuracy or their features."""
    if recording.role_of(loader) == "train":
        return True
    own = recording.indices_of(loader)
    twins = recording.training_loaders_like(loader)
    return any(len(own & recording.indices_of(twin)) > len(own) / 2 for twin in twins)


# Overlap


class _Overlap(NamedTuple):
    shared: int
    evaluated: int
    trained: int
    example: tuple[SampleRecord, SampleRecord] | None
    training: WatchedLoader


def overlap(recording: Recording) -> Judgement:
    judgement = Judgement(("LDR306",), "Evaluation samples that were trained on", recording.lack_of_a_pair)
    found: list[tuple[CallsRecord, WatchedLoader, _Overlap]] = []
    for calls, loader, candidates in recording.pairs():
        each = [_largest_overlap(recording, loader, training) for training in candidates]
        if each and None not in each:
            judgement.lacking = None
            found.append((calls, loader, min(filter(None, each), key=lambda own: own.shared)))
    if not found and judgement.lacking and any(recording.pairs()):
        judgement.lacking = "their samples are augmented or opaque, and name no file to know them by"
    held_out = {calls.shape for calls, _, own in found if not own.shared}
    for calls, loader, own in found:
        if own.example and not _is_on_purpose(recording, loader, own, calls.shape in held_out):
            judgement.observations.append(
                Observation(
                    "LDR306",
                    "the model is evaluated on samples that it was trained on",
                    "split the data so that no sample is on both sides",
                    f"{own.shared} of {own.evaluated} evaluation samples are among "
                    f"{own.trained} training samples" + _example(*own.example),
                    _related(recording, loader, own.training),
                )
            )
    return judgement


def _example(evaluated: SampleRecord, trained: SampleRecord) -> str:
    if evaluated.number is None or trained.number is None:
        return ""
    return f"\nevaluation's `dataset[{evaluated.number}]` is training's `dataset[{trained.number}]`"


def _is_on_purpose(
    recording: Recording, loader: WatchedLoader, own: _Overlap, has_held_out_data: bool
) -> bool:
    """Whether the overlap is meant, as for training accuracy or the features of all the data."""
    if role := recording.role_of(loader):
        return role == "train"
    is_a_part_of_training = own.shared >= _NEARLY_ALL * own.evaluated
    is_its_dataset = loader.dataset == own.training.dataset and is_a_part_of_training
    return (
        own.shared >= _NEARLY_ALL * own.trained
        or is_its_dataset
        or (is_a_part_of_training and has_held_out_data)
    )


def _largest_overlap(
    recording: Recording, loader: WatchedLoader, training: list[WatchedLoader]
) -> _Overlap | None:
    every = [_overlap_by(recording, loader, other, lambda own: own.origin) for other in training]
    for other in training:
        by_content = _overlap_by(recording, loader, other, lambda own: own.content)
        # That augmented samples have no twins shows nothing.
        if by_content and (by_content.shared or not _varies(recording, other)):
            every.append(by_content)
    return max(filter(None, every), key=lambda own: own.shared, default=None)


def _varies(recording: Recording, loader: WatchedLoader) -> bool:
    compared, varying = _variation(recording, loader)
    return varying > _NEARLY_ALL * compared


def _overlap_by(
    recording: Recording,
    loader: WatchedLoader,
    training: WatchedLoader,
    identity: Callable[[SampleRecord], int | None],
) -> _Overlap | None:
    evaluated, trained = (
        [own for own in _distinct(recording, side) if identity(own) is not None]
        for side in (loader, training)
    )
    if not evaluated or not trained:
        return None
    counts, examples = Counter(map(identity, trained)), {identity(own): own for own in trained}
    shared = [own for own in evaluated if identity(own) in counts]
    # As often as a training sample has a twin, a new one will have one too. Rich content has none by chance.
    by_chance = sum(count for count in counts.values() if count > 1) / len(trained)
    if all(_is_the_same_example(own, examples[identity(own)]) for own in shared):
        by_chance = 0
    if len(shared) < max(_MIN_SHARED, (2 * by_chance + _SHARE_SHARED) * len(evaluated)):
        shared = []
    example = (shared[0], examples[identity(shared[0])]) if shared else None
    return _Overlap(len(shared), len(evaluated), len(trained), example, training)


def _is_the_same_example(one: SampleRecord, other: SampleRecord) -> bool:
    """Whether two samples are one example. A file may be cut into many, or be asked many questions."""
    has_its_label = one.label is not None and one.label == other.label
    return one.is_rich and (one.content == other.content or has_its_label)


def _distinct(recording: Recording, loader: WatchedLoader) -> list[SampleRecord]:
    """Returns one sample for each index of the dataset, though a sampler may repeat it."""
    samples = recording.all_samples_of(loader)
    if all(sample.number is not None for sample in samples):
        return list({sample.number: sample for sample in samples}.values())
    return max(map(recording.samples_of, loader.passes), key=len)


# Class numbers


def class_numbers(recording: Recording) -> Judgement:
    judgement = Judgement(("LDR309",), "The numbers of the classes in each split", recording.lack_of_a_pair)
    for _, loader, candidates in recording.pairs():
        training = [
            own for loaders in candidates for own in loaders if own.classes.keys() & loader.classes.keys()
        ]
        if not training:
            judgement.lacking = judgement.lacking and "the datasets keep no tables of the same classes"
            continue
        judgement.lacking = None
        if all(_renumbered(own, loader) for own in training):
            judgement.observations.append(
                _of_class_numbers(training[0], loader, _related(recording, loader, training[0]))
            )
    return judgement


def _renumbered(training: WatchedLoader, loader: WatchedLoader) -> list[str]:
    return [name for name, number in loader.classes.items() if training.classes.get(name, number) != number]


def _of_class_numbers(
    training: WatchedLoader, loader: WatchedLoader, related: list[ObservedSite]
) -> Observation:
    names = _renumbered(training, loader)
    first, absent = names[0], sorted(training.classes.keys() - loader.classes.keys())
    measurement = (
        f"{len(names)} of {len(loader.classes)} classes have another number: "
        f"{first!r} is {training.classes[first]} in training and {loader.classes[first]} in evaluation"
    )
    return Observation(
        "LDR309",
        "training and evaluation give the same class different numbers",
        "make one table of classes, from the training data, and use it for every split",
        measurement + (f"\nevaluation has no {absent[0]!r}" if absent else ""),
        related,
    )


# The order of labels


def label_order(recording: Recording) -> Judgement:
    lacking = NO_TRAINING
    if recording.training_loaders:
        lacking = f"no pass gave {_MIN_BATCHES} batches and {_MIN_SAMPLES_OF_A_LABEL} samples of each label"
    judgement = Judgement(("LDR509",), "Training batches in the order of their labels", lacking)
    for loader in recording.training_loaders:
        batches = [[sample.label for sample in batch.samples] for batch in recording.longest_pass_of(loader)]
        if not _can_show_an_order(loader, batches):
            continue
        judgement.lacking = None
        if measurement := _order_of_labels(batches):
            message = "training batches come in the order of their labels, one class after another"
            remedy = "pass `shuffle=True`, or a sampler that shuffles"
            if loader.is_stream:
                remedy = "shuffle the stream"
            related = _related(recording, loader)
            judgement.observations.append(Observation("LDR509", message, remedy, measurement, related))
    return judgement


def _can_show_an_order(loader: WatchedLoader, batches: list[list[int | None]]) -> bool:
    labels = [label for batch in batches for label in batch]
    kinds = len(set(labels))
    if len(batches) < _MIN_BATCHES or None in labels or len(labels) < _MIN_SAMPLES_OF_A_LABEL * kinds:
        return False
    # A pass that was cut short may not have got past the first folder.
    is_first_folder = loader.is_by_folder and loader.is_sequential and len(loader.classes) > 1
    return kinds != 1 or (is_first_folder and len(labels) >= _MIN_SAMPLES_OF_ONE_LABEL)


def _order_of_labels(batches: list[list[int | None]]) -> str | None:
    """Returns the measurement if one class comes after another."""
    labels = [label for batch in batches for label in batch]
    stretches = len(list(groupby(labels)))
    # A sampler that draws a few samples of each class gives stretches too, but several in each batch.
    changes = sum(one != other for batch in batches for one, other in pairwise(batch))
    if stretches > 2 * len(set(labels)) or changes > len(batches):
        return None
    single = sum(len(set(batch)) == 1 for batch in batches)
    return (
        f"{single} of {len(batches)} batches hold a single label; "
        f"over {len(labels)} samples the label changes {_times(stretches - 1)}"
    )


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"
