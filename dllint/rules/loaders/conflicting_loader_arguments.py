"""LDR502."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import ArgumentError
from dllint.rules import claims
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.syntax.sites import site_of

_EXPLANATION = """\
torch rejects:

- `shuffle=True` with a sampler or an `IterableDataset`;
- `batch_sampler` with `batch_size`, `shuffle`, `sampler` or `drop_last`;
- `persistent_workers`, `prefetch_factor`, `timeout` or `multiprocessing_context` without workers,
  as under `--workers 0`;
- values of the wrong type or sign.

Faulty:

```python
loader = DataLoader(dataset, num_workers=args.workers, persistent_workers=True)
```

Mended:

```python
loader = DataLoader(dataset, num_workers=args.workers, persistent_workers=args.workers > 0)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for conflict in run.of(ArgumentError):
        severity = severity_by_default(conflict.guard) if conflict.is_certain else "warning"
        when = "" if severity == "error" else " for some values of its options"
        yield Diagnostic(
            site_of(conflict.node),
            f"{conflict.problem}{when}, so torch raises {conflict.error}",
            conflict.remedy,
            severity,
            [related_at(conflict.loader.node, "this loader", "loader")],
            claims.unless_called(run),
            detail={"error": conflict.error},
        )


RULE = Rule(
    "LDR502",
    "conflicting-loader-arguments",
    "`DataLoader` is given arguments that it rejects",
    _EXPLANATION,
    needs=Need.LOADERS,
    check=_check,
)
