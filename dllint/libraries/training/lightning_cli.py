"""`LightningCLI`, which builds the model and the data module from YAML."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from dllint.configs.interpolation import scalar
from dllint.configs.tree import Branch, Leaf, Tree, child, merged, placed
from dllint.flow import calls, containers, scopes
from dllint.flow.core.knowledge import Behaviour, Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    NONE,
    Arguments,
    Class,
    Const,
    External,
    Function,
    Object,
    Table,
    Value,
    constant,
    settled,
    usual_text,
)
from dllint.flow.modules import lookups
from dllint.index.vocabulary import Topic
from dllint.libraries.configuration import files, targets
from dllint.libraries.configuration.candidates import Wanted
from dllint.libraries.configuration.sections import MAX_DEPTH, tree_of, unknown_settings, value_of
from dllint.libraries.training import lightning, lightning_state
from dllint.syntax.tree import Node

# The sections of the config, each with what the program calls the object.
_PARTS = {"model": "model", "data": "datamodule"}
_CONFIG_FLAGS = ("config", "c")
_CLASS_KEYS = ("class_path", "init_args", "dict_kwargs")


class _CommandLine(Behaviour):
    topic = Topic.CONFIG
    is_tracked = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        node = arguments.node
        # The config is all that says where the data comes from.
        m.world.memo[lookups.IS_BLOCKED] = True
        config = value_of(m, _config(m, arguments), interpolates=True, is_builtin=True)
        given = arguments.get(None, "args")
        # With `args`, the real command line is not read, so nothing is an option.
        if isinstance(given, Table) or _words(m, given) is not None:
            config = _fixed(m, config)
        sections = targets.entries(m, config) if isinstance(config, Table) else {}
        trainer = target.attributes["trainer"] = _trainer(m, sections.get("trainer"), arguments)
        for position, (key, name) in enumerate(_PARTS.items()):
            cls, section = arguments.get(position, f"{name}_class"), sections.get(key)
            if not isinstance(section, Table):
                continue
            made = target.attributes[name] = _made(m, section, cls, node, 0)
            if isinstance(made, Object) and constant(arguments.get(None, "run"), True):
                _fit(m, trainer, made, target.attributes.get("model"), node)


def _fit(m: Machine, trainer: Value, module: Object, model: Value | None, node: Node) -> None:
    """Runs the data hooks of the model or the data module that the config describes."""
    if isinstance(module.behaviour, lightning.DataModule) and isinstance(trainer, Object):
        lightning_state.attach(m, trainer, module, model or _unbuilt(m, node), "fit", node)
    lightning.run_hooks(m, module, m.option(node, "stage", None), tuple(lightning.LOADER_HOOKS), node)


def _unbuilt(m: Machine, node: Node) -> Value:
    return m.unknown(node, gap=m.give_up("no config says how the model is built", node))


def _trainer(m: Machine, section: Value | None, arguments: Arguments) -> Value:
    """The trainer that `LightningCLI` makes. Only the callbacks among its arguments are read."""
    node, keywords = arguments.node, {}
    for source in (arguments.get(None, "trainer_defaults"), section):
        if isinstance(source, Table) and "callbacks" in source.entries:
            keywords["callbacks"] = _argument(m, source.entries["callbacks"], node, 0)
    return calls.call(m, External("lightning.Trainer"), Arguments(node, keywords=keywords, has_spread=True))


def _fixed(m: Machine, value: Value) -> Value:
    return targets.within(m, settled(value), lambda inner: _fixed(m, inner))


def _words(m: Machine, given: Value | None) -> list[str] | None:
    """The words of a list of arguments, or None unless all are known."""
    items = containers.exact_items(m, given)
    if items is None or not all(isinstance(constant(item), str) for item in items):
        return None
    return [constant(item) for item in items]


def _flags(m: Machine, given: Value | None) -> Iterator[tuple[str, Value]]:
    """Yields each flag in a list of arguments, with its value."""
    for word, following in pairwise([*(containers.exact_items(m, given) or ()), NONE]):
        flag, equals, text = (usual_text(word) or "").partition("=")
        if flag.startswith("-"):
            yield flag.lstrip("-"), Const(text, word.origin) if equals else following


def _default_files(m: Machine, parser: Value | None) -> Iterator[Value]:
    """The `default_config_files` of the main parser, and then of the parser for `fit`."""
    if not isinstance(parser, Table):
        return
    for table in (parser, parser.entries.get("fit")):
        if isinstance(table, Table):
            yield from containers.exact_items(m, table.entries.get("default_config_files")) or ()


def _config(m: Machine, arguments: Arguments) -> Tree:
    """Merges the default files, and then the arguments from left to right."""
    node, given = arguments.node, arguments.get(None, "args")
    flags = [("config", path) for path in _default_files(m, arguments.get(None, "parser_kwargs"))]
    flags += _flags(m, given)
    has_a_file = any(flag in _CONFIG_FLAGS for flag, _ in flags)
    if not has_a_file and not isinstance(given, Table) and _words(m, given) is None:
        flags.insert(0, ("config", unknown_settings(m, node)))
    tree: Tree = Branch({}, node)
    for flag, value in flags:
        if flag in _CONFIG_FLAGS:
            part = files.tree_at(m, value, node, files.YAML, lambda: _wanted(m, arguments))
            tree = merged(tree, child(part, "fit") or part) if part else tree
        else:
            tree = merged(tree, _setting(m, tree, flag, value, node))
    if isinstance(given, Table):
        part = tree_of(m, given, node)
        tree = merged(tree, child(part, "fit") or part)
    return tree


def _setting(m: Machine, tree: Tree, flag: str, value: Value, node: Node) -> Tree:
    """What one argument, such as `--data.workers 4` or `--data data.yaml`, adds to the config."""
    section, *keys = flag.split(".")
    text, at = constant(value), value.origin or node
    if section in _PARTS and not keys and isinstance(text, str):
        if text.endswith(files.YAML):
            return placed(files.tree_at(m, value, node, files.YAML, dict) or Branch({}, at), (section,))
        keys = ["class_path"]
    known = child(tree, section)
    if keys and keys[0] not in _CLASS_KEYS and known is not None and child(known, "class_path"):
        keys.insert(0, "init_args")
    return placed(Leaf(scalar(text) if isinstance(text, str) else value, at), (section, *keys))


def _wanted(m: Machine, arguments: Arguments) -> Wanted:
    wanted: dict[object, list[str]] = {"trainer": []}
    for position, (key, name) in enumerate(_PARTS.items()):
        cls = arguments.get(position, f"{name}_class")
        constructors = (
            m.index.method(cls.definition, "__init__") if isinstance(cls, Class) and cls.definition else []
        )
        wanted[key] = [
            "class_path",
            *(name for definition in constructors for name in m.index.summary(definition).parameters),
        ]
    return wanted


def _made(m: Machine, section: Table, cls: Value | None, node: Node, depth: int) -> Value:
    given = targets.entries(m, section)
    if (path := given.get("class_path")) is not None:
        cls, parts = _class_named(m, path, node), (given.get("init_args"), given.get("dict_kwargs"))
        given = {
            key: value
            for part in parts
            if isinstance(part, Table)
            for key, value in targets.entries(m, part).items()
        }
    keywords = {key: _argument(m, value, node, depth + 1) for key, value in given.items()}
    at = path.origin if path is not None and path.origin else node
    return targets.build(m, cls or NONE, Arguments(at, keywords=keywords, extra=section.source), node)


def _argument(m: Machine, value: Value, node: Node, depth: int) -> Value:
    if depth > MAX_DEPTH:
        return targets.too_deep(m, node)
    if isinstance(value, Table) and "class_path" in value.entries:
        return _made(m, value, None, node, depth)
    # A parameter that takes a callable is given its dotted name.
    module, _, name = str(constant(settled(value), "")).rpartition(".")
    path = (
        m.project.imports.resolve(m.root.module.path, module)
        if module.replace(".", "_").isidentifier()
        else None
    )
    if path is not None and isinstance(found := scopes.module_member(m, path, name), Function | Class):
        return found
    return targets.within(m, value, lambda inner: _argument(m, inner, node, depth + 1))


def _class_named(m: Machine, path: Value, node: Node) -> Value:
    """The class that a `class_path` names. A bare name means the project's one class of that name."""
    name = usual_text(path) or "."
    modules = filter(None, map(m.project.module, m.project.search(name) if name.isidentifier() else ()))
    homes = [module.path for module in modules if name in module.by_name]
    if len(homes) == 1:
        return scopes.module_member(m, homes[0], name)
    return targets.callable_named(m, path, node) if "." in name else lookups.unknown_name(m, path, node)


def register(knowledge: Knowledge) -> None:
    knowledge.kind(_CommandLine(), "lightning.*.LightningCLI", "pytorch_lightning.*.LightningCLI")
