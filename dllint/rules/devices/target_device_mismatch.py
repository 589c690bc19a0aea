"""LDR402."""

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
A loss, comparison or other operation raises `RuntimeError` when one tensor is on a GPU and another on
the CPU. That includes a loss's class weights, and a CPU tensor indexed by a GPU one. CPU indices, and
CPU tensors of no dimensions, mix freely.

An optimizer's state is loaded onto the device that the weights have at that time. If the model moves
later, the next step raises.

Faulty:

```python
loss = criterion(model(images.to(device)), labels)
```

Mended:

```python
loss = criterion(model(images.to(device)), labels.to(device))
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    clashes = [clash for clash in run.of(DeviceClash) if not clash.evidence.is_approximate]
    reported = {clash.placement.made_at for clash in clashes if clash.is_model_call}
    for clash in clashes:
        if clash.is_model_call or has_another_cause(clash) or clash.placement.made_at in reported:
            continue
        # One move mends every later use of the same tensor.
        reported.add(clash.placement.made_at)
        message = "this is on the CPU, but meets a tensor on an accelerator, which raises RuntimeError"
        remedy = f"move it {move_to(clash)}"
        if clash.is_state:
            message = (
                "this state is loaded onto the CPU and stays there, so the next step raises RuntimeError"
            )
            remedy = "move the model before the optimizer's state is loaded"
        yield Diagnostic(
            site_of(clash.operand),
            message,
            remedy,
            severity_by_default(clash.guard),
            [
                related_at(clash.placement.made_at, "it comes from here", "input"),
                related_at(clash.other.moved_at, "the other side is moved here", "model"),
                related_at(clash.node, "they meet here", "use"),
            ],
            claims.unless_judged(run, clash.node, clash.evidence),
            detail={} if clash.is_state else {"device": clash.other.device, "cause": "input"},
            evidence=clash.evidence,
        )


RULE = Rule(
    "LDR402",
    "target-device-mismatch",
    "An operation mixes tensors on different devices",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS | Need.FORWARDS,
    check=_check,
)
