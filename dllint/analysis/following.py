"""Which calls into the project are worth parsing and running."""

from __future__ import annotations

from dllint.domains import datasets, devices
from dllint.domains.arrays import PLACE, Array
from dllint.domains.handles import Handle
from dllint.domains.models import Model
from dllint.flow import calls, definitions
from dllint.flow.knowledge import Knowledge
from dllint.flow.machine import Machine
from dllint.flow.values import Arguments, Choice, Function, Object, Symbol, Table
from dllint.index.project import Package
from dllint.index.vocabulary import Topic
from dllint.libraries.training import lightning
from dllint.syntax.outline import Piece

_USES_MODELS = Topic.MOVE | Topic.TRAIN | Topic.EVAL | Topic.BACKWARD | Topic.LOADER | Topic.WEIGHTS
_SETS_UP = Topic.PROCESS | Topic.START_METHOD | Topic.SEED
# A program's functions may find its models and configs among its globals.
_MATTERS_TO_PROGRAMS = _SETS_UP | _USES_MODELS | Topic.TRAINER | Topic.CONFIG | Topic.LOOKUP
# Most library code can reach a move, so that alone makes no goal.
_GOALS = (_USES_MODELS & ~Topic.MOVE) | Topic.DATASET | Topic.TRAINER
# Making something that is tracked.
_MAKES = (
    Topic.DATASET
    | Topic.SPLIT
    | Topic.SAMPLER
    | Topic.PIPELINE
    | Topic.TRANSFORM
    | Topic.DATA_MODULE
    | Topic.OPTION
    | Topic.LOOKUP
    | Topic.UNPICKLABLE
    | Topic.MODEL
    | Topic.DEVICE
    | Topic.INPUT
    | Topic.TENSOR
)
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
        "__len__",
        "__bool__",
        "__str__",
        "__repr__",
        "forward",
    )
)


def should_follow(m: Machine, function: Function, arguments: Arguments) -> bool:
    """If it can reach a sink, or gets or gives something that is tracked. The steps spent play no part."""
    piece = function.piece
    if piece is None or piece in m.relevant or function.name in _PROTOCOL or m.process is not None:
        return True
    call = _Call(m, function, piece, arguments)
    matters = _MATTERS_TO_PROGRAMS if m.runs_a_program else _SETS_UP
    return call.gets_something_tracked() or call.may_give_something_tracked() or call.reaches(matters)


class _Call:
    def __init__(self, m: Machine, function: Function, piece: Piece, arguments: Arguments) -> None:
        self._m, self._piece, self._arguments = m, piece, arguments
        receiver = arguments.get(0) if function.defined_in else None
        self._owner = receiver if isinstance(receiver, Object) and receiver.cls is not None else None
        self._class = self._owner.cls.piece if self._owner and self._owner.cls else None

    def reaches(self, topics: Topic) -> bool:
        return self._m.index.reaches_on(self._class, self._piece, topics)

    def gets_something_tracked(self) -> bool:
        """As an argument, or in an attribute that the method names."""
        m, owner = self._m, self._owner
        given = [found for found in calls.reachable_nearby(m, self._arguments.values()) if found is not owner]
        if any(map(self._is_tracked, given)):
            return True
        if owner is None:
            return False
        if datasets.is_dataset(owner) and (m.is_observed or self.reaches(Topic.STORE)):
            return True
        return any(self._is_tracked(held) for held in _held_by(m, owner, self._piece) if not _is_raw(held))

    def _is_tracked(self, found: Object) -> bool:
        if isinstance(found, Array):
            return found.place.cpu.possible or found.traits.batch_of is not None
        if isinstance(found.behaviour, Model) or (isinstance(found, Symbol) and PLACE in found.state):
            return self.reaches(_USES_MODELS | Topic.TRAINER)
        if isinstance(found, Table) and found.is_configured:
            return self._arguments.result_is_used or self.reaches(Topic.STORE)
        if isinstance(found, Function):
            return found.piece is None or found.piece in self._m.relevant
        return found.behaviour.is_tracked or self._leads_on_through(found)

    def _leads_on_through(self, first: Object) -> bool:
        """The index cannot see which class a method of an argument or an attribute belongs to."""
        m, index = self._m, self._m.index
        pending = [(first, self._piece)]
        for helper, caller in pending:
            cls = helper.cls.piece if helper.cls else None
            names = sorted(index.entry(caller).methods) if cls else []
            for method in (found for name in names if cls for found in index.method(cls, name)):
                if method in m.relevant or index.reaches_on(cls, method, _USES_MODELS):
                    return True
                inner = ((held, method) for held in _held_by(m, helper, method))
                pending += [pair for pair in inner if pair not in pending]
        return False

    def may_give_something_tracked(self) -> bool:
        """By its result, or by storing it."""
        m = self._m
        index, piece = m.index, self._piece
        if self._arguments.result_is_used and (index.is_short(piece) or index.gives(piece, _MAKES)):
            return True
        if m.script is not None and not m.loading and self._changes_a_global():
            return True
        return index.keeps(self._class, piece, _MAKES)

    def _changes_a_global(self) -> bool:
        """One of the project's, which a worker may read."""
        index = self._m.index
        entry, module = index.entry(self._piece), index.project.module_of(self._piece)
        changed = (index.resolve(module, name) for name in entry.changed)
        return bool(entry.globals) or any(isinstance(found, Piece | Package) for found in changed)


def is_a_goal(m: Machine, function: Function) -> bool:
    """It leads to a sink or constructs a dataset; or, in a program, leads to one or to a model's use."""
    piece = function.piece
    if piece is None or piece in m.relevant:
        return piece is not None
    if m.process is not None:
        return False
    if function.name == "__init__" and m.index.topic_of(piece.parent) & Topic.DATASET:
        return True
    return m.runs_a_program and m.index.reaches(piece, _GOALS)


def _held_by(m: Machine, owner: Object, method: Piece) -> list[Object]:
    """What an object holds under the attributes that its method names, or one that this calls."""
    cls = owner.cls.piece if owner.cls else None
    methods = m.index.dispatched(cls, method) if cls else [method]
    named = {name for found in methods for name in owner.attributes.keys() & m.index.entry(found).members}
    values = [owner.attributes[name] for name in sorted(named)]
    values += [option for value in values if isinstance(value, Choice) for _, option in value.options]
    return [value for value in values if isinstance(value, Object)]


def _is_raw(held: Object) -> bool:
    """Data, or a file of it. What a method does with its own is no concern of its caller's."""
    return isinstance(held, Array) or isinstance(held.behaviour, Handle)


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
