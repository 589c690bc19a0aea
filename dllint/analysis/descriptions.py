"""What is known of a value, in words."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis import roles
from dllint.domains import models
from dllint.domains.arrays import PLACEMENT, UNKNOWN_PLACEMENT, VARIES, Array, Placement
from dllint.domains.arrays.devices import available
from dllint.domains.data import datasets
from dllint.domains.facts import Loader
from dllint.domains.handles import HANDLE, Handle
from dllint.domains.loaders import LOADER
from dllint.domains.models import model_devices, model_modes
from dllint.flow import attributes, iteration
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    MISSING,
    Class,
    Const,
    External,
    Function,
    Items,
    Method,
    Object,
    Symbol,
    Table,
    Value,
    constant,
)

_KINDS = {"tensor": "a tensor", "numpy": "a NumPy array", "pil": "a PIL image"}
_ROLES = {"train": "for training", "evaluation": "for evaluation", None: "of no known role"}
_MAX_ITEMS = 4
_MAX_CONSTANT_LENGTH = 40


def describe(m: Machine, value: Value, *, with_items: bool = True) -> str:
    alternatives = (alternative for alternative in m.possible_values(value) if alternative is not MISSING)
    return (
        " or ".join(dict.fromkeys(_described(m, alternative, with_items) for alternative in alternatives))
        or "not given"
    )


def _described(m: Machine, value: Value, with_items: bool) -> str:
    if isinstance(value, Const):
        text = repr(value.value)
        return text if len(text) <= _MAX_CONSTANT_LENGTH else f"a long {type(value.value).__name__}"
    if isinstance(value, External):
        return f"`{value.name}`"
    if isinstance(value, Method):
        return f"the method `{value.function.name}`"
    if isinstance(value, Function | Class):
        kind = ("local " if value.is_local else "") + type(value).__name__.lower()
        return "a lambda" if value.name == "<lambda>" else f"the {kind} `{value.name}`"
    if isinstance(value, Items):
        return _sequence(m, value) if with_items and value.items else f"a {value.kind}"
    if isinstance(value, iteration.Iterator):
        return "a generator" if value.type_name == "generator" else "an iterator"
    if isinstance(value, Table):
        return "a dict"
    if isinstance(value, Array):
        return _array(m, value)
    return _object(m, value) if isinstance(value, Object) else "a module of the project"


def _sequence(m: Machine, sequence: Items) -> str:
    shown = [describe(m, item, with_items=False) for _, item in sequence.items[:_MAX_ITEMS]]
    if len(sequence.items) > _MAX_ITEMS or not sequence.is_exact:
        shown.append("...")
    return f"a {sequence.kind} of [{'; '.join(shown)}]"


def _array(m: Machine, array: Array) -> str:
    traits = array.traits
    text = _KINDS.get(traits.kind or "", "an array") if traits.is_plain else "data"
    if traits.dtype is not None:
        text += f" of {traits.dtype}"
    if traits.shape is not None:
        lengths = ("varying" if n == VARIES else "?" if n is None else str(n) for n in traits.shape)
        text += f" with shape ({', '.join(lengths)})"
    if traits.batch_of is not None:
        text += " from a loader"
    where = _placement(m, array.placement)
    return text if traits.kind in ("numpy", "pil") else f"{text}, {where}"


def _placement(m: Machine, placement: Placement) -> str:
    known = {"an accelerator": placement.gpu, "the CPU": placement.cpu}
    placements = [name for name, guard in known.items() if guard.meets(m.guard)]
    # Where the machine has no accelerator, a move to one does not return.
    if not (m.guard & available(m)).implies(placement.gpu | placement.cpu):
        placements.append("an unknown device")
    return f"on {' or '.join(placements)}"


def _object(m: Machine, found: Object) -> str:
    name = found.cls.name if found.cls else found.type_name.rpartition(".")[2]
    named = f" `{name}`" if name else ""
    if LOADER in found.state:
        return "a loader"
    if isinstance(found.behaviour, models.Model):
        return (
            f"a model{named} {_placement(m, model_devices.placement_of(m, found))}, in {_mode(m, found)} mode"
        )
    if datasets.is_dataset(found):
        return f"a dataset{named} {_ROLES[roles.role_of_dataset(found)]}"
    if handle := found.behaviour if isinstance(found.behaviour, Handle) else found.memo.get(HANDLE):
        return f"{handle.description}, which cannot be pickled"
    if PLACEMENT in found.state:
        return f"something {_placement(m, found.state.get(PLACEMENT, UNKNOWN_PLACEMENT))}"
    if isinstance(found, Symbol) and found.default is not None:
        return f"the option `{found.label}` (default {describe(m, found.default)})"
    return f"an instance of{named}" if name else "unknown" if found.gap else "plain data of unknown value"


def _mode(m: Machine, model: Object) -> str:
    mode = model_modes.mode_of(m, model)
    names = {True: "training", False: "evaluation"}
    return " or ".join(
        dict.fromkeys(names.get(constant(one), "an unknown") for one in m.possible_values(mode))
    )


def about_loader(m: Machine, loader: Loader) -> Iterator[str]:
    yield f"it is {_ROLES[roles.role_of_loader(m, loader)]}"
    yield f"its number of workers is {loader.workers.description}"
    if (working := loader.guard & loader.workers.some).possible:
        methods = {"spawn": loader.may_spawn, "fork": loader.may_fork}
        possible = [name for name, when in methods.items() if when.meets(working)]
        yield f"they start by {' or '.join(possible) or 'a method that their system lacks'}"
    yield "it is iterated" if loader.was_iterated else "no loop over it is in sight"


def held_by(dataset: Object) -> dict[str, Value]:
    attributes.initialise(dataset)
    return {name: value for name, value in dataset.attributes.items() if isinstance(name, str)}
