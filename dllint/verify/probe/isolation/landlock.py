"""Has Linux itself refuse writes and TCP, which binds native code and other programs too."""

from __future__ import annotations

import ctypes
import os
import struct
import sys

# From linux/landlock.h and linux/prctl.h. These calls have one number on all common processors.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _RULE_PATH_BENEATH = 1
_SET_NO_NEW_PRIVILEGES = 38
_WRITE_FILE = 1 << 1
_REMOVE_OR_MAKE = sum(1 << bit for bit in range(4, 13))
_MOVE_BETWEEN_FOLDERS, _TRUNCATE = 1 << 13, 1 << 14
_BIND_OR_CONNECT_TCP = 0b11
_VERSION_WITH_MOVES, _VERSION_WITH_TRUNCATE, _VERSION_WITH_TCP = 2, 3, 4


def restrict(folder: str) -> bool:
    """From now on, this process and its children change files only there. False if the kernel lacks some."""
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None)
    version = int(libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION))
    if version < _VERSION_WITH_MOVES:
        return False
    changes = _WRITE_FILE | _REMOVE_OR_MAKE | _MOVE_BETWEEN_FOLDERS
    if version >= _VERSION_WITH_TRUNCATE:
        changes |= _TRUNCATE
    network = _BIND_OR_CONNECT_TCP if version >= _VERSION_WITH_TCP else 0
    handled = struct.pack("=QQ", changes, network)
    ruleset = libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0)
    if ruleset < 0:
        return False
    # Tensors and semaphores travel through /dev/shm, and a thread names itself in /proc.
    for path in filter(os.path.isdir, (folder, "/dev", "/proc")):
        descriptor = os.open(path, os.O_PATH)
        libc.syscall(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", changes, descriptor), 0)
        os.close(descriptor)
    libc.prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    is_restricted = libc.syscall(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return bool(is_restricted and network)
