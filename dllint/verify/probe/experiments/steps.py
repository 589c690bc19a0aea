"""LDR303, LDR304 and LDR305: single steps of a pipeline."""

from __future__ import annotations

import ast
import contextlib
import copy
import gc
import importlib
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..failures import Failure, attempt, failure_of
from ..plan import NotTried, SourceRange
from ..tools import call_replaced, fingerprint, seed_all, skip_step
from ..tracer import peek
from . import images
from .experiment import Experiment
from .pipelines import PipelineExperiment, in_use

_OUTER_SEEDS = 4
_DRAWS = 8


class RandomInEvaluation(PipelineExperiment):
    def begin(self) -> None:
        super().begin()
        self.places = self.prediction.places("augmentation") or [self.prediction.place]
        self.steps = self.capture(self.places)
        self.pipelines = self.capture(self.prediction.places("evaluation"))

    def _is_evaluation(self, loader: Any) -> bool:
        if self.prediction.places("loader"):
            return self.flags(loader)
        return any(in_use(loader.dataset, pipeline) for pipeline in self.pipelines)

    def loader_starts(self, loader: Any) -> None:
        if not self._is_evaluation(loader):
            return
        dataset = loader.dataset
        failure = self.apart(lambda: attempt(lambda: images.picture_in(images.first_sample(dataset))))
        used = [own for own in (in_use(dataset, pipeline) for pipeline in self.pipelines) if own is not None]
        if failure is None:
            result = self.apart(lambda: self._measure(lambda: images.first_sample(dataset)))
            self._announce(result, "one evaluation sample", loader)
        elif used:
            self._announce(self.apart(lambda: self._measure_pipeline(used[0])), "one generated image", loader)
        else:
            self.doubt(f"the evaluation dataset gave no sample: {failure}")

    def program_ends(self) -> None:
        # A pipeline that both sides share is at fault only if evaluation is seen to use it.
        shared = not self.prediction.place.holds(self.places[0].path, self.places[0].line)
        if self.has_verdict or not self.pipelines or shared:
            return
        pipeline = self.pipelines[-1]
        if not self.prediction.places("loader") or any(in_use(own, pipeline) for own in self.datasets):
            self._announce(self.apart(lambda: self._measure_pipeline(pipeline)), "one generated image", None)

    def _measure_pipeline(self, pipeline: Any) -> tuple[int, int]:
        (run,), side = images.common_form([pipeline])
        return self._measure(lambda: run(images.textured(side)))

    def _measure(self, produce: Callable[[], Any]) -> tuple[int, int]:
        """Counts the different results with the flagged steps left to chance, and with them switched off."""
        if not self.steps:
            return self._measure_line(produce)
        draw = 0

        def by_chance(original: Any, *arguments: Any, **keywords: Any) -> Any:
            seed_all(1000 + draw)
            result = original(*arguments, **keywords)
            seed_all(0)
            return result

        def distinct(replacement: Callable[..., Any], seed: int) -> int:
            nonlocal draw
            results = set()
            with contextlib.ExitStack() as stack:
                for step in self.steps:
                    stack.enter_context(call_replaced(step, replacement))
                for draw in range(seed * _DRAWS, (seed + 1) * _DRAWS):  # noqa: B007
                    # All other randomness is held still.
                    seed_all(seed)
                    results.add(fingerprint(produce()))
            return len(results)

        count, seed = max((distinct(by_chance, seed), seed) for seed in range(_OUTER_SEEDS))
        return count, distinct(skip_step, seed) if count > 1 else 1

    def _measure_line(self, produce: Callable[[], Any]) -> tuple[int, int]:
        """Measures as `_measure` does, for a hand-written step, which is no object."""
        seen: list[int] = []

        def note(frame: FrameType, event: str, argument: Any) -> Any:
            file, line = frame.f_code.co_filename, frame.f_lineno
            if not any(place.in_file(file) for place in self.places):
                return None
            if event == "line" and any(place.statement_holds(file, line) for place in self.places):
                seen.append(line)
            return note

        def distinct(seeds: list[int]) -> int:
            results = set()
            for seed in seeds:
                seed_all(seed)
                results.add(fingerprint(produce()))
            return len(results)

        sys.settrace(note)
        try:
            count = distinct(list(range(_DRAWS)))
        finally:
            sys.settrace(None)
        return count, distinct([0] * _DRAWS) if seen else count

    def _announce(self, result: tuple[int, int], what: str, loader: Any) -> None:
        varying, control = result
        if varying == 1 and loader is not None:
            self.passed(loader, f"the flagged step does not make {what} vary")
        elif varying == 1:
            self.refute(f"the flagged step does not make {what} vary")
        elif control == 1:
            change = "without the flagged step" if self.steps else "with the random draws held still"
            self.confirm(
                f"{what} came out {varying} different ways in {_DRAWS} runs",
                f"{change} it is always the same",
            )
        else:
            self.doubt(f"{what} varies from run to run, but that is not traced to the flagged step")


