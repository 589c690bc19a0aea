"""Learning-rate schedulers that keep a function, or other schedulers."""

from __future__ import annotations

from dllint.domains import access
from dllint.flow.core.knowledge import Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, Value

# The position and name of the argument that each scheduler keeps.
_KEPT = {
    "LambdaLR": (1, "lr_lambda"),
    "MultiplicativeLR": (1, "lr_lambda"),
    "CyclicLR": (7, "scale_fn"),
    "SequentialLR": (1, "schedulers"),
    "ChainedScheduler": (0, "schedulers"),
}


def _scheduler(m: Machine, name: str, arguments: Arguments) -> Value | None:
    position, parameter = _KEPT[name.rpartition(".")[2]]
    made = m.unknown(arguments.node)
    made.attributes[parameter] = arguments.get(position, parameter) or NONE
    access.hide(made, parameter)
    return made


def register(knowledge: Knowledge) -> None:
    knowledge.function(_scheduler, *(f"torch.optim.lr_scheduler.{name}" for name in _KEPT))
