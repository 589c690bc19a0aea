"""`--fix` and `--diff`."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace

from dllint.cli import CLEAN, FAILURE, FINDINGS
from dllint.cli.analysis import analyse, conclude, tell_troubles, wants_summary
from dllint.cli.inputs import Inputs
from dllint.cli.terminal import Terminal
from dllint.engine import Session
from dllint.engine.fixing import FixOutcome, Join, fix_paths
from dllint.finding import Coverage
from dllint.report.style import Style
from dllint.report.text import counted, place, printable, printable_lines

_DIFF_LOOKS = (("+++ ", "bold"), ("--- ", "bold"), ("@@", "hint"), ("+", "added"), ("-", "removed"))


def fix(session: Session, inputs: Inputs, arguments: Namespace, terminal: Terminal) -> int:
    loaders = wants_summary(inputs.settings, terminal) and not arguments.diff
    # The first round is the long one. Doing it here shows progress, and the session keeps its result.
    analyse(session, inputs, terminal, loaders=loaders)
    return _report(_fixed(session, inputs, arguments, loaders=loaders), session, inputs, arguments, terminal)


def fix_verified(
    session: Session,
    inputs: Inputs,
    arguments: Namespace,
    terminal: Terminal,
    join: Join,
    coverage: Coverage | None,
) -> int:
    outcome = _fixed(session, inputs, arguments, join=join)
    status = _report(outcome, session, inputs, arguments, terminal, coverage)
    if outcome.fixed and not arguments.diff:
        terminal.tell("The fixed code has not been run; verify again to test it.\n")
    return status


def _fixed(
    session: Session, inputs: Inputs, arguments: Namespace, *, loaders: bool = False, join: Join | None = None
) -> FixOutcome:
    return fix_paths(
        session,
        inputs.paths,
        unsafe=inputs.settings.unsafe_fixes,
        write=not arguments.diff and inputs.stdin is None,
        overlays=inputs.overlays,
        stdin=inputs.stdin,
        loaders=loaders,
        join=join,
    )


def _report(
    outcome: FixOutcome,
    session: Session,
    inputs: Inputs,
    arguments: Namespace,
    terminal: Terminal,
    coverage: Coverage | None = None,
) -> int:
    for problem in outcome.problems:
        terminal.warn(problem)
    # These two formats give the reason with the finding.
    if arguments.diff or inputs.settings.output_format not in ("full", "json"):
        _tell_withheld(outcome, terminal)
    if arguments.diff:
        return _show_diff(outcome, inputs, arguments, terminal)
    if inputs.stdin is not None:
        terminal.write(_fixed_input(outcome, inputs.paths[0], inputs.stdin))
        fixed_texts = {path: after for path, (_, after) in outcome.changes.items()}
        inputs = replace(inputs, overlays=inputs.overlays | fixed_texts)
    status = conclude(outcome.result, session, inputs, arguments, terminal, outcome.fixed, coverage)
    if outcome.fixed and arguments.exit_non_zero_on_fix and not inputs.settings.exit_zero:
        return max(status, FINDINGS)
    return status


def _fixed_input(outcome: FixOutcome, path: str, original: bytes) -> bytes:
    return outcome.contents[path][1] if path in outcome.contents else original


def _tell_withheld(outcome: FixOutcome, terminal: Terminal) -> None:
    for finding in outcome.result.findings:
        if finding.fix_withheld:
            reason = printable(finding.fix_withheld)
            terminal.tell(f"{place(finding.location)}: no fix for {finding.code}: {reason}\n")


def _show_diff(outcome: FixOutcome, inputs: Inputs, arguments: Namespace, terminal: Terminal) -> int:
    file = arguments.output_file
    style = terminal.report_style(file)
    is_for_reading = style.color or style.width is not None
    terminal.deliver(_for_reading(outcome.diff, style) if is_for_reading else outcome.patch, file)
    tell_troubles(outcome.result, terminal)
    unsafe = sum(bool(finding.fix and not finding.fix.safe) for finding in outcome.result.findings)
    more = f" ({unsafe} more with `--unsafe-fixes`)" if unsafe and not inputs.settings.unsafe_fixes else ""
    terminal.tell(f"Would fix {counted(outcome.fixed, 'problem')}{more}.\n")
    if outcome.result.errors:
        return FAILURE
    return FINDINGS if outcome.changes and not inputs.settings.exit_zero else CLEAN


def _for_reading(diff: str, style: Style) -> str:
    if not diff:
        return ""
    lines = []
    for line in printable_lines(diff):
        look = next((look for start, look in _DIFF_LOOKS if line.startswith(start)), None)
        lines.append((style.paint(line, look) if look else line) + "\n")
    return "".join(lines)
