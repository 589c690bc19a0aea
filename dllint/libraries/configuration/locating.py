"""From a path in the code to one of the project's files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from dllint.config import folders_above
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Value, usual_text
from dllint.flow.text import fragments
from dllint.source.discovery import is_inside


def find(m: Machine, path: Value, exists: Callable[[str], bool], start: str | None = None) -> str | None:
    """The file or folder that a path names.

    A relative path starts at `start`, or without that at any folder above the program.
    """
    text = usual_text(path)
    if text is None:
        # An unknown folder before a known name is most often the project's own.
        _, _, tail = fragments(path).rpartition("{}")
        text, start = tail.lstrip("/") if tail.startswith("/") else "", None
    if not text or "\0" in text:
        return None
    folders = _working_folders(m) if start is None else [start]
    candidates = (os.path.normpath(os.path.join(folder, text)) for folder in folders)
    return next(filter(exists, dict.fromkeys(candidates)), None)


def _working_folders(m: Machine) -> Iterator[str]:
    for module in (m.root.module, m.frame.scope.module):
        yield from (folder for folder in folders_above(module.path) if is_inside(folder, m.project.root))
