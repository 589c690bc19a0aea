"""What a step does to an image: the one model that every transform library is translated into."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeVar

from dllint.domains.arrays import NUMBERS, Array, ImageFormat, Normalization, Numbers, Traits, changed
from dllint.domains.arrays.shapes import is_slice
from dllint.domains.images import chance
from dllint.flow import containers
from dllint.flow.core.copying import replace
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, Choice, Symbol, Value, constant, is_none
from dllint.syntax.tree import Node

T = TypeVar("T")

# An image of unknown origin: the same on both sides of a comparison, and that is all.
UNKNOWN_SOURCE = ImageFormat(is_bytes=False)
RGB = ImageFormat(channels=3, order="RGB")
BGR = ImageFormat(channels=3, order="BGR")
GREY = ImageFormat(channels=1)
IMAGENET = Normalization((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
MODES = {"RGB": RGB, "L": GREY, "RGBA": ImageFormat(channels=4)}
_RESHAPING = {"resize", "crop", "rotate", "transpose", "transform", "reduce"}
_IN_PLACE = {"thumbnail", "putalpha", "draft"}
_MAX_STEPS = 24
# The span of an image from 0 to 1, divided by the least usual standard deviation.
_LARGEST_UNIT_SPAN = 20
Misscaling = Literal["twice", "byte constants", "unit constants"]
_ASPECTS = {"levels": "normalization", "window": "normalization", "normalization": "normalization"}


def number(value: Value | None) -> float | None:
    """A literal number, or the default of an option."""
    known = constant(value.default if isinstance(value, Symbol) else value)
    return float(known) if isinstance(known, int | float) and abs(known) < 1e30 else None


def numbers(m: Machine, value: Value | None) -> Numbers | None:
    if isinstance(value, Array):
        held: Numbers | None = value.memo.get(NUMBERS)
        return held
    if (
        isinstance(value, Choice)
        and len(value.alternatives) == 2
        and getattr(value.alternatives[1][1], "is_option", False)
    ):
        # An option whose default is a list.
        value = value.alternatives[0][1] if not value.alternatives[1][0].by_default else value
    items = containers.exact_items(m, value)
    found = [number(item) for item in items] if items else [number(value)]
    return None if None in found else tuple(item for item in found if item is not None)


def stepped(image_format: ImageFormat, label: str, node: Node, *aspects: str, **changes: Any) -> ImageFormat:
    """The image format after one more step, which is remembered as the last to set what it changes."""
    touched = [*aspects, *(_ASPECTS.get(name, name) for name in changes)]
    set_by = {**dict(image_format.set_by), **dict.fromkeys(touched, node)}
    steps = (
        image_format.steps
        if image_format.steps[-1:] == ((label, node),) or not label
        else (*image_format.steps, (label, node))
    )
    return replace(image_format, steps=steps[:_MAX_STEPS], set_by=tuple(set_by.items()), **changes)


def obscured(image_format: ImageFormat, label: str, node: Node) -> ImageFormat:
    """The image format after a step that is not understood. Only its normalization is still known."""
    unknown = replace(image_format, levels=None, window=None, channels=None, order=None, size=None)
    return stepped(unknown, label, node)


def in_common(first: Traits, second: Traits) -> Traits:
    """What holds of an image that may be either. Its history is the second's."""
    one, other = first.image_format or UNKNOWN_SOURCE, second.image_format or UNKNOWN_SOURCE
    aspects = ("levels", "window", "normalization", "channels", "order", "size")
    lost: dict[str, Any] = {name: None for name in aspects if getattr(one, name) != getattr(other, name)}
    # A source that has to be a tensor whenever a step happens is always one.
    is_demanded = first.kind is None and other.setter("demanded") is not None
    return replace(
        second,
        kind=second.kind if first.kind == second.kind or is_demanded else None,
        dtype=second.dtype if first.dtype == second.dtype else None,
        shape=None,
        image_format=replace(other, **lost),
    )


def is_in_usual_range(image_format: ImageFormat) -> bool:
    """Whether the values run from 0 to 255, or from 0 to 1."""
    gain, bias = image_format.levels or ((0.0,), (1.0,))
    return not any(bias) and all(abs(n - 1) < 0.01 or abs(n * 255 - 1) < 0.01 for n in gain)


