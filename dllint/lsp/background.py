"""Has the workspace checked by another process. A thread would take the interpreter from the open files."""

from __future__ import annotations

import asyncio
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial

from lsprotocol import types

from dllint.config import Options
from dllint.finding import Finding
from dllint.lsp.buffers import Snapshot
from dllint.lsp.threads import in_thread
from dllint.lsp.view import Dialect

# `-P` keeps the project's modules off the import path.
_WORKER = (sys.executable, "-P", "-m", "dllint.lsp.worker")


@dataclass(frozen=True)
class Request:
    options: Options
    snapshot: Snapshot
    dialect: Dialect


@dataclass(frozen=True)
class WorkspaceResult:
    """What a check of the workspace found."""

    # The diagnostics that each file shows when it is closed, by path.
    diagnostics: dict[str, list[types.Diagnostic]] = field(default_factory=dict)
    in_open_files: list[Finding] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class Background:
    def __init__(
        self,
        deliver: Callable[[Request, WorkspaceResult], None],
        progress: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._deliver = deliver
        self._progress = progress
        self._next: asyncio.Queue[Request] = asyncio.Queue(1)
        self._task: asyncio.Task[None] | None = None

    def check(self, request: Request) -> None:
        """Queues a check, in place of any that still waits. It starts when the one under way has ended."""
        if self._next.full():
            self._next.get_nowait()
        self._next.put_nowait(request)
        if self._task is None:
            self._task = asyncio.ensure_future(self._keep_serving())

    def stop(self) -> None:
        if self._task is not None:
            self._task.cancel()
            self._task = None

    async def _keep_serving(self) -> None:
        while True:
            request = await self._next.get()
            try:
                await self._serve(request)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                reason = "its process ended" if isinstance(error, EOFError | BrokenPipeError) else error
                failure = f"closed files were not checked ({reason}). The next edit tries again."
                self._deliver(request, WorkspaceResult(failures=[failure]))

    async def _serve(self, request: Request) -> None:
        """Serves requests for as long as one process lives.

        The process keeps what it has read, so only its first check is slow.
        """
        pipes = threading.Lock()
        with subprocess.Popen(_WORKER, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                progress = self._progress()
                while True:
                    with progress:
                        result = await in_thread(partial(_answer_of, process, request), pipes)
                        self._deliver(request, result)
                    progress = nullcontext()
                    request = await self._next.get()
            finally:
                process.kill()
                # What is still buffered cannot be written, and that error would replace a cancellation.
                with suppress(OSError):
                    assert process.stdin is not None
                    process.stdin.close()


def _answer_of(process: subprocess.Popen[bytes], request: Request) -> WorkspaceResult:
    assert process.stdin is not None and process.stdout is not None
    pickle.dump(request, process.stdin)
    process.stdin.flush()
    result: WorkspaceResult = pickle.load(process.stdout)
    return result
