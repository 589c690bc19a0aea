"""torchvision: transforms (v1 and v2), datasets and models."""

from __future__ import annotations

from dllint.domains import access
from dllint.domains.arrays import ImageFormat, Traits, new_array
from dllint.domains.data.datasets import HAS_ALL_ARGUMENTS, Transforming, through
from dllint.domains.images import chance, formats, pipelines
from dllint.domains.images.chance import always, either, limits, ranges, strengths
from dllint.domains.images.effects import (
    Application,
    any_size,
    mixing_channels,
    not_understood,
    recolouring,
    resizing,
    unchanged,
)
from dllint.domains.images.pipelines import Calling, Compose, Picking, Sometimes, Step
from dllint.flow import construction
from dllint.flow.core.copying import replace
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, Const, External, Object, Value, constant
from dllint.index.vocabulary import Topic
from dllint.libraries.stdlib import handles
from dllint.libraries.torch import nn
from dllint.syntax.tree import Node

_V2 = "torchvision.transforms.v2"


def _scaled(step: Application, factor: float) -> ImageFormat:
    return formats.rescaled(step.image_format, (factor,), (0.0,), step.name, step.node)


def _is_source(step: Application) -> bool:
    return step.traits.kind is None and step.image_format.levels == formats.UNKNOWN_SOURCE.levels


def _as_bytes(step: Application) -> ImageFormat:
    """Only PIL images and arrays get here, so a source of unknown kind is an ordinary image."""
    if not _is_source(step):
        return step.image_format
    may_be_floats = not step.image_format.is_bytes and not step.image_format.setter("no array")
    assumed = ["assumed"] if may_be_floats else []
    return formats.stepped(replace(step.image_format, is_bytes=True), "", step.node, *assumed)


def _to_tensor(step: Application) -> Traits:
    """`ToTensor` scales bytes, and nothing else."""
    dtype = "uint8" if _is_source(step) or step.traits.kind == "pil" else None
    dtype = step.traits.dtype or dtype
    step.image_format = _as_bytes(step)
    if dtype == "uint8":
        return step.after(_scaled(step, 1 / 255), kind="tensor", dtype="float32")
    return step.after(step.image_format if dtype else replace(step.image_format, levels=None), kind="tensor")


def _to_image(step: Application) -> Traits:
    dtype = step.traits.dtype or ("uint8" if step.traits.kind == "pil" or _is_source(step) else None)
    # v2 takes floats too, so that an unknown source is bytes is only likely.
    guessed = ["guessed"] if _is_source(step) and _V2 in step.step.type_name else []
    image_format = formats.stepped(_as_bytes(step), step.name, step.node, *guessed)
    return step.after(image_format, kind="tensor", dtype=dtype)


def _to_pil(step: Application) -> Traits:
    """`ToPILImage` takes floats to be from 0 to 1. Other values wrap round."""
    if step.literal("mode") is not None or step.traits.dtype not in ("uint8", "float32", "float64", None):
        return replace(step.obscured(), kind="pil")
    image_format, dtype = step.image_format, step.traits.dtype
    if dtype is None and image_format.is_bytes and image_format.levels != ImageFormat().levels:
        dtype = "float32"
    if dtype != "uint8" and (dtype or step.traits.kind != "numpy"):
        image_format = replace(_scaled(step, 255), is_bytes=step.image_format.is_bytes)
    if step.image_format.normalization or (
        image_format.is_bytes and not formats.is_in_usual_range(image_format)
    ):
        image_format = replace(image_format, levels=None, normalization=None)
    return step.after(image_format, kind="pil", dtype="uint8")


def _wanted_dtype(step: Application) -> str | None:
    wanted = step.argument("dtype")
    if isinstance(wanted, External):
        return wanted.name.rpartition(".")[2]
    has_default = wanted is None and step.name != "ToDtype" and not step.step.partly_known
    return "float32" if has_default else None


def _to_dtype(step: Application) -> Traits:
    name = _wanted_dtype(step)
    scales = step.name not in ("ToDtype", "to_dtype") or step.literal("scale", False)
    # v2 hands on what is no tensor.
    is_tensor = step.traits.kind == "tensor" or _V2 not in step.step.type_name
    if name == "uint8" and step.traits.dtype in ("uint8", None):
        return step.after()
    if name not in ("float", "float32", "float64") or not isinstance(scales, bool):
        return step.obscured()
    dtype = ("float64" if name == "float64" else "float32") if is_tensor else None
    if scales and step.traits.dtype not in ("uint8", "float32", "float64"):
        return step.after(replace(step.image_format, levels=None), dtype=dtype)
    image_format = _scaled(step, 1 / 255 if scales and step.traits.dtype == "uint8" else 1)
    return step.after(image_format, dtype=dtype)


