"""LDR403."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import DeviceClash
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.syntax.sites import site_of

_EXPLANATION = """\
A module moves in place, but a tensor does not: `.to()` returns a new one and leaves the old where
it was. Modules, tokenizer batches and anything else that may move in place are not reported.

Faulty:

```python
images.to(device)
```

Mended:

```python
images = images.to(device)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for mistake in run.mistakes("discarded-move"):
        message = (
            f"`.{mistake.description}()` returns a moved tensor, which is dropped: this one stays on the CPU"
        )
        caused = (clash for clash in run.of(DeviceClash) if clash.placement.dropped_at is mistake.node)
        clashes = [clash for clash in caused if clash.evidence.is_seen][:1]
        related = [related_at(clash.node, "so this raises RuntimeError", "use") for clash in clashes]
        yield Diagnostic(
            site_of(mistake.node),
            message,
            "assign the result",
            severity_by_default(clashes[0].guard) if clashes else "warning",
            related,
        )


RULE = Rule(
    "LDR403",
    "discarded-move",
    "The result of a tensor's `.to()` or `.cuda()` is dropped",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS | Need.FORWARDS,
    check=_check,
)
