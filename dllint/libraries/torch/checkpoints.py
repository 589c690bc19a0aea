"""`torch.save` and `torch.load`. A whole model comes back in the mode that it was saved in."""

from __future__ import annotations

import posixpath

from dllint.domains import models
from dllint.domains.arrays import PLACEMENT, devices
from dllint.domains.models import HAS_WEIGHTS, LOADED_FROM, Model, Saved, model_modes
from dllint.flow.core.knowledge import Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, Function, Object, Value, usual_text
from dllint.index.vocabulary import Topic


def _file_name(path: Value | None) -> str:
    return posixpath.basename(usual_text(path) or "")


def _save(m: Machine, name: str, arguments: Arguments) -> Value | None:
    for guard, saved in m.alternatives(arguments.get(0, "obj") or NONE):
        if isinstance(saved := models.as_model(saved), Object) and (
            file := _file_name(arguments.get(1, "f"))
        ):
            with m.under(guard):
                mode = model_modes.mode_of(m, saved) if isinstance(saved.behaviour, Model) else NONE
                m.facts.append(Saved(saved, file, arguments.node, guard, mode))
    return m.unknown(arguments.node)


def _load(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """`torch.load` leaves no gap, since what came out of a pickle goes into one again."""
    node, given = arguments.node, arguments.get(1, "map_location")
    loaded = m.unknown(node, "load()")
    loaded.memo[models.IS_LOADED] = loaded.memo[models.IS_RESTORED] = True
    loaded.memo[LOADED_FROM] = _file_name(arguments.get(0, "f"))
    if given is not None and not isinstance(given, Function):
        placement = devices.placement_named(m, given, node, arguments.node_of(1, "map_location"))
        if placement is not None and (placement.gpu | placement.cpu).possible:
            loaded.state[PLACEMENT], loaded.memo[HAS_WEIGHTS] = placement, True
    return loaded


def register(knowledge: Knowledge) -> None:
    knowledge.function(_save, "torch.save")
    knowledge.function(_load, "torch.load", topic=Topic.WEIGHTS)
    knowledge.about(Topic.WEIGHTS, ".load_state_dict()")
