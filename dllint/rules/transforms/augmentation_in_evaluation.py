"""LDR303."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import SharedOverwrite
from dllint.rules import claims
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.rules.trails import calls_in
from dllint.rules.transforms.passes import augmentations
from dllint.syntax.sites import site_of

_EXPLANATION = """\
Random crops, flips, jitter and noise, even hand-written ones, make scores noisy and worse. Usually both
splits use one pipeline, or one augmented dataset is divided by `random_split` or a sampler. Build the
dataset once with each pipeline, and split both by the same indices.

If dllint cannot see the data reach a model, it goes by names such as `val_transform`. It does so too in
a program that only computes statistics of the images, with no model or plot.

Not reported are other images that no model gets, patch sampling in volumes, two views of one image, and
test-time augmentation: an input that is scored several times, or a pipeline named `tta`.

Faulty:

```python
whole = ImageFolder("photos", transform=train_transform)
train_set, val_set = random_split(whole, [0.9, 0.1])
```

Mended:

```python
train_set = Subset(ImageFolder("photos", transform=train_transform), train_indices)
val_set = Subset(ImageFolder("photos", transform=val_transform), val_indices)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    if run.of(SharedOverwrite):
        # An overwritten transform is the cause of whatever reaches evaluation then.
        return
    for fact in run.of(augmentations.AugmentedEvaluation):
        step, is_shared = fact.step, fact.is_shared_with_training
        yield Diagnostic(
            site_of(fact.user if is_shared else step),
            f"the random `{fact.name}` is applied to evaluation data, so its scores are noisy",
            "give evaluation its own dataset, with a pipeline that has no random steps"
            if is_shared
            else "remove it, or use a fixed step such as `CenterCrop`",
            "warning",
            [
                related_at(step, "the random step", "augmentation"),
                *calls_in(fact.stack[1:], "in this call of `{name}`"),
                related_at(fact.pipeline, "in this pipeline", "evaluation"),
                related_at(
                    fact.loader.node if fact.loader else None, "this loader is for evaluation", "loader"
                ),
            ],
            claims.unless_called(run, fact.loader is None and not fact.evidence.is_seen),
            evidence=fact.evidence,
            detail={"cause": "augmentation"},
        )


RULE = Rule(
    "LDR303",
    "augmentation-in-evaluation",
    "A random augmentation reaches validation or test data",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS | Need.PIPELINES | Need.MODEL_CALLS,
    passes=(augmentations.note,),
    check=_check,
)
