"""Reading and converting images by hand: PIL, OpenCV and volume readers."""

from __future__ import annotations

from dataclasses import replace

from dllint.flow import containers
from dllint.flow.machine import Machine
from dllint.flow.values import Arguments, External, Items, Value, constant
from dllint.library import pictures
from dllint.library.arrays import Array, Picture, Traits, changed, new_array
from dllint.library.catalogue import KNOWN
from dllint.source.syntax import Node

_MODES = {"RGB": pictures.RGB, "L": pictures.GREY}
_BGR = replace(pictures.RGB, order="BGR")
_OPENCV_MODES: dict[object, Picture] = {"COLOR": _BGR, 1: _BGR, "GRAYSCALE": pictures.GREY, 0: pictures.GREY}
_RESHAPING = {"resize", "crop", "rotate", "transpose", "transform", "filter", "copy"}


@KNOWN.function("PIL.Image.open", "PIL.Image.new", "PIL.Image.fromarray")
def _pil_image(m: Machine, name: str, arguments: Arguments) -> Value | None:
    source = arguments.get(0)
    picture = _MODES.get(constant(source), Picture()) if name.endswith("new") else Picture()
    if isinstance(source, Array) and source.traits.picture is not None:
        picture = source.traits.picture
    return new_array(m, arguments.node, Traits("pil", "uint8", picture=picture))


def pil_method(m: Machine, image: Array, name: str, arguments: Arguments) -> Value | None:
    node, picture = arguments.node, image.traits.picture or Picture()
    if name == "convert":
        mode = constant(arguments.get(0, "mode"))
        known = _MODES.get(mode, Picture())
        order = picture.order if picture.order == "BGR" else known.order
        picture = pictures.stepped(picture, f"convert({mode!r})", node, channels=known.channels, order=order)
    elif name in _RESHAPING:
        size = pictures.size_of(m, arguments.get(0, "size"), is_square=True) if name == "resize" else None
        picture = pictures.stepped(picture, name, node, size=size and size[::-1])
    else:
        return m.unknown(node)
    return changed(m, image, node, kind="pil", picture=picture)


@KNOWN.function("cv2.imread", "cv2.imdecode")
def _opencv_read(m: Machine, name: str, arguments: Arguments) -> Value | None:
    flag = arguments.get(1, "flags")
    mode = (
        flag.name.rpartition("_")[2]
        if isinstance(flag, External)
        else constant(flag, "unknown" if flag else 1)
    )
    picture = pictures.stepped(
        _OPENCV_MODES.get(mode, pictures.UNKNOWN_SOURCE), "cv2.imread", arguments.node, "order", "channels"
    )
    return new_array(
        m, arguments.node, Traits("numpy", "uint8" if picture.is_bytes else None, picture=picture)
    )


@KNOWN.function("cv2.cvtColor", "cv2.resize", "cv2.flip")
def _opencv_step(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node, second = arguments.node, arguments.get(1, "code", "dsize")

    def one(image: Value) -> Value:
        if not isinstance(image, Array) or (picture := image.traits.picture) is None:
            return m.unknown(node)
        code = second.name.rpartition("_")[2] if isinstance(second, External) else ""
        if name.endswith("resize"):
            size = pictures.size_of(m, second, is_square=True)
            picture = pictures.stepped(picture, "cv2.resize", node, size=size and size[::-1])
        elif code in ("BGR2RGB", "RGB2BGR"):
            picture = pictures.with_channels_reversed(picture, code, node)
        elif name.endswith("cvtColor"):
            picture = pictures.stepped(
                picture, code, node, channels=1 if code.endswith("GRAY") else None, order=None
            )
        return changed(m, image, node, picture=picture, shape=None)

    return m.each(arguments.get(0, "src") or m.unknown(node), one)


def after_indexing(m: Machine, picture: Picture | None, keys: list[Value], node: Node) -> Picture | None:
    """`image[:, :, ::-1]` and `image[:, :, (2, 1, 0)]` swap the channels; other indexing crops."""
    if picture is None:
        return None
    last = keys[-1]
    is_channel_axis = len(keys) == 3 or (len(keys) == 2 and constant(keys[0]) is ...)
    listed = [constant(item, "?") for item in containers.exact_items(m, last) or ()]
    is_slice = isinstance(last, Items) and last.kind == "slice"
    if is_channel_axis and listed == ([None, None, -1] if is_slice else [2, 1, 0]):
        return pictures.with_channels_reversed(picture, "[..., ::-1]", node)
    return replace(picture, size=None, channels=None, order=None)


def volume_method(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """`nibabel`'s way to get an image's array."""
    if name != "get_fdata":
        return None
    return new_array(m, arguments.node, Traits("numpy", picture=pictures.UNKNOWN_SOURCE))
