"""LDR103."""

from __future__ import annotations

from dllint.analysis.sinks import Need
from dllint.domains.facts import PickleFailure
from dllint.rules.rule import Rule
from dllint.rules.workers.failures import check_for

_EXPLANATION = """\
Under spawn and forkserver, the dataset is pickled with everything that it holds. Pickle refuses files
(even closed ones), HDF5, LMDB, SQLite, zip and npz handles, locks, generators, dict views, modules and
lambdas. Add your own types with the `unpicklable-types` setting.

Opening on first use works only if the main process does not use the dataset first. It does call
`__len__`, for `shuffle=True` or a progress bar and in any case before the second epoch. So `__len__`
must keep nothing open, unless `__getstate__` drops the handle.

A dataset class that no visible loader receives gets a warning.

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
