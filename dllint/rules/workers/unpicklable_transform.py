"""LDR104."""

from __future__ import annotations

from dllint.rules.rule import Rule
from dllint.rules.workers.hazards import check_for

_EXPLANATION = """\
A dataset's transforms are pickled with it under spawn and forkserver. A lambda, nested function or
instance of a local class anywhere inside them stops the loader from starting.

Faulty:

```python
transform = Compose([ToTensor(), Lambda(lambda image: image.flatten())])
loader = DataLoader(MNIST("data", transform=transform), num_workers=2)
```

Mended:

```python
transform = Compose([ToTensor(), Lambda(torch.flatten)])
loader = DataLoader(MNIST("data", transform=transform), num_workers=2)
```
"""


RULE = Rule(
    "LDR104",
    "unpicklable-transform",
    "A dataset's transform is or holds a lambda or local function",
    _EXPLANATION,
    check=check_for("LDR104"),
)
