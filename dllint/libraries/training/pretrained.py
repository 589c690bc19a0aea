"""The models of `transformers`. One from `from_pretrained` is on the CPU, in evaluation mode."""

from __future__ import annotations

import re

from dllint.domains import models
from dllint.domains.arrays import UNKNOWN_PLACEMENT
from dllint.domains.models import model_devices
from dllint.flow.core.knowledge import Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import FALSE, Arguments, Value
from dllint.index.vocabulary import Topic
from dllint.libraries.torch import nn

_MODEL_CLASS = re.compile(r"\w+Model|\w+For[A-Z]\w+")
# With any of these keywords the model may be put on an accelerator, and get hooks that move its inputs.
_PLACING = {"device_map", "quantization_config", "load_in_8bit", "load_in_4bit", "tp_plan"}


def _from_pretrained(m: Machine, name: str, arguments: Arguments) -> Value | None:
    cls = name.rpartition(".")[0]
    own_name = cls.rpartition(".")[2]
    if not _MODEL_CLASS.fullmatch(own_name) or own_name.startswith(("TF", "Flax")):
        return None
    model = nn.library_model(m, cls, arguments, None)
    model.gap = m.give_up(f"dllint does not know what `{name}` gives", arguments.node)
    models.note_loaded(m, model, is_restored=False)
    model.state[models.TRAINING] = FALSE
    if arguments.extra is not None or _PLACING & arguments.keywords.keys():
        model_devices.move(m, model, UNKNOWN_PLACEMENT)
        model.memo[models.SCATTERS] = True
    return model


def register(knowledge: Knowledge) -> None:
    knowledge.function(_from_pretrained, "transformers.*.from_pretrained", topic=Topic.WEIGHTS)
