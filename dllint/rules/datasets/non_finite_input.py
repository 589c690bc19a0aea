"""LDR210."""

from __future__ import annotations

from dllint.rules.rule import Rule

_EXPLANATION = """\
Only a run, such as `dllint verify -- COMMAND`, reports this. A model got NaN or infinity, and gave it back.
One such sample in training makes every weight NaN, with no error. The verdict names a sample that has one.
A model that masks missing values itself is not reported, and nor are missing targets.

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
