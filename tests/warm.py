"""Runs Python commands in forks of an interpreter that has done the slow imports once.

A test whose subject is how Python starts, or what it has imported, uses `subprocess` instead.
Off Linux, so does this.
"""

import atexit
import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

TIME_LIMIT = 300
CAN_FORK = sys.platform == "linux"


class Interpreter:
    def __init__(self, *modules):
        self._modules = modules
        self._channel = None

    def run(self, words, *, cwd=None, env=None, input=b"", text=True):
        """Like `subprocess.run([python, *words])`, and captures the output."""
        words = [str(word) for word in words]
        given = input.encode() if isinstance(input, str) else input
        if CAN_FORK:
            done = self._run_forked(words, cwd, env, given)
        else:
            done = subprocess.run(
                [sys.executable, *words], cwd=cwd, env=env, input=given, capture_output=True
            )
        if text:
            done.stdout, done.stderr = (
                part.decode().replace("\r\n", "\n") for part in (done.stdout, done.stderr)
            )
        return done

    def _run_forked(self, words, cwd, env, given):
        with (
            tempfile.TemporaryFile() as source,
            tempfile.TemporaryFile() as out,
            tempfile.TemporaryFile() as err,
        ):
            source.write(given)
            source.seek(0)
            child = self.start(words, cwd, env, [source, out, err])
            status = child.poll(TIME_LIMIT)
            child.end()
            out.seek(0)
            err.seek(0)
            assert status is not None, f"it never ended:\n{err.read().decode()}"
            return subprocess.CompletedProcess(words, status, out.read(), err.read())

    def start(self, words, cwd, env, streams):
        """`words` begin with a script, -m or -c. `streams` are files for its input, output and errors."""
        if self._channel is None:
            self._start_server()
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._channel, [b"!"], [theirs.fileno(), *(file.fileno() for file in streams)])
        request = [words, str(cwd or os.getcwd()), dict(os.environ if env is None else env)]
        ours.sendall(json.dumps(request).encode() + b"\n")
        return Child(ours)

    def _start_server(self):
        self._channel, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", str(Path(__file__).with_name("warm_server.py")), *self._modules]
            server = subprocess.Popen(
                command, stdin=theirs, stdout=subprocess.DEVNULL, start_new_session=True
            )
        atexit.register(server.wait)
        atexit.register(self._channel.close)


class Child:
    def __init__(self, channel):
        with channel:
            self._replies = os.fdopen(os.dup(channel.fileno()), "rb", buffering=0)
        self.pid = int(self._replies.readline())
        self._status = None

    def poll(self, seconds=0):
        if self._status is None and select.select([self._replies], [], [], seconds)[0]:
            with self._replies:
                self._status = int(self._replies.readline())
        return self._status

    def wait(self):
        return self.poll(None)

    def end(self):
        """With whatever it has left running."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()


LINTER = Interpreter(
    "dllint.engine.analysis",
    "dllint.engine.fixing",
    "dllint.cli.check",
    "dllint.cli.loaders",
    "dllint.configs.reading",
    "dllint.syntax.lowering",
    "libcst.metadata",
    "flake8.main.cli",
)
# The first optimizer would import `torch._dynamo`.
TORCH = Interpreter("torch", "torchvision", "torch._dynamo", "h5py", "lmdb", "pytest")
