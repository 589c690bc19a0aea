"""Where the sinks are: the places at which a fault can show. Only the index is asked."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Flag, auto
from typing import Literal

from dllint.domains import hints
from dllint.index.index import Index, in_order
from dllint.index.module import Module, is_plain_import
from dllint.index.vocabulary import Topic
from dllint.libraries.training.lightning import LOADER_HOOKS, MODEL_ENTRIES
from dllint.syntax.outline import Definition

# The first two run as they are; the others first make an instance of the class.
RootKind = Literal["function", "script", "dataset", "data-module", "forward", "layers"]


class Need(Flag):
    """The code that a rule's facts come from. Code that no selected rule needs is not run."""

    NOTHING = 0
    LOADERS = auto()
    DATASETS = auto()
    PIPELINES = auto()
    # Code that feeds a model.
    MODEL_CALLS = auto()
    FORWARDS = auto()
    LAYERS = auto()
    LOGARITHMS = auto()


# A value or a whole body that is left for the reader to fill in.
_BLANK = re.compile(r"[^=]= *\n|:\s*\Z|\breturn +\n")
_SETS_AN_ATTRIBUTE = re.compile(r"\.\s*\w+\s*(?::[^=\n]+)?=(?!=)")
_FILLS = re.compile(r"=[\s\\(]*(?:[\[{]|[\w.]*(?:list|[dD]ict)\s*\()")
_MOVING_METHODS = ("to", "cuda", "type_as")
MODEL_USES = Topic.MOVE | Topic.TRAIN | Topic.EVAL | Topic.BACKWARD | Topic.NO_GRAD | Topic.WEIGHTS
_ON_DEVICES = Topic.MOVE | Topic.DEVICE | Topic.TRAINER


