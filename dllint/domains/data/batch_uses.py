"""Uses of a batch that its structure does not allow."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains.arrays import Array
from dllint.domains.certainty import is_usual
from dllint.domains.facts import Loader
from dllint.flow import containers
from dllint.flow.core.guards import Guard
from dllint.flow.core.knowledge import each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import MISSING, Arguments, Const, Items, Object, Table, Value, constant, usual
from dllint.syntax.tree import Node


@dataclass(frozen=True)
class BatchPart:
    """A batch, or something in it, whose structure is sure."""

    loader: Loader
    # When its loader is iterated, and how many questions had been asked by then.
    guard: Guard
    atoms: int
    is_whole: bool
    # What a message calls the part, where it is no tensor and has no structure of its own.
    what: str = ""

    @property
    def name(self) -> str:
        return "each batch" if self.is_whole else "this part of the batch"


@dataclass(frozen=True)
class UnsoundUse:
    part: BatchPart
    node: Node
    guard: Guard
    problem: str
    error: str


@dataclass(frozen=True)
class SoundUse:
    """A batch is unpacked as it should be."""

    loader: Loader
    guard: Guard


PART = Slot[BatchPart]()

_TENSOR_METHODS = each(
    "", "to cuda cpu float long half double type view reshape squeeze unsqueeze permute size numpy detach"
)


def _note(m: Machine, target: Object, node: Node, problem: str, error: str) -> None:
    part = target.memo.get(PART)
    if part and not target.was_lent and is_usual(m, m.guard, part.atoms):
        m.facts.append(UnsoundUse(part, node, m.guard, f"{part.name} {problem}", error))


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _check_method(m: Machine, target: Object, what: str, name: str, node: Node) -> None:
    if name in _TENSOR_METHODS:
        _note(m, target, node, f"is {what}, which has no `.{name}()`", "AttributeError")


class _Row(containers.SequenceBehaviour):
    def will_unpack(self, m: Machine, target: Object, count: int, has_star: bool, node: Node) -> None:
        if (items := containers.exact_items(m, target)) is None or PART not in target.memo:
            return
        if len(items) < count or (len(items) > count and not has_star):
            problem = (
                f"has {_count(len(items), 'item')}, but is unpacked into {_count(count + has_star, 'name')}"
            )
            _note(m, target, node, problem, "ValueError")
        else:
            m.facts.append(SoundUse(target.memo[PART].loader, m.guard))

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        index, items = constant(key), containers.exact_items(m, target)
        if isinstance(index, str):
            _note(m, target, node, f"is a sequence, which has no key {index!r}", "TypeError")
        elif isinstance(index, int) and items is not None and not -len(items) <= index < len(items):
            _note(m, target, node, f"has {_count(len(items), 'item')}, and so no index {index}", "IndexError")
        return super().item(m, target, key, node)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        _check_method(m, target, "a sequence", name, arguments.node)
        return super().method(m, target, name, arguments)


class _Keyed(containers.MappingBehaviour):
    def will_unpack(self, m: Machine, target: Object, count: int, has_star: bool, node: Node) -> None:
        _note(m, target, node, "is a dict, so unpacking it gives its keys and not its values", "")

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        assert isinstance(target, Table)
        if isinstance(key, Const) and target.is_exact and target.entries.get(key.value, MISSING) is MISSING:
            keys = ", ".join(map(repr, list(target.entries)[:8]))
            if len(target.entries) > 8:
                keys += ", ..."
            _note(m, target, node, f"has no key {key.value!r}, only {keys}", "KeyError")
        return super().item(m, target, key, node)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        _check_method(m, target, "a dict", name, arguments.node)
        return super().method(m, target, name, arguments)


_ROW, _KEYED = _Row(), _Keyed()


def watch(built: Object, part: BatchPart) -> None:
    built.memo[PART] = part
    if isinstance(built, Items | Table):
        built.behaviour = _ROW if isinstance(built, Items) else _KEYED


def is_no_tensor(array: Object) -> bool:
    return PART in array.memo and bool(array.memo[PART].what)


def check_array_method(m: Machine, array: Array, name: str, node: Node) -> None:
    if is_no_tensor(array):
        _check_method(m, array, array.memo[PART].what, name, node)


def _is_one_tensor(array: Array) -> bool:
    part = array.memo.get(PART)
    return bool(
        part and part.is_whole and array.traits.is_plain and "collate_fn" not in part.loader.arguments
    )


def check_array_key(m: Machine, array: Array, key: Value, node: Node) -> None:
    if isinstance(constant(key), str) and _is_one_tensor(array):
        _note(m, array, node, f"is one tensor, which has no key {constant(key)!r}", "IndexError")


def check_array_unpacking(m: Machine, array: Array, count: int, node: Node) -> None:
    """Unpacking a tensor gives its samples, which may be meant if there are just so many."""
    if _is_one_tensor(array) and "batch_sampler" not in (given := array.memo[PART].loader.arguments):
        size = constant(usual(given.get("batch_size", Const(1))))
        if isinstance(size, int) and size != count:
            _note(
                m, array, node, f"is one tensor, but is unpacked into {_count(count, 'name')}", "ValueError"
            )
