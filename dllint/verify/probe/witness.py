"""The base of the classes that each put one kind of finding to the test."""

from __future__ import annotations

import os
from collections.abc import Callable
from types import FrameType
from typing import Any

from . import sites, tracer
from .failures import Failure, Frame, failure_of
from .graph import class_at, reachable
from .imports import untraced
from .measure import ExperimentFailed
from .plan import Claim, Place, Plan
from .trial import BATCHES, Outcome, Trial, fetch_here


class Witness:
    def __init__(self, claim: Claim, plan: Plan) -> None:
        self.claim, self.plan = claim, plan
        self.settled = False
        # Whether the verdict rests on a simulated GPU.
        self.simulated = False
        # The loaders whose failure to give batches this finding accounts for.
        self.explained: list[Any] = []
        self._watches: list[tracer.Watch] = []
        self._passed: set[int] = set()
        self._said: tuple[str, str] | None = None
        self.begin()

    # What the probe tells a witness.

    def begin(self) -> None:
        """Before the program's first line."""

    def loader_built(self, loader: Any, arguments: dict[str, Any]) -> None:
        pass

    def loader_rejected(self, build: Callable[..., Any], arguments: dict[str, Any], failure: Failure) -> None:
        """`DataLoader(**arguments)` raised."""

    def loader_starts(self, loader: Any) -> None:
        """Before each epoch."""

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
        except ExperimentFailed as error:
            self.doubt(f"the experiment failed with {error}")
        except (Exception, SystemExit) as error:
            self.doubt(f"the experiment failed with {failure_of(error)}")

    # Verdicts. One that is not final stands unless a later one replaces it.

    def confirm(self, evidence: str, control: str) -> None:
        self._say("confirmed", f"{evidence}\ncontrol: {control}", final=True)

    def refute(self, detail: str, final: bool = False) -> None:
        self._say("refuted", detail, final)

    def doubt(self, detail: str, final: bool = False, reached: bool = True) -> None:
        """`reached` is false where other option values might lead to the fault."""
        self._say("inconclusive", detail, final, reached)

    @property
    def has_spoken(self) -> bool:
        return self._said is not None

    def _say(self, status: str, detail: str, final: bool, reached: bool = True) -> None:
        if self.settled or (not final and self._said == (status, detail)):
            return
        self._said, self.settled = (status, detail), final
        for watch in self._watches:
            watch.active = not final
        fields = {"status": status, "detail": detail, "final": final, "simulated": self.simulated}
        reached = reached and all(watch.ran for watch in self._watches[:1])
        self.plan.emit("verdict", claim=self.claim.number, reached=reached, **fields)

    def passed(self, loader: Any, detail: str, may_end: bool = True) -> None:
        """Refutes once every flagged loader has got through."""
        self._passed.update(self._sites_of(loader))
        if len(self._passed) < len(self.claim.places("loader")):
            self.doubt(f"{detail}, but another loader that it reaches has not started")
            return
        waiting = any(self.flags(other) and not sites.starts_of(other) for other in sites.built())
        self.refute(detail, final=may_end and not waiting and bool(self.claim.places("loader")))

    def lacks_workers(self, loader: Any) -> bool:
        if loader.num_workers == 0 and self.flags(loader) and not self.has_spoken:
            self.doubt(
                "the loader had no workers in this run; run it with some to settle this", reached=False
            )
        return bool(loader.num_workers == 0)

    # Tools.

    def watch(
        self,
        place: Place,
        before: Callable[[FrameType], None] | None = None,
        after: Callable[[FrameType], None] | None = None,
        raised: Callable[[FrameType, BaseException], None] | None = None,
        value: Callable[[Any], None] | None = None,
    ) -> tracer.Watch:
        self._watches.append(tracer.add(tracer.Watch(place, self.shield, before, after, raised, value)))
        return self._watches[-1]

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
        if loader.num_workers == 0:
            return fetch_here(loader, batches)
        return self.trial(loader, batches=batches, in_worker=in_worker)

    def trial(self, loader: Any, **options: Any) -> Outcome:
        outcome = Trial(self.plan, loader, sites.own_method(loader), **options).run()
        lenient = sites.lenient_method()
        if outcome.stage != "fetching" and lenient:
            # Another fault keeps the worker from starting, and would hide this one.
            return Trial(self.plan, loader, lenient, **options).run()
        return outcome


def loader_name(loader: Any) -> str:
    site = sites.site_of(loader)
    return f"the loader of {os.path.basename(site.file)}:{site.line}" if site else "the loader"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"
