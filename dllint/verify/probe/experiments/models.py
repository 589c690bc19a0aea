"""LDR405 and LDR408: harm in a model that raises nothing."""

from __future__ import annotations

import ast
import gc
import re
import sys
from types import FrameType
from typing import Any

from ..graph import class_at, reachable
from ..imports import after_import
from ..tools import random_state_kept
from ..tracer import evaluate, expression_of, only_reads, variables_of
from .experiment import Experiment, counted

_MAX_LOOKS = 200


class Unregistered(Experiment):
    """Looks for missed parameters at a model's first call, by when it has been given to an optimizer."""

    def begin(self) -> None:
        self.cause = self.watch(self.prediction.place)
        after_import("torch", self._hook)

    def _hook(self) -> None:
        modules = sys.modules["torch.nn.modules.module"]
        modules.register_module_forward_pre_hook(lambda model, inputs: self.shield(self._called, model))

    def _called(self, model: Any) -> None:
        if not self.cause.ran or class_at(model, self.prediction.places("class")) is None:
            return
        torch = sys.modules["torch"]
        stored = [place.text for place in self.prediction.places("stored")] or [self.prediction.place.target]
        name = next(iter(re.findall(r"\.(\w+)", stored[0])), "")
        held = (path.end for path in reachable(getattr(model, name, None)))
        layers = [layer for layer in held if isinstance(layer, torch.nn.Module)]
        theirs = {id(parameter) for layer in layers for parameter in layer.parameters()}
        missed = theirs - {id(parameter) for parameter in model.parameters()}
        if not theirs:
            self.doubt(f"`{name}` holds no parameters", final=True)
        elif not missed:
            self.refute(f"the model's `parameters()` has all {len(theirs)} tensors of `{name}`", final=True)
        elif missed <= _optimized_parameters():
            self.refute(f"the optimizer has the parameters of `{name}` by another way", final=True)
        elif missed <= {id(parameter) for parameter in torch.nn.ModuleList(layers).parameters()}:
            self.confirm(
                f"the model's `parameters()` lacks {counted(len(missed), 'tensor')} of `{name}`",
                "a `ModuleList` of the same layers has them",
            )

    def program_ends(self) -> None:
        if not self.cause.ran:
            return
        classes = self.prediction.places("class")
        for model in [item for item in gc.get_objects() if class_at(item, classes)]:
            self._called(model)


def _optimized_parameters() -> set[int]:
    """Returns the ids of the parameters that any live optimizer has."""
    kind = sys.modules["torch"].optim.Optimizer
    optimizers = [item for item in gc.get_objects() if issubclass(type(item), kind)]
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    return {id(parameter) for group in groups for parameter in group["params"]}


class NegativeArgument(Experiment):
    def begin(self) -> None:
        self._looks = 0
        self.watch(self.prediction.place, before=self._before)

    def _before(self, frame: FrameType) -> None:
        call = expression_of(self.prediction.place)
        if not isinstance(call, ast.Call) or (not isinstance(call.func, ast.Attribute) and not call.args):
            return
        self._looks += 1
        operand = call.args[0] if call.args else call.func.value  # type: ignore[attr-defined]
        if only_reads(operand):
            self._look(operand, frame)
        else:
            self.harmlessly(lambda: self._look(operand, frame))

    def _look(self, expression: ast.expr, frame: FrameType) -> None:
        torch = sys.modules["torch"]
        with random_state_kept(), torch.no_grad():
            operand = evaluate(expression, variables_of(frame))
            function = getattr(torch, self.prediction.place.name.rstrip("_"))
            count = int(function(operand).isnan().sum())
            control = int(function(operand.clamp(min=1e-12)).isnan().sum())
        if count and not control:
            self.confirm(
                f"{count} of {operand.numel()} are NaN, for inputs down to {float(operand.min()):.3g}",
                "with the input clamped above zero, none is",
            )
        else:
            self.doubt(
                "no input was negative in this run, though a later one may be", self._looks >= _MAX_LOOKS
            )
