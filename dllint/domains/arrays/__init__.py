"""Tensors, arrays and images: one kind of value, with what is known of its device, shape and content."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from dllint.domains.arrays.rows import Rows
from dllint.flow.core import aliases
from dllint.flow.core.copying import replace
from dllint.flow.core.evidence import SEEN, Evidence
from dllint.flow.core.guards import NEVER, Guard
from dllint.flow.core.joins import MAX_GUARD_NODES
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot, Slots
from dllint.flow.core.values import Object, Symbol, Value
from dllint.syntax.tree import Node

# A length that differs from sample to sample.
VARIES = -1
Numbers = tuple[float, ...]
# The behaviour of arrays, which a library registers.
ARRAYS = Slot[Behaviour]()


@dataclass(frozen=True)
class Placement(Value):
    """When something is on an accelerator, and when on the CPU. Elsewhere it is unknown."""

    gpu: Guard = NEVER
    cpu: Guard = NEVER
    # Where the value went to the accelerator, and where it came to be on the CPU.
    moved_at: Node | None = None
    made_at: Node | None = None
    # The source text of the device that the value was moved to.
    device: str = ""
    made_in_forward: bool = False
    # A move whose result was dropped, which is then the cause of any clash.
    dropped_at: Node | None = None
    evidence: Evidence = SEEN

    def likeness(self) -> Hashable:
        return Placement

    def outline(self) -> Hashable:
        return self.gpu.possible, self.cpu.possible

    def merged(self, guard: Guard, other: Value, other_guard: Guard) -> Placement:
        assert isinstance(other, Placement)
        if other is self:
            return self
        moved = self if guard.meets(self.gpu) else other
        made = self if guard.meets(self.cpu) else other
        return Placement(
            _either(guard, self.gpu, other_guard, other.gpu),
            _either(guard, self.cpu, other_guard, other.cpu),
            moved.moved_at,
            made.made_at,
            moved.device,
            made.made_in_forward,
            made.dropped_at,
            self.evidence & other.evidence,
        )


def _either(guard: Guard, one: Guard, other_guard: Guard, other: Guard) -> Guard:
    """When a device is known over two alternatives. Past the limit, it never is."""
    if one is other:
        return one
    both = guard & one | other_guard & other
    return NEVER if both.is_larger_than(2 * MAX_GUARD_NODES) else both


# Where an array, a model or a device is.
PLACEMENT = Slot[Placement]()
# The values of a small literal array.
NUMBERS = Slot[Numbers | None]()


UNKNOWN_PLACEMENT = Placement()


@dataclass(frozen=True)
class Normalization:
    # None where the constants are not visible.
    mean: Numbers | None
    std: Numbers | None


@dataclass(frozen=True, eq=False)
class Alternatives:
    """The ways in which a loader may have prepared an image."""

    alternatives: tuple[tuple[Guard, Traits], ...]


@dataclass(frozen=True)
class ImageFormat:
    """What has been done to an image since it was read. None is unknown."""

    # The image's values are `gain * source + bias`, where the source is 0 to 255 if `is_bytes`.
    levels: tuple[Numbers, Numbers] | None = ((1.0,), (0.0,))
    is_bytes: bool = True
    # The range of the source that was kept.
    window: tuple[float, float] | None = None
    normalization: Normalization | None = None
    channels: int | None = None
    order: str | None = None
    # Height and width; or the shorter side alone.
    size: tuple[int, ...] | None = None
    # For a batch that can be several things: its source is any one of these.
    loaded_as: Alternatives | None = None
    steps: tuple[tuple[str, Node], ...] = field(default=(), compare=False)
    # The last step that set each aspect.
    set_by: tuple[tuple[str, Node], ...] = field(default=(), compare=False)

    def setter(self, aspect: str) -> Node | None:
        return dict(self.set_by).get(aspect)


@dataclass(frozen=True)
class Traits:
    # "tensor", "numpy" or "pil".
    kind: str | None = "tensor"
    # One of those in `dtypes.py`.
    dtype: str | None = None
    shape: tuple[int | None, ...] | None = None
    image_format: ImageFormat | None = None
    # False for a batch or a model's output, which may also be a tuple, a dict or a list of strings.
    is_plain: bool = True
    # A CPU tensor of no dimensions mixes freely with any device.
    may_be_scalar: bool = False
    # The loader, or the unknown that stands for one, that the array comes from.
    batch_of: Object | None = None
    is_whole_batch: bool = False
    # A model or a loss has computed the array from the batch.
    is_output: bool = False
    # The array is noise or a constant, and no data.
    is_made_up: bool = False
    # The array came out of this layer with nothing to keep it positive.
    unbounded_from: Node | None = None
    # The array requires a gradient; and it is computed from something that does.
    wants_gradient: bool = False
    has_history: bool = False
    # The shape is that of the leading dimensions only.
    may_have_more_dimensions: bool = False
    # The table rows that the array holds, as they were read or scaled.
    rows: Rows | None = None

    @property
    def provenance(self) -> dict[str, Any]:
        """The traits that whatever is computed from the array has too."""
        return {"batch_of": self.batch_of, "is_output": self.is_output, "is_made_up": self.is_made_up}


# A sample's or batch's structure, as plain data that outlives the worker's heap.
Layout: TypeAlias = "tuple[Traits, Placement] | SequenceLayout | dict[Any, Layout] | None"


class SequenceLayout(list[Layout]):
    """A tuple or list, with the names of a named tuple's items."""

    fields: tuple[str, ...] = ()


