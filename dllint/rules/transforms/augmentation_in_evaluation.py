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
Random crops, flips and jitter make evaluation scores noisy and worse than the model deserves. They
usually get there through one pipeline that both splits use, or through `random_split` or a sampler
over one augmented dataset. Build the dataset twice, once with each pipeline, and split both by the
same indices.

It counts when it reaches a model that is evaluated, with or without a loader. Where its use is not in
sight, a name such as `val_transform` makes that an assumption. So it does in a program with no model
and no plot, which computes a figure of the images. Flips, crops and noise that are drawn by hand count too.

Not reported are images that no model gets, patch sampling in volumes, two views of one image, and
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
