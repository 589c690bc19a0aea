"""The worker phase: what a loader sends to a worker, and what that worker then does."""

from __future__ import annotations

from collections import Counter

from dllint.analysis.samples import SAMPLES, note_sample
from dllint.domains import hints
from dllint.domains.arrays import Array
from dllint.domains.captures import failures_with_captures
from dllint.domains.data import batches, collation, datasets
from dllint.domains.data.datasets import MAY_HOLD_MOVED_DATA
from dllint.domains.facts import (
    DatasetUse,
    IgnoredBatch,
    Iteration,
    Loader,
    PickleResult,
    SentArgument,
    UnshardedStream,
    WorkerRun,
)
from dllint.domains.images.pipelines import PIPELINES
from dllint.domains.loaders import IS_SENDING, WORKER_PHASE
from dllint.domains.operations import indexing
from dllint.domains.pickling import Pickler
from dllint.domains.process_settings import program_uses
from dllint.flow import attributes, callables, calls, containers
from dllint.flow.construction import IS_ASSUMED
from dllint.flow.core.guards import ALWAYS, Guard
from dllint.flow.core.knowledge import Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    NONE,
    Arguments,
    Class,
    Elements,
    External,
    Function,
    Method,
    Object,
    Symbol,
    Value,
    constant,
    is_none,
)
from dllint.flow.modules import lookups
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Return

_SENT_ARGUMENTS: tuple[SentArgument, ...] = ("dataset", "collate_fn", "worker_init_fn")
_WORKED = Slot[dict[object, Loader]]()
_MAX_FETCHES_PER_CLASS = 2


def send(m: Machine, loader: Loader, started: Iteration | None, fetches: bool = True) -> None:
    """Runs the worker phase of a loader: pickles what it holds, and then fetches a batch if `fetches`."""
    if m.process is not None:
        return
    loader.was_sent = True
    held = {
        argument: m.present(loader.target.attributes.get(argument, MISSING), lambda: NONE)
        for argument in _SENT_ARGUMENTS
    }
    if "dataset" not in loader.arguments:
        held["dataset"] = m.unknown(loader.node)
    if loader.is_open and not loader.arguments.keys() >= {"collate_fn", "worker_init_fn"} and loader.hidden:
        loader.gaps.setdefault(loader.hidden, "**kwargs")
    loader.dataset_name = _name_of(m, held["dataset"], "unknown")
    loader.collate_name = _name_of(m, held["collate_fn"], "unknown" if loader.is_open else "default")
    with m.sandbox(m.guard, None):
        pickler = Pickler(m, loader.node)
        if m.guard.meets(loader.workers.some):
            m.replace(m.world.memo, IS_SENDING, True)
            for argument, value in held.items():
                pickler.send(argument, value)
        else:
            pickler.note_classes(held["dataset"])
        loader.gaps |= pickler.gaps
        loader.failures += pickler.failures
        failures = failures_with_captures(m, pickler)
        m.facts.append(PickleResult(loader, started, failures, tuple(pickler.classes)))
    if not fetches:
        return
    for guard, dataset, is_direct in datasets.members(m, held["dataset"]):
        if dataset.cls is not None and (described := datasets.describe_class(m, dataset.cls)):
            is_assumed = IS_ASSUMED in dataset.memo or lookups.is_a_candidate(m, dataset.cls)
            m.facts.append(DatasetUse(loader, described, guard, is_direct, is_assumed))
    if twin := _earlier_twin(m, loader, held):
        loader.layout = twin.layout
    elif m.budget.left > m.reserve:
        run = WorkerRun(loader, m.guard, m.budget.atoms, len(m.stack))
        with m.sandbox(m.guard, run):
            _work(m, run, loader, held)
        m.facts.append(run)
        m.is_observed |= bool(run.changes) and m.guard.meets(loader.workers.some)


def _earlier_twin(m: Machine, loader: Loader, held: dict[SentArgument, Value]) -> Loader | None:
    """A loader whose workers did all that this one's would: same classes and functions, and no images."""
    classes = tuple(member.cls or member.type_name for _, member, _ in datasets.members(m, held["dataset"]))
    functions = [getattr(held[argument], "function", held[argument]) for argument in _SENT_ARGUMENTS[1:]]
    key = (classes, loader.workers.description, *(constant(value, value) for value in functions))
    twin = m.world.memo.setdefault(_WORKED, {}).setdefault(key, loader)
    has_images = m.world.memo.get(PIPELINES) or any(sample.images for sample in m.world.memo.get(SAMPLES, ()))
    is_plain = all(isinstance(cls, Class) for cls in classes) and not has_images and not twin.was_iterated
    return twin if twin is not loader and is_plain and not loader.was_iterated else None


