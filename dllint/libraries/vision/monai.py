"""MONAI. A sample's dict is treated as its image: steps whose keys name only labels are passed over."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from dllint.domains.arrays import Normalization, Traits, new_array
from dllint.domains.data.datasets import Transforming
from dllint.domains.images import chance, formats
from dllint.domains.images.chance import always, limits, strengths
from dllint.domains.images.effects import Application, Effect, not_understood
from dllint.domains.images.pipelines import Calling, Compose, Picking, Step
from dllint.flow import attributes, callables, calls, containers
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Const, External, Object, Value, constant
from dllint.libraries.stdlib.randomness import GENERATOR
from dllint.libraries.torch import nn
from dllint.libraries.torch.loaders import LoaderKind
from dllint.syntax.tree import Node

_IMAGE_KEY = re.compile(r"images?|img|vol(?:ume)?|ct|mri?|input|data", re.IGNORECASE)
_LABEL_KEY = re.compile(r"label|seg|mask|pred|target|box|point", re.IGNORECASE)
_DATASET = Slot[Value]()
_MAX_OBJECTS = 200


def _on_images(effect: Effect) -> Effect:
    def filtered(step: Application) -> Traits:
        keys = step.argument("keys")
        names = [constant(key) for key in containers.exact_items(step.m, keys) or [keys or NONE]]
        if all(isinstance(name, str) and _LABEL_KEY.search(name) for name in names):
            return replace(step.traits, is_plain=False)
        # The step gives a dict, whatever is known of the image in it.
        return replace(effect(step), is_plain=False)

    return filtered


def _reshaping(step: Application, *, is_named: bool = False) -> Traits:
    """Any step may turn an array into a tensor of floats, and takes the first axis for the channels."""
    image_format = formats.stepped(
        replace(step.image_format, channels=None, order=None, size=None),
        "" if is_named else step.name,
        step.node,
    )
    return replace(step.after(image_format), kind=None, dtype=None)


def _load(step: Application) -> Traits:
    return step.after(
        formats.stepped(formats.UNKNOWN_SOURCE, step.name, step.node), kind=None, dtype=None, is_plain=False
    )


def _scale_range(step: Application) -> Traits:
    low, high, new_low, new_high = (
        formats.number(step.argument(n)) for n in ("a_min", "a_max", "b_min", "b_max")
    )
    if (
        low is None
        or high is None
        or new_low is None
        or new_high is None
        or low == high
        or new_low == new_high
    ):
        return _adaptive(step)
    label = f"{step.name}({low:g}..{high:g} to {new_low:g}..{new_high:g})"
    gain = (new_high - new_low) / (high - low)
    image_format = formats.normalized(
        step.image_format, (low - new_low / gain,), (1 / gain,), label, step.node
    )
    return _reshaping(replace(step, image_format=image_format), is_named=True)


def _adaptive(step: Application) -> Traits:
    """Scales by the image's own statistics."""
    unknown = Normalization(None, None)
    image_format = formats.stepped(
        step.image_format, step.name, step.node, levels=None, normalization=unknown
    )
    return _reshaping(replace(step, image_format=image_format))


@dataclass(eq=False)
class _Dataset(Transforming):
    positional: tuple[str, ...] = ("data", "transform")

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        image = new_array(m, node, Traits(None, image_format=formats.UNKNOWN_SOURCE, is_plain=False))
        return self.transformed(m, target, image, node)


class _Keyed(Step):
    def is_random(self, given: chance.StepArguments) -> bool:
        """Warping only some other key, such as a moving image to register, is the task itself."""
        keys = given.values.get("keys", NONE)
        names = [constant(key) for key in containers.exact_items(given.m, keys) or [keys]]
        return super().is_random(given) and any(
            name is None or _IMAGE_KEY.fullmatch(str(name)) for name in names
        )


def _reseed_inherited_generator(m: Machine, holder: Object) -> None:
    """A subclass of MONAI's random transforms inherits a `set_random_state` that reseeds its `R`."""
    is_randomizable = holder.cls is not None and any(
        isinstance(base, External) and base.name.startswith("monai.") and ".Rand" in base.name
        for base in callables.lineage(m, holder.cls)
    )
    if is_randomizable:
        for generator in calls.reachable_nearby(m, [holder.attributes.get("R", NONE)], 0):
            GENERATOR.havoc(m, generator)


class _Reseeding(Behaviour):
    """The default `worker_init_fn`, which calls `set_random_state` on whatever in the dataset has one."""

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        found = list(calls.reachable_nearby(m, [target.memo[_DATASET]]))
        for holder in found:
            attributes.initialise(holder)
            if calls.call_special(m, holder, "set_random_state", [m.unknown(None)], arguments.node) is None:
                _reseed_inherited_generator(m, holder)
            held = calls.reachable_nearby(m, list(holder.attributes.values()))
            found += [other for other in held if other not in found][: max(0, _MAX_OBJECTS - len(found))]
        return NONE


