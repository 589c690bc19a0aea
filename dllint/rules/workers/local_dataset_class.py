"""LDR105."""

from __future__ import annotations

from dllint.analysis.sinks import Need
from dllint.domains.facts import PickleFailure
from dllint.rules.rule import Rule
from dllint.rules.workers.failures import check_for

_EXPLANATION = """\
Pickle cannot name such a class, so the loader fails under spawn and forkserver. Move the class to
module level, and pass what it captured to its constructor.

Faulty:

```python
def make_loader(rows):
    class Rows(Dataset):
        def __len__(self):
            return len(rows)

        def __getitem__(self, index):
            return rows[index]

    return DataLoader(Rows(), num_workers=2)
```

Mended:

```python
class Rows(Dataset):
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


def make_loader(rows):
    return DataLoader(Rows(rows), num_workers=2)
```
"""


def _is_own(failure: PickleFailure) -> bool:
    return failure.is_dataset_class and not failure.can_be_pickled


RULE = Rule(
    "LDR105",
    "local-dataset-class",
    "A dataset's class is defined inside a function",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS,
    check=check_for(_is_own),
)
