"""Tensors that go to NumPy, which can read only the CPU's memory."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains import hints
from dllint.domains.arrays import PLACEMENT, Array, Placement, devices
from dllint.flow.core.evidence import APPROXIMATE, Evidence
from dllint.flow.core.guards import ALWAYS, RAISES, Atom, Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Items, Object, Value
from dllint.syntax.tree import Node, last_word, spelling


@dataclass(frozen=True)
class HostRead:
    # The tensor's expression, or that of the list which holds it; and the call.
    node: Node
    call: Node
    guard: Guard
    evidence: Evidence
    placement: Placement
    reader: str
    is_in_a_list: bool


_HOST = Placement(cpu=ALWAYS)
_MAX_ITEMS = 4


def note_argument(m: Machine, value: Value, node: Node, call: Node, reader: str) -> None:
    """Notes an argument that is converted whatever it is, so that only a sure tensor counts."""
    for guard, alternative in m.alternatives(value):
        items = alternative.items if isinstance(alternative, Items) else [(ALWAYS, alternative)]
        for present, item in items[:_MAX_ITEMS]:
            for when, array in m.alternatives(item, guard & present):
                if isinstance(array, Array) and (array.traits.is_plain or not array.traits.is_output):
                    with m.under(when):
                        note(m, array, node, call, reader, is_in_a_list=array is not alternative)


def note(
    m: Machine, array: Array, node: Node, call: Node, reader: str, *, is_in_a_list: bool = False
) -> None:
    placement = array.placement
    if array.traits.kind != "tensor" or m.process is not None:
        return
    devices.note_settled(m, call)
    is_fetched_sometimes = placement.made_at is not placement.moved_at and last_word(placement.made_at) in (
        "cpu",
        "to",
    )
    if is_fetched_sometimes or not (clash := devices.clash(m, placement, _HOST)):
        return
    guard, evidence = clash
    deciders = set(placement.gpu.atoms())
    if not any(_may_rule_out(m, atom, call) for atom in guard.atoms() if atom not in deciders):
        # That a `forward` is on an accelerator is only a guess, and one that reads so has never been.
        if m.world.state.get(devices.IN_FORWARD) and not evidence.is_seen:
            evidence = APPROXIMATE
        m.facts.append(HostRead(node, call, guard, evidence, placement, reader, is_in_a_list))


def _may_rule_out(m: Machine, atom: Atom, call: Node) -> bool:
    """Whether the atom is an obscure test of a device, or a `try` that falls back on a copy."""
    subject = atom.subject
    if subject is RAISES:
        return "cpu" in m.index.summary(call.definition).methods
    return isinstance(subject, Object) and (
        PLACEMENT in subject.state or bool(hints.DEVICE.search(spelling(subject.origin)))
    )
