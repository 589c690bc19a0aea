"""Reports where a slice looks for a file or a variable in vain, or catches an error, and goes on.

The real program may find the thing, and take another way.
"""

from __future__ import annotations

import dataclasses
import functools
import glob
import itertools
import os
import pathlib
import sys
import traceback
from types import FrameType
from typing import Any

from .. import imports, tracer
from ..imports import precede
from ..plan import ProbePlan, is_users

_REPORTERS = (__file__, imports.__file__)
_PROBE_PACKAGE = __name__.partition(".")[0]
# What they ask, they ask for their caller.
_GO_BETWEENS = ("os", "genericpath", "posixpath", "ntpath", "pathlib", "glob", "collections")
# Python itself raises and catches these as it iterates and looks up attributes.
_ORDINARY = (AttributeError, SystemExit, StopAsyncIteration)


def report_absences(plan: ProbePlan) -> None:
    flagged = plan.predictions[0].place
    script = flagged.path

    @functools.cache
    def emit(what: str, line: int, path: str | None = None) -> None:
        plan.emit("absent", what=what, line=line, path=path)

    def report(what: str, indirect: bool = False, path: str | None = None) -> None:
        if asker := _asker(script, indirect):
            emit(what, asker.f_lineno, path)

    def look_for(path: Any = None, listing: bool = False) -> None:
        if not isinstance(path, (str, bytes, os.PathLike)) or not _asker(script, True):
            return
        name = os.fsdecode(path)
        is_own = os.path.abspath(name).startswith(plan.scratch)
        # The slice's own folder lists none of the project's files.
        if not os.path.exists(name) or (listing and is_own):
            # A library has files of its own to look for, but not there.
            what = "found no files in" if listing else "found no"
            report(f"{what} `{_shown(name, script)}`", is_own, os.path.abspath(name))

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.listdir", "os.scandir"):
            look_for(arguments[0] or ".", listing=True)
        elif event == "open" and not arguments[2] & (os.O_TRUNC | os.O_EXCL):
            look_for(arguments[0])
        elif event == "sqlite3.connect":
            look_for(None if arguments[0] == ":memory:" else arguments[0])

    def read_variable(variables: Any, key: str) -> None:
        if variables.encodekey(key) not in variables._data:
            report(f"found no environment variable `{key}`")

    def raised(frame: FrameType, error: BaseException) -> None:
        if not isinstance(error, _ORDINARY) or flagged.first <= frame.f_lineno <= flagged.last:
            emit(f"went on after {type(error).__name__}", frame.f_lineno)

    sys.addaudithook(audit)
    readers = ("os:stat", "os:lstat", "os:access", "pathlib:Path.stat", "lmdb:open", "cv2:imread")
    for module, name in (reader.split(":") for reader in readers):
        precede(module, name, lambda path=None, *_, **__: look_for(path))
    precede("h5py", "File.__init__", lambda file, name=None, *_, **__: look_for(name))
    precede("os", "_Environ.__getitem__", read_variable)
    precede("os", "_Environ.__iter__", lambda variables: report("read all environment variables"))
    everywhere = dataclasses.replace(flagged, first=0, last=sys.maxsize)
    tracer.add(
        tracer.Watchpoint(everywhere, lambda callback, *arguments: callback(*arguments), raised=raised)
    )
    for owner, name in ((glob, "glob"), (pathlib.Path, "glob"), (pathlib.Path, "rglob"), (os, "walk")):
        _fail_when_empty(owner, name, plan)


def _asker(script: str, indirect: bool) -> FrameType | None:
    """Finds the slice's frame that asks. Returns None for an import's questions, and the probe's."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    for frame in itertools.dropwhile(lambda frame: frame.f_globals.get("__file__") in _REPORTERS, frames):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if frame.f_code.co_filename == script:
            return frame
        if frame.f_code.co_name == "listing" or package in _GO_BETWEENS:
            continue
        if not indirect or "importlib" in package or package == _PROBE_PACKAGE:
            break
    return None


def _shown(path: str, script: str) -> str:
    return path.removeprefix(os.path.dirname(script) + os.sep)


def _fail_when_empty(owner: Any, name: str, plan: ProbePlan) -> None:
    """Listing absent data gives nothing and raises nothing, and a dataset of nothing proves nothing."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def listing(*arguments: Any, **keywords: Any) -> Any:
        caller = sys._getframe(1)
        file, line = caller.f_code.co_filename, caller.f_lineno
        flagged = any(
            prediction.place.name == name and prediction.place.holds(file, line)
            for prediction in plan.predictions
        )
        if is_users(file) and not flagged and next(iter(original(*arguments, **keywords)), None) is None:
            raise FileNotFoundError(f"`{name}` finds no files")
        return original(*arguments, **keywords)

    setattr(owner, name, listing)
