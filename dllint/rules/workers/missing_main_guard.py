"""LDR107."""

from __future__ import annotations

import os
from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import Iteration
from dllint.flow.core.guards import any_of
from dllint.rules.rule import Diagnostic, Rule, severity_by_default
from dllint.rules.trails import calls_in, has_workers, loader_trail
from dllint.syntax.sites import site_of

_EXPLANATION = """\
Under spawn and forkserver, each worker imports the main script. If that iterates a loader with workers,
the worker tries to start workers of its own, and dies. Only iterating needs the guard: a loader may be
built at module level. Notebooks and `__main__.py` files are not imported again, so they need none.

Faulty:

```python
loader = DataLoader(dataset, num_workers=2)
for batch in loader:
    step(batch)
```

Mended:

```python
loader = DataLoader(dataset, num_workers=2)
if __name__ == "__main__":
    for batch in loader:
        step(batch)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    if os.path.basename(run.root.module.path) == "__main__.py":
        return
    failing = [
        (started, started.on_import & started.loader.workers.some & started.loader.may_spawn)
        for started in run.of(Iteration)
    ]
    failing = [(started, guard) for started, guard in failing if guard.possible]
    anywhere = any_of(guard for _, guard in failing)
    # One guard mends them all, so they are one finding, at the first.
    for started, guard in failing:
        first = failing[0][0]
        yield Diagnostic(
            site_of((*first.stack, first.node)[0]),
            "this starts a loader's workers whenever the script is imported, "
            f"as each worker does on {run.platform.described(anywhere)}",
            "put the script's work under `if __name__ == '__main__':`",
            severity_by_default(guard),
            loader_trail(started.loader, "this loader has workers", started)
            + calls_in(started.stack, "reached through `{name}`"),
            evidence=has_workers(started.loader, guard),
        )


RULE = Rule(
    "LDR107",
    "missing-main-guard",
    "A script starts workers outside `if __name__ == '__main__':`",
    _EXPLANATION,
    needs=Need.LOADERS,
    check=_check,
)
