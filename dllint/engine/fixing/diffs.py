"""A file's changes as a unified diff: for people to read, and for `patch` to apply."""

from __future__ import annotations

import difflib
import io
import os
import re
from collections.abc import Iterator

from dllint.fixes.applying.edits import split_lines
from dllint.source.decoding import is_notebook
from dllint.source.document import Document

_NO_NEWLINE = "\n\\ No newline at end of file\n"
_NEEDS_QUOTES = re.compile(rb'[\x00-\x1f"\\\x7f]')


def shown(path: str, start: str = os.curdir) -> str:
    try:
        return os.path.relpath(path, start).replace(os.sep, "/")
    except ValueError:
        return path


def readable_diff(path: str, before: str, after: str) -> Iterator[str]:
    """A diff by Python's lines, and for a notebook by cell."""
    pairs = [(shown(path), before, after)]
    if is_notebook(path):
        cells = zip(Document(path, before).cells, Document(path, after).cells, strict=True)
        pairs = [(f"{shown(path)}:cell {old.number}", old.text + "\n", new.text + "\n") for old, new in cells]
    for name, old, new in pairs:
        for line in difflib.unified_diff(split_lines(old), split_lines(new), name, name):
            yield line.rstrip("\r\n") + "\n" if line.endswith(("\n", "\r")) else line + _NO_NEWLINE


def exact_diff(path: str, before: bytes, after: bytes) -> Iterator[bytes]:
    """A diff of the file's own bytes. To `patch` and git, only a line feed ends a line."""
    # Fixing writes through a link, which `patch` refuses to do.
    name = _header(os.fsencode(shown(os.path.realpath(path), os.path.realpath(os.curdir))))
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    for line in difflib.diff_bytes(difflib.unified_diff, old, new, name, name):
        yield line if line.endswith(b"\n") else line + _NO_NEWLINE.encode()


def _header(name: bytes) -> bytes:
    """A bare name ends at its first space. Both tools read one that is quoted as in C."""
    escaped = _NEEDS_QUOTES.sub(lambda found: b"\\%03o" % ord(found[0]), name)
    return name if escaped == name and b" " not in name else b'"%s"' % escaped
