"""The steps that check, verify and loaders share: running the engine and reporting its result."""

from __future__ import annotations

import sys
from argparse import Namespace

from dllint.cli import CLEAN, FAILURE, FINDINGS
from dllint.cli.inputs import Inputs
from dllint.cli.terminal import NORMAL, QUIET, VERBOSE, Terminal
from dllint.config import Settings
from dllint.engine import Result, Session, baseline
from dllint.finding import Coverage, LoaderSummary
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
    """Prints the report and returns the exit status. `coverage` is given if a program was run."""
    settings = inputs.settings
    file = arguments.output_file
    # Fixing standard input leaves standard output to the fixed source.
    on_stderr = file is None and inputs.stdin is not None and settings.fix
    style = terminal.style(sys.stderr) if on_stderr else terminal.report_style(file)
    verbose = terminal.verbosity == VERBOSE
    report = Report(
        result.findings, Sources(inputs.overlays), style, settings.unsafe_fixes, verbose, coverage
    )
    text = _body(report, settings, terminal)
    if wants_summary(settings, terminal):
        text += _coverage_tables(report)
        if result.files:
            text += _closing_lines(report, result, session, arguments, fixed)
    if on_stderr:
        terminal.tell(text, QUIET)
    else:
        terminal.deliver(text, file)
    tell_troubles(result, terminal)
    gated = coverage.loaders if coverage and arguments.strict else []
    return _status(result, settings, gated)


def _coverage_tables(report: Report) -> str:
    if report.coverage is None:
        return ""
    loaders = as_table(report.coverage.loaders, report.style, verbose=report.verbose)
    checks = table_of_checks(report.coverage.checks, report.style)
    return "".join(f"{table}\n" for table in (loaders, checks) if table)


def _closing_lines(report: Report, result: Result, session: Session, arguments: Namespace, fixed: int) -> str:
    known = stale = 0
    if isinstance(session, baseline.BaselineSession):
        known, stale = session.known, session.stale
    text = summary(report, files=result.files, fixed=fixed, known=known, complete=not result.errors)
    if stale and not result.errors:
        text += stale_entries(stale)
    if arguments.name == "check" and not result.errors:
        text += loader_count(result.loaders)
    if report.coverage is not None and arguments.strict:
        text += gate(report.coverage.loaders)
    return text


def _body(report: Report, settings: Settings, terminal: Terminal) -> str:
    if settings.statistics:
        if settings.output_format == "json":
            return statistics.as_json(report)
        if settings.output_format in HUMAN_FORMATS:
            return statistics.as_table(report)
        # The other formats have no place for counts, and a host is waiting for them.
        terminal.tell(statistics.as_table(report), QUIET)
    return render(settings.output_format, report)


def _status(result: Result, settings: Settings, gated: list[LoaderSummary]) -> int:
    """The exit status. `gated` has the loaders that `--strict` judges."""
    if result.errors:
        return FAILURE
    if settings.exit_zero:
        return CLEAN
    has_failing_finding = any(
        not is_refuted(finding) and (finding.severity == "error" or settings.fail_on == "warning")
        for finding in result.findings
    )
    fails_the_gate = not all(loader.passes_gate for loader in gated)
    return FINDINGS if has_failing_finding or fails_the_gate else CLEAN
