"""What a result rests on, so that it can be kept until one of those changes.

A read is a string. The path of a source file stands for its outline, and a function's key for its text.
The path of a config stands for its text, and that of a folder, ending in a separator, for its configs.
"""

from __future__ import annotations

import os
from array import array
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterable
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
_FEW_READS = 16


class Remembered:
    """An answer that is kept. Using it stands for all of its reads."""

    __slots__ = ("answer", "nested", "plain")

    def __init__(self, answer: Any, reads: Iterable[Read]) -> None:
        self.answer = answer
        plain, nested = _parted(reads)
        self.plain, self.nested = tuple(plain), tuple(nested)


Read = str | Remembered


def _parted(reads: Iterable[Read]) -> tuple[set[str], list[Remembered]]:
    """The strings, and the other reads. Most answers rest on a few strings, which then take their place."""
    plain: set[str] = set()
    nested = []
    for read in reads:
        if isinstance(read, str):
            plain.add(read)
        elif read.nested or len(read.plain) > _FEW_READS:
            nested.append(read)
        else:
            plain.update(read.plain)
    return plain, nested


def flattened(reads: Iterable[Read]) -> set[str]:
    plain, pending = _parted(reads)
    seen = set(pending)
    for remembered in pending:
        plain.update(remembered.plain)
        for inner in remembered.nested:
            if inner not in seen:
                seen.add(inner)
                pending.append(inner)
    return plain


@lru_cache(maxsize=2**17)
def number(read: str) -> int:
    """A checksum of a read. A collision only makes a result be worked out again."""
    return crc32(read.encode("utf-8", "replace"))


def packed(reads: Iterable[str]) -> str:
    """The reads' checksums as one text, which JSON stores many times faster than a list."""
    return b2a_base64(array("I", map(number, reads)), newline=False).decode()


def unpacked(text: str) -> Iterable[int]:
    return array("I", a2b_base64(text))


def is_of_configs(read: str) -> bool:
    return (is_config(read) or read.endswith(os.sep)) and os.path.isabs(read)
