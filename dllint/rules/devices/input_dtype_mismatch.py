"""LDR407."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.syntax.sites import site_of

_EXPLANATION = """\
Linear and convolution layers have float32 weights, and raise `RuntimeError` on any other input.
NumPy's default is float64, and a tensor of whole-number literals is int64. Only types that the code
proves are reported.

Faulty:

```python
outputs = model(torch.from_numpy(np.random.rand(8, 4)))
```

Mended:

```python
outputs = model(torch.from_numpy(np.random.rand(8, 4)).float())
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for mistake in run.mistakes("input-dtype"):
        related = [
            related_at(mistake.others[1], "it is made here", "input"),
            related_at(mistake.others[0], "the layer", "use"),
        ]
        message = f"{mistake.description} tensor reaches a float32 layer, which raises RuntimeError"
        yield Diagnostic(
            site_of(mistake.node),
            message,
            "convert it with `.float()`",
            severity_by_default(mistake.guard),
            related,
            detail={"cause": "input"},
        )


RULE = Rule(
    "LDR407",
    "input-dtype-mismatch",
    "An integer or float64 input reaches a float32 layer",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS,
    check=_check,
    must_be_seen=True,
)
