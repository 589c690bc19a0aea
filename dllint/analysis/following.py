"""Which calls into the project are worth parsing and running."""

from __future__ import annotations

from functools import partial

from dllint.domains import datasets, devices
from dllint.domains.arrays import PLACE, Array
from dllint.domains.loaders import IS_SENDING, LOADER
from dllint.domains.models import Model
from dllint.domains.survey import project_uses
from dllint.flow import calls, definitions
from dllint.flow.knowledge import Knowledge
from dllint.flow.machine import Machine
from dllint.flow.values import Arguments, Function, Object, Symbol, Table
from dllint.index.project import Package
from dllint.index.vocabulary import Topic
from dllint.libraries.stdlib.platforms import PLATFORM_NAMES
from dllint.libraries.training import lightning
from dllint.syntax.outline import Piece

# Once calls that lead to no root have cost this much, only those that reach data are followed.
_SPECULATION_STEPS = 8_000
# The same for those that get a config, since what they reach is chosen there.
_CONFIGURED_STEPS = 30_000
_DATA = (
    Topic.LOADER
    | Topic.DATASET
    | Topic.SPLIT
    | Topic.SAMPLER
    | Topic.PIPELINE
    | Topic.TRANSFORM
    | Topic.OPTION
    | Topic.CONFIG
    | Topic.LOOKUP
)
_USES_MODELS = Topic.MOVE | Topic.TRAIN | Topic.EVAL | Topic.BACKWARD | Topic.LOADER | Topic.WEIGHTS
_PROCESSES = Topic.PROCESS | Topic.START_METHOD
_WORTH_STORING = _DATA | Topic.UNPICKLABLE | Topic.MODEL | Topic.DEVICE
# Python or a library calls these, and the object is of no use without them.
_PROTOCOL = frozenset(
    (
        "__init__",
        "__post_init__",
        "__getstate__",
        "__getattr__",
        "prepare_data",
        "setup",
        "__call__",
        "__iter__",
        "__next__",
        "__enter__",
        "forward",
    )
)


def is_a_goal(m: Machine, function: Function) -> bool:
    return function.piece in m.relevant or _builds_a_dataset(m, function)


def _builds_a_dataset(m: Machine, function: Function) -> bool:
    """In a whole program, where what the dataset holds is what a real loader gets."""
    owner = (
        function.piece.parent if function.piece and function.name == "__init__" and m.runs_a_program else None
    )
    return owner is not None and bool(m.index.topic_of(owner) & Topic.DATASET)


