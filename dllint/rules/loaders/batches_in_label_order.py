"""LDR509."""

from __future__ import annotations

from dllint.rules.rule import Rule

_EXPLANATION = """\
Only a run (`dllint verify -- COMMAND`) reports this. The data is sorted by class and nothing shuffles
it, so the model ends each epoch knowing mostly the last class. Data in time order with a continuous
target is not reported, nor is a sampler that puts several classes in each batch.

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
