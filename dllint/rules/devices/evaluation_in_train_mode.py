"""LDR406."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dllint.analysis import modes
from dllint.analysis.roots import Run
from dllint.analysis.triggers import Need
from dllint.domains import hints
from dllint.domains.facts import CallInTrainingMode, WholeModel
from dllint.index.vocabulary import Topic
from dllint.rules.rule import Collected, Draft, Mark, Rule, Site, site_of
from dllint.rules.trails import ROLE_BY_NAME
from dllint.syntax.tree import Node

_EXPLANATION = """\
In training mode dropout is active, and batch norm uses each batch's statistics and learns from the
test data. `torch.no_grad()` changes neither. It is reported when a model is called on evaluation
data, with no `backward`, before `.eval()`; or on a picture, in a program that loads its weights and
trains nothing. The model must be known to have such layers, or be unseen and have had `.train()` called.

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


def _is_meant(call: CallInTrainingMode) -> bool:
    # A function that only evaluates, and offers both modes, was asked for this one.
    offers_both = call.chooser & Topic.EVAL and not call.chooser & Topic.BACKWARD
    return bool(offers_both) or any(map(hints.wants_live_layers, call.names))


def _evaluations(run: Run) -> Iterator[CallInTrainingMode]:
    for call in run.of(CallInTrainingMode):
        # The mode of a part is set through the whole, which may be out of sight.
        if call.role == "evaluation" and not (call.is_part or call.may_be_evaluating or _is_meant(call)):
            yield call


def _draft(node: Node | Site, layer: str, marks: list[Mark], notes: list[str]) -> Draft:
    return Draft(
        node,
        f"the model is in training mode on evaluation data, so its {layer} makes the results wrong",
        "call `.eval()` on it first, and `.train()` afterwards",
        "warning",
        marks,
        notes=notes,
        detail={"cause": "model"},
    )


def _check(run: Run) -> Iterator[Draft]:
    for call in _evaluations(run):
        if call.layer is not None:
            layer, layer_node = call.layer
            marks = [
                Mark(call.mode_node, "it is in training mode from here", "model"),
                Mark(layer_node, f"it has {layer}"),
                Mark(call.loader_node, "the evaluation data", "loader"),
            ]
            yield _draft(call.node, layer, marks, [ROLE_BY_NAME] * call.role_is_named)


def _collect(run: Run) -> Iterator[Collected]:
    for saved in run.of(WholeModel):
        site = site_of(saved.node)
        yield Collected(["saved", saved.file, site, saved.layer], [site.path], None)
    for call in _evaluations(run):
        if call.file:
            site = site_of(call.node)
            yield Collected(["used", call.file, site, None], [site.path], None)


def _combine(collected: list[Any]) -> Iterator[Draft]:
    """A model that one program saves whole, and another loads."""
    for kind, file, site, _ in collected:
        saves = [item for item in collected if kind == "used" and item[:2] == ["saved", file]]
        if saves and all(layer for *_, layer in saves):
            mark = Mark(Site(*saves[0][2]), "it is saved in training mode here", "model")
            yield _draft(Site(*site), saves[0][3], [mark], [])


RULE = Rule(
    "LDR406",
    "evaluation-in-train-mode",
    "A model with dropout or batch norm is evaluated in training mode",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS,
    passes=(modes.note_calls_in_training_mode,),
    check=_check,
    collect=_collect,
    combine=_combine,
)
