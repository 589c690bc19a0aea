"""`dllint verify`."""

from __future__ import annotations

from argparse import Namespace

from dllint.cli import FAILURE
from dllint.cli.analysis import analyse, conclude, open_session
from dllint.cli.fixing import fix_verified
from dllint.cli.inputs import gather
from dllint.cli.terminal import Terminal
from dllint.config import UsageError
from dllint.verify import verify
from dllint.verify.fixing import VerifiedFindings


def run(arguments: Namespace, terminal: Terminal) -> int:
    if arguments.command is None and (arguments.batches or arguments.simulate_gpu or arguments.strict):
        raise UsageError(
            "--batches, --simulate-gpu and --strict are for a command, "
            "as in `dllint verify -- python train.py`"
        )
    inputs = gather(arguments)
    session = open_session(arguments, inputs)
    evidence = VerifiedFindings(inputs.paths, inputs.options)
    result = analyse(session, inputs, terminal, loaders=arguments.command is not None)
    with terminal.progress("Running" if arguments.command else "Verifying") as progress:
        verified = verify(
            result.findings,
            command=arguments.command,
            python=inputs.settings.python,
            timeout=inputs.settings.timeout,
            keep=arguments.keep,
            settings=inputs.settings,
            root=inputs.root,
            listed=result.loaders,
            simulate_gpu=arguments.simulate_gpu,
            batches=arguments.batches,
            lend_worker=arguments.strict,
            progress=progress,
            tell=terminal.tell_of_run,
        )
    if verified.trouble and not verified.findings:
        terminal.tell_of_run(verified.trouble, is_error=True)
        return FAILURE
    if verified.ending:
        terminal.tell_of_run(f"not everything may have been checked, as {verified.ending}")
    predicted = len(result.findings)
    evidence.learn(verified.findings[:predicted], verified.findings[predicted:])
    # The `fix` setting is for `check`. A program is edited after its run only when the command asks for it.
    if arguments.fix or arguments.diff:
        return fix_verified(session, inputs, arguments, terminal, evidence.joined, verified.coverage)
    result = evidence.joined(result, {}, {})
    return conclude(result, session, inputs, arguments, terminal, coverage=verified.coverage)
