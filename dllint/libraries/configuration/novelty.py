"""Which of many configs are worth a run: those that say something new about data."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

from dllint.configs.tree import Branch, Keys, Leaf, Row, Tree, dotted, literal
from dllint.domains import hints
from dllint.flow.core.machine import Machine
from dllint.index.vocabulary import Topic
from dllint.libraries.torch.loader_arguments import KEYWORDS
from dllint.syntax.outline import Definition

T = TypeVar("T")

_NAME = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*")
_STEPS = Topic.TRANSFORM | Topic.PIPELINE
_DATA = _STEPS | Topic.LOADER | Topic.DATASET | Topic.SAMPLER | Topic.DATA_MODULE


def novel(m: Machine, known: Tree | None, candidates: Iterable[tuple[T, Tree]]) -> Iterator[T]:
    """Yields the candidates that say something new.

    With no `known` config, the first always counts as new.
    """
    seen = set(_statements(m, known, ())) if known else None
    for candidate, tree in candidates:
        statements = set(_statements(m, tree, ()))
        if seen is None or not statements <= seen:
            seen = statements | (seen or set())
            yield candidate


def _statements(m: Machine, tree: Tree, keys: Keys, is_step: bool = False) -> Iterator[Hashable]:
    if isinstance(tree, Branch):
        is_step = any(_topic(m, literal(part)) & _STEPS for part in tree.entries.values())
        for key, part in tree.entries.items():
            yield from _statements(m, part, (*keys, key), is_step)
    elif isinstance(tree, Row):
        for item in tree.items:
            yield from _statements(m, item, keys, is_step)
    elif isinstance(tree, Leaf) and keys:
        if is_step or _names_data(m, tree.value, keys):
            yield keys, tree.value
        elif keys[-1] in KEYWORDS or hints.is_worker_count(str(keys[-1])):
            yield keys, bool(tree.value)


def _topic(m: Machine, name: object) -> Topic:
    return m.index.topic_of(name) if isinstance(name, str) and "." in name else Topic.NONE


def _names_data(m: Machine, name: object, keys: Keys) -> bool:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        return False
    module, _, last = name.rpartition(".")
    if not module:
        return bool(hints.DATA_CHOICE.search(dotted(keys)))
    path = m.project.imports.resolve(m.root.module.path, module)
    home = m.project.module(path) if path else None
    target = m.index.resolve(home, last) if home else None
    if not isinstance(target, Definition):
        return bool(_topic(m, name) & _DATA)
    is_a_model = m.index.topic_of(target) & Topic.MODEL
    return not is_a_model or any(m.index.is_about(member, Topic.LOADER) for member in target.members)
