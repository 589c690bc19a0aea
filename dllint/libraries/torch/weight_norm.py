"""Weight normalization, which keeps a layer from being sent to a worker until it is removed."""

from __future__ import annotations

from dllint.domains.handles import Handle
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Object, Symbol, Value
from dllint.index.vocabulary import Topic

_NORMED = Handle("a module under `weight_norm`", picklable_once_closed=True)
# On `m.world`, all the normed layers. On a layer, the handle that stands for it since it was normed.
_LAYERS = Slot[list[Object]]()


def _apply(m: Machine, name: str, arguments: Arguments) -> Value | None:
    layer = _NORMED.opened(m, name, arguments)
    m.world.memo.setdefault(_LAYERS, []).append(layer)
    if isinstance(original := arguments.get(0, "module"), Object):
        original.memo[_LAYERS] = [layer]
    return layer


def _remove(m: Machine, name: str, arguments: Arguments) -> Value | None:
    given = arguments.get(0, "module") or NONE
    for alternative in m.possible_values(given):
        if isinstance(alternative, Symbol):
            # An unknown may be any normed layer, as in a loop over `modules()`.
            layers = m.world.memo.get(_LAYERS, [])
        else:
            layers = alternative.memo.get(_LAYERS, [alternative]) if isinstance(alternative, Object) else []
        for layer in layers:
            if layer.behaviour is _NORMED:
                _NORMED.exit(m, layer)
    return given


def register(knowledge: Knowledge) -> None:
    applying = each("torch.nn.utils.", "weight_norm parametrizations.weight_norm")
    knowledge.function(_apply, *applying, topic=Topic.UNPICKLABLE)
    removing = each("torch.nn.utils.*.", "remove_weight_norm remove_parametrizations")
    knowledge.function(_remove, *removing, topic=Topic.RELEASE)
    knowledge.about(Topic.RELEASE, ".remove_weight_norm()")
