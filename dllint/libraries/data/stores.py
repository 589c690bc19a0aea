"""Stores of tables: Hugging Face's `datasets`, Arrow and AnnData."""

from __future__ import annotations

from dllint.domains import access
from dllint.domains.data.datasets import IS_STREAM, note_foreign_stream
from dllint.domains.handles import Handle
from dllint.flow import attributes, calls, containers
from dllint.flow.core.conditions import truth
from dllint.flow.core.guards import ALWAYS, NEVER, Guard
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import FALSE, MISSING, NONE, Arguments, Object, Symbol, Value, constant, gap_of
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

# The splits that have been asked for of a dict of datasets.
_SPLITS = Slot[dict[object, Value]]()

# What a program may ask to tell a table from a stream.
_OF_TABLES = (
    ("has", "__len__"),
    *(("instance", name) for name in ("Sized", "datasets.Dataset", "datasets.arrow_dataset.Dataset")),
)
_FORMATTING = ("transform", "format")
_DERIVING = each(
    "",
    """shuffle select take skip shard sort flatten rename_column rename_columns remove_columns select_columns
    cast cast_column add_column class_encode_column flatten_indices batch""",
)


class _Rows(Behaviour):
    """A dataset of `datasets`, or a dict of them. What it holds for pickle is in its attributes."""

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        node, is_stream = arguments.node, target.memo[IS_STREAM]
        verb, _, what = name.partition("_")
        if verb in ("set", "reset", "with") and what in _FORMATTING:
            holder = _derived(m, target, node) if verb == "with" else target
            _format(m, holder, (what == "transform" and arguments.get(0, "transform")) or NONE, node)
            return holder if verb == "with" else NONE
        if name in ("map", "filter"):
            # A stream keeps the functions that a table runs at once.
            made = _derived(m, target, node)
            given = [arguments.get(0, "function") or NONE, arguments.keywords.get("fn_kwargs", NONE)]
            for key, value in zip(("function", "fn_kwargs"), given, strict=True):
                made.attributes[f"{name}[{len(target.attributes)}].{key}"] = m.either(
                    is_stream, value, MISSING
                )
            return made
        if name == "to_iterable_dataset":
            return _rows(m, node, ALWAYS, target)
        if name in (*_DERIVING, "train_test_split"):
            made = _derived(m, target, node)
            if name == "train_test_split":
                _make_a_dict(made)
            return made
        return calls.unfollowed(
            m, arguments, m.give_up(f"dllint does not know what a dataset's `{name}` gives", node)
        )

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        splits = target.memo.get(_SPLITS)
        if splits is None:
            return None
        if constant(key, key) not in splits:
            split = splits[constant(key, key)] = _rows(m, node, target.memo[IS_STREAM], target)
            split.born, split.process = target.born, target.process
        return splits[constant(key, key)]

    def set_item(self, m: Machine, target: Object, key: Value, value: Value, node: Node) -> None:
        if (splits := target.memo.get(_SPLITS)) is not None:
            m.write(
                splits, constant(key, key), value, target.born, self.item(m, target, key, node) or MISSING
            )

    def iterate(self, m: Machine, target: Object, node: Node) -> None:
        note_foreign_stream(m)


_ROWS = _Rows()


def _rows(m: Machine, node: Node, is_stream: Guard, like: Object | None = None) -> Symbol:
    made = m.unknown(node, gap=gap_of(like))
    made.behaviour, made.type_name, made.memo[IS_STREAM] = _ROWS, "datasets.Dataset", is_stream
    made.answers["instance", "IterableDataset"] = is_stream
    for question in _OF_TABLES:
        made.answers[question] = ~is_stream
    made.attributes.update(like.attributes if like else {})
    access.hide(made, "transform", "generator")
    return made


def _make_a_dict(made: Symbol) -> None:
    """Turns a dataset into a dict of datasets, and drops the answers that held of the one."""
    made.memo[_SPLITS] = {}
    made.answers.clear()


def _derived(m: Machine, source: Object, node: Node) -> Symbol:
    made = _rows(m, node, source.memo[IS_STREAM], source)
    if (splits := source.memo.get(_SPLITS)) is not None:
        _make_a_dict(made)
        if any(getattr(split, "attributes", None) != source.attributes for split in splits.values()):
            made.attributes.clear()
            made.gap = m.give_up("its splits were changed one by one", node)
    return made


def _format(m: Machine, holder: Object, transform: Value, node: Node) -> None:
    """Sets or clears the transform of a dataset and its splits. Setting a format clears it."""
    for target in (holder, *holder.memo.get(_SPLITS, {}).values()):
        attributes.set_attribute(m, target, "transform", transform, node)


def _load(m: Machine, name: str, arguments: Arguments) -> Value | None:
    is_stream = (
        ALWAYS
        if "Iterable" in name
        else truth(m, m.present(arguments.keywords.get("streaming", FALSE), lambda: FALSE))
    )
    made = _rows(m, arguments.node, is_stream)
    split = arguments.keywords.get("split", NONE)
    if name.endswith("load_from_disk") or (name.endswith("load_dataset") and constant(split, "") is None):
        _make_a_dict(made)
    if containers.exact_items(m, split) is not None:
        return None
    if name.endswith("from_generator") and is_stream is not NEVER:
        made.attributes["generator"] = arguments.get(0, "generator") or NONE
    if arguments.extra is not None:
        made.gap = m.give_up("it may be a stream", arguments.node)
    return made


def _read_annotated(m: Machine, name: str, arguments: Arguments) -> Value | None:
    is_backed = truth(m, m.present(arguments.get(1, "backed") or NONE, lambda: NONE))
    backed = Handle("an AnnData that is backed by an open HDF5 file").open(m, name, arguments.node)
    return m.either(is_backed, backed, m.unknown(arguments.node))


def register(knowledge: Knowledge) -> None:
    knowledge.function(
        _load,
        *each("datasets.", "load_dataset load_from_disk IterableDataset.from_generator"),
        *each("datasets.Dataset.from_", "dict list pandas generator"),
    )
    knowledge.function(_read_annotated, "anndata.*.read_h5ad", topic=Topic.UNPICKLABLE)
    knowledge.gives_data.add(True, each("pyarrow.", "table array parquet.read_table dataset.dataset"))
