"""What the images of training and of evaluation are like when they reach a model, once a root has run."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal

from dllint.analysis import roles, samples
from dllint.analysis.samples import Sample
from dllint.domains import hints, models
from dllint.domains.arrays import ImageFormat, Traits
from dllint.domains.data import datasets
from dllint.domains.data.batches import AS_LOADED
from dllint.domains.facts import Role
from dllint.domains.images import formats
from dllint.domains.loaders import LOADER
from dllint.domains.models import model_uses
from dllint.domains.models.model_uses import ModelUse
from dllint.flow.core import aliases
from dllint.flow.core.evidence import SEEN, Evidence, of_conditions
from dllint.flow.core.guards import ALWAYS, Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import External, Object, Symbol, Value, constant
from dllint.syntax.tree import Call, Node


class Stage(IntEnum):
    """The places where an image can be changed on its way to a model, from the innermost."""

    PIPELINE = 0
    DATASET = 1
    LOOP = 2


@dataclass(frozen=True)
class Preparation:
    """What one pipeline or dataset makes of an image, under one guard."""

    role: Role
    guard: Guard
    evidence: Evidence
    image_format: ImageFormat
    # "pil", "numpy" or "tensor".
    kind: str | None
    dtype: str | None
    node: Node
    # The loader, dataset or pipeline; or the call of a model that gets one image.
    user: object
    # When the pipeline is this one and no other that its loader may have.
    variant: Guard = ALWAYS
    # What identifies the data, where that is known: only like is compared with like.
    source: str = ""
    # Later code may rescale its batches.
    is_adjusted: bool = False
    # The loader's own collate function, which may rescale them too.
    collate: Value | None = None
    # What the images feed, by keys that hold across programs; and the whole models of those, if all are in
    # sight.
    models: tuple[str, ...] = ()
    wholes: tuple[str, ...] = ()
    is_restored: bool = False
    # The models are seen to be other models than the one that is trained, such as a pretrained judge.
    is_untrained: bool = False
    # What its pipelines are called, less the role. None if it has no siblings, as one image has none.
    stems: frozenset[str] | None = None
    # No model gets the images. They can still show that an evaluation pipeline has its like in training.
    is_idle: bool = False
    # The outermost thing that the pipeline is seen in.
    holder: Literal["loader", "dataset", "pipeline"] = "loader"
    # How far the image was followed, and the outermost stage that changes its values or their type.
    followed_to: Stage = Stage.LOOP
    changed_in: Stage = Stage.PIPELINE


def gather(m: Machine) -> None:
    for sample in samples.with_roles(m):
        is_idle = _is_idle(m, sample)
        if not is_idle or sample.role == "train":
            m.facts += (replace(found, is_idle=is_idle) for found in _of_a_sample(m, sample))
    for use in model_uses.uses(m):
        if use.source is None and model_uses.is_of_a_model(use):
            m.facts += _of_one_image(m, use)


def _is_idle(m: Machine, sample: Sample) -> bool:
    """Whether no model is seen to get a sample, and the program has something else for its role."""
    others = [other for other in samples.with_roles(m) if other.role == sample.role]
    if LOADER not in sample.user.state:
        return any(LOADER in other.user.state for other in others)
    is_evaluation = sample.role == "evaluation" and bool(model_uses.outermost_uses(m))
    has_a_rival = is_evaluation or any(not samples.is_only_shown(m, other) for other in others)
    return has_a_rival and samples.is_only_shown(m, sample)


def _of_a_sample(m: Machine, sample: Sample) -> Iterator[Preparation]:
    """A sample's images as the models get them, if they were followed that far, or else as loaded."""
    uses, loader = samples.uses_of(m, sample), sample.user.state.get(LOADER)
    lost, done = [], set()
    for use in uses:
        images = list(_images_given(m, use, sample.user))
        if not images:
            lost.append(use)
        for guard, traits in images:
            key = (guard, traits, use.model)
            if key not in done and (
                found := _preparation(m, sample, guard, guard.given(use.guard & sample.user.born), traits)
            ):
                done.add(key)
                stage = Stage.LOOP if _is_cast_in_the_loop(sample, traits) else found.changed_in
                yield _feeding(m, replace(found, followed_to=Stage.LOOP, changed_in=stage), [use])
    if done:
        return
    is_adjusted = loader is not None and loader.batches_are_adjusted
    collate = loader.arguments.get("collate_fn") if loader else None
    for guard, traits in sample.images:
        if lost and traits.image_format is not None:
            traits = replace(
                traits, image_format=replace(traits.image_format, size=None, channels=None, order=None)
            )
        if found := _preparation(m, sample, guard, guard.given(sample.run.guard), traits):
            yield _feeding(m, replace(found, is_adjusted=is_adjusted, collate=collate), lost)


