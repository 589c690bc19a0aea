"""What the default collate accepts."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Literal

from dllint.domains.arrays import VARIES, Array, shapes
from dllint.domains.facts import BadSample, Loader, WorkerRun
from dllint.domains.operations import indexing
from dllint.domains.process_settings import program_uses
from dllint.flow import callables, containers, iteration
from dllint.flow.core.evidence import APPROXIMATE, Evidence, of_conditions
from dllint.flow.core.guards import RAISES, Atom, Guard, any_of
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    Alternative,
    Const,
    Items,
    Object,
    Symbol,
    Table,
    Value,
    constant,
    is_none,
)
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Call, Constant, FunctionDef, Name, Node, Return, walk

_Kind = Literal["type", "ragged"]
# A problem's kind and description, where the value is made, when, and what it differs from.
_Problem = tuple[_Kind, str, Node | None, Guard, Node | None]

# What to call a library's object that the default collate does not take.
UNCOLLATABLE = Slot[str]()

_MAX_DEPTH = 3
_UNEVEN = "have a length that changes from one to the next"
_CONTAINER_METHODS = ("__getitem__", "__iter__", "keys")


def check(m: Machine, loader: Loader, sample: Value, dataset: Value) -> None:
    # Nothing imports a notebook, so a loader that it leaves unread only holds a dataset.
    if m.root.module.document.is_notebook and not (loader.was_iterated or loader.escaped):
        return
    cls = dataset.cls if isinstance(dataset, Object) else None
    size = loader.arguments.get("batch_size", Const(1))
    is_single = "batch_sampler" not in loader.arguments and m.guard.implies(
        m.when(
            size,
            lambda value: (
                value is MISSING or constant(value.default if isinstance(value, Symbol) else value) == 1
            ),
        )
    )
    for problem, description, node, guard, other in _problems(m, m.alternatives(sample), 0, is_single):
        if node is not None:
            m.facts.append(
                BadSample(
                    loader,
                    problem,
                    description,
                    node,
                    guard,
                    cls.origin if cls else None,
                    other,
                    _return_of(m, dataset),
                    _evidence_of(m, guard),
                )
            )
            return


def _evidence_of(m: Machine, guard: Guard) -> Evidence:
    """Some sample meets a test of the sample. A lost test, or one from before the fetch, may never be met."""
    fetched_at = m.process.earlier_atoms if isinstance(m.process, WorkerRun) else 0
    tests = [atom for atom in guard.given(m.guard).atoms() if atom.is_about_data]
    is_in_doubt = any(atom.subject is None or atom.order <= fetched_at for atom in tests)
    return APPROXIMATE if is_in_doubt else of_conditions(guard.given(m.guard))


def _return_of(m: Machine, dataset: Value) -> Node | None:
    """The statement that gives every sample, if the dataset has only one."""
    method = callables.method_of(m, dataset, "__getitem__") if isinstance(dataset, Object) else None
    returns = [node for node in walk([method and method.node]) if isinstance(node, Return)]
    return returns[0] if len(returns) == 1 else None


def _is_drawn(atom: Atom) -> bool:
    return getattr(atom.subject, "varies", False)


def _for_some_sample(guard: Guard) -> Guard:
    """The guard without the questions whose answers are seen to differ between samples of one run."""
    return guard.forgetting(_is_drawn)


def _happens(m: Machine, guard: Guard) -> bool:
    """Whether a guard holds for some sample, whatever the options are."""
    return m.guard.implies(_for_some_sample(guard))


def _happens_or_is_caught(m: Machine, guard: Guard) -> bool:
    """A handler in the dataset is there for the samples that raise."""
    assert isinstance(m.process, WorkerRun)
    earlier = m.process.earlier_atoms
    return _happens(m, guard.forgetting(lambda atom: atom.subject is RAISES and atom.order > earlier))


def _is_there_sometimes(m: Machine, container: Object, present: Guard) -> bool:
    """Whether an entry is in some samples only. Where the container is not made, no entry is missing."""
    made = m.guard & container.born
    return not made.implies(present) and _happens(m, made & present) and _happens(m, made & ~present)


def _problems(m: Machine, alternatives: list[Alternative], depth: int, is_single: bool) -> Iterator[_Problem]:
    """What is wrong with a sample, or with one part of it, and then with its own parts."""
    yield from _wrong_types(m, alternatives, depth)
    if not is_single:
        yield from _uneven_lengths(m, alternatives)
        yield from _differences(m, alternatives)
    if depth == _MAX_DEPTH:
        return
    columns: dict[object, list[Alternative]] = {}
    for guard, value in alternatives:
        with m.under(guard):
            for key, part in _parts(m, value):
                columns.setdefault(key, []).extend(m.alternatives(part))
    for column in columns.values():
        present = [(guard, value) for guard, value in column if value is not MISSING]
        yield from _problems(m, present, depth + 1, is_single)


def _wrong_types(m: Machine, alternatives: list[Alternative], depth: int) -> Iterator[_Problem]:
    bad = [(guard, value, what) for guard, value in alternatives if (what := _rejected(m, value))]
    # Some index or some draw leads to one of them. A None may stand for an index that is out of range.
    drawn = _for_some_sample(any_of(guard for guard, value, _ in bad if not is_none(value)))
    is_sure = m.guard.implies(drawn | any_of(guard for guard, _, _ in bad))
    verb = "is" if depth == 0 else "holds"
    for guard, value, what in bad:
        if _is_placeholder(value):
            continue
        if is_sure or _is_a_deliberate_none(m, guard, value, depth):
            yield "type", f"{verb} {what}", value.origin, guard, None


def _is_a_deliberate_none(m: Machine, guard: Guard, value: Value, depth: int) -> bool:
    is_written = is_none(value) and isinstance(value.origin, Constant | Return | Call)
    return is_written and (depth == 0 or _happens_or_is_caught(m, guard))


def _is_placeholder(sample: Value) -> bool:
    """Whether this is the None that comes out of a method whose body is only `pass`."""
    origin = sample.origin
    parsed = origin.definition.parsed if isinstance(origin, Name) else None
    return isinstance(parsed, list) and isinstance(parsed[0], FunctionDef) and not parsed[0].body


def _parts(m: Machine, value: Value) -> list[tuple[object, Value]]:
    if isinstance(value, Table):
        return list(value.entries.items())
    return list(enumerate(containers.exact_items(m, value) or ()))


def _rejected(m: Machine, value: Value) -> str | None:
    """What a message calls the value, if the default collate does not take it."""
    if is_none(value):
        return "None"
    if not isinstance(value, Object):
        return None
    if isinstance(value, Array):
        return _rejected_array(value)
    if UNCOLLATABLE in value.memo:
        return value.memo[UNCOLLATABLE]
    if isinstance(value, Items):
        return "a set" if value.kind == "set" else None
    if isinstance(value, iteration.Iterator):
        if value.type_name == "generator":
            return "a generator"
        if value.type_name.startswith("dict_"):
            return "a view of a dict"
    if isinstance(value, Symbol):
        return "a `Path`" if value.type_name.startswith("pathlib") else None
    return _rejected_instance(m, value)


def _rejected_array(array: Array) -> str | None:
    if array.traits.dtype == "text" and not array.traits.may_be_scalar:
        return "a NumPy array of strings"
    return "a PIL image" if array.traits.kind == "pil" else None


def _rejected_instance(m: Machine, value: Object) -> str | None:
    if value.cls is None or len(callables.lineage(m, value.cls)) != 1:
        return None
    is_container = any(callables.method_of(m, value, name) for name in _CONTAINER_METHODS)
    is_registered = program_uses(m, Topic.COLLATE_TABLE)
    return None if is_container or is_registered else f"an instance of `{value.cls.name}`"


def _is_uneven(array: Array) -> bool:
    """An array that is kept in an attribute was drawn once, and every sample gets that one."""
    return VARIES in (array.traits.shape or ()) and array.owner is None


def _uneven_lengths(m: Machine, alternatives: list[Alternative]) -> Iterator[_Problem]:
    """Arrays, sequences and dicts whose size changes from one sample to the next."""
    # Beside an array that has been evened out, another may be left alone only at the right length.
    if alternatives and all(isinstance(value, Array) and _is_uneven(value) for _, value in alternatives):
        yield "ragged", _UNEVEN, alternatives[0][1].origin, any_of(guard for guard, _ in alternatives), None
    for guard, value in alternatives:
        if isinstance(value, Items) and value.is_exact and value.kind != "set":
            with m.under(guard):
                if when := _occasional_item(m, value):
                    yield "ragged", _UNEVEN, value.origin, guard & when, None
        if isinstance(value, Table):
            with m.under(guard):
                yield from _occasional_keys(m, value)


def _occasional_item(m: Machine, sequence: Items) -> Guard | None:
    """The guard of the first item that only some samples have."""
    for present, _ in sequence.items:
        if present.is_exact and _is_there_sometimes(m, sequence, present):
            return present
    return None


def _occasional_keys(m: Machine, table: Table) -> Iterator[_Problem]:
    for present, key, entry in containers.entries_of(m, table):
        if _is_there_sometimes(m, table, present):
            stored = table.stores.get(key)
            node = stored[0][1] if stored else entry.origin
            yield "ragged", f"have the key {key!r} only sometimes", node, present, None


def _differences(m: Machine, alternatives: list[Alternative]) -> Iterator[_Problem]:
    """Pairs of alternatives that can be in one batch, and cannot be stacked."""
    for (first_guard, first), (second_guard, second) in combinations(alternatives, 2):
        both = _for_some_sample(first_guard) & _for_some_sample(second_guard) & m.guard
        if not both.possible or not (first_guard | second_guard).given(m.guard).is_exact:
            continue
        # A test of unknown data, such as of its type, may have one answer for all samples.
        if both.given(m.guard).rests_on_data:
            continue
        if difference := _difference(first, second):
            kind, description = difference
            yield kind, description, second.origin, both, first.origin


def _difference(first: Value, second: Value) -> tuple[_Kind, str] | None:
    if isinstance(first, Array) and isinstance(second, Array):
        return _difference_in_shape(first, second)
    if isinstance(first, Table) and isinstance(second, Table) and first.is_exact and second.is_exact:
        odd = sorted(map(repr, first.entries.keys() ^ second.entries.keys()))
        return ("ragged", f"have the key {odd[0]} only sometimes") if odd else None
    if isinstance(first, Items) and isinstance(second, Items) and first.is_exact and second.is_exact:
        one, other = len(first.items), len(second.items)
        return ("ragged", f"have {one} and {other} items") if one != other else None
    return _difference_in_kind(first, second)


def _difference_in_shape(first: Array, second: Array) -> tuple[_Kind, str] | None:
    one, other = shapes.of(first).whole, shapes.of(second).whole
    if one is None and other is None:
        one, other = _height_and_width(first), _height_and_width(second)
    if one is None or other is None:
        return None
    pairs = zip(one, other, strict=False)
    if len(one) != len(other) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        return "ragged", f"have the shapes {_shown(one)} and {_shown(other)}"
    return None


def _height_and_width(image: Array) -> tuple[int, ...] | None:
    size = image.traits.image_format.size if image.traits.image_format else None
    return size if size and len(size) == 2 else None


def _difference_in_kind(first: Value, second: Value) -> tuple[_Kind, str] | None:
    kinds = {_kind(first), _kind(second)} - {None}
    if len(kinds) != 2:
        return None
    # A number goes with an array of a single element.
    if "a number" in kinds and any(
        isinstance(one, Array) and not one.traits.shape for one in (first, second)
    ):
        return None
    return "type", "is sometimes {} and sometimes {}".format(*sorted(map(str, kinds)))


def _kind(value: Value) -> str | None:
    if isinstance(value, Array):
        if value.traits.kind == "numpy" and value.traits.shape:
            return "a NumPy array"
        return "a tensor" if value.traits.kind == "tensor" and value.traits.is_plain else None
    if isinstance(value, Items | Table):
        return "a dict" if isinstance(value, Table) else "a sequence"
    known = constant(value)
    is_number = isinstance(known, int | float) or indexing.is_position(value)
    if isinstance(known, str | bytes):
        return "a string"
    return "a number" if is_number else None


def _shown(shape: tuple[int | None, ...]) -> str:
    return "[" + ", ".join(str(length) if shapes.is_fixed(length) else "?" for length in shape) + "]"
