"""LDR404."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import DeviceClash
from dllint.rules.devices.clashes import starts_in_forward
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.syntax.sites import site_of

_EXPLANATION = """\
`torch.zeros`, `torch.randn` and their like make CPU tensors by default, so the model raises
`RuntimeError` once it is moved. It is reported where the project is seen to move the model and call it.

Faulty:

```python
def forward(self, x):
    return self.decode(x + torch.randn(x.shape))
```

Mended:

```python
def forward(self, x):
    return self.decode(x + torch.randn(x.shape, device=x.device))
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for clash in run.of(DeviceClash):
        if starts_in_forward(clash) and clash.placement.made_at is not None:
            yield Diagnostic(
                site_of(clash.placement.made_at),
                "this tensor is made on the CPU, so `forward` raises RuntimeError on an accelerator",
                "pass `device=` from the input, as in `device=x.device`",
                severity_by_default(clash.guard),
                [
                    related_at(clash.node, "it meets the model's device here", "use"),
                    related_at(clash.other.moved_at, "the model is moved here", "model"),
                ],
                evidence=clash.evidence,
            )


RULE = Rule(
    "LDR404",
    "cpu-tensor-in-forward",
    "A tensor made on the CPU in `forward` meets one on the model's device",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS | Need.FORWARDS,
    check=_check,
    must_be_seen=True,
)
