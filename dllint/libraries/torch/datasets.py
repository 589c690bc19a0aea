"""torch's base classes and wrappers for datasets."""

from __future__ import annotations

from dllint.domains.arrays import Array, Traits, changed, new_array
from dllint.domains.data.datasets import HAS_ALL_ARGUMENTS, SUBSETS, Dataset, Stream, note_given
from dllint.domains.facts import Mistake
from dllint.flow import attributes, calls, containers, iteration, unasked
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.knowledge import Behaviour, Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import MISSING, NONE, Alternative, Arguments, External, Items, Object, Value
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

_WHOLE = Slot[Arguments]()


class _Subset(Dataset):
    supplies = ("__getitem__", "__getitems__", "__len__")

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        whole = arguments.get(0, "dataset") or m.unknown(arguments.node)
        m.write(target.attributes, "dataset", whole, target.born)
        note_given(target, arguments, ("dataset", "indices"))
        for alternative in m.possible_values(whole):
            if isinstance(alternative, Object):
                alternative.memo.setdefault(SUBSETS, []).append(target)

    def wrapped(self, target: Object) -> list[Alternative]:
        return [(ALWAYS, target.attributes.get("dataset", MISSING))]

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        return containers.get_item(m, attributes.get_attribute(m, target, "dataset", node), key, node)


def _keep_parts(m: Machine, target: Object, arguments: Arguments) -> list[Alternative]:
    parts = iteration.iterate(m, arguments.get(0, "datasets") or NONE, arguments.node)
    m.write(
        target.attributes, "datasets", containers.new_items(m, "list", parts, arguments.node), target.born
    )
    return parts.items


class _Concatenation(Dataset):
    supplies = ("__getitem__", "__len__")

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        for guard, part in _keep_parts(m, target, arguments):
            if unasked.may_store(m, part, "__len__") and m.guard.meets(guard):
                with m.under(m.guard & guard):
                    unasked.take_length(m, part, arguments.node)

    def wrapped(self, target: Object) -> list[Alternative]:
        parts = target.attributes.get("datasets")
        return [*parts.items] if isinstance(parts, Items) and target.cls is None else []

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        parts = iteration.iterate(m, attributes.get_attribute(m, target, "datasets", node), node)
        return containers.get_item(m, iteration.any_element(m, parts, node), key, node)


class _Chain(Stream, unasked.Forwarding):
    supplies = ("__iter__",)

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        _keep_parts(m, target, arguments)

    def length_sources(self, m: Machine, target: Object) -> list[Alternative]:
        return self.wrapped(target)

    def wrapped(self, target: Object) -> list[Alternative]:
        return _Concatenation().wrapped(target)


class _Tensors(Dataset):
    topic = Topic.DATASET | Topic.SPLIT
    supplies = ("__getitem__", "__len__")

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        target.attributes["tensors"] = containers.new_tuple(m, arguments.positional, arguments.node)
        target.memo[HAS_ALL_ARGUMENTS] = not arguments.has_spread
        note_given(target, arguments)
        first_length = None
        for position, tensor in enumerate(arguments.positional):
            kind = tensor.kind if isinstance(tensor, Items) else None
            if isinstance(tensor, Array) and tensor.traits.kind == "numpy":
                kind = "NumPy array"
            length = tensor.traits.shape[0] if isinstance(tensor, Array) and tensor.traits.shape else None
            problem = f"is given a {kind}, but takes only tensors" if kind else None
            if length and first_length and length != first_length and min(length, first_length) > 0:
                problem = f"is given tensors of {first_length} and {length} rows"
            first_length = first_length or length
            if problem:
                m.facts.append(Mistake("tensor-dataset", arguments.node_of(position), m.guard, problem))
                return

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        def row(tensor: Value) -> Value:
            if not isinstance(tensor, Array):
                return new_array(m, node, Traits())
            return changed(m, tensor, tensor.origin, shape=tensor.traits.shape and tensor.traits.shape[1:])

        tensors = containers.exact_items(m, target.attributes.get("tensors"))
        if tensors is None or not target.memo[HAS_ALL_ARGUMENTS]:
            return new_array(m, node, Traits(is_plain=False))
        return containers.new_tuple(m, [m.each(tensor, row) for tensor in tensors], node)


def _random_split(m: Machine, name: str, arguments: Arguments) -> Value | None:
    lengths = containers.exact_items(m, arguments.get(1, "lengths"))
    whole = Arguments(arguments.node, [arguments.get(0, "dataset") or m.unknown(arguments.node)])
    unasked.take_length(m, whole.positional[0], arguments.node)
    splits = m.new(Object(), _SPLITS, arguments.node)
    splits.memo[_WHOLE] = whole
    parts = _SPLITS.unpack(m, splits, len(lengths), arguments.node) if lengths else None
    return containers.new_tuple(m, parts, arguments.node) if parts else splits


class _Splits(Behaviour):
    """The result of `random_split`, where only its use shows how many parts it has."""

    def unpack(self, m: Machine, target: Object, count: int, node: Node) -> list[Value] | None:
        return [calls.call(m, External("torch.utils.data.Subset"), target.memo[_WHOLE]) for _ in range(count)]

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        return calls.call(m, External("torch.utils.data.Subset"), target.memo[_WHOLE])


_SPLITS = _Splits()


def register(knowledge: Knowledge) -> None:
    knowledge.function(_random_split, "torch.*.random_split", topic=Topic.SPLIT)
    knowledge.kind(Dataset(), "torch.*.Dataset")
    knowledge.kind(Stream(), "torch.*.IterableDataset")
    knowledge.kind(_Subset(), "torch.*.Subset")
    knowledge.kind(_Concatenation(), "torch.*.ConcatDataset")
    knowledge.kind(_Chain(), "torch.*.ChainDataset")
    knowledge.kind(_Tensors(), "torch.*.TensorDataset")
