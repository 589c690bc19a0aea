"""Imports torch once, then runs each slice in a forked copy of itself.

Requests and replies are lines of JSON on standard input and output. No user code runs in the
server, so one slice cannot affect the next.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib
import json
import os
import select
import signal
import sys
import types
from typing import Any

from . import startup
from .failures import exit_status
from .trials import prefork

_POLL_SECONDS = 0.005


def main() -> None:
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    for line in requests:
        request = json.loads(line)
        if "preload" in request:
            print(json.dumps({"error": _preload(request["preload"])}), file=replies)
            continue
        pid = os.fork()
        if pid == 0:
            requests.close()
            replies.close()
            _run(request)
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        print(json.dumps({"pid": pid}), file=replies)
        print(json.dumps({"status": _wait(pid, requests)}), file=replies)


def _preload(names: list[str]) -> str | None:
    """Only torch's failure is an error here: a slice reports its own missing imports."""
    try:
        importlib.import_module("torch.utils.data")
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    for name in names:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    return None


def _wait(pid: int, requests: Any) -> int:
    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        # Nothing is sent during a run, so this means that dllint itself has been killed.
        if select.select([requests], [], [], _POLL_SECONDS)[0]:
            os.killpg(pid, signal.SIGKILL)


def _run(request: dict[str, Any]) -> None:
    status = 1
    try:
        os.setpgid(0, 0)
        log = os.open(request["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        os.chdir(request["folder"])
        os.environ.update(request["environment"])
        sys.modules["torch"].set_num_threads(1)
        prefork.prepare(request["preforked"], startup.install)
        status = _run_as_main(request["script"])
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)


def _run_as_main(script: str) -> int:
    module = types.ModuleType("__main__")
    module.__file__ = script
    sys.modules["__main__"] = sys.modules["__mp_main__"] = module
    sys.argv[:] = [script]
    sys.path[0] = os.path.dirname(script)
    status = 0
    atexit._clear()
    startup.install()
    try:
        with open(script, "rb") as stream:
            exec(compile(stream.read(), script, "exec", dont_inherit=True), vars(module))
    except SystemExit as stop:
        status = exit_status(stop)
        if status:
            # Giving up for want of data is a failure like any other, which the slice may be repaired for.
            sys.excepthook(SystemExit, stop, stop.__traceback__)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        status = 1
    atexit._run_exitfuncs()
    return status
