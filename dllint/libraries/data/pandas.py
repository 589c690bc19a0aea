"""pandas' frames and series, and the types of the arrays that come out of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TypeGuard

from dllint.domains.arrays import Array, Traits, dtypes, literals, new_array
from dllint.domains.arrays.rows import Rows, lose
from dllint.domains.data.collation import UNCOLLATABLE
from dllint.domains.operations import indexing
from dllint.domains.operations.arithmetic import COMPARISONS
from dllint.flow import containers
from dllint.flow.core.knowledge import Behaviour, Handler, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import Arguments, Items, Object, Symbol, Table, Value, constant, is_none
from dllint.libraries.torch.tensors import type_given
from dllint.syntax.tree import AugmentedAssign, Node


@dataclass(frozen=True)
class _Contents:
    # 1 for a series and 2 for a frame.
    rank: int | None
    # The type that every column has.
    dtype: str | None = None
    # Otherwise the type of each column, where they are all known by name.
    columns: tuple[tuple[object, str | None], ...] = ()

    @property
    def joined(self) -> str | None:
        """The type of `.values`. Booleans beside numbers make it an array of objects."""
        types = [dtype for _, dtype in self.columns]
        if self.dtype or len(set(types)) == 1:
            return self.dtype or types[0]
        return None if "bool" in types else dtypes.common("numpy", types)


_CONTENTS = Slot[_Contents]()
ROWS = Slot[Rows | None]()
_NAMES = {1: "Series", 2: "DataFrame", None: "Series or DataFrame"}
# These choose rows, and keep the columns as they are.
KEEPING = each("", "copy head tail sample sort_values sort_index drop_duplicates")
# These keep only a type that all columns share.
THINNING = each("", "drop dropna")
METHODS = (*KEEPING, *THINNING, *each("", "reset_index fillna astype to_numpy"))
READERS = each("pandas.", "read_csv read_table")
_QUESTIONS = each("", "iterrows itertuples tolist to_list to_dict to_csv info describe mean std min max sum")


def is_table(value: Value) -> TypeGuard[Object]:
    return isinstance(value, Object) and _CONTENTS in value.memo


def _new(m: Machine, node: Node, contents: _Contents, cut_from: Object | None = None) -> Object:
    made = m.new(Object(), _TABLE, node)
    made.memo[ROWS] = cut_from.memo[ROWS] if cut_from else None
    made.memo[_CONTENTS], made.memo[UNCOLLATABLE] = contents, f"a pandas {_NAMES[contents.rank]}"
    return made


def some_rows(m: Machine, table: Object, node: Node) -> Object:
    return _new(m, node, table.memo[_CONTENTS], table)


def values_of(m: Machine, table: Object, node: Node) -> Array:
    contents = table.memo[_CONTENTS]
    shape = None if contents.rank is None else (None,) * contents.rank
    return new_array(m, node, Traits("numpy", contents.joined, shape, rows=table.memo[ROWS]))


def _selected(m: Machine, contents: _Contents, key: Value) -> _Contents:
    """The columns that a name or a list of names picks."""
    types = dict(contents.columns)
    if isinstance(name := constant(key), str):
        return _Contents(1, contents.dtype or types.get(name))
    if indexing.is_slice(key):
        return _Contents(2, contents.dtype)
    names = [constant(item) for item in containers.exact_items(m, key) or ()]
    columns = tuple((name, types.get(name)) for name in names)
    return _Contents(2 if isinstance(key, Items) and key.kind == "list" else None, contents.dtype, columns)


class _Table(Behaviour):
    compares_by_element = True

    def is_instance(self, target: Object, class_name: str) -> bool | None:
        rank = target.memo[_CONTENTS].rank
        if class_name in ("Series", "DataFrame"):
            return None if rank is None else class_name == _NAMES[rank]
        return False if class_name in ("str", "list", "tuple", "dict", "ndarray", "Tensor") else None

    def havoc(self, m: Machine, target: Object) -> None:
        target.memo[_CONTENTS] = _Contents(target.memo[_CONTENTS].rank)
        lose(target.memo[ROWS])

    def stored(self, m: Machine, target: Object, name: str, value: Value, node: Node) -> Value:
        if name != "index":
            target.memo[_CONTENTS] = replace(target.memo[_CONTENTS], columns=())
        if name not in ("index", "columns"):
            self.havoc(m, target)
        return value

    def set_item(self, m: Machine, target: Object, key: Value, value: Value, node: Node) -> None:
        self.havoc(m, target)

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        if name == "values":
            return values_of(m, target, node)
        if name in ("iloc", "loc", "at", "iat"):
            return m.new(Object(), _Indexer(target, name), node)
        return None

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        contents = target.memo[_CONTENTS]
        if indexing.is_slice(key) or (is_table(key) and key.memo[_CONTENTS] == _Contents(1, "bool")):
            return some_rows(m, target, node)
        return _new(m, node, _selected(m, contents, key), target) if contents.rank == 2 else None

    def operate(self, m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value | None:
        tables = [side.memo[_CONTENTS] for side in (left, right) if is_table(side)]
        if isinstance(node, AugmentedAssign) and is_table(left):
            lose(left.memo[ROWS])
        if operator == "@" or any(isinstance(side, Array) for side in (left, right)):
            return m.unknown(node)
        has_constant = constant(left) is not None or constant(right) is not None
        return _new(m, node, _Contents(_result_rank(tables, has_constant), _result_type(operator, tables)))

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        node, contents = arguments.node, target.memo[_CONTENTS]
        if "inplace" in arguments.keywords or arguments.extra or name not in METHODS:
            if name not in _QUESTIONS:
                self.havoc(m, target)
            return None
        if name == "to_numpy":
            array = values_of(m, target, node)
            array.traits = replace(array.traits, dtype=type_given(arguments, array.traits.dtype, 0))
            return array
        drops_index = constant(arguments.keywords.get("drop")) is True
        if (name in KEEPING and "axis" not in arguments.keywords) or (name == "reset_index" and drops_index):
            return some_rows(m, target, node)
        if name == "reset_index":
            return _new(m, node, _Contents(2 if contents.rank == 2 else None))
        dtype = contents.dtype
        if name == "astype":
            dtype = _numeric(dtypes.named(arguments.get(0, "dtype")))
        elif name == "fillna" and not dtypes.of_number(arguments.get(0, "value")):
            dtype = None
        return _new(m, node, _Contents(contents.rank, dtype), target)


_TABLE = _Table()


def _result_rank(operands: list[_Contents], has_constant: bool) -> int | None:
    """The rank after an operator. An unknown beside a series may be a frame."""
    ranks = {operand.rank for operand in operands}
    if 2 in ranks:
        return 2
    return 1 if ranks == {1} and (len(operands) == 2 or has_constant) else None


def _result_type(operator: str, operands: list[_Contents]) -> str | None:
    if operator in COMPARISONS:
        return "bool"
    if operator in ("+", "-", "*", "/") and any(operand.dtype == "float64" for operand in operands):
        return "float64"
    return None


@dataclass(eq=False)
class _Indexer(Behaviour):
    """A table's `.iloc`, `.loc` and their like."""

    table: Object
    name: str

    def set_item(self, m: Machine, target: Object, key: Value, value: Value, node: Node) -> None:
        _TABLE.havoc(m, self.table)

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        contents, keys = self.table.memo[_CONTENTS], indexing.keys_of(m, key)
        if self.name.endswith("at") or contents.rank is None or len(keys) > contents.rank:
            return None
        # Each key that is no slice or list takes its axis away.
        picks = [key for key in keys if not (indexing.is_slice(key) or getattr(key, "kind", "") == "list")]
        rank = contents.rank - len(picks)
        is_by_label = self.name == "loc"
        has_unknown_pick = any(isinstance(pick, Symbol) and not pick.varies for pick in picks)
        if rank == 0 or (is_by_label and len(keys) == 1 and has_unknown_pick):
            return None
        if len(keys) == 2:
            contents = _selected(m, contents, keys[1]) if is_by_label else _Contents(2, contents.dtype)
        if rank == 2:
            return _new(m, node, replace(contents, rank=2), self.table)
        # A label may be that of several rows, and an unknown may be a list.
        is_series = all(not is_by_label and indexing.is_position(pick) for pick in picks)
        return _new(m, node, _Contents(1, contents.joined) if is_series else _Contents(None, contents.dtype))


