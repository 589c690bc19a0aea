"""LDR505."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import IgnoredBatch
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.syntax.sites import site_of

_EXPLANATION = """\
It returns the same thing whatever the dataset gives, usually because it names another variable by
mistake. A parameter that starts with an underscore is taken to be unused on purpose.

Faulty:

```python
def collate(batch):
    return torch.stack(samples)
```

Mended:

```python
def collate(batch):
    return torch.stack(batch)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for ignored in run.of(IgnoredBatch):
        yield Diagnostic(
            site_of(ignored.function),
            "this collate function never uses its argument, so batches do not come from the dataset",
            "build the batch from the samples that it is given",
            "warning",
            [related_at(ignored.loader.node, "it collates for this loader", "loader")],
        )


RULE = Rule(
    "LDR505",
    "collate-ignores-batch",
    "A collate function never uses its argument",
    _EXPLANATION,
    needs=Need.LOADERS,
    check=_check,
)
