"""The registries of fvcore and MMEngine, and MMEngine's configs in Python."""

from __future__ import annotations

from functools import partial

from dllint.configs.tree import Branch, Tree
from dllint.flow import calls, containers, scopes
from dllint.flow.core.knowledge import Behaviour, Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    NONE,
    Arguments,
    Class,
    Const,
    External,
    Function,
    Object,
    ProjectModule,
    Symbol,
    Table,
    Value,
    usual_text,
)
from dllint.flow.modules import lookups
from dllint.index.vocabulary import Topic
from dllint.libraries.configuration import files, targets
from dllint.libraries.configuration.omegaconf import known_texts
from dllint.libraries.configuration.sections import tree_of
from dllint.syntax.tree import Node

_TABLE = Slot[Table]()
_NAMES = Slot[list[str]]()
_BUILDER = Slot[Value]()
_OPENMMLAB = ("mmengine", "mmcv")


class _Registering(Behaviour):
    """A registry's `register` or `register_module`, which takes the class, or first a name for it."""

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        given, name = arguments.values(), arguments.get(0, "name")
        names = target.memo[_NAMES] or known_texts(m, name) or [*filter(None, [usual_text(name)])]
        made = next((value for value in given if isinstance(value, Class | Function | External)), None)
        if made is None:
            return _registering(m, target.memo[_TABLE], names, arguments.node)
        for key in names or [made.name.rpartition(".")[2]]:
            containers.set_item(m, target.memo[_TABLE], Const(key), made, arguments.node)
        return made


def _registering(m: Machine, table: Table, names: list[str], node: Node) -> Object:
    made = m.new(Object(), _Registering(), node)
    made.memo[_TABLE], made.memo[_NAMES] = table, names
    return made


class _Registry(Behaviour):
    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        target.memo[_TABLE] = containers.new_table(m, arguments.node)
        if builder := arguments.get(1, "build_func"):
            target.memo[_BUILDER] = builder

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        is_for_registering = name in ("register", "register_module") and _TABLE in target.memo
        return _registering(m, target.memo[_TABLE], [], node) if is_for_registering else None

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name == "get":
            return _entry(m, target, arguments.get(0, "name", "key") or NONE, arguments.node)
        if name != "build":
            return None
        if isinstance(builder := target.memo.get(_BUILDER), Function):
            call = arguments.shifted([])
            call.keywords = {**call.keywords, "registry": target}
            return calls.call(m, builder, call)
        return _built(m, target, arguments.get(0, "cfg"), arguments.get(1, "default_args"), arguments.node)


def _entry(m: Machine, registry: Value | None, key: Value, node: Node) -> Value:
    def found(alternative: Value) -> Value:
        if isinstance(alternative, Class | Function | External):
            return alternative
        table = registry.memo.get(_TABLE) if isinstance(registry, Object) else None
        entry = containers.get_item(m, table, alternative, node) if table else MISSING
        return m.each(
            entry, lambda held: missing(alternative) if isinstance(held, Symbol) or held is MISSING else held
        )

    def missing(alternative: Value) -> Value:
        if (name := usual_text(alternative)) is None:
            return lookups.unknown_name(m, alternative, node)
        return m.unknown(node, gap=m.give_up(f"`{name}` is not among what the project registers", node))

    return m.each(key, found)


def _built(
    m: Machine, registry: Value | None, config: Value | None, defaults: Value | None, node: Node
) -> Value:
    def one(alternative: Value) -> Value:
        table = containers.new_table(m, node)
        for source in (defaults or NONE, alternative):
            containers.update(m, table, source, node)
        given = targets.entries(m, table)
        kind = given.pop("type", None) or containers.get_item(m, alternative, Const("type"), node)
        arguments = Arguments(kind.origin or node, keywords=given, extra=table.source)
        return targets.build(m, _entry(m, registry, kind, node), arguments, node)

    return m.each(config or NONE, one)


def _build_from_config(m: Machine, name: str, arguments: Arguments) -> Value | None:
    registry, defaults = arguments.get(1, "registry"), arguments.get(2, "default_args")
    return _built(m, registry, arguments.get(0, "cfg"), defaults, arguments.node)


def _one_file(m: Machine, node: Node, path: str) -> Tree | None:
    """One config without its bases. A Python config is interpreted like any module, and never run."""
    module = m.project.module(path)
    if module is None:
        return files.read(m, path, node)
    values = {
        name: scopes.module_member(m, path, name) for name in module.body.binders if not name.startswith("__")
    }
    kept = {
        name: value
        for name, value in values.items()
        if value is not MISSING and not isinstance(value, ProjectModule | External | Function | Class)
    }
    return Branch({name: tree_of(m, value, node, (name,)) for name, value in kept.items()}, node)


def _from_file(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node = arguments.node
    load = partial(files.with_bases, m, load=partial(_one_file, m, node), key="_base_", at=node)
    return files.loaded(m, arguments.get(0, "filename") or NONE, node, (".py", *files.YAML), load)


def register(knowledge: Knowledge) -> None:
    knowledge.kind(
        _Registry(), *(f"{package}.*.Registry" for package in (*_OPENMMLAB, "fvcore", "detectron2"))
    )
    for package in _OPENMMLAB:
        knowledge.function(_build_from_config, f"{package}.*.build_from_cfg", topic=Topic.LOOKUP)
        homes = (package, f"{package}.config", f"{package}.utils")
        knowledge.function(_from_file, *(f"{home}.Config.fromfile" for home in homes), topic=Topic.CONFIG)
    knowledge.about(Topic.LOOKUP, ".build()")
