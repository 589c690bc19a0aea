"""LDR307."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.images.pairing import Unpaired
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.rules.transforms.passes import preparations
from dllint.syntax.sites import site_of

_EXPLANATION = """\
If an image and its mask go through two calls of a random transform, or only the image goes through it,
the labels no longer cover their objects. Seeding `random` or NumPy does not help with torchvision,
which draws from torch's generator.

A mask is known by its name. Parameters that are drawn once, and a seed that is set before each call,
are not reported.

Faulty:

```python
image = self.transform(image)
mask = self.transform(mask)
```

Mended:

```python
image, mask = self.transform(image, tv_tensors.Mask(mask))
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for fact in run.of(Unpaired):
        step = f"the random `{fact.step.description}`"
        problem = (
            f"{step} is drawn anew for the mask" if fact.mask.geometry else f"{step} moves the image alone"
        )
        yield Diagnostic(
            site_of(fact.mask.node),
            f"{problem}, so the two no longer match",
            "call `torch.manual_seed` before each: torchvision draws from no other generator"
            if fact.is_seeded_in_vain and fact.mask.geometry
            else "transform both in one call, or draw the parameters once and apply them to each",
            "warning",
            [
                related_at(fact.step.node, "the random step", "augmentation"),
                related_at(fact.image.node, "the image is transformed here", "use"),
            ],
        )


RULE = Rule(
    "LDR307",
    "unpaired-augmentation",
    "A random flip, crop or turn is drawn separately for an image and its mask",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS | Need.PIPELINES,
    passes=(preparations.gather,),
    check=_check,
    opt_in=True,
)
