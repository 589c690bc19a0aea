"""LDR406."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.flow.core.evidence import Evidence, assumed
from dllint.rules.devices.passes import modes
from dllint.rules.rule import Collected, Diagnostic, RelatedSite, Rule, Site, site_of
from dllint.rules.trails import calls_in
from dllint.syntax.tree import Node

_EXPLANATION = """\
In training mode dropout is active, and batch norm uses each batch's statistics and learns from the
test data. `torch.no_grad()` changes neither. It is reported when data goes to a trained or restored
model in training mode, and its output reaches no `backward`, with or without a loader. Where that
is not in sight, a name such as `val_loader` makes it an assumption.

The model must be seen to have such layers. If its layers are not in sight, the warning says so. A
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


def _diagnostic(node: Node | Site, layer: str, related: list[RelatedSite], evidence: Evidence) -> Diagnostic:
    return Diagnostic(
        node,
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
            RelatedSite(fact.mode_node, "it is in training mode from here", "model"),
            RelatedSite(fact.layer.node, f"it has {fact.layer.kind}"),
            RelatedSite(fact.loader_node, "the evaluation data", "loader"),
            *calls_in(fact.stack, "reached through `{name}`"),
        ]
        yield _diagnostic(fact.node, fact.layer.kind, related, fact.evidence)


def _collect(run: Run) -> Iterator[Collected]:
    for saved in run.of(modes.SavedWhole):
        site = site_of(saved.node)
        yield Collected(["saved", saved.file, site, saved.layer], [site.path], None)
    for use in run.of(modes.EvaluatedAsLoaded):
        site = site_of(use.node)
        yield Collected(["used", use.file, site, None], [site.path], None)


def _combine(collected: list[Any]) -> Iterator[Diagnostic]:
    """A model that one program saves whole, and another loads."""
    for kind, file, site, _ in collected:
        saves = [item for item in collected if kind == "used" and item[:2] == ["saved", file]]
        if saves and all(layer for *_, layer in saves):
            saved = RelatedSite(Site(*saves[0][2]), "it is saved in training mode here", "model")
            yield _diagnostic(Site(*site), saves[0][3], [saved], assumed(f"both mean the same `{file}`"))


RULE = Rule(
    "LDR406",
    "evaluation-in-train-mode",
    "A model with dropout or batch norm is evaluated in training mode",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS,
    passes=(modes.note,),
    check=_check,
    collect=_collect,
    combine=_combine,
)