def _demanding_a_tensor(step: Application, image_format: ImageFormat) -> Traits:
    if step.traits.kind is None and _V2 in step.step.type_name and not _is_source(step):
        return step.after(image_format)
    if _is_source(step):
        image_format = formats.stepped(image_format, "", step.node, "demanded")
    return replace(step.after(image_format), kind="tensor")


def _normalize(step: Application) -> Traits:
    mean, std = step.numbers("mean"), step.numbers("std")
    label = f"Normalize({formats.shown(mean)}, {formats.shown(std)})"
    # `Normalize` takes the channels first.
    image_format = formats.stepped(step.image_format, "", step.node, "axes")
    image_format = formats.normalized(image_format, mean, std, label, step.node)
    if image_format.channels == 1 and (mean is None or len(mean) > 1) and _V2 in step.step.type_name:
        # v2 broadcasts one channel to as many as there are means.
        image_format = replace(image_format, channels=(mean and len(mean)) or None)
    return _demanding_a_tensor(step, image_format)


def _other_channels(step: Application) -> str | None:
    channels, mean = step.image_format.channels, step.numbers("mean") or ()
    is_broadcast = channels == 1 and _V2 in step.step.type_name
    if not channels or len(mean) in (0, 1, channels) or is_broadcast:
        return None
    noun = "channels" if channels > 1 else "channel"
    return f"has {len(mean)} means, but gets an image of {channels} {noun}"


def _too_small(step: Application) -> str | None:
    wanted, size = formats.size_of(step.m, step.argument("size"), is_square=True), step.image_format.size
    padding = step.literal("padding") or 0
    if (
        not wanted
        or not size
        or len(size) != 2
        or not isinstance(padding, int)
        or step.literal("pad_if_needed")
    ):
        return None
    if all(side + 2 * padding >= crop for side, crop in zip(size, wanted, strict=False)):
        return None
    return f"is larger than the image of {size[0]}x{size[1]} that it gets"


def _grayscale(step: Application) -> Traits:
    given = step.literal("num_output_channels", 1)
    channels = given if isinstance(given, int) else None
    label = f"Grayscale({channels or '...'})"
    mixed = formats.with_channels_mixed(step.image_format, channels, label, step.node)
    return step.after(formats.stepped(mixed, label, step.node, "channels"))


def _to_rgb(step: Application) -> Traits:
    return step.changing(
        channels=3 if step.traits.kind == "pil" or step.image_format.channels in (1, 3) else None
    )


def _rotate(step: Application) -> Traits:
    return any_size(step) if step.literal("expand") else step.after()


def _erase(step: Application) -> Traits:
    if _V2 in step.step.type_name:
        return step.after()
    return _demanding_a_tensor(step, formats.stepped(step.image_format, step.name, step.node))


def _distort_colours(step: Application) -> Traits:
    traits = recolouring(step)
    return mixing_channels(replace(step, image_format=traits.image_format or step.image_format))


def _crops_at_random(given: chance.StepArguments) -> bool:
    """With one scale below the whole, the crop's place is still drawn."""
    scale = given.literal("scale", (0.08, 1.0))
    return isinstance(scale, tuple) and any(chance.is_positive(share) and share < 1 for share in scale)


def _greyed(step: Application) -> Traits:
    """An occasional `RandomGrayscale` leaves the order of channels that a model is trained on."""
    is_occasional = step.literal("p", 0.1) != 1 and formats.is_in_usual_range(step.image_format)
    return step.after() if is_occasional else mixing_channels(step)


def _remapping(step: Application) -> Traits:
    """A remapping such as `RandomInvert` changes what the values mean, if it is done to every image."""
    return step.changing(levels=None) if step.literal("p") == 1 else recolouring(step)


class _Idling(Step):
    """A step that does not look at its input when it has no strength, and then rejects none."""

    def share(self, given: chance.StepArguments) -> float | None:
        return 1 if self.draws and self.draws(given) else None


