"""LDR302."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.libraries.training.ultralytics import ReversedChannels
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.rules.transforms.passes import preparations
from dllint.rules.transforms.sides import Difference, Side, across_roots, within_a_root
from dllint.syntax.sites import site_of

_EXPLANATION = """\
Evaluation gives the model another number or order of channels than training does, leaves out the
conversion to a tensor, or ends at a smaller size. OpenCV reads BGR where PIL reads RGB. Evaluating at a
larger size is a known recipe, and is not reported.

An Ultralytics model takes a NumPy array as BGR and a PIL image as RGB, so the other order is reported
there too.

Faulty:

```python
train_transform = Compose([RandomResizedCrop(224), ToTensor()])
test_transform = Compose([Resize(128), CenterCrop(128), ToTensor()])
```

Mended:

```python
train_transform = Compose([RandomResizedCrop(224), ToTensor()])
test_transform = Compose([Resize(256), CenterCrop(224), ToTensor()])
```
"""

_HELP = "end both pipelines in the same format"


def _shown(size: list[int]) -> str:
    return "x".join(map(str, size))


def _compare(train: Side, evaluation: Side) -> Difference | None:
    if train.is_adjusted or evaluation.is_adjusted:
        return None
    return _in_channels(train, evaluation) or _in_type(train, evaluation) or _in_size(train, evaluation)


def _in_channels(train: Side, evaluation: Side) -> Difference | None:
    if train.channels and evaluation.channels and train.channels != evaluation.channels:
        message = f"training gives {train.channels} channels, but evaluation {evaluation.channels}"
        return Difference("channels", message, _HELP)
    if train.order and evaluation.order and train.order != evaluation.order:
        message = f"training gives {train.order} images, but evaluation {evaluation.order}"
        return Difference("order", message, "convert both to the same order")
    return None


def _in_type(train: Side, evaluation: Side) -> Difference | None:
    if train.kind != "tensor":
        return None
    is_unconverted = evaluation.kind == "pil" or (
        evaluation.kind is None and evaluation.gain == [1.0] and bool(evaluation.steps)
    )
    if train.is_bytes and is_unconverted:
        message = "training converts its images to tensors, but evaluation does not"
        return Difference("type", message, "add `ToTensor()`")
    if evaluation.kind == "tensor" and {train.dtype, evaluation.dtype} == {"float32", "float64"}:
        message = f"training gives {train.dtype} tensors, but evaluation {evaluation.dtype}"
        return Difference("type", message, _HELP)
    return None


def _in_size(train: Side, evaluation: Side) -> Difference | None:
    if not train.size or not evaluation.size:
        return None
    is_smaller = any(small < large for small, large in zip(evaluation.size, train.size, strict=False))
    if is_smaller and (len(train.size) == len(evaluation.size) or min(evaluation.size) < min(train.size)):
        message = f"training ends at size {_shown(train.size)}, but evaluation at {_shown(evaluation.size)}"
        return Difference("size", message, _HELP)
    return None


def _check(run: Run) -> Iterator[Diagnostic]:
    yield from within_a_root(_compare, run)
    for fact in run.of(ReversedChannels):
        kind = "a NumPy array" if fact.kind == "numpy" else "a PIL image"
        yield Diagnostic(
            site_of(fact.node),
            f"Ultralytics reads {kind} as {fact.expected}, but this one is {fact.order}",
            f"give it the picture in {fact.expected} order",
            "warning",
            [related_at(fact.ordered_at, f"it is {fact.order} from here")],
            detail={"aspect": "order"},
            evidence=fact.evidence,
        )


RULE = Rule(
    "LDR302",
    "input-format-mismatch",
    "Training and evaluation give inputs of different channels, type or size",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS | Need.PIPELINES | Need.MODEL_CALLS,
    passes=(preparations.gather,),
    check=_check,
    across_roots=across_roots(_compare),
)
