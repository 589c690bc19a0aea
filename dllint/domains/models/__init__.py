"""What a model is, whether or not its class is in sight: its parts, its holders and its weights."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains.arrays import PLACEMENT, Array, Placement
from dllint.flow import attributes, calls
from dllint.flow.core import aliases
from dllint.flow.core.guards import Guard
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import Object, Symbol, Value
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node


@dataclass(frozen=True)
class Saved:
    """Something is written whole to a file of a known name."""

    value: Object
    file: str
    node: Node
    guard: Guard
    mode: Value


# On an unknown: it has been used as only a model is.
IS_MODEL = Slot[bool](is_distinctive=True)
# On an unknown: it has been used as only a `torch.nn.Module` is, and no predictor that wraps one.
IS_MODULE = Slot[bool]()
# The name of the file that an unknown came out of, if that is known.
LOADED_FROM = Slot[str](is_distinctive=True)
# The model has been given trained weights: from a checkpoint, or any.
IS_RESTORED = Slot[bool]()
IS_LOADED = Slot[bool]()
# The model is a library's, and which layers it has is not known.
HAS_UNSEEN_LAYERS = Slot[bool]()
# The module only spreads the model that it holds over devices.
IS_WRAPPER = Slot[bool]()
# Some of its weights have been replaced with tensors that may be of any type.
HAS_OTHER_WEIGHTS = Slot[bool]()
# The modules that hold this one.
PARENTS = Slot[list[Object]](is_distinctive=True)
TRAINING = Slot[Value]()
HAS_WEIGHTS = Slot[bool]()
HAS_MOVED_PARTS = Slot[bool]()
# The model moves its own inputs, as `DataParallel` does.
SCATTERS = Slot[bool]()
# "dropout" or "batch norm".
MODE_DEPENDENCE = Slot[str | None]()
# An optimizer has the model's parameters.
IS_OPTIMIZED = Slot[bool]()
# When a framework first trained the model.
FITTED_AT = Slot[int]()
# The program says which of the model's weights learn.
HAS_CHOSEN_WEIGHTS = Slot[bool]()
# On an unknown: the model whose parameters it is, or is one of.
PARAMETERS_OF = Slot[Object]()
# On a model that stands for many: the models that it stands for.
MEMBERS = Slot[list[Object]]()
# Other objects that may be this very model, and so lose what is known of them when it changes.
ALIASES = Slot[list[Object]]()
# Slots of the world.
HAS_LOADED = Slot[bool]()
HAS_OPTIMIZER = Slot[bool]()


class Model(Behaviour):
    """A module of a network. `libraries/torch/nn.py` has what one does."""

    topic = Topic.MODEL
    is_tracked = True
    is_whole = True


def is_model(value: Value) -> bool:
    return isinstance(value, Object) and (isinstance(value.behaviour, Model) or IS_MODEL in value.memo)


def as_model(value: Value) -> Value:
    """The result of `.to()` on an unknown is that unknown, if it turns out to be a model."""
    return value.subject if isinstance(value, Array) and value.subject is not None else value


def ancestors(model: Object) -> list[Object]:
    """The model and every module that holds it."""
    chain = [model]
    for member in chain:
        chain += [holder for holder in holders_of(member) if holder not in chain]
    return chain


def holders_of(part: Object) -> list[Object]:
    holders = part.memo.get(PARENTS, [])
    # An unknown attribute of a model is a part of it.
    source = part
    while isinstance(source, Symbol) and source.parent is not None:
        source = source.parent[0]
        if isinstance(found := as_model(source), Object) and is_model(found):
            return [*holders, found]
    return holders


def adopt(m: Machine, parent: Object, part: Value) -> None:
    for alternative in m.possible_values(part):
        child = as_model(alternative)
        if isinstance(child, Object) and child is not parent:
            child.memo.setdefault(PARENTS, []).append(parent)
            if child.memo.get(SCATTERS):
                parent.memo[SCATTERS] = True
            placement = child.state.get(PLACEMENT)
            if placement is not None and (
                not isinstance(placement, Placement) or not m.guard.implies(placement.cpu)
            ):
                note_moved_part(parent)
            if child.memo.get(HAS_MOVED_PARTS):
                note_moved_part(parent)


def parts_of(m: Machine, model: Object) -> list[Object]:
    attributes.initialise(model)
    held = calls.reachable_nearby(m, list(model.attributes.values()))
    return [
        part for part in held if model in part.memo.get(PARENTS, ()) and not isinstance(part, Array | Symbol)
    ]


def has_weights(m: Machine, model: Object, depth: int = 0) -> bool:
    if model.memo.get(HAS_WEIGHTS):
        return True
    if MEMBERS in model.memo:
        return all(has_weights(m, member, depth) for member in model.memo[MEMBERS])
    return depth < 4 and any(has_weights(m, part, depth + 1) for part in parts_of(m, model))


def may_have_weights(m: Machine, model: Object, depth: int = 0) -> bool:
    """Whether a model has weights, or holds layers that were taken out of a network that has."""
    if has_weights(m, model):
        return True
    held = calls.reachable_nearby(m, list(model.attributes.values()))
    layers = [part for part in held if isinstance(part, Symbol) and model in part.memo.get(PARENTS, ())]
    sources = [source for layer in layers for source in aliases.candidates(layer)]
    if any(whole.memo.get(HAS_WEIGHTS) for source in sources for whole in ancestors(source)):
        return True
    return depth < 4 and any(may_have_weights(m, part, depth + 1) for part in parts_of(m, model))


def note_loaded(m: Machine, model: Object, *, is_restored: bool) -> None:
    m.world.memo[HAS_LOADED] = True
    for member in ancestors(model):
        member.memo[IS_LOADED] = True
        if is_restored:
            member.memo[IS_RESTORED] = True


def note_chosen_weights(target: Object) -> None:
    """Notes that `requires_grad` is set on a module, or on what may be a module's parameters."""
    candidates = aliases.candidates(target) if isinstance(target, Symbol) else []
    for found in (target, *candidates):
        for member in ancestors(found.memo.get(PARAMETERS_OF, found)):
            member.memo[HAS_CHOSEN_WEIGHTS] = True


def note_moved_part(parent: Object) -> None:
    for member in ancestors(parent):
        member.memo[HAS_MOVED_PARTS] = True
