"""The few related places that a reader needs to understand a finding."""

from __future__ import annotations

from collections.abc import Sequence

from dllint.finding import Finding, Related, Tag

# The most needed first.
_MAIN_ROLES: tuple[Tag, ...] = (
    "loader", "use", "input", "model", "augmentation", "evaluation", "train", "reader", "stored",
)  # fmt: skip
_MAX_PLACES = 3


def brief_trail(finding: Finding) -> Sequence[Related]:
    """The most needed related places, in the trail's order.

    Remarks on the finding's own place take no room, and always stay.
    """
    others = [item for item in finding.related if item.location != finding.location]
    needed = [item for item in _by_need(finding.related) if item in others][:_MAX_PLACES]
    # To say that one step is left out is hardly shorter than to show it.
    if len(others) - len(needed) <= 1:
        return finding.related
    return [item for item in finding.related if item in needed or item.location == finding.location]


def _by_need(trail: Sequence[Related]) -> list[Related]:
    """The first place of each tag, most needed first.

    Later ones are further out, or on the way to another loader.
    """
    first = {item.tag: item for item in reversed(trail)}
    tags = list(_MAIN_ROLES)
    # A step after the loader is a call that builds it, and the message has the way through the holders.
    own = trail[: trail.index(first["loader"])] if "loader" in first else trail
    if first.get("step") in own and not first.keys() & {"stored", "holder"}:
        tags.append("step")
    if "loader" not in first:
        tags += ["class", "holder"]
    # Where workers start goes without saying; any other loop is a part of the fault.
    if "workers" not in first:
        tags.append("iteration")
    return [first[tag] for tag in tags if tag in first]
