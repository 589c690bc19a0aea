"""LDR507."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.rules import claims
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.rules.trails import calls_in
from dllint.rules.transforms.passes import evaluation_data
from dllint.rules.transforms.passes.evaluation_data import DroppedBatch
from dllint.syntax.sites import site_of

_EXPLANATION = """\
Up to a batch of samples is never scored, so the result changes with the batch size. If the total is
divided by the size of the dataset, those samples count as wrong.

Not reported are batches of one, a size that is known to divide the dataset, and a loader that is only
used in `next(iter(loader))`.

Faulty:

```python
test_loader = DataLoader(test_set, batch_size=256, drop_last=True)
```

Mended:

```python
test_loader = DataLoader(test_set, batch_size=256)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for fact in run.of(DroppedBatch):
        loader = fact.loader
        yield Diagnostic(
            site_of(loader.argument_nodes.get("drop_last", loader.node)),
            "this evaluation loader drops its last batch, so those samples are never scored",
            "set `drop_last` for training alone",
            "warning",
            [
                related_at(loader.node, "this loader is for evaluation", "loader"),
                *calls_in(loader.stack, "built in this call of `{name}`"),
                *(
                    related_at(started.node, "it is iterated here", "iteration")
                    for started in fact.iterations[:1]
                ),
            ],
            claims.unless_called(run),
            evidence=fact.evidence,
        )


RULE = Rule(
    "LDR507",
    "evaluation-drops-samples",
    "A validation or test loader has `drop_last=True`",
    _EXPLANATION,
    needs=Need.LOADERS,
    passes=(evaluation_data.note,),
    check=_check,
    opt_in=True,
)
