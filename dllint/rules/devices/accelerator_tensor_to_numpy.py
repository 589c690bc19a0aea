"""LDR409."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.arrays.host_reads import HostRead
from dllint.rules import claims
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.syntax.sites import site_of

_EXPLANATION = """\
`.numpy()`, `np.array` and scikit-learn's metrics raise `TypeError` on a GPU tensor, or a list of them.
`.detach()` does not move a tensor, but `.cpu()`, `.numpy(force=True)`, `.item()` and `.tolist()` do.

Faulty:

```python
scores = model(images.to(device)).detach().numpy()
```

Mended:

```python
scores = model(images.to(device)).detach().cpu().numpy()
```
"""


def _check(run: Run) -> Iterator[Diagnostic]:
    for fact in run.of(HostRead):
        what = "a list of tensors that are" if fact.is_in_a_list else "a tensor that is"
        holds = "list" if fact.is_in_a_list else "call" if fact.node is fact.call else "tensor"
        yield Diagnostic(
            site_of(fact.node),
            f"{fact.reader} gets {what} on an accelerator where there is one, and raises TypeError",
            "call `.cpu()` or `.item()` on each first" if fact.is_in_a_list else "call `.cpu()` on it first",
            severity_by_default(fact.guard),
            [related_at(fact.placement.moved_at, "it gets its device here", "input")],
            claims.unless_judged(run, fact.call, fact.evidence),
            detail={"holds": holds, "cause": "input"},
            evidence=fact.evidence,
        )


RULE = Rule(
    "LDR409",
    "accelerator-tensor-to-numpy",
    "A tensor on an accelerator goes to NumPy or scikit-learn",
    _EXPLANATION,
    needs=Need.LOADERS | Need.MODEL_CALLS,
    check=_check,
    opt_in=True,
)
