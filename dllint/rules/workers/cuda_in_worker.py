"""LDR109."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import WorkerRun
from dllint.rules.rule import Diagnostic, Rule, severity_by_default
from dllint.rules.trails import has_workers, loader_trail, unless_spared
from dllint.rules.workers.passes import default_devices
from dllint.syntax.sites import site_of

_EXPLANATION = """\
If the main process has used CUDA, a forked worker raises "Cannot re-initialize CUDA in forked
subprocess". The worker also inherits `torch.set_default_device("cuda")` or a default CUDA tensor type.
Return CPU tensors, set `pin_memory=True`, and move each batch in the training loop.

Faulty:

```python
def __getitem__(self, index):
    return self.rows[index].cuda()
```

Mended:

```python
def __getitem__(self, index):
    return self.rows[index]
```
"""


_BY_HAND = "uses CUDA", "return CPU tensors, and move each batch in the training loop"
_BY_DEFAULT = (
    "makes CUDA the default device",
    "leave the default on the CPU, and move the model and each batch",
)


def _check(run: Run) -> Iterator[Diagnostic]:
    for worker in run.of(WorkerRun):
        loader = worker.loader
        if loader is None:
            continue
        # The first is what raises.
        for use in worker.accelerator_uses:
            # macOS can fork, but has no CUDA.
            guard = use.guard & loader.workers.some & loader.may_fork & run.platform.linux
            if guard.possible:
                what, remedy = _BY_DEFAULT if use.description == "default" else _BY_HAND
                yield Diagnostic(
                    site_of(use.node),
                    f"this {what} in a loader's worker, which raises where workers are forked "
                    f"({run.platform.described(guard)})",
                    remedy,
                    severity_by_default(guard),
                    loader_trail(loader, "it runs in this loader's workers"),
                    unless_spared(run, loader, "fork", guard),
                    evidence=has_workers(loader, guard),
                )
                break


RULE = Rule(
    "LDR109",
    "cuda-in-worker",
    "A dataset or collate makes CUDA tensors in workers that may be forked",
    _EXPLANATION,
    needs=Need.LOADERS,
    passes=(default_devices.note,),
    check=_check,
)
