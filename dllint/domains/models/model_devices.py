"""Which device a model is on, and what moves it."""

from __future__ import annotations

from dllint.domains.arrays import PLACEMENT, UNKNOWN_PLACEMENT, Placement, devices
from dllint.domains.models import (
    ALIASES,
    HAS_MOVED_PARTS,
    HAS_OTHER_WEIGHTS,
    PARENTS,
    ancestors,
    holders_of,
    note_moved_part,
)
from dllint.flow.core.copying import replace
from dllint.flow.core.guards import ALWAYS, NEVER, Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import Arguments, Object, Symbol, Value

_MOVED_AT = Slot[int]()


def _first_placement(m: Machine, model: Object) -> Placement:
    is_ours = not isinstance(model, Symbol) and model.origin is not None and not model.partly_known
    is_ours &= (
        model.owner is None or model.owner in model.memo.get(PARENTS, ()) or not model.owner.partly_known
    )
    if not is_ours or "device" in model.attributes or model.origin is None:
        return UNKNOWN_PLACEMENT
    return replace(devices.fresh_cpu(m, model.origin), made_in_forward=False)


def placement_by_context(m: Machine, model: Object) -> None:
    if (placement := m.world.state.get(devices.CONTEXT)) is not None:
        move(m, model, placement)


def move(m: Machine, model: Object, placement: Placement) -> None:
    _write_placement(m, model, placement)
    for alias in model.memo.get(ALIASES, ()):
        may_move(m, alias, placement)


def replace_weights(m: Machine, model: Object) -> None:
    """A model takes the device and the type of the tensors that it is given as weights."""
    move(m, model, UNKNOWN_PLACEMENT)
    model.memo[HAS_OTHER_WEIGHTS] = True


def _write_placement(m: Machine, model: Object, placement: Placement) -> None:
    if any(PLACEMENT in holder.state for holder in ancestors(model)[1:]):
        # From here on, the model is no longer where its holders are.
        m.replace(model.state, PLACEMENT, placement_of(m, model))
    m.write(model.state, PLACEMENT, placement, model.born, _first_placement(m, model))
    model.memo[_MOVED_AT] = m.tick()
    for parent in holders_of(model):
        note_moved_part(parent)


def may_move(m: Machine, model: Object, placement: Placement) -> None:
    """Keeps of a model's placement only what holds whether or not it was moved."""
    old = placement_of(m, model)
    if not (old.gpu.implies(placement.gpu) and old.cpu.implies(placement.cpu)):
        _write_placement(m, model, replace(old, gpu=old.gpu & placement.gpu, cpu=old.cpu & placement.cpu))


def placement_of(m: Machine, model: Object) -> Placement:
    chain = ancestors(model)
    if m.constructing_late and _was_moved_ahead_of_time(m, chain):
        return UNKNOWN_PLACEMENT
    stated, latest = [], 0
    for member in chain:
        placement, time = member.state.get(PLACEMENT), member.memo.get(_MOVED_AT, latest)
        if isinstance(placement, Placement) and member.born.meets(m.guard) and time >= latest:
            stated.append(_where_it_exists(placement, member.born.given(model.born)))
            latest = time
    if not stated:
        return _first_placement(m, chain[-1]) if not isinstance(model, Symbol) else UNKNOWN_PLACEMENT
    moved = next((placement for placement in stated if placement.gpu.possible), stated[0])
    cpu = ALWAYS if PLACEMENT in model.state else _first_placement(m, model).cpu
    for placement in stated:
        cpu &= placement.cpu
    return replace(moved, cpu=cpu)


def _was_moved_ahead_of_time(m: Machine, chain: list[Object]) -> bool:
    """Whether a constructor that was put off would see a move that the program makes only after it."""
    unfinished = (member for member in chain if member in m.constructing_late)
    return any(PLACEMENT in holder.state for member in unfinished for holder in ancestors(member))


def placement_of_weights(m: Machine, model: Object) -> Placement:
    """The placement of any one of a model's weights.

    A model that was never moved may hold parts that were.
    """
    placement = placement_of(m, model)
    return replace(placement, cpu=NEVER) if model.memo.get(HAS_MOVED_PARTS) else placement


def _where_it_exists(placement: Placement, born: Guard) -> Placement:
    """The placement of a holder which only some paths make."""
    return (
        placement
        if born is ALWAYS
        else replace(placement, gpu=placement.gpu & born, cpu=placement.cpu | ~born)
    )


def destination(m: Machine, name: str, arguments: Arguments) -> Placement | None:
    """Where a call such as `.to(device)` sends its receiver, or None if it moves nothing."""
    node = arguments.node
    placement = None
    if name in ("cuda", "xpu", "npu"):
        placement = devices.accelerator(m, node, arguments.nodes.get(0))
    elif name == "cpu":
        placement = Placement(cpu=ALWAYS, made_at=node)
    elif name in ("to", "type", "type_as", "to_empty"):
        given = arguments.get(0, "device")
        if given is not None:
            placement = devices.placement_named(m, given, node, arguments.node_of(0, "device"))
        if name in ("type", "type_as") and placement is not None:
            # What these take is nothing that `.to()` would take for a device.
            placement = replace(placement, device="")
        if name != "to" and placement is None and not _is_dtype(m, given):
            placement = UNKNOWN_PLACEMENT
        if arguments.extra is not None or arguments.has_spread:
            placement = UNKNOWN_PLACEMENT
    return placement


def _is_dtype(m: Machine, value: Value | None) -> bool:
    """`.type(x)` moves if `x` is a tensor class, which an unknown called `dtype` often is."""
    return value is None or not any(
        isinstance(alternative, Symbol) for alternative in m.possible_values(value)
    )