def _name_of(m: Machine, value: Value, absent: str) -> str:
    def named(alternative: Value) -> str:
        if isinstance(alternative, Method):
            alternative = alternative.function
        elif isinstance(alternative, Object) and alternative.cls is not None:
            alternative = alternative.cls
        if isinstance(alternative, Function | Class | External):
            return alternative.name.rpartition(".")[2].strip("<>")
        if is_none(alternative):
            return absent
        return getattr(alternative, "type_name", "").rpartition(".")[2] or "unknown"

    return " or ".join(dict.fromkeys(named(alternative) for alternative in m.possible_values(value)))


def _work(m: Machine, run: WorkerRun, loader: Loader, held: dict[SentArgument, Value]) -> None:
    node = loader.node
    for _, dataset, _ in datasets.members(m, held["dataset"]):
        attributes.initialise(dataset)
    skipped = m.skipped_calls
    for guard, initialiser in m.alternatives(held["worker_init_fn"]):
        if not is_none(getattr(initialiser, "default", None) or initialiser):
            with m.under(guard):
                calls.call(
                    m, initialiser, Arguments(node, [m.unknown(node, "worker_id")], result_is_used=False)
                )
            run.has_unread_start |= isinstance(initialiser, Symbol | External) or m.skipped_calls > skipped
    run.has_unread_start |= loader.is_open and "worker_init_fn" not in loader.arguments
    tried: Counter[object] = Counter()

    def batch_from(dataset: Value) -> Value:
        cls = getattr(dataset, "cls", None) or dataset
        tried[cls] += 1
        if tried[cls] > _MAX_FETCHES_PER_CLASS:
            return m.unknown(node)
        sample = _fetch(m, run, loader, dataset)
        note_sample(m, run, loader.target, sample)
        return m.each(held["collate_fn"], lambda collate: _collate(m, loader, collate, sample, dataset))

    batch = m.each(held["dataset"], batch_from)
    moved = any(_mentions_a_device(m, value) for value in (held["dataset"], held["collate_fn"]))
    loader.layout = batches.layout_of(m, batch, loader, is_on_cpu=not moved and not run.may_place)
    is_sure = not run.has_guessed_sample and _is_all_seen(m, loader, held["dataset"], batch)
    loader.sure_run, loader.batch_node = run if is_sure else None, batch.origin


def _is_all_seen(m: Machine, loader: Loader, dataset: Value, batch: Value) -> bool:
    """Whether no subclass, unread code or list of indices can have given the batch another structure."""
    is_assumed = any(IS_ASSUMED in member.memo for _, member, _ in datasets.members(m, dataset))
    is_lent = any(found.was_lent or found.cls for found in calls.reachable_nearby(m, [batch]))
    return not (
        is_assumed or is_lent or m.when(loader.arguments.get("batch_size", MISSING), is_none).possible
    )


def _fetch(m: Machine, run: WorkerRun, loader: Loader, dataset: Value) -> Value:
    skipped = m.skipped_calls
    sample = datasets.fetch(m, dataset, loader.node)
    if isinstance(dataset, Object) and isinstance(dataset.behaviour, datasets.Stream):
        _note_unsharded(m, run, loader, dataset, skipped)
    return sample


def _note_unsharded(m: Machine, run: WorkerRun, loader: Loader, stream: Object, skipped: int) -> None:
    """Records a stream that gives every worker the same items. `skipped` is the count before it was read."""
    if stream.cls is None:
        return
    method = callables.method_of(m, stream, "__iter__")
    may_differ = _may_differ_by_worker(m, run, stream.cls, method)
    is_unread = (m.skipped_calls > skipped and program_uses(m, Topic.WORKER_INFO)) or run.has_foreign_stream
    if is_unread or callables.unread_base(m, stream.cls) or may_differ:
        return
    if method and method.origin and method.defined_in and method.defined_in.origin:
        m.facts.append(UnshardedStream(loader, method.origin, method.defined_in.origin, m.guard))


