"""Settings that are read as attributes: namespaces, EasyDict and its like, and yacs."""

from __future__ import annotations

from functools import partial

from dllint.flow import attributes, containers, iteration
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, Const, Elements, Object, Symbol, Table, Value
from dllint.index.vocabulary import Topic
from dllint.libraries.configuration import files
from dllint.libraries.configuration.sections import merge_into, unknown_settings, value_of
from dllint.syntax.tree import Node

_DICTS = (
    *each("", "easydict.EasyDict addict.Dict attrdict.AttrDict dotmap.DotMap box.Box"),
    *("munch.Munch", "munch.munchify", "munch.Munch.fromDict", "mmengine.*.ConfigDict", "mmengine.*.Config"),
)
_NODES = ("yacs.*.CfgNode", "fvcore.*.CfgNode", "detectron2.*.CfgNode", "ml_collections.*.ConfigDict")


def _namespace(m: Machine, name: str, arguments: Arguments) -> Value | None:
    table = containers.fill(m, containers.new_table(m, arguments.node), arguments)
    if table.source is not None and not table.entries:
        return table.source if table.source.is_option else unknown_settings(m, arguments.node)
    if table.is_configured and arguments.positional:
        return table
    made = unknown_settings(m, arguments.node)
    for _, key, value in containers.entries_of(m, table):
        attributes.set_attribute(m, made, str(key), value, arguments.node_of(None, str(key)))
    return made


def namespace_method(m: Machine, target: Symbol, name: str, arguments: Arguments) -> Value | None:
    """What a program does with `vars(args)` to merge its options and a config."""
    node, source = arguments.node, arguments.get(0) or NONE
    if not target.is_option or not target.attributes:
        return None
    if name == "update" and any(isinstance(option, Table) for option in m.possible_values(source)):
        merge_into(m, target, source, node)
        return NONE

    def pairs(at: Node) -> Elements:
        made = [
            containers.new_tuple(m, [Const(key, at), value], at) for key, value in target.attributes.items()
        ]
        return Elements([(ALWAYS, pair) for pair in made], are_configured=True)

    if name == "items" and files.has_read(m):
        return iteration.new_iterator(m, "dict_items", node, pairs)
    return None


class _Node(Behaviour):
    """A tree of settings whose assigned constants are defaults that a file or flag may override."""

    def stored(self, m: Machine, target: Object, name: str, value: Value, node: Node) -> Value:
        option = m.option(node, name, value) if isinstance(value, Const) else value
        if isinstance(option, Symbol) and option is not value:
            option.is_configured = bool(option.default and option.default.value)
        return option

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        node, given = arguments.node, arguments.get(0) or NONE
        if name == "merge_from_file":
            load = partial(files.with_bases, m, load=partial(files.read, m, node=node), key="_BASE_", at=node)
            for guard, path in m.alternatives(given):
                tree = files.tree_at(m, path, node, files.YAML, lambda: files.keys_read(target), load)
                with m.under(guard):
                    merge_into(m, target, value_of(m, tree) if tree else NONE, node)
            return NONE
        if name == "merge_from_other_cfg":
            merge_into(m, target, given, node)
            return NONE
        return target if name in ("clone", "copy") else m.knowledge.unknown.method(m, target, name, arguments)


_NODE = _Node()


def _node(m: Machine, name: str, arguments: Arguments) -> Value | None:
    made = unknown_settings(m, arguments.node)
    made.behaviour = _NODE
    merge_into(m, made, arguments.get(0, "init_dict") or NONE, arguments.node)
    return made


def register(knowledge: Knowledge) -> None:
    knowledge.function(_namespace, "argparse.Namespace", "types.SimpleNamespace", *_DICTS)
    knowledge.function(_node, *_NODES, topic=Topic.OPTION)
    knowledge.dicts.add(True, _DICTS)
    knowledge.about(Topic.CONFIG, ".merge_from_file()")
