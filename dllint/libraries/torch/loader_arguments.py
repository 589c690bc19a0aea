"""The signature of `DataLoader`, and the combinations of arguments that it rejects."""

from __future__ import annotations

from collections.abc import Callable

from dllint.configs.tree import Written
from dllint.domains.data import datasets
from dllint.domains.facts import ArgumentError, Loader, UnknownKeyword
from dllint.domains.loaders.start_methods import METHODS
from dllint.domains.variants import VARIANT
from dllint.flow.core.conditions import above, equals, truth
from dllint.flow.core.guards import ALWAYS, NEVER, Guard, any_of
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    MISSING,
    Arguments,
    Class,
    Const,
    External,
    Items,
    Object,
    Symbol,
    Value,
    constant,
    is_none,
)
from dllint.syntax.tree import Call, Node

POSITIONAL = (
    *("dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers", "collate_fn"),
    *("pin_memory", "drop_last", "timeout", "worker_init_fn", "multiprocessing_context", "generator"),
)
KEYWORDS = (*POSITIONAL, "prefetch_factor", "persistent_workers", "pin_memory_device", "in_order")
_FROZEN = ("batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers")
# The argument at fault, when it is, the exception's name, the problem and the remedy.
_Conflict = tuple[str, Guard, str, str, str]


class _Arguments:
    """Asks when an argument is something. An unknown is only ever what its own default says."""

    def __init__(self, m: Machine, loader: Loader) -> None:
        self.m = m
        self.loader = loader

    def when(self, name: str, test: Callable[[Value], bool]) -> Guard:
        return self.m.when(self.loader.arguments.get(name, MISSING), test)

    def literal(self, name: str, test: Callable[[object], bool]) -> Guard:
        return self.when(name, lambda value: isinstance(value, Const) and test(value.value))

    def number(self, name: str, test: Callable[[float], bool]) -> Guard:
        return self.literal(name, lambda value: isinstance(value, int | float) and test(value))

    def is_true(self, name: str) -> Guard:
        alternatives = self.m.alternatives(self.loader.arguments.get(name, MISSING))
        return any_of(
            guard & truth(self.m, value)
            for guard, value in alternatives
            if not isinstance(value, Symbol) or (value.default is not None and bool(value.default.value))
        )

    def is_set(self, name: str) -> Guard:
        """When the argument is given, and is not None."""
        alternatives = self.m.alternatives(self.loader.arguments.get(name, MISSING))
        return any_of(
            guard & ~equals(self.m, value, None)
            for guard, value in alternatives
            if value is not MISSING
            and (not isinstance(value, Symbol) or value.type_name or (value.default and value.default.value))
        )


def check_keywords(m: Machine, loader: Loader, arguments: Arguments) -> None:
    for name, value in arguments.keywords.items():
        if name not in KEYWORDS:
            written = arguments.node.arguments if isinstance(arguments.node, Call) else []
            node = next((a.keyword for a in written if a.keyword and a.keyword.id == name), None)
            guard = m.when(value, lambda alternative: alternative is not MISSING)
            m.facts.append(UnknownKeyword(loader, name, node or value.origin or loader.node, guard, KEYWORDS))


def check_combinations(m: Machine, loader: Loader, arguments: Arguments, count: Value) -> None:
    reported = NEVER
    for name, guard, error, problem, remedy in _Conflicts(m, loader, count).find(arguments):
        if (fresh := guard & m.guard & ~reported).possible and _can_be_told(guard.given(m.guard)):
            at, given = loader.argument_nodes.get(name, loader.node), loader.arguments.get(name)
            is_certain = not (m.guard & ~fresh).by_default
            if (
                is_none(given)
                and isinstance(getattr(given, "origin", None), Written)
                and VARIANT in m.world.memo
            ):
                # A config that the user must choose may have blanks for the user to fill.
                continue
            if isinstance(given, Symbol) and given.is_configured:
                if not (is_certain and fresh.by_default):
                    # Whoever overrides one key can override this one too.
                    continue
                at = given.origin or at
            m.facts.append(ArgumentError(loader, at, fresh, error, problem, remedy, is_certain))
            reported |= fresh


def _can_be_told(conflict: Guard) -> bool:
    """Two answers from unread code, such as two calls of `world_size()`, may always go together."""
    unknowns = {atom.subject or atom for atom in conflict.atoms() if atom.is_about_data}
    return conflict.is_exact and len(unknowns) < 2


