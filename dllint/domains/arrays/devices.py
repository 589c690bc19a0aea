"""Devices: what a device expression means, and when two things are on different ones."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

from dllint.domains import hints
from dllint.domains.arrays import PLACEMENT, UNKNOWN_PLACEMENT, Array, Placement
from dllint.domains.certainty import rests_on_a_type_test
from dllint.domains.facts import DeviceClash, Use, WorkerRun
from dllint.domains.process_settings import program_uses
from dllint.flow.core.conditions import assume_true, equals
from dllint.flow.core.evidence import SEEN, Evidence, Precedent, assumed, of_conditions
from dllint.flow.core.guards import ALWAYS, NEVER, Atom, Guard
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import LoopRun, Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import Const, External, Object, Symbol, Value, constant, is_none
from dllint.flow.text import FRAGMENTS, fragments
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node, spelling

# On a loader: when parts of its batches are moved.
_SIBLING_MOVES = Slot[list[Guard]]()
_MOVED_INPUT = Slot[Precedent]()
# Slots of the world.
IN_FORWARD = Slot[bool]()
HAS_MOVED_DATA = Slot[bool]()
# How often something has been moved that was not made just before, in `forward`.
MOVES_OF_DATA = Slot[int]()
# The operations and calls of models that were reached.
SETTLED = Slot[set[Node]]()
# The device of the innermost `with torch.device(...)`.
CONTEXT = Slot[Placement | None]()
_OUTER_CONTEXT = Slot[Placement | None]()

_DEVICE_TEXT = re.compile(r"(?:cpu|cuda|mps|xpu)(?::\d+)?")
_ACCELERATOR = re.compile(r"cuda|mps|xpu|npu|hpu|xla")


@dataclass(frozen=True)
class Default:
    """One change of the default device."""

    node: Node
    guard: Guard
    placement: Placement
    loops: tuple[LoopRun, ...]
    # How many facts there were by then.
    time: int


DEFAULTS = Slot[list[Default]]()


class _Device(Behaviour):
    """A `torch.device`, or a tensor's `.device`."""

    def enter(self, m: Machine, target: Object) -> None:
        target.memo[_OUTER_CONTEXT] = m.world.state.get(CONTEXT)
        m.replace(m.world.state, CONTEXT, target.state[PLACEMENT])

    def exit(self, m: Machine, target: Object) -> None:
        m.replace(m.world.state, CONTEXT, target.memo.get(_OUTER_CONTEXT))

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        placement = as_the_program_sees_it(target.state[PLACEMENT])
        if name != "type":
            return None
        kind = assume_true(m.unknown(node, "device"))
        return m.choice(
            [
                (placement.gpu, Const("cuda")),
                (placement.cpu, Const("cpu")),
                (~placement.gpu & ~placement.cpu, kind),
            ]
        )


_DEVICE = _Device()


def available(m: Machine) -> Guard:
    """One question for the whole program: whether the computer has an accelerator."""
    return m.question(m.world, "accelerator")


def as_the_program_sees_it(placement: Placement) -> Placement:
    """A guess that still awaits its precedent must not decide a test."""
    return UNKNOWN_PLACEMENT if placement.evidence.precedents else placement


def is_cuda(m: Machine, placement: Placement, subject: Object) -> Value:
    placement = as_the_program_sees_it(placement)
    return m.boolean(placement.gpu | ~placement.cpu & m.question(subject, "is_cuda"))


def moved_input(user: Object) -> Precedent:
    """The precedent that the program moves an input of this model, or a part of this loader's batches."""
    return user.memo.setdefault(_MOVED_INPUT, Precedent())


def device_object(m: Machine, placement: Placement, node: Node) -> Object:
    made = m.new(Object(), _DEVICE, node)
    made.state[PLACEMENT] = placement
    return made


def fresh_cpu(m: Machine, node: Node) -> Placement:
    """The placement of a tensor that is made without a device."""
    if DEFAULTS in m.world.memo or program_uses(m, Topic.DEFAULT_DEVICE):
        return UNKNOWN_PLACEMENT
    return m.world.state.get(CONTEXT) or Placement(
        cpu=ALWAYS, made_at=node, made_in_forward=bool(m.world.state.get(IN_FORWARD)) and not m.loading
    )


def accelerator(m: Machine, node: Node, device: Node | None = None) -> Placement:
    return Placement(available(m), moved_at=node, device=spelling(device) if device else "")