_ARRAYS = ("numpy",)
_NO_TENSORS = ("pil", "numpy")
_SIZED = resizing("size")
_JITTER = limits(brightness=0, contrast=0, saturation=0, hue=0)
_AFFINE = either(limits(degrees=0, shear=0), strengths(translate=0), ranges(scale=None))
# `rejects` is as in v1.
_STEPS: dict[str, Step] = {
    "Compose": Compose(),
    "RandomApply": Sometimes(positional=("transforms", "p"), happens=0.5),
    "RandomChoice": Picking(positional=("transforms", "weights"), takes_only_one=True),
    "RandomOrder": Picking(),
    "Lambda": Calling(positional=("lambd",)),
    "ToTensor": Step(_to_tensor, rejects=("tensor",)),
    "PILToTensor": Step(_to_image, rejects=("tensor", "numpy")),
    "ToPILImage": Step(_to_pil, ("mode",), rejects=("pil",)),
    "ConvertImageDtype": Step(_to_dtype, ("dtype",), rejects=_NO_TENSORS),
    "Normalize": Step(_normalize, ("mean", "std"), rejects=(*_NO_TENSORS, "bytes"), objects=_other_channels),
    "Grayscale": Step(_grayscale, ("num_output_channels",), rejects=_ARRAYS),
    "Resize Scale": Step(
        resizing("size", is_square=False), ("size", "interpolation", "max_size"), rejects=_ARRAYS
    ),
    "CenterCrop": Step(_SIZED, ("size",), rejects=_ARRAYS),
    "Pad": Step(any_size, rejects=_ARRAYS),
    "RandomCrop": Step(
        _SIZED, ("size", "padding", "pad_if_needed"), always, rejects=_ARRAYS, objects=_too_small
    ),
    "RandomResizedCrop RandomSizedCrop": Step(_SIZED, ("size", "scale"), _crops_at_random, rejects=_ARRAYS),
    "RandomHorizontalFlip RandomVerticalFlip": Step(unchanged, ("p",), happens=0.5, rejects=_ARRAYS),
    "RandomGrayscale": Step(_greyed, ("p",), happens=0.1, rejects=_ARRAYS),
    "RandomInvert RandomAutocontrast": Step(_remapping, ("p",), happens=0.5, rejects=_ARRAYS),
    "RandomEqualize": Step(_remapping, ("p",), happens=0.5, rejects=(*_ARRAYS, "floats")),
    "RandomSolarize": Step(_remapping, ("threshold", "p"), happens=0.5, rejects=_ARRAYS),
    "RandomPosterize": Step(recolouring, ("bits", "p"), happens=0.5, rejects=(*_ARRAYS, "floats")),
    "RandomAdjustSharpness": Step(recolouring, ("sharpness_factor", "p"), happens=0.5, rejects=_ARRAYS),
    "RandomRotation": Step(
        _rotate, ("degrees", "interpolation", "expand"), limits(degrees=0), rejects=_ARRAYS
    ),
    "RandomAffine": Step(unchanged, ("degrees", "translate", "scale", "shear"), _AFFINE, rejects=_ARRAYS),
    "RandomPerspective": Step(
        unchanged, ("distortion_scale", "p"), limits(distortion_scale=0.5), 0.5, rejects=_ARRAYS
    ),
    "ElasticTransform": Step(unchanged, ("alpha",), strengths(alpha=50), rejects=_ARRAYS),
    "GaussianBlur": Step(unchanged, ("kernel_size", "sigma"), ranges(sigma=(0.1, 2.0)), rejects=_ARRAYS),
    "ColorJitter": _Idling(
        recolouring, ("brightness", "contrast", "saturation", "hue"), _JITTER, rejects=_ARRAYS
    ),
    "RandAugment": _Idling(recolouring, ("num_ops",), limits(num_ops=2), rejects=(*_ARRAYS, "floats")),
    "AutoAugment TrivialAugmentWide AugMix": Step(recolouring, (), always, rejects=(*_ARRAYS, "floats")),
    "RandomErasing": Step(_erase, ("p",), always, 0.5, rejects=_NO_TENSORS),
}
_ONLY_IN_V2: dict[str, Step] = {
    "ToImage ToImageTensor": Step(_to_image),
    "ToDtype ConvertDtype": Step(_to_dtype, ("dtype", "scale"), ignores=_NO_TENSORS),
    "ToPureTensor SanitizeBoundingBoxes ClampBoundingBoxes Identity": Step(),
    "RGB": Step(_to_rgb, ignores=_ARRAYS),
    "GaussianNoise": Step(
        recolouring, ("mean", "sigma"), limits(sigma=0.1), rejects=("pil",), ignores=_ARRAYS
    ),
    "JPEG": Step(unchanged, ("quality",), ranges(quality=None), rejects=("floats",), ignores=_ARRAYS),
    "RandomPhotometricDistort": Step(
        _distort_colours, ("brightness", "contrast", "saturation", "hue", "p"), always, 0.5, rejects=_ARRAYS
    ),
    "RandomChannelPermutation": Step(mixing_channels, (), always, rejects=_ARRAYS),
    "RandomZoomOut": Step(
        any_size, ("fill", "side_range", "p"), ranges(side_range=(1, 4)), 0.5, rejects=_ARRAYS
    ),
    "ScaleJitter": Step(
        any_size, ("target_size", "scale_range"), ranges(scale_range=(0.1, 2)), rejects=_ARRAYS
    ),
    "RandomResize": Step(any_size, (), always, ignores=_ARRAYS),
    "RandomIoUCrop": Step(any_size, (), always),
}
GEOMETRIC = {
    *each("Random", "Crop ResizedCrop SizedCrop HorizontalFlip VerticalFlip Rotation Affine Perspective"),
    *each("", "ElasticTransform RandomZoomOut ScaleJitter RandomResize RandomIoUCrop"),
    *each("", "RandAugment AutoAugment TrivialAugmentWide"),
}
# v2 hands on what it has no kernel for, but these steps first ask for the size or channels, or need floats.
_REJECTED_IN_V2 = {
    **dict.fromkeys(each("Random", "Crop ResizedCrop Grayscale Affine Perspective Erasing"), _ARRAYS),
    **dict.fromkeys(each("", "ElasticTransform RandAugment AutoAugment TrivialAugmentWide AugMix"), _ARRAYS),
    "Normalize": ("pil", "bytes"),
}

