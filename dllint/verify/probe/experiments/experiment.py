"""The base of the classes that each put one kind of finding to the test.

A witness holds the program's loaders and datasets only weakly: freeing one may close a file.
"""

from __future__ import annotations

import hashlib
import multiprocessing
import os
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, TypeVar

from .. import sites, tracer
from ..failures import Failure, Frame, failure_of
from ..graph import class_at, reachable
from ..imports import untraced
from ..isolation import copies
from ..plan import Claim, NotTried, Place, Plan
from ..trials.outcomes import BATCHES, Outcome, fetch_without_workers
from ..trials.trial import Trial

T = TypeVar("T")

# Each costs a copy of the program.
_MAX_EXPERIMENTS = 20


class Witness:
    def __init__(self, claim: Claim, plan: Plan) -> None:
        self.claim, self.plan = claim, plan
        self.settled = False
        # Whether the verdict rests on a simulated GPU.
        self.simulated = False
        self._watches: list[tracer.Watch] = []
        self._passed: set[int] = set()
        self._experiments = 0
        self._said: tuple[str, str] | None = None
        self.begin()
        # After the witness's own, the first of which says whether a slice got there.
        self._flagged = tracer.Watch(claim.place, self.shield, self._note_run)
        if not plan.is_slice:
            tracer.add(self._flagged)

    def _note_run(self, frame: FrameType) -> None:
        """In whichever process of the program the line runs, a worker too."""
        self._flagged.active = False
        self.plan.emit("ran", claim=self.claim.number, program=_program())

    # What the probe tells a witness.

    def begin(self) -> None:
        """Before the program's first line."""

    def loader_built(self, loader: Any, arguments: dict[str, Any]) -> None:
        pass

    def loader_rejected(self, build: Callable[..., Any], arguments: dict[str, Any], failure: Failure) -> None:
        """`DataLoader(**arguments)` raised."""

    def loader_starts(self, loader: Any) -> None:
        """Before each epoch."""

    def loader_gave(self, loader: Any) -> None:
        """The program's own workers, which were not forked, have given a batch."""

    def loader_fails(self, loader: Any, failure: Failure) -> None:
        """In the program's own loop."""

    def program_fails(self, failure: Failure) -> None:
        pass

    def last_call(self) -> None:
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
        self._say("confirmed", f"{evidence}\ncontrol: {control}", final=True)

    def confirm_unchecked(self, evidence: str, reason: NotTried) -> None:
        """What was predicted has been seen to happen, and no control can be run."""
        self.confirm(evidence, f"none was run, as {reason}")

    def refute(self, detail: str, final: bool = False) -> None:
        # It stands only if the flagged line runs, so the program must get the chance.
        self._say("refuted", detail, final and (self._flagged.ran or self.plan.is_slice))

    def doubt(self, detail: str, final: bool = False, reached: bool = True) -> None:
        """`reached` is false where other option values might lead to the fault."""
        self._say("inconclusive", detail, final, reached)

    @property
    def has_spoken(self) -> bool:
        return self._said is not None

    @property
    def is_refuted(self) -> bool:
        return self._said is not None and self._said[0] == "refuted"

    def _say(self, status: str, detail: str, final: bool, reached: bool = True) -> None:
        if self.settled or (not final and self._said == (status, detail)):
            return
        self._said, self.settled = (status, detail), final
        for watch in self._watches:
            watch.active = not final
        fields = {"status": status, "detail": detail, "final": final, "simulated": self.simulated}
        reached = reached and all(watch.ran for watch in self._watches[:1])
        self.plan.emit("verdict", claim=self.claim.number, reached=reached, program=_program(), **fields)

    def passed(self, loader: Any, detail: str, may_end: bool = True) -> None:
        """Refutes once every flagged loader has got through."""
        self._passed.update(self._sites_of(loader))
        if len(self._passed) < len(self.claim.places("loader")):
            self.doubt(f"{detail}, but another loader that it reaches has not started")
            return
        waiting = any(self.flags(other) and not sites.starts_of(other) for other in sites.built())
        self.refute(detail, final=may_end and not waiting and bool(self.claim.places("loader")))

    def explain(self, loader: Any) -> None:
        """This finding accounts for the loader's failure to give batches."""
        sites.note_explained(loader)

    def lacks_workers(self, loader: Any) -> bool:
        if loader.num_workers == 0 and self.flags(loader) and not self.has_spoken:
            self.doubt(
                "the loader had no workers in this run; run it with some to settle this", reached=False
            )
        return bool(loader.num_workers == 0)

    # Tools.

    def apart(self, experiment: Callable[[], T]) -> T:
        """It must give no verdict itself: the copy that it runs in is thrown away."""
        return copies.apart(self.plan, experiment)

    def harmlessly(self, experiment: Callable[[], None]) -> None:
        """For an experiment that gives its own verdict, at a line that may run for each batch.

        Raises `NotTried`.
        """
        self._experiments += 1
        if self._experiments <= _MAX_EXPERIMENTS or self.plan.is_slice:
            conduct(self.plan, [self], experiment)

    def watch(
        self,
        place: Place,
        before: Callable[[FrameType], None] | None = None,
        after: Callable[[FrameType], None] | None = None,
        raised: Callable[[FrameType, BaseException], None] | None = None,
        value: Callable[[Any], None] | None = None,
        faulted: Callable[[dict[str, Any], Exception], None] | None = None,
    ) -> tracer.Watch:
        watch = tracer.Watch(place, self.shield, before, after, raised, value, faulted)
        self._watches.append(tracer.add(watch))
        return watch

    def _sites_of(self, loader: Any) -> list[int]:
        site = sites.site_of(loader)
        places = enumerate(self.claim.places("loader"))
        return [index for index, place in places if site and place.holds(site.file, site.line)]

    def flags(self, loader: Any) -> bool:
        """Whether the finding names this loader."""
        return bool(self._sites_of(loader))

    def flags_site(self, site: Frame | None) -> bool:
        places = self.claim.places("loader") or [self.claim.place]
        return site is not None and any(place.holds(site.file, site.line) for place in places)

    def flagged_class(self, dataset: Any) -> type | None:
        """The finding's class, if the dataset is or holds one of it."""
        places = self.claim.places("class")[:1] or [self.claim.place]
        return next(filter(None, (class_at(trail.end, places) for trail in reachable(dataset))), None)

    def concerns(self, loader: Any) -> bool:
        return self.flags(loader) or self.flagged_class(loader.dataset) is not None

    def fetch(self, loader: Any, batches: int = BATCHES, in_worker: Any = None) -> Outcome:
        """A trial for a fault that does not depend on the start method."""
        if loader.num_workers == 0 and (copies.can_copy() or self.plan.is_slice):
            return fetch_without_workers(self.plan, loader, batches)
        return self.trial(loader, batches=batches, in_worker=in_worker)

    def trial(self, loader: Any, **options: Any) -> Outcome:
        method = sites.own_method(loader)
        outcome = Trial(self.plan, loader, method, **options).run()
        if outcome.stage != "fetching" and method != "fork" and copies.can_copy():
            # Another fault keeps the worker from starting, and would hide this one.
            outcome = Trial(self.plan, loader, "fork", **options).run()
        copies.collect_garbage(self.plan)
        return outcome.decided()


def conduct(plan: Plan, witnesses: Sequence[Witness], experiment: Callable[[], T]) -> T:
    """Runs it away from the program. What the witnesses said there, they then remember here."""

    def with_memories() -> tuple[T, list[tuple[Any, ...]]]:
        result = experiment()
        return result, [(witness._said, witness.settled, witness._passed) for witness in witnesses]

    result, memories = copies.harmlessly(plan, with_memories)
    for witness, memory in zip(witnesses, memories):
        witness._said, witness.settled, witness._passed = memory
        for watch in witness._watches:
            watch.active = not witness.settled
    return result


def _program() -> str:
    """The same in a script and all its workers, and another in the next script of the command."""
    return hashlib.sha256(multiprocessing.current_process().authkey).hexdigest()[:12]


def loader_name(loader: Any) -> str:
    site = sites.site_of(loader)
    return f"the loader of {os.path.basename(site.file)}:{site.line}" if site else "the loader"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"