def placement_named(m: Machine, device: Value, node: Node, expression: Node | None) -> Placement | None:
    """Where a device argument points. None if the argument is no device, such as a dtype."""
    gpu = cpu = NEVER
    evidence = SEEN
    for guard, alternative in m.alternatives(device):
        placement = _meaning(m, alternative, expression)
        if placement is None:
            return None
        gpu, cpu = gpu | guard & placement.gpu, cpu | guard & placement.cpu
        evidence &= placement.evidence
    # A tensor stands for a type too, which another tensor must not be given.
    is_a_tensor = any(isinstance(alternative, Array) for alternative in m.possible_values(device))
    text = "" if is_a_tensor else spelling(expression)
    return Placement(gpu.given(m.guard), cpu.given(m.guard), node, node, text, evidence=evidence)


def _meaning(m: Machine, device: Value, expression: Node | None) -> Placement | None:
    """The placement that one alternative of a device argument names, or None if it is no device."""
    if isinstance(device, Const):
        return _meaning_of_constant(m, device.value)
    if isinstance(device, External):
        if "cuda" in device.name:
            return Placement(available(m))
        return Placement(cpu=ALWAYS) if device.name.endswith("Tensor") else None
    if isinstance(device, Object) and isinstance(placement := device.state.get(PLACEMENT), Placement):
        return placement
    if isinstance(device, Symbol):
        return _meaning_of_unknown(m, device, expression)
    return UNKNOWN_PLACEMENT


def _meaning_of_constant(m: Machine, device: object) -> Placement:
    if device in (None, "meta") or isinstance(device, bool):
        return UNKNOWN_PLACEMENT
    if isinstance(device, int) or _ACCELERATOR.search(str(device)):
        return Placement(available(m))
    return Placement(cpu=ALWAYS)


def _meaning_of_unknown(m: Machine, device: Symbol, expression: Node | None) -> Placement | None:
    is_text = FRAGMENTS in device.memo
    if not is_text and hints.DTYPE.search(device.label or spelling(expression)):
        return None
    if fragments(device).startswith("cuda") and device.default is None:
        return Placement(available(m))
    is_device = _DEVICE_TEXT.fullmatch(fragments(device.default)) or hints.DEVICE.search(
        f"{device.label} {spelling(expression)}"
    )
    if not is_device or _is_device_of_another_value(device):
        return UNKNOWN_PLACEMENT
    is_cpu = NEVER if isinstance(constant(device.default), int) else equals(m, device, "cpu")
    is_stated = device.default is not None and not device.is_assumed
    evidence = SEEN if is_stated else assumed(f"`{device.label or 'device'}` is an accelerator")
    return Placement(available(m) & ~is_cpu & ~_unset(m, device), is_cpu, evidence=evidence)


def _is_device_of_another_value(device: Symbol) -> bool:
    if device.label == "device()":
        return True
    return device.label == "device" and device.parent is not None and _is_tensor_like(device.parent[0])


def _is_tensor_like(owner: Object) -> bool:
    """`x.device` follows another value; `args.device` and `self.device` are settings."""
    if not isinstance(owner, Symbol):
        return owner.cls is None
    return not any(hints.SETTINGS.search(name) for name in (owner.label, *owner.names))


def _unset(m: Machine, device: Symbol) -> Guard:
    return equals(m, device, None) if is_none(device.default) else NEVER


def note_move(m: Machine, target: Object, placement: Placement, node: Node) -> None:
    if not (isinstance(target, Array) and (target.placement.made_in_forward or target.origin is node)):
        m.world.memo[MOVES_OF_DATA] = m.world.memo.get(MOVES_OF_DATA, 0) + 1
    if isinstance(target, Array) and (source := target.traits.batch_of) is not None:
        source.memo.setdefault(_SIBLING_MOVES, []).append(m.guard & placement.gpu)
        moved_input(source).is_seen |= placement.gpu.possible and not target.traits.is_output
    elif m.process is None and placement.gpu.possible:
        m.world.memo[HAS_MOVED_DATA] = True
    if isinstance(run := m.process, WorkerRun) and not m.guard.implies(placement.cpu):
        run.may_place = True
        when = m.guard & placement.gpu
        if when.by_default and placement.evidence.is_seen and not rests_on_a_type_test(when.given(run.guard)):
            run.accelerator_uses.append(Use(target, node, when))


def _is_about_devices(atom: Atom) -> bool:
    return isinstance(atom.subject, Symbol) and bool(hints.DEVICE.search(atom.subject.label))


