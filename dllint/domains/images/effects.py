"""The effects of steps: what a transform makes of the traits of one image."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dllint.domains.arrays import (
    ImageFormat,
    Numbers,
    Traits,
)
from dllint.domains.images import chance, formats
from dllint.flow import containers
from dllint.flow.core.copying import replace
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    MISSING,
    NONE,
    Object,
    Value,
)
from dllint.syntax.tree import Node


@dataclass
class Application:
    """One step meeting one image."""

    m: Machine
    step: Object
    node: Node
    traits: Traits
    image_format: ImageFormat

    @property
    def name(self) -> str:
        return self.step.type_name.rpartition(".")[2]

    def argument(self, name: str) -> Value | None:
        value = self.m.narrow(self.step.attributes.get(name, MISSING))
        return None if value is MISSING else value

    def literal(self, name: str, default: object = None) -> object:
        values = {name: self.argument(name) or MISSING}
        return chance.StepArguments(self.m, values, not self.step.partly_known).literal(name, default)

    def numbers(self, name: str, default: Numbers | None = None) -> Numbers | None:
        value = self.argument(name)
        return default if value is None and not self.step.partly_known else formats.numbers(self.m, value)

    def changing(self, **aspects: Any) -> Traits:
        return self.after(formats.stepped(self.image_format, self.name, self.node, **aspects))

    def after(self, image_format: ImageFormat | None = None, **traits: object) -> Traits:
        if "kind" in traits and traits["kind"] != self.traits.kind:
            image_format = formats.stepped(
                image_format or self.image_format, self.name, self.node, "type", "axes"
            )
        image_format = image_format or formats.stepped(self.image_format, self.name, self.node)
        return replace(self.traits, image_format=image_format, shape=None, **traits)

    def obscured(self) -> Traits:
        return self.after(formats.obscured(self.image_format, self.name, self.node), dtype=None)


Effect = Callable[[Application], Traits]


def unchanged(step: Application) -> Traits:
    return step.after()


def not_understood(step: Application) -> Traits:
    return replace(step.obscured(), kind=None)


def resizing(*names: str, is_square: bool = True) -> Effect:
    """Sets the size from one argument, or from a height and a width."""

    def effect(step: Application) -> Traits:
        given = [step.argument(name) for name in names]
        value = (
            given[0]
            if len(given) == 1
            else containers.new_tuple(step.m, [v or NONE for v in given], step.node)
        )
        size = formats.size_of(step.m, value, is_square=is_square)
        label = f"{step.name}({'...' if size is None else ', '.join(map(str, dict.fromkeys(size)))})"
        before = step.image_format.size or ()
        if step.literal("max_size") is not None:
            size = None
        if size and len(size) == 1 and len(before) == 2:
            # The shorter side gets that length, and the other keeps the ratio.
            size = tuple(size[0] * side // min(before) for side in before)
        return step.after(formats.stepped(step.image_format, label, step.node, size=size))

    return effect


def any_size(step: Application) -> Traits:
    return step.changing(size=None)


def recolouring(step: Application) -> Traits:
    """The effect of a step that keeps to the usual range of the image's type, and clips what lies outside."""
    return step.after() if formats.is_in_usual_range(step.image_format) else step.changing(levels=None)


def mixing_channels(step: Application) -> Traits:
    return step.after(
        formats.with_channels_mixed(step.image_format, step.image_format.channels, step.name, step.node)
    )
