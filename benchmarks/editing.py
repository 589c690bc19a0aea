"""An editor that sends edits to the language server."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any


class Editor:
    """The least of a client that `dllint server` needs."""

    def __init__(self, project: Path, environment: Mapping[str, str]) -> None:
        command = [sys.executable, "-m", "dllint", "server"]
        self._server = subprocess.Popen(
            command,
            cwd=project,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        start = {"processId": None, "rootUri": project.as_uri(), "capabilities": {}}
        self._send(id=1, method="initialize", params=start)
        while self._receive().get("id") != 1:
            pass
        self._send(method="initialized", params={})

    def __enter__(self) -> Editor:
        return self

    def __exit__(self, *error: object) -> None:
        self._server.kill()
        self._server.communicate()

    def open(self, path: Path, text: str) -> float:
        document = {"uri": path.as_uri(), "version": 0, "languageId": "python", "text": text}
        return self._until_diagnostics("textDocument/didOpen", {"textDocument": document})

    def change(self, path: Path, text: str, version: int) -> float:
        document = {"uri": path.as_uri(), "version": version}
        params = {"textDocument": document, "contentChanges": [{"text": text}]}
        return self._until_diagnostics("textDocument/didChange", params)

    def _until_diagnostics(self, method: str, params: dict[str, Any]) -> float:
        document = params["textDocument"]
        start = time.perf_counter()
        self._send(method=method, params=params)
        while True:
            message = self._receive()
            answer = message.get("params") or {}
            if message.get("method") == "window/showMessage":
                sys.exit(f"the server failed: {answer['message']}")
            if (answer.get("uri"), answer.get("version")) == (document["uri"], document["version"]):
                return time.perf_counter() - start

    def _send(self, **message: Any) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._server.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self._server.stdin.flush()

    def _receive(self) -> dict[str, Any]:
        length = None
        while header := self._server.stdout.readline().strip():
            if header.lower().startswith(b"content-length:"):
                length = int(header.partition(b":")[2])
        if length is None:
            sys.exit("the server ended without an answer")
        return json.loads(self._server.stdout.read(length))