class WrongOrder(PipelineExperiment):
    def begin(self) -> None:
        super().begin()
        self.steps = self.capture([self.prediction.place])
        self.pipelines = self.capture(self.prediction.places("holder"))

    def loader_starts(self, loader: Any) -> None:
        if not any(in_use(loader.dataset, pipeline) for pipeline in self.pipelines) or not self.steps:
            return
        failure, control = self.apart(lambda: self._run(lambda: images.first_sample(loader.dataset)))
        if control is not None:
            self.explain(loader)
            self.confirm(f"on a sample of the dataset, the step raised {failure}", control)
        elif failure is None and not self.plan.is_slice:
            self.refute("a sample of the real dataset got through the pipeline", final=True)
        else:
            self.program_ends()

    def program_ends(self) -> None:
        if not self.pipelines or not self.steps:
            return
        pipeline, image = self.pipelines[-1], images.textured(images.SIDES[0])
        results = {
            form: self.apart(lambda: self._run(lambda: feed(pipeline, image)))  # noqa: B023
            for form, feed in images.FORMS.items()
        }
        accepted = [form for form, (failure, _) in results.items() if failure is None]
        rejected = [(form, *result) for form, result in results.items() if result[1] is not None]
        if accepted:
            self.doubt(f"the pipeline accepts {accepted[0]}, so it depends on what the real dataset gives")
        elif rejected:
            form, failure, control = rejected[0]
            self.confirm(
                f"no form of image gets through; given {form}, the step raised {failure}", control or ""
            )
        else:
            self.doubt(f"the pipeline fails before this step: {next(iter(results.values()))[0]}")

    def _run(self, produce: Callable[[], Any]) -> tuple[Failure | None, str | None]:
        """Returns the failure, and if the flagged step raised it, a form of its input that works."""
        verdicts: list[tuple[Failure, str | None]] = []

        def spy(original: Any, *arguments: Any, **keywords: Any) -> Any:
            try:
                return original(*arguments, **keywords)
            except Exception as error:
                verdicts.append((failure_of(error), _accepted_form(original, *arguments[:1])))
                raise

        with contextlib.ExitStack() as stack:
            for step in self.steps:
                stack.enter_context(call_replaced(step, spy))
            failure = attempt(produce)
        return verdicts[0] if verdicts and failure else (failure, None)


def _accepted_form(step: Any, given: Any = None) -> str | None:
    functional = importlib.import_module("torchvision.transforms.functional")
    is_tensor = isinstance(given, sys.modules["torch"].Tensor)
    conversions: dict[str, Callable[[], Any]] = {
        "a float tensor": lambda: given.float() if is_tensor else functional.to_tensor(given),
        "a PIL image": lambda: functional.to_pil_image(given),
    }
    for form, convert in conversions.items():
        if attempt(lambda: step(convert())) is None:  # noqa: B023
            return f"the step accepts the same image as {form}"
    return None


class SharedTransform(Experiment):
    def begin(self) -> None:
        self._old: Any = None
        self.watch(self.prediction.place, before=self._before, after=self._after)

    def _before(self, frame: FrameType) -> None:
        owner, name = _owner_and_name(self.prediction.place, frame)
        self._old = getattr(owner, name, None)

    def _after(self, frame: FrameType) -> None:
        owner, name = _owner_and_name(self.prediction.place, frame)
        new = getattr(owner, name)
        splits = [value for value in gc.get_objects() if _wraps(value, owner)]
        if len(splits) < 2:
            self.refute("no other split or loader shares the dataset that this line changes")
        elif new is not self._old:
            evidence = f"{len(splits)} splits wrap one dataset, and this line gave all the new `{name}`"
            try:
                self.harmlessly(lambda: self._control(owner, name, evidence))
            except NotTried as reason:
                self.confirm_unchecked(evidence, reason)

    def _control(self, owner: Any, name: str, evidence: str) -> None:
        new = getattr(owner, name)
        setattr(copy.copy(owner), name, self._old)
        if getattr(owner, name) is new:
            self.confirm(evidence, "the same assignment on a copy of the dataset leaves the splits alone")


def _owner_and_name(place: SourceRange, frame: FrameType) -> tuple[Any, str]:
    target = ast.parse(place.text, mode="eval").body
    if not isinstance(target, ast.Attribute):
        raise ValueError(f"`{place.text}` is not an attribute")
    return peek(target.value, frame), target.attr


def _wraps(value: Any, dataset: Any) -> bool:
    data = sys.modules["torch.utils.data"]
    return issubclass(type(value), (data.Dataset, data.DataLoader)) and vars(value).get("dataset") is dataset