# The functions that do what a class does, with the same arguments after the image.
_FUNCTIONS = {
    "to_tensor": "ToTensor",
    "pil_to_tensor": "PILToTensor",
    "to_pil_image": "ToPILImage",
    "convert_image_dtype": "ConvertImageDtype",
    "normalize": "Normalize",
    "resize": "Resize",
    "center_crop": "CenterCrop",
    "rgb_to_grayscale": "Grayscale",
}
_OTHER_FUNCTIONS = {
    **dict.fromkeys(("hflip", "vflip", "affine"), Step()),
    **dict.fromkeys(("crop", "resized_crop", "rotate", "pad"), Step(any_size)),
    **dict.fromkeys(each("adjust_", "brightness contrast saturation hue gamma"), Step(recolouring)),
}


def _functional(m: Machine, name: str, arguments: Arguments) -> Value | None:
    last = name.rpartition(".")[2]
    step_name = f"{_V2 if _V2 in name else 'torchvision.transforms'}.{_FUNCTIONS.get(last, last)}"
    step = _OTHER_FUNCTIONS.get(last) or m.knowledge.callables.get(step_name)
    assert isinstance(step, Step)
    made = construction.construct_library_object(m, step_name, step, arguments.shifted([], drop=1))
    return step.call(
        m, made, Arguments(arguments.node, arguments.positional[:1], nodes={0: arguments.node_of(0)})
    )


def _read_image(m: Machine, name: str, arguments: Arguments) -> Value | None:
    given = arguments.get(1, "mode")
    mode = given.name.rpartition(".")[2] if isinstance(given, External) else constant(given)
    image_format = {"RGB": formats.RGB, "GRAY": formats.GREY}.get(mode, ImageFormat())
    return new_array(m, arguments.node, Traits(dtype="uint8", image_format=image_format))


class _Lsun(Transforming):
    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        super().construct(m, target, arguments)
        target.attributes["dbs[0].env"] = handles.LMDB.open(m, "lmdb.open", arguments.node)
        access.spell(target, "dbs[0].env", ".dbs[0].env")


class _FakeData(Transforming):
    def source(self, m: Machine, target: Object, node: Node) -> Value:
        given = chance.StepArguments(m, target.attributes, target.memo.get(HAS_ALL_ARGUMENTS, False))
        shape = given.literal("image_size", (3, 224, 224))
        image_format = ImageFormat()
        if isinstance(shape, tuple) and len(shape) == 3 and all(isinstance(side, int) for side in shape):
            image_format = replace(
                {1: formats.GREY, 3: formats.RGB}.get(shape[0], image_format), size=shape[1:]
            )
        return new_array(m, target.origin, Traits("pil", "uint8", image_format=image_format))


class _Segmentation(Transforming):
    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        """Calls `transform` on the image, and then `target_transform` on the mask."""
        sample = super().item(m, target, key, node)
        mask = m.unknown(target.origin)
        mask.names = ("mask",)
        through(m, target.attributes.get("target_transform", NONE), mask, target.origin or node)
        return sample


def _sized(image_format: ImageFormat, side: int) -> ImageFormat:
    return replace(image_format, size=(side, side))


