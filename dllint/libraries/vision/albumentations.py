"""Albumentations."""

from __future__ import annotations

from dllint.domains.arrays import Traits
from dllint.domains.images import chance, formats
from dllint.domains.images.chance import NO_LITERAL, always, limits, ranges
from dllint.domains.images.effects import (
    Application,
    Effect,
    any_size,
    mixing_channels,
    not_understood,
    recolouring,
    resizing,
    unchanged,
)
from dllint.domains.images.pipelines import Calling, Compose, Picking, Sometimes, Step, each_step
from dllint.flow.core.copying import replace
from dllint.flow.core.knowledge import Knowledge, each

_NO_ARRAYS = ("pil", "tensor")


class _Transform(Step):
    def share(self, given: chance.StepArguments) -> float | None:
        # Before version 2, `always_apply` overrode `p`.
        if given.literal("always_apply") is True:
            return 1
        may_be_given = "p" not in given.values and "argument_1" in given.values and self.happens != 1
        return None if may_be_given else super().share(given)


def _normalize(step: Application) -> Traits:
    mean, std = step.numbers("mean", formats.IMAGENET.mean), step.numbers("std", formats.IMAGENET.std)
    peak = step.numbers("max_pixel_value", (255.0,))
    is_standard = step.literal("normalization", "standard") == "standard"
    if peak is None or not peak[0] or not is_standard:
        mean, peak = None, (1.0,)
    label = f"Normalize({formats.shown(mean)}, {formats.shown(std)})"
    scaled = formats.rescaled(step.image_format, (1 / peak[0],), (0.0,), "", step.node)
    image_format = formats.normalized(scaled, mean, std, label, step.node)
    return step.after(image_format, dtype="float32" if is_standard else None)


def _to_float(step: Application) -> Traits:
    peak = step.numbers("max_value", (255.0,))
    if step.traits.dtype != "uint8" or peak is None or not peak[0]:
        return step.after(replace(step.image_format, levels=None), dtype=None)
    return step.after(
        formats.rescaled(step.image_format, (1 / peak[0],), (0.0,), step.name, step.node), dtype="float32"
    )


def _to_tensor(step: Application) -> Traits:
    """`ToTensorV2` does not scale, unlike torchvision's `ToTensor`."""
    is_source = step.image_format.levels == formats.UNKNOWN_SOURCE.levels
    assumed = ["assumed"] if is_source and not step.image_format.is_bytes else []
    image_format = formats.stepped(step.image_format, "", step.node, *assumed)
    return step.after(replace(image_format, is_bytes=image_format.is_bytes or is_source), kind="tensor")


def _to_grey(step: Application) -> Traits:
    channels = step.literal("num_output_channels", 3)
    known = channels if isinstance(channels, int) and step.image_format.channels == 3 else None
    return step.after(formats.with_channels_mixed(step.image_format, known, step.name, step.node))


def _turning(step: Application) -> Traits:
    """The effect of a step that may swap height and width."""
    return step.after() if len(set(step.image_format.size or ())) == 1 else any_size(step)


def _warping(step: Application) -> Traits:
    may_resize = (
        step.literal("fit_output")
        or step.literal("crop_border")
        or step.literal("keep_size", True) is not True
    )
    return any_size(step) if may_resize else step.after()


def _to_size(step: Application) -> Traits:
    """The effect of a crop to `size`. Before version 2, the first arguments were a height and a width."""
    is_pair = isinstance(step.literal("size"), tuple)
    return resizing("size")(step) if is_pair else any_size(step)


def _unless_fixed(given: chance.StepArguments) -> bool:
    """Whether a step that is random by default still is, whatever its arguments are called."""
    others = [given.literal(name) for name in given.values if name not in ("p", "always_apply")]
    if not others or any(map(chance.is_range, others)):
        return True
    is_occasional = given.literal("p", 0.5) != 1 and given.literal("always_apply") is None
    return is_occasional and not any(value in (0, 1, (0, 0), (1, 1), NO_LITERAL) for value in others)


