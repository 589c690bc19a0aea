"""The changes on disk that may change the findings."""

from __future__ import annotations

import os

from lsprotocol import types
from pygls.uris import to_fs_path

from dllint.source.decoding import CONFIG_SUFFIXES, SUFFIXES

_ENDINGS = (*SUFFIXES, *CONFIG_SUFFIXES)

WATCHERS = [
    *(types.FileSystemWatcher(f"**/*{ending}") for ending in _ENDINGS),
    types.FileSystemWatcher("**/.gitignore"),
    # A folder that is moved or deleted is one event, with none for its files, and no pattern picks folders.
    types.FileSystemWatcher("**/*", types.WatchKind.Create | types.WatchKind.Delete),
]


def matters(event: types.FileEvent) -> bool:
    # What is gone may have been a folder.
    if event.type == types.FileChangeType.Deleted or event.uri.endswith((*_ENDINGS, "/.gitignore")):
        return True
    return os.path.isdir(to_fs_path(event.uri) or "")
