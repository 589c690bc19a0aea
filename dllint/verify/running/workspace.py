"""The temporary folder of one `verify`, and the promise that it goes away."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from dllint.config import Settings, UsageError
from dllint.verify.probe.plan import PROBE_FOLDER, TEMPORARY_FOLDER, Prediction, ProbePlan

# A socket's path holds 103 bytes on macOS, and torch shares tensors through one under the temporary folder.
_MAX_SOCKET_PATH = 103
_LONGEST_SOCKET = f"/dllint-XXXXXXXX/{TEMPORARY_FOLDER}/torch-shm-dir-XXXXXX/manager.sock"
_SHARED_MEMORY = "/dev/shm"
_NAMED_BY_PROCESS = re.compile(r"(?:__KMP_REGISTERED_LIB|torch|sem\.dllint)_(\d+)_")
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
# It lists each process of ours. The user's own sitecustomize, which it hides, runs before the probe.
_SITECUSTOMIZE = """import importlib.machinery, os, sys


def _note_process(path=os.path.join(os.path.dirname(__file__), "pids")):
    try:
        with open(path, "a") as stream:
            stream.write("%d\\n" % os.getpid())
    except OSError:
        pass


_note_process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_process)
_others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", _others)
try:
    if _hidden is not None and _hidden.loader is not None:
        import importlib.util

        _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
finally:
    if sys.version_info >= (3, 9):
        import dllint_probe.startup

        dllint_probe.startup.install()
"""


class Workspace:
    def __init__(self, timeout: float, settings: Settings, tell: Callable[[str], None]) -> None:
        """`tell` takes what the user should know of how the program was run."""
        self.timeout, self.settings, self.tell = timeout, settings, tell
        self._exits = contextlib.ExitStack()
        self._runs = 0

    def __enter__(self) -> Workspace:
        with self._exits:
            self._exits.enter_context(_signals_handled(_interrupt))
            try:
                self.folder = new_scratch_folder()
                self._exits.callback(remove, self.folder)
                self._exits.callback(self._remove_shared_memory)
                self._furnish()
            except OSError as error:
                raise UsageError(f"cannot make a temporary folder: {error}") from None
            self._exits = self._exits.pop_all()
        return self

    def __exit__(self, *details: object) -> None:
        self._exits.close()

    def _furnish(self) -> None:
        hook = os.path.join(self.folder, "hook")
        shutil.copytree(PROBE_FOLDER, os.path.join(hook, "dllint_probe"))
        with open(os.path.join(hook, "sitecustomize.py"), "w", encoding="utf-8") as stream:
            stream.write(_SITECUSTOMIZE)

    def _remove_shared_memory(self) -> None:
        with contextlib.suppress(OSError), open(os.path.join(self.folder, "hook", "pids")) as stream:
            remove_shared_memory(set(stream.read().split()))

    def new_folder(self) -> str:
        self._runs += 1
        folder = os.path.join(self.folder, f"run{self._runs}")
        os.mkdir(folder)
        return folder

    def new_plan(self, predictions: list[Prediction], seconds: float) -> ProbePlan:
        """The plan's time starts now, and it has a folder of its own."""
        deadline = time.time() + seconds
        return ProbePlan(
            predictions, self.folder, self.new_folder(), deadline, seconds, self.settings.start_method
        )

    def environment(self) -> dict[str, str]:
        path = [os.path.join(self.folder, "hook"), *filter(None, [os.environ.get("PYTHONPATH")])]
        return {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(path),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
        }

    def slice_environment(self) -> dict[str, str]:
        return {
            **self.environment(),
            **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), os.path.join(self.folder, TEMPORARY_FOLDER)),
            "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
        }


def new_scratch_folder() -> str:
    parent = os.path.realpath(tempfile.gettempdir())
    if sys.platform != "win32" and len(os.fsencode(parent + _LONGEST_SOCKET)) > _MAX_SOCKET_PATH:
        parent = os.path.realpath("/tmp")
    folder = tempfile.mkdtemp(prefix="dllint-", dir=parent)
    os.mkdir(os.path.join(folder, TEMPORARY_FOLDER))
    return folder


def remove_shared_memory(pids: set[str]) -> None:
    """OpenMP, torch and the probe name files there after a process, and a killed one leaves them."""
    if not os.path.isdir(_SHARED_MEMORY):
        return
    for name in os.listdir(_SHARED_MEMORY):
        owner = _NAMED_BY_PROCESS.match(name)
        if owner and owner[1] in pids and not _is_running(owner[1]):
            with contextlib.suppress(OSError):
                os.remove(os.path.join(_SHARED_MEMORY, name))


def _is_running(pid: str) -> bool:
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as stream:
            return bool(stream.read())
    except OSError:
        return False


def remove(folder: str) -> None:
    with uninterrupted():
        shutil.rmtree(folder, ignore_errors=True)
        if os.path.exists(folder):
            for parent, folders, files in os.walk(folder):
                for path in (os.path.join(parent, name) for name in folders + files):
                    if not os.path.islink(path):
                        with contextlib.suppress(OSError):
                            os.chmod(path, stat.S_IRWXU)
            shutil.rmtree(folder, ignore_errors=True)


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Puts Ctrl-C off until the block has ended."""
    received: list[int] = []
    with _signals_handled(lambda number, frame: received.append(number)):
        yield
    if received:
        raise KeyboardInterrupt


@contextlib.contextmanager
def _signals_handled(handler: Any) -> Iterator[None]:
    previous = {}
    if threading.current_thread() is threading.main_thread():
        handled = [
            number for number in _ENDING_SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None)
        ]
        previous = {number: signal.signal(number, handler) for number in handled}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)
