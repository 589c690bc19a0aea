"""LDR103."""

from __future__ import annotations

from dllint.analysis.sinks import Need
from dllint.domains.facts import PickleFailure
from dllint.rules.rule import Rule
from dllint.rules.workers.failures import check_for

_EXPLANATION = """\
Under spawn and forkserver the whole dataset is pickled for each worker, with everything that it
holds at any depth. Open files (even closed ones), HDF5, LMDB, SQLite, zip and npz handles, locks,
generators, dict views, modules and lambdas all stop that. The message gives the path, such as
`dataset.store.db`.

Opening on first use is correct, provided that the main process does not use the dataset first. It
does call `__len__`: before any worker starts for `shuffle=True`, `random_split`, `len(loader)`, a
progress bar or a trainer, and otherwise just after, in time for the second epoch. So `__len__` must
keep nothing open, unless `__getstate__` drops the handle.

A dataset class that no visible loader receives gets a warning; one whose loaders all have no workers
gets nothing. Add your own types with the `unpicklable-types` setting.

Faulty:

```python
class Scans(Dataset):
    def __init__(self, path):
        self.file = h5py.File(path)

    def __getitem__(self, index):
        return self.file["scans"][index]
```

Mended:

```python
class Scans(Dataset):
    def __init__(self, path):
        self.path = path
        self.file = None

    def __getitem__(self, index):
        if self.file is None:
            self.file = h5py.File(self.path)
        return self.file["scans"][index]

    def __getstate__(self):
        return {**self.__dict__, "file": None}
```
"""


def _is_own(failure: PickleFailure) -> bool:
    return failure.argument == "dataset" and not (
        failure.can_be_pickled or failure.is_dataset_class or failure.is_transform
    )


RULE = Rule(
    "LDR103",
    "unpicklable-dataset-attribute",
    "A dataset holds something that cannot be pickled",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS,
    check=check_for(_is_own),
)
