"""`dllint loaders`."""

from __future__ import annotations

from argparse import Namespace

from dllint.cli import CLEAN, FAILURE, FINDINGS
from dllint.cli.analysis import analyse, tell_troubles
from dllint.cli.inputs import gather
from dllint.cli.terminal import NORMAL, VERBOSE, Terminal
from dllint.config import UsageError
from dllint.engine import Session
from dllint.finding import Coverage, LoaderSummary
from dllint.report.loaders import as_json, as_table, gate, totals
from dllint.verify import Verified, verify


def run(arguments: Namespace, terminal: Terminal) -> int:
    _check_usage(arguments)
    inputs = gather(arguments)
    result = analyse(Session(inputs.options), inputs, terminal, loaders=True)
    watched = Verified([], Coverage(result.loaders, []))
    if arguments.command:
        terminal.tell(f"Running the command, for at most {inputs.settings.timeout:g} s.\n")
        with terminal.progress("Running") as progress:
            watched = verify(
                [],
                command=arguments.command,
                python=inputs.settings.python,
                timeout=inputs.settings.timeout,
                keep=None,
                settings=inputs.settings,
                root=inputs.root,
                listed=result.loaders,
                simulate_gpu=arguments.simulate_gpu,
                batches=arguments.batches,
                lend_worker=True,
                progress=progress,
                tell=terminal.tell_of_run,
            )
    loaders = watched.coverage.loaders if watched.coverage else []
    loaders.sort(key=lambda loader: loader.location.order)
    terminal.deliver(_listing(loaders, result.files, arguments, terminal), arguments.output_file)
    tell_troubles(result, terminal)
    if watched.trouble:
        terminal.tell_of_run(watched.trouble, is_error=True)
    elif watched.ending:
        terminal.tell_of_run(f"it may not have reached every loader, as {watched.ending}")
    if result.errors or watched.trouble:
        return FAILURE
    return FINDINGS if arguments.strict and not all(loader.passes_gate for loader in loaders) else CLEAN


def _check_usage(arguments: Namespace) -> None:
    if arguments.command is None and (arguments.timeout or arguments.batches or arguments.simulate_gpu):
        raise UsageError(
            "--timeout, --batches and --simulate-gpu are for a command, "
            "as in `dllint loaders -- python train.py`"
        )
    if arguments.command and (arguments.stdin_filename or "-" in arguments.paths):
        raise UsageError("a command runs the files on disk, so it cannot go with standard input")


def _listing(loaders: list[LoaderSummary], files: int, arguments: Namespace, terminal: Terminal) -> str:
    if arguments.listing == "json":
        return as_json(loaders)
    style = terminal.report_style(arguments.output_file)
    text = as_table(loaders, style, verbose=terminal.verbosity == VERBOSE)
    if terminal.verbosity >= NORMAL and (files or loaders):
        text += totals(loaders, files) + (gate(loaders) if arguments.strict else "")
    return text
