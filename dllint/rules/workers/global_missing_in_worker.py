"""LDR110."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.loaders.main_state import MissingState
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.rules.trails import calls_in, has_workers, loader_trail
from dllint.rules.workers.passes import spawned_globals
from dllint.rules.workers.passes.spawned_globals import SpawnedGlobal
from dllint.syntax.sites import site_of
from dllint.syntax.tree import spelling

_EXPLANATION = """\
A spawned worker does not run what is under the main guard. A global that is first bound there raises
`NameError`, and one that is changed there silently keeps its import-time value. The same goes for
entries of a global dict and for class attributes.

The worker also lacks Hydra's state and the OmegaConf resolvers that the main program registers. So
`HydraConfig.get()` and `get_original_cwd()` raise there, as does `${hydra:runtime.cwd}` unless the
config was resolved first.

A global that `worker_init_fn` or the worker's own code may set again is not reported.

Faulty:

```python
class Windows(Dataset):
    def __getitem__(self, start):
        return self.series[start : start + args.width]


if __name__ == "__main__":
    args = parser.parse_args()
    loader = DataLoader(Windows(), num_workers=2)
```

Mended:

```python
class Windows(Dataset):
    def __init__(self, width):
        self.width = width

    def __getitem__(self, start):
        return self.series[start : start + self.width]


if __name__ == "__main__":
    args = parser.parse_args()
    loader = DataLoader(Windows(args.width), num_workers=2)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for fact in run.of(SpawnedGlobal):
        outcome = "does not find it" if fact.is_missing else "gets the value that it has on import"
        where = run.platform.described(fact.guard)
        yield Diagnostic(
            site_of(fact.node),
            f"only the main program sets `{spelling(fact.node)}`, so a worker {outcome} on {where}",
            "hand the value to the dataset or the collate function, or set it again in `worker_init_fn`",
            severity_by_default(fact.guard) if fact.is_missing else "warning",
            [
                related_at(fact.set_at, "it is set here, which a worker's import does not run"),
                *calls_in(fact.set_in, "in this call of `{name}`", besides=fact.loader.stack),
                *loader_trail(fact.loader, "the workers of this loader read it"),
            ],
            detail={"cause": "step"},
            evidence=has_workers(fact.loader, fact.guard),
        )
    for need in run.of(MissingState):
        yield Diagnostic(
            site_of(need.node),
            f"this needs {need.what}, which only the main program has, "
            f"so a worker fails on {run.platform.described(need.guard)}",
            need.remedy,
            severity_by_default(need.guard),
            [
                related_at(need.set_at, "it is registered here, which a worker's import does not run"),
                *loader_trail(need.loader, "the workers of this loader run it"),
            ],
            evidence=has_workers(need.loader, need.guard),
        )


RULE = Rule(
    "LDR110",
    "global-missing-in-worker",
    "A worker reads a global that only the main program sets",
    _EXPLANATION,
    needs=Need.LOADERS,
    passes=(spawned_globals.note,),
    check=_check,
    opt_in=True,
)
