"""The names that matter, which libraries register, and what each is about."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntFlag, auto
from typing import Generic, TypeVar

T = TypeVar("T")


class Topic(IntFlag):
    NONE = 0
    # Making one of these.
    LOADER = auto()
    DATASET = auto()
    # `TensorDataset` and `random_split`, whose use can be wrong with no loader in sight.
    SPLIT = auto()
    SAMPLER = auto()
    PIPELINE = auto()
    TRANSFORM = auto()
    DATA_MODULE = auto()
    MODEL = auto()
    TRAINER = auto()
    OPTION = auto()
    # Reading a config file.
    CONFIG = auto()
    # Finding a class or a module by a name that is a value.
    LOOKUP = auto()
    UNPICKLABLE = auto()
    # A tensor that is on the CPU unless a device is given.
    TENSOR = auto()
    # An image or a text, as a model's input.
    INPUT = auto()
    # Doing one of these.
    DEVICE = auto()
    MOVE = auto()
    TRAIN = auto()
    EVAL = auto()
    BACKWARD = auto()
    NO_GRAD = auto()
    # Loading trained weights.
    WEIGHTS = auto()
    DROPOUT = auto()
    # Wrapping a model so that it moves its own inputs.
    PARALLEL = auto()
    LOGARITHM = auto()
    PROCESS = auto()
    START_METHOD = auto()
    SEED = auto()
    WORKER_INFO = auto()
    # Making an object fit to be pickled.
    RELEASE = auto()
    # Changing an object or a global.
    STORE = auto()
    # Settings of the whole program.
    DEFAULT_DEVICE = auto()
    DEFAULT_DTYPE = auto()
    COLLATE_TABLE = auto()


class Registry(Generic[T]):
    """Things by dotted name. `pkg.*.Name` is that name anywhere in a package; `pkg.mod.*` all below it."""

    def __init__(self) -> None:
        self.entries: dict[str, T] = {}
        self._answers: dict[str, T | None] = {}

    def add(self, entry: T, names: Iterable[str]) -> None:
        self.entries.update(dict.fromkeys(names, entry))
        self._answers.clear()

    def packages(self) -> set[str]:
        return {name.partition(".")[0] for name in self.entries}

    def get(self, name: str) -> T | None:
        if name not in self._answers:
            parts = name.split(".")
            prefixes = [".".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]
            patterns = [name, *(f"{p}.*.{parts[-1]}" for p in prefixes), *(f"{p}.*" for p in prefixes)]
            self._answers[name] = next((self.entries[p] for p in patterns if p in self.entries), None)
        return self._answers[name]

    def exports(self, module: str, name: str) -> bool:
        """Whether `from module import *` is known to bring the name."""
        known = self.get(f"{module}.{name}")
        # A package-wide pattern would claim any unknown name.
        return known is not None and (name[0].isupper() or known is not self.get(f"{module}.{name}_"))


@dataclass
class Vocabulary:
    names: Registry[Topic] = field(default_factory=Registry)
    # Methods, whatever they are called on.
    methods: dict[str, Topic] = field(default_factory=dict)
    # Attributes and keywords.
    members: dict[str, Topic] = field(default_factory=dict)
    # Dotted names from the settings, which hold even for what the project defines.
    taught: frozenset[str] = frozenset()
    _spellings: dict[Topic, set[str]] = field(default_factory=dict, init=False)

    def spellings(self, topics: Topic) -> set[str]:
        """The words, aliases aside, that code must have to be about any of these.

        One that counts only where it is called ends in `(`.
        """
        if topics not in self._spellings:
            self._spellings[topics] = self._spelt(topics)
        return self._spellings[topics]

    def _spelt(self, topics: Topic) -> set[str]:
        words = set()
        for name, topic in self.names.entries.items():
            if wanted := topic & topics:
                word = name.rpartition(".")[2]
                words.add(f"{word}(" if wanted == Topic.TENSOR else word)
        words.update(f"{name}(" for name, topic in self.methods.items() if topic & topics)
        words.update(name for name, topic in self.members.items() if topic & topics)
        return {word for word in words if not word.startswith("*")}
