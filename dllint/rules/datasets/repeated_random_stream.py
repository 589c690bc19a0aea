"""LDR208."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import Loader, WorkerRun
from dllint.domains.images.chance import IS_UNSEEDED
from dllint.flow.core.guards import ALWAYS, Guard
from dllint.flow.core.values import Object
from dllint.rules import claims
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.rules.trails import loader_trail
from dllint.rules.workers.passes import reimports
from dllint.syntax.sites import site_of

_EXPLANATION = """\
Each worker gets a copy of a generator that the main process made, seeded or not. So all draw the same
numbers, and draw them again in every epoch. The global `random`, `np.random` and `torch` generators are
reseeded in each worker, and are not reported. Nor is an unseeded one that each spawned worker makes on
import.

Faulty:

```python
def __init__(self):
    self.rng = np.random.default_rng()

def __getitem__(self, index):
    return self.rows[index] + self.rng.normal()
```

Mended:

```python
def __getitem__(self, index):
    return self.rows[index] + np.random.normal()
```
"""


def _is_copied(worker: WorkerRun, loader: Loader, generator: Object) -> Guard:
    """A worker that makes an unseeded generator again on import has a stream of its own."""
    if generator not in worker.reimported or not generator.memo.get(IS_UNSEEDED) or loader.methods is None:
        return ALWAYS
    return loader.methods.fork | (loader.methods.forkserver & worker.reimported[generator])


def _check(run: Run) -> Iterator[Diagnostic]:
    for worker in run.of(WorkerRun):
        loader = worker.loader
        if loader is None or worker.has_unread_start or worker.knows_its_worker:
            continue
        for draw in worker.draws:
            copied = draw.guard & loader.workers.some & _is_copied(worker, loader, draw.target)
            if draw.target.origin is not None and copied.possible:
                yield Diagnostic(
                    site_of(draw.target.origin),
                    "each worker gets a copy of this generator, so all draw the same numbers in every epoch",
                    "reseed it in `worker_init_fn` from `get_worker_info().seed`, or use the global one",
                    "warning",
                    [
                        related_at(draw.node, "workers draw from it here", "use"),
                        *loader_trail(loader, "the workers of this loader"),
                    ],
                    claims.unless_called(run),
                )


RULE = Rule(
    "LDR208",
    "repeated-random-stream",
    "Workers draw from copies of one random generator",
    _EXPLANATION,
    needs=Need.LOADERS,
    passes=(reimports.note_reimported,),
    check=_check,
)
