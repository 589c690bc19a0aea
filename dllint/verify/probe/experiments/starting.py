"""LDR101 to LDR107: starts a worker under spawn, and takes the causes of failure out one after another."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import re
import types
from dataclasses import dataclass, field
from typing import Any

from .. import sites
from ..failures import Failure, StackFrame
from ..graph import SLOTS, ObjectPath, blame, class_at, defined_at, definition_of, reachable
from ..isolation import copies
from ..plan import NotTried, ProbePlan, SourceRange, is_users
from ..reporting import discoveries, inventory
from ..trials import scripts
from ..trials.outcomes import TrialOutcome
from ..trials.trial import Trial
from .experiment import Experiment, counted, run_harmlessly

_BOOTSTRAP = "An attempt has been made to start a new process"
# An object has pickled as a tensor that it did not keep.
_CLOSED_DESCRIPTOR = "bad value(s) in fds_to_keep"
_MISSING_NAME = re.compile(r"(?:Can't get attribute|has no attribute|No module named) '([^']+)'")
_DEFINITIONS = ("Lambda", "FunctionDef", "AsyncFunctionDef", "ClassDef")
_MAX_CONTROLS = 6
_MAX_TRIED_ALONE = 25


class Unsendable(Experiment):
    """Tests LDR101 to LDR106. `examine` does the work, as one loader's findings share their trials."""

    def begin(self) -> None:
        self.cause = self.watch(self.prediction.place)

    def accounts_for(self, cause: Cause, loader: Any) -> bool:
        return any(self._is_at_end_of(path, loader) for path in cause.paths)

    def _is_at_end_of(self, path: ObjectPath, loader: Any) -> bool:
        """Whether the path leads to the flagged object."""
        place, detail = self.prediction.place, self.prediction.detail
        if detail.get("kind") == "recursive-getattr":
            return _has_getattr_at(type(path.end), place)
        if place.kind in _DEFINITIONS:
            return defined_at(path.end, place)
        # A handle does not know its line, so it is known by where it is kept, as a namedtuple is.
        is_defined = definition_of(path.end) and repr(path.end.__name__) not in place.text
        if not self.cause.ran or (is_defined and detail.get("kind") != "renamed"):
            return False
        return self._passes_flagged_holder(path, loader) and self._passes_flagged_attribute(path)

    def _passes_flagged_holder(self, path: ObjectPath, loader: Any) -> bool:
        classes = self.prediction.places("class")[:1]
        if classes:
            return any(class_at(value, classes) for value in path.objects)
        return self.flags(loader) and path.steps[0] == self.prediction.detail.get("argument", path.steps[0])

    def _passes_flagged_attribute(self, path: ObjectPath) -> bool:
        names = re.findall(r"\.(\w+)", self.prediction.detail.get("path", ""))
        if not names:
            return True
        name = names[-1]
        words = {word for step in path.steps for word in re.findall(r"\w+", step)}
        is_mangled = name.startswith("__") and any(word.endswith(name) for word in words)
        return name in words or is_mangled or _passes_property(path, name, copies.is_disposable(self.plan))

    def suspects(self, loader: Any) -> list[ObjectPath]:
        """Returns the flagged objects, for a start that failed on something that its error does not name."""
        place, names = (
            self.prediction.place,
            re.findall(r"\.\w+", self.prediction.detail.get("path", ""))[-1:],
        )
        recurses = self.prediction.detail.get("kind") == "recursive-getattr"
        if self.settled or (place.kind in _DEFINITIONS and not recurses):
            return []
        paths = [path for slot in SLOTS for path in reachable(getattr(loader, slot), slot)]
        paths = [path for path in paths if recurses or [path.steps[-1]] == names]
        return [path for path in paths if self._is_at_end_of(path, loader)]

    def expects(self, loader: Any) -> bool:
        is_named = self.flags(loader) if self.prediction.places("loader") else self.concerns(loader)
        if is_named or not self.plan.is_slice:
            return is_named
        # A slice would end at another loader that fails on the same object.
        return any(self._is_at_end_of(path, loader) for path in blame(self.plan, loader))

    def loader_gave(self, loader: Any) -> None:
        if not self.is_refuted and self.flags(loader):
            self.got_through(loader, "the program's own workers loaded the real objects and gave a batch")

    def got_through(self, loader: Any, detail: str) -> None:
        if self.cause.ran:
            self.passed(loader, detail)
        else:
            self.passed(loader, f"{detail}; the flagged line had not run by then", may_end=False)