def _numeric(dtype: str | None) -> str | None:
    """The type itself, or None for text, which pandas keeps as objects."""
    return None if dtype == "text" else dtype


def _column_type(m: Machine, data: Value) -> str | None:
    return data.memo[_CONTENTS].dtype if is_table(data) else _numeric(literals.read(m, data, "numpy")[0])


def _construct(m: Machine, name: str, arguments: Arguments) -> Value | None:
    rank = 2 if name.endswith("DataFrame") else 1
    contents = _inferred_contents(m, rank, arguments)
    given = arguments.get(rank + 1, "dtype")
    if arguments.extra or (given is not None and not is_none(given)):
        contents = _Contents(rank, _numeric(dtypes.named(given)))
    return _new(m, arguments.node, contents)


def _inferred_contents(m: Machine, rank: int, arguments: Arguments) -> _Contents:
    """The types that a constructor works out from its data."""
    data = arguments.get(0, "data")
    # Labels that the data lacks are filled with NaN.
    is_relabelled = len(arguments.positional) > 1 or arguments.keywords.keys() & {"index", "columns"}
    if isinstance(data, Table) and data.is_exact and rank == 2 and not is_relabelled:
        return _contents_of_dict(m, data)
    if isinstance(data, Array) and data.traits.kind == "numpy":
        return _Contents(rank, _column_type(m, data))
    if isinstance(data, Items) and len(literals.read(m, data, "numpy")[1].shape or ()) == 1:
        has_flags = any(dtypes.of_number(item) == "bool" for _, item in data.items)
        return _Contents(rank, None if has_flags else _column_type(m, data))
    return _Contents(rank)


def _contents_of_dict(m: Machine, data: Table) -> _Contents:
    entries = list(containers.entries_of(m, data))
    if not all(m.guard.implies(guard) and not is_table(value) for guard, _, value in entries):
        return _Contents(2)
    columns = tuple((key, _column_type(m, value)) for _, key, value in entries)
    types = {dtype for _, dtype in columns}
    return _Contents(2, types.pop() if len(types) == 1 else None, columns)


def _read(earlier: Handler | None, m: Machine, name: str, arguments: Arguments) -> Value | None:
    """The types of a file's columns are known only if the call names one for all."""
    if arguments.extra or arguments.keywords.keys() & {"chunksize", "iterator", "squeeze"}:
        return earlier(m, name, arguments) if earlier else None
    dtype = None if "parse_dates" in arguments.keywords else dtypes.named(arguments.keywords.get("dtype"))
    table = _new(m, arguments.node, _Contents(2, _numeric(dtype)))
    table.memo[ROWS] = None if "converters" in arguments.keywords else Rows(arguments.node)
    return table


def register(knowledge: Knowledge) -> None:
    knowledge.function(_construct, "pandas.DataFrame", "pandas.Series")
    for name in READERS:
        # Read in chunks, a file gives a handle, which `stdlib/` has registered.
        earlier = knowledge.callables.get(name)
        knowledge.callables.add(partial(_read, earlier if callable(earlier) else None), [name])
    knowledge.gives_data.add(True, ["pandas.*"])
