"""What has been read from disk, kept for as long as the files stay the same."""

from __future__ import annotations

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from dllint.configs.files import Configs
from dllint.index.module import Module
from dllint.index.reads import INSTALLED
from dllint.source.decoding import Unreadable, decode, is_notebook, read_bytes
from dllint.source.document import Document
from dllint.source.environment import Environment
from dllint.syntax.tree import Binding

# A file this young may change again without its time stamp moving.
_SETTLED_NANOSECONDS = 2 * 10**9
_WORD_BYTES = bytes(b if b >= 128 or chr(b).isalnum() or b == ord("_") else ord(" ") for b in range(256))
# Up to this many words are looked for one by one, which takes no list of a file's words.
FEW_WORDS = 8
# A table of all words costs about as much as looking for this many, so it is made once they have been.
_SCANS_FOR_A_TABLE = 40
# How each script that `verify --keep` saves begins.
REPRODUCER_HEADER = "# dllint reproducer for "


def is_reproducer(data: bytes) -> bool:
    """Whether `verify` saved this script. It repeats a fault on purpose, and is no part of the project."""
    return data.startswith(REPRODUCER_HEADER.encode())


class Problem(NamedTuple):
    reason: str
    cell: int | None
    line: int


class File:
    """One version of a file. Everything beyond its digest is worked out when first asked for."""

    def __init__(self, path: str, data: bytes | str | Unreadable) -> None:
        self.path = path
        self._data = data
        content = data if isinstance(data, bytes) else str(data).encode("utf-8", "replace")
        self.digest = hashlib.sha1(content, usedforsecurity=False).hexdigest()
        self.is_reproducer = is_reproducer(content)

    @cached_property
    def module(self) -> Module | Unreadable:
        if isinstance(self._data, Unreadable):
            return self._data
        try:
            module = Module(Document(self.path, self._data))
        except Unreadable as problem:
            self._data = problem
            return problem
        self._data = module.document.code
        return module

    @cached_property
    def problem(self) -> Problem | None:
        """Why the file, or all of it from some line on, is not read."""
        module = self.module
        if isinstance(module, Unreadable):
            return Problem(module.reason, None, module.line)
        document = module.document
        for start, end in document.unclosed_strings:
            # The other cells of a notebook still run, and one of prose is no loss.
            if not document.is_notebook or "(" in document.code[start:end]:
                line = document.line_at(start)
                at = document.locate(line, 1, line, 1)
                return Problem("a string is never closed", at.cell, at.line)
        return None

    @cached_property
    def words(self) -> str | Unreadable:
        """The distinct words, comments included, each between spaces: a quick test before any outline."""
        data = self._data
        if isinstance(data, bytes) and not is_notebook(self.path):
            try:
                text = decode(data)
            except Unreadable as problem:
                return problem
        elif isinstance(self.module, Unreadable):
            return self.module
        else:
            text = self.module.document.code
        words = set(text.encode("utf-8", "replace").translate(_WORD_BYTES).split())
        return f" {b' '.join(words).decode()} "

    def held(self, words: Collection[str]) -> set[str]:
        """The words, among those given, that the file holds."""
        if len(words) > FEW_WORDS:
            return set(words).intersection(self.words.split()) if isinstance(self.words, str) else set()
        likely = filter(self._may_hold, words)
        return {word for word in likely if isinstance(self.words, str) and f" {word} " in self.words}

    def imports_naming(self, names: Collection[str]) -> list[Binding]:
        """The imports that have one of the names in them, or all imports if the file edits `sys.path`."""
        if not self.held(names) or isinstance(self.module, Unreadable):
            return []
        if self.module.edits_path:
            return self.module.imports
        return [
            binding
            for binding in self.module.imports
            if any(part in names for part in (*(binding.loads or binding.module).split("."), binding.member))
        ]

    def _may_hold(self, word: str) -> bool:
        data = self._data
        if "words" in self.__dict__ or isinstance(data, Unreadable):
            return True
        if not word.isascii() or is_notebook(self.path):
            return True
        return word in data if isinstance(data, str) else word.encode() in data


class Files(dict[str, File]):
    """One version of a project's scripts and notebooks, by path and in order."""

    def __init__(
        self,
        files: Mapping[str, File],
        configs: Configs,
        environment: Environment | None = None,
        installed: Store | None = None,
    ) -> None:
        """`installed` keeps the files of the environment's packages."""
        super().__init__(files)
        self.configs = configs
        self.environment = environment or Environment()
        self.installed = installed or Store()
        # The files that hold each word that has been looked for.
        self.holders: dict[str, list[str]] = {}
        self._scans = 0

    def version(self, read: str) -> object:
        """The version of something besides these files: a config, a folder of them, or what is installed."""
        if not read.startswith(INSTALLED):
            return self.configs.version(read)
        try:
            status = os.stat(read.removeprefix(INSTALLED))
        except OSError:
            return None
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size

    def holding(self, word: str) -> list[str]:
        if word not in self.holders:
            self._scans += 1
            if self._scans <= _SCANS_FOR_A_TABLE:
                self.holders[word] = [path for path, file in self.items() if file.held((word,))]
            else:
                self.holders[word] = self._by_word.get(word, [])
        return self.holders[word]

    @cached_property
    def _by_word(self) -> dict[str, list[str]]:
        table = defaultdict(list)
        for path, file in self.items():
            if isinstance(file.words, str):
                for word in file.words.split(" "):
                    table[word].append(path)
        return table


class Store:
    def __init__(self) -> None:
        self._files: dict[str, tuple[object, File]] = {}

    def __iter__(self) -> Iterator[File]:
        return (file for _, file in self._files.values())

    def current(self, path: str, overlays: Mapping[str, str]) -> File:
        stamp = None if path in overlays else _stamp(path)
        known_stamp, known = self._files.get(path, (None, None))
        if known is not None and stamp is not None and stamp == known_stamp:
            return known
        try:
            file = File(path, overlays[path] if path in overlays else read_bytes(path))
        except Unreadable as problem:
            file = File(path, problem)
        if known is not None and known.digest == file.digest:
            file = known
        self._files[path] = (stamp, file)
        return file


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    if time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) < _SETTLED_NANOSECONDS:
        return None
    return (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
