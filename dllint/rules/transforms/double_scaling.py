"""LDR308."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.images.scaling import Misscaled
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.rules.transforms.passes import preparations
from dllint.syntax.sites import site_of

_EXPLANATION = """\
`ToTensor` and the `Normalize` of Albumentations already divide bytes by 255. Means such as 123.675 are
for values up to 255, and those such as 0.485 for values up to 1. With a second division or the wrong
means, nothing raises, but the model learns slowly or not at all.

It is reported only if the image is known to start as bytes and every step is understood.

Faulty:

```python
images = transforms.ToTensor()(Image.open(path)) / 255
```

Mended:

```python
images = transforms.ToTensor()(Image.open(path))
```
"""


_PROBLEMS = {
    "twice": (
        "the pixels are scaled down a second time, and end up all but equal",
        "remove one of the two scalings",
    ),
    "byte constants": (
        "these constants are for values from 0 to 255, but the pixels are already scaled down",
        "divide the constants by 255",
    ),
    "unit constants": (
        "these constants are for values from 0 to 1, but the pixels are still from 0 to 255",
        "divide the pixels by 255 first",
    ),
}


def _check(run: Run) -> Iterator[Diagnostic]:
    for fact in run.of(Misscaled):
        if fact.loader is None or not fact.loader.batches_are_adjusted:
            related = [
                related_at(fact.image_format.setter("to units"), "they are first scaled down here"),
                related_at(fact.loader.node if fact.loader else None, "this loader gives them", "loader"),
                related_at(fact.use, "the model gets them here", "use"),
            ]
            yield Diagnostic(site_of(fact.node), *_PROBLEMS[fact.kind], "warning", related)


RULE = Rule(
    "LDR308",
    "double-scaling",
    "Pixels are scaled twice, or normalized with constants of the other scale",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS | Need.PIPELINES | Need.MODEL_CALLS,
    passes=(preparations.gather,),
    check=_check,
    opt_in=True,
)
