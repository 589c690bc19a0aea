"""Pairs training pipelines with evaluation pipelines, for LDR301 and LDR302."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from dllint.analysis.roots import Run
from dllint.domains.hints import role_of_names, without_role
from dllint.flow.core.evidence import SEEN, Evidence, assumed
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.values import Function
from dllint.rules.rule import AcrossRoots, Collected, Diagnostic, RelatedSite
from dllint.rules.transforms.passes.preparations import Preparation
from dllint.syntax.sites import Site, site_of

_BY_NAME = assumed("both pipelines feed the same model")
_BY_CLASS = assumed("the model is evaluated with the weights that this training gives")


@dataclass(frozen=True)
class Side:
    """A `Preparation` as plain data, which can be compared with one from another root."""

    role: str
    kind: str | None
    dtype: str | None
    # Per channel: value = gain * source + bias.
    gain: list[float] | None
    bias: list[float] | None
    is_bytes: bool
    window: list[float] | None
    is_normalized: bool
    mean: list[float] | None
    std: list[float] | None
    channels: int | None
    order: str | None
    size: list[int] | None
    steps: list[str]
    site: Site
    set_by: dict[str, Site]
    source: str
    is_adjusted: bool
    assumptions: list[str]


@dataclass(frozen=True)
class Difference:
    aspect: str
    message: str
    help: str


Comparison = Callable[[Side, Side], Difference | None]


def _floats(values: Sequence[float] | None) -> list[float] | None:
    return [float(value) for value in values] if values else None


def side_of(fact: Preparation) -> Side:
    image = fact.image_format
    gain, bias = image.levels or (None, None)
    normalization = image.normalization
    return Side(
        role=fact.role,
        kind=fact.kind,
        dtype=fact.dtype,
        gain=_floats(gain),
        bias=_floats(bias),
        is_bytes=image.is_bytes,
        window=_floats(image.window),
        is_normalized=normalization is not None or any(abs(shift) > 1e-9 for shift in bias or ()),
        mean=_floats(normalization.mean) if normalization else None,
        std=_floats(normalization.std) if normalization else None,
        channels=None if image.channels is None else int(image.channels),
        order=image.order,
        size=[int(length) for length in image.size] if image.size else None,
        steps=[label for label, _ in image.steps],
        site=site_of(fact.node),
        set_by={aspect: site_of(node) for aspect, node in image.set_by},
        source=fact.source,
        is_adjusted=fact.is_adjusted or fact.collate is not None,
        assumptions=list(fact.evidence.assumptions),
    )


def _is_comparable(train: Side, evaluation: Side) -> bool:
    return not (train.source and evaluation.source and train.source != evaluation.source)


def _against_all(
    compare: Comparison, trained: list[Side], evaluation: Side, pairing: Evidence
) -> Iterator[Diagnostic]:
    """Evaluation is at fault only if it matches none of the ways in which the model may have been trained."""
    comparable = [train for train in trained if _is_comparable(train, evaluation)]
    difference = compare(comparable[0], evaluation) if comparable else None
    if difference and all(compare(train, evaluation) for train in comparable[1:]):
        yield _diagnostic(comparable[0], evaluation, difference, pairing)


def _pairing(train: Preparation, evaluation: Preparation) -> Evidence | None:
    """The evidence that two pipelines feed one model, or None if they are not to be compared."""
    if not train.guard.meets(evaluation.guard):
        return None
    if train.followed_to < evaluation.changed_in or evaluation.followed_to < train.changed_in:
        # The other may get the same step where it was not followed.
        return None
    if not set(train.models).isdisjoint(evaluation.models):
        return SEEN
    are_seen_apart = train.wholes and evaluation.wholes and set(train.wholes).isdisjoint(evaluation.wholes)
    if are_seen_apart or evaluation.is_untrained or train.stems is None or evaluation.stems is None:
        return None
    are_alike = train.holder == evaluation.holder != "pipeline"
    return _BY_NAME if are_alike or not train.stems.isdisjoint(evaluation.stems) else None


def _against_its_training(
    compare: Comparison, training: list[tuple[Preparation, Side]], fact: Preparation
) -> Diagnostic | None:
    """Evaluation is at fault where it matches none of the ways in which the model is then trained."""
    paired = [(other, side, how) for other, side in training if (how := _pairing(other, fact))]
    evaluation = side_of(fact)
    comparable = [row for row in paired if _is_comparable(row[1], evaluation)]
    # The best known comes first.
    comparable.sort(key=lambda row: (row[0].evidence.is_approximate, not row[2].is_seen))
    differences = [(row, compare(row[1], evaluation)) for row in comparable]
    matching = [other for (other, _, _), difference in differences if difference is None]
    for (other, side, pairing), difference in differences:
        if difference is None or other.is_idle or not _go_together(other, fact):
            continue
        if all(_is_another_setting(other, match) for match in matching):
            return _diagnostic(side, evaluation, difference, pairing & other.evidence)
    return None


def _go_together(train: Preparation, evaluation: Preparation) -> bool:
    """Two options, one for each side, are meant to be set alike."""
    one, other = train.variant, evaluation.variant
    return (one & other).by_default or one.implies(other) or other.implies(one)


def _is_another_setting(train: Preparation, match: Preparation) -> bool:
    """Whether an option gives the same loader the one pipeline or the other."""
    is_set = not (train.variant.rests_on_data or match.variant.rests_on_data)
    return train.user is match.user and is_set and not train.variant.meets(match.variant)


def _without_a_shared_collate(facts: Sequence[Preparation]) -> Sequence[Preparation]:
    """One function that collates for every loader cannot make up for a difference between them."""
    collates = {fact.collate for fact in facts if fact.holder == "loader"}
    if len(collates) == 1 and isinstance(collates.pop(), Function):
        return [replace(fact, collate=None) for fact in facts]
    return facts


def within_a_root(compare: Comparison, run: Run) -> Iterator[Diagnostic]:
    """Compares each evaluation pipeline of a run with the training pipelines of its model."""
    facts = _without_a_shared_collate(run.of(Preparation))
    evaluations = [fact for fact in facts if fact.role == "evaluation" and not fact.evidence.is_approximate]
    if not evaluations:
        return
    training = [(fact, side_of(fact)) for fact in facts if fact.role == "train"]
    verdicts = [(fact, _against_its_training(compare, training, fact)) for fact in evaluations]
    sound = [fact for fact, diagnostic in verdicts if diagnostic is None]
    for fact, diagnostic in verdicts:
        if diagnostic is not None and not _has_a_sound_twin(fact, sound):
            yield diagnostic


def _has_a_sound_twin(fact: Preparation, sound: list[Preparation]) -> bool:
    """Whether only unknown data tells a pipeline from a way through the same code that is right."""
    return fact.variant.rests_on_data and any(other.user is fact.user for other in sound)


@dataclass(frozen=True)
class _InExperiments:
    side: Side
    experiments: list[str]


def _collect(run: Run) -> Iterator[Collected]:
    """Gives each pipeline with the experiments that it belongs to."""
    facts = [fact for fact in run.of(Preparation) if not fact.evidence.is_approximate and not fact.is_idle]
    training = [fact for fact in facts if fact.role == "train"]
    for fact in facts:
        experiments = [*_experiments_by_model(fact, training), *_experiments_by_builder(run, fact, training)]
        if experiments:
            side = side_of(fact)
            yield Collected(
                _InExperiments(side, experiments),
                sorted({site.path for site in (side.site, *side.set_by.values())}),
                [experiment.rpartition(":")[0] for experiment in experiments],
            )


def _experiments_by_model(fact: Preparation, training: list[Preparation]) -> tuple[str, ...]:
    """The models that a pipeline trains, or that it evaluates with weights from another program."""
    has_a_sibling = fact.stems is not None and any(fact.guard.meets(other.guard) for other in training)
    is_trained_here = any(model in other.models for other in training for model in fact.models)
    is_from_elsewhere = fact.is_restored and not is_trained_here and not has_a_sibling
    return fact.models if fact.role == "train" or is_from_elsewhere else ()


def _experiments_by_builder(run: Run, fact: Preparation, training: list[Preparation]) -> tuple[str, ...]:
    """The root's name less its role, where a function such as `build_train_transform` makes the pipeline."""
    definition = run.root.definition
    is_alone = fact.role == "train" or not training
    if definition is not None and role_of_names([definition.name]) and fact.guard is ALWAYS and is_alone:
        return (f"{run.root.module.path}:{without_role(definition.qualified_name)}()",)
    return ()


