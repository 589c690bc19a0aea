"""Expands wildcards in paths, which the shells of Windows leave to the program."""

from __future__ import annotations

import glob
import os

from dllint.config import UsageError
from dllint.source.decoding import CONFIG_SUFFIXES, SUFFIXES
from dllint.source.discovery import SKIPPED_FOLDERS, has_suffix


def expanded(word: str) -> list[str]:
    """The sources, configs and folders that `*`, `?` and `**` match. Brackets are part of a name."""
    if os.path.lexists(word) or not ("*" in word or "?" in word):
        return [word]
    # `**\*.py` is not meant to name every file of a virtual environment.
    skipped = SKIPPED_FOLDERS.difference(_names(word))
    found = [
        path
        for path in glob.glob(word.replace("[", "[[]"), recursive=True)
        if skipped.isdisjoint(_names(path))
        and (os.path.isdir(path) or has_suffix(os.path.basename(path), SUFFIXES + CONFIG_SUFFIXES))
    ]
    if not found:
        raise UsageError(f"{word} matches no Python file, notebook, config or folder")
    return sorted(found)


def _names(path: str) -> list[str]:
    return os.path.normpath(path).split(os.sep)
