"""The base of the classes that each put one kind of finding to the test.

An experiment holds the program's loaders and datasets only weakly: freeing one may close a file.
"""

from __future__ import annotations

import hashlib
import multiprocessing
import os
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, TypeVar

from .. import sites, tracer
from ..failures import Failure, StackFrame, failure_of
from ..graph import class_at, reachable
from ..imports import untraced
from ..isolation import copies
from ..plan import NotTried, Prediction, ProbePlan, SourceRange
from ..trials.outcomes import BATCHES, TrialOutcome, fetch_without_workers
from ..trials.trial import Trial

T = TypeVar("T")

# Each costs a copy of the program.
_MAX_RUNS_APART = 20


class Experiment:
    def __init__(self, prediction: Prediction, plan: ProbePlan) -> None:
        self.prediction, self.plan = prediction, plan
        self.settled = False
        # Whether the verdict rests on a simulated GPU.
        self.simulated = False
        self._watches: list[tracer.Watchpoint] = []
        self._passed: set[int] = set()
        self._runs_apart = 0
        self._verdict: tuple[str, str] | None = None
        self.begin()
        # After the experiment's own, the first of which says whether a slice got there.
        self._flagged = tracer.Watchpoint(prediction.place, self.shield, self._note_run)
        if not plan.is_slice:
            tracer.add(self._flagged)

    def _note_run(self, frame: FrameType) -> None:
        """Reports that the flagged line has run, in whichever process of the program, a worker too."""
        self._flagged.active = False
        self.plan.emit("ran", prediction=self.prediction.number, program=_program())

    # What the probe tells an experiment.

    def begin(self) -> None:
        """Is called before the program's first line."""

    def loader_built(self, loader: Any, arguments: dict[str, Any]) -> None:
        pass

    def loader_rejected(self, build: Callable[..., Any], arguments: dict[str, Any], failure: Failure) -> None:
        """`DataLoader(**arguments)` raised."""

    def loader_starts(self, loader: Any) -> None:
        """Is called before each epoch."""

    def loader_gave(self, loader: Any) -> None:
        """The program's own workers, which were not forked, have given a batch."""

    def loader_fails(self, loader: Any, failure: Failure) -> None:
        """The loader has raised in the program's own loop."""

    def program_fails(self, failure: Failure) -> None:
        pass

    def program_ends(self) -> None:
        """The program is ending, or about to be stopped."""

    def shield(self, callback: Callable[..., object], *arguments: Any) -> None:
        if self.settled:
            return
        try:
            with untraced():
                callback(*arguments)
        except NotTried as reason:
            self.doubt(f"not tried, as {reason}")
        except copies.ExperimentFailed as error:
            self.doubt(f"the experiment failed with {error}")
        except (Exception, SystemExit) as error:
            self.doubt(f"the experiment failed with {failure_of(error)}")

    # Verdicts. One that is not final stands unless a later one replaces it.

    def confirm(self, evidence: str, control: str) -> None:
        self._give_verdict("confirmed", f"{evidence}\ncontrol: {control}", final=True)

    def confirm_unchecked(self, evidence: str, reason: NotTried) -> None:
        """What was predicted has been seen to happen, and no control can be run."""
        self.confirm(evidence, f"none was run, as {reason}")

    def refute(self, detail: str, final: bool = False) -> None:
        # It stands only if the flagged line runs, so the program must get the chance.
        self._give_verdict("refuted", detail, final and (self._flagged.ran or self.plan.is_slice))

    def doubt(self, detail: str, final: bool = False, reached: bool = True) -> None:
        """`reached` is false where other option values might lead to the fault."""
        self._give_verdict("inconclusive", detail, final, reached)

    @property
    def has_verdict(self) -> bool:
        return self._verdict is not None

    @property
    def is_refuted(self) -> bool:
        return self._verdict is not None and self._verdict[0] == "refuted"

    def _give_verdict(self, status: str, detail: str, final: bool, reached: bool = True) -> None:
        if self.settled or (not final and self._verdict == (status, detail)):
            return
        self._verdict, self.settled = (status, detail), final
        for watch in self._watches:
            watch.active = not final
        fields = {"status": status, "detail": detail, "final": final, "simulated": self.simulated}
        reached = reached and all(watch.ran for watch in self._watches[:1])
        self.plan.emit(
            "verdict", prediction=self.prediction.number, reached=reached, program=_program(), **fields
        )

    def passed(self, loader: Any, detail: str, may_end: bool = True) -> None:
        """Refutes once every flagged loader has got through."""
        self._passed.update(self._sites_of(loader))
        if len(self._passed) < len(self.prediction.places("loader")):
            self.doubt(f"{detail}, but another loader that it reaches has not started")
            return
        waiting = any(self.flags(other) and not sites.starts_of(other) for other in sites.built())
        self.refute(detail, final=may_end and not waiting and bool(self.prediction.places("loader")))

    def explain(self, loader: Any) -> None:
        """This finding accounts for the loader's failure to give batches."""
        sites.note_explained(loader)

    def lacks_workers(self, loader: Any) -> bool:
        if loader.num_workers == 0 and self.flags(loader) and not self.has_verdict:
            self.doubt(
                "the loader had no workers in this run; run it with some to settle this", reached=False
            )
        return bool(loader.num_workers == 0)

    # Tools.

    def apart(self, action: Callable[[], T]) -> T:
        """Runs the action in a copy that is thrown away, so it must give no verdict itself."""
        return copies.apart(self.plan, action)

    def harmlessly(self, action: Callable[[], None]) -> None:
        """Runs an action that gives its own verdict, at a line that may run for each batch.

        Raises `NotTried`.
        """
        self._runs_apart += 1
        if self._runs_apart <= _MAX_RUNS_APART or self.plan.is_slice:
            run_harmlessly(self.plan, [self], action)

    def watch(
        self,
        place: SourceRange,
        before: Callable[[FrameType], None] | None = None,
        after: Callable[[FrameType], None] | None = None,
        raised: Callable[[FrameType, BaseException], None] | None = None,
        value: Callable[[Any], None] | None = None,
        faulted: Callable[[dict[str, Any], Exception], None] | None = None,
    ) -> tracer.Watchpoint:
        watch = tracer.Watchpoint(place, self.shield, before, after, raised, value, faulted)
        self._watches.append(tracer.add(watch))
        return watch

    def _sites_of(self, loader: Any) -> list[int]:
        site = sites.site_of(loader)
        places = enumerate(self.prediction.places("loader"))
        return [index for index, place in places if site and place.holds(site.file, site.line)]

    def flags(self, loader: Any) -> bool:
        """Whether the finding names this loader."""
        return bool(self._sites_of(loader))

    def flags_site(self, site: StackFrame | None) -> bool:
        places = self.prediction.places("loader") or [self.prediction.place]
        return site is not None and any(place.holds(site.file, site.line) for place in places)

    def flagged_class(self, dataset: Any) -> type | None:
        """Returns the finding's class, if the dataset is or holds one of it."""
        places = self.prediction.places("class")[:1] or [self.prediction.place]
        return next(filter(None, (class_at(path.end, places) for path in reachable(dataset))), None)

    def concerns(self, loader: Any) -> bool:
        return self.flags(loader) or self.flagged_class(loader.dataset) is not None

    def fetch(self, loader: Any, batches: int = BATCHES, in_worker: Any = None) -> TrialOutcome:
        """Takes batches in the cheapest way, for a fault that does not depend on the start method."""
        if loader.num_workers == 0 and (copies.can_copy() or self.plan.is_slice):
            return fetch_without_workers(self.plan, loader, batches)
        return self.trial(loader, batches=batches, in_worker=in_worker)

    def trial(self, loader: Any, **options: Any) -> TrialOutcome:
        method = sites.own_method(loader)
        outcome = Trial(self.plan, loader, method, **options).run()
        if outcome.stage != "fetching" and method != "fork" and copies.can_copy():
            # Another fault keeps the worker from starting, and would hide this one.
            outcome = Trial(self.plan, loader, "fork", **options).run()
        copies.collect_garbage(self.plan)
        return outcome.decided()


