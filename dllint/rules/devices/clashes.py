"""What LDR401, LDR402 and LDR404 share."""

from __future__ import annotations

from dllint.domains.facts import DeviceClash


def has_another_cause(clash: DeviceClash) -> bool:
    """Whether LDR403 or LDR404 reports the clash instead."""
    return starts_in_forward(clash) or (clash.operand_is_on_cpu and clash.placement.dropped_at is not None)


def starts_in_forward(clash: DeviceClash) -> bool:
    return clash.operand_is_on_cpu and clash.placement.made_in_forward


def move_to(clash: DeviceClash) -> str:
    """Names the other side's device, if that is spelt within sight."""
    moved = clash.other if clash.operand_is_on_cpu else clash.placement
    is_in_sight = moved.moved_at is not None and moved.moved_at.definition is clash.node.definition
    return (
        f"with `.to({moved.device})`"
        if is_in_sight and moved.device and "..." not in moved.device
        else "to the same device, with `.to()`"
    )
