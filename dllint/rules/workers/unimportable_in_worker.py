"""LDR106."""

from __future__ import annotations

from dllint.analysis.sinks import Need
from dllint.domains.facts import PickleFailure
from dllint.rules.rule import Rule
from dllint.rules.workers.failures import check_for

_EXPLANATION = """\
The worker dies while unpickling it, and the main process says only that it "exited unexpectedly". The
causes are:

- a definition under the main guard, which a spawned worker does not run;
- a definition in a notebook, unless its metadata says Colab or Kaggle, which fork;
- a bound `__private` method, which is looked up under its unmangled name;
- a `__getattr__` that forwards to an attribute not yet restored, and so calls itself without end.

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
