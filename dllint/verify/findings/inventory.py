"""The loaders that a run built, from the probe's events, and their join with those found in the source."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dllint.finding import NO_WORKERS, UNKNOWN_LOADER, BuiltLoader, LoaderSummary, Location, RunResult
from dllint.paths import stored_path
from dllint.source.decoding import Unreadable
from dllint.source.document import read_document
from dllint.verify.events import Event, ProbedRun
from dllint.verify.findings.discovered import finding_of_event, is_suppressed
from dllint.verify.locator import Locator
from dllint.verify.probe.plan import real_path

_LENT = "it ran without workers, and was tried with one"
_IDLE = "the program never iterated it"
_FORKED = "its workers are forked in this run"
_UNLISTED = "it was not found in the source, so its other settings are not known"


class LoaderSite(NamedTuple):
    file: str
    line: int
    # From 1, in code points. None before Python 3.11.
    column: int | None
    text: str


Inventory = dict[LoaderSite, list[BuiltLoader]]


def inventory_of(run: ProbedRun) -> Inventory:
    events = _LoaderEvents(run)
    counts = Counter((events.site_of(serial), events.loader_of(serial)) for serial in events.serials())
    inventory: Inventory = {}
    for (site, loader), count in counts.items():
        inventory.setdefault(site, []).append(replace(loader, count=count))
    return inventory


class _LoaderEvents:
    """What the probe told of each loader, by the loader's serial number."""

    def __init__(self, run: ProbedRun) -> None:
        self._trouble = run.trouble
        self._built = {event["serial"]: event for event in run.all("built")}
        self._iterated = {event["serial"]: event for event in run.all("iterated")}
        self._tested = {event["serial"]: event for event in run.all("tested")}
        self._gave = {event["serial"]: event for event in run.all("gave")}
        self._alike = {event["serial"]: event["tested"] for event in run.all("alike")}
        self._faults: dict[str, list[Event]] = {}
        locator = Locator()
        for event in run.all("found"):
            # Once for each fault, as a program may build a like loader at every step.
            self._faults.setdefault(event["serial"], []).append({**event, "reason": _reason(event, locator)})

    def serials(self) -> list[str]:
        """Leaves out the loaders that only served a library as the parts for its own."""
        replaced = {event["replaces"] for event in self._built.values()} - self._iterated.keys()
        return [serial for serial in self._built if serial not in replaced]

    def site_of(self, serial: str) -> LoaderSite:
        event = self._built[serial]
        while event["replaces"] in self._built:
            event = self._built[event["replaces"]]
        column = event["column"]
        if column is not None:
            column = len(event["text"].encode("utf-8", "replace")[:column].decode("utf-8", "ignore")) + 1
        return LoaderSite(event["file"], event["line"], column, event["text"])

    def loader_of(self, serial: str) -> BuiltLoader:
        parts = self._iterated.get(serial, self._built[serial])
        loader = BuiltLoader(
            parts["kind"], parts["dataset"], parts["collate"], parts["workers"], "never started"
        )
        if serial not in self._iterated:
            return loader
        tried = self._alike.get(serial, serial)
        test = self._tested.get(tried)
        if test is None or test["result"] in ("not tried", "inconclusive"):
            test = self._gave.get(serial, test)
        if test is None and parts["is_idle"]:
            return loader
        faults = [fault for own in dict.fromkeys((tried, serial)) for fault in self._faults.get(own, ())]
        loader = _with_result(loader, test, faults, self._trouble)
        if parts["is_idle"] and loader.was_tested:
            return replace(loader, reasons=(*loader.reasons, _IDLE))
        return loader


def _with_result(
    loader: BuiltLoader, test: Event | None, faults: list[Event], trouble: str | None
) -> BuiltLoader:
    result: RunResult
    if faults:
        result, reasons = "failed", list(dict.fromkeys(fault["reason"] for fault in faults))
    elif test is not None:
        result, reasons = test["result"], _reasons_of_test(test)
    elif loader.workers:
        result, reasons = "inconclusive", [trouble or "no trial of it came to an end"]
    else:
        result, reasons = "inconclusive", ["it ran without workers; `--strict` tries it with one"]
    if test and test["method"] == "fork":
        reasons.append(_FORKED)
    if test and result != "not tried" and not loader.workers:
        reasons.append(_LENT)
    codes = sorted({fault["code"] for fault in faults})
    return replace(loader, result=result, reasons=tuple(reasons), codes=tuple(codes))


