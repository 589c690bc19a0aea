"""LDR201, LDR202, LDR205 and LDR206: the dataset protocol."""

from __future__ import annotations

import ast
import contextlib
import inspect
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..failures import Failure, attempt, failure_of
from ..graph import defined_at, loaded_classes
from ..tools import patched, weakly
from ..tracer import peek
from ..trials.outcomes import fetch_without_workers
from .experiment import Experiment, control_result, counted


class MethodPatch:
    """Gives a class a working method, here or in a worker."""

    def __init__(self, cls: type, method: str, borrow: str | None = None) -> None:
        self.cls, self.method, self.borrow = cls, method, borrow

    def __call__(self) -> None:
        setattr(self.cls, self.method, self._function())

    def applied(self) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        stack.enter_context(patched(self.cls, self.method, self._function()))
        abstract: frozenset[str] = getattr(self.cls, "__abstractmethods__", frozenset())
        if self.method in abstract:
            stack.callback(setattr, self.cls, "__abstractmethods__", abstract)
            self.cls.__abstractmethods__ = abstract - {self.method}  # type: ignore[attr-defined]
        return stack

    def _function(self) -> Any:
        if self.borrow is None:
            results = {"__len__": 1, "__iter__": iter([0])}
            return lambda *arguments: results.get(self.method, 0)
        original = getattr(self.cls, self.borrow)
        if self.borrow != self.method or getattr(original, "is_patched", False):
            return original
        parameters = list(inspect.signature(original).parameters.values())[1:]
        required = [item for item in parameters if item.default is item.empty]
        count = sum(item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD) for item in required)
        keywords = {item.name: None for item in required if item.kind is item.KEYWORD_ONLY}

        def with_index(dataset: Any, index: Any) -> Any:
            return original(dataset, *[index, *[None] * count][:count], **keywords)

        with_index.is_patched = True  # type: ignore[attr-defined]
        return with_index


class _Protocol(Experiment):
    """A failure that goes away once the class has a proper method."""

    def is_predicted(self, failure: Failure) -> bool:
        raise NotImplementedError

    def patch(self, cls: type) -> tuple[MethodPatch, str]:
        raise NotImplementedError

    def loaded_class(self) -> type | None:
        places = self.prediction.places("class")[:1] or [self.prediction.place]
        return next((cls for cls in loaded_classes() if defined_at(cls, places[0])), None)

    def loader_starts(self, loader: Any) -> None:
        cls = self.flagged_class(loader.dataset)
        if cls is None:
            return
        outcome = self.fetch(loader)
        if outcome.failure is None:
            if outcome.batches:
                batches = counted(len(outcome.batches), "batch", "batches")
                self.passed(
                    loader, f"the real dataset gave {batches}", may_end=self.prediction.code == "LDR201"
                )
            return
        if self.is_predicted(outcome.failure.unwrapped(self.is_predicted)):
            self.explain(loader)
        self.judge(
            cls, outcome.failure, "the loader", lambda patch: self.fetch(loader, in_worker=patch).failure
        )

    def judge(
        self, cls: type, failure: Failure, what: str, again: Callable[[MethodPatch], Failure | None]
    ) -> None:
        failure = failure.unwrapped(self.is_predicted)
        if not self.is_predicted(failure):
            self.doubt(f"{what} failed, but not as predicted: {failure}")
            return
        patch, change = self.patch(cls)
        with patch.applied():
            control = again(patch)
        if control is not None and str(control.unwrapped(self.is_predicted)) == str(failure):
            self.doubt(f"{what} raised {failure}\nbut so it did {change}")
        else:
            self.confirm(f"{what} raised {failure}", f"{change}, {control_result(control)}")


class NoIndex(_Protocol):
    def is_predicted(self, failure: Failure) -> bool:
        return failure.kind == "TypeError" and "__getitem__() " in failure.message

    def patch(self, cls: type) -> tuple[MethodPatch, str]:
        return MethodPatch(cls, "__getitem__", "__getitem__"), "with a `__getitem__` that takes one index"

    def program_ends(self) -> None:
        cls: Any = None if self.has_verdict else self.loaded_class()
        if cls is None or inspect.isabstract(cls):
            return
        loader = sys.modules["torch.utils.data"].DataLoader(cls.__new__(cls), sampler=[0])

        def fetch(patch: MethodPatch | None = None) -> Failure | None:
            return fetch_without_workers(self.plan, loader).failure

        failure = fetch()
        if failure is not None and self.is_predicted(failure):
            self.judge(cls, failure, "a loader over a bare instance", fetch)


