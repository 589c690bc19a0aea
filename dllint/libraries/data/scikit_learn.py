"""scikit-learn's scalers, and the functions that give and split the rows that they take."""

from __future__ import annotations

from dllint.domains.arrays import Array, Traits, changed, new_array
from dllint.domains.arrays.rows import Rows, lose
from dllint.flow import calls, containers
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, Elements, Symbol, Value, constant
from dllint.libraries.data import pandas
from dllint.syntax.tree import Node

SCALERS = each("", "StandardScaler MinMaxScaler MaxAbsScaler RobustScaler")
MAKERS = each("make_", "classification regression blobs moons circles")
BUNDLED = each("load_", "iris wine breast_cancer digits")


def _rows_of(value: Value) -> Rows | None:
    if isinstance(value, Array):
        return value.traits.rows
    return value.memo.get(pandas.ROWS) if pandas.is_table(value) else None


def _matrix(m: Machine, node: Node, rows: Rows) -> Array:
    return new_array(m, node, Traits("numpy", shape=(None, None), rows=rows))


def scaler_method(m: Machine, scaler: Symbol, name: str, arguments: Arguments) -> Value | None:
    package, _, cls = scaler.type_name.rpartition(".")
    if not package.startswith("sklearn.") or cls not in SCALERS:
        return None
    if name in ("fit", "partial_fit"):
        return scaler
    if name not in ("transform", "fit_transform"):
        return None
    node, given = arguments.node, arguments.get(0, "X") or NONE
    if any("copy" in call.keywords or call.extra for call in (arguments, scaler.kept) if call):
        # The scaler may change its input in place.
        for alternative in m.possible_values(given):
            lose(_rows_of(alternative))
    source = _rows_of(m.narrow(given))
    return _matrix(
        m, node, Rows(node, is_scaled=True, is_drawn=bool(source and source.is_drawn), source=source)
    )


def _split(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node = arguments.node
    alternatives = (alternative for whole in arguments.positional for alternative in m.possible_values(whole))
    if arguments.has_spread or not any(map(_rows_of, alternatives)):
        return None

    def part_of(whole: Value) -> Value:
        if pandas.is_table(whole):
            return pandas.some_rows(m, whole, node)
        if isinstance(whole, Array) and whole.traits.rows:
            shape = whole.traits.shape
            return changed(m, whole, node, shape=shape and (None, *shape[1:]))
        return calls.unfollowed(m, Arguments(node, [whole]))

    parts = [(ALWAYS, m.each(whole, part_of)) for whole in arguments.positional for _ in range(2)]
    return containers.new_items(m, "list", Elements(parts, is_exact=True), node)


def _dataset(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node, keywords = arguments.node, arguments.keywords
    if arguments.extra or keywords.keys() & {"as_frame", "coef", "return_centers"}:
        return None
    data = _matrix(m, node, Rows(node))
    gives_a_pair = (
        constant(keywords["return_X_y"]) if "return_X_y" in keywords else name.endswith(tuple(MAKERS))
    )
    if gives_a_pair is None:
        return None
    if gives_a_pair:
        return containers.new_tuple(m, [data, m.unknown(node)], node)
    bunch = m.unknown(node)
    bunch.attributes["data"] = data
    return bunch


def register(knowledge: Knowledge) -> None:
    knowledge.function(_split, "sklearn.*.train_test_split")
    knowledge.function(_dataset, *(f"sklearn.datasets.{name}" for name in (*MAKERS, *BUNDLED)))
