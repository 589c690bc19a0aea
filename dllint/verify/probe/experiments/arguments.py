"""LDR501, LDR502 and LDR506: building a loader."""

from __future__ import annotations

import inspect
import multiprocessing
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from .. import sites
from ..failures import Failure, attempt, failure_of
from ..isolation import copies, trial_confinement
from ..plan import NotTried, SourceRange
from ..tracer import evaluate, expression_of, peek, variables_of
from ..trials.outcomes import CONTEXT_ATTRIBUTE, dataloader_module
from .experiment import Experiment, control_result

_SUCCESS = "torch accepts the arguments"


class Rejected(Experiment):
    def begin(self) -> None:
        self._arguments: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()

    def _is_predicted(self, failure: Failure) -> bool:
        if self.prediction.code == "LDR501":
            return failure.kind == "TypeError" and "unexpected keyword argument" in failure.message
        return failure.kind == self.prediction.detail.get("error", failure.kind) and not failure.users_frame()

    def loader_rejected(self, build: Callable[..., Any], arguments: dict[str, Any], failure: Failure) -> None:
        if not self.flags_site(sites.current_site()):
            return
        if not self._is_predicted(failure):
            self.doubt(f"building the loader failed, but not as predicted: {failure}")
        elif self.prediction.code == "LDR501":
            self._unknown_keyword(build, arguments)
        else:
            self._conflict(arguments, failure, lambda changed: attempt(lambda: build(**changed)))

    def _unknown_keyword(self, build: Callable[..., Any], arguments: dict[str, Any]) -> None:
        name = self.prediction.place.name
        known = {key: value for key, value in arguments.items() if key in _parameters()}
        if name in arguments and name not in known:
            failure = attempt(lambda: build(**known, **{name: arguments[name]}))
            control = attempt(lambda: build(**known))
            if failure is not None and (control is None or str(control) != str(failure)):
                result = control_result(control, _SUCCESS)
                self.confirm(f"building the loader raised {failure}", f"without `{name}`, {result}")

    def _conflict(
        self, arguments: dict[str, Any], failure: Failure, run: Callable[[dict[str, Any]], Failure | None]
    ) -> None:
        names = [name for name in arguments if name != "dataset"]
        names.sort(key=lambda name: (name != self.prediction.place.name, name not in failure.message))
        controls = [(name, run({k: v for k, v in arguments.items() if k != name})) for name in names]
        for name, control in sorted(controls, key=lambda pair: pair[1] is not None):
            if control is None or str(control) != str(failure):
                result = control_result(control, _SUCCESS)
                self.confirm(f"the loader raised {failure}", f"without `{name}`, {result}")
                return
        self.doubt(f"the loader raised {failure}\nbut it does so whichever argument is left out")

    def loader_built(self, loader: Any, arguments: dict[str, Any]) -> None:
        if not self.flags_site(sites.site_of(loader)):
            return
        self._arguments[loader] = arguments
        if self.prediction.code == "LDR501":
            self.passed(loader, "the loader was built")

    def loader_starts(self, loader: Any) -> None:
        if self.prediction.code == "LDR501" or not self.flags_site(sites.site_of(loader)):
            return
        failure = self._start(loader)
        if failure is None and self.prediction.severity == "warning":
            self.doubt("torch accepts this run's values; run it with the value that the message names")
        elif failure is None:
            self.passed(loader, "the loader was built, and gave a batch")
        elif self._is_predicted(failure):
            self.explain(loader)
            self._conflict(self._arguments[loader], failure, self._build_and_start)
        else:
            self.doubt(f"the loader failed, but not as predicted: {failure}")

    def _build_and_start(self, arguments: dict[str, Any]) -> Failure | None:
        built: list[Any] = []
        failure = attempt(lambda: built.append(_loader_class()(**arguments)))
        return failure or self._start(built[0])

    def _start(self, loader: Any) -> Failure | None:
        """Takes one batch with the loader's own settings, which a trial would replace."""

        def start() -> Failure | None:
            if loader.num_workers and copies.can_copy():
                # No other fault then keeps a worker from starting.
                vars(loader)[CONTEXT_ATTRIBUTE] = multiprocessing.get_context("fork")
            failure = attempt(lambda: next(_loader_class().__iter__(loader), None))
            if failure is not None and (doubt := trial_confinement.doubt_about(failure)):
                raise NotTried(doubt)
            return failure

        return self.apart(start)


def _loader_class() -> Any:
    return dataloader_module().DataLoader


def _parameters() -> list[str]:
    return list(inspect.signature(_loader_class().__init__).parameters)[1:]


class ReboundName(Experiment):
    def begin(self) -> None:
        for use in self.prediction.places("use"):
            self.watch(
                use,
                raised=lambda frame, error, use=use: self._raised(use, frame, error),  # type: ignore[misc]
                after=lambda frame: self.refute("the name was called again, and that worked"),
            )

    def _raised(self, use: SourceRange, frame: FrameType, error: BaseException) -> None:
        failure, name = failure_of(error), self.prediction.place.text
        if "object is not callable" not in failure.message:
            return
        rebound = peek(name, frame)
        if not isinstance(rebound, _loader_class()):
            return
        evidence, variables = f"the next call raised {failure}", {**variables_of(frame), name: type(rebound)}
        try:
            control = self.apart(lambda: attempt(lambda: evaluate(expression_of(use), variables)))
        except NotTried as reason:
            self.confirm_unchecked(evidence, reason)
            return
        if control is None or str(control) != str(failure):
            self.confirm(evidence, f"with `{name}` still the class, it does not")
