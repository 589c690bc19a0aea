"""`dllint server`."""

from __future__ import annotations

import gc
from argparse import Namespace

from dllint.cli.options import options_from
from dllint.cli.terminal import VERBOSE, Terminal
from dllint.lsp import serve


def run(arguments: Namespace, terminal: Terminal) -> int:
    # Unlike the other commands, the server outlives what it has read.
    gc.enable()
    return serve(options_from(arguments), verbose=terminal.verbosity == VERBOSE)
