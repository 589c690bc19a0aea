"""LDR401 to LDR404 and LDR407: an operation fails, and works once its flagged operand is converted."""

from __future__ import annotations

import ast
import copy
import dataclasses
import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..failures import Failure, attempt, failure_of
from ..gpu import is_gpu_lost, is_simulated
from ..plan import NotTried, SourceRange
from ..tracer import evaluate, expression_of, only_reads, peek, variables_of
from .experiment import Experiment, control_result

_DEVICE_SIGNS = ("same device", "two devices", "should be the same", "on cpu", "cuda:", "torch.cuda.")
_TYPE_SIGNS = ("same dtype", "scalar type", "should be the same", "not implemented for")


class _Operand(Experiment):
    signs: tuple[str, ...]
    # What the control did, and the conversion.
    remedies: dict[str, Callable[[Any], Any]]

    def begin(self) -> None:
        for use in self._uses():
            raised, faulted = functools.partial(self._raised, use), functools.partial(self._faulted, use)
            self.watch(use, after=self._worked, raised=raised, faulted=faulted)
        self.cause = self.watch(self.prediction.place)

    def _uses(self) -> list[SourceRange]:
        return self.prediction.places("use") or [self.prediction.place]

    def _worked(self, frame: FrameType) -> None:
        raise NotImplementedError

    def _is_predicted(self, failure: Failure | None) -> bool:
        return failure is not None and self._has_sign(failure.unwrapped(self._has_sign))

    def _has_sign(self, failure: Failure) -> bool:
        return any(sign in failure.message for sign in self.signs)

    def _raised(self, use: SourceRange, frame: FrameType, error: BaseException) -> None:
        self._faulted(use, variables_of(frame), error)

    def _faulted(self, use: SourceRange, variables: dict[str, Any], error: BaseException) -> None:
        self.simulated = is_simulated() and self.signs is _DEVICE_SIGNS
        failure = failure_of(error).unwrapped(self._has_sign)
        if not self._is_predicted(failure) or not self.cause.ran:
            return
        evidence = f"`{_short(use.text)}` raised {failure}"
        try:
            self.harmlessly(lambda: self._control(expression_of(use), variables, evidence))
        except NotTried as reason:
            self.confirm_unchecked(evidence, reason)

    def _control(self, expression: ast.expr, variables: dict[str, Any], evidence: str) -> None:
        if is_gpu_lost():
            raise NotTried("a copy of the program cannot use its GPU")
        # Another part of the same statement may be what failed.
        if not self._is_predicted(attempt(lambda: evaluate(expression, variables))):
            return
        converted, operand = _converting(expression, self.prediction.place)
        for change, remedy in self.remedies.items():
            control = attempt(lambda: evaluate(converted, variables, dllint_convert=_each_tensor(remedy)))  # noqa: B023
            if not self._is_predicted(control):
                self.confirm(evidence, f"with {operand} {change}, {control_result(control)}")
                return
        self.doubt(f"{evidence}\nbut converting {operand} does not cure it")


def _short(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."


def _converting(expression: ast.expr, operand: SourceRange) -> tuple[ast.expr, str]:
    """Puts `dllint_convert(...)` round the operand, or round the name that it was given."""
    wanted = {operand.text.lstrip("*")}
    if not any(ast.unparse(node) in wanted for node in ast.walk(expression)):
        wanted = {operand.target}
    if not any(ast.unparse(node) in wanted for node in ast.walk(expression)):
        wanted = {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}

    class Convert(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            is_read = not isinstance(getattr(node, "ctx", None), ast.Store)
            if isinstance(node, ast.expr) and is_read and ast.unparse(node) in wanted:
                return ast.Call(ast.Name("dllint_convert", ast.Load()), [node], [])
            return self.generic_visit(node)

    name = f"`{_short(next(iter(wanted)))}`" if len(wanted) == 1 else "its operands"
    return Convert().visit(copy.deepcopy(expression)), name


def _each_tensor(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(value: Any) -> Any:
        if isinstance(value, sys.modules["torch"].Tensor):
            return convert(value)
        if isinstance(value, dict):
            return {key: apply(item) for key, item in value.items()}
        return type(value)(map(apply, value)) if type(value) in (list, tuple) else value

    return apply


class MixedDevices(_Operand):
    signs = _DEVICE_SIGNS
    remedies = {"moved to the GPU": lambda tensor: tensor.cuda(), "on the CPU": lambda tensor: tensor.cpu()}  # noqa: RUF012

    def _worked(self, frame: FrameType) -> None:
        self.simulated = is_simulated()
        torch = sys.modules["torch"]
        values = [value for value in frame.f_locals.values() if isinstance(value, torch.Tensor)]
        if any(value.is_cuda for value in values):
            self.refute("the operation worked, with its tensors on the GPU")
        elif not self.has_verdict:
            self.doubt(
                "the operation worked, but on the CPU; run it with the options that choose the GPU",
                reached=False,
            )


class MixedTypes(_Operand):
    signs = _TYPE_SIGNS
    remedies = {"made float32": lambda tensor: tensor.float()}  # noqa: RUF012

    def _uses(self) -> list[SourceRange]:
        """The finding's "use" is the layer, which may be built anywhere."""
        place = self.prediction.place
        return [dataclasses.replace(place, text=place.call or place.text)]

    def _worked(self, frame: FrameType) -> None:
        self.refute("the layer accepted its input")


class DroppedMove(Experiment):
    def begin(self) -> None:
        self._kind: type = type(None)
        self.watch(self.prediction.place, before=self._before, after=self._after)

    def _before(self, frame: FrameType) -> None:
        call = expression_of(self.prediction.place)
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
            self._receiver = call.func.value
            self._kind = type(peek(self._receiver, frame))

    def _after(self, frame: FrameType) -> None:
        self.simulated = is_simulated()
        if not issubclass(self._kind, sys.modules["torch"].Tensor):
            self.refute(f"the receiver is a `{self._kind.__name__}`, not a tensor")
            return
        call: Any = expression_of(self.prediction.place)
        if all(only_reads(part) for part in (*call.args, *(keyword.value for keyword in call.keywords))):
            # Moving a tensor changes nothing, and this way needs no copy of the program.
            self._compare(frame)
        else:
            self.harmlessly(lambda: self._compare(frame))

    def _compare(self, frame: FrameType) -> None:
        kept, dropped = peek(self._receiver, frame), evaluate(self.prediction.place.text, variables_of(frame))
        if (kept.device, kept.dtype) == (dropped.device, dropped.dtype):
            self.doubt(
                f"the tensor was on {kept.device} already; run it with a device that differs", reached=False
            )
            return
        was, wanted = (
            (kept.dtype, dropped.dtype) if kept.device == dropped.device else (kept.device, dropped.device)
        )
        self.confirm(
            f"after this line `{ast.unparse(self._receiver)}` is still {was}",
            f"the result that the line drops is {wanted}",
        )
