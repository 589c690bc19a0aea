"""Shapes: what is known of one, how a program writes one, and how two combine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, TypeGuard

from dllint.domains.arrays import VARIES, Array
from dllint.flow import containers
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Const, Items, Symbol, Value, constant
from dllint.syntax.tree import Binary, Constant

Length = int | None
Shape = tuple[Length, ...]


class Extent(NamedTuple):
    """The traits that describe a shape."""

    shape: Shape | None = None
    may_be_scalar: bool = True
    may_have_more_dimensions: bool = False

    @property
    def whole(self) -> Shape | None:
        """The shape, if its rank is known."""
        return None if self.may_have_more_dimensions else self.shape

    @property
    def traits(self) -> dict[str, Any]:
        return self._asdict()

    def without_lengths(self) -> Extent:
        return self._replace(shape=self.shape and (None,) * len(self.shape))


ANY = Extent()
WITH_DIMENSIONS = Extent(may_be_scalar=False)


def exactly(shape: Iterable[Length]) -> Extent:
    lengths = tuple(shape)
    return Extent(lengths, not lengths)


def of(array: Array) -> Extent:
    traits = array.traits
    shape, count = traits.shape, array.children.get("len()")
    if shape and is_fixed(shape[0]) and count is not None and (count.answers or count.children):
        # The program has tested `len()`, which is an unknown: branches were taken that this length rules out.
        shape = (None, *shape[1:])
    return Extent(shape, traits.may_be_scalar, traits.may_have_more_dimensions and shape is not None)


def after_step(m: Machine, before: Extent, after: Extent) -> Extent:
    """A loop's body runs once for all its rounds, so a length that a round changes is not known."""
    may_change = after != before or VARIES in (after.shape or ())
    return after.without_lengths() if m.in_open_loop and may_change else after


def is_fixed(length: Length) -> bool:
    return length is not None and length != VARIES


def varies(value: Value | None) -> bool:
    """Whether a number differs from sample to sample."""
    if not isinstance(value, Symbol) or not value.varies or value.parent or value.owner:
        return False
    made = value.origin
    if isinstance(made, Binary) and made.operator == "-":
        # In `end - start`, what varies may cancel out.
        return isinstance(made.left, Constant) or isinstance(made.right, Constant)
    return True


def is_slice(key: Value) -> TypeGuard[Items]:
    return isinstance(key, Items) and key.kind == "slice"


def integer(value: Value | None) -> int | None:
    number = constant(value)
    return number if type(number) is int else None


def length(value: Value | None) -> Length:
    number = integer(value)
    if varies(value):
        return VARIES
    return number if number is not None and number >= 0 else None


def listed(m: Machine, given: Sequence[Value]) -> list[Value] | None:
    """The numbers in `f(2, 3)` or `f((2, 3))`. One unknown argument may be either."""
    if len(given) != 1:
        return list(given) or None
    is_number = (isinstance(given[0], Const) and given[0].value is not None) or varies(given[0])
    return list(given) if is_number else containers.exact_items(m, given[0])


def written(m: Machine, given: Sequence[Value]) -> Extent:
    """The shape of a new array. Sizes that cannot be seen are taken to be at least one."""
    sizes = listed(m, given)
    return WITH_DIMENSIONS if sizes is None else exactly(map(length, sizes))


def axes(given: Sequence[Value] | None, rank: int) -> list[int] | None:
    numbers = [integer(value) for value in given or ()]
    found = [number % rank for number in numbers if number is not None and -rank <= number < rank]
    return found if found and len(found) == len(numbers) else None


def total(lengths: Sequence[Length]) -> Length:
    """Two lengths that vary may make up for each other."""
    if None in lengths or lengths.count(VARIES) > 1:
        return None
    return VARIES if VARIES in lengths else sum(filter(None, lengths))


def product(lengths: Sequence[Length]) -> Length:
    if None in lengths or lengths.count(VARIES) > 1:
        return None
    result = 1
    for factor in lengths:
        result *= factor or 0
    if result < 0:
        return VARIES
    return result if result < 2**48 else None


def broadcast(extents: Sequence[Extent]) -> Extent:
    arrays = [extent for extent in extents if extent.whole != ()]
    if len(arrays) <= 1:
        return arrays[0] if arrays else exactly(())
    known = [extent.whole for extent in arrays if extent.whole is not None]
    if len(known) < len(arrays):
        return Extent(may_be_scalar=all(extent.may_be_scalar for extent in arrays))
    columns = [set(column) - {1} or {1} for column in zip_longest(*map(reversed, known), fillvalue=1)]
    lengths = [next(iter(c)) if len(c) == 1 else next(filter(is_fixed, c), None) for c in columns]
    return exactly(reversed(lengths))


def multiplied(left: Extent, right: Extent) -> Extent:
    """The shape of a matrix product."""
    one, other = left.whole, right.whole
    if not one or not other:
        return Extent(may_be_scalar=max(len(left.shape or ()), len(right.shape or ())) < 2)
    batch = broadcast([exactly(one[:-2]), exactly(other[:-2])]).shape or ()
    return exactly((*batch, *one[-2:-1], *(other[-1:] if len(other) > 1 else ())))
