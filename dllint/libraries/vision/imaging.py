"""Reading and converting images by hand: PIL, OpenCV and volume readers."""

from __future__ import annotations

from dataclasses import replace

from dllint.domains.arrays import Array, ImageFormat, Traits, changed, new_array
from dllint.domains.images import formats
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, External, Value, constant
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

_OPENCV_MODES: dict[object, ImageFormat] = {
    **dict.fromkeys((1, "cv2.IMREAD_COLOR", "cv2.IMREAD_COLOR_BGR"), formats.BGR),
    **dict.fromkeys((0, "cv2.IMREAD_GRAYSCALE"), formats.GREY),
    "cv2.IMREAD_COLOR_RGB": formats.RGB,
}


def _pil_image(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node = arguments.node

    def one(source: Value) -> Value:
        image_format, dtype = ImageFormat(), "uint8"
        if name.endswith("new"):
            size = formats.size_of(m, arguments.get(1, "size"), is_square=True)
            image_format = formats.MODES.get(constant(source), ImageFormat(levels=None))
            traits = Traits(
                "pil",
                dtype if image_format.levels else None,
                image_format=replace(image_format, size=size and size[::-1]),
            )
            return new_array(m, node, traits)
        if isinstance(source, Array) and name.endswith("fromarray"):
            dtype = "float32" if source.traits.dtype in ("float32", "float64") else dtype
            # Only bytes have a known range.
            image_format = source.traits.image_format or (
                image_format if dtype == "uint8" else ImageFormat(levels=None)
            )
        return new_array(m, node, Traits("pil", dtype, image_format=image_format))

    return m.each(arguments.get(0, "mode" if name.endswith("new") else "obj") or NONE, one)


def _same_image(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """The functions of `ImageOps` that keep an image's mode, and may change its size."""

    def one(image: Value) -> Value:
        image_format = image.traits.image_format if isinstance(image, Array) else None
        image_format = formats.stepped(
            image_format or ImageFormat(), name.rpartition(".")[2], arguments.node, size=None
        )
        return new_array(m, arguments.node, Traits("pil", "uint8", image_format=image_format))

    return None if "in_place" in arguments.keywords else m.each(arguments.get(0, "image") or NONE, one)


def _opencv_read(m: Machine, name: str, arguments: Arguments) -> Value | None:
    flag = arguments.get(1, "flags")
    mode = flag.name if isinstance(flag, External) else constant(flag, "unknown" if flag else 1)
    image_format = formats.stepped(
        _OPENCV_MODES.get(mode, formats.UNKNOWN_SOURCE), "cv2.imread", arguments.node, "order", "channels"
    )
    return new_array(
        m,
        arguments.node,
        Traits("numpy", "uint8" if image_format.is_bytes else None, image_format=image_format),
    )


def _in_other_colours(image_format: ImageFormat, code: str, node: Node) -> ImageFormat:
    if code in ("BGR2RGB", "RGB2BGR"):
        return replace(formats.with_channels_reversed(image_format, code, node), channels=3)
    if code in ("BGR2GRAY", "RGB2GRAY", "GRAY2BGR", "GRAY2RGB"):
        return formats.with_channels_mixed(image_format, 1 if code.endswith("GRAY") else 3, code, node)
    return formats.stepped(image_format, code or "cvtColor", node, levels=None, channels=None, order=None)


def _opencv_step(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node, second = arguments.node, arguments.get(1, "code", "dsize")

    def one(image: Value) -> Value:
        if not isinstance(image, Array) or (image_format := image.traits.image_format) is None:
            return m.unknown(node)
        code = second.name.rpartition("_")[2] if isinstance(second, External) else ""
        if name.endswith("resize"):
            size = formats.size_of(m, second, is_square=True)
            image_format = formats.stepped(image_format, "cv2.resize", node, size=size and size[::-1])
        elif name.endswith("cvtColor"):
            image_format = _in_other_colours(image_format, code, node)
        return changed(m, image, node, image_format=image_format, shape=None)

    return m.each(arguments.get(0, "src") or m.unknown(node), one)


def volume_method(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """`nibabel`'s way to get an image's array."""
    if name != "get_fdata":
        return None
    return new_array(m, arguments.node, Traits("numpy", image_format=formats.UNKNOWN_SOURCE))


def register(knowledge: Knowledge) -> None:
    knowledge.function(
        _pil_image, "PIL.Image.open", "PIL.Image.new", "PIL.Image.fromarray", topic=Topic.INPUT
    )
    knowledge.function(_opencv_read, "cv2.imread", "cv2.imdecode")
    knowledge.function(_opencv_step, "cv2.cvtColor", "cv2.resize", "cv2.flip")
    knowledge.function(
        _same_image, *each("PIL.ImageOps.", "fit pad contain expand crop flip mirror exif_transpose")
    )
    knowledge.gives_data.add(True, ["PIL.*", "imageio.*.imread", "skimage.*"])
