"""Our end of the probe's server, which imports torch once for all slices."""

from __future__ import annotations

import contextlib
import json
import os
import select
import subprocess
from collections.abc import Sequence
from typing import Any

from dllint.config import UsageError
from dllint.verify.running.processes import ProcessTree
from dllint.verify.running.runner import Child, Launch, launcher, tail_of
from dllint.verify.running.workspace import Workspace, uninterrupted

_SERVER_VARIABLE = "DLLINT_PROBE_SERVER"
# Importing is not the user's code, so it does not count against a slice's time.
_MIN_IMPORT_SECONDS = 300.0
_REPLY_SECONDS = 30.0


class ForkServerLost(Exception):
    pass


class ForkServer:
    """Forks each slice from one interpreter. Where there is no fork, each run is a new interpreter."""

    def __init__(self, workspace: Workspace, python: str) -> None:
        self._workspace, self._python = workspace, python
        self._process: subprocess.Popen[bytes] | None = None
        self._log = os.path.join(workspace.folder, "server.log")
        self._buffer = b""

    def preload(self, modules: Sequence[str]) -> None:
        if not hasattr(os, "fork"):
            return
        if self._process is not None and self._process.poll() is not None:
            self.close()
        if self._process is None:
            self._start()
        try:
            error = self._ask({"preload": modules}, max(_MIN_IMPORT_SECONDS, self._workspace.timeout))[
                "error"
            ]
        except ForkServerLost:
            error = tail_of(self._log) or "the interpreter died or hung"
        if error:
            raise UsageError(f"verify needs torch, and {self._python} cannot import it: {error}")

    def _start(self) -> None:
        with open(self._log, "ab") as log, uninterrupted():
            self._process = subprocess.Popen(
                [self._python, "-c", "from dllint_probe.forkserver import main; main()"],
                cwd=self._workspace.new_folder(),
                env=self._workspace.slice_environment() | {_SERVER_VARIABLE: self._workspace.folder},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                start_new_session=True,
            )

    def launcher(self, script: str, preforked: int) -> Launch:
        """`preforked` is for how many workers to save the import of torch."""
        folder = os.path.dirname(script)
        if self._process is None:
            return launcher([self._python, script], self._workspace.slice_environment(), folder)

        def launch(variables: dict[str, str], log: str) -> Child:
            request = {"script": script, "folder": folder, "environment": variables, "log": log}
            return _ForkedChild(self, self._ask({**request, "preforked": preforked}, _REPLY_SECONDS)["pid"])

        return launch

    def _ask(self, request: dict[str, Any], seconds: float) -> dict[str, Any]:
        assert self._process is not None and self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
        reply = self.reply(seconds)
        if reply is None:
            raise ForkServerLost
        return reply

    def reply(self, seconds: float) -> dict[str, Any] | None:
        assert self._process is not None and self._process.stdout is not None
        while b"\n" not in self._buffer:
            if not select.select([self._process.stdout], [], [], seconds)[0]:
                return None
            data = self._process.stdout.read(4096)
            if not data:
                raise ForkServerLost
            self._buffer += data
        line, _, self._buffer = self._buffer.partition(b"\n")
        reply: dict[str, Any] = json.loads(line)
        return reply

    def close(self) -> None:
        process, self._process, self._buffer = self._process, None, b""
        if process is not None:
            with uninterrupted(), process:
                ProcessTree(process.pid, _SERVER_VARIABLE, self._workspace.folder).kill()


class _ForkedChild:
    def __init__(self, server: ForkServer, pid: int) -> None:
        self.pid = pid
        self._server = server
        self._status: int | None = None

    def poll(self, seconds: float = 0) -> int | None:
        if self._status is None and (reply := self._server.reply(seconds)):
            self._status = reply["status"]
        return self._status

    def wait(self) -> int:
        status = self.poll(_REPLY_SECONDS)
        if status is None:
            raise ForkServerLost
        return status
