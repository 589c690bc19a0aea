"""Which files change a setting of the whole process, and which programs import those."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from dllint.domains.process_settings import ProcessSettings
from dllint.index.index import Index
from dllint.index.module import Module
from dllint.index.vocabulary import Topic

_SETTINGS = (Topic.DEFAULT_DEVICE, Topic.DEFAULT_DTYPE, Topic.COLLATE_TABLE, Topic.WORKER_INFO)
# Gives a file, and all whose imports lead to it.
Importers = Callable[[str], list[str]]


class FileSettings(NamedTuple):
    """The settings of the whole process that one file touches."""

    # The bits of a `Topic`.
    settings: int
    # Importing the file chooses a start method.
    chooses_on_import: bool


def settings_of(index: Index, module: Module) -> FileSettings | None:
    settings = sum(int(topic) for topic in _SETTINGS if any(index.about(module, topic)))
    chooses = any(map(module.is_run_by_import, index.about(module, Topic.START_METHOD)))
    return FileSettings(settings, chooses) if settings or chooses else None


def combined(
    by_path: Mapping[str, FileSettings | None], importing: Importers, importing_at_once: Importers
) -> ProcessSettings:
    files = {path: own for path, own in by_path.items() if own}
    return ProcessSettings(
        {path: (Topic(own.settings), importing(path)) for path, own in files.items() if own.settings},
        {path: importing_at_once(path) for path, own in files.items() if own.chooses_on_import},
    )
