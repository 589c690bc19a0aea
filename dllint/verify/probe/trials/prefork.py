"""Interpreters that have imported torch and none of the user's code, waiting to become spawned workers.

Each gets the command line, environment, descriptors and pickle that a new interpreter would
get. So it imports the script again and loads each object by name, and only torch's import is saved.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from ..failures import exit_status
from ..plan import PLAN_VARIABLE

_MAX_DESCRIPTORS = 200
_waiting: list[tuple[int, socket.socket]] = []


def prepare(count: int, on_start: Callable[[], None]) -> None:
    for _ in range(count):
        ours, theirs = socket.socketpair()
        pid = os.fork()
        if pid == 0:
            for channel in (ours, *(channel for _, channel in _waiting)):
                channel.close()
            _waiting.clear()
            _serve(theirs, on_start)
        theirs.close()
        _waiting.append((pid, ours))


def launcher(start: Callable[..., int]) -> Callable[..., int]:
    """Returns a replacement for `multiprocessing.util.spawnv_passfds`, which is `start`."""

    def launch(path: Any, command: Sequence[str | bytes], descriptors: Sequence[int]) -> int:
        is_worker = "--multiprocessing-fork" in map(os.fsdecode, command)
        return (is_worker and _launch(command, descriptors)) or start(path, command, descriptors)

    return launch


def _launch(command: Sequence[str | bytes], descriptors: Sequence[int]) -> int:
    """Returns the new worker's process id, or 0 if it has to be started the slow way."""
    numbers = sorted(set(descriptors))
    if not _waiting or len(numbers) > _MAX_DESCRIPTORS:
        return 0
    pid, channel = _waiting.pop()
    with channel:
        socket.send_fds(channel, [b"!"], numbers)
        channel.sendall(json.dumps([list(map(os.fsdecode, command)), numbers, dict(os.environ)]).encode())
        channel.shutdown(socket.SHUT_WR)
    return pid


def _serve(channel: socket.socket, on_start: Callable[[], None]) -> None:
    status = 1
    try:
        with channel, channel.makefile("rb") as stream:
            greeting, received, _, _ = socket.recv_fds(channel, 1, _MAX_DESCRIPTORS)
            if not greeting:
                return
            command, numbers, environment = json.load(stream)
        _renumber(received, numbers)
        environment[PLAN_VARIABLE] = os.environ[PLAN_VARIABLE]
        os.environ.clear()
        os.environ.update(environment)
        on_start()
        start = command.index("-c")
        sys.argv = ["-c", *command[start + 2 :]]
        exec(command[start + 1], {})
    except SystemExit as stop:
        status = exit_status(stop)
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(Exception):
            sys.stderr.flush()
        os._exit(status)


def _renumber(received: list[int], numbers: list[int]) -> None:
    """The pickle names descriptors by the numbers that they have in the parent."""
    import fcntl

    parked = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, max(numbers) + 1) for descriptor in received]
    for descriptor in received:
        os.close(descriptor)
    for descriptor, number in zip(parked, numbers):
        os.dup2(descriptor, number)
        os.close(descriptor)
