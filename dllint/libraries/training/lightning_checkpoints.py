"""`load_from_checkpoint`: a new model, in training mode, on the device that its weights are loaded to."""

from __future__ import annotations

import re
from dataclasses import dataclass

from dllint.domains import models
from dllint.domains.arrays import UNKNOWN_PLACEMENT, Placement, devices
from dllint.domains.models import model_devices, model_modes
from dllint.flow import attributes, construction
from dllint.flow.core.copying import replace
from dllint.flow.core.guards import NEVER
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import MISSING, NONE, Arguments, Class, Object, Symbol, Value, constant, is_none
from dllint.index.vocabulary import Topic
from dllint.libraries.training import lightning_models
from dllint.syntax.tree import Node

_OWN_KEYWORDS = ("checkpoint_path", "map_location", "hparams_file", "strict", "weights_only")
_HOOK = re.compile(r"configure_model|on_load_checkpoint|load_state_dict")
_PATHS = ("best_model_path", "last_model_path", "kth_best_model_path")
_ACCELERATORS = ("auto", "gpu", "cuda", "mps")

# Where the model was when a `ModelCheckpoint` saved it.
_SAVED_ON = Slot[Placement]()


def note_saving(m: Machine, trainer: Object, node: Node) -> None:
    """Records that `fit` saves the model from the device that it trains on."""
    arguments = lightning_models.plain_arguments(m, trainer)
    gpu = cpu = NEVER
    accelerators = m.alternatives(arguments.keywords.get("accelerator", MISSING)) if arguments else []
    for guard, name in accelerators:
        if constant(name) in _ACCELERATORS:
            gpu |= guard & devices.available(m)
        elif constant(name) == "cpu":
            cpu |= guard
    placement = Placement(gpu.given(m.guard), cpu.given(m.guard), node, node)
    default = attributes.child(m, trainer, "checkpoint_callback", node)
    for saver in (default, *lightning_models.callbacks_of(m, trainer)):
        if saver is default or (isinstance(saver, Symbol) and saver.type_name.endswith(".ModelCheckpoint")):
            m.write(saver.state, _SAVED_ON, placement, saver.born, UNKNOWN_PLACEMENT)


@dataclass(eq=False)
class Restorer(Behaviour):
    """`load_from_checkpoint`, bound to a class."""

    cls: Class

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        node = arguments.node
        # The checkpoint has the arguments that the call leaves out.
        saved = construction.unknown_arguments(m, node)
        saved.keywords = {key: value for key, value in arguments.keywords.items() if key not in _OWN_KEYWORDS}
        model = construction.instantiate(m, self.cls, saved)
        model.memo[construction.IS_ASSUMED] = True
        attributes.initialise(model)
        models.note_loaded(m, model, is_restored=True)
        hooks = lightning_models.hooks_of(m, model, _HOOK)
        if any(lightning_models.may_reach(m, model, hook, Topic.TRAIN | Topic.EVAL) for hook in hooks):
            model_modes.may_switch(m, model, MISSING)
        model_devices.move(m, model, _placement_of_weights(m, arguments))
        return model


def _placement_of_weights(m: Machine, arguments: Arguments) -> Placement:
    node, location = arguments.node, m.narrow(arguments.get(1, "map_location") or NONE)
    if not is_none(location):
        return (
            devices.placement_named(m, location, node, arguments.node_of(1, "map_location"))
            or UNKNOWN_PLACEMENT
        )
    path = m.narrow(arguments.get(0, "checkpoint_path") or NONE)
    if arguments.extra or arguments.has_spread or not isinstance(path, Symbol) or path.parent is None:
        return UNKNOWN_PLACEMENT
    saver, name = path.parent
    if name not in _PATHS:
        return UNKNOWN_PLACEMENT
    return replace(saver.state.get(_SAVED_ON, UNKNOWN_PLACEMENT), made_at=node)