def _has_getattr_at(cls: type, place: SourceRange) -> bool:
    code = getattr(inspect.getattr_static(cls, "__getattr__", None), "__code__", None)
    if not code:
        return False
    lines = [code.co_firstlineno, *(line for _, line in dis.findlinestarts(code) if line)]
    return any(place.statement_holds(code.co_filename, line) for line in lines)


def _passes_property(path: ObjectPath, name: str, may_read: bool) -> bool:
    """Whether the path goes through a property's value. Reading one runs the user's code."""
    for owner in path.objects:
        if isinstance(inspect.getattr_static(type(owner), name, None), property):
            if not may_read:
                return True
            with contextlib.suppress(Exception):
                value = getattr(owner, name)
                return any(value is other for other in path.objects)
    return False


class Unguarded(Unsendable):
    """Tests LDR107, a missing main guard."""

    def accounts_for(self, cause: Cause, loader: Any) -> bool:
        frames = cause.failure.frames if cause.guard else []
        return any(self.prediction.place.statement_holds(frame.file, frame.line) for frame in frames)


@dataclass
class Cause:
    failure: Failure
    in_worker: bool
    paths: list[ObjectPath] = field(default_factory=list)
    # For a missing main guard, the top-level line that starts workers.
    guard: StackFrame | None = None
    # Whether only the control ties the failure to these objects.
    suspected: bool = False
    # The same start without it. None if there was no time for one.
    control: TrialOutcome | None = None

    @property
    def culprit(self) -> ObjectPath | StackFrame:
        return self.guard or self.paths[0]

    def evidence(self) -> str:
        if self.guard:
            return (
                f"a spawned worker ran this line again, and died with {str(self.failure).partition('.')[0]}"
            )
        if self.in_worker:
            return f"a spawned worker died loading `{self.paths[0]}`: {self.failure}"
        return f"starting a worker under spawn failed on `{self.paths[0]}`: {self.failure}"

    def control_result(self) -> str | None:
        """Words the control's result. Returns None unless the control is free of the failure."""
        control = self.control
        change = "with the line under a main guard" if self.guard else "without that object"
        if control is None:
            return None
        if control.stage == "fetching":
            return f"{change}, the worker starts and loads the rest"
        if self.suspected:
            return None
        if self.in_worker and (
            control.stalled or control.not_tried or str(control.failure) == str(self.failure)
        ):
            return None
        if control.stage == "starting":
            return f"{change}, the rest {'gets past this' if self.in_worker else 'pickles'}"
        return None


def examine(
    plan: ProbePlan, loader: Any, experiments: list[Unsendable], explained: bool
) -> TrialOutcome | None:
    """Gives the experiments their verdicts, and reports what none of them predicted."""
    expecting = [
        experiment for experiment in experiments if not experiment.settled and experiment.expects(loader)
    ]
    forks = sites.is_meant_to_fork(plan, loader)
    # Of a loader that is meant to fork, the program's own loop shows all.
    if not expecting and (explained or plan.is_slice or (forks and loader.num_workers > 0)):
        return None

    action = functools.partial(_examine, plan, loader, experiments, expecting, explained, forks)
    try:
        return run_harmlessly(plan, experiments, action) if copies.can_copy() else action()
    except NotTried as reason:
        inventory.note_untried(plan, loader, str(reason))
        for experiment in expecting:
            experiment.doubt(f"not tried, as {reason}")
        return None


