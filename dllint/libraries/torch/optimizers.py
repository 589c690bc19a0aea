"""Optimizers. Their state stays where it was loaded, wherever the model goes later."""

from __future__ import annotations

from dllint.domains import models
from dllint.domains.arrays import UNKNOWN_PLACEMENT, Array, Placement, devices
from dllint.domains.facts import DeviceClash
from dllint.domains.models import model_devices, model_uses
from dllint.flow import calls, construction
from dllint.flow.core.copying import replace
from dllint.flow.core.knowledge import Behaviour, Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Object, Value
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

_MODELS = Slot[list[Object]]()
_STATE = Slot[Placement]()
# These always keep a tensor for each parameter.
_WITH_STATE = ("Adam", "AdamW", "Adamax", "Adadelta", "Adagrad", "NAdam", "RAdam", "RMSprop")


class _Optimizer(Behaviour):
    is_whole = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        m.world.memo[models.HAS_OPTIMIZER] = True
        given = calls.reachable_nearby(m, arguments.values(), 3)
        owners = (found.memo.get(models.PARAMETERS_OF, found) for found in given)
        target.memo[_MODELS] = [owner for owner in owners if models.is_model(owner)]
        for model in target.memo[_MODELS]:
            model.memo[models.IS_OPTIMIZED] = True

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        if name == "state":
            # A program reads `state` to move it by hand.
            self.havoc(m, target)
        return None

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        node, trained = arguments.node, target.memo.get(_MODELS, [])
        if name == "load_state_dict" and len(trained) == 1 and target.type_name.endswith(_WITH_STATE):
            m.write(
                target.state,
                _STATE,
                _placement_of_weights(m, trained[0], node),
                target.born,
                UNKNOWN_PLACEMENT,
            )
        elif name == "step":
            if closure := arguments.get(0, "closure"):
                calls.call(m, closure, Arguments(node))
            model_uses.note_backward(m, None)
            _check_state(m, target, trained, node)
        elif name == "state_dict":
            self.havoc(m, target)
        return NONE if name in ("load_state_dict", "zero_grad") else None

    def havoc(self, m: Machine, target: Object) -> None:
        if _STATE in target.state:
            m.write(target.state, _STATE, UNKNOWN_PLACEMENT, target.born)


def _placement_of_weights(m: Machine, model: Object, node: Node) -> Placement:
    if not models.has_weights(m, model) or model.memo.get(models.HAS_MOVED_PARTS):
        return UNKNOWN_PLACEMENT
    return replace(model_devices.placement_of(m, model), made_at=node)


def _check_state(m: Machine, optimizer: Object, trained: list[Object], step: Node) -> None:
    state = optimizer.state.get(_STATE)
    if state is None or state.made_at is None:
        return
    weights = model_devices.placement_of(m, trained[0])
    # A checkpoint is loaded only on request, so the state is judged where it is.
    if clash := devices.clash(m, weights, state, state.cpu):
        m.facts.append(
            DeviceClash(step, *clash, False, state.made_at, state, weights, True, m.stack, is_state=True)
        )


def _make(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if "scheduler" in name or "swa_utils" in name:
        return m.unknown(arguments.node)
    return construction.construct_library_object(m, name, _OPTIMIZER, arguments)


def _gradients(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """Counts gradients as training, unless they are an input's, as for an attack or a saliency map."""
    wanted = calls.reachable_nearby(m, [arguments.get(1, "inputs") or NONE])
    if name.endswith("backward") or not any(isinstance(found, Array) for found in wanted):
        model_uses.note_backward(m, model_uses.main_input(m, [*arguments.values()])[1])
    return m.unknown(arguments.node)


_OPTIMIZER = _Optimizer()


def register(knowledge: Knowledge) -> None:
    knowledge.function(_make, "torch.optim.*", "timm.optim.*")
    knowledge.function(_gradients, "torch.autograd.grad", "torch.autograd.backward", topic=Topic.BACKWARD)
