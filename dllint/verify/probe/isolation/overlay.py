"""Copy on write for files: a process sees its own changes, and the real files stay as they are.

This lets a script make its log and a dataset fill its cache. What it does not divert is refused.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import pathlib
import shutil
import tempfile
from collections.abc import Callable, Iterable
from typing import Any

from ..imports import surround
from .confinement import WRITE_FLAGS

_MAX_COPIED_BYTES = 64 * 2**20
_READERS = ("stat", "lstat", "access", "chdir", "path.exists", "path.lexists", "path.isdir", "path.isfile")


class Overlay:
    def __init__(self, home: str, on_write: Callable[[str], None]) -> None:
        """`home` is the scratch folder. `on_write` is told of each file that is diverted, except a log."""
        self._home, self._on_write = os.path.normcase(home) + os.sep, on_write
        self._root = tempfile.mkdtemp(prefix="files", dir=home)
        # From a real path to its stand-in. One that does not exist stands for a file that was removed.
        self._stand_ins: dict[str, str] = {}

    def install(self) -> None:
        for module in ("builtins", "io"):
            surround(module, "open", self._open)
        surround("os", "open", self._open_descriptor)
        for name in _READERS:
            surround("os", name, self._read)
        surround("os", "listdir", self._list)
        surround("os", "scandir", self._scan)
        surround("os", "mkdir", self._make_folder)
        for name in ("remove", "unlink", "rmdir"):
            surround("os", name, self._remove)
        surround("shutil", "rmtree", self._remove_tree)
        for name in ("rename", "replace"):
            surround("os", name, self._rename)
        for name in ("chmod", "utime", "truncate"):
            surround("os", name, self._change)
        # These open their files in native code.
        surround("sqlite3", "connect", self._connect)
        for name in ("open", "Environment"):
            surround("lmdb", name, _open_without_lock)
        surround("torch", "save", self._save)
        surround("cv2", "imwrite", functools.partial(self._change, keeps=False))
        surround("cv2", "imread", self._read)

    def _key(self, path: Any) -> str | None:
        """Returns None for a descriptor, a stream, the null device and the scratch folder."""
        if not isinstance(path, (str, bytes, os.PathLike)):
            return None
        key = os.path.normcase(os.path.abspath(os.fsdecode(path)))
        return None if key.startswith(self._home) or key == os.path.abspath(os.devnull) else key

    def _current(self, path: Any) -> Any:
        key = self._key(path) if self._stand_ins else None
        if key is None:
            return path
        if key in self._stand_ins:
            return self._stand_ins[key]
        # A folder that was removed, or made anew, holds none of the real files.
        is_hidden = any(str(folder) in self._stand_ins for folder in pathlib.PurePath(key).parents)
        return os.path.join(self._root, "absent", os.path.basename(key)) if is_hidden else path

    def _new_stand_in(self, key: str, path: Any) -> str:
        """Picks a path for the stand-in that has the file's own name, which may give its format."""
        name = os.path.basename(os.path.abspath(os.fsdecode(path)))
        self._stand_ins[key] = os.path.join(tempfile.mkdtemp(dir=self._root), name)
        return self._stand_ins[key]

    def _writable(self, path: Any, keeps: bool, appends: bool = False, is_told: bool = True) -> Any:
        """`keeps` is whether the file's contents matter."""
        key = self._key(path)
        if key is None:
            return path
        if is_told and not appends:
            self._on_write(os.fsdecode(path))
        if not os.path.isdir(os.path.dirname(key)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
        if key in self._stand_ins:
            return self._stand_ins[key]
        if not os.path.exists(path):
            return self._new_stand_in(key, path)
        is_small = os.path.getsize(path) <= _MAX_COPIED_BYTES
        if os.path.isdir(path) or (keeps and not appends and not (is_small and os.path.isfile(path))):
            return path
        contents = pathlib.Path(key).read_bytes() if keeps and is_small and os.path.isfile(path) else b""
        stand_in = self._new_stand_in(key, path)
        pathlib.Path(stand_in).write_bytes(contents)
        return stand_in

    def _open(self, original: Any, /, file: Any, mode: str = "r", *rest: Any, **keywords: Any) -> Any:
        if set(mode).isdisjoint("wxa+"):
            return original(self._current(file), mode, *rest, **keywords)
        appends = "a" in mode and "+" not in mode
        return original(self._writable(file, "w" not in mode, appends), mode, *rest, **keywords)

    def _open_descriptor(self, original: Any, /, path: Any, flags: int, *rest: Any, **keywords: Any) -> Any:
        if keywords.get("dir_fd") is None and flags & WRITE_FLAGS:
            path = self._writable(path, not flags & os.O_TRUNC, bool(flags & os.O_APPEND))
        elif keywords.get("dir_fd") is None:
            path = self._current(path)
        return original(path, flags, *rest, **keywords)

    def _read(self, original: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if arguments and keywords.get("dir_fd") is None:
            arguments = (self._current(arguments[0]), *arguments[1:])
        return original(*arguments, **keywords)

    def _change(self, original: Any, /, *arguments: Any, keeps: bool = True, **keywords: Any) -> Any:
        if arguments and keywords.get("dir_fd") is None:
            arguments = (self._writable(arguments[0], keeps), *arguments[1:])
        return original(*arguments, **keywords)

    def _list(self, original: Any, /, path: Any = ".") -> Any:
        names, folder = original(self._current(path)), self._key(path)
        own = {
            os.path.basename(key): stand_in
            for key, stand_in in self._stand_ins.items()
            if os.path.dirname(key) == folder
        }
        if not own:
            return names
        untouched = [name for name in names if os.path.normcase(name) not in own]
        return untouched + [os.path.basename(file) for file in own.values() if os.path.lexists(file)]

    def _scan(self, original: Any, /, path: Any = ".") -> Any:
        folder = self._key(path)
        is_changed = any(os.path.dirname(key) == folder for key in self._stand_ins)
        if not is_changed and self._current(path) is path:
            return original(path)
        return _Listing(_Entry(os.path.join(path, name)) for name in os.listdir(path))

    def _make_folder(self, original: Any, /, path: Any, *rest: Any, **keywords: Any) -> None:
        if keywords.get("dir_fd") is None:
            if os.path.lexists(path):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), os.fspath(path))
            path = self._writable(path, keeps=False)
        original(path, *rest, **keywords)

    def _remove(self, original: Any, /, path: Any, **keywords: Any) -> None:
        key = self._key(path)
        if key is None or keywords.get("dir_fd") is not None:
            original(path, **keywords)
            return
        os.lstat(path)
        for inner in [inner for inner in self._stand_ins if inner.startswith(key + os.sep)]:
            del self._stand_ins[inner]
        self._new_stand_in(key, path)

    def _remove_tree(
        self, original: Any, /, path: Any, ignore_errors: bool = False, *rest: Any, **keywords: Any
    ) -> None:
        if self._key(path) is None:
            original(path, ignore_errors, *rest, **keywords)
        elif os.path.lexists(path) or not ignore_errors:
            self._remove(original, path)

    def _rename(self, original: Any, /, src: Any, dst: Any, **keywords: Any) -> None:
        if not keywords and os.path.isfile(src):
            shutil.copyfile(self._current(src), self._writable(dst, keeps=False))
            os.remove(src)
        else:
            original(src, dst, **keywords)

    def _connect(self, original: Any, /, database: Any, *rest: Any, **keywords: Any) -> Any:
        if keywords.get("uri") or database in ("", ":memory:"):
            return original(database, *rest, **keywords)
        if os.path.isfile(database) and os.path.getsize(database) > _MAX_COPIED_BYTES:
            address = pathlib.Path(os.path.abspath(self._current(database))).as_uri()
            return original(f"{address}?mode=ro", *rest, **{**keywords, "uri": True})
        # Most are only read, and SQLite itself sees all that is written to the stand-in.
        database = self._writable(database, keeps=True, is_told=False)
        return original(database, *rest, **keywords)

    def _save(self, original: Any, /, obj: Any, f: Any, *rest: Any, **keywords: Any) -> Any:
        return original(obj, self._writable(f, keeps=False), *rest, **keywords)


def _open_without_lock(original: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Even a reader of LMDB writes to its lock file."""
    if keywords.get("readonly"):
        keywords["lock"] = False
    return original(*arguments, **keywords)


class _Entry:
    """Stands in for `os.DirEntry`, under the path that the program knows."""

    def __init__(self, path: str) -> None:
        self.path, self.name = path, os.path.basename(path)

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)


class _Listing(contextlib.closing):  # type: ignore[type-arg]
    """Stands in for what `os.scandir` gives."""

    def __init__(self, entries: Iterable[_Entry]) -> None:
        super().__init__(self)
        self._entries = iter(entries)

    def __iter__(self) -> _Listing:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def close(self) -> None:
        pass