class Sinks:
    """Tells from the index which definitions hold or lead to a sink that the selected rules need."""

    def __init__(self, index: Index, needs: Need) -> None:
        self._index = index
        self._module_of = index.project.module_of
        self._needs = needs
        self._forwards: dict[Definition, list[Definition]] = {}
        self._data = self._if(Need.LOADERS, Topic.LOADER)
        self._data |= self._if(Need.DATASETS, Topic.SPLIT) | self._if(
            Need.PIPELINES, Topic.PIPELINE | Topic.SPLIT
        )
        self._configs = self._if(Need.LOADERS | Need.PIPELINES | Need.MODEL_CALLS, Topic.CONFIG)
        self._weights = self._if(Need.MODEL_CALLS | Need.PIPELINES, Topic.WEIGHTS)
        self._uses = self._if(Need.MODEL_CALLS, MODEL_USES)
        self._tensors = self._if(Need.MODEL_CALLS, Topic.TENSOR)
        self.topics = self._data | self._weights | self._uses | self._if(Need.LOADERS, Topic.TRAINER)

    def _if(self, need: Need, topics: Topic) -> Topic:
        return topics if self._needs & need else Topic.NONE

    def _is_near(self, definition: Definition, topics: Topic) -> bool:
        """Whether a function, or any part of a method's class, is about one of the topics."""
        return any(
            self._index.is_about(part, topics)
            for part in (definition.parent.members if definition.parent else [definition])
        )

    def candidates(self, module: Module) -> list[Definition]:
        """Every class, and every function that has a word of some sink."""
        moves = self._uses & (Topic.MOVE | Topic.BACKWARD)
        topics = (self._data, self._configs, self._weights, moves, self._tensors)
        spelt = {definition for topic in topics for definition in self._index.spelling(module, topic)}
        spelt.update(self._naming_loaders(module))
        definitions = (*sorted(spelt, key=in_order), *self._defining(module))
        return list(
            dict.fromkeys(
                found
                for definition in definitions
                for found in (definition.parent, definition)
                if found and found.name
            )
        )

    def _defining(self, module: Module) -> dict[Definition, None]:
        """The classes, and the code that may make or patch one."""
        index = self._index
        return index.project.remembered(
            ("defining", module), lambda: dict.fromkeys(index.mentioning(module, ("class", "__getitem__")))
        )

    def _naming_loaders(self, module: Module) -> set[Definition]:
        index = self._index
        words = index.project.files[module.path].words if self._needs & Need.LOADERS else None
        return index.project.remembered(
            ("naming loaders", module),
            lambda: set(
                index.mentioning(module, hints.iterated_loaders_in(words if isinstance(words, str) else ""))
            ),
        )

    def is_loader_class(self, cls: Definition) -> bool:
        return bool(self._needs & Need.LOADERS) and self.is_a(cls, Topic.LOADER)

    def builds_data(self, definition: Definition) -> bool:
        if self._index.is_about(definition, self._data):
            return True
        if not self._needs & Need.DATASETS or definition not in self._defining(self._module_of(definition)):
            return False
        summary = self._index.summary(definition)
        is_patched = any(chain.endswith(".__getitem__") for chain in summary.given)
        return is_patched or (summary.makes_class and bool(self._index.topics(definition) & Topic.DATASET))

    def loads_weights(self, definition: Definition) -> bool:
        """Whether it loads weights outside a model's own class, where they would only start the training."""
        is_in_a_model = definition.parent is not None and self.is_a(definition.parent, Topic.MODEL)
        return self._index.is_about(definition, self._weights) and not is_in_a_model

    def reads_an_input(self, definition: Definition) -> bool:
        """Whether it reads an image or a text. For a statement, the whole module counts."""
        definitions = [definition] if definition.name else self._module_of(definition).body.definitions
        return any(self._index.reaches(part, Topic.INPUT) for part in definitions)

    def is_given_its_config(self, function: Definition) -> bool:
        """Whether a decorator gives the function a config, which makes it a program without any caller."""
        if not self._index.is_about(function, self._configs):
            return False
        module = self._module_of(function)
        decorators = (self._index.resolve(module, name) for name in self._index.summary(function).decorators)
        return any(self._index.topic_of(decorator) & Topic.CONFIG for decorator in decorators)

    def _iterates_a_loader(self, definition: Definition) -> bool:
        return definition in self._naming_loaders(self._module_of(definition)) and any(
            map(hints.is_iterated_loader, self._index.summary(definition).iterated)
        )

    def feeds_a_model(self, function: Definition) -> bool:
        """Whether the function trains a model, gives one batches, or restores one and reads its input."""
        if self._index.is_about(function, self._uses & Topic.BACKWARD):
            return True
        if self._iterates_a_loader(function) and self._is_near(function, self._uses):
            return True
        return self.loads_weights(function) and self.reads_an_input(function)

    def operates_on_tensors(self, function: Definition) -> bool:
        """Whether the function uses tensors whose device shows without a caller.

        A model's methods are left out, as they are run with its `forward`.
        """
        index = self._index
        if not self._uses or (function.parent and self.is_a(function.parent, Topic.MODEL)):
            return False
        if self._makes_cpu_tensor(function):
            return self._is_near(function, Topic.MOVE) or bool(index.topics(function) & Topic.MODEL)
        if not index.is_about(function, Topic.MOVE):
            return False
        summary = index.summary(function)
        words = (word for chain in summary.reads for word in chain.split("."))
        if "numpy" in summary.methods or any(map(hints.is_iterated_loader, words)):
            return True
        return index.reaches(function, Topic.INPUT | Topic.LOADER)

    def is_a_script(self, module: Module) -> bool:
        """Whether running its top level can reach a sink."""
        definitions = module.body.definitions
        statements = [
            definition
            for definition in definitions
            if not definition.name and not is_plain_import(definition)
        ]
        if any(
            self.builds_data(definition) or self._iterates_a_loader(definition) for definition in statements
        ):
            return True
        # A loop alone makes no program of a package's module.
        is_in_a_package = self._index.project.imports.top_package(module.path) is not None
        if module.has_main_guard or (
            module.is_program and (module.document.is_notebook or not is_in_a_package)
        ):
            # What a config or a text names is out of the index's sight.
            anywhere = self._configs | self._if(Need.LOADERS, Topic.LOOKUP)
            return self._index.may_lead_to(statements, self.topics | self._tensors | anywhere)
        return any(
            "(" in definition.masked and self._calls_a_sink(module, definition) for definition in statements
        )

    def _calls_a_sink(self, module: Module, statement: Definition) -> bool:
        """Whether a statement calls a sink. Naming one is not enough in a library's top level."""
        index = self._index
        if index.topics(statement) & self.topics:
            return True
        called = (index.resolve(module, chain) for chain in index.summary(statement).calls)
        own = [found for found in called if isinstance(found, Definition)]
        if self._uses and any(self.is_a(found, Topic.MODEL) for found in own):
            return True
        return bool(own) and index.reaches(statement, self.topics)

    def builds_loader(self, definition: Definition) -> bool:
        return self._index.reaches(definition, Topic.LOADER)

    def is_a(self, cls: Definition, topic: Topic) -> bool:
        return bool(self._index.topic_of(cls) & topic)

    def is_run_with_its_class(self, method: Definition) -> bool:
        if method.parent is None:
            return False
        if self.is_a(method.parent, Topic.DATASET):
            return method.name in ("__init__", "__getitem__") and bool(self._needs & Need.DATASETS)
        return method.name in (*LOADER_HOOKS, "setup", "__init__") and self._is_data_module(method.parent)

    def _is_data_module(self, cls: Definition) -> bool:
        own = {member.name for member in cls.members}
        is_declared = bool(own & {"setup", "__init__"}) and self.is_a(cls, Topic.DATA_MODULE)
        return bool(self._needs & Need.LOADERS) and (is_declared or bool(own & LOADER_HOOKS.keys()))

    def class_roots(self, cls: Definition) -> Iterator[RootKind]:
        if self.is_a(cls, Topic.DATASET):
            if self._needs & Need.DATASETS:
                yield "dataset"
            return
        if self._is_data_module(cls):
            yield "data-module"
        if self.is_a(cls, Topic.MODEL):
            if self.below_forward(cls):
                yield "forward"
            if self._needs & Need.LAYERS and self._may_hold_loose_layers(cls):
                yield "layers"

    def below_forward(self, cls: Definition) -> list[Definition]:
        """`forward` and the class's own methods that it calls, if any of them has something to check."""
        if cls not in self._forwards:
            members = cls.members if self._needs & Need.FORWARDS else ()
            logarithms = self._if(Need.LOGARITHMS, Topic.LOGARITHM)
            checked = {m for m in members if self._makes_cpu_tensor(m) or self._index.is_about(m, logarithms)}
            entries = [member for member in members if checked and member.name in MODEL_ENTRIES]
            reached = (found for entry in entries for found in self._index.dispatched(cls, entry))
            methods = [method for method in dict.fromkeys(reached) if method.parent is cls]
            self._forwards[cls] = [] if checked.isdisjoint(methods) else methods
        return self._forwards[cls]

    def _makes_cpu_tensor(self, definition: Definition) -> bool:
        made = set(self._index.naming(definition, Topic.TENSOR))
        shapes = (
            [shape for shape in self._index.summary(definition).shapes if shape.chain in made] if made else []
        )
        if made.difference(shape.chain for shape in shapes):
            return True
        return any(
            {"device", "**"}.isdisjoint(keywords) and then not in _MOVING_METHODS
            for _, keywords, then in shapes
        )

    def _may_hold_loose_layers(self, cls: Definition) -> bool:
        index = self._index
        # Most methods need not be parsed to know that they keep no container.
        keeping = (m for m in cls.members if _SETS_AN_ATTRIBUTE.search(m.masked) and _FILLS.search(m.masked))
        calls = (chain for member in keeping for chain in index.summary(member).contained)
        return any(self._may_give_a_model(cls, chain) for chain in calls)

    def _may_give_a_model(self, cls: Definition, chain: str) -> bool:
        index = self._index
        target = index.resolve(index.project.module_of(cls), chain)
        if index.topic_of(target) & Topic.MODEL or target == "copy.deepcopy":
            return True
        makers = [target] if isinstance(target, Definition) else index.method(cls, chain.partition(".")[2])
        return any(maker.kind == "def" and index.reaches(maker, Topic.MODEL) for maker in makers)

    def may_name_a_device(self, module: Module) -> bool:
        """If no program that uses a model names a device, the model's `forward` is not worth running."""
        if self._needs & Need.LOGARITHMS:
            return True
        return any(self._index.reaches(definition, _ON_DEVICES) for definition in module.definitions)


def is_missed_if_unread(index: Index, definition: Definition) -> bool:
    """A script's every statement is parsed, but a stray shell command or an exercise's blank is no loss."""
    if definition.document.is_notebook and _BLANK.search(definition.masked):
        return False
    return bool(definition.name or index.topics(definition) & (Topic.LOADER | Topic.DATASET | Topic.PIPELINE))
