"""LDR309."""

from __future__ import annotations

from dllint.rules.rule import Rule

_EXPLANATION = """\
Only a run (`dllint verify -- COMMAND`) reports this. A dataset such as `ImageFolder` numbers the
classes that it finds. If one split lacks a class, the later ones get other numbers, and right answers
are scored as wrong. dllint needs a table to compare, such as `class_to_idx` or a `LabelEncoder`.

Faulty:

```python
val_set = ImageFolder("val")
```

Mended:

```python
val_set = ImageFolder("val")
val_set.samples = [(path, train_set.class_to_idx[val_set.classes[own]]) for path, own in val_set.samples]
```
"""


RULE = Rule("LDR309", "class-numbers-differ", "The splits give a class different numbers", _EXPLANATION)
