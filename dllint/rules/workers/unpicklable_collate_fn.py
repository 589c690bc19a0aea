"""LDR101."""

from __future__ import annotations

from dllint.analysis.sinks import Need
from dllint.domains.facts import PickleFailure
from dllint.rules.rule import Rule
from dllint.rules.workers.failures import check_for

_EXPLANATION = """\
Workers receive `collate_fn` by pickle under spawn and forkserver, the defaults on Windows, macOS, and
Linux from Python 3.14. Pickle stores a function by name, so it refuses a lambda, a nested function and
an instance of a local class. It also refuses a partial, bound method or callable object that holds
anything unpicklable.

Faulty:

```python
loader = DataLoader(dataset, num_workers=4, collate_fn=lambda batch: pad(batch, pad_id))
```

Mended:

```python
loader = DataLoader(dataset, num_workers=4, collate_fn=partial(pad, pad_id=pad_id))
```
"""


def _is_own(failure: PickleFailure) -> bool:
    return failure.argument == "collate_fn" and not failure.can_be_pickled


RULE = Rule(
    "LDR101",
    "unpicklable-collate-fn",
    "A loader with workers has a `collate_fn` that cannot be pickled",
    _EXPLANATION,
    needs=Need.LOADERS,
    check=check_for(_is_own),
)
