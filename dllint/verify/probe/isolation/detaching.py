"""Parts a forked copy from all that a fork leaves shared: memory, file offsets and streams. Linux only."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import stat
import sys

_MAP_FIXED = 0x10
_MOVE_TO_FIXED_ADDRESS = 0b11
_FAILED = ctypes.c_void_p(-1).value


def detach() -> None:
    descriptors = {}
    for name in os.listdir("/proc/self/fd"):
        # One of them was the listing's own.
        with contextlib.suppress(OSError):
            descriptors[int(name)] = os.fstat(int(name))
    _make_memory_private({(status.st_dev, status.st_ino): number for number, status in descriptors.items()})
    for number, status in descriptors.items():
        # A device that is no terminal is a driver's, or keeps no position.
        if not stat.S_ISCHR(status.st_mode) or os.isatty(number):
            own = _stand_in(number, status)
            os.dup2(own, number, inheritable=os.get_inheritable(number))
            os.close(own)


def _stand_in(number: int, status: os.stat_result) -> int:
    """A file is opened again, for reading. All else swallows what is written, and raises when it is read."""
    import fcntl

    is_readable = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
    is_output = number in (1, 2)
    if is_readable and not is_output and (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        with contextlib.suppress(OSError):
            return reopened(number)
    return os.open(os.devnull, os.O_WRONLY)


def reopened(number: int) -> int:
    """Opens the same file at the same position, with an offset of its own."""
    position = os.lseek(number, 0, os.SEEK_CUR)
    path: str | bytes = f"/proc/self/fd/{number}"
    if sys.platform == "darwin":
        import fcntl

        path = fcntl.fcntl(number, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")
    own = os.open(path, os.O_RDONLY)
    os.lseek(own, position, os.SEEK_SET)
    return own


def _make_memory_private(by_file: dict[tuple[int, int], int]) -> None:
    """Unshares tensors, `multiprocessing` values and semaphores, and arrays that are mapped from files."""
    with open("/proc/self/maps", encoding="utf-8", errors="surrogateescape") as stream:
        rows = [line.rstrip("\n").split(maxsplit=5) for line in stream]
    for span, permissions, offset, device, inode, *name in rows:
        path = "".join(name)
        is_drivers = path.startswith(("/dev/", "anon_inode")) and not path.startswith(
            ("/dev/shm", "/dev/zero")
        )
        if permissions[1::2] != "ws" or is_drivers:
            continue
        start, end = (int(address, 16) for address in span.split("-"))
        file = os.makedev(*(int(part, 16) for part in device.split(":"))), int(inode)
        if file in by_file:
            _map_privately(start, end - start, by_file[file], int(offset, 16))
        elif os.path.isfile(path):
            with open(path, "rb") as source:
                _map_privately(start, end - start, source.fileno(), int(offset, 16))
        else:
            _replace_by_copy(start, end - start)


def _map_privately(start: int, size: int, descriptor: int, offset: int) -> None:
    access = mmap.PROT_READ | mmap.PROT_WRITE
    _call("mmap", start, size, access, mmap.MAP_PRIVATE | _MAP_FIXED, descriptor, offset)


def _replace_by_copy(start: int, size: int) -> None:
    access = mmap.PROT_READ | mmap.PROT_WRITE
    copy = _call("mmap", 0, size, access, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    ctypes.memmove(copy, start, size)
    _call("mremap", copy, size, size, _MOVE_TO_FIXED_ADDRESS, start)


def _call(name: str, *arguments: int) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    function.restype = ctypes.c_void_p
    address: int = function(*map(ctypes.c_long, arguments))
    if address == _FAILED:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return address
