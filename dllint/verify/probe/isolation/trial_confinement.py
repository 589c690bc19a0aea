"""Confines the process of an experiment, and keeps the reasons why a failure there may be dllint's doing."""

from __future__ import annotations

import multiprocessing
import os
import sys
import tempfile
import traceback
from collections.abc import Sequence
from types import FrameType
from typing import Any

from ..failures import Failure
from ..imports import precede, surround
from ..plan import TEMPORARY_FOLDER, is_installed
from . import landlock
from .confinement import Confined, Confinement
from .overlay import Overlay

# What comes of a refusal by the kernel, of a stream that was cut, and of the copy being a fork.
_SIGNS = {
    "it was refused a write or a connection": ("Permission denied", "Errno 1]", "readonly database"),
    "it uses a pipe, socket or writable file of the program's": ("Bad file descriptor", "on non-socket"),
    "it uses the GPU, which a copy of the program cannot": ("forked subprocess", "initialization error"),
    "there is no room for a copy of its data": ("No space left on device",),
}
_ON_IMPORT = "importing the script"
_MAX_DOUBTS = 20
_READ_ONLY_PROXIES = ("ArrayProxy", "DictProxy", "ListProxy", "NamespaceProxy", "ValueProxy")
_READS = (
    *("__contains__", "__getattribute__", "__getitem__", "__iter__", "__len__"),
    *("copy", "count", "get", "index", "items", "keys", "values"),
)


class _TrialConfinement(Confinement):
    def __init__(self, home: str) -> None:
        super().__init__(home)
        self.doubts: list[str] = []
        # Where a worker writes them, for the process that started it.
        self.file: str | None = None
        self.is_importing = False
        self.binds_programs = False

    def note(self, doubt: str) -> None:
        is_repeat = doubt in self.doubts or (doubt.startswith(_ON_IMPORT) and len(self.doubts) > _MAX_DOUBTS)
        if is_repeat or _in_library_import():
            return
        self.doubts.append(doubt)
        if self.file is not None:
            with open(self.file, "a", encoding="utf-8", errors="replace") as stream:
                stream.write(doubt + "\n")

    def refuse(self, action: str) -> None:
        self.note(f"it would {action}")
        raise Confined(f"a trial does not {action}")

    def starting_program(self) -> None:
        # A library asks for a version or a path. A dataset may have a program decode its samples.
        if self.binds_programs and not self.is_importing:
            self.note("it starts a program, which may write no file here")
        elif not _in_library_import():
            self.refuse("start a program")

    def connecting_locally(self, caller: FrameType) -> None:
        # Tensors and managers are reached that way. Another local server may keep what it is sent.
        if caller.f_globals.get("__package__") != "multiprocessing":
            self.refuse("connect to a server")

    def diverting(self, path: str) -> None:
        writer = _ON_IMPORT if self.is_importing else "it"
        self.note(f"{writer} writes to {path}, which a trial does only in pretence")

    def calling_manager(self, proxy: Any, methodname: str, *rest: Any, **keywords: Any) -> None:
        is_read = type(proxy).__name__ in _READ_ONLY_PROXIES and methodname in _READS
        if not is_read and type(proxy).__name__ != "IteratorProxy":
            self.refuse("change what a `multiprocessing` manager holds")


_confinement: _TrialConfinement | None = None


def enter(home: str) -> None:
    """Confines this process for the rest of its life."""
    global _confinement
    if _confinement is not None:
        return
    _confinement = _TrialConfinement(home)
    sys.dont_write_bytecode = True
    _use_own_temporary_folder(home)
    overlay = Overlay(home, _confinement.diverting)
    _confinement.install()
    precede("multiprocessing.managers", "BaseProxy._callmethod", _confinement.calling_manager)
    overlay.install()
    _confinement.binds_programs = landlock.restrict(home)


def enter_as_worker(home: str, file: str, is_importing: bool) -> None:
    enter(home)
    assert _confinement is not None
    _confinement.file = file
    _confinement.is_importing = is_importing
    # A forked worker has those of the copy.
    _confinement.doubts.clear()
    # For native code, such as torch's manager of shared memory. `os.environ` does not show it.
    os.putenv("TMPDIR", os.path.join(home, TEMPORARY_FOLDER))


def _use_own_temporary_folder(home: str) -> None:
    """Diverts only new files, since `gettempdir` and `os.environ` may be how a dataset finds its data."""
    # As tempfile would choose, but without writing a file to each candidate.
    candidates: list[str] = tempfile._candidate_tempdir_list()  # type: ignore[attr-defined]
    tempfile.tempdir = tempfile.tempdir or next(folder for folder in candidates if os.path.isdir(folder))
    own = os.path.join(home, TEMPORARY_FOLDER)

    def inside(original: Any, prefix: Any, suffix: Any, folder: Any) -> Any:
        if folder is None or not os.fsdecode(folder).startswith(home):
            folder = os.fsencode(own) if isinstance(prefix or suffix or folder, bytes) else own
        return original(prefix, suffix, folder)

    surround("tempfile", "_sanitize_params", inside)
    multiprocessing.current_process()._config["tempdir"] = own  # type: ignore[attr-defined]


def _in_library_import() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "<module>":
            is_imported = frame.f_back is not None and "importlib" in frame.f_back.f_code.co_filename
            return is_imported and is_installed(frame.f_code.co_filename)
    return False


def note(doubt: str) -> None:
    if _confinement is not None:
        _confinement.note(doubt)


def doubt_about(failure: Failure, noted: Sequence[str] | None = None) -> str:
    """Says why the failure may be the confinement's doing. `noted` is for the doubts of a worker."""
    if sign := _sign_in(failure):
        return sign
    if noted is None:
        noted = _confinement.doubts if _confinement is not None else []
    # An import only repeats what the program has done, so its writes matter only if a file is then missed.
    misses_file = failure.kind == "FileNotFoundError" or "No such file" in failure.message
    doubts = [doubt for doubt in noted if misses_file or not doubt.startswith(_ON_IMPORT)]
    return f"{doubts[-1]}; the trial then ended with {failure}" if doubts else ""


def _sign_in(failure: Failure | None) -> str | None:
    """Looks for a sign of the confinement in this failure, and in those that led to it."""
    while failure is not None:
        text = str(failure)
        if "a trial does not " in text:
            return "it would " + text.partition("a trial does not ")[2].rstrip("')\"")
        for doubt, signs in _SIGNS.items():
            if any(sign in text for sign in signs):
                return f"{doubt} ({text})"
        failure = failure.cause
    return None
