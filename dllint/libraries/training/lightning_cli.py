"""`LightningCLI`, which builds the model and the data module from YAML."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from dllint.configs.tree import Branch, Tree, child, merged
from dllint.flow import calls, containers, lookups, scopes
from dllint.flow.knowledge import Behaviour, Knowledge
from dllint.flow.machine import Machine
from dllint.flow.values import (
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
from dllint.index.vocabulary import Topic
from dllint.libraries.configuration import files, targets
from dllint.libraries.configuration.candidates import Wanted
from dllint.libraries.configuration.sections import MAX_DEPTH, tree_of, unknown_settings, value_of
from dllint.libraries.training import lightning
from dllint.syntax.tree import Node

# The sections of the config, each with what the program calls the object.
_PARTS = {"model": "model", "data": "datamodule"}


class _CommandLine(Behaviour):
    topic = Topic.CONFIG
    is_tracked = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        node = arguments.node
        # The config is all that says where the data comes from.
        m.world.memo[lookups.IS_BLOCKED] = True
        tree: Tree = Branch({}, node)
        for part in _configs(m, arguments):
            tree = merged(tree, child(part, "fit") or part)
        config = value_of(m, tree, interpolates=True)
        sections = targets.entries(m, config) if isinstance(config, Table) else {}
        target.attributes["trainer"] = calls.call(m, External("lightning.Trainer"), Arguments(node))
        for position, (key, name) in enumerate(_PARTS.items()):
            cls, section = arguments.get(position, f"{name}_class"), sections.get(key)
            if isinstance(section, Table):
                made = target.attributes[name] = _made(m, section, cls, node, 0)
                if isinstance(made, Object) and constant(arguments.get(None, "run"), True):
                    lightning.run_hooks(
                        m, made, m.option(node, "stage", None), tuple(lightning.LOADER_HOOKS), node
                    )


def _configs(m: Machine, arguments: Arguments) -> Iterator[Tree]:
    node, given = arguments.node, arguments.get(None, "args")
    parser = arguments.get(None, "parser_kwargs")
    parsers = [parser, parser.entries.get("fit")] if isinstance(parser, Table) else []
    defaults = (table.entries.get("default_config_files") for table in parsers if isinstance(table, Table))
    paths = [path for listed in defaults for path in containers.exact_items(m, listed) or ()]
    words = containers.exact_items(m, given) or []
    paths += [path for flag, path in pairwise(words) if constant(flag) in ("--config", "-c")]
    paths += [Const(text[9:]) for word in words if (text := usual_text(word) or "").startswith("--config=")]
    for path in paths or [unknown_settings(m, node)] * (not isinstance(given, Table)):
        yield from filter(None, [files.tree_at(m, path, node, files.YAML, lambda: _wanted(m, arguments))])
    if isinstance(given, Table):
        yield tree_of(m, given, node)


def _wanted(m: Machine, arguments: Arguments) -> Wanted:
    wanted: dict[object, list[str]] = {"trainer": []}
    for position, (key, name) in enumerate(_PARTS.items()):
        cls = arguments.get(position, f"{name}_class")
        constructors = m.index.method(cls.piece, "__init__") if isinstance(cls, Class) and cls.piece else []
        wanted[key] = [
            "class_path",
            *(name for piece in constructors for name in m.index.entry(piece).parameters),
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
        return m.unknown(node, gap=m.give_up("its config is nested too deeply", node))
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
    """A bare name means the one class of that name."""
    name = usual_text(path) or "."
    modules = filter(None, map(m.project.module, m.project.search(name) if name.isidentifier() else ()))
    homes = [module.path for module in modules if name in module.definitions]
    if len(homes) == 1:
        return scopes.module_member(m, homes[0], name)
    return targets.callable_named(m, path, node) if "." in name else lookups.unknown_name(m, path, node)


def register(knowledge: Knowledge) -> None:
    knowledge.kind(_CommandLine(), "lightning.*.LightningCLI", "pytorch_lightning.*.LightningCLI")
