"""LDR210."""

from __future__ import annotations

from dllint.rules.rule import Rule

_EXPLANATION = """\
Only a run (`dllint verify -- COMMAND`) reports this. One such sample in training makes every weight
NaN, with no error. The verdict names the sample. A model that masks missing values itself is not
reported, nor are missing targets.

Faulty:

```python
features = torch.tensor(table.to_numpy())
```

Mended:

```python
features = torch.tensor(table.fillna(table.median()).to_numpy())
```
"""


RULE = Rule("LDR210", "non-finite-input", "A model's input holds NaN or infinity", _EXPLANATION)
