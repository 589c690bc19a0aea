"""LDR306."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.rules import claims
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.rules.trails import calls_in
from dllint.rules.transforms.passes import evaluation_data
from dllint.rules.transforms.passes.evaluation_data import SharedData
from dllint.syntax.sites import site_of

_EXPLANATION = """\
Scores on the training data hide overfitting. A loader that is named for validation or test is reported
if it holds a training loader's dataset, a subset of it, or another dataset with the same source.

Not reported are loaders with their own samplers, names such as `train_eval_loader`, streams, datasets
that can switch splits, and the target of a domain adaptation.

Faulty:

```python
train_set, val_set = random_split(whole, [0.9, 0.1])
train_loader = DataLoader(train_set, shuffle=True)
val_loader = DataLoader(train_set)
```

Mended:

```python
train_set, val_set = random_split(whole, [0.9, 0.1])
train_loader = DataLoader(train_set, shuffle=True)
val_loader = DataLoader(val_set)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for fact in run.of(SharedData):
        loader = fact.evaluation
        yield Diagnostic(
            site_of(loader.node),
            f"this evaluation loader holds {fact.relation} the training loader, so its scores are too good",
            "give it data that is held out from training",
            "warning",
            [
                *calls_in(loader.stack, "built in this call of `{name}`", besides=fact.training.stack),
                related_at(fact.dataset, "its dataset", "evaluation"),
                related_at(fact.training.node, "the training loader", "train"),
            ],
            claims.unless_called(run),
        )


RULE = Rule(
    "LDR306",
    "evaluation-on-training-data",
    "A validation or test loader is built on the training data",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS,
    passes=(evaluation_data.note,),
    check=_check,
    opt_in=True,
)
