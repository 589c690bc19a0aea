"""LDR408."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.syntax.sites import site_of

_EXPLANATION = """\
A linear or convolution layer's output can be negative, and its `log` or `sqrt` is then NaN, with no
error.

Faulty:

```python
return torch.log(self.head(x))
```

Mended:

```python
return F.log_softmax(self.head(x), dim=-1)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for mistake in run.mistakes("unguarded-log"):
        related = [related_at(mistake.others[0], "the layer", "model")]
        message = f"`{mistake.description}` of a layer's output is NaN wherever that is negative"
        yield Diagnostic(
            site_of(mistake.node),
            message,
            "make it positive first, with `softplus`, `softmax` or `clamp`",
            "warning",
            related,
        )


RULE = Rule(
    "LDR408",
    "unguarded-log",
    "`log` or `sqrt` is taken of an output that can be negative",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS | Need.FORWARDS | Need.LOGARITHMS,
    check=_check,
    opt_in=True,
)
