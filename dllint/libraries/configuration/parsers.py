"""Parsers that take their options from a dataclass or a function's signature."""

from __future__ import annotations

from dllint.configs.tree import Branch
from dllint.flow import calls, containers
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Class, Function, Object, Table, Value
from dllint.flow.intrinsics import records
from dllint.index.vocabulary import Topic
from dllint.libraries.configuration import files, targets
from dllint.libraries.configuration.sections import unknown_settings, value_of
from dllint.syntax.tree import Node

_CLASSES = Slot[list[Value]]()
_PARSED = Slot[list[Value]]()
_FILES = {"parse_yaml_file": files.YAML, "parse_json_file": files.JSON}


def _from_the_command_line(m: Machine, callee: Value, node: Node) -> Value:
    return calls.call(m, callee, Arguments(node, extra=unknown_settings(m, node)))


def _run(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """Calls a command with unknown options. Of several commands, the user picks one."""
    given = arguments.get(0, "component", "f", "config_class") or NONE
    commands = (
        list(given.entries.values())
        if isinstance(given, Table)
        else containers.exact_items(m, given) or [given]
    )
    known = [(m.guard, command) for command in commands if isinstance(command, Function | Class)]
    return _from_the_command_line(m, m.one_of(known), arguments.node) if known else None


class _HuggingFace(Behaviour):
    topic = Topic.OPTION

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        given = arguments.get(0, "dataclass_types") or NONE
        target.memo[_CLASSES] = containers.exact_items(m, given) or [given]

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        node, classes = arguments.node, target.memo.get(_CLASSES)
        if classes is None or not name.startswith("parse_") or name in ("parse_args", "parse_known_args"):
            return None
        given = arguments.get(0, "yaml_file", "json_file", "args") or NONE
        if name in _FILES:
            fields = [
                field for cls in classes if isinstance(cls, Class) for field in records.field_names(m, cls)
            ]
            tree = files.tree_at(
                m,
                given,
                node,
                _FILES[name],
                lambda: dict.fromkeys([*fields, "output_dir", "dataloader_num_workers"], ()),
            )
            given = value_of(m, tree) if isinstance(tree, Branch) else NONE
        if isinstance(given, Table):
            keywords = targets.entries(m, given)
            parsed = [
                calls.call(m, cls, Arguments(node, keywords=keywords, extra=given.source)) for cls in classes
            ]
        else:
            # Every way of parsing gives the same objects, so that a program with two ways makes no choice.
            with m.under(target.born):
                parsed = target.memo.get(_PARSED) or [_from_the_command_line(m, cls, node) for cls in classes]
            target.memo[_PARSED] = parsed
        if "return_remaining_strings" in arguments.keywords:
            return containers.new_tuple(m, [*parsed, m.unknown(node)], node)
        return containers.new_tuple(m, [*parsed], node)


def register(knowledge: Knowledge) -> None:
    knowledge.kind(_HuggingFace(), "transformers.*.HfArgumentParser", "trl.*.TrlParser")
    names = "tyro.cli fire.Fire typer.run simple_parsing.parse draccus.parse pyrallis.parse"
    knowledge.function(_run, *each("", names), *each("jsonargparse.", "CLI auto_cli"), topic=Topic.OPTION)
