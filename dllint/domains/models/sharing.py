"""What stands for many arrays or many models: one that has what they all share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import reduce
from operator import and_
from typing import Any

from dllint.domains import models
from dllint.domains.arrays import PLACEMENT, UNKNOWN_PLACEMENT, Array, Placement, Traits, new_array
from dllint.domains.models import model_changes, model_devices, model_modes
from dllint.flow import callables
from dllint.flow.core.copying import replace
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import MISSING, Alternative, Object, Value, constant
from dllint.index.vocabulary import Topic

_NOTHING_KNOWN = Traits(kind=None, is_plain=False, may_be_scalar=True, may_have_more_dimensions=True)


def array_for(m: Machine, members: Sequence[Alternative]) -> Array:
    arrays = [value for _, value in members if isinstance(value, Array)]
    shared: dict[str, Any] = {}
    for name in (part.name for part in fields(Traits)):
        first = getattr(arrays[0].traits, name)
        if all(getattr(array.traits, name) == first for array in arrays):
            shared[name] = first
    if image_format := arrays[0].traits.image_format:
        shared.setdefault("image_format", replace(image_format, size=None))
    placement = _shared_placement(array.placement for array in arrays)
    return new_array(m, arrays[0].origin, replace(_NOTHING_KNOWN, **shared), placement)


def _shared_placement(placements: Iterable[Placement]) -> Placement:
    first, *others = placements
    is_same = all(placement.gpu is first.gpu and placement.cpu is first.cpu for placement in others)
    evidence = reduce(and_, (placement.evidence for placement in others), first.evidence)
    return replace(first, evidence=evidence) if is_same else UNKNOWN_PLACEMENT


def model_for(m: Machine, members: Sequence[Alternative], behaviour: Behaviour) -> Object:
    """Makes one model that stands for many. The members' own devices and modes become unknown."""
    networks = [value for _, value in members if isinstance(value, Object)]
    placements, modes = [], []
    for guard, network in zip((guard for guard, _ in members), networks, strict=True):
        with m.under(guard & m.guard if guard.meets(m.guard) else guard):
            placement = model_devices.placement_of(m, network)
            placements.append(
                replace(placement, gpu=placement.gpu.given(m.guard), cpu=placement.cpu.given(m.guard))
            )
            modes.append(model_modes.mode_of(m, network))
    shared = m.new(Object(), behaviour, networks[0].origin)
    shared.born, shared.loops = ALWAYS, networks[0].loops
    shared.names = tuple(name for name in networks[0].names if all(name in n.names for n in networks))
    shared.gap = m.give_up("it is one of many models", shared.origin)
    # Whatever holds one of them may be moved or switched later.
    is_free = not any(network.memo.get(models.PARENTS) for network in networks)
    shared.state[PLACEMENT] = _shared_placement(placements) if is_free else UNKNOWN_PLACEMENT
    shared.state[models.TRAINING] = _shared_mode(modes) if is_free else MISSING
    shared.memo[models.MEMBERS] = networks
    for slot in (models.HAS_WEIGHTS, models.IS_LOADED, models.IS_RESTORED):
        shared.memo[slot] = all(network.memo.get(slot) for network in networks)
    shared.memo[models.SCATTERS] = any(_may_move_inputs(m, network) for network in networks)
    shared.memo[models.HAS_MOVED_PARTS] = any(n.memo.get(models.HAS_MOVED_PARTS) for n in networks)
    for network in networks:
        with m.under(network.born):
            model_changes.forget(m, network)
        network.memo.setdefault(models.ALIASES, []).append(shared)
    return shared


def _shared_mode(modes: list[Value]) -> Value:
    return (
        modes[0]
        if len({constant(mode) for mode in modes}) == 1 and constant(modes[0]) is not None
        else MISSING
    )


def _may_move_inputs(m: Machine, network: Object) -> bool:
    if network.memo.get(models.SCATTERS) or network.partly_known:
        return True
    if network.cls is None:
        return any(_may_move_inputs(m, part) for part in models.parts_of(m, network))
    definitions = [cls.definition for cls in callables.own_classes(m, network.cls)]
    return None in definitions or m.index.may_lead_to(filter(None, definitions), Topic.MOVE)
