"""LDR506."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.syntax.sites import site_of

_EXPLANATION = """\
The name no longer stands for the class, so the next call raises
`TypeError: 'DataLoader' object is not callable`.

Faulty:

```python
DataLoader = DataLoader(train_set)
test_loader = DataLoader(test_set)
```

Mended:

```python
train_loader = DataLoader(train_set)
test_loader = DataLoader(test_set)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for mistake in run.mistakes("rebound-loader"):
        related = [related_at(mistake.others[0], "it is called again here", "use")]
        message = f"this makes `{mistake.description}` a loader, so calling it again raises TypeError"
        yield Diagnostic(
            site_of(mistake.node),
            message,
            "give the loader a name of its own",
            severity_by_default(mistake.guard),
            related,
        )


RULE = Rule(
    "LDR506",
    "loader-name-rebound",
    "`DataLoader` is called after a loader has taken its name",
    _EXPLANATION,
    needs=Need.LOADERS,
    check=_check,
)
