"""Hydra: where a program's config comes from, and the overrides that are worth trying."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from dllint.configs.composition import Composition, Config, compose, header_package
from dllint.configs.tree import MANDATORY, Tree
from dllint.domains import variants
from dllint.domains.variants import Variant
from dllint.flow import callables, decorating, expressions, scopes
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Frame, Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    NONE,
    Arguments,
    Const,
    Function,
    Object,
    ProjectModule,
    Value,
    is_none,
    usual_text,
)
from dllint.flow.modules import lookups
from dllint.index.vocabulary import Topic
from dllint.libraries.configuration import files, locating, novelty
from dllint.libraries.configuration.candidates import within_limit
from dllint.libraries.configuration.omegaconf import known_texts
from dllint.libraries.configuration.sections import tree_of, unknown_settings, value_of
from dllint.source.document import Document
from dllint.syntax.tree import Call, Node

_MAIN = ("hydra.main", "hydra.main.main")
_CONFIG_NAME = "--config-name="

# The arguments of `hydra.main`, on its result and on the function that this is applied to.
_DECLARED = Slot[Arguments]()
_CONFIG = Slot[dict[str, Value]]()
# The folder that `initialize` chose, and what `ConfigStore` holds by path.
_FOLDER = Slot[str | None]()
_STORED = Slot[dict[str, Config]]()


class _Search:
    """Hydra's search path: one folder, and then the `ConfigStore`."""

    def __init__(self, m: Machine, folder: str | None, node: Node) -> None:
        self._m, self._folder, self._node = m, folder, node
        self._stored = _stored_configs(m)
        listed = m.project.configs_under(folder) if folder else []
        self._files = {
            os.path.splitext(os.path.relpath(path, folder))[0].replace(os.sep, "/"): path
            for path in listed
            if path.endswith(".yaml")
        }
        self._options: dict[str, list[str]] = {}
        for path in sorted({*self._files, *self._stored}):
            group, _, option = path.rpartition("/")
            self._options.setdefault(group, []).append(option)

    def config(self, name: str | None, overrides: Sequence[str]) -> Value:
        m, node = self._m, self._node
        if (choice := variants.chosen_at(m, node)) is not None:
            return value_of(m, self._varied(name, overrides, choice).tree, interpolates=True)
        usual = self._composed(name, overrides)
        variants.offer(m, lambda: self._variants(name, overrides, usual))
        if name is None and not overrides:
            return unknown_settings(m, node, "the command line must give the config")
        return value_of(m, usual.tree, interpolates=True)

    def _load(self, name: str) -> Config | None:
        name = os.path.normpath(name).replace(os.sep, "/").removesuffix(".yaml")
        # A config that git ignores is not listed, but Hydra finds it.
        path = os.path.normpath(os.path.join(self._folder, f"{name}.yaml")) if self._folder else ""
        file = self._m.project.config(path) if path else None
        if file is None or (tree := files.read(self._m, path, self._node)) is None:
            return self._stored.get(name)
        return Config(
            tree, header_package(file.document.code) if isinstance(file.document, Document) else None
        )

    def _composed(self, name: str | None, overrides: Sequence[str]) -> Composition:
        return compose(self._load, self._options.__contains__, name, overrides, self._node)

    def _varied(self, name: str | None, overrides: Sequence[str], choice: str) -> Composition:
        if choice.startswith(_CONFIG_NAME):
            return self._composed(choice.removeprefix(_CONFIG_NAME), overrides)
        return self._composed(name, [*overrides, choice])

    def _variants(self, name: str | None, overrides: Sequence[str], usual: Composition) -> Iterator[Variant]:
        choices = dict(self._choices(name, usual))
        is_blank = name is None or self._load(name) is None or MANDATORY in usual.choices.values()
        named = [choice for choice, path in choices.items() if self._m.project.files.configs.is_named(path)]

        def candidates() -> Iterator[tuple[str, Tree]]:
            for choice in within_limit(self._m, list(choices), self._node):
                varied = self._varied(name, overrides, choice)
                if len(varied.problems) <= max(0, len(usual.problems) - is_blank):
                    yield choice, varied.tree

        for choice in named or novelty.novel(self._m, None if is_blank else usual.tree, candidates()):
            yield Variant(self._node, choice, f"`{choice}`", is_blank, bool(named))

    def _groups(self, name: str | None, usual: Composition) -> list[tuple[str, str]]:
        """Each group that an override can choose from, with the key that the override starts with."""
        if name is None or self._load(name) is None:
            return [("", _CONFIG_NAME.removesuffix("="))]
        used = [(key.partition("@")[0], key) for key in usual.choices]
        taken = {"", "hydra", *(group for group, _ in used)}
        return used + [
            (group, f"+{group}") for group in self._options if "/" not in group and group not in taken
        ]

    def _choices(self, name: str | None, usual: Composition) -> Iterator[tuple[str, str]]:
        """Yields each single override, with the file that it selects."""
        for group, key in self._groups(name, usual):
            # What is mounted at one package, such as the steps for training, is not meant for another.
            mounted = [chosen for at, chosen in usual.choices.items() if at.partition("@")[0] == group]
            for option in self._options.get(group, ()):
                if option not in mounted:
                    yield f"{key}={option}", self._files.get(f"{group}/{option}".lstrip("/"), os.sep)


