"""Findings for the failures that a program showed and the static pass had not predicted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dllint.config import Settings
from dllint.engine.selection import Selection
from dllint.finding import Finding, Location, Related, Verdict
from dllint.rules import RULES
from dllint.source.decoding import Unreadable
from dllint.source.document import read_document
from dllint.source.suppression import suppressions_in
from dllint.verify.events import Event, ProbedRun
from dllint.verify.findings.trails import merged, with_trail
from dllint.verify.locator import Locator

_HELP = {
    "LDR101": "use a module-level function, or a `functools.partial` of one with picklable arguments",
    "LDR102": "use a module-level function, or a `functools.partial` of one with picklable arguments",
    "LDR103": "make it on first use in each worker, and leave it out in `__getstate__`",
    "LDR104": "use a module-level function or class for this step",
    "LDR105": "define the class at module level",
    "LDR106": "define it at the top level of an importable module, under the name that it has",
    "LDR107": 'move this under `if __name__ == "__main__":`',
}
# LDR003's, by what became of the worker.
_WORKER_HELP = {
    "unsent": "return only what can be pickled from `__getitem__` and `collate_fn`",
    "silent": "see what this line waits for, such as a lock or a thread of the main process; "
    "if it is only slow, give a longer time limit",
    "unpickled": "leave what the error names out of `__getstate__`, and make it in each worker",
    "dead": "use fewer workers or smaller batches if memory ran out; "
    "else look for native code that crashes, or a call that exits",
    "unstarted": "let importing the script, and unpickling the dataset, work in a new process",
    "raised": "mend the error in the code that the worker runs",
    "raised only there": "give the dataset what it needs as attributes: "
    "a worker has nothing that the main process set up after its imports",
    "raised anywhere": "mend the error, which has nothing to do with workers",
}


def discovered_findings(run: ProbedRun, known: Sequence[Finding], settings: Settings) -> list[Finding]:
    events = list(_failures_in(run))
    if not events:
        return []
    selection, locator = Selection(settings), Locator()
    predicted = {(found.code, found.path, found.line) for found in known}
    findings: dict[tuple[str, Location, str], Finding] = {}
    for event in events:
        finding = with_trail(finding_of_event(event, locator, run.output), event, locator)
        if event.get("at") and (finding.code, finding.path, finding.line) in predicted:
            continue
        if _is_suppressed_on_its_trail(finding, event) or not selection.allows(finding.code, finding.path):
            continue
        key = (finding.code, finding.location, "" if event.get("at") else finding.message)
        findings[key] = merged(findings[key], finding) if key in findings else finding
    return list(findings.values())


def _failures_in(run: ProbedRun) -> Iterator[Event]:
    """Yields the events that can become findings."""
    # A loader that has no workers is lent one only for the table of loaders.
    has_workers = {event["serial"]: event["workers"] > 0 for event in run.all("iterated")}
    failed_loaders = set()
    for event in run.all("found"):
        site = tuple(event["loader"] or ())
        if not has_workers.get(event["serial"], True) or not (site or event.get("at")):
            continue
        if event["code"] == "LDR003":
            # The program's own loop meets again what the trial met.
            if site in failed_loaders:
                continue
            failed_loaders.add(site)
        yield event


def _is_suppressed_on_its_trail(finding: Finding, event: Event) -> bool:
    stored = finding.places("stored")[:1] if "attribute" in event else []
    first_lines = [replace(place, end_line=place.line) for place in (finding.location, *stored)]
    places = (*first_lines, *finding.places("loader"))
    return any(is_suppressed(finding.code, finding.name, place) for place in places)


def finding_of_event(event: Event, locator: Locator, output: str = "") -> Finding:
    """Makes a finding of an event that has a place, its own or its loader's.

    `output` is the last that the program printed.
    """
    code, site = event["code"], event["loader"]
    places = [locator.cause(event).location] if event.get("at") else []
    places += [locator.loader(site).location] if site else []
    detail = event["detail"] + (f"\nthe last output: {output}" if event.get("with_output") and output else "")
    remedy = _WORKER_HELP[event["kind"]] if code == "LDR003" else _HELP[code]
    if code == "LDR103" and event["is_lazy"]:
        remedy = "store `list(...)` of it, or make it where it is used"
    related = tuple(Related(place, "the loader is built here", "loader") for place in places[1:])
    verdict = Verdict("confirmed", "program", detail)
    return Finding(
        code, RULES[code].name, "error", event["message"], remedy, places[0], related, None, verdict
    )


def is_suppressed(code: str, name: str, location: Location) -> bool:
    try:
        comments = suppressions_in(read_document(location.path))
    except Unreadable:
        return False
    lines = (None, *range(location.line, location.end_line + 1))
    return any(comment.line in lines and comment.hides(code, name) for comment in comments)
