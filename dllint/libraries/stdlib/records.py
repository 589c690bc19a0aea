"""Named tuples, dataclasses, and the libraries that work like them."""

from __future__ import annotations

from dllint.domains.handles import HANDLE, Handle
from dllint.flow import attributes, calls, containers
from dllint.flow.core.conditions import assume_true
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import MISSING, Arguments, Const, Object, Value, constant
from dllint.flow.intrinsics import records

_FIELDS = Slot[list[str]]()
_TYPE_NAME = Slot[object]()
_IS_LOCAL = Slot[bool]()


class _NamedTupleClass(Behaviour):
    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        fields = {
            name: arguments.get(position, name) or MISSING
            for position, name in enumerate(target.memo[_FIELDS])
        }
        record = (
            records.with_fields(m, fields, arguments) if fields else assume_true(m.unknown(arguments.node))
        )
        name = target.memo[_TYPE_NAME]
        if target.memo[_IS_LOCAL] or (name and target.names and name not in target.names):
            record.memo[HANDLE] = Handle("a named tuple whose class is not found under its own name")
        return record


def _named_tuple(m: Machine, name: str, arguments: Arguments) -> Value | None:
    given = arguments.get(1, "field_names")
    listed = [constant(item) for item in containers.exact_items(m, given) or ([given] if given else [])]
    made = m.new(Object(), _NamedTupleClass(), arguments.node)
    is_known = all(isinstance(text, str) for text in listed)
    made.memo[_FIELDS] = " ".join(listed).replace(",", " ").split() if is_known else []
    made.memo[_TYPE_NAME] = constant(arguments.get(0, "typename"))
    made.memo[_IS_LOCAL] = m.frame.scope.kind == "function"
    return made


def _field(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if factory := arguments.get(None, "default_factory", "factory"):
        return calls.call(m, factory, Arguments(arguments.node))
    return arguments.get(0, "default") or m.option(arguments.node, "", None)


def _as_dict(m: Machine, name: str, arguments: Arguments) -> Value | None:
    record = arguments.get(0)
    if not isinstance(record, Object) or record.cls is None:
        return None
    made = containers.new_table(m, arguments.node)
    for field in records.field_names(m, record.cls):
        value = attributes.get_attribute(m, record, field, arguments.node)
        # A record within becomes a dict too.
        if isinstance(value, Object) and value.cls is not None and records.is_record(m, value.cls):
            return None
        containers.set_item(m, made, Const(field), value, arguments.node)
    return made


def register(knowledge: Knowledge) -> None:
    knowledge.function(_named_tuple, "collections.namedtuple")
    knowledge.function(_field, "dataclasses.field", "attr.ib", "attr.field", "attrs.field", "pydantic.Field")
    knowledge.function(_as_dict, "dataclasses.asdict")
    marks = [*each("attr.", "s attrs define frozen dataclass"), *each("attrs.", "define frozen")]
    marks += [*each("pydantic.*.", "BaseModel BaseSettings dataclass"), "pydantic_settings.BaseSettings"]
    knowledge.records.add(True, ["dataclasses.dataclass", *marks])