def check_assignment(m: Machine, loader: Loader, name: str, node: Node) -> None:
    if name in _FROZEN and not loader.target.cls:
        problem = f"`{name}` cannot be set once the loader is built"
        m.facts.append(ArgumentError(loader, node, m.guard, "ValueError", problem, "build a new loader"))


def _no_workers(m: Machine, count: Value) -> Guard:
    """Where the count is 0, or is an option that the user can set to 0."""
    return any_of(
        guard & equals(m, alternative, 0)
        for guard, alternative in m.alternatives(count)
        if isinstance(alternative, Const) or (isinstance(alternative, Symbol) and alternative.is_option)
    )


class _Conflicts:
    """Lists what torch rejects in a loader's arguments. Where several hold at once, the first is reported."""

    def __init__(self, m: Machine, loader: Loader, count: Value) -> None:
        self._m, self._count = m, count
        self._given = given = _Arguments(m, loader)
        self._found: list[_Conflict] = []
        is_count_hidden = loader.is_open and "num_workers" not in loader.arguments
        self._no_workers = NEVER if is_count_hidden else _no_workers(m, count)
        self._shuffles = given.is_true("shuffle")
        self._sampler = given.is_set("sampler")
        self._batcher = given.is_set("batch_sampler")
        self._streams = datasets.when_a_stream(m, loader.arguments.get("dataset", MISSING))
        self._unbatched = given.literal("batch_size", lambda value: value is None)
        self._sized = given.literal("batch_size", lambda value: value != 1)
        self._sized |= given.when("batch_size", _defaults_to_several)
        self._batches = ~self._unbatched & ~self._batcher

    def find(self, arguments: Arguments) -> list[_Conflict]:
        self._check_signature(arguments)
        self._check_worker_options()
        self._check_sampling()
        self._check_batching()
        self._check_first_iteration()
        return self._found

    def _add(self, name: str, guard: Guard, problem: str, remedy: str, error: str = "ValueError") -> None:
        self._found.append((name, guard, error, problem, remedy))

    def _needs_workers(self, name: str, guard: Guard, spelling: str, remedy: str) -> None:
        problem = f"`{spelling}` needs workers, and `num_workers` is 0"
        self._add(name, guard & self._no_workers, problem, remedy)

    def _wrong_type(self, name: str, guard: Guard, wanted: str, error: str = "TypeError") -> None:
        self._add(name, guard, f"`{name}` must be {wanted}", f"pass {wanted}", error)

    def _excluded_by_batcher(self, name: str, guard: Guard) -> None:
        problem = f"`batch_sampler` cannot be combined with `{name}`"
        self._add(name, guard & self._batcher, problem, f"remove `{name}`")

    def _check_signature(self, arguments: Arguments) -> None:
        if len(arguments.positional) > len(POSITIONAL):
            problem = "there are too many positional arguments"
            self._add("", ALWAYS, problem, "pass them by keyword", "TypeError")
        for name in POSITIONAL[: len(arguments.positional)]:
            twice = self._m.when(arguments.keywords.get(name, MISSING), lambda value: value is not MISSING)
            problem = f"`{name}` is given both by position and by keyword"
            self._add(name, twice, problem, "give it once", "TypeError")

    def _check_worker_options(self) -> None:
        given = self._given
        for name, wanted in (("num_workers", "an integer"), ("timeout", "a number")):
            is_no_number = given.literal(name, lambda value: not isinstance(value, int | float))
            self._wrong_type(name, is_no_number, wanted)
        for name in ("num_workers", "timeout", "prefetch_factor"):
            is_negative = given.number(name, lambda value: value < 0)
            self._add(name, is_negative, f"`{name}` is negative", "pass 0 or more")
        pass_none = "pass None when `num_workers` is 0"
        self._needs_workers("prefetch_factor", given.is_set("prefetch_factor"), "prefetch_factor", pass_none)
        persists, remedy = given.is_true("persistent_workers"), "pass `persistent_workers=num_workers > 0`"
        self._needs_workers("persistent_workers", persists, "persistent_workers=True", remedy)
        context = "multiprocessing_context"
        self._needs_workers(context, given.is_set(context), context, pass_none)
        unknown_method = given.literal(context, lambda value: isinstance(value, str) and value not in METHODS)
        self._wrong_type(context, unknown_method, "'fork', 'spawn' or 'forkserver'", "ValueError")
        is_module = given.when(
            context, lambda value: isinstance(value, External) and value.name.endswith("multiprocessing")
        )
        is_number = given.number(context, lambda value: True)
        self._wrong_type(context, is_module | is_number, "a start method or a context")

    def _check_sampling(self) -> None:
        given, shuffles, sampler, batcher = self._given, self._shuffles, self._sampler, self._batcher
        for name, guard in (("shuffle", shuffles), ("sampler", sampler), ("batch_sampler", batcher)):
            problem = f"an `IterableDataset` decides its own order, so it takes no `{name}`"
            remedy = f"remove `{name}`, and shuffle inside the dataset"
            self._add(name, guard & self._streams, problem, remedy)
        problem = "`shuffle=True` cannot be combined with a `sampler`"
        remedy = "pass `shuffle=sampler is None`, and let the sampler shuffle"
        self._add("shuffle", shuffles & sampler, problem, remedy)
        drops = given.is_true("drop_last")
        excluded = {"batch_size": self._sized, "shuffle": shuffles, "sampler": sampler, "drop_last": drops}
        for name, guard in excluded.items():
            if not _are_unrelated_unknowns(self._m, guard, batcher):
                self._excluded_by_batcher(name, guard)

    def _check_batching(self) -> None:
        given = self._given
        problem = "`batch_size=None` turns batching off, so it cannot be combined with `drop_last`"
        self._add("drop_last", self._unbatched & given.is_true("drop_last"), problem, "remove `drop_last`")
        bad_size = given.literal(
            "batch_size", lambda value: value is not None and (type(value) is not int or value <= 0)
        )
        from_numpy = given.when(
            "batch_size", lambda value: getattr(value, "type_name", "").startswith("numpy.int")
        )
        self._wrong_type("batch_size", from_numpy & ~self._batcher, "a plain `int`", "ValueError")
        self._excluded_by_batcher("batch_size", from_numpy)
        is_empty = given.when(
            "dataset", lambda value: isinstance(value, Items) and value.is_exact and not value.items
        )
        problem = "an empty dataset cannot be shuffled"
        self._add("dataset", is_empty & self._shuffles, problem, "fill the dataset first")
        self._wrong_type("batch_size", bad_size & self._batches, "a positive integer", "ValueError")
        bad_flag = given.literal("drop_last", lambda value: not isinstance(value, bool))
        is_rejected = bad_flag & self._batches & ~given.is_set("batch_sampler")
        self._wrong_type("drop_last", is_rejected, "True or False", "ValueError")

    def _check_first_iteration(self) -> None:
        """The constructor accepts these arguments, and they raise when the loader is iterated."""
        given = self._given
        waits = given.number("timeout", lambda value: value > 0) & self._no_workers
        problem = "`timeout` needs workers, and `num_workers` is 0"
        self._add("timeout", waits, problem, "pass 0 when `num_workers` is 0", "AssertionError")
        no_prefetch = given.number("prefetch_factor", lambda value: value == 0)
        no_prefetch &= above(self._m, self._count, 0)
        self._wrong_type("prefetch_factor", no_prefetch, "1 or more", "AssertionError")
        is_float = given.literal("num_workers", lambda value: isinstance(value, float) and value > 0)
        self._wrong_type("num_workers", is_float, "an integer")
        for name in ("sampler", "batch_sampler"):
            self._wrong_type(name, given.when(name, _is_sampler_class), "an instance, not the class itself")
        is_flat = given.when("batch_sampler", _is_flat)
        self._wrong_type("batch_sampler", is_flat, "an iterable of lists of indices")
        for name, wanted in (("collate_fn", "callable"), ("generator", "a `torch.Generator`")):
            self._wrong_type(name, given.literal(name, lambda value: value is not None), wanted)


def _defaults_to_several(size: Value) -> bool:
    return isinstance(size, Symbol) and size.parent is None and constant(size.default) not in (1, None)


def _is_sampler_class(value: Value) -> bool:
    return isinstance(value, Class) or (isinstance(value, External) and value.name.endswith("Sampler"))


def _are_unrelated_unknowns(m: Machine, first: Guard, second: Guard) -> bool:
    """Whether each guard rests on a condition that the other lacks, so that they may never meet."""
    one, other = (set(guard.given(m.guard).atoms()) for guard in (first, second))
    return bool(one - other) and bool(other - one)


def _is_flat(batcher: Value) -> bool:
    if isinstance(batcher, Items):
        return bool(batcher.items) and all(isinstance(item, Const) for _, item in batcher.items)
    name = batcher.type_name if isinstance(batcher, Object) and batcher.cls is None else ""
    return name.startswith("torch.") and name.endswith("Sampler") and not name.endswith("BatchSampler")
