"""LDR509."""

from __future__ import annotations

from dllint.rules.rule import Rule

_EXPLANATION = """\
Only a run, such as `dllint verify -- COMMAND`, reports this. The data is sorted by class and nothing
shuffles it, so the model sees one class at a time and ends each epoch knowing mostly the last. Data in time
order with a continuous target is not reported, and nor is a sampler that puts a few samples of several
classes in each batch.

Faulty:

```python
train_loader = DataLoader(ImageFolder("train", prepare), batch_size=32)
```

Mended:

```python
train_loader = DataLoader(ImageFolder("train", prepare), batch_size=32, shuffle=True)
```
"""


RULE = Rule(
    "LDR509", "batches-in-label-order", "Training batches come in the order of their labels", _EXPLANATION
)