def _examine(
    plan: ProbePlan,
    loader: Any,
    experiments: list[Unsendable],
    expecting: list[Unsendable],
    explained: bool,
    forks: bool,
) -> TrialOutcome:
    method = "fork" if forks and not expecting else "spawn"
    first = Trial(plan, loader, method, cold=any(experiment.cause.ran for experiment in expecting)).run()
    if first.failure is not None and sites.may_adapt():
        raise NotTried(f"the program asks for its start method, which is fork here ({first})")
    inventory.note_tested(plan, loader, method, first, not discoveries.is_only_slow(first))
    causes, last = _isolate_causes(plan, loader, first, experiments)
    all_known = True
    for cause in causes:
        owners = [experiment for experiment in experiments if experiment.accounts_for(cause, loader)]
        for owner in owners:
            _judge_cause(owner, cause, forks)
        if not owners and not forks:
            _report_cause(plan, loader, cause)
        if not owners or cause.guard:
            all_known = False
    is_spawn_only = forks and last.stage != "fetching"
    if last.failure is not None and not explained and not is_spawn_only:
        is_rerun = loader.num_workers > 0 or sites.is_idle(loader)
        discoveries.worker_failure(plan, loader, last, method, is_rerun)
    for experiment in expecting:
        _judge_unharmed(experiment, loader, first, last if all_known else first)
    return first


def _judge_cause(experiment: Unsendable, cause: Cause, forks: bool) -> None:
    evidence, control = cause.evidence(), cause.control_result()
    if forks:
        experiment.doubt(f"{evidence}\nbut this run chooses fork, which pickles nothing", final=True)
    elif control is None:
        experiment.doubt(f"{evidence}\nbut the control without it gave: {cause.control}", final=True)
    else:
        experiment.confirm(evidence, control)


def _report_cause(plan: ProbePlan, loader: Any, cause: Cause) -> None:
    """Reports a cause that no finding predicted, if its control bears it out."""
    control = cause.control_result()
    if control is not None:
        detail = f"{cause.evidence()}\ncontrol: {control}"
        discoveries.unsendable(plan, loader, cause.culprit, cause.in_worker, detail, for_fix=True)


def _judge_unharmed(experiment: Unsendable, loader: Any, first: TrialOutcome, last: TrialOutcome) -> None:
    if last.stage != "fetching" and last.not_tried:
        experiment.doubt(str(last))
    elif last.stage != "fetching":
        reason = f"\nits stderr: {last.stderr}" if last.stderr and last.death else ""
        experiment.doubt(f"the worker did not start, for a reason that is not traced to this: {last}{reason}")
    elif first.batches:
        batches = counted(len(first.batches), "batch", "batches")
        experiment.got_through(loader, f"a spawned worker loaded the real objects and gave {batches}")
    elif experiment.plan.is_slice:
        experiment.doubt(
            f"a spawned worker started, but gave no batch: {first.failure or 'there are no samples'}"
        )
    else:
        experiment.got_through(loader, "a spawned worker loaded the real objects")


def _isolate_causes(
    plan: ProbePlan, loader: Any, outcome: TrialOutcome, experiments: list[Unsendable]
) -> tuple[list[Cause], TrialOutcome]:
    """Returns the causes that keep a worker from starting, and the trial without any of them."""
    causes: list[Cause] = []
    for _ in range(_MAX_CONTROLS):
        failure = _failure_to_start(outcome)
        if failure is None:
            break
        if outcome.stage != "pickling":
            new = _unloadable(plan, loader, failure)
        elif not causes:
            new = _unpicklable(plan, loader, failure, experiments)
            _find_own_failures(plan, loader, new)
        else:
            new = []
        is_unnamed = outcome.death or _CLOSED_DESCRIPTOR in failure.message
        if not new and is_unnamed and not any(cause.suspected for cause in causes):
            new = _suspected(loader, failure, bool(outcome.death), experiments)
        has_recurred = any(cause.in_worker and str(cause.failure) == str(failure) for cause in causes)
        if not new or has_recurred:
            break
        causes += new
        outcome = _start_without(plan, loader, causes)
        for cause in new:
            cause.control = outcome
    return causes, outcome


