"""The state of one root's run.

Both arms of a branch run on the same heap, one after the other. Each write holds only under the guard of the
code that made it, so nothing is copied or joined.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar, overload

from dllint.flow.core.allowances import Allowance, Cost
from dllint.flow.core.guards import ALWAYS, DROPPED, NEVER, Atom, Budget, Guard, any_of
from dllint.flow.core.joins import MAX_GUARD_NODES, any_among, joined
from dllint.flow.core.knowledge import Behaviour, Knowledge
from dllint.flow.core.platforms import Platform
from dllint.flow.core.slots import Slot, Slots
from dllint.flow.core.values import (
    FALSE,
    MISSING,
    NONE,
    TRUE,
    Alternative,
    Arguments,
    Choice,
    Const,
    Function,
    Gap,
    Object,
    Stack,
    Symbol,
    Value,
)
from dllint.index.index import Index
from dllint.source.decoding import Unreadable
from dllint.syntax.outline import Definition
from dllint.syntax.parsing import statements_of
from dllint.syntax.tree import FunctionDef, Loop, Node

if TYPE_CHECKING:
    from dllint.flow.scopes import Scope

T = TypeVar("T")
AnyObject = TypeVar("AnyObject", bound=Object)

# Is told of each call once it has been made: what was called, with what, and the result.
Tracer = Callable[["Machine", Value, Arguments, Value], None]

MAX_PATH_NODES = 40
OPERATIONS_PER_STEP, _FREE_OPERATIONS_PER_STEP = 20, 6
_PACKAGE_STEPS = 6_000
_ABSENT = object()


@dataclass
class Frame:
    """The code that is running: a call of a function, or the body of a module or class."""

    scope: Scope
    function: Function | None = None
    receiver: Value | None = None
    returns: list[Alternative] = field(default_factory=list)
    yields: list[Alternative] = field(default_factory=list)
    at_yield: Callable[[Value], None] | None = None


@dataclass(eq=False)
class LoopRun:
    """One loop in progress."""

    node: Loop
    # The body runs once, to stand for any number of rounds.
    is_open: bool = True
    # The loop's source is being evaluated.
    is_starting: bool = True
    # The objects, such as loaders, that a library saw the loop iterate.
    sources: list[Object] = field(default_factory=list)
    # When the loop has been left by `break`, and when this round has been left by `continue`.
    broken: Guard = NEVER
    continued: Guard = NEVER
    # When its body comes to its end, and when to a `continue`.
    finishing: tuple[Guard, Guard] = (NEVER, NEVER)


@dataclass
class Catcher:
    """Running code that catches exceptions of these names."""

    names: tuple[str, ...]
    # When an exception is known to have come to this catcher.
    caught: Guard = NEVER


class Machine:
    """The state of one run, which all code calls `m`."""

    # The code that is running now.
    frame: Frame

    def __init__(
        self, index: Index, knowledge: Knowledge, relevant: Container[Definition], steps: int, reserve: int
    ) -> None:
        self.index = index
        self.project = index.project
        self.knowledge = knowledge
        # Definitions that are roots themselves, or lead to one.
        self.relevant = relevant
        self.budget = Budget(steps, steps * OPERATIONS_PER_STEP)
        # With fewer steps left than this, little is followed but what leads to a loader.
        self.reserve = reserve
        # With no more operations on guards left than this, the run is on its reserve too.
        self._reserved_operations = (
            self.budget.operations_left - (steps - reserve) * _FREE_OPERATIONS_PER_STEP
        )
        # The budget has been used up, so a function or the whole root was cut short.
        self.ran_out = False
        # The steps that are left for installed packages, which take none from the project.
        self.package_steps = _PACKAGE_STEPS
        # While a package's code runs: the value of `budget.left` at which it must stop.
        self.reading_until: int | None = None
        # A call into a package that was put off is being made, so all that this calls is read.
        self.is_reading = False
        # The condition under which the current statement runs.
        self.guard = ALWAYS
        # The condition under which the program has not raised or exited so far.
        self.alive = ALWAYS
        # The condition under which the function that has just ended did not raise.
        self.returned_on = ALWAYS
        # The calls in progress, the functions that they run, and the loops in progress: all outermost first.
        self.stack: Stack = ()
        self.running: list[Function] = []
        self.loops: list[LoopRun] = []
        # The `except` clauses and their like that are in force, innermost last.
        self.catchers: tuple[Catcher, ...] = ()
        # The run of the worker that is being interpreted, or None in the main process.
        self.process: object = None
        # The observer is told of the main process's reads too, and not only of a worker's.
        self.is_observed = False
        # The scope of each module that has been entered, by path. The root's is first.
        self.modules: dict[str, Scope] = {}
        # Every object of the heap, for `release`.
        self._made: list[Object] = []
        # The object in whose slots libraries keep the state of the whole program.
        self.world = self.new(Object(), Behaviour(), None)
        self.platform = Platform(self.budget, self.world)
        # Whether the script is the main program, and not a worker's import of it.
        self.is_main = Atom(self.budget, None, None).choose(ALWAYS, NEVER)
        # The module whose top level is the root, if that is a script.
        self.script: Scope | None = None
        # The function or class that is the root, if it is no program; and what running the root gave.
        self.root_definition: Definition | None = None
        self.returned: Value = NONE
        # What the run has established, for the rules.
        self.facts: list[object] = []
        # The functions and classes that running code has made, such as callbacks.
        self.defined: list[Object] = []
        # Every place where the analysis gave up on a value.
        self.gaps: list[Gap] = []
        # The gaps that no one value can carry, and so bear on the whole run.
        self.limits: list[Gap] = []
        # Definitions that lead to a root, with why a call of each was not followed.
        self.passed_over: dict[Definition, str] = {}
        # Is told of each call, for `dllint explain`.
        self.tracer: Tracer | None = None
        # The project's functions that were run from a real call.
        self.followed: set[Definition] = set()
        # The followed functions that a program gave an argument of which the run had lost the trail.
        self.guessed: set[Definition] = set()
        # The project's definitions that did not parse, each with the reason.
        self.unreadable: dict[Definition, Unreadable] = {}
        # How many calls into the project have been passed over.
        self.skipped_calls = 0
        # How many lazy loads of globals are in progress, one inside the other.
        self.loading = 0
        # The function whose call is being passed over just now.
        self.skipping: Function | None = None
        # Code is run for what it stores in a registry, so every call is followed.
        self.is_registering = False
        # The instances whose constructors were put off and are running only now.
        self.constructing_late: tuple[Object, ...] = ()
        # The calls and inner functions that have been evaluated.
        self.evaluated: set[Node] = set()
        # What the runs of each function have cost so far.
        self.costs: dict[FunctionDef, Cost] = {}
        # The allowance of the call in progress, if that leads to no sink.
        self.allowance: Allowance | None = None
        # How often a test has had to look at each alternative of a choice.
        self.tests_of_choices = 0
        # How often a choice has lost some of what tells its alternatives apart.
        self.widenings = 0
        # The last number that `tick` gave.
        self._events = 0
        # Inside a sandbox: the table, key and old value of each write, so that it can be undone.
        self._journal: list[tuple[dict[Any, Any], Any, object]] | None = None

    def release(self) -> None:
        """Frees the heap.

        It is all cycles, and cutting them is cheaper than having the collector find them.
        """
        self.budget.release()
        for made in self._made:
            vars(made).clear()
        for scope in self.modules.values():
            scope.variables.clear()
        vars(self).clear()

    # Making things

    def atom(self, default: bool | None = None, subject: object = None) -> Guard:
        """The guard of a new yes-or-no question."""
        is_setting = type(subject) is Symbol and subject.is_option and not subject.is_assumed
        is_about_data = default is None and subject is not self.world and not is_setting
        return Atom(self.budget, default, subject, is_about_data).choose(ALWAYS, NEVER)

    def tick(self) -> int:
        """A number that tells which of two events came later."""
        self._events += 1
        return self._events

    def question(self, subject: Object, key: Any, default: bool | None = None) -> Guard:
        """An atom that is the same whenever this is asked of this object."""
        if key not in subject.answers:
            asked = subject.answers[key] = self.atom(default, subject)
            asked.atom.may_limit = key == "truth" or (type(key) is tuple and key[0] == "above")
        return subject.answers[key]

    def new(self, made: AnyObject, behaviour: Behaviour, origin: Node | None) -> AnyObject:
        self._made.append(made)
        made.behaviour = behaviour
        made.origin = origin
        made.stack = self.stack
        made.born = self.guard
        made.process = self.process
        if self.loops:
            made.loops = tuple(self.loops)
        return made

    def unknown(self, origin: Node | None, label: str = "", gap: Gap | None = None) -> Symbol:
        symbol = self.new(Symbol(), self.knowledge.unknown, origin)
        symbol.label, symbol.gap = label, gap
        return symbol

    def give_up(
        self, reason: str, node: Node | None, *, is_limit: bool = False, is_cut_short: bool = False
    ) -> Gap:
        """Records why a value is not known. The caller puts the gap on that value."""
        self.gaps.append(Gap(reason, node, is_limit, is_cut_short))
        return self.gaps[-1]

    def stop_looking(self, reason: str, node: Node | None) -> None:
        """Records a limit that may have hidden anything. `node` is where, if that could be a whole loader."""
        node = None if node and node.definition.document.is_installed else node
        if (gap := self.give_up(reason, node)) not in self.limits:
            self.limits.append(gap)

    def option(self, origin: Node | None, label: str, default: Value | None) -> Value:
        """A value that the user may set."""
        symbol = self.unknown(origin, label)
        symbol.is_option = True
        if default is None or isinstance(default, Const):
            symbol.default = default
            return symbol
        if isinstance(default, Symbol):
            return default
        return self.either(self.atom(default=True), default, symbol)

    def boolean(self, guard: Guard) -> Value:
        if guard.is_larger_than(MAX_GUARD_NODES):
            guard = self.stand_in(guard)
        if guard is ALWAYS or guard is NEVER:
            return TRUE if guard is ALWAYS else FALSE
        return Choice(((guard, TRUE), (~guard, FALSE)))

    def parse(self, definition: Definition) -> list[Node]:
        self.project.note_text(definition)
        try:
            return statements_of(definition)
        except Unreadable as problem:
            if not definition.document.is_installed:
                self.unreadable[definition] = problem
            return []

    # Choices

    def alternatives(self, value: Value, within: Guard | None = None) -> list[Alternative]:
        """What a value can be here, each with the full guard under which it is."""
        within = self.guard if within is None else within
        if type(value) is not Choice:
            return [(within, value)]
        return [
            (both, alternative)
            for guard, alternative in value.alternatives
            if (both := guard & within) is not NEVER
        ]

    def possible_values(self, value: Value) -> list[Value]:
        """What a value can be here, without the guards."""
        if type(value) is not Choice:
            return [value]
        return [alternative for guard, alternative in value.alternatives if guard.meets(self.guard)]

    def narrow(self, value: Value) -> Value:
        """The value without the alternatives that cannot hold under the current guard."""
        if type(value) is not Choice:
            return value
        here = self.guard
        if value.latest is not None and here.implies(value.latest[0]):
            return self.narrow(value.latest[1])
        if len(value.alternatives) == 1:
            return value.alternatives[0][1]
        if value.narrowed is not None and value.narrowed[0] is here:
            return value.narrowed[1]
        left = [alternative for alternative in value.alternatives if alternative[0].meets(here)]
        if len(left) == len(value.alternatives):
            return value
        value.narrowed = here, self.choice(left, here)
        return value.narrowed[1]

    def either(self, guard: Guard, yes: Value, no: Value) -> Value:
        if guard is ALWAYS or yes is no:
            return yes
        return no if guard is NEVER else self.choice([(guard, yes), (~guard, no)])

    def choice(self, alternatives: Iterable[Alternative], within: Guard = ALWAYS) -> Value:
        """One value from alternatives. It means something only where `within` holds."""
        return joined(self, alternatives, within)

    def one_of(self, alternatives: Sequence[Alternative], subject: object = None) -> Value:
        """Any one of values that can all be there at once, such as a list's items."""
        return any_among(self, alternatives, subject)

    def stand_in(self, dropped: object) -> Guard:
        """The atom that takes the place of a condition too intricate to keep, the same each time."""
        answers = self.world.answers
        return answers.get(dropped) or answers.setdefault(dropped, self.atom(subject=DROPPED))

    def condition(self, guard: Guard) -> Guard:
        """A test's outcome here. One that is too intricate becomes a question of its own."""
        if not guard.meets(self.guard):
            return NEVER
        if self.guard.implies(guard):
            return ALWAYS
        if guard.paths == 1 or self.platform.decides(guard):
            return guard
        if self.guard.is_larger_than(MAX_PATH_NODES):
            return self.stand_in(guard)
        guard = guard.given(self.guard)
        return self.stand_in(guard) if guard.is_larger_than(MAX_GUARD_NODES // 2) else guard

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Runs `action` on each thing that the value can be, under that thing's guard."""
        if type(value) is not Choice:
            return action(value)
        entry = self.guard
        if entry.is_larger_than(MAX_PATH_NODES) and any(
            guard.paths > 1 and not self.platform.decides(guard) for guard, _ in value.alternatives
        ):
            value = self.one_of(
                [(ALWAYS, alternative) for alternative in self.possible_values(value) or [MISSING]], DROPPED
            )
        results = []
        lost = NEVER
        for own, alternative in value.alternatives if type(value) is Choice else [(ALWAYS, value)]:
            self.guard = guard = own & entry
            if guard is not NEVER:
                results.append((own, action(alternative)))
                if self.guard is not guard:
                    lost |= guard & ~self.guard
        self.guard = entry & ~lost
        return self.choice(results)

    def present(self, value: Value, otherwise: Callable[[], Value]) -> Value:
        """The value, with something else wherever it is MISSING."""
        if type(value) is Choice and type(value := self.narrow(value)) is Choice:
            for _, alternative in value.alternatives:
                if alternative is MISSING:
                    return self.each(value, lambda found: otherwise() if found is MISSING else found)
        return otherwise() if value is MISSING else value

    def when(self, value: Value, test: Callable[[Value], bool], within: Guard | None = None) -> Guard:
        """The part of `within`, by default the current guard, in which the value passes the test."""
        within = self.guard if within is None else within
        alternatives = value.alternatives if isinstance(value, Choice) else [(ALWAYS, value)]
        return within & any_of(
            guard for guard, alternative in alternatives if guard.meets(within) and test(alternative)
        )

    # Changing things

    def write(self, table: Any, key: Any, value: Value, born: Guard, old: Value = MISSING) -> None:
        """Sets an entry wherever the current statement runs. `old` is its value if it has none yet."""
        guard = self.guard
        if guard is not born:
            here = guard.given(born & self.alive)
            if here is not ALWAYS:
                written, widenings = (guard, value), self.widenings
                value = self.choice([(here, value), (~here, table.get(key, old))])
                if self.widenings != widenings:
                    value = Choice(value.alternatives if type(value) is Choice else ((ALWAYS, value),))
                    value.latest = written
        self.replace(table, key, value)

    @overload
    def replace(self, table: Slots, key: Slot[T], value: T) -> None: ...
    @overload
    def replace(self, table: dict[Any, Value], key: object, value: Value) -> None: ...
    def replace(self, table: Any, key: object, value: object) -> None:
        """Sets an entry whatever the guard."""
        if self._journal is not None:
            self._journal.append((table, key, table.get(key, _ABSENT)))
        table[key] = value

    def under(self, guard: Guard) -> _Under:
        return _Under(self, guard)

    @contextmanager
    def sandbox(self, guard: Guard, process: object) -> Iterator[None]:
        """Runs code as if on a copy of the heap: its writes are undone afterwards."""
        saved = (self._journal, self.guard, self.alive, self.process, self.loops)
        journal: list[tuple[dict[Any, Any], Any, object]] = []
        self._journal, self.guard, self.process, self.loops = journal, guard, process, []
        self.alive &= guard
        try:
            yield
        finally:
            for table, key, old in reversed(journal):
                if old is _ABSENT:
                    table.pop(key, None)
                else:
                    table[key] = old
            self._journal, self.guard, self.alive, self.process, self.loops = saved

    @contextmanager
    def back_at(self, guard: Guard, stack: Stack, process: object) -> Iterator[None]:
        """Runs code that was put off as if at its proper time, outside any sandbox."""
        saved = (self._journal, self.guard, self.alive, self.stack, self.process, self.loops, self.running)
        self._journal, self.guard, self.alive, self.stack, self.process = None, guard, ALWAYS, stack, process
        self.loops, self.running = [], []
        catchers, self.catchers = self.catchers, ()
        try:
            yield
        finally:
            self.catchers = catchers
            self._journal, self.guard, self.alive, self.stack, self.process, self.loops, self.running = saved

    def inside(self, frame: Frame) -> _Inside:
        return _Inside(self, frame)

    @property
    def root(self) -> Scope:
        """The scope of the module where the run started."""
        return next(iter(self.modules.values()))

    @property
    def runs_a_program(self) -> bool:
        """Whether the root is a script or a notebook, and not a definition that is called from outside."""
        return self.root.body is None

    @property
    def is_on_reserve(self) -> bool:
        """Whether the free steps are spent, or the free share of operations on guards."""
        budget = self.budget
        return budget.left <= self.reserve or budget.operations_left <= self._reserved_operations

    @property
    def in_open_loop(self) -> bool:
        return any(loop.is_open and not loop.is_starting for loop in self.loops)


class _Under:
    """A `with` block that runs under another guard. It is too common to be a generator."""

    __slots__ = ("_guard", "_machine")

    def __init__(self, machine: Machine, guard: Guard) -> None:
        self._machine = machine
        self._guard = guard

    def __enter__(self) -> None:
        self._machine.guard, self._guard = self._guard, self._machine.guard

    def __exit__(self, *exception: object) -> None:
        self._machine.guard = self._guard


class _Inside:
    """A `with` block that runs in another frame. It is too common to be a generator."""

    __slots__ = ("_frame", "_machine")

    def __init__(self, machine: Machine, frame: Frame) -> None:
        self._machine = machine
        self._frame = frame

    def __enter__(self) -> None:
        self._machine.frame, self._frame = self._frame, self._machine.frame

    def __exit__(self, *exception: object) -> None:
        self._machine.frame = self._frame
