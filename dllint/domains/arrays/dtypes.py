"""Element types, and how torch and NumPy promote them.

A type is "bool", "uint8", "int" (of 32 or 64 bits), "half", "float32", "float64" or "text"; or else None.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product

from dllint.domains.arrays import Traits
from dllint.domains.process_settings import program_uses
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import External, Value, constant
from dllint.index.vocabulary import Topic

FLOATS = ("half", "float32", "float64")
WHOLE = ("bool", "uint8", "int")
_ORDER = (*WHOLE, *FLOATS)
_CATEGORIES = {"bool": 0, "uint8": 1, "int": 1, **dict.fromkeys(FLOATS, 2)}
_SHARED = {
    **{name: name for name in _ORDER},
    **dict.fromkeys(("int32", "int64", "long"), "int"),
    "float16": "half",
    "double": "float64",
}
_TORCH = {**_SHARED, "float": "float32", "byte": "uint8"}
_NUMPY = {**_SHARED, "float": "float64", "single": "float32", "bool_": "bool", "int_": "int", "str": "text"}
_PYTHON = {bool: "bool", int: "int", float: "float64"}


def named(value: Value | None) -> str | None:
    """The type that a value names. `float` is float32 as torch's attribute, and float64 everywhere else."""
    text = value.name if isinstance(value, External) else constant(value)
    if not isinstance(text, str):
        return None
    package, last = text.partition(".")[0], text.rpartition(".")[2]
    if package == "torch":
        return _TORCH.get(last.removesuffix("Tensor").lower())
    return _NUMPY.get(last) if package in ("numpy", "builtins", last) else None


def of_number(value: Value | None) -> str | None:
    number = constant(value)
    return None if isinstance(number, int) and abs(number) >= 2**63 else _PYTHON.get(type(number))


def default_float(m: Machine, kind: str | None) -> str | None:
    if kind == "numpy":
        return "float64"
    return "float32" if kind == "tensor" and not program_uses(m, Topic.DEFAULT_DTYPE) else None


def floating(m: Machine, kind: str | None, dtype: str | None) -> str | None:
    """The type that a function such as `exp` gives. NumPy takes the smallest float that holds the integer."""
    if dtype not in WHOLE:
        return dtype
    return "half" if kind == "numpy" and dtype != "int" else default_float(m, kind)


def common(kind: str | None, dtypes: Sequence[str | None]) -> str | None:
    """The type of arrays once they are joined. Complex numbers aside, nothing is wider than float64."""
    if kind == "tensor" and "float64" in dtypes:
        return "float64"
    known = [dtype for dtype in dtypes if dtype in _ORDER]
    if not known or len(known) < len(dtypes):
        return None
    widest = max(known, key=_ORDER.index)
    return "float64" if kind == "numpy" and "int" in known and widest in FLOATS else widest


def promoted(m: Machine, kind: str | None, operands: Sequence[Traits | Value]) -> str | None:
    """The type that arithmetic gives.

    A number or an array of no dimensions widens only the category, such as int to float.
    """
    arrays = [operand for operand in operands if isinstance(operand, Traits)]
    if any(array.dtype == "float64" and not array.may_be_scalar for array in arrays):
        return "float64"
    if kind is None or any(array.kind != kind or array.dtype not in _ORDER for array in arrays):
        return None
    numbers = [of_number(operand) for operand in operands if isinstance(operand, Value)]
    if None in numbers:
        return None
    return _promoted_at_any_rank(kind, arrays, [stored_as(m, kind, number) for number in numbers])


def stored_as(m: Machine, kind: str, python_type: str | None) -> str | None:
    """The type that an array gives to a Python number."""
    return default_float(m, kind) if python_type == "float64" else python_type


def _promoted_at_any_rank(kind: str, arrays: list[Traits], numbers: list[str | None]) -> str | None:
    """The promoted type, if it is the same whichever of the arrays turn out to be scalars."""
    results = set()
    for as_scalar in product(*map(_may_count_as_scalar, arrays)):
        types = [(array.dtype, is_scalar) for array, is_scalar in zip(arrays, as_scalar, strict=True)]
        strong = [dtype for dtype, is_scalar in types if not is_scalar]
        weak = [dtype for dtype, is_scalar in types if is_scalar]
        tiers = [common(kind, tier) for tier in (strong, weak) if tier]
        results.add(reduce(_widened, [*tiers, *numbers]))
    return results.pop() if len(results) == 1 else None


def _may_count_as_scalar(array: Traits) -> tuple[bool, ...]:
    """The possible answers. NumPy 2 treats an array of no dimensions like any other, and NumPy 1 does not."""
    if not array.may_be_scalar:
        return (False,)
    if array.shape == () and array.kind == "tensor":
        return (True,)
    return (False, True)


def _widened(strong: str | None, weak: str | None) -> str | None:
    if strong is None or weak is None:
        return strong if strong in FLOATS else None
    return weak if _CATEGORIES[weak] > _CATEGORIES[strong] else strong
