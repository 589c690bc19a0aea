"""LDR401."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import DeviceClash
from dllint.rules import claims
from dllint.rules.devices.clashes import has_another_cause, move_to
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.syntax.sites import site_of

_EXPLANATION = """\
A model on a GPU raises `RuntimeError` when its input is on the CPU, and the other way round. A call of
a part or a method of the model counts too. Lightning, Accelerate, `DataParallel` and a `forward` that
moves its own input are understood. If dllint cannot read `forward`, the finding is a warning.

Faulty:

```python
model.to(device)
for images, labels in test_loader:
    outputs = model(images)
```

Mended:

```python
model.to(device)
for images, labels in test_loader:
    outputs = model(images.to(device))
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for clash in run.of(DeviceClash):
        if not clash.is_model_call or has_another_cause(clash):
            continue
        if clash.operand_is_on_cpu:
            device = clash.other.device
            message = "this input is on the CPU, but the model is on an accelerator"
            related = [
                related_at(clash.placement.made_at, "the input comes from here", "input"),
                related_at(clash.other.moved_at, "the model is moved here", "model"),
            ]
        else:
            device = clash.placement.device
            message = "this input is on an accelerator, but the model is on the CPU"
            related = [
                related_at(clash.placement.moved_at, "the input is moved here", "input"),
                related_at(clash.other.made_at, "the model is left on the CPU here", "model"),
            ]
        left = "input" if clash.operand_is_on_cpu else "model"
        yield Diagnostic(
            site_of(clash.operand),
            f"{message}, so the call raises RuntimeError",
            f"move the {left} {move_to(clash)}",
            severity_by_default(clash.guard),
            [*related, related_at(clash.node, "they meet here", "use")],
            claims.unless_judged(run, clash.node, clash.evidence),
            detail={"cpu": left, "device": device, "cause": left},
            evidence=clash.evidence,
        )


RULE = Rule(
    "LDR401",
    "input-device-mismatch",
    "A model is called with an input on another device",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS,
    check=_check,
)
