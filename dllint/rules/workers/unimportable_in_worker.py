"""LDR106."""

from __future__ import annotations

from dllint.analysis.sinks import Need
from dllint.domains.facts import PickleFailure
from dllint.rules.rule import Rule
from dllint.rules.workers.failures import check_for

_EXPLANATION = """\
These pickle, but the worker dies while loading them, and the main process says only that it "exited
unexpectedly". A spawned worker imports the script again without running its main guard, so it
cannot find what is defined there. It cannot import a notebook at all. A bound `__private` method is
looked up under its unmangled name, which does not exist. A `__getattr__` that forwards to an
instance attribute calls itself without end, since that attribute is not there yet.

What a notebook defines is not reported if its metadata says Colab or Kaggle, since those fork.

Faulty:

```python
if __name__ == "__main__":

    def collate(batch):
        return list(zip(*batch))

    loader = DataLoader(dataset, num_workers=2, collate_fn=collate)
```

Mended:

```python
def collate(batch):
    return list(zip(*batch))


if __name__ == "__main__":
    loader = DataLoader(dataset, num_workers=2, collate_fn=collate)
```
"""


def _is_own(failure: PickleFailure) -> bool:
    return failure.can_be_pickled


RULE = Rule(
    "LDR106",
    "unimportable-in-worker",
    "A worker cannot import a function or class that it is sent",
    _EXPLANATION,
    needs=Need.LOADERS,
    check=check_for(_is_own, needs_a_loader=True),
)
