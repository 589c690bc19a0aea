"""The definitions and statements that may store into a global when their module is imported."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dllint.index.index import Index
from dllint.index.module import Module, is_plain_import
from dllint.index.project import Target
from dllint.syntax.outline import WORD, Definition

# Functions that hand on to the one that stores.
_MAX_LEVELS = 2
# With more files than this to read, only those that spell the key are.
_MAX_FILES = 40


def registrants(index: Index, holder: Definition, key: str | None) -> tuple[list[Definition], bool]:
    """The definitions that may store into the global that `holder` makes, and whether those are all.

    The ones that spell the key come first.
    """
    project = index.project
    ways = _ways_in(index, holder)
    paths = {path for word in ways.values() for path in project.search(word)}
    paths.update(
        path for definition in ways if definition.kind == "class" for path in _descendants(index, definition)
    )
    is_whole = len(paths) <= _MAX_FILES
    if not is_whole:
        words = WORD.findall(key or "")
        paths.intersection_update(project.search(max(words, key=len)) if words else ())
    modules = filter(None, map(project.module, sorted(paths)))
    found = [
        definition
        for module in modules
        for definition in module.body.definitions
        if _registers(index, module, definition, ways)
    ]
    return sorted(found, key=lambda definition: not spells(index, definition, key)), is_whole


def spells(index: Index, definition: Definition, key: str | None) -> bool:
    """Whether a definition may register under the key. Only running it tells for sure."""
    if key is None:
        return False
    index.project.note_text(definition)
    return definition.name.lower() == key.lower() or bool(
        re.search(rf"[\"'(]{re.escape(key)}[\"')]", definition.source)
    )


def _ways_in(index: Index, holder: Definition) -> dict[Definition, str]:
    """The global, its class, and what names those in its module, each with the word that code uses for it."""
    module = index.project.module_of(holder)
    while holder.parent is not None:
        holder = holder.parent
    ways = {
        definitions[0]: name for name, definitions in module.body.binders.items() if definitions[0] is holder
    }
    for _ in range(_MAX_LEVELS):
        words = set(ways.values())
        for name, (definition, *_) in module.body.binders.items():
            parts = [definition, *definition.members]
            is_a_helper = definition.kind != "class" or any(
                part.name == "__init_subclass__" for part in parts
            )
            if is_a_helper and words & index.words(definition) and not is_plain_import(definition):
                ways.setdefault(definition, name)
    return ways


def _descendants(index: Index, cls: Definition) -> Iterator[str]:
    """The files that may hold a subclass of a subclass, if the class is told of those."""
    if index.method(cls, "__init_subclass__"):
        for user in index.users(cls):
            yield from index.project.search(user.name) if user.kind == "class" else ()


def _registers(index: Index, module: Module, definition: Definition, ways: dict[Definition, str]) -> bool:
    is_a_way_itself = definition.kind == "statement" and definition in ways
    return not is_a_way_itself and any(used in ways for used in used_on_import(index, module, definition))


def used_on_import(index: Index, module: Module, definition: Definition) -> Iterator[Target | None]:
    """What a top-level definition may hand something to, or store into, when its module is imported."""
    if definition.kind == "statement":
        if not is_plain_import(definition) and module.runs_on_import(definition):
            summary = index.summary(definition)
            chains = [*summary.calls, *(summary.reads if summary.stores else ())]
            yield from (index.resolve(module, chain) for chain in chains)
        return
    hooks = index.method(definition, "__init_subclass__") if definition.kind == "class" else []
    yield from (hook.parent for hook in hooks if hook.parent is not definition)
    yield from (index.resolve(module, decorator) for decorator in index.summary(definition).decorators)
