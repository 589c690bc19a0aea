"""LDR301."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.images.formats import by_channel
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.rules.transforms.passes import preparations, scaled_rows
from dllint.rules.transforms.sides import Difference, Side, across_roots, within_a_root
from dllint.syntax.sites import site_of

_EXPLANATION = """\
If evaluation leaves out `Normalize`, or uses other constants, nothing raises and the scores are just
worse. dllint compares what the pipelines do to the values, so they may mix torchvision, Albumentations,
MONAI, timm and steps such as `/ 255`. Constants that differ only by rounding are not reported.

Tabular data is reported if one side goes through a scikit-learn scaler, and the other reaches the model
with no scaler and no arithmetic.

Faulty:

```python
train_transform = Compose([RandomHorizontalFlip(), ToTensor(), Normalize(MEAN, STD)])
test_transform = Compose([ToTensor()])
```

Mended:

```python
train_transform = Compose([RandomHorizontalFlip(), ToTensor(), Normalize(MEAN, STD)])
test_transform = Compose([ToTensor(), Normalize(MEAN, STD)])
```
"""


# As a share of the standard deviation: 0.23 for 0.229, or 0.49 for 0.4914, is rounding.
_TOLERANCE = 0.03
_HELP = "use the same scaling and `Normalize` on both sides"


def _statistics(side: Side) -> list[tuple[float, float]] | None:
    """The mean and standard deviation, in units of the source, that it maps to 0 and 1."""
    if side.gain is not None and side.bias is not None:
        return [(-bias / gain, 1 / gain) for gain, bias in by_channel(side.gain, side.bias)]
    return None if side.mean is None or side.std is None else by_channel(side.mean, side.std)


def _agree(train: list[tuple[float, float]], evaluation: list[tuple[float, float]], factor: float) -> bool:
    return all(
        max(abs(mean - other_mean * factor), abs(std - other_std * factor)) <= _TOLERANCE * abs(std)
        for (mean, std), (other_mean, other_std) in by_channel(train, evaluation)
    )


def _compare(train: Side, evaluation: Side) -> Difference | None:
    problem = _problem(train, evaluation)
    return Difference("normalization", problem, _HELP) if problem else None


def _problem(train: Side, evaluation: Side) -> str | None:
    # An image is inverted because its source is, as dark ink is for MNIST. Such sources are not comparable.
    if _inverts(train) or _inverts(evaluation):
        return None
    if train.is_normalized == evaluation.is_normalized:
        return _problem_with_constants(train, evaluation)
    plain = evaluation if train.is_normalized else train
    if plain.gain is None or plain.is_adjusted:
        return None
    if train.is_normalized:
        return "training normalizes its inputs, but evaluation does not"
    return "evaluation normalizes its inputs, but training does not"


def _inverts(side: Side) -> bool:
    return any(gain < 0 for gain in side.gain or ())


def _problem_with_constants(train: Side, evaluation: Side) -> str | None:
    trained, evaluated = _statistics(train), _statistics(evaluation)
    if trained is None or evaluated is None or train.is_adjusted != evaluation.is_adjusted:
        return None
    factors = _unit_factors(train, evaluation)
    orders = [evaluated] if train.order == evaluation.order else [evaluated, evaluated[::-1]]
    if not any(_agree(trained, order, factor) for order in orders for factor in factors):
        are_equal = train.mean is not None and (train.mean, train.std) == (evaluation.mean, evaluation.std)
        if train.is_normalized and not are_equal:
            return "training and evaluation normalize with different constants"
        return "training and evaluation scale their inputs differently"
    if train.window and evaluation.window and train.window != evaluation.window:
        return "evaluation clips its inputs to another range than training"
    return None


def _unit_factors(train: Side, evaluation: Side) -> list[float]:
    """The ratios that the units of the two sources may have."""
    if train.gain is not None and evaluation.gain is not None and train.is_bytes == evaluation.is_bytes:
        return [1.0]
    return [1.0, 255.0, 1 / 255]


def _check(run: Run) -> Iterator[Diagnostic]:
    yield from within_a_root(_compare, run)
    for fact in run.of(scaled_rows.ScaledOnOneSide):
        scaled, raw = ("training", "evaluation") if fact.is_training_scaled else ("evaluation", "training")
        yield Diagnostic(
            site_of(fact.scaler),
            f"the {scaled} rows go through this scaler, but the {raw} rows do not",
            "fit the scaler on the training rows, and `transform` both with it",
            "warning",
            [
                related_at(fact.source, f"the {raw} rows come from here"),
                related_at(fact.training, "the model is trained here"),
                related_at(fact.evaluation, "it is evaluated here", "use"),
            ],
            detail={"aspect": "normalization"},
            evidence=fact.evidence,
        )


RULE = Rule(
    "LDR301",
    "normalization-mismatch",
    "Training and evaluation scale or normalize differently",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS | Need.PIPELINES | Need.MODEL_CALLS,
    passes=(preparations.gather, scaled_rows.note),
    check=_check,
    across_roots=across_roots(_compare),
)
