"""LDR508."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.rules import claims
from dllint.rules.loaders.passes import distribution
from dllint.rules.loaders.passes.distribution import SameBatches
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.rules.trails import calls_in
from dllint.syntax.sites import site_of

_EXPLANATION = """\
`DistributedDataParallel` averages gradients, and leaves it to the loader to divide the data. Without
a `DistributedSampler`, ranks that read in order, or that shuffle with one seed, all compute the same
gradient, and the other devices add nothing.

It is not reported if the ranks shuffle with seeds of their own, if Accelerate or Lightning takes the
loader over, or if the rank is used for anything but setting up, choosing a device and logging.

Faulty:

```python
model = DistributedDataParallel(model)
loader = DataLoader(train_set, batch_size=32)
```

Mended:

```python
model = DistributedDataParallel(model)
loader = DataLoader(train_set, batch_size=32, sampler=DistributedSampler(train_set))
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for fact in run.of(SameBatches):
        yield Diagnostic(
            site_of(fact.loader.node),
            "nothing divides this loader's data between the ranks, so they all train on the same batches",
            "give it `sampler=DistributedSampler(dataset)`, and call `set_epoch` in each epoch",
            "warning",
            [
                related_at(fact.seed, "every rank shuffles with this seed"),
                *calls_in(fact.loader.stack, "built in this call of `{name}`"),
                related_at(fact.wrapper, "its batches train this model", "use"),
            ],
            claims.unless_called(run),
        )


RULE = Rule(
    "LDR508",
    "unsharded-across-ranks",
    "Every rank of a distributed model trains on the same batches",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS,
    passes=(distribution.note,),
    check=_check,
    opt_in=True,
)
