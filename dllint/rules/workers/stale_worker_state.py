"""LDR111."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.rules.trails import calls_in, loader_trail
from dllint.rules.workers.passes import worker_copies
from dllint.rules.workers.passes.worker_copies import LateChange, LostChange
from dllint.syntax.sites import site_of

_EXPLANATION = """\
Each worker has its own copy of the dataset. With `persistent_workers=True` the copy is made once, so a
later change such as `set_epoch` has no effect. And what a worker appends or counts never reaches the
main process. Shared memory, managers, and a cache that only workers read are not reported.

Faulty:

```python
loader = DataLoader(dataset, num_workers=2, persistent_workers=True)
for epoch in range(epochs):
    dataset.epoch = epoch
    train(loader)
```

Mended:

```python
loader = DataLoader(dataset, num_workers=2)
for epoch in range(epochs):
    dataset.epoch = epoch
    train(loader)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for late in run.of(LateChange):
        loader = late.iteration.loader
        yield Diagnostic(
            site_of(late.change.node),
            "persistent workers keep their first copy of the dataset, so they never see this change",
            "turn `persistent_workers` off, build a new loader, or keep the value in shared memory",
            "warning",
            [
                *calls_in(late.change.stack, "in this call of `{name}`", besides=late.iteration.stack),
                related_at(late.read_at, "the workers read the old value here", "use"),
                *loader_trail(loader, "this loader keeps its workers", late.iteration),
            ],
        )
    for lost in run.of(LostChange):
        yield Diagnostic(
            site_of(lost.change.node),
            "a worker changes only its own copy here, and the main process reads the original",
            "return the information with the sample, or keep it in shared memory",
            "warning",
            [
                related_at(lost.read_at, "the main process reads it here", "use"),
                *loader_trail(lost.loader, "the workers of this loader change it"),
            ],
        )


RULE = Rule(
    "LDR111",
    "stale-worker-state",
    "A change to a dataset does not reach its workers, or does not come back",
    _EXPLANATION,
    needs=Need.LOADERS,
    passes=(worker_copies.note,),
    check=_check,
    opt_in=True,
)
