"""Whole pipelines in one object, such as the `transforms()` of torchvision's weights."""

from __future__ import annotations

from dataclasses import replace

from dllint.domains.arrays import Normalization, Traits
from dllint.domains.images import formats
from dllint.domains.images.effects import Application
from dllint.domains.images.pipelines import PIPELINES, Step
from dllint.flow import construction
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Arguments, Object, Value
from dllint.index.vocabulary import Topic

_CLASSIFIERS = tuple(
    each(
        "",
        """AlexNet ConvNeXt DenseNet EfficientNet GoogLeNet Inception MaxVit MNASNet MobileNet RegNet ResNet
        ResNeXt ShuffleNet SqueezeNet Swin_ VGG ViT Wide_ResNet""",
    )
)
# The side of the crop, where it is not 224.
_SIDES = {
    **dict(zip(each("EfficientNet_B", "1 2 3 4 5 6 7"), (240, 288, 300, 380, 456, 528, 600), strict=True)),
    "EfficientNet_V2_S": 384,
    "EfficientNet_V2_M": 480,
    "EfficientNet_V2_L": 480,
    "Inception_V3": 299,
    "Swin_V2_T": 256,
    "Swin_V2_S": 256,
    "Swin_V2_B": 256,
}
# Models whose default weights were tuned at a larger size.
_LARGER_BY_DEFAULT = ("ViT_H_14", "RegNet_Y_128GF")


class Preset(Step):
    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        super().construct(m, target, arguments)
        m.world.memo.setdefault(PIPELINES, []).append(target)


def standardized(step: Application, size: tuple[int, ...] | None, used: Normalization, label: str) -> Traits:
    """The image after it is resized, scaled to floats from 0 to 1, and normalized."""
    image_format, dtype = formats.stepped(step.image_format, "", step.node, size=size), step.traits.dtype
    if step.traits.kind in ("pil", None):
        image_format = formats.rescaled(
            replace(image_format, is_bytes=True), (1 / 255,), (0.0,), "", step.node
        )
    elif dtype == "uint8":
        image_format = formats.rescaled(image_format, (1 / 255,), (0.0,), "", step.node)
    elif dtype != "float32":
        image_format = replace(image_format, levels=None)
    image_format = formats.normalized(image_format, used.mean, used.std, label, step.node)
    return step.after(image_format, kind="tensor", dtype=None if dtype == "float64" else "float32")


def _of_weights(step: Application) -> Traits:
    *_, weights, version, _ = step.step.type_name.split(".")
    model = weights.rpartition("_")[0]
    is_larger = "E2E" in version or (version == "DEFAULT" and model in _LARGER_BY_DEFAULT)
    size = None if is_larger or step.literal("crop_size") is not None else (_SIDES.get(model, 224),) * 2
    own = Normalization((0.5,), (0.5,)) if model == "EfficientNet_V2_L" else formats.IMAGENET
    if version.endswith("FEATURES"):
        own = Normalization(None, None)
    used = Normalization(step.numbers("mean", own.mean), step.numbers("std", own.std))
    label = f"{weights}.transforms(mean={formats.shown(used.mean)}, std={formats.shown(used.std)})"
    return standardized(step, size, used, label)


_OF_WEIGHTS = Preset(_of_weights, rejects=("numpy",))


def _transforms(m: Machine, name: str, arguments: Arguments) -> Value | None:
    weights = name.split(".")[-3]
    if not weights.startswith(_CLASSIFIERS) or not weights.endswith("_Weights"):
        return None
    return construction.construct_library_object(m, name, _OF_WEIGHTS, arguments)


def register(knowledge: Knowledge) -> None:
    knowledge.function(_transforms, "torchvision.models.*.transforms", topic=Topic.PIPELINE)