_TRANSFORMS = ("transform", "target_transform")
_DATASETS: dict[str, Transforming] = {
    "ImageFolder": Transforming(("root", *_TRANSFORMS, "loader", "is_valid_file"), formats.RGB),
    "DatasetFolder": Transforming(("root", "loader", "extensions", *_TRANSFORMS, "is_valid_file")),
    "MNIST FashionMNIST KMNIST": Transforming(("root", "train", *_TRANSFORMS), _sized(formats.GREY, 28)),
    "EMNIST QMNIST": Transforming(("root", "kind"), _sized(formats.GREY, 28)),
    "CIFAR10 CIFAR100": Transforming(("root", "train", *_TRANSFORMS), _sized(formats.RGB, 32)),
    "SVHN": Transforming(("root", "split", *_TRANSFORMS), _sized(formats.RGB, 32)),
    "STL10": Transforming(("root", "split", "folds", *_TRANSFORMS), _sized(formats.RGB, 96)),
    "ImageNet": Transforming(("root", "split"), formats.RGB),
    "Food101 Flowers102 StanfordCars GTSRB": Transforming(("root", "split", *_TRANSFORMS), formats.RGB),
    "CelebA": Transforming(("root", "split", "target_type", *_TRANSFORMS), formats.RGB),
    "DTD": Transforming(("root", "split", "partition", *_TRANSFORMS), formats.RGB),
    "Places365": Transforming(("root", "split", "small", "download", *_TRANSFORMS), formats.RGB),
    "OxfordIIITPet": Transforming(("root", "split", "target_types", "transforms", *_TRANSFORMS), formats.RGB),
    "FakeData": _FakeData(("size", "image_size", "num_classes", *_TRANSFORMS), ImageFormat()),
    "LSUN": _Lsun(("root", "classes", *_TRANSFORMS), formats.RGB),
    "LSUNClass": _Lsun(("root", *_TRANSFORMS), formats.RGB),
    "VOCSegmentation": _Segmentation(("root", "year", "image_set", "download", *_TRANSFORMS, "transforms")),
    "Cityscapes": _Segmentation(("root", "split", "mode", "target_type", *_TRANSFORMS, "transforms")),
    "VisionDataset": Transforming(("root", "transforms", *_TRANSFORMS)),
}

_WITH_BATCH_NORM = (
    "resnet",
    "resnext",
    "wide_resnet",
    "densenet",
    "mobilenet",
    "efficientnet",
    "regnet",
    "shufflenet",
)
_WITH_DROPOUT = ("vgg", "alexnet", "squeezenet", "googlenet", "inception", "mnasnet")


def _model(m: Machine, name: str, arguments: Arguments) -> Value | None:
    last = name.rpartition(".")[2]
    if ".detection." in name:
        # The backbones of detection models have frozen batch norm.
        return None
    if last.startswith(_WITH_BATCH_NORM):
        return nn.library_model(m, name, arguments, "batch norm")
    if last.startswith(_WITH_DROPOUT):
        drops = constant(arguments.get(None, "dropout") or Const(0.5))
        return nn.library_model(m, name, arguments, "dropout" if drops else None)
    if last.startswith(("vit_", "swin_", "convnext_", "maxvit")) or name == "torchvision.models.__dict__":
        return nn.library_model(m, name, arguments, None)
    return None


def register(knowledge: Knowledge) -> None:
    knowledge.kind(Step(not_understood), "torchvision.transforms.*")
    for name, step in pipelines.each_step(_STEPS, GEOMETRIC):
        knowledge.kind(step, f"torchvision.transforms.*.{name}")
        rejects = _REJECTED_IN_V2.get(name, ())
        ignores = tuple(kind for kind in step.rejects if kind not in (*rejects, "floats"))
        ignores = () if name == "RandomErasing" else ignores
        knowledge.kind(replace(step, rejects=rejects, ignores=ignores), f"{_V2}.*.{name}")
    for name, step in pipelines.each_step(_ONLY_IN_V2, GEOMETRIC):
        knowledge.kind(step, f"{_V2}.*.{name}")
    functions = " ".join([*_FUNCTIONS, *_OTHER_FUNCTIONS])
    knowledge.function(_functional, *each("torchvision.transforms.*.", functions), topic=Topic.TRANSFORM)
    knowledge.function(
        _read_image, "torchvision.io.read_image", "torchvision.io.decode_image", topic=Topic.INPUT
    )
    knowledge.kind(Transforming(), "torchvision.datasets.*", "torchaudio.datasets.*")
    for names, dataset in _DATASETS.items():
        knowledge.kind(dataset, *each("torchvision.datasets.*.", names))
    knowledge.function(_model, "torchvision.models.*", topic=Topic.MODEL)
