"""Augmentation that a dataset writes out: fixed operations, which a random number switches or steers."""

from __future__ import annotations

from dllint.domains.images import chance
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Arguments, Value
from dllint.libraries.hooks import before_call

# Quarter turns are left out: guessing the turn is a common task, in evaluation too.
OPERATIONS = [
    *each("numpy.", "fliplr flipud flip"),
    *each("torch.", "fliplr flipud flip"),
    *("cv2.flip", "PIL.ImageOps.mirror", "PIL.ImageOps.flip"),
    *each("torchvision.transforms.*.", "hflip vflip rotate affine crop resized_crop"),
    *each("torchvision.transforms.*.adjust_", "brightness contrast saturation hue gamma"),
]


def _note(m: Machine, name: str, arguments: Arguments) -> None:
    chance.note_by_hand(m, name.rpartition(".")[2], arguments.node, list(arguments.values())[1:])


def _draw_a_crop(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if (owner := name.split(".")[-2]) == "RandomCrop":
        chance.note_augmentation(m, f"{owner}.get_params", arguments.node)
    return m.unknown(arguments.node)


def register(knowledge: Knowledge) -> None:
    for name in OPERATIONS:
        before_call(knowledge, name, _note)
    knowledge.callables.add(_draw_a_crop, ["torchvision.transforms.*.get_params"])
