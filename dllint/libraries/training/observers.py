"""Loggers, summaries and exporters: they are shown a model or a batch, and leave it as it was."""

from __future__ import annotations

from dllint.domains import devices, models
from dllint.flow import calls
from dllint.flow.knowledge import Knowledge, each
from dllint.flow.machine import Machine
from dllint.flow.values import NONE, Arguments, Object, Value

# Those that switch to evaluation mode switch back.
_FUNCTIONS = [
    *each("wandb.", "watch unwatch log Image Histogram"),
    *each("mlflow.pytorch.", "log_model save_model"),
    *("torchsummary.summary", "thop.profile", "torchviz.make_dot", "torch.onnx.export"),
    *("rich.print", "loguru.logger.*", "tqdm.*.write", "safetensors.torch.save_model"),
    *("matplotlib.*", "torchvision.utils.save_image", "torchvision.utils.make_grid"),
]
# Of TensorBoard's writers, and of a run of Weights & Biases or Comet.
METHODS = frozenset(each("", "add_graph add_text watch set_model_graph"))


def _look(m: Machine, name: str, arguments: Arguments) -> Value | None:
    is_data = name.endswith(("make_grid", "imread"))
    gap = None if is_data else m.give_up(f"dllint does not know what `{name}` gives", arguments.node)
    result = m.unknown(arguments.node, gap=gap)
    result.taken_from = (NONE,)
    return result


def _summarize(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """torchinfo moves the model to the device that it is told, or else to any accelerator."""
    told = arguments.get(None, "device")
    place = devices.place_named(m, told, arguments.node, None) if told else None
    for found in calls.reachable_nearby(m, [*arguments.values()][:1], 0):
        if isinstance(model := models.as_model(found), Object):
            models.may_move(m, model, place or devices.accelerator(m, arguments.node))
    return _look(m, name, arguments)


def register(knowledge: Knowledge) -> None:
    knowledge.function(_look, *_FUNCTIONS)
    knowledge.function(_summarize, "torchinfo.summary")
