"""What a result rests on, so that it can be kept until one of those changes.

A read is a string. The path of a source file stands for its outline, and a function's key for its text.
The path of a config stands for its text, and that of a folder, ending in a separator, for its configs.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from zlib import crc32

from dllint.source.decoding import is_config

# Before a word: the files that hold it.
SEARCH = "?"
# Before a name: the files that are called so.
NAMESAKES = "="
# Before a path: all of its text.
TEXT = "*"
# Before a path: its imports.
IMPORTS = "<"
# Before anything that the plan says.
PLAN = "!"
# Before the path of an installed file or folder: its size and time.
INSTALLED = "&"
# Which files there are.
LISTING = "+"


@dataclass(eq=False, slots=True)
class Remembered:
    """An answer that is kept. Using it stands for all of its reads."""

    answer: Any
    reads: tuple[Read, ...]


Read = str | Remembered


def flattened(reads: Iterable[Read]) -> set[str]:
    seen = set(reads)
    pending = [read for read in seen if isinstance(read, Remembered)]
    for remembered in pending:
        fresh = set(remembered.reads) - seen
        seen |= fresh
        pending += [read for read in fresh if isinstance(read, Remembered)]
    return {read for read in seen if isinstance(read, str)}


@lru_cache(maxsize=2**17)
def number(read: str) -> int:
    """A checksum of a read. A collision only makes a result be worked out again."""
    return crc32(read.encode("utf-8", "replace"))


def is_of_configs(read: str) -> bool:
    return (is_config(read) or read.endswith(os.sep)) and os.path.isabs(read)
