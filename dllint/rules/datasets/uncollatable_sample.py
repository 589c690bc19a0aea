"""LDR203."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import BadSample
from dllint.rules import claims
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.syntax.sites import site_of

_EXPLANATION = """\
The default collate takes tensors, arrays, numbers, strings, and dicts and sequences of them. It raises
`TypeError` on `None`, a PIL image, a `Path`, a set, a pandas row, an array of strings, an ordinary
object, or samples whose types differ. To skip samples that are `None`, filter them out in a
`collate_fn`.

Faulty:

```python
loader = DataLoader(ImageFolder("photos"), batch_size=8)
```

Mended:

```python
loader = DataLoader(ImageFolder("photos", transform=ToTensor()), batch_size=8)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for sample in run.of(BadSample):
        if sample.problem == "type":
            is_image = "PIL" in sample.description
            yield Diagnostic(
                site_of(sample.node),
                f"a sample {sample.description}, which the default collate rejects",
                "convert it with `ToTensor()`"
                if is_image
                else "return tensors, numbers or strings, or pass a `collate_fn` that handles it",
                severity_by_default(sample.guard),
                [
                    related_at(sample.returned_at, "the sample is returned here"),
                    related_at(sample.class_name, "the dataset", "class"),
                    related_at(sample.loader.node, "this loader collates it", "loader"),
                ],
                claims.unless_called(run),
                evidence=sample.evidence,
            )


RULE = Rule(
    "LDR203",
    "uncollatable-sample",
    "The default collate gets a sample that it rejects",
    _EXPLANATION,
    needs=Need.LOADERS,
    check=_check,
)
