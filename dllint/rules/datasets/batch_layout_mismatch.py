"""LDR209."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.data.batch_uses import SoundUse, UnsoundUse
from dllint.rules import claims
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.syntax.sites import site_of

_EXPLANATION = """\
The default collate gives a batch the structure of one sample: as many items for a tuple, and the same
keys for a dict. It makes no tensor of strings. A loop that expects another structure raises on its
first batch.

It is reported only if dllint can read the whole sample and collate function, and no test or `try`
guards the use of the batch.

Faulty:

```python
class Indexed(Dataset):
    def __getitem__(self, index):
        return self.images[index], self.labels[index], index


for images, labels in DataLoader(Indexed(), batch_size=32):
    train(images, labels)
```

Mended:

```python
class Indexed(Dataset):
    def __getitem__(self, index):
        return self.images[index], self.labels[index], index


for images, labels, _ in DataLoader(Indexed(), batch_size=32):
    train(images, labels)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    # The first use of a batch raises, and the rest have the same cause.
    for fact in {(fact.part, fact.error): fact for fact in reversed(run.of(UnsoundUse))}.values():
        loader = fact.part.loader
        # Another branch takes these batches rightly, so this one may be for another dataset.
        if any(fit.loader is loader and not fit.guard.meets(fact.guard) for fit in run.of(SoundUse)):
            continue
        yield Diagnostic(
            site_of(fact.node),
            f"{fact.problem}, which raises {fact.error}" if fact.error else fact.problem,
            "use the batch as the dataset or the collate function makes it, or change those",
            "error",
            [
                related_at(loader.batch_node, "it gets its structure here"),
                related_at(loader.node, "it comes from this loader", "loader"),
            ],
            claims.unless_called(run),
            detail={"cause": "step"},
        )


RULE = Rule(
    "LDR209",
    "batch-layout-mismatch",
    "A batch is unpacked, indexed or moved in a way that its samples cannot give",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS,
    check=_check,
    opt_in=True,
)