def should_follow(m: Machine, function: Function, arguments: Arguments) -> bool:
    piece = function.piece
    if piece is None or piece in m.relevant or function.name in _PROTOCOL or m.process is not None:
        return True
    receiver = arguments.get(0) if function.defined_in else None
    owner = receiver if isinstance(receiver, Object) and receiver.cls is not None else None
    given = [found for found in calls.reachable_nearby(m, arguments.values()) if found is not receiver]
    reaches = partial(m.index.reaches_on, owner.cls.piece if owner and owner.cls else None, piece)
    if _is_handed_something(m, piece, given):
        return True
    held = [] if owner is None else _within_reach(m, owner, piece)
    if any(LOADER in found.state for found in held):
        return True
    if owner is not None and datasets.is_dataset(owner) and (m.is_observed or reaches(Topic.STORE)):
        return True
    is_for_a_worker = (m.runs_a_program and m.world.memo.get(IS_SENDING)) or any(
        _builds_a_dataset(m, caller) for caller in m.running
    )
    if is_for_a_worker and (arguments.result_is_used or reaches(Topic.STORE)):
        return True
    is_model = owner is not None and isinstance(owner.behaviour, Model)
    is_configured = any(isinstance(found, Table) and found.is_configured for found in (*given, *held))
    is_open = is_configured and not is_model and m.steps_aside < _CONFIGURED_STEPS
    has_a_callback = any(isinstance(found, Function) for found in given)
    if is_open and (arguments.result_is_used or has_a_callback or reaches(Topic.STORE | _DATA)):
        return True
    if project_uses(m, Topic.PARALLEL) and len(m.running) < 3 and m.index.is_about(piece, Topic.SEED):
        return True
    is_spent = m.steps_aside > (_SPECULATION_STEPS if m.script else _SPECULATION_STEPS // 3)
    if is_spent:
        wanted = _DATA * arguments.result_is_used | _PROCESSES
        is_a_test = arguments.result_is_used and not arguments.positional and _asks_for_the_platform(m, piece)
        return is_a_test or (m.allowance_end is None and reaches(Topic(wanted)))
    if m.script is not None and not m.loading and _changes_a_global(m, piece):
        return True
    if arguments.result_is_used or reaches(_USES_MODELS | _PROCESSES | Topic.CONFIG):
        return True
    # Left unread, it would make the model's device and mode unknown.
    if any(isinstance(found.behaviour, Model) for found in held):
        return True
    return reaches(Topic.STORE) and (is_model or reaches(_WORTH_STORING))


def _asks_for_the_platform(m: Machine, function: Piece) -> bool:
    """Such as `is_windows()`. Left unread, it would not agree with the program's other tests."""
    entry, module = m.index.entry(function), m.project.module_of(function)
    targets = (m.index.resolve(module, chain) for chain in sorted(entry.reads | entry.calls))
    return any(isinstance(target, str) and target.startswith(PLATFORM_NAMES) for target in targets)


def _changes_a_global(m: Machine, function: Piece) -> bool:
    """One of the project's, which a worker may read."""
    entry, module = m.index.entry(function), m.project.module_of(function)
    return "global" in entry.reads or any(
        isinstance(m.index.resolve(module, name), Piece | Package) for name in sorted(entry.changed)
    )


def _within_reach(m: Machine, receiver: Object, method: Piece) -> list[Object]:
    """What an object holds under the attributes that its method names, or one that this calls."""
    cls = receiver.cls.piece if receiver.cls else None
    methods = m.index.dispatched(cls, method) if cls else [method]
    named = {name for found in methods for name in receiver.attributes.keys() & m.index.entry(found).members}
    values = (receiver.attributes[name] for name in sorted(named))
    every = (option for value in values for _, option in getattr(value, "options", [(None, value)]))
    return [option for option in every if isinstance(option, Object)]


def _is_handed_something(m: Machine, piece: Piece, given: list[Object]) -> bool:
    for found in given:
        if isinstance(found, Array):
            if found.place.cpu.possible or found.traits.batch_of:
                return True
        elif isinstance(found.behaviour, Model) or (isinstance(found, Symbol) and PLACE in found.state):
            if m.index.reaches(piece, _USES_MODELS):
                return True
        elif found.behaviour.is_tracked or (isinstance(found, Function) and found.piece is None):
            return True
    return False


def should_construct(m: Machine, target: Object, arguments: Arguments) -> bool:
    if isinstance(target.behaviour, lightning.DataModule):
        lightning.note_data_module(m, target)
    if datasets.is_dataset(target):
        datasets.note_dataset(m, target)
        datasets.note_split(m, target, arguments.keywords)
        method = definitions.method_of(m, target, "__init__")
        datasets.note_given(
            target, arguments, m.index.entry(method.piece).parameters[1:] if method and method.piece else ()
        )
        return True
    if m.world.state.get(devices.CONTEXT) is not None:
        return True
    constructor = definitions.method_of(m, target, "__init__")
    if constructor is None or constructor.piece is None or constructor.piece in m.relevant:
        return True
    if target.behaviour.is_tracked and not isinstance(target.behaviour, Model):
        return True
    given = calls.reachable_nearby(m, arguments.values())
    return any(found.behaviour.is_tracked or PLACE in found.state for found in given)


def register(knowledge: Knowledge) -> None:
    knowledge.should_follow = should_follow
    knowledge.is_a_goal = is_a_goal
    knowledge.should_construct = should_construct
