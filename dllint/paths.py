"""One spelling for each path, since paths are compared as text.

Windows and macOS accept a name in any letter case, macOS in any Unicode normal form, and Windows also by its
8.3 short name. A path from outside is respelt as its folders list it, which is how discovery finds it.
"""

from __future__ import annotations

import os
import unicodedata
from contextlib import suppress


class Speller:
    """Respells many paths, and lists each folder once at most. It does not see later changes on disk."""

    def __init__(self) -> None:
        self._stored: dict[str, str] = {}
        self._listings: dict[str, set[str]] = {}

    def stored_path(self, path: str) -> str:
        """The absolute path as its folders list it, with links kept.

        A part that does not exist stays as it was typed.
        """
        absolute = os.path.abspath(path)
        drive, below = os.path.splitdrive(absolute)
        names = below.lstrip(os.sep)
        stored = (drive.upper() if drive.endswith(":") else drive) + below.removesuffix(names)
        for name in filter(None, names.split(os.sep)):
            typed = os.path.join(stored, name)
            if typed not in self._stored:
                self._stored[typed] = os.path.join(stored, self._listed_name(stored, name))
            stored = self._stored[typed]
        return stored

    def _listed_name(self, folder: str, name: str) -> str:
        path = os.path.join(folder, name)
        if not os.path.lexists(path) or not _may_have_other_spellings(folder, name):
            return name
        listed = self._listing(folder)
        if name in listed:
            return name
        # Case alone comes first, because NTFS can hold two normal forms of one name.
        for fold in (str.lower, folded):
            for entry in listed:
                if fold(entry) == fold(name):
                    return entry
        real_folder, long_name = os.path.split(os.path.realpath(path))
        return long_name if real_folder == os.path.realpath(folder) else name

    def _listing(self, folder: str) -> set[str]:
        if folder not in self._listings:
            self._listings[folder] = set()
            with suppress(OSError):
                self._listings[folder].update(os.listdir(folder))
        return self._listings[folder]


def stored_path(path: str) -> str:
    return Speller().stored_path(path)


def composed(text: str) -> str:
    """The text in NFC, which keyboards and git write. The Finder decomposes the names that it writes."""
    return unicodedata.normalize("NFC", text)


def folded(name: str) -> str:
    return composed(name).casefold()


def _may_have_other_spellings(folder: str, name: str) -> bool:
    """Spares listing a folder that tells cases apart, which may be huge."""
    return not name.isascii() or "~" in name or os.path.lexists(os.path.join(folder, name.swapcase()))
