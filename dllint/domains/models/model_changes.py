"""What a method call, a copy or unread code does to a model's device and mode."""

from __future__ import annotations

from dllint.domains.arrays import PLACEMENT, UNKNOWN_PLACEMENT
from dllint.domains.models import (
    ALIASES,
    PARENTS,
    TRAINING,
    as_model,
    is_model,
    model_devices,
    model_modes,
)
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import FALSE, MISSING, TRUE, Arguments, Object, Symbol, Value
from dllint.index.vocabulary import Topic


def note_copy(m: Machine, original: Object, copies: dict[Object, Object]) -> None:
    """A copy keeps the device and mode that it has, but not the holders that it has them from."""
    twin, holders = copies[original], original.memo.get(PARENTS)
    twin.memo.pop(ALIASES, None)
    if holders:
        twin.memo[PARENTS] = [copies[holder] for holder in holders if holder in copies]
        if not twin.memo[PARENTS]:
            twin.state[PLACEMENT], twin.state[TRAINING] = (
                model_devices.placement_of(m, original),
                model_modes.mode_of(m, original),
            )
    if isinstance(twin, Symbol) and twin.parent and _may_be_a_model(twin.parent[0]):
        twin.parent = None
    if TRAINING in twin.state:
        model_modes.note_own_mode(m, twin)


def _may_be_a_model(holder: Value) -> bool:
    found = as_model(holder)
    return isinstance(found, Object) and (is_model(found) or PLACEMENT in found.state)


def method(m: Machine, model: Object, name: str, arguments: Arguments) -> Value | None:
    if (mode := _mode_given(name, arguments)) is not None:
        model_modes.set_mode(m, model, mode, arguments.node)
    elif (placement := model_devices.destination(m, name, arguments)) is not None:
        model_devices.move(m, model, placement)
    else:
        return None
    return model


def _mode_given(name: str, arguments: Arguments) -> Value | None:
    if name == "eval":
        return FALSE
    takes_no_more = not arguments.keywords.keys() - {"mode"} and len(arguments.positional) <= 1
    return arguments.get(0, "mode") or TRUE if name == "train" and takes_no_more else None


def may_get(m: Machine, model: Object, name: str, arguments: Arguments) -> None:
    if name in ("train", "eval"):
        model_modes.may_switch(m, model, _mode_given(name, arguments) or MISSING)
    elif (placement := model_devices.destination(m, name, arguments)) is not None:
        model_devices.may_move(m, model, placement)


def forget(m: Machine, model: Object) -> None:
    """Forgets the device and mode of a model that unread code has had.

    For the project's own code, the index says what that can do.
    """
    definition = m.skipping.definition if m.skipping else None
    if definition is not None and "getattr" in m.index.summary(definition).calls:
        definition = None
    if definition is None or m.index.reaches(definition, Topic.MOVE | Topic.TRAINER):
        model_devices.move(m, model, UNKNOWN_PLACEMENT)
    if definition is None or m.index.reaches(definition, Topic.EVAL | Topic.TRAIN | Topic.TRAINER):
        for member in (model, *model.memo.get(ALIASES, ())):
            model_modes.may_switch(m, member, MISSING)
