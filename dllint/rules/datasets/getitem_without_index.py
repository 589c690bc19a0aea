"""LDR201."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import DatasetClass, DatasetUse
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.syntax.sites import site_of

_EXPLANATION = """\
If `__getitem__` has no parameter for the index, or needs further arguments, the first fetch raises
`TypeError`. Taking the index and ignoring it is fine.

Faulty:

```python
class Rows(Dataset):
    def __getitem__(self):
        return self.rows[index]
```

Mended:

```python
class Rows(Dataset):
    def __getitem__(self, index):
        return self.rows[index]
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for cls in [*run.of(DatasetClass), *(use.cls for use in run.of(DatasetUse))]:
        method = cls.methods.get("__getitem__")
        if method is None or cls.getitem_arity is None or cls.is_iterable:
            continue
        required, possible = cls.getitem_arity
        if possible < 1:
            kind, problem, remedy = (
                "no-index",
                "takes no index",
                "add the parameter: `def __getitem__(self, index)`",
            )
        elif required > 1:
            kind, problem, remedy = (
                "extra-required",
                "needs more than an index",
                "give the other parameters defaults, or pass them to the constructor",
            )
        else:
            continue
        message = f"`__getitem__` {problem}, so `dataset[index]` raises TypeError"
        yield Diagnostic(
            site_of(method),
            message,
            remedy,
            "error",
            [related_at(cls.name_node, "this is a dataset", "class")],
            detail={"kind": kind},
        )


RULE = Rule(
    "LDR201",
    "getitem-without-index",
    "A dataset's `__getitem__` cannot be called with one index",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS,
    check=_check,
)
