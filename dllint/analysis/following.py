"""Which calls into the project are worth parsing and running."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.domains.arrays import PLACEMENT, Array, devices
from dllint.domains.data import datasets
from dllint.domains.handles import Handle
from dllint.domains.models import Model
from dllint.domains.variants import VARIANT
from dllint.flow import callables, calls
from dllint.flow.core.knowledge import Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Arguments, Class, Function, Object, Symbol, Table
from dllint.flow.modules import deferred
from dllint.index.names import Package
from dllint.index.vocabulary import Topic
from dllint.libraries.training import lightning
from dllint.syntax.outline import Definition

_USES_MODELS = Topic.MOVE | Topic.TRAIN | Topic.EVAL | Topic.BACKWARD | Topic.LOADER | Topic.WEIGHTS
_SETS_UP = Topic.PROCESS | Topic.START_METHOD | Topic.SEED | Topic.DEFAULT_DEVICE | Topic.RELEASE
# Most library code can reach a move, so that alone makes no goal.
_GOALS = (_USES_MODELS & ~Topic.MOVE) | Topic.DATASET | Topic.TRAINER | Topic.START_METHOD
_DATA = Topic.LOADER | Topic.PIPELINE | Topic.SPLIT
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
        "__exit__",
        "__len__",
        "__bool__",
        "__str__",
        "__repr__",
        "forward",
    )
)


def should_follow(m: Machine, function: Function, arguments: Arguments) -> bool:
    """A call is followed if it can reach a sink, or gets or gives something that is tracked."""
    definition = function.definition
    if definition is None or definition in m.relevant or function.name in _PROTOCOL or m.process is not None:
        return True
    call = _Call(m, function, definition, arguments)
    return (
        call.gets_something_tracked() or call.may_give_something_tracked() or call.reaches(_what_matters(m))
    )


def _what_matters(m: Machine) -> Topic:
    """The topics that make a call worth following.

    A program's functions may find its configs and models among its globals.
    """
    if not m.runs_a_program:
        return _SETS_UP
    for_data = _SETS_UP | Topic.LOADER | Topic.TRAINER | Topic.CONFIG | Topic.LOOKUP
    return for_data | _USES_MODELS | Topic.INPUT if _follows_models(m) else for_data


def _follows_models(m: Machine) -> bool:
    """Models are followed in a program, but not again for each guessed config."""
    variant = m.world.memo.get(VARIANT)
    return m.runs_a_program and (variant is None or variant.is_named)


class _Call:
    def __init__(self, m: Machine, function: Function, definition: Definition, arguments: Arguments) -> None:
        self._m, self._definition, self._arguments = m, definition, arguments
        receiver = arguments.get(0) if function.defined_in else None
        self._owner = receiver if isinstance(receiver, Object) and receiver.cls is not None else None
        self._class = self._owner.cls.definition if self._owner and self._owner.cls else None

    def reaches(self, topics: Topic) -> bool:
        return self._m.index.reaches_on(self._class, self._definition, topics)

    def gets_something_tracked(self) -> bool:
        """Whether something tracked is an argument, or is in a global or attribute that the callee names."""
        m, owner = self._m, self._owner
        given = [found for found in calls.reachable_nearby(m, self._arguments.values()) if found is not owner]
        if any(map(self._is_tracked, given)):
            return True
        if _follows_models(m) and any(isinstance(found.behaviour, Model) for found in self._globals()):
            return True
        if owner is None:
            return False
        # Its constructor was put off, so what it holds cannot be seen yet.
        if owner.pending is not None and self.reaches(_USES_MODELS):
            return True
        if self._is_on_a_dataset() and (m.is_observed or self._fills_a_dataset()):
            return True
        return any(
            self._is_tracked(held) for held in _held_by(m, owner, self._definition) if not _is_raw(held)
        )

    def _fills_a_dataset(self) -> bool:
        """Whether a dataset's method stores something.

        Outside a program, long methods that the dataset calls on itself are left out.
        """
        m = self._m
        is_its_own_work = m.frame.receiver is self._owner and not m.index.is_short(self._definition)
        return (m.runs_a_program or not is_its_own_work) and self.reaches(Topic.STORE)

    def _globals(self) -> Iterator[Object]:
        """The objects in the script's globals that the callee names."""
        m = self._m
        if self._definition.document is m.root.module.document:
            summary = m.index.summary(self._definition)
            names = {chain.partition(".")[0] for chain in (*summary.calls, *summary.reads)}
            values = [m.root.variables[name] for name in sorted(names & m.root.variables.keys())]
            yield from calls.reachable_nearby(m, values, 0)

    def _is_tracked(self, found: Object) -> bool:
        is_used = self._arguments.result_is_used
        if isinstance(found, Array):
            is_placed = found.placement.cpu.possible or found.placement.gpu.possible
            return is_placed or found.traits.batch_of is not None
        if isinstance(found.behaviour, Model) or (isinstance(found, Symbol) and PLACEMENT in found.state):
            return self._may_act_on_a_model()
        if isinstance(found, Table) and found.is_configured:
            return is_used or self.reaches(Topic.STORE)
        if isinstance(found, Function):
            return is_used or found.definition is None or found.definition in self._m.relevant
        if isinstance(found, Class) or (isinstance(found, Table) and found.may_be_registry):
            return is_used
        if self._is_on_a_dataset() and deferred.is_from_a_package(found):
            return True
        return found.behaviour.is_tracked or self._leads_on_through(found)

    def _may_act_on_a_model(self) -> bool:
        may_keep_it = self._m.index.summary(self._definition).stores
        return _follows_models(self._m) or may_keep_it or self.reaches(_USES_MODELS | Topic.TRAINER)

    def _is_on_a_dataset(self) -> bool:
        return self._owner is not None and datasets.is_dataset(self._owner)

    def _leads_on_through(self, first: Object) -> bool:
        """Whether the callee reaches a sink through a method of this object.

        The index cannot see which class a method of an argument or an attribute belongs to.
        """
        m, index = self._m, self._m.index
        pending = [(first, self._definition)]
        for helper, caller in pending:
            cls = helper.cls.definition if helper.cls else None
            names = sorted(index.summary(caller).methods) if cls else []
            for method in (found for name in names if cls for found in index.method(cls, name)):
                if method in m.relevant or index.reaches_on(cls, method, _USES_MODELS):
                    return True
                inner = ((held, method) for held in _held_by(m, helper, method))
                pending += [pair for pair in inner if pair not in pending]
        return False

    def may_give_something_tracked(self) -> bool:
        """Whether the callee may return or store something that is tracked."""
        m = self._m
        index, definition = m.index, self._definition
        if self._arguments.result_is_used and (index.is_short(definition) or index.gives(definition, _MAKES)):
            return True
        if self._arguments.result_is_used and self._gives_what_is_not_made_yet():
            return True
        if m.runs_a_program and index.summary(definition).stores and index.is_short(definition):
            return True
        if m.script is not None and not m.loading and self._changes_a_global():
            return True
        return index.keeps(self._class, definition, _MAKES)

    def _gives_what_is_not_made_yet(self) -> bool:
        """Whether it returns an attribute of an object, not a model, whose constructor was put off."""
        owner, summary = self._owner, self._m.index.summary(self._definition)
        if owner is None or owner.pending is None or isinstance(owner.behaviour, Model):
            return False
        return any(chain.partition(".")[0] in summary.parameters[:1] for chain in summary.returned)

    def _changes_a_global(self) -> bool:
        """Whether the callee changes one of the project's globals, which a worker may read."""
        index = self._m.index
        summary, module = index.summary(self._definition), index.project.module_of(self._definition)
        changed = (index.resolve(module, name) for name in summary.changed)
        return bool(summary.globals) or any(isinstance(found, Definition | Package) for found in changed)


