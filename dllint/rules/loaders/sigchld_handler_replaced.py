"""LDR504."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.rules.rule import Diagnostic, Rule
from dllint.syntax.sites import site_of

_EXPLANATION = """\
torch learns that a worker has died from SIGCHLD, or by polling its exit status. If the program
ignores the signal or reaps children itself once workers have started, neither works, and the loop
waits for ever. Setting a handler before the first workers start is harmless.

Faulty:

```python
batches = iter(loader)
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
```

Mended:

```python
batches = iter(loader)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for mistake in run.mistakes("sigchld"):
        message = f"SIGCHLD {mistake.description} after workers have started, so a dead worker hangs the loop"
        yield Diagnostic(
            site_of(mistake.node),
            message,
            "leave SIGCHLD to torch, and wait for your own children by their process ids",
            "warning",
        )


RULE = Rule(
    "LDR504",
    "sigchld-handler-replaced",
    "SIGCHLD is ignored or reaped after workers start",
    _EXPLANATION,
    needs=Need.LOADERS,
    check=_check,
)