def across_roots(compare: Comparison) -> AcrossRoots[_InExperiments]:
    def combine(collected: list[_InExperiments]) -> Iterator[Diagnostic]:
        training = [item for item in collected if item.side.role == "train"]
        for evaluation in collected:
            if evaluation.side.role == "evaluation":
                experiments = set(evaluation.experiments)
                trained = [item.side for item in training if not experiments.isdisjoint(item.experiments)]
                guess = _BY_NAME if all(name.endswith("()") for name in experiments) else _BY_CLASS
                yield from _against_all(compare, trained, evaluation.side, guess)

    return AcrossRoots(_InExperiments, _collect, combine)


def _diagnostic(train: Side, evaluation: Side, difference: Difference, pairing: Evidence) -> Diagnostic:
    aspect = difference.aspect
    lacks_the_step = aspect == "normalization" and train.is_normalized and not evaluation.is_normalized
    step = None if lacks_the_step else evaluation.set_by.get(aspect)
    related = [
        RelatedSite(evaluation.site, "the evaluation pipeline", "evaluation"),
        RelatedSite(train.set_by.get(aspect), "training does this"),
        RelatedSite(train.site, "the training pipeline", "train"),
    ]
    notes = _side_by_side(train.steps, evaluation.steps)
    return Diagnostic(
        step or evaluation.site,
        difference.message,
        difference.help,
        "warning",
        related,
        notes=notes,
        detail={"aspect": aspect},
        evidence=Evidence(tuple(evaluation.assumptions)) & pairing,
    )


def _side_by_side(left: list[str], right: list[str]) -> list[str]:
    from difflib import SequenceMatcher

    names = [[step.partition("(")[0] for step in steps] for steps in (left, right)]
    rows = [("training", "evaluation")]
    for _, start, end, other_start, other_end in SequenceMatcher(None, names[0], names[1]).get_opcodes():
        rows += zip_longest(left[start:end], right[other_start:other_end], fillvalue="-")
    width = max(len(row[0]) for row in rows)
    return [f"{first:<{width}}  |  {second}" for first, second in rows]
