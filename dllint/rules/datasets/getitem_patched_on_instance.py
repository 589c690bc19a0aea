"""LDR206."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.rules.rule import Diagnostic, Rule
from dllint.syntax.sites import site_of

_EXPLANATION = """\
`dataset[index]` looks `__getitem__` up on the class, so one that is assigned to an instance is never
called. Wrap the dataset instead.

Faulty:

```python
dataset.__getitem__ = safe_getitem
```

Mended:

```python
class Safe(Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return safe_getitem(self.inner, index)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for mistake in run.mistakes("patched-getitem"):
        message = "`dataset[index]` ignores a `__getitem__` that is set on the instance"
        yield Diagnostic(
            site_of(mistake.node),
            message,
            "override it in a subclass, or wrap the dataset in another",
            "warning",
        )


RULE = Rule(
    "LDR206",
    "getitem-patched-on-instance",
    "Assigning `__getitem__` on a dataset has no effect",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS,
    check=_check,
)