def _reasons_of_test(test: Event) -> list[str]:
    if test["result"] == "inconclusive":
        return ["its worker was still starting or working when time ran out"]
    if test["result"] == "not tried":
        return [test["failure"]]
    if test["result"] == "failed":
        return [f"trying it gave {test['failure']}"]
    return []


def _reason(fault: Event, locator: Locator) -> str:
    if not fault.get("at"):
        return str(fault["message"])
    finding = finding_of_event(fault, locator)
    return f"{finding.message} ({os.path.basename(finding.path)}:{finding.line})"


def joined(listed: Sequence[LoaderSummary], inventory: Inventory) -> list[LoaderSummary]:
    """Adds what the run showed to the loaders of the source, and lists those that only it showed."""
    built: dict[Location, list[BuiltLoader]] = {summary.location: [] for summary in listed}
    known = list(built)
    for site, loaders in inventory.items():
        built.setdefault(_place_of(site, known), []).extend(loaders)
    summaries = [*listed, *(_unlisted(place, built[place]) for place in built.keys() - set(known))]
    summaries.sort(key=lambda summary: summary.location.order)
    return [_with_run(summary, tuple(built[summary.location])) for summary in summaries]


def _place_of(site: LoaderSite, known: list[Location]) -> Location:
    column = site.column or len(site.text) - len(site.text.lstrip()) + 1
    # Calls may share a line, or hold one another.
    holding = [place for place in known if place.line <= site.line <= place.end_line and _is_in(site, place)]
    exact = [place for place in holding if (place.line, place.column) == (site.line, column)]
    if site.column is not None and not exact:
        # Python puts a method's call where its name is, if the line breaks before that.
        start = (site.line, column)
        holding = [at for at in holding if (at.line, at.column) < start < (at.end_line, at.end_column)]
    own = Location(
        stored_path(site.file), None, site.line, column, site.line, max(len(site.text) + 1, column)
    )
    return max(exact or holding, key=lambda place: place.order, default=own)


def _is_in(site: LoaderSite, place: Location) -> bool:
    if place.cell is None:
        return real_path(site.file) == real_path(place.path)
    # A kernel runs a cell under a made-up file name.
    try:
        lines = read_document(place.path).lines(place.cell)
    except Unreadable:
        return False
    return (
        not os.path.exists(site.file)
        and "".join(lines[site.line - 1 : site.line]).strip() == site.text.strip()
    )


def _unlisted(place: Location, built: list[BuiltLoader]) -> LoaderSummary:
    first = built[0]
    accepted = is_suppressed("", UNKNOWN_LOADER, place)
    facts = (str(first.workers), first.dataset, first.collate)
    return LoaderSummary(place, *facts, "unknown", (_UNLISTED,), accepted=accepted)


def _with_run(summary: LoaderSummary, built: tuple[BuiltLoader, ...]) -> LoaderSummary:
    """A run settles what was unknown. It does not overrule a finding, which another command may reach."""
    summary = replace(summary, built=built)
    failed = [loader for loader in built if loader.result == "failed"]
    # Failing with a worker is no fault in a loader that may never have one.
    may_have_none = NO_WORKERS in summary.reasons or _UNLISTED in summary.reasons
    if any(loader.workers or not may_have_none for loader in failed):
        codes = sorted({*summary.codes, *(code for loader in failed for code in loader.codes)})
        reasons = dict.fromkeys(reason for loader in failed for reason in loader.reasons)
        return replace(summary, status="fails", reasons=(*reasons,), codes=(*codes,), accepted=False)
    # Where the source does not show that they always are, another platform may spawn them.
    is_forked = any(_FORKED in loader.reasons for loader in built)
    if summary.status == "unknown" and summary.result == "passed" and not is_forked:
        return replace(summary, status="ok", reasons=(), accepted=False)
    return summary