def by_channel(first: Sequence[T], second: Sequence[T]) -> list[tuple[T, T]]:
    """Pairs two lists of values for the channels. The shorter list is repeated."""
    count = max(len(first), len(second))
    return [(first[index % len(first)], second[index % len(second)]) for index in range(count)]


def rescaled(image_format: ImageFormat, gain: Numbers, bias: Numbers, label: str, node: Node) -> ImageFormat:
    """The image format after `gain * x + bias`."""
    if image_format.levels is None or 0 in gain:
        shifts = image_format.normalization or (Normalization(None, None) if any(bias) else None)
        return stepped(
            image_format, label, node, levels=None, normalization=shifts and Normalization(None, None)
        )
    old_gain, old_bias = image_format.levels
    scaled_bias = tuple(a * b for a, b in by_channel(old_bias, gain))
    levels = (
        tuple(a * b for a, b in by_channel(old_gain, gain)),
        tuple(a + b for a, b in by_channel(scaled_bias, bias)),
    )
    is_first_division = image_format.levels == ((1.0,), (0.0,)) and abs(gain[0] * 255 - 1) < 0.01
    result = stepped(
        image_format, label, node, levels=levels, is_bytes=image_format.is_bytes or is_first_division
    )
    if _span(image_format) > _LARGEST_UNIT_SPAN >= _span(result) >= 0.5:
        return stepped(result, "", node, "to units")
    return (
        stepped(result, "", node, "misscaled")
        if misscaling(result) and not misscaling(image_format)
        else result
    )


def _span(image_format: ImageFormat) -> float:
    """How far white is from black."""
    return 255 * max(map(abs, image_format.levels[0])) if image_format.levels else 0


def misscaling(image_format: ImageFormat) -> Misscaling | None:
    """How an image's values are of no use to a network, if it was read as bytes."""
    if image_format.levels is None or not image_format.is_bytes:
        return None
    span, offset = _span(image_format), max(map(abs, image_format.levels[1]))
    if image_format.setter("to units") and offset > 20 * span and offset > 0.5 and span < 2:
        return "byte constants"
    if image_format.setter("to units") and span < 0.05:
        return "twice"
    return "unit constants" if span > 400 and 0 < offset < 10 else None


def normalized(
    image_format: ImageFormat, mean: Numbers | None, std: Numbers | None, label: str, node: Node
) -> ImageFormat:
    if mean is None or std is None or 0 in std:
        return stepped(image_format, label, node, levels=None, normalization=Normalization(None, None))
    pairs = by_channel(mean, std)
    was_normalized = image_format.normalization is not None
    result = rescaled(
        image_format, tuple(1 / s for _, s in pairs), tuple(-mu / s for mu, s in pairs), label, node
    )
    if all(pair == (0, 1) for pair in pairs):
        return result
    return replace(
        result, normalization=Normalization(None, None) if was_normalized else Normalization(mean, std)
    )


def clipped(
    image_format: ImageFormat, low: float | None, high: float | None, label: str, node: Node
) -> ImageFormat:
    if image_format.levels is None or image_format.is_bytes:
        return image_format
    (gain, *_), (bias, *_) = image_format.levels
    if low is None or high is None or gain <= 0:
        return stepped(image_format, label, node, levels=None)
    return stepped(image_format, label, node, window=((low - bias) / gain, (high - bias) / gain))


def with_channels_reversed(image_format: ImageFormat, label: str, node: Node) -> ImageFormat:
    levels, used = image_format.levels, image_format.normalization
    image_format = replace(
        image_format,
        levels=levels and (levels[0][::-1], levels[1][::-1]),
        normalization=used and Normalization(used.mean and used.mean[::-1], used.std and used.std[::-1]),
    )
    return stepped(
        image_format, label, node, order={"RGB": "BGR", "BGR": "RGB"}.get(image_format.order or "")
    )


def with_channels_mixed(
    image_format: ImageFormat, channels: int | None, label: str, node: Node
) -> ImageFormat:
    """The scale survives only if all channels had the same."""
    levels = image_format.levels
    is_even = levels is not None and all(len(set(part)) == 1 for part in levels)
    image_format = replace(
        image_format, levels=(levels[0][:1], levels[1][:1]) if levels and is_even else None
    )
    if channels == image_format.channels:
        return stepped(image_format, label, node, order=None)
    return stepped(image_format, label, node, channels=channels, order=None)