def _may_differ_by_worker(m: Machine, run: WorkerRun, cls: Class, method: Function | None) -> bool:
    # Randomness before the loop of `__iter__` only reorders the items.
    own = method.node if method and method.node and method.node.is_generator else None
    is_random = any(
        own is None or (loop is not None and loop.definition is own.definition) for loop in run.random_loops
    )
    return run.knows_its_worker or is_random or run.has_unread_start or _asks_for_its_worker(m, cls)


def _asks_for_its_worker(m: Machine, cls: Class) -> bool:
    """Whether the class asks which worker it is in, even on a path that this run did not take."""
    classes = callables.own_classes(m, cls)
    methods = [member for base in classes if base.definition for member in base.definition.members]
    is_told = any(
        hints.is_worker_identity(word) for base in classes for word in callables.members_of(m, base)
    )
    return is_told or any(m.index.reaches(method, Topic.WORKER_INFO) for method in methods)


def _collate(m: Machine, loader: Loader, collate: Value, sample: Value, dataset: Value) -> Value:
    node = loader.node
    is_batched: Guard = ~m.when(loader.arguments.get("batch_size", MISSING), is_none)
    is_default = isinstance(collate, External) and collate.name.endswith(".default_collate")
    if is_default or is_none(collate):
        if not (is_default or loader.uses_default_collate):
            return m.unknown(node)
        if isinstance(m.process, WorkerRun) and _has_a_number(m, sample, dataset):
            m.process.uses_default_device = True
        if m.guard.meets(is_batched):
            with m.under(m.guard & is_batched):
                collation.check(m, loader, sample, dataset)
        return sample
    function = collate.function if isinstance(collate, Method) else collate
    if isinstance(collate, Object) and collate.cls is not None:
        function = callables.method_of(m, collate, "__call__") or collate
    if isinstance(function, Function) and _ignores_its_batch(m, function, function is not collate):
        m.facts.append(IgnoredBatch(loader, function.origin or node, m.guard))
    samples = containers.new_items(m, "list", Elements([(ALWAYS, sample)]), node)
    return calls.call(m, collate, Arguments(node, [m.either(is_batched, samples, sample)]))


def _has_a_number(m: Machine, sample: Value, dataset: Value) -> bool:
    """Whether the sample holds a number, of which the default collate makes a new tensor."""
    if (
        isinstance(dataset, Object)
        and isinstance(dataset.behaviour, datasets.Transforming)
        and not dataset.cls
    ):
        # A library's image dataset gives its label as a number.
        return dataset.behaviour.image is not None and "target_transform" not in dataset.attributes
    parts = containers.exact_items(m, m.narrow(sample)) or [sample]
    return any(isinstance(constant(part), int | float) or indexing.is_position(part) for part in parts)


def _ignores_its_batch(m: Machine, function: Function, is_bound: bool) -> bool:
    node = callables.function_node(m, function)
    if node is None or len(node.parameters) != 1 + is_bound or node.decorators:
        return False
    name = node.parameters[-1].name.id
    # A leading underscore says that it is meant; a body that only raises is a placeholder.
    does_work = any(isinstance(statement, Return) for statement in node.body)
    return does_work and name not in node.words and not name.startswith("_") and "locals" not in node.words


def _mentions_a_device(m: Machine, value: Value) -> bool:
    listed = [pipeline.attributes.get("transforms", NONE) for pipeline in m.world.memo.get(PIPELINES, ())]
    steps = (step for held in listed for _, step in getattr(held, "items", ()))
    if any("device" in getattr(step, "attributes", ()) for step in steps):
        return True
    for _, part, _ in datasets.members(m, value):
        owners: list[Function | Class] = (
            [part] if isinstance(part, Function) else [*callables.own_classes(m, part.cls)]
        )
        if any({"cuda", "device"} & callables.members_of(m, owner) for owner in owners):
            return True
        held = calls.reachable_nearby(m, list(part.attributes.values()))
        if part.memo.get(MAY_HOLD_MOVED_DATA) or any(
            isinstance(a, Array) and a.placement.gpu.possible for a in held
        ):
            return True
    return False


def register(knowledge: Knowledge) -> None:
    knowledge.parts[WORKER_PHASE] = send
