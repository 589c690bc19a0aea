"""What each loader, dataset and pipeline makes of an image, and whether it is for training or evaluation."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from dllint.analysis import roles
from dllint.domains.arrays import Array, Traits
from dllint.domains.data import datasets
from dllint.domains.data.datasets import DATASETS, SUBSETS
from dllint.domains.facts import Role, WorkerRun
from dllint.domains.images import pairing, scaling
from dllint.domains.images.pipelines import IS_CALLED, IS_INNER, PIPELINES
from dllint.domains.loaders import LOADER
from dllint.domains.models import model_uses
from dllint.domains.models.model_uses import ModelUse
from dllint.flow import calls
from dllint.flow.core.evidence import SEEN, Evidence
from dllint.flow.core.guards import ALWAYS, Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import MISSING, NONE, Arguments, Items, Object, Value
from dllint.libraries.training import observers
from dllint.syntax.tree import Node


@dataclass
class Sample:
    run: WorkerRun
    # The loader, dataset or pipeline that the sample came from.
    user: Object
    # What the sample's first image can be.
    images: list[tuple[Guard, Traits]]
    # The sample does not hold several views of one image.
    is_single: bool
    # The steps that any of its images has been through.
    steps: set[Node]
    role: Role | None = None
    evidence: Evidence = SEEN
    # If the code branches on a flag: when the flag means this role, and the flags to forget.
    condition: Guard = ALWAYS
    flags: set[object] = field(default_factory=set)


SAMPLES = Slot[list[Sample]]()
_WITH_ROLES = Slot[list[Sample]]()


def note_sample(m: Machine, run: WorkerRun, user: Object, sample: Value) -> None:
    images = []
    is_single = True
    for guard, alternative in m.alternatives(sample):
        with m.under(guard):
            first = alternative
            if isinstance(alternative, Items) and alternative.items:
                first = alternative.items[0][1]
            is_single &= not isinstance(m.narrow(first), Items)
            images += _first_image(m, alternative, first)
    is_single &= len(run.pipelines) == len(set(run.pipelines)) and not run.makes_views
    arrays = [found for found in calls.reachable_nearby(m, [sample]) if isinstance(found, Array)]
    steps = {
        node for array in arrays if array.traits.image_format for _, node in array.traits.image_format.steps
    }
    m.world.memo.setdefault(SAMPLES, []).append(Sample(run, user, images, is_single, steps))
    pairing.conclude(m, run)
    for guard, traits in images:
        scaling.note(m, traits.image_format, guard, run.earlier_atoms, user.state.get(LOADER))


def _first_image(m: Machine, sample: Value, first: Value) -> list[tuple[Guard, Traits]]:
    """What a sample's first image can be. `first` is its first item, or else the sample itself."""
    parts = [first] if isinstance(sample, Items | Array) else list(getattr(sample, "entries", {}).values())
    for part in parts:
        found = [
            (guard, image.traits)
            for guard, image in m.alternatives(part)
            if isinstance(image, Array) and image.traits.image_format
        ]
        # A dict's entry that is only read, and never transformed, may as well be a mask.
        if any(traits.image_format and (traits.image_format.steps or part is first) for _, traits in found):
            return found
    return []


def _try_out(m: Machine, user: Object) -> None:
    node = user.origin
    if node is None or m.budget.left < m.reserve // 2 or not user.born.meets(m.alive):
        return
    run = WorkerRun(None, user.born & m.alive, m.budget.atoms)
    with m.sandbox(run.guard, run):
        is_dataset = datasets.is_dataset(user)
        sample = (
            datasets.fetch(m, user, node)
            if is_dataset
            else calls.call(m, user, Arguments(node, [m.unknown(node)]))
        )
        note_sample(m, run, user, sample)


def _role_of(m: Machine, user: Object) -> Role | None:
    if loader := user.state.get(LOADER):
        return roles.role_of_loader(m, loader)
    return roles.role_of_dataset(user)


def with_roles(m: Machine) -> list[Sample]:
    """The samples of the loaders, and of the datasets and pipelines that are only named for a role."""
    if _WITH_ROLES not in m.world.memo:
        samples = m.world.memo.setdefault(SAMPLES, [])
        _try_out_datasets(m, samples)
        used = {
            pipeline for sample in samples if _role_of(m, sample.user) for pipeline in sample.run.pipelines
        }
        for pipeline in list(m.world.memo.get(PIPELINES, ())):
            if pipeline not in used and not pipeline.memo.get(IS_INNER) and pipeline.process is None:
                _try_out(m, pipeline)
        m.world.memo[_WITH_ROLES] = [side for sample in samples for side in _by_role(m, sample)]
    return m.world.memo[_WITH_ROLES]


def _try_out_datasets(m: Machine, samples: list[Sample]) -> None:
    if not m.world.memo.get(PIPELINES):
        return
    is_class_root = (
        m.root_definition is not None and m.root_definition.kind == "class" and m.returned is not NONE
    )
    held = [sample.user.attributes.get("dataset", MISSING) for sample in samples if _role_of(m, sample.user)]
    loaded = {member for dataset in held for _, member, _ in datasets.members(m, dataset)}
    returned = set(calls.reachable_nearby(m, [m.returned]))
    for dataset in list(m.world.memo.get(DATASETS, ())):
        is_free = dataset not in loaded and SUBSETS not in dataset.memo and dataset.owner is None
        if is_free and (_role_of(m, dataset) or is_class_root or dataset in returned):
            _try_out(m, dataset)


def _by_role(m: Machine, sample: Sample) -> list[Sample]:
    role, loader = _role_of(m, sample.user), sample.user.state.get(LOADER)
    if role is not None:
        return [replace(sample, role=role, evidence=roles.evidence_of(loader, role))]
    guards = [guard for guard, _ in sample.images] + [use.guard for use in sample.run.augmentations]
    branches = roles.split_by_branch(m, guards)
    if branches is None:
        return []
    training, evaluating, flags = branches
    sides: list[tuple[Role, Guard]] = [("train", training), ("evaluation", evaluating)]
    return [
        replace(sample, role=role, evidence=roles.evidence_of(None, role), condition=when, flags=flags)
        for role, when in sides
    ]


def uses_of(m: Machine, sample: Sample) -> list[ModelUse]:
    """The uses of models that get the sample's batches directly, and not another model's output."""
    fed = (use for use in model_uses.uses(m) if sample.user in use.sources and model_uses.is_of_a_model(use))
    return [use for use in fed if not (isinstance(use.input, Array) and use.input.traits.is_output)]


def is_only_shown(m: Machine, sample: Sample) -> bool:
    """Whether all that becomes of the sample's images is in sight, and no model gets them."""
    loader = sample.user.state.get(LOADER)
    if loader is None or loader.escaped or loader.batches_escaped or loader.hook_role:
        return False
    # A program that runs models shows what it does with each loader. Other code leaves that to its user.
    if not loader.was_iterated and not (m.runs_a_program and model_uses.has_trained(m)):
        return False
    if loader.target in calls.reachable_nearby(m, [m.returned]) or loader.target.owner is not None:
        return False
    if loader.batches_are_measured and not model_uses.uses(m) and not m.world.memo.get(observers.HAS_DRAWN):
        # With no model and no plot, that number is the score.
        return False
    return not m.ran_out and not any(sample.user in use.sources for use in model_uses.uses(m))


def is_called_by_hand(sample: Sample) -> bool:
    return IS_CALLED in sample.user.memo
