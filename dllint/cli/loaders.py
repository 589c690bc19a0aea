"""`dllint loaders`."""

from __future__ import annotations

import sys
from argparse import Namespace

from dllint.cli import CLEAN, FAILURE
from dllint.cli.analysis import analyse, tell_troubles
from dllint.cli.inputs import gather
from dllint.cli.terminal import NORMAL, VERBOSE, Terminal
from dllint.engine import Session
from dllint.report.loaders import as_json, as_table, totals


def run(arguments: Namespace, terminal: Terminal) -> int:
    inputs = gather(arguments)
    result = analyse(Session(inputs.options), inputs, terminal, loaders=True)
    loaders = sorted(result.loaders, key=lambda loader: loader.location.order)
    if arguments.listing == "json":
        text = as_json(loaders)
    else:
        style = terminal.style(None if arguments.output_file else sys.stdout)
        text = as_table(loaders, style, verbose=terminal.verbosity == VERBOSE)
        if terminal.verbosity >= NORMAL and result.files:
            text += totals(loaders, result.files)
    terminal.deliver(text, arguments.output_file)
    tell_troubles(result, terminal)
    return FAILURE if result.errors else CLEAN
