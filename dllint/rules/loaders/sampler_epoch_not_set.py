"""LDR503."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis import conclusions
from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import SampledIteration
from dllint.rules import claims
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.syntax.sites import site_of

_EXPLANATION = """\
Without `set_epoch`, every epoch has the same order, and each process sees the same share of the data.
Loaders that Lightning or Accelerate take over are not reported.

Faulty:

```python
for epoch in range(epochs):
    train(loader)
```

Mended:

```python
for epoch in range(epochs):
    loader.sampler.set_epoch(epoch)
    train(loader)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for fact in run.of(SampledIteration):
        started = fact.iteration
        is_repeated = started.epochs is not None and fact.role == "train"
        if not is_repeated or not fact.shuffles.possible or started.loader.escaped:
            continue
        yield Diagnostic(
            site_of(fact.sampler),
            "`set_epoch` is never called on this sampler, so every epoch has the same order",
            "call `sampler.set_epoch(epoch)` at the start of each epoch",
            "warning",
            [
                related_at(started.loader.node, "it orders this loader", "loader"),
                related_at(started.node, "which is iterated here in each epoch", "iteration"),
            ],
            claims.unless_called(run),
        )


RULE = Rule(
    "LDR503",
    "sampler-epoch-not-set",
    "A `DistributedSampler` is used over epochs without `set_epoch`",
    _EXPLANATION,
    needs=Need.LOADERS,
    passes=(conclusions.note_sampled_iterations,),
    check=_check,
)