class MissingMethod(_Protocol):
    def is_predicted(self, failure: Failure) -> bool:
        method = self.prediction.detail.get("method", "")
        if failure.kind == "NotImplementedError":
            return bool(failure.frames) and failure.frames[-1].function == self._wanted()
        signs = {"__len__": "has no len()", "__getitem__": "not subscriptable", "__iter__": "not iterable"}
        abstract = "abstract class" in failure.message and self._wanted() in failure.message
        return failure.kind == "TypeError" and (
            abstract or signs.get(self._wanted(), method) in failure.message
        )

    def _wanted(self) -> str:
        return self.prediction.detail.get("method", "__len__")

    def patch(self, cls: type) -> tuple[MethodPatch, str]:
        name, wanted = self.prediction.place.name, self._wanted()
        if self.prediction.place.kind != "FunctionDef":
            return MethodPatch(cls, wanted), f"with a `{wanted}` on the class"
        mangled = f"_{cls.__name__.lstrip('_')}{name}"
        return MethodPatch(
            cls, wanted, name if hasattr(cls, name) else mangled
        ), f"with `{name}` spelt `{wanted}`"

    def loader_built(self, loader: Any, arguments: dict[str, Any]) -> None:
        if self.flagged_class(loader.dataset):
            self._loader = weakly(loader)

    def loader_rejected(self, build: Callable[..., Any], arguments: dict[str, Any], failure: Failure) -> None:
        if cls := self.flagged_class(arguments.get("dataset")):
            self.judge(cls, failure, "building the loader", lambda patch: attempt(lambda: build(**arguments)))

    def program_fails(self, failure: Failure) -> None:
        cls: Any = self.loaded_class()
        failure = failure.unwrapped(self.is_predicted)
        if cls is None or not self.is_predicted(failure) or cls.__name__ not in failure.message:
            return
        action = object.__new__ if "abstract class" in failure.message else _length_of_bare
        subject = getattr(self, "_loader", lambda: None)()

        def again(patch: MethodPatch | None = None) -> Failure | None:
            return attempt(lambda: len(subject) if subject is not None else action(cls))

        if str(again()) == str(failure):
            self.judge(cls, failure, "the program", again)


def _length_of_bare(cls: Any) -> int:
    return len(cls.__new__(cls))


class NotTensors(Experiment):
    def begin(self) -> None:
        self.watch(
            self.prediction.place,
            raised=self._raised,
            after=lambda frame: self.refute("the dataset was built"),
        )

    def _raised(self, frame: FrameType, error: BaseException) -> None:
        torch = sys.modules["torch"]
        build = torch.utils.data.TensorDataset
        frames = (inner for inner, _ in traceback.walk_tb(error.__traceback__))
        init = next((inner for inner in frames if inner.f_code is build.__init__.__code__), None)
        if init is None:
            return

        def control() -> None:
            tensors = [torch.as_tensor(part) for part in init.f_locals["tensors"]]
            build(*(tensor[: min(map(len, tensors))] for tensor in tensors))

        evidence = f"`TensorDataset` raised {failure_of(error)}"
        if failure := attempt(control):
            self.doubt(f"{evidence}\nbut the arguments cannot be made tensors for a control: {failure}")
        else:
            self.confirm(evidence, "it accepts the same values as tensors of one length")


class PatchedInstance(Experiment):
    """Tests a method that is set on an instance. The line may run in a worker, which has experiments too."""

    def begin(self) -> None:
        self.watch(self.prediction.place, after=self._patched)

    def _patched(self, frame: FrameType) -> None:
        target = ast.parse(self.prediction.place.text, mode="eval").body
        if not isinstance(target, ast.Attribute):
            return
        dataset, method = peek(target.value, frame), target.attr
        if isinstance(dataset, type):
            self.refute("the line patches a class, which takes effect")
            return
        on_instance, on_class = self.apart(lambda: _calls_of_patch(dataset, method))
        if on_instance:
            self.refute("the dataset's class hands on to the patched attribute")
        elif on_class:
            self.confirm(
                f"fetching a sample never called the `{method}` that this line sets on the instance",
                "set on the class, it is called",
            )


def _calls_of_patch(dataset: Any, method: str) -> tuple[int, int]:
    calls: list[object] = []

    def count(owner: Any) -> int:
        calls.clear()
        with patched(owner, method, lambda *arguments: calls.append(arguments)):
            attempt(lambda: len(dataset) if method == "__len__" else dataset[0])
        return len(calls)

    return count(dataset), count(type(dataset))
