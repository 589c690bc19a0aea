"""Keeps a process from using the network, starting programs and writing outside one folder.

This stops accidents, such as `download=True`. It is no sandbox: native code can go round it.
"""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import urllib.parse
from types import FrameType
from typing import Any

from .. import imports
from ..imports import precede
from ..plan import PLAN_VARIABLE, PROBE_FOLDER, ProbePlan

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Audit events, and which of their arguments are (path, descriptor of the folder that it is relative to).
_CHANGES: dict[str, tuple[tuple[int, int | None], ...]] = {
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.rmdir": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    # A second name for a file is a way to write to it.
    "os.link": ((0, 2), (1, 3)),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, None),),
    "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),),
    "os.utime": ((0, 3),),
    "os.chflags": ((0, None),),
    "os.setxattr": ((0, None),),
    "os.removexattr": ((0, None),),
}
# These act on a link itself, and never on what it points to.
_ON_NAMES = ("os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.symlink")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo")
_SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")
_PROGRAMS = (
    *("os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.startfile"),
    *("subprocess.Popen", "pty.spawn"),
)


class Confined(PermissionError):
    pass


def confine_slice(plan: ProbePlan) -> None:
    Confinement(plan.scratch).install()
    plan_file = os.environ[PLAN_VARIABLE]
    precede("multiprocessing.util", "spawnv_passfds", lambda *_, **__: _keep_probe_in_reach(plan_file))


def _keep_probe_in_reach(plan_file: str) -> None:
    """A worker must find the probe, whatever the slice has set."""
    hook = os.path.dirname(PROBE_FOLDER)
    others = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder != hook]
    os.environ["PYTHONPATH"] = os.pathsep.join([hook, *filter(None, others)])
    os.environ[PLAN_VARIABLE] = plan_file


class Confinement:
    def __init__(self, home: str) -> None:
        self.home = os.path.normcase(os.path.realpath(home)) + os.sep

    def install(self) -> None:
        sys.addaudithook(self.audit)
        # These raise no audit event, or one that leaves out the folder.
        precede("os", "open", self.opening)
        for name in ("mkfifo", "mknod"):
            precede("os", name, lambda path, *_, dir_fd=None, **__: self.change(path, dir_fd))
        for name in ("shm_open", "shm_unlink"):
            precede("_posixshmem", name, self._opening_shared_memory)
        precede("multiprocessing.shared_memory", "SharedMemory.__init__", self._attaching)
        precede("multiprocessing.util", "spawnv_passfds", self._spawning)
        # `Value` and `Array` then keep their memory in the temporary folder, as they do on macOS.
        precede("multiprocessing.heap", "Arena.__init__", lambda arena, *_, **__: _avoid_shared_folder(arena))
        precede("h5py", "File.__init__", self.opening_hdf5)
        for name in ("open", "Environment"):
            precede("lmdb", name, self.opening_lmdb)
        precede("torch", "save", lambda obj=None, f=None, *_, **__: self.write(f))
        precede("cv2", "imwrite", lambda filename=None, *_, **__: self.write(filename))

    def refuse(self, action: str) -> None:
        raise Confined(f"a slice does not {action}")

    def starting_program(self) -> None:
        self.refuse("start programs")

    def connecting_locally(self, caller: FrameType) -> None:
        """Is called before a connection to a Unix socket."""

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            # Without a mode it is `os.open`, which `opening` has seen with its folder.
            is_seen = arguments[1] is None and sys._getframe(1).f_globals is vars(imports)
            if arguments[2] & WRITE_FLAGS and not is_seen:
                self.write(arguments[0])
        elif event in _CHANGES:
            self._changing(event, arguments)
        elif event == "sqlite3.connect":
            self._connecting(os.fsdecode(arguments[0]))
        elif event == "socket.bind" and isinstance(arguments[1], (str, bytes)):
            if not os.fsdecode(arguments[1]).startswith("\0"):
                self.change(arguments[1])
        elif event in _LOOKUPS or (event in _SENDS and _is_network(arguments[0])):
            self.refuse("use the network")
        elif event == "socket.connect":
            self.connecting_locally(sys._getframe(1))
        elif event in _PROGRAMS:
            self.starting_program()

    def _changing(self, event: str, arguments: tuple[Any, ...]) -> None:
        for index, folder in _CHANGES[event]:
            path = _located(arguments[index], None if folder is None else arguments[folder])
            # `mkdir` of a folder that is there changes nothing, and `exist_ok` relies on its error.
            if not (event == "os.mkdir" and os.path.isdir(path)):
                self.change(path, follows=event not in _ON_NAMES)

    def change(self, path: Any, folder: int | None = None, follows: bool = False) -> None:
        path = _located(path, folder)
        parent, name = os.path.split(path)
        places = [os.path.normpath(os.path.join(os.path.realpath(parent), name))]
        if follows:
            places.append(os.path.realpath(path))
        if not all(os.path.normcase(place).startswith(self.home) for place in places):
            self.refuse(f"write to {path}")

    def write(self, path: Any, folder: int | None = None) -> None:
        """Checks a write to a path. A descriptor or a stream was checked when it was opened."""
        if isinstance(path, (str, bytes, os.PathLike)):
            target = os.path.realpath(_located(path, folder))
            if target != os.path.realpath(os.devnull):
                self.change(target)

    def opening(self, path: Any, flags: int, mode: int = 0, *, dir_fd: int | None = None) -> None:
        if flags & WRITE_FLAGS:
            self.write(path, dir_fd)

    def opening_hdf5(self, file: Any, name: Any = None, mode: str = "r", *rest: Any, **keywords: Any) -> None:
        if mode != "r":
            self.write(name)

    def opening_lmdb(self, path: Any = None, *rest: Any, **keywords: Any) -> None:
        if not keywords.get("readonly") or keywords.get("lock", True):
            self.write(path)

    def _connecting(self, name: str) -> None:
        if name.startswith("file:"):
            address = urllib.parse.urlsplit(name)
            if urllib.parse.parse_qs(address.query).get("mode") in (["ro"], ["memory"]):
                return
            name = urllib.parse.unquote(address.path)
        if name not in ("", ":memory:"):
            self.write(name)

    def _spawning(self, path: Any, *rest: Any) -> None:
        """Lets `multiprocessing` start this interpreter again, and no other program."""
        if os.fsdecode(path) != sys.executable:
            self.starting_program()

    def _opening_shared_memory(self, path: str, *rest: Any, **keywords: Any) -> None:
        self.refuse(f"write to the shared memory {path}")

    def _attaching(self, memory: Any, name: str | None = None, *rest: Any, **keywords: Any) -> None:
        self._opening_shared_memory(name or "that it makes")


def _located(path: Any, folder: int | None) -> str:
    """Returns the path that is meant. Only Linux tells where a descriptor leads; elsewhere it is outside."""
    if isinstance(path, int):
        with contextlib.suppress(OSError):
            return os.readlink(f"/proc/self/fd/{path}")
        return f"/dev/fd/{path}"
    name = os.fsdecode(path)
    return name if folder is None or folder < 0 else os.path.join(_located(folder, None), name)


def _is_network(channel: socket.socket) -> bool:
    return channel.family in (socket.AF_INET, socket.AF_INET6)


def _avoid_shared_folder(arena: Any) -> None:
    arena._dir_candidates = []