def is_a_goal(m: Machine, function: Function) -> bool:
    """Whether a function leads to a loader's data or, in a program with steps to spare, to any sink."""
    definition = function.definition
    if definition is None or m.process is not None:
        return False
    if function.name == "__init__" and m.index.topic_of(definition.parent) & Topic.DATASET:
        return m.runs_a_program
    if _follows_models(m) and not m.is_on_reserve:
        return definition in m.relevant or m.index.reaches(definition, _GOALS)
    if m.runs_a_program:
        return m.index.reaches(definition, _DATA | Topic.DATASET | Topic.TRAINER | Topic.START_METHOD)
    return m.index.reaches(definition, Topic.START_METHOD) or (
        definition in m.relevant and m.index.reaches(definition, _DATA)
    )


def _held_by(m: Machine, owner: Object, method: Definition) -> list[Object]:
    """What an object holds under the attributes that a method, or the methods that it calls, name."""
    cls = owner.cls.definition if owner.cls else None
    methods = m.index.dispatched(cls, method) if cls else [method]
    named = {name for found in methods for name in owner.attributes.keys() & m.index.summary(found).members}
    values = [owner.attributes[name] for name in sorted(named)]
    return list(calls.reachable_nearby(m, values, 1))


def _is_raw(held: Object) -> bool:
    """Whether this is data or a file. What a method does with its own data is no concern of its caller."""
    return isinstance(held, Array) or isinstance(held.behaviour, Handle)


def should_construct(m: Machine, target: Object, arguments: Arguments) -> bool:
    """Whether a constructor runs now, and is not put off.

    Datasets and data modules are recorded on the way.
    """
    if isinstance(target.behaviour, lightning.DataModule):
        lightning.note_data_module(m, target)
    if datasets.is_dataset(target):
        datasets.note_dataset(m, target)
        datasets.note_split(m, target, arguments.keywords)
        method = callables.method_of(m, target, "__init__")
        datasets.note_given(
            target,
            arguments,
            m.index.summary(method.definition).parameters[1:] if method and method.definition else (),
        )
        return True
    if m.is_reading or m.world.state.get(devices.CONTEXT) is not None:
        return True
    constructor = callables.method_of(m, target, "__init__")
    if constructor is None or constructor.definition is None or constructor.definition in m.relevant:
        return True
    if target.behaviour.is_tracked and not isinstance(target.behaviour, Model):
        return True
    if isinstance(target.behaviour, Model) and _moves_or_switches(m, target, constructor.definition):
        return True
    given = calls.reachable_nearby(m, arguments.values())
    return any(found.behaviour.is_tracked or PLACEMENT in found.state for found in given)


def _moves_or_switches(m: Machine, model: Object, constructor: Definition) -> bool:
    """Whether a constructor may move its own model or switch a mode. Those must keep their turn."""
    cls = model.cls.definition if model.cls else None
    methods = m.index.dispatched(cls, constructor) if cls else [constructor]
    if any(name in ("to", "cuda") for method in methods for name in m.index.summary(method).own_calls):
        return True
    return m.index.reaches(constructor, Topic.EVAL)


def should_read(m: Machine, name: str) -> bool:
    """Whether a call into an installed package is read now, and is not put off."""
    if m.is_reading or m.frame.scope.module.document.is_installed:
        return m.is_reading or not m.index.topic_of(name) & Topic.MODEL
    return bool(m.index.topic_of(name) & (Topic.LOADER | Topic.TRAINER | Topic.DATA_MODULE))


def register(knowledge: Knowledge) -> None:
    knowledge.should_read = should_read
    knowledge.should_follow = should_follow
    knowledge.is_a_goal = is_a_goal
    knowledge.should_construct = should_construct