def _folder(m: Machine, path: Value, start: str) -> str | None:
    if is_none(path):
        return None
    return locating.find(m, path, lambda folder: bool(m.project.configs_under(folder)), start)


class _Main(Behaviour):
    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        if isinstance(function := arguments.get(0), Function):
            function.memo[_DECLARED] = target.memo[_DECLARED]
        return function


def _main(m: Machine, name: str, arguments: Arguments) -> Value | None:
    decorator = m.new(Object(), _Main(), arguments.node)
    decorator.memo[_DECLARED] = arguments
    return decorator


def _declaration(m: Machine, function: Function) -> Arguments | None:
    if _DECLARED in function.memo or set(_MAIN).isdisjoint(decorating.library_decorators(m, function)):
        return function.memo.get(_DECLARED)
    node = callables.function_node(m, function)
    if node is None:
        return None
    for written in node.decorators:
        if isinstance(written, Call) and m.index.library_name(written.function) in _MAIN:
            with m.inside(Frame(function.scope)):
                return expressions.evaluate_arguments(m, written)
    return None


def _given_config(m: Machine, function: Function) -> dict[str, Value]:
    """The config, as the first parameter's value. Hydra passes it to the outermost of any wrappers."""
    if _CONFIG not in function.memo:
        function.memo[_CONFIG] = {}
        declared, node = _declaration(m, function), callables.function_node(m, function)
        if declared is not None and node is not None and node.parameters:
            config = _config_of(m, declared, os.path.dirname(function.scope.module.path))
            function.memo[_CONFIG] = {node.parameters[0].name.id: config}
    return function.memo[_CONFIG]


def _config_of(m: Machine, declared: Arguments, start: str) -> Value:
    path = declared.get(0, "config_path") or (NONE if "version_base" in declared.keywords else Const("."))
    name = usual_text(declared.get(1, "config_name"))
    if (text := usual_text(path) or "").endswith(files.YAML):
        # Before Hydra 1.0 the path named the file.
        path, name = Const(os.path.dirname(text) or "."), os.path.basename(text)
    return _Search(m, _folder(m, path, start), declared.node).config(name, ())


def _initialize(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node, given = arguments.node, arguments.get(0, "config_path", "config_dir", "config_module") or Const(".")
    if name.endswith("module") and isinstance(
        package := lookups.located(m, name, Arguments(node, [given])), ProjectModule
    ):
        given = Const(package.path.removesuffix("__init__.py"))
    m.world.memo[_FOLDER] = _folder(m, given, os.path.dirname(m.frame.scope.module.path))
    return m.unknown(node)


def _compose(m: Machine, name: str, arguments: Arguments) -> Value | None:
    search = _Search(m, m.world.memo.get(_FOLDER), arguments.node)
    return search.config(
        usual_text(arguments.get(0, "config_name")), known_texts(m, arguments.get(1, "overrides"))
    )


class _Store(Behaviour):
    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        option, node = usual_text(arguments.get(0, "name")), arguments.get(1, "node")
        if name == "store" and option is not None and node is not None:
            path = f"{usual_text(arguments.get(2, 'group')) or ''}/{option}".lstrip("/")
            config = Config(tree_of(m, node, arguments.node), usual_text(arguments.get(3, "package")))
            m.world.memo.setdefault(_STORED, {})[path] = config
        return NONE


def _stored_configs(m: Machine) -> dict[str, Config]:
    """The configs in the `ConfigStore`, after running the statements that store one on import."""
    for module in filter(None, map(m.project.module, m.project.search("ConfigStore"))):
        for definition in module.body.definitions:
            if (
                definition.kind == "statement"
                and "store" in m.index.summary(definition).methods
                and module.runs_on_import(definition)
            ):
                scopes.run_on_import(m, definition)
    return m.world.memo.get(_STORED, {})


def register(knowledge: Knowledge) -> None:
    knowledge.function(_main, *_MAIN, topic=Topic.CONFIG)
    knowledge.declared_options.append(_given_config)
    knowledge.function(
        _initialize, *each("hydra.*.", "initialize initialize_config_dir initialize_config_module")
    )
    knowledge.function(_compose, "hydra.*.compose", topic=Topic.CONFIG)
    knowledge.function(
        lambda m, name, arguments: m.new(Object(), _Store(), arguments.node),
        "hydra.core.config_store.ConfigStore.instance",
        topic=Topic.CONFIG,
    )
