"""LDR104."""

from __future__ import annotations

from dllint.analysis.sinks import Need
from dllint.domains.facts import PickleFailure
from dllint.rules.rule import Rule
from dllint.rules.workers.failures import check_for

_EXPLANATION = """\
Under spawn and forkserver, transforms are pickled with their dataset. A lambda, nested function or
instance of a local class anywhere inside them stops the loader.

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


def _is_own(failure: PickleFailure) -> bool:
    return failure.argument == "dataset" and failure.is_transform and not failure.is_dataset_class


RULE = Rule(
    "LDR104",
    "unpicklable-transform",
    "A dataset's transform is or holds a lambda or local function",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS,
    check=check_for(_is_own),
)
