"""LDR304."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import SharedOverwrite
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.syntax.sites import site_of

_EXPLANATION = """\
The parts that `random_split` and `Subset` give share one dataset. Assigning to
`val_set.dataset.transform` therefore replaces the training transform too, which silently turns
augmentation off.

Faulty:

```python
train_set, val_set = random_split(whole, [0.9, 0.1])
val_set.dataset.transform = test_transform
```

Mended:

```python
train_set, val_set = random_split(whole, [0.9, 0.1])
val_set = copy.deepcopy(val_set)
val_set.dataset.transform = test_transform
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for overwrite in run.of(SharedOverwrite):
        yield Diagnostic(
            site_of(overwrite.node),
            "the splits share one dataset, so this replaces the transform of all of them",
            "deep-copy this split first, or build the dataset once for each transform",
            "warning",
            [related_at(overwrite.dataset, "the dataset that they share", "holder")],
        )


RULE = Rule(
    "LDR304",
    "shared-transform-overwritten",
    "Setting one split's transform changes the other's",
    _EXPLANATION,
    needs=Need.LOADERS | Need.PIPELINES,
    check=_check,
)
