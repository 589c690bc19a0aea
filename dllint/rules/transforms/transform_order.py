"""LDR305."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.rules.transforms.passes import preparations
from dllint.syntax.sites import site_of

_EXPLANATION = """\
`Normalize` and `RandomErasing` need a tensor, so they come after `ToTensor`. `ToTensor` needs a PIL
image or an array, so it cannot come twice. Most of torchvision's geometric steps refuse a NumPy array.
Also reported are a `Normalize` with the wrong number of means, a crop larger than its image, and a call
that Albumentations refuses. Each raises on the first sample.

Faulty:

```python
transform = Compose([Normalize(MEAN, STD), ToTensor()])
```

Mended:

```python
transform = Compose([ToTensor(), Normalize(MEAN, STD)])
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for mistake in run.mistakes("rejected-input"):
        related = [related_at(mistake.others[0], "in this pipeline", "holder")]
        message = mistake.description
        yield Diagnostic(
            site_of(mistake.node),
            message,
            "order the steps so that each gets the type that it takes",
            severity_by_default(mistake.guard),
            related,
        )


RULE = Rule(
    "LDR305",
    "transform-order",
    "A transform gets a type that it rejects",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS | Need.PIPELINES,
    passes=(preparations.gather,),
    check=_check,
)
