"""Loggers, summaries and exporters: they are shown a model or a batch, and leave it as it was."""

from __future__ import annotations

from dllint.domains import models
from dllint.domains.arrays import devices
from dllint.domains.models import model_devices
from dllint.flow import calls
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Object, Value

# These functions restore the mode if they switch it, and call no function that they are given.
_FUNCTIONS = [
    *each("wandb.", "watch unwatch log Image Histogram"),
    *each("loguru.logger.", "trace debug info success warning error critical exception log"),
    *("thop.profile", "torchviz.make_dot", "torch.onnx.export"),
    *("rich.print", "tqdm.*.write", "safetensors.torch.save_model"),
]
_DRAWING = [
    *each("matplotlib.", "pyplot.* pylab.* image.* cm.* colors.* patches.*"),
    *("torchvision.utils.save_image", "torchvision.utils.make_grid"),
]
# The program has plotted or saved an image.
HAS_DRAWN = Slot[bool]()
# The like methods of TensorBoard's writers, and of a run of Weights & Biases or Comet.
METHODS = frozenset(each("", "add_graph add_text watch set_model_graph"))


def _look(m: Machine, name: str, arguments: Arguments) -> Value | None:
    is_data = name.endswith(("make_grid", "imread"))
    gap = None if is_data else m.give_up(f"dllint does not know what `{name}` gives", arguments.node)
    result = m.unknown(arguments.node, gap=gap)
    result.taken_from = (NONE,)
    return result


def _draw(m: Machine, name: str, arguments: Arguments) -> Value | None:
    m.world.memo[HAS_DRAWN] = True
    return _look(m, name, arguments)


def _summarize(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """To run a model on an input, torchinfo moves it to the device that it is told, or to any accelerator.

    So does its forerunner torch-summary, which is imported under the same name as torchsummary.
    """
    given = arguments.get(0, "model")
    has_input = arguments.get(1, "input_size", "input_data") is not None or arguments.extra is not None
    if given is not None and has_input:
        told = arguments.get(None, "device")
        placement = devices.placement_named(m, told, arguments.node, None) if told else None
        for found in calls.reachable_nearby(m, [given], 0):
            if isinstance(model := models.as_model(found), Object):
                model_devices.may_move(m, model, placement or devices.accelerator(m, arguments.node))
    return _look(m, name, arguments)


def _store(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """MLflow tries the model on an example. Version 2.9 then leaves it moved, and in evaluation mode."""
    if "input_example" in arguments.keywords or arguments.extra is not None:
        return calls.unfollowed(m, arguments)
    return _look(m, name, arguments)


def register(knowledge: Knowledge) -> None:
    knowledge.function(_look, *_FUNCTIONS)
    knowledge.function(_draw, *_DRAWING)
    knowledge.function(_summarize, "torchinfo.summary", "torchsummary.summary")
    knowledge.function(_store, *each("mlflow.pytorch.", "log_model save_model"))
