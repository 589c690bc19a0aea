"""`dllint verify`."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace

from dllint.cli import FAILURE
from dllint.cli.analysis import analyse, conclude, open_session
from dllint.cli.inputs import gather
from dllint.cli.terminal import Terminal
from dllint.verify import NothingTested, verify


def run(arguments: Namespace, terminal: Terminal) -> int:
    inputs = gather(arguments)
    session = open_session(arguments, inputs)
    result = analyse(session, inputs, terminal)
    try:
        with terminal.progress("Verifying") as progress:
            verified = verify(
                result.findings,
                command=arguments.command,
                python=inputs.settings.python,
                timeout=inputs.settings.timeout,
                keep=arguments.keep,
                settings=inputs.settings,
                progress=progress,
                tell=terminal.tell_of_run,
            )
    except NothingTested as trouble:
        terminal.tell_of_run(str(trouble), is_error=True)
        return FAILURE
    result = replace(result, findings=sorted(verified.findings, key=lambda finding: finding.order))
    return conclude(result, session, inputs, arguments, terminal, built=verified.loaders)
