"""LDR406."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.flow.core.evidence import Evidence, assumed
from dllint.rules.devices.passes import modes
from dllint.rules.rule import AcrossRoots, Collected, Diagnostic, RelatedSite, Rule, related_at
from dllint.rules.trails import calls_in
from dllint.syntax.sites import Site, site_of

_EXPLANATION = """\
In training mode dropout is active, and batch norm uses each batch's statistics and learns from the test
data. `torch.no_grad()` changes neither. A call counts as evaluation if the model is trained or restored
and its output reaches no `backward`, or else by a name such as `val_loader`.

If dllint cannot read the model's layers, it may assume that it has these, and the warning says so. A
`.train()` that serves no training, as in Monte Carlo dropout, is not reported.

Faulty:

```python
with torch.no_grad():
    for images, labels in test_loader:
        outputs = model(images)
```

Mended:

```python
model.eval()
with torch.no_grad():
    for images, labels in test_loader:
        outputs = model(images)
```
"""


def _diagnostic(site: Site, layer: str, related: list[RelatedSite], evidence: Evidence) -> Diagnostic:
    return Diagnostic(
        site,
        f"the model is in training mode on evaluation data, so its {layer} makes the results wrong",
        "call `.eval()` on it first, and `.train()` afterwards",
        "warning",
        related,
        detail={"cause": "model"},
        evidence=evidence,
    )


def _check(run: Run) -> Iterator[Diagnostic]:
    for fact in run.of(modes.EvaluationInTrainingMode):
        related = [
            related_at(fact.mode_node, "it is in training mode from here", "model"),
            related_at(fact.layer.node, f"it has {fact.layer.kind}"),
            related_at(fact.loader_node, "the evaluation data", "loader"),
            *calls_in(fact.stack, "reached through `{name}`"),
        ]
        yield _diagnostic(site_of(fact.node), fact.layer.kind, related, fact.evidence)


class _WholeModelFile(NamedTuple):
    """A file that holds a whole model is written, or the model from it is evaluated."""

    name: str
    site: Site
    is_written: bool
    # The kind of a layer that the model has, if the model is written in training mode.
    layer: str | None = None


def _collect(run: Run) -> Iterator[Collected]:
    files = [
        _WholeModelFile(fact.file, site_of(fact.node), True, fact.layer) for fact in run.of(modes.SavedWhole)
    ]
    files += [
        _WholeModelFile(fact.file, site_of(fact.node), False) for fact in run.of(modes.EvaluatedAsLoaded)
    ]
    return (Collected(file, [file.site.path], None) for file in files)


def _combine(files: list[_WholeModelFile]) -> Iterator[Diagnostic]:
    """Reports a model that one program saves whole in training mode, and another evaluates as it is."""
    for use in files:
        saves = [file for file in files if file.is_written and file.name == use.name]
        layers = [file.layer for file in saves if file.layer]
        if not use.is_written and saves and len(layers) == len(saves):
            saved = RelatedSite(saves[0].site, "it is saved in training mode here", "model")
            yield _diagnostic(use.site, layers[0], [saved], assumed(f"both mean the same `{use.name}`"))


RULE = Rule(
    "LDR406",
    "evaluation-in-train-mode",
    "A model with dropout or batch norm is evaluated in training mode",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS,
    passes=(modes.note,),
    check=_check,
    across_roots=AcrossRoots(_WholeModelFile, _collect, _combine),
)