def _step(
    effect: Effect, positional: str = "", draws: chance.Test | None = None, happens: float = 0.5
) -> Step:
    return _Transform(effect, tuple(positional.split()), draws, happens, rejects=_NO_ARRAYS)


_SIZED = resizing("height", "width")
_STEPS: dict[str, Step] = {
    "Compose ReplayCompose": Compose(happens=1, rejects=("pil",)),
    "Sequential": Sometimes(positional=("transforms", "p"), happens=0.5),
    "OneOf": Picking(positional=("transforms", "p"), happens=0.5, takes_only_one=True),
    "SomeOf": Picking(positional=("transforms", "n", "replace", "p"), happens=1),
    "Lambda": Calling(positional=("image",), happens=1),
    "NoOp": Step(),
    "Normalize": _step(_normalize, "mean std max_pixel_value normalization p", happens=1),
    "ToFloat": _step(_to_float, "max_value p", happens=1),
    "ToTensorV2": _step(_to_tensor, happens=1),
    "ToGray": _step(_to_grey, "num_output_channels method p"),
    "Resize": _step(_SIZED, "height width", happens=1),
    "CenterCrop": _step(_SIZED, "height width", happens=1),
    "RandomCrop": _step(_SIZED, "height width", always, 1),
    "SmallestMaxSize LongestMaxSize PadIfNeeded": _step(any_size, happens=1),
    "RandomResizedCrop": _step(_to_size, "size", ranges(scale=(0.08, 1)), 1),
    "RandomSizedCrop": _step(_to_size, "min_max_height size", always, 1),
    "RandomScale": _step(any_size, "scale_limit", limits(scale_limit=0.1)),
    "HorizontalFlip VerticalFlip": _step(unchanged, "p"),
    "Transpose": _step(_turning, "p"),
    "RandomRotate90 D4": _step(_turning, "p", always, 1),
    "Rotate": _step(_warping, "limit", limits(limit=90)),
    "ShiftScaleRotate": _step(
        unchanged,
        "shift_limit scale_limit rotate_limit",
        limits(shift_limit=0.0625, scale_limit=0.1, rotate_limit=45),
    ),
    "Affine": _step(
        _warping,
        "scale translate_percent translate_px rotate shear",
        ranges(scale=1, translate_percent=0, translate_px=0, rotate=0, shear=0),
    ),
    "Perspective": _step(_warping, "scale keep_size", limits(scale=0.1)),
    "RandomBrightnessContrast": _step(
        recolouring, "brightness_limit contrast_limit", limits(brightness_limit=0.2, contrast_limit=0.2)
    ),
    "ColorJitter": _step(
        recolouring,
        "brightness contrast saturation hue p",
        limits(brightness=0.2, contrast=0.2, saturation=0.2, hue=0.5),
    ),
    "CLAHE": _step(recolouring, "clip_limit tile_grid_size p", _unless_fixed),
    "ChannelShuffle": _step(mixing_channels, "p", always),
    """Flip ElasticTransform GridDistortion OpticalDistortion Blur GaussianBlur MotionBlur MedianBlur
    CoarseDropout Cutout GridDropout""": _step(unchanged, "", _unless_fixed),
    """RandomBrightness RandomContrast RandomGamma HueSaturationValue RGBShift GaussNoise ISONoise
    MultiplicativeNoise ImageCompression Sharpen RandomToneCurve""": _step(recolouring, "", _unless_fixed),
}
GEOMETRIC = {
    *each("Random", "Crop ResizedCrop SizedCrop Scale Rotate90"),
    *each("", "HorizontalFlip VerticalFlip Flip Transpose D4 Rotate ShiftScaleRotate Affine Perspective"),
    *each("", "ElasticTransform GridDistortion OpticalDistortion"),
}


def register(knowledge: Knowledge) -> None:
    knowledge.kind(Step(not_understood, takes_keywords=True), "albumentations.*")
    for name, step in each_step(_STEPS, GEOMETRIC):
        knowledge.kind(replace(step, takes_keywords=True), f"albumentations.*.{name}")
