"""LDR403."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.library.roots import Run
from dllint.rules.rule import Draft, Rule

_EXPLANATION = """\
A module moves in place, but a tensor does not: `.to()` returns a new one and leaves the old where it was.
Modules, tokenizer batches and anything else that may move in place are not reported.


Faulty:

```python
images.to(device)
```

Mended:

```python
images = images.to(device)
```
"""


def _check(run: Run) -> Iterator[Draft]:
    for mistake in run.mistakes("discarded-move"):
        message = (
            f"`.{mistake.description}()` returns a moved tensor, which is dropped: this one stays on the CPU"
        )
        yield Draft(mistake.node, message, "assign the result", "warning")


RULE = Rule(
    "LDR403",
    "discarded-move",
    "The result of a tensor's `.to()` or `.cuda()` is dropped",
    _EXPLANATION,
    check=_check,
)
