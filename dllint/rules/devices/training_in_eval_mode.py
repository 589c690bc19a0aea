"""LDR410."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.rules.devices.passes import fitted_modes, lasting_modes
from dllint.rules.devices.passes.lasting_modes import TrainingInEvaluationMode
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.syntax.sites import site_of
from dllint.syntax.tree import last_word

_EXPLANATION = """\
If validation calls `.eval()` and nothing switches back, all later training runs without dropout, and
batch norm stops updating its statistics. Since Lightning 2.2, `fit` does not switch back either, after
`.eval()` or `.freeze()` on the whole model.

The model must be known to have such layers or, if dllint cannot read it, have had `.train()` called.
Frozen parts, feature extractors, and models that a hook, a callback or unread code may switch are not
reported.

Faulty:

```python
model.train()
for epoch in range(epochs):
    train(model, train_loader)
    model.eval()
    validate(model, val_loader)
```

Mended:

```python
for epoch in range(epochs):
    model.train()
    train(model, train_loader)
    model.eval()
    validate(model, val_loader)
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for fact in run.of(TrainingInEvaluationMode):
        layer, layer_node = fact.layer.kind, fact.layer.node
        method = "unfreeze" if last_word(fact.switch) == "freeze" else "train"
        yield Diagnostic(
            site_of(fact.switch),
            f"nothing switches the model back after this, so it is then trained with its {layer} turned off",
            f"call `.{method}()` on it before training goes on",
            "warning",
            [
                related_at(fact.loop, "this loop repeats both", "iteration"),
                related_at(fact.call, "the model is trained here", "use"),
                related_at(fact.argument, "this is the model", "model"),
                related_at(layer_node, f"it has {layer}"),
            ],
            detail={"method": method},
            evidence=fact.evidence,
        )


RULE = Rule(
    "LDR410",
    "training-in-eval-mode",
    "A model is trained in the evaluation mode that it was left in",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS,
    passes=(lasting_modes.note, fitted_modes.note),
    check=_check,
)