def _is_cast_in_the_loop(sample: Sample, given: Traits) -> bool:
    loaded = {traits.dtype for _, traits in sample.images}
    return None not in loaded and given.dtype not in loaded


def _images_given(m: Machine, use: ModelUse, source: Object | None = None) -> Iterator[tuple[Guard, Traits]]:
    for guard, alternative in m.alternatives(use.input, use.guard):
        traits = use.traits.get(alternative)
        if traits is None or traits.batch_of is not source:
            continue
        image_format = traits.image_format
        if image_format is None or _was_lost_on_the_way(image_format, use):
            continue
        if image_format.loaded_as is None:
            yield guard, traits
            continue
        for when, loaded in image_format.loaded_as.alternatives:
            if guard.meets(when) and loaded.image_format is not None:
                yield (
                    guard & when,
                    replace(loaded, image_format=_continued(loaded.image_format, image_format)),
                )


def _was_lost_on_the_way(image_format: ImageFormat, use: ModelUse) -> bool:
    """Whether the loop has mixed or masked its batch, which says less than the loader's own pipeline."""
    loader = use.source.state.get(LOADER) if use.source else None
    return image_format.levels is None and loader is not None and loader.batches_are_adjusted


def _continued(loaded: ImageFormat, since: ImageFormat) -> ImageFormat:
    """An image after what a loop has done to the batch that it is in."""
    if since.order != AS_LOADED or since.setter("size"):
        loaded = replace(loaded, size=since.size, channels=since.channels, order=None)
    if since.levels is None:
        return replace(loaded, levels=None)
    if since.levels != ImageFormat().levels and since.steps:
        return formats.rescaled(loaded, *since.levels, *since.steps[-1])
    return loaded


def _preparation(
    m: Machine, sample: Sample, guard: Guard, variant: Guard, traits: Traits
) -> Preparation | None:
    image_format, loader = traits.image_format, sample.user.state.get(LOADER)
    assert image_format is not None and sample.role is not None
    when = (guard & sample.condition).forgetting(lambda atom: atom.subject in sample.flags)
    # A dataset with no transform is read only for its labels, and LDR203 covers a loader of one.
    if traits.kind == "pil" and (loader is not None or not image_format.steps):
        return None
    # A pipeline that stops short of an array is finished by the code that calls it.
    if traits.kind in ("pil", None) and samples.is_called_by_hand(sample):
        return None
    node = image_format.setter("pipeline") or (
        image_format.steps[-1][1] if image_format.steps else sample.user.origin
    )
    if not when.possible or node is None:
        return None
    # Under a condition that was dropped, a pipeline may seem to lack a step that goes with another.
    evidence = sample.evidence & of_conditions(variant)
    holder = _holder_of(sample.user)
    is_bare = holder == "pipeline"
    return Preparation(
        sample.role,
        when,
        evidence,
        image_format,
        traits.kind,
        traits.dtype,
        node,
        sample.user,
        variant,
        _source_of(m, sample.user),
        stems=_stems_of(sample, image_format),
        holder=holder,
        followed_to=Stage.PIPELINE if is_bare else Stage.DATASET,
        changed_in=Stage.DATASET if sample.run.rescales_by_hand and not is_bare else Stage.PIPELINE,
    )


