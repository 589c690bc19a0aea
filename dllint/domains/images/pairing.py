"""Whether an image and its mask are moved alike."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain, product

from dllint.domains import hints
from dllint.domains.arrays import Array
from dllint.domains.facts import Treatment, Use, WorkerRun
from dllint.flow.core.guards import Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Arguments, Items, Object, Table, Value
from dllint.syntax.tree import Attribute, Call, Constant, Name, Node, Subscript, last_word

_JOINING = ("cat", "concat", "concatenate", "stack", "dstack", "merge")


@dataclass(frozen=True)
class Unpaired:
    """A random step moves an image otherwise than its mask."""

    image: Treatment
    mask: Treatment
    step: Use
    guard: Guard
    # Other generators than the one that the step draws from were given a seed.
    is_seeded_in_vain: bool


def note_treatment(m: Machine, step: Object, arguments: Arguments, result: Value | None, drawn: int) -> None:
    """Notes an input that has gone through a step.

    `drawn` is how many random steps had moved pixels before.
    """
    run, given = m.process, arguments.get(0, "image")
    if not isinstance(run, WorkerRun) or run.running or given is None:
        return
    is_joint = len([*arguments.values()]) > 1 or arguments.extra is not None or "seed" in step.attributes
    is_joint |= "Replay" in step.type_name or any(
        isinstance(one, Items | Table) for one in m.possible_values(given)
    )
    is_joint |= any(last_word(one.origin) in _JOINING for one in m.possible_values(given))
    expression = arguments.node_of(0, "image")
    names = _spine(m, expression) if expression is not arguments.node else ()
    geometry = next(iter(run.geometry[drawn:]), None)
    run.treatments.append(
        Treatment(
            arguments.node,
            m.guard,
            names,
            step.names,
            given,
            result,
            geometry,
            frozenset(),
            len(run.reseeds),
            is_joint,
        )
    )


def note_by_hand(m: Machine, label: str, node: Node, draws: frozenset[object]) -> None:
    """Notes an operation that moves pixels by these random numbers."""
    if not isinstance(run := m.process, WorkerRun):
        return
    use = Use(m.world, node, m.guard, label)
    if run.running:
        run.geometry.append(use)
    else:
        names = _spine(m, node)
        run.treatments.append(Treatment(node, m.guard, names, (), None, None, use, draws, len(run.reseeds)))


def _spine(m: Machine, node: Node) -> tuple[str, ...]:
    """What an expression is made from: `path` and `masks` for `np.array(Image.open(self.masks[i].path))`."""
    match node:
        case Call(function=Attribute(value=receiver)) if not m.index.library_name(
            node.function
        ) and not _is_self(receiver):
            return _spine(m, receiver)
        case Call(arguments=[first, *_]):
            return _spine(m, first.value)
        case Subscript(key=Constant(value=str() as key)) if key != "image":
            return (key,)
        case Subscript():
            return _spine(m, node.value)
        case Attribute():
            return (node.name, *_spine(m, node.value))
    return (node.id,) if isinstance(node, Name) else ()


def _is_self(node: Node) -> bool:
    return isinstance(node, Name) and node.id == "self"


def _names(m: Machine, treatment: Treatment) -> list[str]:
    """The names of what goes in and comes out. The parameters that it has passed through say less."""
    values = [value for value in (treatment.given, treatment.result) if value is not None]
    alternatives = [
        alternative
        for value in values
        for alternative in m.possible_values(value)
        if isinstance(alternative, Object)
    ]
    return [*treatment.names, *(alternative.names[0] for alternative in alternatives if alternative.names)]


def conclude(m: Machine, run: WorkerRun) -> None:
    """Notes the first image and mask that were moved differently, once a sample is made."""
    if len(run.treatments) < 2 or any(one.is_joint for one in run.treatments):
        return
    around = _names_of_the_code(m, run)
    names = {one: _names(m, one) for one in run.treatments}
    if hints.is_of_another_pairing(chain(around, *names.values())):
        return
    masks = [one for one in names if hints.is_ground_truth(names[one]) or hints.is_mask(one.pipeline)]
    images = [one for one in names if one not in masks]
    moved = [mask for mask in masks if mask.geometry]
    for mask, image in product(moved or masks, images):
        step = image.geometry or mask.geometry
        if step and _is_unpaired(m, run, image, mask, names[mask]):
            _note(m, run, image, mask, step)
            return


def _names_of_the_code(m: Machine, run: WorkerRun) -> list[str]:
    """The names of the functions and files in which the inputs are treated."""
    names = []
    for definition in {one.node.definition for one in run.treatments}:
        names += [definition.qualified_name, m.project.relative(definition.document.path)]
    return names


def _is_unpaired(m: Machine, run: WorkerRun, image: Treatment, mask: Treatment, names: list[str]) -> bool:
    if _are_views_of_one_image(image, mask):
        return False
    if image.draws or mask.draws:
        return _draws_separately(run, image, mask)
    # A mask that is picked at random belongs to no image.
    if run.picks_at_random and not run.reseeds:
        return False
    if image.geometry and mask.geometry:
        return True
    is_an_image = all(
        isinstance(one, Array) and one.traits.image_format for one in m.possible_values(mask.given or m.world)
    )
    is_a_mask = hints.is_mask([*names, *mask.pipeline]) or (is_an_image and not mask.geometry)
    return is_a_mask and [one for one in run.treatments if one.geometry] == [image]


def _are_views_of_one_image(first: Treatment, second: Treatment) -> bool:
    if first.names and first.names == second.names:
        return True
    return first.given is not None and first.given is second.given


def _draws_separately(run: WorkerRun, image: Treatment, mask: Treatment) -> bool:
    """Whether both get the same operation by hand, and the mask's random numbers are its own."""
    if not mask.draws or not image.geometry or not mask.geometry:
        return False
    if image.geometry.description != mask.geometry.description:
        return False
    return all(mask.draws.isdisjoint(one.draws) for one in run.treatments if one.names != mask.names)


def _note(m: Machine, run: WorkerRun, image: Treatment, mask: Treatment, step: Use) -> None:
    between = run.reseeds[min(image.reseeds, mask.reseeds) : max(image.reseeds, mask.reseeds)]
    # torchvision draws from torch's generator alone.
    is_in_vain = step.target.type_name.startswith("torchvision") and all(
        name in ("random.seed", "numpy.random.seed") for name in between
    )
    guard = step.guard & image.guard & mask.guard & (mask.geometry.guard if mask.geometry else mask.guard)
    is_forked = any(name.endswith("fork_rng") for name in run.reseeds)
    if (not between or is_in_vain) and not is_forked and guard.by_default and guard.is_exact:
        m.facts.append(Unpaired(image, mask, step, guard, bool(between)))