def run_harmlessly(plan: ProbePlan, experiments: Sequence[Experiment], action: Callable[[], T]) -> T:
    """Runs the action away from the program, and brings back the verdicts that the experiments gave there."""

    def with_verdicts() -> tuple[T, list[tuple[Any, ...]]]:
        result = action()
        return result, [
            (experiment._verdict, experiment.settled, experiment._passed) for experiment in experiments
        ]

    result, verdicts = copies.harmlessly(plan, with_verdicts)
    for experiment, verdict in zip(experiments, verdicts):
        experiment._verdict, experiment.settled, experiment._passed = verdict
        for watch in experiment._watches:
            watch.active = not experiment.settled
    return result


def _program() -> str:
    """Returns an id that a script shares with its workers, and not with the command's next script."""
    return hashlib.sha256(multiprocessing.current_process().authkey).hexdigest()[:12]


def loader_name(loader: Any) -> str:
    site = sites.site_of(loader)
    return f"the loader of {os.path.basename(site.file)}:{site.line}" if site else "the loader"


def counted(count: int, one: str, many: str = "") -> str:
    if count == 1:
        return f"1 {one}"
    return f"{count} {many or one + 's'}"


def control_result(control: Failure | None, success: str = "it works") -> str:
    """Words what came of a control that is free of the predicted failure."""
    return success if control is None else "that error is gone"
