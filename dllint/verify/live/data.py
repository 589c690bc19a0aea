"""The work behind `check_loaders`: passes over live loaders, judged as those of a run are."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

from dllint.finding import Check, Finding
from dllint.verify.events import EventReader, ProbedRun
from dllint.verify.findings.observed import check_of, finding_of_observation
from dllint.verify.judging import DATA_JUDGES, workers
from dllint.verify.judging.observation import Judgement
from dllint.verify.judging.recording import Recording
from dllint.verify.live.loader import LoaderFailure, live_plan, locator_for
from dllint.verify.probe import sites
from dllint.verify.probe.isolation.copies import ExperimentFailed
from dllint.verify.probe.live.loader import MAX_WORKERS
from dllint.verify.probe.live.passes import refetch, take_pass
from dllint.verify.probe.plan import NotTried, ProbePlan
from dllint.verify.probe.recording.fetching import MAX_SAMPLES
from dllint.verify.probe.recording.passes import describe_loader, is_stream
from dllint.verify.probe.recording.records import CallsRecord, PassRecord, WatchedLoader
from dllint.verify.probe.trials.outcomes import TrialOutcome

# Enough to see whether two workers give the same.
_FEW_SAMPLES = 128


class LoaderRaised(Exception):
    pass


class _LiveRecorder:
    """Makes the records of a run in which one model gets the batches of all the loaders."""

    def __init__(self, plan: ProbePlan, caller: tuple[str, int]) -> None:
        self._plan, self._caller = plan, caller
        self._run = ProbedRun()
        self._reader = EventReader(plan.folder, self._run)

    def add(self, loader: Any, role: str | None, method: str, batches: int, share_of_time: float) -> None:
        """Makes one pass. Raises `NotTried` and `LoaderRaised`."""
        key, known, length = f"{id(loader)}.{role}", self._fetcher_keys(), _length_of(loader)
        record = describe_loader(loader, key, str(id(loader.dataset)))
        record.site, record.role, record.trains = (*self._caller, None), role, role == "train"
        if role == "evaluation" and not record.is_stream:
            record.refetched = refetch(self._plan, loader.dataset)
        deadline = time.time() + self._plan.time_left() * share_of_time
        plan = replace(self._plan, deadline=deadline, start_method=method)
        try:
            outcome = take_pass(plan, loader, f"{key}.calls", min(batches, length or batches))
        except ExperimentFailed as error:
            raise LoaderRaised(f"{record.subject} could not be read: {error}") from None
        if outcome.failure is not None and not outcome.stalled:
            raise LoaderRaised(f"{record.subject} failed with {outcome.failure}")
        if not outcome.batches and not outcome.exhausted:
            raise NotTried(f"{record.subject} gave no batch within its share of the time limit")
        count = record.most_batches = len(outcome.batches)
        fetcher_keys = [fetcher_key for fetcher_key in self._fetcher_keys() if fetcher_key not in known]
        record.passes.append(PassRecord(fetcher_keys, 0, count, outcome.exhausted or count == length))
        self._plan.emit("loader", **asdict(record))
        self._plan.emit("calls", **asdict(_calls_of(record, outcome)))

    def _fetcher_keys(self) -> list[str]:
        self._reader.read()
        return list(dict.fromkeys(event["fetcher_key"] for event in self._run.all("fetch")))

    def judged(
        self, judges: Sequence[Callable[[Recording], Judgement]]
    ) -> tuple[list[Finding], list[Judgement]]:
        self._reader.read()
        locator = locator_for(self._caller[0])
        recording = Recording(self._run, locator)
        every = [judge(recording) for judge in judges]
        found = (
            finding_of_observation(own, locator) for judgement in every for own in judgement.observations
        )
        return [finding for finding in found if finding], every


def _calls_of(loader: WatchedLoader, outcome: TrialOutcome) -> CallsRecord:
    rows = [(batch, row) for batch, row in enumerate(outcome.batches) if row is not None]
    # Training comes first. The clock of Windows is too coarse to show that.
    order = 0.0 if loader.trains else 1.0
    return CallsRecord(
        f"{loader.key}.calls",
        site=None,
        model="",
        shape="",
        loader=loader.key,
        time=order,
        is_by_library=False,
        is_in_training_mode=loader.trains,
        gets_data=True,
        live_layers=[],
        idle_layers=[],
        gives_losses=False,
        is_restored=False,
        count=len(outcome.batches),
        last_time=order,
        backwards=1 if loader.trains else 0,
        non_finite=len(rows),
        first_non_finite=rows[0] if rows else None,
    )


def _length_of(loader: Any) -> int | None:
    """Returns None for a stream, whose own length leaves out what several workers repeat."""
    if is_stream(loader):
        return None
    try:
        return len(loader)
    except TypeError:
        return None


def _batches_for(loader: Any, samples: int) -> int:
    return math.ceil(samples / (loader.batch_size or 1))


def data_faults(
    training: Sequence[Any],
    evaluation: Sequence[Any],
    batches: int | None,
    timeout: float,
    ignored: set[str],
    caller: tuple[str, int],
) -> tuple[list[Finding], list[Check]]:
    """Raises `NotTried` and `LoaderRaised`."""
    roles = [(loader, "train") for loader in training] + [(loader, "evaluation") for loader in evaluation]
    with live_plan("spawn", timeout) as plan:
        recorder = _LiveRecorder(plan, caller)
        for done, (loader, role) in enumerate(roles):
            most = batches or _batches_for(loader, MAX_SAMPLES)
            recorder.add(loader, role, sites.own_method(loader), most, 1 / (len(roles) - done))
        findings, every = recorder.judged(DATA_JUDGES)
    findings = [finding for finding in findings if finding.code not in ignored]
    return findings, [check_of(judgement, findings) for judgement in every]


def duplicates_of(loader: Any, method: str, timeout: float, caller: tuple[str, int]) -> LoaderFailure | None:
    """Looks for repeated items in a loader that has passed its trial. A pass that fails shows none."""
    with live_plan(method, timeout) as plan:
        recorder = _LiveRecorder(plan, caller)
        try:
            recorder.add(loader, None, method, max(_batches_for(loader, _FEW_SAMPLES), MAX_WORKERS), 1)
        except (NotTried, LoaderRaised):
            return None
        findings, _ = recorder.judged([workers.duplicates])
    return LoaderFailure(findings) if findings else None
