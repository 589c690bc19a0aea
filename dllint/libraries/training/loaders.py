"""Loaders and loader wrappers of other libraries: PyTorch Geometric, torchdata, WebDataset, tqdm."""

from __future__ import annotations

from dllint.domains import access
from dllint.domains.data.datasets import Stream, Transforming, note_foreign_stream
from dllint.domains.loaders import LOADER, MOVES_BATCHES, hand_over
from dllint.flow import callables, calls, containers, iteration, unasked
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, TRUE, Arguments, Object, Symbol, Value, is_none
from dllint.libraries.torch.loaders import LoaderKind
from dllint.syntax.tree import Node


def run_through(m: Machine, loaders: Value, node: Node) -> None:
    """Does what a trainer does with each loader: counts its batches, and then takes them."""
    for guard, loader in m.alternatives(loaders):
        if not isinstance(loader, Object) or LOADER not in loader.state:
            continue
        hand_over(m, loader)
        if isinstance(loader.behaviour, LoaderKind) and guard.meets(loader.born):
            with m.under(guard & loader.born):
                unasked.take_length(m, loader, node)
                iteration.iterate(m, loader, node)


class _GraphDataset(Transforming):
    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        graph = None
        if callables.method_of(m, target, "get"):
            graph = calls.call_special(m, target, "get", [key], node)
        return m.unknown(node) if graph is None else self.transformed(m, target, graph, node)


class _WebPipeline(Stream):
    """A WebDataset, whose fluent methods keep the functions that they are given."""

    supplies = ("__iter__",)

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        target.kept = arguments

    def iterate(self, m: Machine, target: Object, node: Node) -> None:
        note_foreign_stream(m)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name.startswith("__"):
            return None
        longer = m.new(Object(), self, arguments.node)
        longer.type_name = target.type_name
        stage = containers.new_tuple(
            m, [v for v in arguments.values() if not isinstance(v, Symbol)], arguments.node
        )
        longer.attributes.update(source=target, transforms=stage)
        access.hide(longer, "source", "transforms")
        return longer


class _WebLoader(LoaderKind):
    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name.startswith("_"):
            return super().method(m, target, name, arguments)
        # A `WebLoader`'s fluent stages run in the main process, and may change the batches in any way.
        m.replace(target.state, MOVES_BATCHES, TRUE)
        return target


def _progress_bar(m: Machine, name: str, arguments: Arguments) -> Value | None:
    source = arguments.get(0, "iterable", "sequence")
    if source is None:
        return None
    total = arguments.get(1 if name.startswith("fastprogress") else 2, "total") or NONE
    if is_none(total) and arguments.extra is None:
        unasked.take_length(m, source, arguments.node)
    return iteration.new_iterator(
        m, name, arguments.node, lambda at: iteration.iterate(m, source, at), source
    )


_GRAPH_ARGUMENTS = ("dataset", "batch_size", "shuffle")


def register(knowledge: Knowledge) -> None:
    knowledge.function(
        _progress_bar,
        *each("tqdm.*.", "tqdm tqdm_notebook"),
        "tqdm.tqdm.tqdm",
        "rich.progress.track",
        "fastprogress.*.progress_bar",
    )
    knowledge.kind(
        LoaderKind(_GRAPH_ARGUMENTS, wraps_torch=True, ignores_collate=True),
        *each("torch_geometric.*.", "DataLoader DataListLoader DenseDataLoader"),
    )
    knowledge.kind(
        _GraphDataset(("root", "transform", "pre_transform", "pre_filter")),
        *each("torch_geometric.*.", "Dataset InMemoryDataset"),
    )
    knowledge.kind(_GraphDataset(("root",)), "torch_geometric.datasets.*")
    knowledge.kind(LoaderKind(has_own_collate=False, wraps_torch=True), "torchdata.*.StatefulDataLoader")
    knowledge.kind(
        LoaderKind(("data",), ignores_collate=True),
        *each("torch_geometric.*.", "NeighborLoader LinkNeighborLoader HGTLoader"),
    )
    knowledge.kind(_WebLoader(wraps_torch=True), "webdataset.*.WebLoader")
    knowledge.kind(_WebPipeline(), *each("webdataset.*.", "WebDataset DataPipeline"))
