"""`torch.device`, and the questions that a program asks about its accelerators."""

from __future__ import annotations

from dataclasses import replace

from dllint.domains.arrays import UNKNOWN_PLACEMENT, Placement
from dllint.domains.arrays.devices import DEFAULTS, Default, available, device_object, placement_named
from dllint.domains.facts import WorkerRun
from dllint.flow.core.conditions import assume_true
from dllint.flow.core.guards import NEVER
from dllint.flow.core.knowledge import Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Symbol, Value
from dllint.index.vocabulary import Topic

_DEVICE_COUNT = Slot[Symbol]()


def _device(m: Machine, name: str, arguments: Arguments) -> Value | None:
    given = arguments.get(0, "type", "device")
    placement = placement_named(m, given, arguments.node, arguments.node) if given else None
    return device_object(m, replace(placement or UNKNOWN_PLACEMENT, device=""), arguments.node)


def _is_available(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if name.split(".")[1] in ("cuda", "accelerator"):
        return m.boolean(available(m))
    return m.boolean(available(m) & m.question(m.world, name))


def _device_count(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if _DEVICE_COUNT not in m.world.memo:
        count = m.world.memo[_DEVICE_COUNT] = assume_true(m.unknown(arguments.node), available(m))
        count.answers["equals", -1] = NEVER
    return m.world.memo[_DEVICE_COUNT]


def _current_device(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return device_object(m, Placement(available(m)), arguments.node)


def _set_default(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node = arguments.node
    placement = (
        placement_named(m, arguments.get(0, "device", "t") or NONE, node, arguments.node_of(0))
        or UNKNOWN_PLACEMENT
    )
    if m.process is None:
        m.world.memo.setdefault(DEFAULTS, []).append(
            Default(node, m.guard, placement, tuple(m.loops), len(m.facts))
        )
    elif isinstance(m.process, WorkerRun):
        m.process.sets_default_device = True
    return NONE


def register(knowledge: Knowledge) -> None:
    knowledge.function(_device, "torch.device", topic=Topic.DEVICE)
    knowledge.function(
        _is_available,
        *(f"torch.{module}.is_available" for module in ("cuda", "accelerator", "xpu", "backends.mps", "mps")),
        topic=Topic.DEVICE,
    )
    knowledge.function(
        _device_count, "torch.cuda.device_count", "torch.accelerator.device_count", topic=Topic.DEVICE
    )
    knowledge.function(
        _current_device,
        "torch.cuda.current_device",
        "torch.accelerator.current_accelerator",
        topic=Topic.DEVICE,
    )
    knowledge.about(Topic.DEVICE, ".device")
    knowledge.about(Topic.MOVE, ".to()", ".cuda()")
    knowledge.function(_set_default, "torch.set_default_device", topic=Topic.DEFAULT_DEVICE)
    knowledge.function(
        _set_default, "torch.set_default_tensor_type", topic=Topic.DEFAULT_DEVICE | Topic.DEFAULT_DTYPE
    )
