"""Gathers, once a root has run, what each training and evaluation pipeline makes of an image."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from dllint.analysis import modes, roles
from dllint.domains import datasets, hints, model_calls, pairing, scaling
from dllint.domains.arrays import Array, Traits
from dllint.domains.datasets import DATASETS, SUBSETS
from dllint.domains.facts import AugmentedEvaluation, Preparation, Role, WorkerRun
from dllint.domains.hints import role_of_names
from dllint.domains.loaders import LOADER
from dllint.domains.pipelines import IS_CALLED, IS_INNER, PIPELINES
from dllint.flow import calls
from dllint.flow.guards import ALWAYS, Guard
from dllint.flow.machine import Machine
from dllint.flow.slots import Slot
from dllint.flow.values import MISSING, NONE, Arguments, Items, Object, Symbol, Value, constant
from dllint.syntax.tree import Node


@dataclass
class _Sample:
    run: WorkerRun
    # The loader, dataset or pipeline that it came from.
    user: Object
    images: list[tuple[Guard, Traits]]
    is_single: bool
    role: Role | None = None
    # For one that branches on a flag: when that means its role, and the flags to forget.
    condition: Guard = ALWAYS
    flags: set[object] = field(default_factory=set)


SAMPLES = Slot[list[_Sample]]()


def note_sample(m: Machine, run: WorkerRun, user: Object, sample: Value) -> None:
    images = []
    is_single = True
    for guard, option in m.options(sample):
        with m.under(guard):
            first = option.items[0][1] if isinstance(option, Items) and option.items else option
            is_single &= not isinstance(m.narrow(first), Items)
            parts = (
                [first]
                if isinstance(option, Items | Array)
                else list(getattr(option, "entries", {}).values())
            )
            for part in parts:
                found = [
                    (g, o.traits) for g, o in m.options(part) if isinstance(o, Array) and o.traits.picture
                ]
                # Of a dict's entries, one that is only read may as well be a mask.
                if any(traits.picture and (traits.picture.steps or part is first) for _, traits in found):
                    images += found
                    break
    is_single &= len(run.pipelines) == len(set(run.pipelines)) and not run.makes_views
    m.world.memo.setdefault(SAMPLES, []).append(_Sample(run, user, images, is_single))
    pairing.conclude(m, run)
    for guard, traits in images:
        scaling.note(m, traits.picture, guard, run.earlier_atoms, user.state.get(LOADER))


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


def gather(m: Machine) -> None:
    is_class_root = m.root_piece is not None and m.root_piece.kind == "class" and m.returned is not NONE
    samples: list[_Sample] = m.world.memo.setdefault(SAMPLES, [])
    loaded = {
        member
        for sample in samples
        if _role_of(m, sample.user)
        for _, member, _ in datasets.members(m, sample.user.attributes.get("dataset", MISSING))
    }
    has_pipelines = bool(m.world.memo.get(PIPELINES))
    for dataset in list(m.world.memo.get(DATASETS, ())):
        is_free = dataset not in loaded and SUBSETS not in dataset.memo and dataset.owner is None
        if (
            is_free
            and has_pipelines
            and (_role_of(m, dataset) or is_class_root or _is_among(m, dataset, m.returned))
        ):
            _try_out(m, dataset)
    used = {pipeline for sample in samples if _role_of(m, sample.user) for pipeline in sample.run.pipelines}
    for pipeline in list(m.world.memo.get(PIPELINES, ())):
        if pipeline not in used and not pipeline.memo.get(IS_INNER) and pipeline.process is None:
            _try_out(m, pipeline)
    settled = [side for sample in samples for side in _by_role(m, sample)]
    fed = _models_fed(m)
    for sample in settled:
        _note_preparations(m, sample, fed.get(sample.user, ()))
        if sample.role == "evaluation" and sample.is_single:
            _note_augmentations(m, sample, [other for other in settled if other.role == "train"])
    _note_direct_inputs(m)


def _is_among(m: Machine, target: Object, value: Value) -> bool:
    return target in calls.reachable_nearby(m, [value])


def _by_role(m: Machine, sample: _Sample) -> list[_Sample]:
    guards = [guard for guard, _ in sample.images] + [use.guard for use in sample.run.augmentations]
    if any(map(hints.NOT_FOR_INPUTS.search, sample.user.names)) and LOADER not in sample.user.state:
        return []
    sample.role = _role_of(m, sample.user)
    branches = roles.split_by_branch(m, guards)
    if sample.role is not None or branches is None:
        return [sample] if sample.role else []
    training, evaluating, flags = branches
    sides: list[tuple[Role, Guard]] = [("train", training), ("evaluation", evaluating)]
    return [
        _Sample(sample.run, sample.user, sample.images, sample.is_single, role, when, flags)
        for role, when in sides
    ]


def _role_is_named(sample: _Sample) -> bool:
    loader = sample.user.state.get(LOADER)
    return not (loader and (loader.hook_role or loader.used_role or loader.trains.possible))


def _source_of(m: Machine, user: Object) -> str:
    held = user.attributes.get("dataset", user) if LOADER in user.state else user
    with m.under(ALWAYS):
        names = {
            member.type_name
            for _, member, _ in datasets.members(m, held)
            if member.type_name.startswith("torchvision")
        }
    return names.pop().rpartition(".")[2] if len(names) == 1 else ""


def _note_preparations(m: Machine, sample: _Sample, fed: tuple[str, ...]) -> None:
    loader = sample.user.state.get(LOADER)
    for guard, traits in sample.images:
        picture = traits.picture
        assert picture is not None and sample.role is not None
        when = (guard & sample.condition).forgetting(lambda atom: atom.subject in sample.flags)
        # A dataset with no transform is read only for its labels, and LDR203 covers a loader of one.
        is_refused = traits.kind == "pil" and (loader is not None or not picture.steps)
        # One that stops short of an array is finished by the code that calls it.
        is_refused |= traits.kind in ("pil", None) and IS_CALLED in sample.user.memo
        node = picture.setter("pipeline") or (picture.steps[-1][1] if picture.steps else sample.user.origin)
        # Under a condition that was dropped, it may seem to lack a step that goes with another.
        is_refused |= not guard.given(sample.run.guard).is_exact
        if when.possible and not is_refused and node is not None:
            is_adjusted = loader is not None and (
                loader.batches_are_adjusted or "collate_fn" in loader.arguments
            )
            name = next((name for name in sample.user.names if role_of_names([name])), "")
            source = _source_of(m, sample.user)
            m.facts.append(
                Preparation(
                    sample.role,
                    when,
                    picture,
                    traits.kind,
                    traits.dtype,
                    node,
                    source,
                    name,
                    is_adjusted,
                    fed,
                    _role_is_named(sample),
                )
            )


def _note_augmentations(m: Machine, sample: _Sample, training: list[_Sample]) -> None:
    loader = sample.user.state.get(LOADER)
    for use in sample.run.augmentations:
        names = [*sample.user.names, *use.target.names, os.path.basename(use.node.piece.document.path)]
        is_own_branch = not sample.flags or use.guard.implies(sample.condition)
        if (
            not is_own_branch
            or not _is_unconditional(sample, use.target, use.guard)
            or any(map(hints.DELIBERATE_AUGMENTATION.search, names))
        ):
            continue
        is_shared = any(
            other.node is use.node and other.guard.meets(trained.condition)
            for trained in training
            for other in trained.run.augmentations
        )
        if sample.user.origin is not None:
            m.facts.append(
                AugmentedEvaluation(
                    use, use.target.origin, sample.user.origin, loader, is_shared, _role_is_named(sample)
                )
            )
            return


def _is_unconditional(sample: _Sample, pipeline: Object, guard: Guard) -> bool:
    """It happens with the options at their defaults, and no unknown flag stands in its way."""
    free = guard.forgetting(
        lambda atom: atom.default is not None or atom.subject in sample.flags or _is_draw(atom.subject)
    )
    # A pipeline that is made for evaluation is at fault on whichever branch makes it.
    is_own = role_of_names(next(([n] for n in pipeline.names if not n.endswith("()")), [])) == "evaluation"
    return guard.by_default and (sample.run.guard & (pipeline.born if is_own else ALWAYS)).implies(free)


def _is_draw(subject: object) -> bool:
    return isinstance(subject, Symbol) and subject.varies


def model_key(m: Machine, model: Object) -> str | None:
    """What identifies a model across scripts."""
    if model.cls is not None:
        return f"{model.cls.scope.module.path}:{model.cls.name}"
    return model.type_name or None


def _models_fed(m: Machine) -> dict[Object, tuple[str, ...]]:
    fed: dict[Object, tuple[str, ...]] = {}
    for call in model_calls.calls_made(m):
        source, key = call.input.traits.batch_of, model_key(m, call.model)
        if source is not None and key is not None and key not in fed.get(source, ()):
            fed[source] = (*fed.get(source, ()), key)
    return fed


def _note_direct_inputs(m: Machine) -> None:
    """An inference script gives a model in evaluation mode one transformed image."""
    for call in model_calls.calls_made(m):
        traits, key = call.input.traits, model_key(m, call.model)
        is_evaluated = constant(call.mode) is False or modes.is_inference(m, call)
        if traits.picture is not None and traits.batch_of is None and key and is_evaluated:
            node: Node | None = traits.picture.setter("pipeline") or call.input.origin
            if node is not None and traits.picture.steps:
                m.facts.append(
                    Preparation(
                        "evaluation",
                        call.guard,
                        traits.picture,
                        traits.kind,
                        traits.dtype,
                        node,
                        "",
                        "",
                        False,
                        (key,),
                    )
                )