class _Loader(LoaderKind):
    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        super().construct(m, target, arguments)
        if "worker_init_fn" not in arguments.keywords:
            reseeding = m.new(Object(), _Reseeding(), arguments.node)
            reseeding.memo[_DATASET] = arguments.get(0, "dataset") or NONE
            m.write(target.attributes, "worker_init_fn", reseeding, target.born)


class _ThreadLoader(_Loader):
    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        # Workers that are threads are sent nothing.
        if constant(arguments.get(4, "use_thread_workers") or NONE, True):
            arguments = replace(arguments, keywords={**arguments.keywords, "num_workers": Const(0)})
        super().construct(m, target, arguments)


def _random(positional: str, draws: chance.Test | None) -> Step:
    return Step(_reshaping, tuple(positional.split()), draws, 0.1, "prob")


_WARPS = strengths(rotate_range=0, shear_range=0, translate_range=0, scale_range=0)
_STEPS: dict[str, Step] = {
    "LoadImage": Step(_load),
    "ScaleIntensityRange": Step(_scale_range, ("a_min", "a_max", "b_min", "b_max")),
    "ScaleIntensity NormalizeIntensity ScaleIntensityRangePercentiles": Step(_adaptive),
    # Patch sampling is how volumes are evaluated too, so it is no augmentation.
    """EnsureChannelFirst AddChannel AsChannelFirst EnsureType ToTensor Orientation Spacing CropForeground
    SpatialPad DivisiblePad BorderPad Resize ResizeWithPadOrCrop CenterSpatialCrop SpatialCrop CastToType
    Identity RandSpatialCrop RandSpatialCropSamples RandCropByPosNegLabel RandCropByLabelClasses
    RandWeightedCrop""": Step(_reshaping),
    "RandFlip": _random("prob", None),
    "RandAxisFlip RandRotate90 RandZoom RandGaussianNoise": _random("prob", always),
    "RandRotate": _random("range_x range_y range_z prob", limits(range_x=0, range_y=0, range_z=0)),
    "RandAffine": _random("prob rotate_range shear_range translate_range scale_range", _WARPS),
    "Rand2DElastic": _random("spacing magnitude_range prob", strengths(magnitude_range=0)),
    "Rand3DElastic": _random("sigma_range magnitude_range prob", strengths(magnitude_range=0)),
    "RandGaussianSmooth": _random("sigma_x sigma_y sigma_z prob", chance.ranges(sigma_x=(0.25, 1.5))),
    "RandScaleIntensity": _random("factors prob", limits(factors=0)),
    "RandShiftIntensity": _random("offsets safe", limits(offsets=0)),
    "RandAdjustContrast": _random("prob gamma", limits(gamma=(0.5, 4.5))),
}
# Where the version for dicts has other arguments after its keys.
_KEYED_ARGUMENTS = {
    "RandAffine": ("spatial_size", "prob", "rotate_range"),
    "Rand2DElastic": ("spacing", "magnitude_range"),
    "Rand3DElastic": ("sigma_range", "magnitude_range"),
    "RandGaussianSmooth": ("sigma_x",),
}
_SUFFIXES = ("d", "D", "Dict")


def register(knowledge: Knowledge) -> None:
    knowledge.kind(Step(_on_images(not_understood), ("keys",)), "monai.transforms.*")
    knowledge.kind(Compose(), "monai.transforms.*.Compose")
    knowledge.kind(
        Picking(positional=("transforms", "weights"), takes_only_one=True), "monai.transforms.*.OneOf"
    )
    knowledge.kind(Calling(positional=("func",)), "monai.transforms.*.Lambda")
    knowledge.kind(
        Step(_on_images(not_understood), ("keys", "func")), *each("monai.transforms.*.", "Lambdad LambdaD")
    )
    for names, step in _STEPS.items():
        knowledge.kind(step, *each("monai.transforms.*.", names))
        for name in names.split():
            positional = ("keys", *_KEYED_ARGUMENTS.get(name, step.positional))
            keyed = _Keyed(_on_images(step.effect), positional, step.draws, step.happens, step.probability)
            knowledge.kind(keyed, *(f"monai.transforms.*.{name}{suffix}" for suffix in _SUFFIXES))
    for name in each("monai.transforms.*.", "SelectItems DeleteItems CopyItems"):
        knowledge.kind(Step(), *(name + suffix for suffix in _SUFFIXES))
    knowledge.kind(
        _Dataset(), *each("monai.*.", "Dataset CacheDataset PersistentDataset SmartCacheDataset LMDBDataset")
    )
    knowledge.kind(_Dataset(("root_dir", "task", "section", "transform")), "monai.*.DecathlonDataset")
    knowledge.kind(_Loader(("dataset", "num_workers"), wraps_torch=True), "monai.*.DataLoader")
    knowledge.kind(
        _ThreadLoader(("dataset", "buffer_size", "buffer_timeout", "repeats")), "monai.*.ThreadDataLoader"
    )
    knowledge.kind(nn.Network(), "monai.networks.nets.*")