def clash(
    m: Machine, moved: Placement, left: Placement, within: Guard = ALWAYS
) -> tuple[Guard, Evidence] | None:
    """When `moved` is on an accelerator and `left` on the CPU, and how well that is known."""
    # A global is loaded by running only its own statements, so others that move something are missing.
    if moved.gpu is NEVER or left.cpu is NEVER or m.loading:
        return None
    if any(atom.subject is None for atom in left.gpu.given(m.guard).atoms()):
        # `left` may be the item that a loop has moved.
        return None
    guard, evidence = m.guard & moved.gpu & within, moved.evidence & left.evidence
    if not guard.meets(left.cpu):
        return None
    # Where nothing ever moves `left`, there is no second condition to mistake for the first.
    is_never_moved = left.made_in_forward and left.gpu is NEVER
    if not is_never_moved and not guard.implies(left.cpu):
        option = _one_option_for(m, moved, left) if evidence.is_seen else None
        if option is None:
            return None
        evidence = assumed(f"`{option.label}` is set so that only the other side is moved")
    elif _may_be_ruled_out(guard, moved.gpu & within) or _takes_several_options(guard & left.cpu, moved):
        return None
    return guard & left.cpu, evidence & of_conditions(guard, left.cpu)


def _may_be_ruled_out(guard: Guard, moved: Guard) -> bool:
    """Whether the way here tests another device setting than the move did. The two may mean the same."""
    deciders = {atom.subject for atom in moved.atoms()}
    return any(_is_about_devices(atom) and atom.subject not in deciders for atom in guard.atoms())


def _takes_several_options(fault: Guard, moved: Placement) -> bool:
    """Whether the fault needs several options changed at once.

    A flag that turns the accelerator on is free.
    """
    flags = {atom.subject for atom in moved.gpu.atoms() if _is_a_flag(atom.subject)}
    fault = fault.forgetting(lambda atom: atom.subject in flags)
    options = {atom.subject for atom in fault.atoms() if atom.default is not None}
    alone = (fault.assuming(partial(_default_unless_about, option)) for option in options)
    return not fault.by_default and not any(guard.possible for guard in alone)


def _is_a_flag(subject: object) -> bool:
    """Whether the subject is an option that is off by default, or a parameter that a caller would give."""
    return isinstance(subject, Symbol) and (constant(subject.default) is False or subject.is_assumed)


def _one_option_for(m: Machine, moved: Placement, left: Placement) -> Symbol | None:
    """The one option that is enough to part the two sides, where each has an option of its own.

    Where one side is moved whatever the options, the program simply needs an accelerator.
    """
    deciders = {atom.subject for atom in moved.gpu.given(m.guard).atoms()} - {m.world}
    fault = moved.gpu & left.cpu
    atoms = [atom for atom in fault.given(m.guard).atoms() if atom.subject is not m.world]
    if not deciders or any(atom.default is None or not isinstance(atom.subject, Symbol) for atom in atoms):
        return None
    for option in dict.fromkeys(atom.subject for atom in atoms if atom.subject not in deciders):
        # A device that is set to the CPU by hand is no switch.
        is_a_switch = isinstance(option, Symbol) and isinstance(constant(option.default), int)
        if is_a_switch and (fault & m.guard).assuming(partial(_default_unless_about, option)).possible:
            return cast(Symbol, option)
    return None


def _default_unless_about(option: object, atom: Atom) -> bool | None:
    return None if atom.subject is option else atom.default


def note_settled(m: Machine, node: Node) -> None:
    m.world.memo.setdefault(SETTLED, set()).add(node)


def meet(m: Machine, operands: Sequence[tuple[Array, Node]], node: Node) -> Placement:
    """Checks the tensors that one operation combines, and gives the placement of its result."""
    tensors = [(array, at) for array, at in operands if array.traits.kind == "tensor"]
    note_settled(m, node)
    for moved, _ in tensors:
        for left, at in tensors:
            if left is moved or left.traits.may_be_scalar:
                continue
            if found := _clash_of_operands(m, moved, left):
                m.facts.append(
                    DeviceClash(node, *found, False, at, left.placement, moved.placement, True, m.stack)
                )
                return UNKNOWN_PLACEMENT
    placed = [array.placement for array, _ in tensors if m.guard.meets(array.placement.gpu)]
    on_cpu = [
        array.placement
        for array, _ in tensors
        if array.placement.cpu.possible and not array.traits.may_be_scalar
    ]
    return next(iter(placed + on_cpu), UNKNOWN_PLACEMENT)


def _clash_of_operands(m: Machine, moved: Array, left: Array) -> tuple[Guard, Evidence] | None:
    # Where another part of its batch is moved, `left` should have been too.
    siblings = left.traits.batch_of.memo.get(_SIBLING_MOVES, []) if left.traits.batch_of else []
    if siblings and not any(map(m.guard.meets, siblings)):
        # A switch has left the whole batch on the CPU, and is not meant to be set like that.
        return None
    for within in [ALWAYS, *siblings[-4:]]:
        if found := clash(m, moved.placement, left.placement, within):
            return found
    return None
