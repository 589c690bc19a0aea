"""LDR204."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import BadSample
from dllint.rules import claims
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.syntax.sites import site_of

_EXPLANATION = """\
The default collate stacks samples, so in batches above 1 they must have the same shape. With dicts
the first sample decides: keys that it lacks vanish silently, and keys that others lack raise
`KeyError`. Only differences that literals, the index or a random length prove are reported.

Faulty:

```python
def __getitem__(self, index):
    return torch.ones(random.randint(5, 20))
```

Mended:

```python
def __getitem__(self, index):
    row = torch.ones(random.randint(5, 20))
    return F.pad(row, (0, 20 - len(row)))
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for sample in run.of(BadSample):
        if sample.problem == "ragged":
            yield Diagnostic(
                site_of(sample.node),
                f"samples {sample.description}, so the default collate cannot batch them",
                "give every sample the same shape and keys, or pass a `collate_fn` that pads them",
                severity_by_default(sample.guard),
                [
                    related_at(sample.other, "it differs from this"),
                    related_at(sample.returned_at, "the sample is returned here"),
                    related_at(sample.class_name, "the dataset", "class"),
                    related_at(sample.loader.node, "this loader collates them", "loader"),
                ],
                claims.unless_called(run),
                evidence=sample.evidence,
            )


RULE = Rule(
    "LDR204",
    "ragged-samples",
    "Samples of different shapes or keys reach the default collate",
    _EXPLANATION,
    needs=Need.LOADERS,
    check=_check,
)
