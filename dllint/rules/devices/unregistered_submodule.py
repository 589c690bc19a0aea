"""LDR405."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.domains.facts import PlainLayers
from dllint.rules.rule import Diagnostic, Rule, related_at
from dllint.syntax.sites import site_of

_EXPLANATION = """\
`.to()`, `parameters()` and `state_dict()` miss such layers, so they stay on the CPU and are never
trained or saved. Layers that are also registered in another way, or are each moved by hand, are not
reported.

Faulty:

```python
self.layers = [nn.Linear(64, 64) for _ in range(3)]
```

Mended:

```python
self.layers = nn.ModuleList(nn.Linear(64, 64) for _ in range(3))
```
"""


_REGISTERING = {"to", "cuda", "ModuleList", "Sequential", "add_module"}
_MOVES_ITS_OWN = {"_apply", "to", "cuda", "parameters"}


def _is_called_later(layers: PlainLayers) -> bool:
    """Whether a method uses the layers that neither moves nor registers them, nor only helps `__init__`."""
    methods = layers.methods
    users = [name for name, members in methods.items() if name != "__init__" and layers.attribute in members]
    if _MOVES_ITS_OWN & methods.keys() or any(_REGISTERING & methods[name] for name in users):
        return False
    # A helper may pick one of several candidates and drop the rest.
    helpers = methods.get("__init__", frozenset()) - methods.get("forward", frozenset())
    return not helpers.issuperset(users)


def _check(run: Run) -> Iterator[Diagnostic]:
    for layers in filter(_is_called_later, run.of(PlainLayers)):
        yield Diagnostic(
            site_of(layers.node),
            f"layers in a plain {layers.kind} are never moved, trained or saved",
            f"wrap it in `nn.Module{layers.kind.title()}`",
            "warning",
            [
                related_at(layers.stored_at, "stored here", "stored"),
                related_at(layers.class_name, "on this module", "class"),
            ],
            detail={"holds": "layers" if layers.holds_only_layers else "more"},
        )


RULE = Rule(
    "LDR405",
    "unregistered-submodule",
    "Layers are kept in a plain list or dict",
    _EXPLANATION,
    needs=Need.LAYERS,
    check=_check,
)
