"""`dllint verify`."""

from __future__ import annotations

from argparse import Namespace

from dllint.cli import FAILURE
from dllint.cli.analysis import analyse, conclude, open_session
from dllint.cli.fixing import fix_verified
from dllint.cli.inputs import gather
from dllint.cli.terminal import Terminal
from dllint.verify import NothingTested, verify
from dllint.verify.fixing import Evidence


def run(arguments: Namespace, terminal: Terminal) -> int:
    inputs = gather(arguments)
    session = open_session(arguments, inputs)
    evidence = Evidence(inputs.paths, inputs.options)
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
    predicted = len(result.findings)
    evidence.learn(verified.findings[:predicted], verified.findings[predicted:])
    # The `fix` setting is for `check`. A program is edited after its run only when the command asks for it.
    if arguments.fix or arguments.diff:
        return fix_verified(session, inputs, arguments, terminal, evidence.joined, verified.loaders)
    result = evidence.joined(result, {}, {})
    return conclude(result, session, inputs, arguments, terminal, built=verified.loaders)
