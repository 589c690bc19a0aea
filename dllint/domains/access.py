"""The way to what an object holds, as a program would write it.

Our model of an object has attributes that the real one lacks. A path ends before the first of those.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from keyword import iskeyword

from dllint.flow.core.guards import Guard
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import Items, Object

ANY_ENTRY = "[key]"
# What a program writes for an attribute of our model, or None where it has no way to.
_SPELLINGS = Slot[Mapping[str, str | None]]()
_LITERALS = (str, bytes, int, float, type(None))
_MAX_KEY_LENGTH = 40
_MAX_CONDITIONAL_ITEMS = 8
# Dataset classes store these arguments under their own names, by a convention that hardly any breaks.
_KEPT_BY_NAME = ("transform", "transforms", "target_transform")


@dataclass(frozen=True)
class AccessPath:
    """An expression that gives a value, or else the nearest object that holds it."""

    text: str
    is_direct: bool = True

    def then(self, step: str | None) -> AccessPath:
        """This path with one more step. None is a step that cannot be written."""
        return (
            AccessPath(self.text + step)
            if self.is_direct and step is not None
            else AccessPath(self.text, False)
        )


def spell(target: Object, name: str, step: str | None) -> None:
    """Records how a program writes an attribute. One that is given two spellings has none."""
    known = target.memo.get(_SPELLINGS, {})
    target.memo[_SPELLINGS] = {**known, name: step if known.get(name, step) == step else None}


def hide(target: Object, *names: str) -> None:
    """Records that the library keeps these attributes' values, but not under these names."""
    target.memo[_SPELLINGS] = {**target.memo.get(_SPELLINGS, {}), **dict.fromkeys(names)}


def to_name(name: object) -> str | None:
    return f".{name}" if isinstance(name, str) and name.isidentifier() and not iskeyword(name) else None


def to_attribute(target: Object, name: str) -> str | None:
    return target.memo.get(_SPELLINGS, {}).get(name, to_name(name))


def to_argument(name: object) -> str | None:
    """The step to an argument of a constructor that was not read, if it is kept by name."""
    return f".{name}" if name in _KEPT_BY_NAME else None


def to_entry(key: object) -> str:
    is_literal = isinstance(key, _LITERALS) and len(repr(key)) <= _MAX_KEY_LENGTH
    return f"[{key!r}]" if is_literal else ANY_ENTRY


def to_items(items: Items, guard: Guard) -> Sequence[str | None]:
    """The step to each item. A step has a number where it is known which earlier items are there."""
    if items.kind not in ("list", "tuple"):
        return [None] * len(items.items)
    steps: list[str] = []
    is_counted = items.is_exact
    position = 0
    # The guards of the earlier items that are not always there.
    pending: list[Guard] = []
    for present, _ in items.items:
        here = guard & present
        before = [earlier for earlier in pending if here.meets(earlier)]
        is_known = is_counted and all(here.implies(earlier) for earlier in before)
        steps.append(f"[{position + len(before)}]" if is_known else "[i]")
        if guard.implies(present):
            position += 1
        elif is_counted:
            pending.append(present)
            is_counted = len(pending) <= _MAX_CONDITIONAL_ITEMS
    return steps
