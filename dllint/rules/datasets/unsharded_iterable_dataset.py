"""LDR207."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import UnshardedStream
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.rules.trails import loader_trail, unless_private
from dllint.syntax.sites import site_of

_EXPLANATION = """\
Each worker runs `__iter__` on its own copy of an `IterableDataset`. Unless it takes only its share,
two workers yield each item twice, with no error. A stream that draws random numbers, or that reads
from something that may shard itself, is not reported.

Faulty:

```python
def __iter__(self):
    yield from self.rows
```

Mended:

```python
def __iter__(self):
    worker = get_worker_info()
    yield from self.rows if worker is None else self.rows[worker.id :: worker.num_workers]
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for stream in run.of(UnshardedStream):
        loader = stream.loader
        if (stream.guard & loader.workers.several).possible:
            yield Diagnostic(
                site_of(stream.method),
                "`__iter__` does not split its items between workers, so each worker yields all of them",
                "take this worker's share, by `torch.utils.data.get_worker_info()`",
                "warning",
                [
                    related_at(stream.class_name, "an iterable dataset", "class"),
                    *loader_trail(loader, "this loader may have several workers"),
                ],
                unless_private(run),
            )


RULE = Rule(
    "LDR207",
    "unsharded-iterable-dataset",
    "Every worker yields every item of an iterable dataset",
    _EXPLANATION,
    needs=Need.LOADERS,
    check=_check,
)
