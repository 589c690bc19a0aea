"""The language server."""

from __future__ import annotations

import logging
import signal
import sys
from contextlib import redirect_stdout

from dllint.config import Options
from dllint.lsp.server import Server


def serve(options: Options, *, verbose: bool = False) -> int:
    """Serves one client on standard input and output, and returns the exit status."""
    logging.basicConfig(stream=sys.stderr, level=logging.INFO if verbose else logging.ERROR)
    # As an exception, Ctrl-C would wait for the thread that is reading standard input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    server = Server(options)
    # Its own stream, which pygls closes at the end. A stray print must not get into it.
    with open(sys.stdout.fileno(), "wb", closefd=False) as channel, redirect_stdout(sys.stderr):
        server.start_io(sys.stdin.buffer, channel)
    return 0 if server.was_shut_down else 1
