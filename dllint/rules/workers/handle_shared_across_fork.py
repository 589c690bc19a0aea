"""LDR108."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains import handles
from dllint.domains.facts import PickleResult, WorkerRun
from dllint.domains.loaders.start_methods import forks_by_default
from dllint.flow.core.guards import NEVER
from dllint.flow.modules.installed import in_the_project
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.rules.trails import calls_in, loader_trail, unless_spared
from dllint.rules.workers.failures import failing_guard
from dllint.rules.workers.passes import reimports
from dllint.syntax.sites import site_of

_EXPLANATION = """\
Forked workers share the offset of each file that the main process has open. When two read at once, they
get each other's bytes: wrong samples with no error, or a `BadZipFile`. This rule covers handles that
are never pickled, such as globals and class attributes, and all handles if the program chooses fork.
LDR103 reports the rest.

Under forkserver, the default on Linux from Python 3.14, a file is shared too if it is opened on import
of the script or of a module given to `set_forkserver_preload`.

Memory maps and read-only HDF5, LMDB and SQLite handles share no offset, and are not reported.

Faulty:

```python
ARCHIVE = zipfile.ZipFile("images.zip")


class Images(Dataset):
    def __getitem__(self, index):
        return ARCHIVE.read(self.names[index])
```

Mended:

```python
class Images(Dataset):
    def __getitem__(self, index):
        with zipfile.ZipFile("images.zip") as archive:
            return archive.read(self.names[index])
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    unpicklable = {
        failure.value
        for pickled in run.of(PickleResult)
        for failure in pickled.failures
        if failing_guard(run, pickled, failure).possible
    }
    for worker in run.of(WorkerRun):
        for read in worker.reads:
            loader, opened = worker.loader, read.target.origin
            if loader is None or loader.methods is None or opened is None:
                continue
            several = read.guard & loader.workers.several
            forked = several & loader.methods.fork
            served = several & loader.methods.forkserver & worker.reimported.get(read.target, NEVER)
            if read.target in unpicklable:
                # LDR103 reports it, which is enough unless the program goes out of its way to fork.
                served = NEVER
                if not (forked & ~forks_by_default(run.platform)).by_default:
                    continue
            if (guard := forked | served).possible:
                opener = "the main process opens" if forked.possible else "the fork server opens on import"
                yield Diagnostic(
                    site_of(opened),
                    f"forked workers share the offset of {read.description} that {opener}, "
                    f"so they read each other's bytes on {run.platform.described(guard)}",
                    "open it in each worker, and keep the main process's handle out of their reach"
                    if forked.possible
                    else "open it on first use in each worker, and not on import",
                    "warning",
                    [
                        *calls_in(read.target.stack, "opened in this call of `{name}`", besides=loader.stack),
                        related_at(read.node, "each worker reads it here", "use"),
                        *loader_trail(loader, "the workers of this loader"),
                    ],
                    unless_spared(run, loader, "fork", guard),
                    detail={
                        "method": "fork" if forked.possible else "forkserver",
                        **handles.wrapping_of(read.target),
                    },
                    entry=site_of(in_the_project(opened, read.target.stack)),
                )


RULE = Rule(
    "LDR108",
    "handle-shared-across-fork",
    "Forked workers read through one file offset",
    _EXPLANATION,
    needs=Need.LOADERS,
    passes=(reimports.note_reimported,),
    check=_check,
)
