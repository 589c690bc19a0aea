"""The processes of a run: all of them and no others."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time

import psutil

_GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.01


class ProcessTree:
    """The group of `leader`, and any process that has left it but has this variable in its environment."""

    def __init__(self, leader: int, variable: str, value: str) -> None:
        self._leader, self._variable, self._value = leader, variable, value
        # A dying process has lost its environment.
        self._known: set[psutil.Process] = set()
        with contextlib.suppress(psutil.Error):
            self._known.add(psutil.Process(leader))

    def alive(self) -> list[psutil.Process]:
        members = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if self._is_member(process) and process.status() != psutil.STATUS_ZOMBIE:
                    members.append(process)
        self._known.update(members)
        return members

    def _is_member(self, process: psutil.Process) -> bool:
        if process in self._known or (sys.platform != "win32" and os.getpgid(process.pid) == self._leader):
            return True
        return process.environ().get(self._variable) == self._value

    def is_writing(self, since: float, but: set[int], scratch: str) -> bool:
        """Whether a member, other than these, has a file open that has changed since then."""
        if sys.platform == "win32":
            # Asking for another process's files can hang there.
            return False
        files: set[str] = set()
        excepted: set[str] = set()
        for process in self.alive():
            with contextlib.suppress(psutil.Error, OSError):
                own = [file for file in process.open_files() if getattr(file, "mode", "w") not in ("r", "a")]
                paths = excepted if process.pid in but else files
                paths.update(file.path for file in own)
        # A fork has its parent's logs open.
        for path in files - excepted:
            with contextlib.suppress(OSError):
                if not path.startswith((scratch, "/dev/")) and os.path.getmtime(path) > since:
                    return True
        return False

    def interrupt(self) -> bool:
        """Whether there was any to interrupt. Windows has no such signal for another process."""
        members = [] if sys.platform == "win32" else self.alive()
        for process in members:
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGINT)
        return bool(members)

    def kill(self) -> bool:
        """Whether there was any to kill."""
        has_killed = False
        # The resource tracker is spared at first. It removes the others' semaphores, and then ends.
        for spares_tracker in (True, False):
            end = time.monotonic() + _GRACE_SECONDS
            while (members := self.alive()) and time.monotonic() < end:
                for process in members:
                    with contextlib.suppress(psutil.Error, OSError):
                        if not (spares_tracker and "resource_tracker" in " ".join(process.cmdline())):
                            process.kill()
                            has_killed = True
                time.sleep(_POLL_SECONDS)
        return has_killed
