"""What training frameworks share: they take over loaders and models."""

from __future__ import annotations

from functools import partial

from dllint.domains import models
from dllint.domains.arrays import UNKNOWN_PLACEMENT, Placement, devices
from dllint.domains.data.sampling import IS_ACCELERATED
from dllint.domains.loaders import LOADER, MOVES_BATCHES, hand_over
from dllint.domains.models import model_devices, model_uses
from dllint.flow import calls, containers
from dllint.flow.core.copying import replace
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import TRUE, Arguments, Object, Value
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

_DEVICE = Slot[Placement]()
_LEAVES_ALONE = (
    "accumulate",
    "no_sync",
    "no_backward_sync",
    "print",
    "save_model",
    "get_state_dict",
    "clip_grad_norm_",
    "clip_gradients",
)


class Preparer(Behaviour):
    """Accelerate and Fabric, which give back what they are given, ready for the device."""

    topic = Topic.DEVICE
    replaces_local_copy = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        asked = {"cpu", "device_placement", "accelerator"} & arguments.keywords.keys()
        is_automatic = not (asked or arguments.positional or arguments.extra)
        target.memo[_DEVICE] = Placement(devices.available(m)) if is_automatic else UNKNOWN_PLACEMENT

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        if name != "device":
            return None
        return devices.device_object(m, target.memo.get(_DEVICE, UNKNOWN_PLACEMENT), node)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        node = arguments.node
        if name == "backward":
            model_uses.note_backward(m, arguments.get(0))
        elif name == "unwrap_model":
            return arguments.get(0, "model")
        elif name in _LEAVES_ALONE:
            return m.unknown(node)
        if not name.startswith(("prepare", "setup")) or arguments.has_spread or not arguments.positional:
            return None
        placement = UNKNOWN_PLACEMENT
        if not arguments.keywords:
            placement = replace(target.memo.get(_DEVICE, UNKNOWN_PLACEMENT), moved_at=node)
        results = [
            m.each(value, partial(_prepared, m, name, placement, node)) for value in arguments.positional
        ]
        return results[0] if len(results) == 1 else containers.new_tuple(m, results, node)


def rebuilt_loader(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """Accelerate makes a loader anew from the parts of the given one, and the two count as one."""
    given = arguments.get(0, "dataloader")
    return given and m.each(
        given, partial(_prepared, m, name.rpartition(".")[2], UNKNOWN_PLACEMENT, arguments.node)
    )


def _prepared(m: Machine, method: str, placement: Placement, node: Node, value: Value) -> Value:
    if isinstance(value, Object) and LOADER in value.state:
        hand_over(m, value)
        if method.startswith("prepare"):
            m.write(value.state, IS_ACCELERATED, TRUE, value.born)
        return value
    if isinstance(model := models.as_model(value), Object) and models.is_model(model):
        model_devices.move(m, model, placement)
        return model
    calls.havoc(m, value)
    if isinstance(value, Object) and value.behaviour.is_whole:
        return value
    result = m.unknown(
        node, "prepare()", m.give_up(f"dllint does not know what `{method}` makes of it", node)
    )
    result.state[MOVES_BATCHES] = TRUE
    return result