class NoTensor(tuple[Traits, Placement]):
    """Strings, or a list of any length."""

    what = ""


class Array(Object):
    traits: Traits
    # What `.to()` was called on, where that may be a model and not a tensor.
    subject: Object | None = None

    @property
    def placement(self) -> Placement:
        return self.state[PLACEMENT]

    def likeness(self) -> Hashable:
        return (self.traits, self.subject)

    def merged(self, guard: Guard, other: Value, other_guard: Guard) -> Value:
        assert isinstance(other, Array)
        if other is self:
            return self
        both = Array()
        vars(both).update(vars(other))
        both.memo, both.answers, both.children = Slots(other.memo), dict(other.answers), {}
        both.born = self.born | other.born
        both.state = Slots()
        both.state[PLACEMENT] = self.placement.merged(guard, other.placement, other_guard)
        return both


def new_array(
    m: Machine, node: Node | None, traits: Traits, placement: Placement = UNKNOWN_PLACEMENT
) -> Array:
    made = m.new(Array(), m.knowledge.parts[ARRAYS], node)
    made.traits = replace(traits, may_be_scalar=True) if traits.shape == () else traits
    made.state[PLACEMENT] = placement
    return made


def changed(
    m: Machine, array: Array, node: Node | None, placement: Placement | None = None, **traits: Any
) -> Array:
    """A new array like this one, but for the given traits."""
    updated = replace(array.traits, **{"is_whole_batch": False, **traits})
    if updated.rows and (updated.image_format or array.traits.image_format):
        # Transforms change the values, and say so only in the image format.
        updated = replace(updated, rows=None)
    return new_array(m, node, updated, placement or array.placement)


def may_be_made_up(value: Value) -> bool:
    """Whether a value is noise or zeros, or an unknown that was taken from nothing but those."""
    if not isinstance(value, Symbol):
        return isinstance(value, Array) and value.traits.is_made_up
    sources = list(aliases.candidates(value))
    arrays = [found for found in sources if isinstance(found, Array)]
    if not arrays or not all(array.traits.is_made_up for array in arrays):
        return False
    # An unknown that comes from elsewhere may be real data.
    unknowns = (found for found in sources if isinstance(found, Symbol))
    return all(any(isinstance(found, Array) for found in aliases.candidates(unknown)) for unknown in unknowns)
