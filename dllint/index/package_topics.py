"""What a name of an installed package is about. Little of the package is read for this."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dllint.index.packages import Source
from dllint.index.vocabulary import Topic
from dllint.syntax.outline import Definition

if TYPE_CHECKING:
    from dllint.index.index import Index

_KINDS = Topic.MODEL | Topic.DATASET | Topic.LOADER | Topic.DATA_MODULE
_MAX_DEFINITIONS = 60
# Code on the way to a loader has that word in it, so no other is parsed.
_LOADER = "oader"


def topic_of_installed(index: Index, name: str) -> Topic:
    """The topics of a class's bases, or `TRAINER` for whatever else may build a loader."""
    found = _definition(index, name)
    if not isinstance(found, Definition):
        return _listed(index, found)
    kind = _kind_of(index, found)
    return kind | Topic.TRAINER if not kind & _KINDS and _builds_a_loader(index, found) else kind


def _definition(index: Index, target: object) -> Definition | str | None:
    if not isinstance(target, str):
        return target if isinstance(target, Definition) else None
    found = index.project.installed(target)
    return found.module.by_name.get(found.name) if isinstance(found, Source) else found


def _listed(index: Index, name: str | None) -> Topic:
    return (index.vocabulary.names.get(name) if name else None) or Topic.NONE


def _lineage(index: Index, cls: Definition) -> list[Definition | str]:
    every: list[Definition | str] = [cls]
    for member in every:
        if isinstance(member, Definition):
            bases = (_definition(index, base) for base in index.ancestry(member)[1:])
            every += [base for base in bases if base is not None and base not in every]
    return every


def _kind_of(index: Index, definition: Definition) -> Topic:
    if definition.kind != "class":
        return Topic.NONE
    kind = Topic.NONE
    for base in _lineage(index, definition):
        if isinstance(base, str):
            kind |= _listed(index, base)
    return kind


def _builds_a_loader(index: Index, start: Definition) -> bool:
    if _LOADER not in start.document.masked:
        return False
    pending = [start]
    for definition in pending:
        if len(pending) > _MAX_DEFINITIONS:
            break
        if definition.kind == "class":
            if _kind_of(index, definition) & Topic.LOADER:
                return True
            onward = _methods_about_loaders(index, definition)
        else:
            called = _called_by(index, definition)
            if any(isinstance(name, str) and _listed(index, name) & Topic.LOADER for name in called):
                return True
            onward = [found for found in called if isinstance(found, Definition) and _LOADER in found.masked]
        pending += [found for found in onward if found.name and found not in pending]
    return False


def _methods_about_loaders(index: Index, cls: Definition) -> list[Definition]:
    classes = (base for base in _lineage(index, cls) if isinstance(base, Definition))
    return [method for base in classes for method in base.members if _LOADER in method.masked]


def _called_by(index: Index, function: Definition) -> list[Definition | str | None]:
    """What a function calls. One that does not spell "loader" is followed only within its own module."""
    module = index.project.module_of(function)
    targets = [index.resolve(module, chain) for chain in sorted(index.summary(function).calls)]
    if _LOADER not in function.masked:
        return [target for target in targets if isinstance(target, Definition)]
    return [_definition(index, target) for target in targets]
