"""`torch.utils.data.DataLoader` and its samplers."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains.data import batches, sampling
from dllint.domains.facts import Loader, Mistake, WorkerRun
from dllint.domains.loaders import LOADER, SHUFFLES, WHOLE_IN_ORDER, count_of
from dllint.flow import attributes, iteration, unasked
from dllint.flow.core.conditions import assume_true, truth
from dllint.flow.core.guards import ALWAYS, NEVER, Guard
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    NONE,
    TRUE,
    Alternative,
    Arguments,
    Const,
    Elements,
    Object,
    Symbol,
    Value,
    gap_of,
    is_none,
)
from dllint.flow.modules import installed
from dllint.index.vocabulary import Topic
from dllint.libraries.torch import loader_arguments
from dllint.syntax.tree import Name, Node, spelling

_WORKERS = Slot[Value]()
# What a sampler takes its length from.
_LENGTH_SOURCE = Slot[Value]()


@dataclass(eq=False)
class LoaderKind(unasked.Forwarding):
    """A loader class. One from another library gives its own order of positional arguments."""

    topic = Topic.LOADER
    positional: tuple[str, ...] = loader_arguments.POSITIONAL
    # The class takes torch's keywords and no others.
    is_torch: bool = False
    has_own_collate: bool = True
    # The class hands the keywords that it does not know to torch's loader.
    wraps_torch: bool = False
    # The class drops a `collate_fn` that it is given.
    ignores_collate: bool = False
    is_tracked = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        given = dict(zip(self.positional, arguments.positional, strict=False)) | arguments.keywords
        nodes = {
            name: arguments.node_of(index, name)
            for index, name in enumerate(self.positional)
            if name in given
        }
        nodes |= {name: arguments.node_of(None, name) for name in arguments.keywords}
        if self.ignores_collate:
            given.pop("collate_fn", None)
        is_open = arguments.extra is not None or arguments.has_spread
        count = m.present(given.get("num_workers", MISSING), lambda: _unstated_count(m, arguments))
        count = _inherited_count(m, count, given.get("dataset", NONE))
        loader = Loader(
            target,
            installed.in_the_project(arguments.node, m.stack),
            m.stack,
            m.guard,
            given,
            nodes,
            count_of(m, count, nodes.get("num_workers")),
            is_open,
            uses_default_collate=not self.has_own_collate and not is_open,
            hidden=gap_of(arguments.extra),
        )
        target.state[LOADER] = loader
        for name, value in {**given, "num_workers": count}.items():
            m.write(target.attributes, name, m.present(value, lambda: NONE), target.born)
        m.facts.append(loader)
        if self.is_torch:
            loader_arguments.check_keywords(m, loader, arguments)
        if self.is_torch or self.wraps_torch:
            loader_arguments.check_combinations(
                m, loader, arguments if self.is_torch else Arguments(loader.node), count
            )
        sampling.build_sampler(m, loader)

    def length_sources(self, m: Machine, target: Object) -> list[Alternative]:
        loader = target.state.get(LOADER)
        return sampling.length_sources(m, loader) if loader else []

    def truth(self, m: Machine, target: Object) -> Guard | None:
        unasked.test_truth(m, target)
        return None

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        if name == "batch_sampler" and "sampler" in target.attributes:
            batcher = m.unknown(node, name)
            batcher.attributes["sampler"] = target.attributes["sampler"]
            return batcher
        return None

    def stored(self, m: Machine, target: Object, name: str, value: Value, node: Node) -> Value:
        if loader := target.state.get(LOADER):
            # `del` stores MISSING, and torch does not guard against that.
            if self.is_torch and value is not MISSING:
                loader_arguments.check_assignment(m, loader, name, node)
            if name == "num_workers":
                count = m.either(m.guard, value, target.attributes[name])
                # The earlier count stands wherever this statement does not run.
                with m.under(loader.guard & m.alive):
                    loader.workers = count_of(m, count, node)
        return value

    def iterate(self, m: Machine, target: Object, node: Node) -> Elements | None:
        attributes.initialise(target)
        loader: Loader | None = target.state.get(LOADER)
        if loader is None:
            return None
        sampling.run_epoch(m, loader, node)
        return Elements([(ALWAYS, batches.next_batch(m, loader, node))])

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name in ("__iter__", "_get_iterator"):
            started = self.iterate(m, target, arguments.node) or Elements([])
            return iteration.new_iterator(m, "builtins.iter", arguments.node, lambda at: started, target)
        if name == "__len__":
            unasked.forward_length(m, target, arguments.node)
        return None

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        """Records a call of a loader whose variable has taken the name of its class."""
        callee = getattr(arguments.node, "function", None)
        if isinstance(callee, Name) and callee.id == spelling(getattr(target.origin, "function", None)):
            assigned = m.frame.scope.assigned_at(callee.id) or target.origin or callee
            m.facts.append(Mistake("rebound-loader", assigned, m.guard, callee.id, (arguments.node,)))
        return None

    def escape(self, m: Machine, target: Object, arguments: Arguments) -> None:
        if loader := target.state.get(LOADER):
            loader.escaped = True


def _unstated_count(m: Machine, arguments: Arguments) -> Value:
    if arguments.extra is not None:
        return attributes.get_attribute(m, arguments.extra, "num_workers", arguments.node)
    return m.unknown(arguments.node) if arguments.has_spread else Const(0)


def _inherited_count(m: Machine, count: Value, dataset: Value) -> Value:
    """A loader rebuilt round another's dataset, with a count that is lost, has the other's workers."""
    held = [alternative for alternative in m.possible_values(dataset) if isinstance(alternative, Object)]
    earlier = next((alternative.memo[_WORKERS] for alternative in held if _WORKERS in alternative.memo), None)
    if earlier is not None and m.running:
        return m.each(
            count, lambda n: earlier if isinstance(n, Symbol) and n.is_blank and not n.is_option else n
        )
    for alternative in held:
        alternative.memo.setdefault(_WORKERS, count)
    return count


class _Sampler(unasked.Forwarding):
    """Samplers stay in the main process, so what they hold is never pickled."""

    topic = Topic.SAMPLER

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        if target.type_name.endswith("BatchSampler"):
            target.attributes["sampler"] = inner = arguments.get(0, "sampler") or NONE
            target.memo[_LENGTH_SOURCE] = target.memo[sampling.BATCHES] = inner
        source = arguments.get(0, "data_source") or NONE
        if target.type_name.endswith(".SequentialSampler"):
            target.memo[_LENGTH_SOURCE] = target.memo[sampling.MEASURES_AT_ITER] = source
        elif target.type_name.endswith(".RandomSampler"):
            target.memo[sampling.MEASURES_AT_NEXT] = source
            if arguments.extra is None and is_none(arguments.get(2, "num_samples") or NONE):
                target.memo[_LENGTH_SOURCE] = source
                unasked.take_length(m, source, arguments.node)
        is_plain = target.type_name.endswith((".RandomSampler", ".SequentialSampler")) and target.cls is None
        if is_plain and len([*arguments.values()]) == 1:
            target.memo[WHOLE_IN_ORDER] = target.type_name.endswith("SequentialSampler")

    def length_sources(self, m: Machine, target: Object) -> list[Alternative]:
        return [(ALWAYS, target.memo.get(_LENGTH_SOURCE, NONE))]

    def is_instance(self, target: Object, class_name: str) -> bool | None:
        return class_name == "Sampler"


class DistributedSampler(_Sampler):
    is_tracked = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        unasked.take_length(m, arguments.get(0, "dataset") or NONE, arguments.node)
        shuffle = m.present(arguments.get(3, "shuffle") or MISSING, lambda: TRUE)
        if arguments.extra is None and target.cls is None:
            target.memo[SHUFFLES] = truth(m, shuffle)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name == "set_epoch":
            target.memo.pop(SHUFFLES, None)
        return None

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        if name == "set_epoch":
            target.memo.pop(SHUFFLES, None)
        return None

    def havoc(self, m: Machine, target: Object) -> None:
        target.memo.pop(SHUFFLES, None)

    def may_get(self, m: Machine, target: Object, name: str, arguments: Arguments) -> None:
        self.method(m, target, name, arguments)


def _worker_info(m: Machine, name: str, arguments: Arguments) -> Value | None:
    info = m.unknown(arguments.node, "worker")
    is_setting_up = m.script is not None or any(function.name == "__init__" for function in m.running)
    if m.process is None and is_setting_up:
        return NONE
    if isinstance(run := m.process, WorkerRun) and run.loader is not None:
        run.knows_its_worker = True
        assume_true(info)
        attributes.child(m, info, "id", arguments.node).answers["equals", None] = NEVER
        info.attributes["dataset"] = run.loader.target.attributes.get("dataset", info)
    return info


TORCH_LOADER = LoaderKind(is_torch=True, has_own_collate=False)
SAMPLER = _Sampler()


def register(knowledge: Knowledge) -> None:
    knowledge.function(_worker_info, "torch.*.get_worker_info", topic=Topic.WORKER_INFO)
    knowledge.kind(TORCH_LOADER, "torch.*.DataLoader")
    knowledge.kind(DistributedSampler(), "torch.*.DistributedSampler")
    knowledge.kind(
        SAMPLER,
        *each(
            "torch.*.",
            "Sampler RandomSampler SequentialSampler SubsetRandomSampler WeightedRandomSampler BatchSampler",
        ),
    )
    knowledge.about(Topic.COLLATE_TABLE, "torch.*.default_collate_fn_map")
