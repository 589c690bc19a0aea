"""Puts together all that the interpreter is told."""

from __future__ import annotations

from functools import lru_cache

from dllint import libraries
from dllint.analysis import following, unknowns, workers
from dllint.config import Settings
from dllint.domains.handles import Handle
from dllint.domains.loaders import shared_state
from dllint.flow import exceptions
from dllint.flow.core.knowledge import Knowledge
from dllint.flow.intrinsics import inspection, python, wrappers
from dllint.flow.modules import lookups
from dllint.index.vocabulary import Vocabulary
from dllint.libraries.torch.loaders import LoaderKind


def knowledge_for(settings: Settings) -> Knowledge:
    """What is built in, plus the team's own loader classes and unpicklable types."""
    return _knowledge(settings.loader_classes, settings.unpicklable_types)


@lru_cache(maxsize=8)
def _knowledge(loader_classes: tuple[str, ...], unpicklable_types: tuple[str, ...]) -> Knowledge:
    knowledge = Knowledge(vocabulary=Vocabulary(taught=frozenset(loader_classes + unpicklable_types)))
    language = (python, exceptions, inspection, lookups, wrappers)
    for part in (*language, libraries, shared_state, following, unknowns, workers):
        part.register(knowledge)
    knowledge.kind(LoaderKind(), *loader_classes)
    knowledge.kind(Handle("of a type that the settings list"), *unpicklable_types)
    return knowledge
