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
        """Given, and not None."""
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
    for name, guard, error, problem, remedy in _conflicts(m, loader, arguments, count):
        if (fresh := guard & m.guard & ~reported).possible and guard.given(m.guard).is_exact:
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


def _conflicts(
    m: Machine, loader: Loader, arguments: Arguments, count: Value
) -> list[tuple[str, Guard, str, str, str]]:
    given = _Arguments(m, loader)
    single = NEVER if loader.is_open and "num_workers" not in loader.arguments else _no_workers(m, count)
    shuffles, sampler, batcher = (
        given.is_true("shuffle"),
        given.is_set("sampler"),
        given.is_set("batch_sampler"),
    )
    streams = datasets.when_a_stream(m, loader.arguments.get("dataset", MISSING))
    unbatched = given.literal("batch_size", lambda value: value is None)
    sized = given.literal("batch_size", lambda value: value != 1) | given.when(
        "batch_size",
        lambda value: (
            isinstance(value, Symbol) and value.parent is None and constant(value.default) not in (1, None)
        ),
    )
    batches = ~unbatched & ~batcher
    found = []

    def add(name: str, guard: Guard, problem: str, remedy: str, error: str = "ValueError") -> None:
        found.append((name, guard, error, problem, remedy))

    def needs_workers(name: str, guard: Guard, spelling: str, remedy: str) -> None:
        add(name, guard & single, f"`{spelling}` needs workers, and `num_workers` is 0", remedy)

    def wrong_type(name: str, guard: Guard, wanted: str, error: str = "TypeError") -> None:
        add(name, guard, f"`{name}` must be {wanted}", f"pass {wanted}", error)

    if len(arguments.positional) > len(POSITIONAL):
        add("", ALWAYS, "there are too many positional arguments", "pass them by keyword", "TypeError")
    for name in POSITIONAL[: len(arguments.positional)]:
        twice = m.when(arguments.keywords.get(name, MISSING), lambda value: value is not MISSING)
        add(name, twice, f"`{name}` is given both by position and by keyword", "give it once", "TypeError")
    wrong_type(
        "num_workers",
        given.literal("num_workers", lambda value: not isinstance(value, int | float)),
        "an integer",
    )
    wrong_type(
        "timeout", given.literal("timeout", lambda value: not isinstance(value, int | float)), "a number"
    )
    for name in ("num_workers", "timeout", "prefetch_factor"):
        add(name, given.number(name, lambda value: value < 0), f"`{name}` is negative", "pass 0 or more")
    needs_workers(
        "prefetch_factor",
        given.is_set("prefetch_factor"),
        "prefetch_factor",
        "pass None when `num_workers` is 0",
    )
    needs_workers(
        "persistent_workers",
        given.is_true("persistent_workers"),
        "persistent_workers=True",
        "pass `persistent_workers=num_workers > 0`",
    )
    context = "multiprocessing_context"
    needs_workers(context, given.is_set(context), context, "pass None when `num_workers` is 0")
    unknown_method = given.literal(context, lambda value: isinstance(value, str) and value not in METHODS)
    wrong_type(context, unknown_method, "'fork', 'spawn' or 'forkserver'", "ValueError")
    is_module = given.when(
        context, lambda value: isinstance(value, External) and value.name.endswith("multiprocessing")
    )
    wrong_type(context, is_module | given.number(context, lambda value: True), "a start method or a context")
    for name, guard in (("shuffle", shuffles), ("sampler", sampler), ("batch_sampler", batcher)):
        problem = f"an `IterableDataset` decides its own order, so it takes no `{name}`"
        add(name, guard & streams, problem, f"remove `{name}`, and shuffle inside the dataset")
    add(
        "shuffle",
        shuffles & sampler,
        "`shuffle=True` cannot be combined with a `sampler`",
        "pass `shuffle=sampler is None`, and let the sampler shuffle",
    )
    excluded = {
        "batch_size": sized,
        "shuffle": shuffles,
        "sampler": sampler,
        "drop_last": given.is_true("drop_last"),
    }
    for name, guard in excluded.items():
        if not _are_unrelated_unknowns(m, guard, batcher):
            add(
                name, guard & batcher, f"`batch_sampler` cannot be combined with `{name}`", f"remove `{name}`"
            )
    add(
        "drop_last",
        unbatched & given.is_true("drop_last"),
        "`batch_size=None` turns batching off, so it cannot be combined with `drop_last`",
        "remove `drop_last`",
    )
    bad_size = given.literal(
        "batch_size", lambda value: value is not None and (type(value) is not int or value <= 0)
    )
    from_numpy = given.when(
        "batch_size", lambda value: getattr(value, "type_name", "").startswith("numpy.int")
    )
    wrong_type("batch_size", from_numpy & ~batcher, "a plain `int`", "ValueError")
    add(
        "batch_size",
        from_numpy & batcher,
        "`batch_sampler` cannot be combined with `batch_size`",
        "remove `batch_size`",
    )
    is_empty = given.when(
        "dataset", lambda value: isinstance(value, Items) and value.is_exact and not value.items
    )
    add("dataset", is_empty & shuffles, "an empty dataset cannot be shuffled", "fill the dataset first")
    wrong_type("batch_size", bad_size & batches, "a positive integer", "ValueError")
    bad_flag = given.literal("drop_last", lambda value: not isinstance(value, bool))
    wrong_type(
        "drop_last", bad_flag & batches & ~given.is_set("batch_sampler"), "True or False", "ValueError"
    )
    add(
        "timeout",
        given.number("timeout", lambda value: value > 0) & single,
        "`timeout` needs workers, and `num_workers` is 0",
        "pass 0 when `num_workers` is 0",
        "AssertionError",
    )
    no_prefetch = given.number("prefetch_factor", lambda value: value == 0) & above(m, count, 0)
    wrong_type("prefetch_factor", no_prefetch, "1 or more", "AssertionError")
    wrong_type(
        "num_workers", given.literal("num_workers", lambda v: isinstance(v, float) and v > 0), "an integer"
    )
    for name in ("sampler", "batch_sampler"):
        is_class = given.when(
            name, lambda v: isinstance(v, Class) or (isinstance(v, External) and v.name.endswith("Sampler"))
        )
        wrong_type(name, is_class, "an instance, not the class itself")
    wrong_type("batch_sampler", given.when("batch_sampler", _is_flat), "an iterable of lists of indices")
    wrong_type("collate_fn", given.literal("collate_fn", lambda value: value is not None), "callable")
    wrong_type(
        "generator", given.literal("generator", lambda value: value is not None), "a `torch.Generator`"
    )
    return found


def _are_unrelated_unknowns(m: Machine, first: Guard, second: Guard) -> bool:
    """Each rests on a condition that the other does not, so nothing shows that they ever hold together."""
    one, other = (set(guard.given(m.guard).atoms()) for guard in (first, second))
    return bool(one - other) and bool(other - one)


def _is_flat(batcher: Value) -> bool:
    if isinstance(batcher, Items):
        return bool(batcher.items) and all(isinstance(item, Const) for _, item in batcher.items)
    name = batcher.type_name if isinstance(batcher, Object) and batcher.cls is None else ""
    return name.startswith("torch.") and name.endswith("Sampler") and not name.endswith("BatchSampler")
