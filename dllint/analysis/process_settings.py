"""Which files change a setting of the whole process, and which programs import those."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from dllint.domains.process_settings import ProcessSettings
from dllint.graphs import closure
from dllint.index.index import Index
from dllint.index.module import Module
from dllint.index.vocabulary import Topic

_SETTINGS = (Topic.DEFAULT_DEVICE, Topic.DEFAULT_DTYPE, Topic.COLLATE_TABLE, Topic.WORKER_INFO)


class FileSettings(NamedTuple):
    """The settings of the whole process that one file touches."""

    # The settings that the file touches, as the bits of a `Topic`.
    settings: int
    importers: list[str]
    # If importing it chooses a start method: the files whose import does so through it.
    chooses_for: list[str]


def settings_of(index: Index, module: Module) -> FileSettings | None:
    project = index.project
    settings = sum(int(topic) for topic in _SETTINGS if any(index.about(module, topic)))
    chooses = any(map(module.is_run_by_import, index.about(module, Topic.START_METHOD)))
    if not settings and not chooses:
        return None
    importers = sorted(closure([module.path], project.importers_of)) if settings else []
    return FileSettings(
        settings, importers, sorted(project.importing_at_once(module.path)) if chooses else []
    )


def combined(by_path: Mapping[str, FileSettings | None]) -> ProcessSettings:
    files = {path: own for path, own in by_path.items() if own}
    return ProcessSettings(
        {path: (Topic(own.settings), own.importers) for path, own in files.items() if own.settings},
        {path: own.chooses_for for path, own in files.items() if own.chooses_for},
    )
