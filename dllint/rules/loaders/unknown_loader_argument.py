"""LDR501."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.config import nearest
from dllint.domains.facts import UnknownKeyword
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.syntax.sites import site_of

_EXPLANATION = """\
It raises `TypeError`. The message names the nearest valid keyword.

Faulty:

```python
loader = DataLoader(dataset, num_worker=4)
```

Mended:

```python
loader = DataLoader(dataset, num_workers=4)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for keyword in run.of(UnknownKeyword):
        close = nearest(keyword.name, list(keyword.known))
        yield Diagnostic(
            site_of(keyword.node),
            f"`DataLoader` takes no `{keyword.name}`" + (f"; the nearest is `{close}`" if close else ""),
            f"use `{close}`" if close else "remove it",
            severity_by_default(keyword.guard),
            [related_at(keyword.loader.node, "this raises TypeError", "loader")],
            detail={"suggestion": close or ""},
        )


RULE = Rule(
    "LDR501",
    "unknown-loader-argument",
    "`DataLoader` is given a keyword that it does not take",
    _EXPLANATION,
    needs=Need.LOADERS,
    check=_check,
)