def _failure_to_start(outcome: TrialOutcome) -> Failure | None:
    if outcome.stage == "fetching" or outcome.not_tried:
        return None
    return outcome.failure


def _start_without(plan: ProbePlan, loader: Any, causes: list[Cause]) -> TrialOutcome:
    objects = [path.end for cause in causes for path in cause.paths]
    guards = [cause.guard for cause in causes if cause.guard]
    omissions = {guard.file: scripts.as_if_guarded(guard.file, guard.line) for guard in guards}
    return Trial(plan, loader, batches=0, without=objects, omissions=omissions).run()


def _find_own_failures(plan: ProbePlan, loader: Any, causes: list[Cause]) -> None:
    """Pickle stops at the first cause, so each of several is tried without the others."""
    if len(causes) < 2:
        return
    for cause in causes:
        alone = _start_without(plan, loader, [other for other in causes if other is not cause])
        cause.failure = alone.failure or cause.failure


def _suspected(loader: Any, failure: Failure, in_worker: bool, experiments: list[Unsendable]) -> list[Cause]:
    paths = [path for experiment in experiments for path in experiment.suspects(loader)]
    return [Cause(failure, in_worker, paths, suspected=True)] if paths else []


def causes_of(plan: ProbePlan, loader: Any, outcome: TrialOutcome) -> list[Cause]:
    """Returns the causes that one trial shows, without a control."""
    failure = _failure_to_start(outcome)
    if failure is None:
        return []
    if outcome.stage == "pickling":
        return _unpicklable(plan, loader, failure, [])
    return _unloadable(plan, loader, failure)


def _unpicklable(
    plan: ProbePlan, loader: Any, failure: Failure, experiments: list[Unsendable]
) -> list[Cause]:
    """Returns one cause for each group of like objects, such as the handles in one list."""
    groups: dict[Any, Cause] = {}
    for path in blame(plan, loader):
        alone = Cause(failure, False, [path])
        owners = tuple(experiment for experiment in experiments if experiment.accounts_for(alone, loader))
        key = owners or _definition_key(path.end) or re.sub(r"\[.*?\]", "[]", str(path))
        if key not in groups and not owners and len(groups) >= _MAX_TRIED_ALONE:
            key = "the rest"
        groups.setdefault(key, Cause(failure, False)).paths.append(path)
    return list(groups.values())


def _definition_key(value: Any) -> tuple[Any, ...] | None:
    """Returns a key for what one statement or lambda has made. Lambdas may share a line."""
    place = definition_of(value)
    return place and (place, value.__qualname__, id(getattr(value, "__code__", None)))


def _unloadable(plan: ProbePlan, loader: Any, failure: Failure) -> list[Cause]:
    if _BOOTSTRAP in failure.unwrapped(lambda link: _BOOTSTRAP in link.message).message:
        tops = [frame for frame in failure.frames if frame.function == "<module>" and is_users(frame.file)]
        return [Cause(failure, True, guard=tops[-1])] if tops else []
    missing = _MISSING_NAME.search(failure.message)
    if missing is None or failure.users_frame():
        return []

    def is_named(value: Any) -> bool:
        if definition_of(value) is None:
            return False
        if failure.kind == "ModuleNotFoundError":
            return f"{value.__module__}.".startswith(f"{missing[1]}.")
        if type(value) is types.MethodType:
            return bool(value.__name__ == missing[1])
        return missing[1] in (value.__qualname__, value.__qualname__.partition(".")[0])

    paths = [path for path in blame(plan, loader, is_named) if is_named(path.end)]
    return [Cause(failure, True, paths)] if paths else []
