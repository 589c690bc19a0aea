"""The steps that check, verify and loaders share: running the engine and reporting its result."""

from __future__ import annotations

import sys
from argparse import Namespace

from dllint.cli import CLEAN, FAILURE, FINDINGS
from dllint.cli.inputs import Inputs
from dllint.cli.terminal import NORMAL, QUIET, VERBOSE, Terminal
from dllint.config import Settings
from dllint.engine import Result, Session, baseline
from dllint.finding import Coverage
from dllint.report import HUMAN_FORMATS, Report, render, statistics
from dllint.report.checks import as_table as table_of_checks
from dllint.report.loaders import as_table, gate
from dllint.report.model import Sources, is_refuted
from dllint.report.summary import loader_count, stale_entries, summary


def open_session(arguments: Namespace, inputs: Inputs) -> Session:
    if arguments.no_baseline:
        return Session(inputs.options)
    if inputs.settings.baseline is not None:
        # A bad baseline is an error even in a run that finds nothing to look up in it.
        baseline.read(inputs.settings.baseline)
    return baseline.BaselineSession(inputs.options)


def analyse(session: Session, inputs: Inputs, terminal: Terminal, *, loaders: bool = False) -> Result:
    terminal.remark(f"settings: {inputs.settings.file or 'the defaults'}")
    with terminal.progress("Checking") as progress:
        return session.analyse(inputs.paths, overlays=inputs.overlays, loaders=loaders, progress=progress)


def wants_summary(settings: Settings, terminal: Terminal) -> bool:
    return settings.output_format in HUMAN_FORMATS and terminal.verbosity >= NORMAL


def tell_troubles(result: Result, terminal: Terminal) -> None:
    for environment in {str(own): own for own in result.environments}.values():
        if environment.is_a_mistake:
            terminal.warn(f"no installed packages are read, as none were found for `{environment.name}`")
        terminal.remark(f"environment: {environment}")
    for remark in result.remarks:
        terminal.remark(remark)
    if not result.files:
        terminal.warn("no Python files or notebooks were found under the given paths")
    for error in result.errors:
        terminal.error(error)


def conclude(
    result: Result,
    session: Session,
    inputs: Inputs,
    arguments: Namespace,
    terminal: Terminal,
    fixed: int = 0,
    coverage: Coverage | None = None,
) -> int:
    """Prints the report and returns the exit status. `coverage` is that of a program that was run."""
    settings = inputs.settings
    file = arguments.output_file
    # Fixing standard input leaves standard output to the fixed source.
    on_stderr = file is None and inputs.stdin is not None and settings.fix
    style = terminal.style(None if file else sys.stderr if on_stderr else sys.stdout)
    verbose = terminal.verbosity == VERBOSE
    report = Report(
        result.findings, Sources(inputs.overlays), style, settings.unsafe_fixes, verbose, coverage
    )
    text = _body(report, settings, terminal)
    if wants_summary(settings, terminal) and coverage is not None:
        tables = (as_table(coverage.loaders, style, verbose=verbose), table_of_checks(coverage.checks, style))
        text += "".join(f"{table}\n" for table in tables if table)
    if wants_summary(settings, terminal) and result.files:
        known = session.known if isinstance(session, baseline.BaselineSession) else 0
        text += summary(report, files=result.files, fixed=fixed, known=known, complete=not result.errors)
        if isinstance(session, baseline.BaselineSession) and session.stale and not result.errors:
            text += stale_entries(session.stale)
        if arguments.name == "check" and not result.errors:
            text += loader_count(result.loaders)
        if coverage is not None and arguments.strict:
            text += gate(coverage.loaders)
    if on_stderr:
        terminal.tell(text, QUIET)
    else:
        terminal.deliver(text, file)
    tell_troubles(result, terminal)
    fails_the_gate = coverage and arguments.strict and not all(own.passes_gate for own in coverage.loaders)
    return _status(result, settings) or (FINDINGS if fails_the_gate and not settings.exit_zero else CLEAN)


def _body(report: Report, settings: Settings, terminal: Terminal) -> str:
    if settings.statistics:
        if settings.output_format == "json":
            return statistics.as_json(report)
        if settings.output_format in HUMAN_FORMATS:
            return statistics.as_table(report)
        # The other formats have no place for counts, and a host is waiting for them.
        terminal.tell(statistics.as_table(report), QUIET)
    return render(settings.output_format, report)


def _status(result: Result, settings: Settings) -> int:
    if result.errors:
        return FAILURE
    failing = any(
        not is_refuted(finding) and (finding.severity == "error" or settings.fail_on == "warning")
        for finding in result.findings
    )
    return FINDINGS if failing and not settings.exit_zero else CLEAN
