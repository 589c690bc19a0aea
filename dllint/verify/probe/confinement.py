"""Keeps a slice from downloading, starting programs and writing outside its folder.

This stops accidents, such as `download=True`. It is no sandbox: native code can go round it.
"""

from __future__ import annotations

import functools
import glob
import os
import pathlib
import socket
import sys
from collections.abc import Callable
from typing import Any

from .imports import after_import
from .plan import Plan, is_users, real_path

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Audit events, and which of their arguments are (path, descriptor of the folder that it is relative to).
_CHANGES: dict[str, tuple[tuple[int, int | None], ...]] = {
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.rmdir": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    "os.link": ((1, 3),),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, None),),
    "os.chmod": ((0, 2),),
    "os.utime": ((0, 3),),
    "shutil.rmtree": ((0, None),),
}
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_PROGRAMS = ("os.system", "subprocess.Popen", "os.exec", "os.posix_spawn", "os.spawn")
# Libraries run these to find other libraries.
_HARMLESS_PROGRAMS = ("ldconfig", "uname", "lscpu", "nvidia-smi", "torch_shm_manager")


class Confined(PermissionError):
    pass


def confine(plan: Plan) -> None:
    def check_write(path: Any) -> None:
        if isinstance(path, (str, bytes, os.PathLike)):
            target = os.path.normcase(os.path.realpath(os.fsdecode(path)))
            if not (target + os.sep).startswith((real_path(plan.scratch) + os.sep, "/dev/", "/proc/")):
                raise Confined(f"a slice does not write to {os.fsdecode(path)}")

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & _WRITES:
                check_write(arguments[0])
        elif event in _CHANGES:
            for path, folder in _CHANGES[event]:
                # `mkdir` of a folder that is there changes nothing, and `exist_ok` relies on its error.
                there = event == "os.mkdir" and os.path.isdir(arguments[path])
                if not there and (folder is None or arguments[folder] in (-1, None)):
                    check_write(arguments[path])
        elif event == "sqlite3.connect":
            name = os.fsdecode(arguments[0])
            if "mode=ro" not in name:
                check_write(name.removeprefix("file:"))
        elif event in _LOOKUPS or (
            event in ("socket.connect", "socket.sendto") and _is_network(arguments[0])
        ):
            raise Confined("a slice does not use the network")
        elif event in _PROGRAMS and not any(name in str(arguments[:2]) for name in _HARMLESS_PROGRAMS):
            raise Confined("a slice does not start programs")

    sys.addaudithook(audit)

    # These write from native code, which raises no audit event.
    def check_hdf5(self: Any, name: Any = None, mode: str = "r", *rest: Any, **keywords: Any) -> None:
        if mode != "r":
            check_write(name)

    def check_lmdb(path: Any = None, *rest: Any, **keywords: Any) -> None:
        if not keywords.get("readonly") or keywords.get("lock", True):
            check_write(path)

    def check_save(obj: Any = None, f: Any = None, *rest: Any, **keywords: Any) -> None:
        check_write(f)

    after_import("h5py", lambda: _precede(sys.modules["h5py"].File, "__init__", check_hdf5))
    after_import("lmdb", lambda: _precede(sys.modules["lmdb"], "open", check_lmdb))
    after_import("lmdb", lambda: _precede(sys.modules["lmdb"], "Environment", check_lmdb))
    after_import("torch", lambda: _precede(sys.modules["torch"], "save", check_save))
    after_import("cv2", lambda: _precede(sys.modules["cv2"], "imwrite", lambda path, *_: check_write(path)))
    for owner, name in ((glob, "glob"), (pathlib.Path, "glob"), (pathlib.Path, "rglob"), (os, "walk")):
        _fail_when_empty(owner, name, plan)


def _is_network(channel: socket.socket) -> bool:
    return channel.family in (socket.AF_INET, socket.AF_INET6)


def _precede(owner: Any, name: str, check: Callable[..., None]) -> None:
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original, updated=())
    def checked(*arguments: Any, **keywords: Any) -> Any:
        check(*arguments, **keywords)
        return original(*arguments, **keywords)

    setattr(owner, name, checked)


def _fail_when_empty(owner: Any, name: str, plan: Plan) -> None:
    """Listing absent data gives nothing and raises nothing, and a dataset of nothing proves nothing."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def listing(*arguments: Any, **keywords: Any) -> Any:
        caller = sys._getframe(1)
        file, line = caller.f_code.co_filename, caller.f_lineno
        flagged = any(claim.place.name == name and claim.place.holds(file, line) for claim in plan.claims)
        if is_users(file) and not flagged and next(iter(original(*arguments, **keywords)), None) is None:
            raise FileNotFoundError(f"`{name}` finds no files")
        return original(*arguments, **keywords)

    setattr(owner, name, listing)
