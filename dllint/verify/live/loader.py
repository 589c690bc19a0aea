"""The work behind `check_loader`: one trial of a live loader, and what to say of it."""

from __future__ import annotations

import contextlib
import linecache
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dllint.finding import Finding
from dllint.paths import stored_path
from dllint.verify.events import Event, EventReader, ProbedRun
from dllint.verify.probe.isolation.copies import ExperimentFailed
from dllint.verify.probe.live.loader import try_loader
from dllint.verify.probe.plan import NotTried, OutOfTime, ProbePlan
from dllint.verify.probe.trials import scripts
from dllint.verify.probe.trials.worker import LOG_SUFFIX
from dllint.verify.running.workspace import new_scratch_folder, remove, remove_shared_memory

if TYPE_CHECKING:
    from dllint.verify.locator import Locator

# Of the time limit, this much is kept for asking a hung worker where it is, and for ending it.
_ENDING_SECONDS = 2.0


@dataclass
class LoaderFailure:
    """Why batches did not come through."""

    findings: list[Finding] = field(default_factory=list)
    # What no finding says.
    remarks: list[str] = field(default_factory=list)
    # Whether it fails in the same way without workers.
    is_general: bool = False


@contextlib.contextmanager
def live_plan(method: str, timeout: float) -> Iterator[ProbePlan]:
    deadline = time.time() + timeout - min(_ENDING_SECONDS, timeout / 3)
    scratch = new_scratch_folder()
    try:
        yield ProbePlan([], scratch, scratch, deadline, timeout, method)
    finally:
        remove_shared_memory({log.stem for log in Path(scratch).glob(f"*/*{LOG_SUFFIX}")})
        remove(scratch)


def failure_of_loader(
    loader: Any, method: str, batches: int, timeout: float, caller: tuple[str, int]
) -> LoaderFailure | None:
    """Tries the loader. A failure with no place of its own is put at `caller`. Raises `NotTried`."""
    running = None if method == "fork" else scripts.unguarded_line()
    run = ProbedRun()
    with live_plan(method, timeout) as plan:
        try:
            try_loader(plan, loader, batches)
        except OutOfTime:
            pass
        except ExperimentFailed as error:
            plan.emit("trouble", detail=str(error))
        EventReader(plan.folder, run).read()
    failed = _judged(run, timeout, caller)
    if failed is None or failed.is_general:
        return failed
    if running and any(found.code == "LDR003" for found in failed.findings):
        failed.remarks.append(
            "The script has no main guard, so the worker ran only its imports and the statements that "
            "the dataset's code refers to."
        )
    return failed


def _judged(run: ProbedRun, timeout: float, caller: tuple[str, int]) -> LoaderFailure | None:
    tested, found = run.all("tested"), run.all("found")
    if found:
        is_general = all(event.get("kind") == "raised anywhere" for event in found)
        return LoaderFailure([_finding(event, caller) for event in found], is_general=is_general)
    if tested and tested[0]["result"] == "passed":
        return None
    if tested and tested[0]["result"] == "not tried":
        raise NotTried(tested[0]["failure"])
    if tested and tested[0]["result"] == "failed":
        # A trial that finishes with no finding has failed in its sampler, which is no worker's doing.
        return LoaderFailure(
            remarks=[f"It failed with {tested[0]['failure']}"], is_general=bool(run.all("finished"))
        )
    if trouble := run.all("trouble"):
        return LoaderFailure(remarks=[f"It could not be tried: {trouble[0]['detail']}"])
    what = (
        "Its worker was still starting or working"
        if tested
        else "Its sampler, or pickling its dataset, had not ended"
    )
    return LoaderFailure(
        remarks=[f"{what} at the time limit of {timeout:g} s. Give a longer `timeout` if it is only slow."]
    )


def _finding(event: Event, caller: tuple[str, int]) -> Finding:
    # The rules take a while to import, and a loader that passes needs none.
    from dllint.verify.findings.discovered import finding_of_event

    event = {**event, "loader": None if event.get("at") else caller}
    return finding_of_event(event, locator_for((event.get("at") or caller)[0]))


def locator_for(file: str) -> Locator:
    from dllint.verify.locator import Locator

    # A notebook's cell is known to linecache alone.
    return Locator({} if os.path.exists(file) else {stored_path(file): "".join(linecache.getlines(file))})