def _holder_of(user: Object) -> Literal["loader", "dataset", "pipeline"]:
    if user.state.get(LOADER):
        return "loader"
    return "dataset" if datasets.is_dataset(user) else "pipeline"


def _stems_of(sample: Sample, image_format: ImageFormat) -> frozenset[str]:
    own = [found for found in sample.run.pipelines if found.origin is image_format.setter("pipeline")]
    names = [name for pipeline in own or [sample.user] for name in pipeline.names]
    with_a_role = [name for name in names if hints.role_of_names([name])]
    variables = [name for name in with_a_role if not name.endswith("()")]
    return frozenset(map(hints.stem_of, variables or with_a_role or [""]))


def _source_of(m: Machine, user: Object) -> str:
    held = user.attributes.get("dataset", user) if LOADER in user.state else user
    with m.under(ALWAYS):
        kinds = {member.type_name for _, member, _ in datasets.members(m, held)}
    names = {name for name in kinds if name.startswith("torchvision")}
    return names.pop().rpartition(".")[2] if len(names) == 1 else ""


def _of_one_image(m: Machine, use: ModelUse) -> Iterator[Preparation]:
    if use.trains.possible and constant(use.mode) is False and not m.world.memo.get(models.HAS_OPTIMIZER):
        # No weight is changed: the gradient is for a saliency map, or for an attack.
        return
    with m.under(use.guard):
        evidence = SEEN if use.trains.possible else roles.evaluates(m, use)
    if evidence is None:
        return
    role: Role = "train" if use.trains.possible else "evaluation"
    for guard, traits in _images_given(m, use):
        image_format = traits.image_format
        if image_format is not None and image_format.steps:
            node = image_format.setter("pipeline") or image_format.steps[-1][1]
            known = evidence & of_conditions(guard.given(use.guard))
            found = Preparation(role, guard, known, image_format, traits.kind, traits.dtype, node, use)
            yield _feeding(m, found, [use])


def _feeding(m: Machine, preparation: Preparation, uses: list[ModelUse]) -> Preparation:
    fed = [member for use in uses for member in use.model.memo.get(models.MEMBERS, [use.model])]
    holders = [holder for model in fed for holder in models.ancestors(model)]
    are_in_sight = not any(map(_may_be_another, holders))
    every = [*holders, *(use.model for use in uses)]
    is_restored = any(holder.memo.get(models.IS_RESTORED) for holder in every)
    may_be_trained = _may_be_trained(m, every, is_restored)
    return replace(
        preparation,
        models=tuple(dict.fromkeys(key for model in fed if (key := _key_of(m, model)))),
        wholes=tuple(key for holder in holders if are_in_sight and (key := _key_of(m, holder))),
        is_restored=is_restored,
        is_untrained=bool(holders) and are_in_sight and not may_be_trained,
    )


def _may_be_trained(m: Machine, modules: list[Object], is_restored: bool) -> bool:
    if m.world.memo.get(models.HAS_OPTIMIZER):
        return any(module.memo.get(models.IS_OPTIMIZED) for module in modules)
    return is_restored or not any(module.memo.get(models.IS_LOADED) for module in modules)


def _may_be_another(model: Object) -> bool:
    """What a library builds from no model is a model of its own."""
    if not isinstance(model, Symbol):
        return False
    is_built = isinstance(next(iter(model.taken_from), None), External)
    return not is_built or any(map(models.is_model, aliases.candidates(model)))


def _key_of(m: Machine, model: Object) -> str | None:
    """What identifies a model across programs: a file or a folder, a colon, and a name."""
    if model.cls is not None:
        return f"{model.cls.scope.module.path}:{model.cls.name}"
    folder = os.path.join(os.path.dirname(m.root.module.path), "")
    if model.type_name and not model.type_name.startswith("torch.nn"):
        return f"{folder}:{model.type_name}"
    if isinstance(model, Symbol) and isinstance(model.origin, Call) and models.LOADED_FROM not in model.memo:
        return f"{folder}:{model.label}"
    node = model.origin
    return f"{node.definition.document.path}:{node.definition.address} {node.index}" if node else None
