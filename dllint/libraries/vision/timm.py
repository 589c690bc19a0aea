"""timm: its transform and loader factories."""

from __future__ import annotations

import re
from dataclasses import replace

from dllint.domains.arrays import Normalization, Traits
from dllint.domains.images import chance, formats
from dllint.domains.images.effects import Application, not_understood
from dllint.domains.loaders import MOVES_BATCHES
from dllint.flow import construction
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import TRUE, Arguments, Const, Object, Value, constant
from dllint.index.vocabulary import Topic
from dllint.libraries.torch import nn
from dllint.libraries.torch.loaders import LoaderKind
from dllint.libraries.vision import presets

# With any other values for these, `create_transform` does not give one normalized tensor.
_OTHER_OUTPUTS = {"use_prefetcher": False, "normalize": True, "separate": False, "naflex": False}
_WITH_BATCH_NORM = tuple(
    each(
        "",
        """resnet resnext resnest seresnet seresnext wide_resnet ecaresnet res2net regnet densenet
        efficientnet tf_efficientnet mobilenet tf_mobilenet mnasnet mixnet tf_mixnet ghostnet rexnet
        inception_v inception_resnet xception hrnet dla dpn repvgg""",
    )
)
# Members of those families with group norm, EvoNorm, filter response norm or RMS norm.
_WITH_ANOTHER_NORM = re.compile(r"_(?:s?gn|evos|frn|bit)(?:_|$)|_bitm|^mobilenetv5")


def _whole_pipeline(step: Application) -> Traits:
    """Resizes, converts and normalizes, with ImageNet's statistics unless others are given."""
    stated = {name: step.literal(name) for name in _OTHER_OUTPUTS if step.argument(name) is not None}
    if any(value is not _OTHER_OUTPUTS[name] for name, value in stated.items()):
        return not_understood(step)
    mean, std = step.numbers("mean", formats.IMAGENET.mean), step.numbers("std", formats.IMAGENET.std)
    given = Const(224) if step.literal("input_size") is None else step.argument("input_size")
    size = formats.size_of(step.m, given, is_square=True)
    label = f"create_transform(mean={formats.shown(mean)}, std={formats.shown(std)})"
    return presets.standardized(step, size and size[-2:], Normalization(mean, std), label)


def _is_for_training(given: chance.StepArguments) -> bool:
    # A `**config` holds what a model says of its inputs, and turns nothing off.
    given = replace(given, is_whole=True)
    flips = given.literal("hflip", 0.5)
    varies = (isinstance(flips, float) and 0 < flips < 1) or chance.ranges(scale=(0.08, 1))(given)
    return given.literal("is_training") is True and given.literal("no_aug", False) is False and varies


_FACTORY = presets.Preset(_whole_pipeline, ("input_size", "is_training", "no_aug"), _is_for_training)
_LOADER = LoaderKind(("dataset", "input_size", "batch_size", "is_training"))


def _create_transform(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return construction.construct_library_object(m, name, _FACTORY, arguments)


def _create_loader(m: Machine, name: str, arguments: Arguments) -> Value | None:
    # timm replaces the dataset's transform, starts one worker by default, and may prefetch to the device.
    if isinstance(dataset := arguments.get(0, "dataset"), Object):
        m.write(dataset.attributes, "transform", m.unknown(arguments.node), dataset.born)
    keywords = {"num_workers": Const(1, arguments.node)} if arguments.extra is None else {}
    loader = construction.construct_library_object(
        m, name, _LOADER, replace(arguments, keywords=keywords | arguments.keywords)
    )
    loader.state[MOVES_BATCHES] = TRUE
    return loader


def has_batch_norm(architecture: str) -> bool:
    """Whether an architecture is known to have batch norm. Its name may end in the tag of some weights."""
    name = architecture.partition(".")[0]
    return name.startswith(_WITH_BATCH_NORM) and not _WITH_ANOTHER_NORM.search(name)


def _create_model(m: Machine, name: str, arguments: Arguments) -> Value | None:
    architecture = constant(arguments.get(0, "model_name"))
    has_norm = isinstance(architecture, str) and has_batch_norm(architecture)
    return nn.library_model(m, f"timm.{architecture}", arguments, "batch norm" if has_norm else None)


def register(knowledge: Knowledge) -> None:
    knowledge.function(_create_transform, "timm.*.create_transform", topic=Topic.PIPELINE)
    knowledge.function(_create_loader, "timm.*.create_loader", topic=Topic.LOADER)
    knowledge.function(_create_model, "timm.*.create_model", topic=Topic.MODEL)
