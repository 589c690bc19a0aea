"""A project's config files. One is opened only when code reads it."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from dllint.config import Settings
from dllint.finding import Location
from dllint.paths import Speller
from dllint.source.decoding import CONFIG_SUFFIXES, Unreadable, decode_config, is_config, read_bytes
from dllint.source.discovery import is_excluded, is_inside, list_files, matches
from dllint.source.document import Document

if TYPE_CHECKING:
    from dllint.configs.reading import Reading
    from dllint.configs.tree import Tree


class ConfigFile:
    def __init__(self, path: str, data: bytes | str | Unreadable) -> None:
        self.path = path
        self._data = data
        content = data if isinstance(data, bytes) else str(data).encode("utf-8", "replace")
        self.digest = hashlib.sha1(content, usedforsecurity=False).hexdigest()

    @cached_property
    def document(self) -> Document | Unreadable:
        try:
            data = decode_config(self._data) if isinstance(self._data, bytes) else self._data
            return data if isinstance(data, Unreadable) else Document(self.path, data)
        except Unreadable as problem:
            return problem

    @cached_property
    def _reading(self) -> Reading:
        from dllint.configs.reading import Reading

        return Reading(self.document if isinstance(self.document, Document) else Document(self.path, ""))

    @property
    def tree(self) -> Tree:
        from dllint.configs.tree import Unread

        if isinstance(self.document, Document):
            return self._reading.tree
        # Large JSON files are data sets.
        return Unread(self.document.reason, self._reading.places[0], is_data=self.path.endswith(".json"))

    def count_of(self, words: Iterable[str]) -> int:
        """How many of the words the file's text holds."""
        data = self._data
        if isinstance(data, Unreadable):
            return 0
        return sum(word in data if isinstance(data, str) else word.encode() in data for word in words)

    def has_key(self, word: str) -> bool:
        """Whether the text spells the word as a key. This is for a file that does not parse."""
        text = self.document.code if isinstance(self.document, Document) else ""
        as_a_key = rf"""(?m)(?:^|[{{,] *)["']?{re.escape(word)}["']? *[:=]|^ +"{re.escape(word)}" *:"""
        return re.search(as_a_key, text) is not None

    def locate(self, index: int) -> Location:
        place = self._reading.places[index]
        if place.span is None:
            from dllint.configs.positions import span_in

            place.span = span_in(self.path, place.definition.document.cells[0].text, place.keys)
        return Location(self.path, None, *place.span)


# A file is parsed once for as long as it stays the same.
_version_of_file = lru_cache(maxsize=1024)(ConfigFile)


class Configs:
    """The disk as one analysis sees it. Nothing outside the root is read."""

    def __init__(
        self, root: str, settings: Settings, overlays: Mapping[str, str], *, is_a_project: bool = True
    ) -> None:
        self._root = root
        self._settings = settings
        self._overlays = dict(overlays)
        self._is_a_project = is_a_project
        self._speller = Speller()
        self._files: dict[str, ConfigFile | None] = {}
        self._listings: dict[str, list[str]] = {}

    def file(self, path: str) -> ConfigFile | None:
        if path not in self._files:
            is_read = is_config(path) and self._is_ours(path)
            self._files[path] = self._read(self._speller.stored_path(path)) if is_read else None
        return self._files[path]

    def under(self, folder: str) -> list[str]:
        """The configs at any depth below a folder, without the ignored ones."""
        if folder not in self._listings:
            # A script's folder that is no project may be a home folder, which is too much to walk.
            is_open = self._is_ours(folder) and os.path.isdir(folder)
            is_open = is_open and (self._is_a_project or folder != self._root)
            listing = list_files(folder, self._settings, CONFIG_SUFFIXES).files if is_open else []
            self._listings[folder] = [path for path in listing if is_config(path)]
        return self._listings[folder]

    @property
    def are_any_named(self) -> bool:
        return bool(self._settings.config_files)

    def is_named(self, path: str) -> bool:
        """Whether the `config-files` setting names the file."""
        return matches(self._settings.config_files, path, self._settings.base)

    def version(self, path: str) -> object:
        """A file's digest; or, where the path ends in a separator, the list of configs under that folder."""
        if path.endswith(os.sep):
            return self.under(path.rstrip(os.sep))
        file = self.file(path)
        return file and file.digest

    def __getstate__(self) -> dict[str, object]:
        """Leaves out the files and listings, which a spawned process reads again."""
        return {**self.__dict__, "_files": {}, "_listings": {}}

    def _is_ours(self, path: str) -> bool:
        is_ours = "\0" not in path and is_inside(path, self._root)
        return is_ours and (path == self._root or not is_excluded(path, self._settings))

    def _read(self, path: str) -> ConfigFile | None:
        if path in self._overlays:
            return _version_of_file(path, self._overlays[path])
        try:
            return _version_of_file(path, read_bytes(path)) if os.path.isfile(path) else None
        except Unreadable as problem:
            return ConfigFile(path, problem)
