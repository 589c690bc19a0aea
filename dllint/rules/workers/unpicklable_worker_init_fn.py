"""LDR102."""

from __future__ import annotations

from dllint.analysis.sinks import Need
from dllint.domains.facts import PickleFailure
from dllint.rules.rule import Rule
from dllint.rules.workers.failures import check_for

_EXPLANATION = """\
Under spawn and forkserver, workers receive `worker_init_fn` by pickle, which refuses a lambda or a
nested function.

Faulty:

```python
loader = DataLoader(dataset, num_workers=4, worker_init_fn=lambda worker: rng.seed(torch.initial_seed()))
```

Mended:

```python
def seed_worker(worker):
    rng.seed(torch.initial_seed())


loader = DataLoader(dataset, num_workers=4, worker_init_fn=seed_worker)
```
"""


def _is_own(failure: PickleFailure) -> bool:
    return failure.argument == "worker_init_fn" and not failure.can_be_pickled


RULE = Rule(
    "LDR102",
    "unpicklable-worker-init-fn",
    "A loader with workers has a `worker_init_fn` that cannot be pickled",
    _EXPLANATION,
    needs=Need.LOADERS,
    check=check_for(_is_own),
)