def size_of(m: Machine, value: Value | None, *, is_square: bool) -> tuple[int, ...] | None:
    """The size in `224` or `(224, 224)`. An option may be changed on one side only, so it is unknown."""
    items = containers.exact_items(m, value) or [value or NONE]
    lengths = [constant(item) for item in items]
    if not all(isinstance(length, int) and length > 0 for length in lengths):
        return None
    return tuple(lengths * 2 if is_square and len(lengths) == 1 else lengths)


def shown(values: Numbers | None) -> str:
    if values is None:
        return "..."
    texts = [f"{value:.4g}" for value in values]
    return texts[0] if len(set(texts)) == 1 else f"({', '.join(texts)})"


def pil_method(m: Machine, image: Array, name: str, arguments: Arguments) -> Value | None:
    node, image_format, dtype = arguments.node, image.traits.image_format or ImageFormat(), image.traits.dtype
    if name == "convert":
        mode = constant(arguments.get(0, "mode"))
        known = MODES.get(mode, ImageFormat())
        # Pillow takes any three channels for RGB, and so leaves them as they are.
        is_kept = mode == "RGB" and image_format.channels == 3
        order = image_format.order if is_kept and image_format.order == "BGR" else known.order
        image_format = stepped(image_format, f"convert({mode!r})", node, channels=known.channels, order=order)
        if mode in MODES:
            dtype = "uint8"
        elif mode is not None:
            image_format, dtype = replace(image_format, levels=None), None
    elif name in _RESHAPING:
        if name in ("crop", "rotate", "transpose"):
            chance.note_by_hand(m, name, node, arguments.values())
        size = size_of(m, arguments.get(0, "size"), is_square=True) if name == "resize" else None
        image_format = stepped(image_format, name, node, size=size and size[::-1])
    elif name in ("copy", "filter"):
        image_format = stepped(image_format, name, node)
    else:
        if name in _IN_PLACE:
            image.traits = replace(
                image.traits, image_format=replace(image_format, size=None, channels=None, order=None)
            )
        return m.unknown(node)
    return changed(m, image, node, kind="pil", dtype=dtype, image_format=image_format)


def after_indexing(
    m: Machine, image_format: ImageFormat | None, keys: list[Value], node: Node
) -> ImageFormat | None:
    """`image[:, :, ::-1]` and `image[:, :, (2, 1, 0)]` swap the channels; other indexing crops."""
    slices = [[bound for _, bound in key.items] for key in keys if is_slice(key)]
    if len(keys) > 1 and any(constant(step) == -1 for *_, step in slices):
        chance.note_by_hand(m, "flip", node)
    if image_format is None:
        return None
    if all(map(_keeps_every_pixel, keys)):
        # At most the keys add axes, as for a batch of one.
        return stepped(image_format, "", node, "axes")
    starts = [start for start, *_ in slices if not is_none(start)]
    if len(starts) == 2 and chance.note_by_hand(m, "crop", node, starts):
        image_format = stepped(image_format, "crop", node)
    # Once the axes have been moved, the last may be the width.
    if not _reverses_third_axis(m, keys) or image_format.setter("axes"):
        return replace(image_format, size=None, channels=None, order=None)
    is_cropped = any(not is_none(bound) for bounds in slices for bound in bounds[:2])
    if is_cropped:
        image_format = replace(image_format, size=None)
    return with_channels_reversed(image_format, "[..., ::-1]", node)


def _keeps_every_pixel(key: Value) -> bool:
    if is_slice(key):
        return all(is_none(bound) for _, bound in key.items)
    return is_none(key) or constant(key) is ...


def _reverses_third_axis(m: Machine, keys: list[Value]) -> bool:
    last = keys[-1]
    is_third = len(keys) == 3 or (len(keys) == 2 and constant(keys[0]) is ...)
    listed = [constant(item, "?") for item in containers.exact_items(m, last) or ()]
    reversal = [None, None, -1] if is_slice(last) else [2, 1, 0]
    return is_third and listed == reversal
