"""LDR205."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.rules.rule import Diagnostic, Rule, severity_by_default
from dllint.syntax.sites import site_of

_EXPLANATION = """\
A list raises `AttributeError`, a NumPy array `TypeError: 'int' object is not callable`, and tensors of
unequal length `AssertionError`.

Faulty:

```python
dataset = TensorDataset(features, [0, 1, 1])
```

Mended:

```python
dataset = TensorDataset(features, torch.tensor([0, 1, 1]))
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for mistake in run.mistakes("tensor-dataset"):
        message = f"`TensorDataset` {mistake.description}, so it raises"
        yield Diagnostic(
            site_of(mistake.node),
            message,
            "pass tensors with the same number of rows, made with `torch.as_tensor`",
            severity_by_default(mistake.guard),
        )


RULE = Rule(
    "LDR205",
    "tensor-dataset-argument",
    "`TensorDataset` is given something other than tensors of one length",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS,
    check=_check,
)
