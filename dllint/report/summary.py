"""The lines that close a report for people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from dllint.finding import LoaderSummary
from dllint.report.model import Report
from dllint.report.style import VERDICT_LOOKS
from dllint.report.text import counted, place, printable

_MAX_UNREAD = 3


def summary(report: Report, *, files: int, fixed: int = 0, known: int = 0, complete: bool = True) -> str:
    """The closing lines.

    `known` counts what a baseline hides. `complete` is false after an internal error.
    """
    lines = [f"Fixed {counted(fixed, 'problem')}."] if fixed else []
    hidden = f" ({known} more in the baseline)" if known else ""
    if report.findings:
        severities = Counter(finding.severity for finding in report.findings)
        found = " and ".join(counted(severities[kind], kind) for kind in sorted(severities))
        lines.append(f"{'Left' if fixed else 'Found'} {found} in {_extent(report, files)}{hidden}.")
        lines += _verdicts(report) + _fixes(report)
    elif complete:
        what = "new problems" if known else "problems"
        outcome = report.style.paint(f"No {what} {'remain' if fixed else 'found'}", "success")
        lines.append(f"{outcome} in {counted(files, 'file')}{hidden.replace(' more', '')}.")
    return "".join(line + "\n" for line in lines + _coverage(report))


def loader_count(listed: Sequence[LoaderSummary]) -> str:
    """Says how many loaders were found and are unknown, which shows what a clean run is worth."""
    loaders = [loader for loader in listed if not loader.is_unread]
    unread = [loader for loader in listed if loader.is_unread and not loader.accepted]
    lines = [f"At {place(one.location)}, {printable(one.reasons[0])}." for one in unread[:_MAX_UNREAD]]
    unknown = [loader for loader in loaders if loader.status == "unknown"]
    last = "No loaders were found"
    if loaders:
        last = f"{counted(len(loaders), 'loader')} found, {len(unknown) or 'none'} unknown"
    if unread:
        last += f"; {counted(len(unread), 'place')} not read, and so unknown"
    if not all(loader.accepted for loader in unknown):
        last += ". `dllint loaders` says why, and `dllint loaders -- COMMAND` settles it"
    elif len(unread) > _MAX_UNREAD:
        last += ". `dllint loaders` lists them"
    return "".join(line + "\n" for line in (*lines, f"{last}."))


def stale_entries(count: int) -> str:
    entries = "1 entry of the baseline hides" if count == 1 else f"{count} entries of the baseline hide"
    return f"{entries} nothing; `--write-baseline` drops such entries.\n"


def _extent(report: Report, files: int) -> str:
    affected = len({finding.path for finding in report.findings})
    return f"{affected} of {files} files" if affected < files else counted(affected, "file")


def _verdicts(report: Report) -> list[str]:
    statuses = Counter(finding.verdict.status for finding in report.findings if finding.verdict)
    parts = [
        report.style.paint(f"{statuses[status]} {status}", VERDICT_LOOKS[status])
        for status in sorted(statuses, key=list(VERDICT_LOOKS).index)
    ]
    return [f"Verdicts: {', '.join(parts)}."] if parts else []


def _fixes(report: Report) -> list[str]:
    ready = sum(map(report.is_fixable, report.findings))
    unsafe = sum(finding.fix is not None for finding in report.findings) - ready
    if not ready:
        return [f"{unsafe} fixable with `--fix --unsafe-fixes`."] if unsafe else []
    more = f" ({unsafe} more with `--unsafe-fixes`)" if unsafe else ""
    return [f"{report.style.paint('[*]', 'hint')} {ready} fixable with `--fix`{more}."]


def _coverage(report: Report) -> list[str]:
    """What the run of a program put to the test."""
    if report.coverage is None:
        return []
    untested: Counter[str] = Counter()
    for loader in (loader for loader in report.coverage.built if not loader.was_tested):
        lacked_workers = loader.result == "inconclusive" and not loader.workers
        untested["ran without workers" if lacked_workers else loader.result] += loader.count
    line = f"Tested {counted(report.loaders_tested, 'loader')} with workers"
    rest = ", ".join(f"{number} {word}" for word, number in untested.items())
    lines = [f"{line}; {rest}." if rest else f"{line}."]
    if checks := report.coverage.checks:
        made = sum(check.result != "not made" for check in checks)
        lines.append(f"Made {made} of {counted(len(checks), 'check')} on the data and the models.")
    return lines
