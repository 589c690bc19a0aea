"""Runs one root, and gives the facts."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from dllint.analysis import (
    conclusions,
    importing,
    roles,
)
from dllint.analysis.sinks import RootKind
from dllint.domains import models
from dllint.domains.arrays import PLACEMENT, UNKNOWN_PLACEMENT, Array, Traits, devices, new_array
from dllint.domains.captures import failures_with_captures
from dllint.domains.data import datasets
from dllint.domains.facts import DeviceClash, Mistake, PickleResult
from dllint.domains.loaders import start_methods
from dllint.domains.models import model_calls, model_uses
from dllint.domains.pickling import Pickler
from dllint.domains.process_settings import PROCESS_SETTINGS, ProcessSettings
from dllint.domains.variants import VARIANT, Variant, offered
from dllint.flow import attributes, callables, calls, construction, decorating, scopes, skipping
from dllint.flow.core.evidence import APPROXIMATE, assumed
from dllint.flow.core.guards import Budget, OutOfSteps
from dllint.flow.core.knowledge import Knowledge
from dllint.flow.core.machine import OPERATIONS_PER_STEP, Frame, Machine, Tracer
from dllint.flow.core.platforms import Platform
from dllint.flow.core.values import NONE, Arguments, Class, Const, External, Function, Gap, Object, Value
from dllint.index.index import Index
from dllint.index.module import Module
from dllint.index.vocabulary import Topic
from dllint.libraries.training import huggingface, lightning
from dllint.source.decoding import Unreadable
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Call, Node, Parameter, spelling, walk

Fact = TypeVar("Fact")
# A pass draws facts from the machine once a root has run to its end.
Pass = Callable[[Machine], None]

# The steps in which any call is followed, and those that are then kept for the calls that lead to a sink.
_SCRIPT_STEPS = 7_000, 7_500
_DEFINITION_STEPS = 2_500, 4_500


@dataclass(frozen=True)
class Root:
    """A place where the interpreter starts, with a fresh heap."""

    kind: RootKind
    module: Module
    # None for a script.
    definition: Definition | None


@dataclass
class Run:
    """What the interpretation of one root established."""

    root: Root
    is_in_a_package: bool
    # The records that rules read. `of` picks those of one class.
    facts: list[object]
    # The project's functions that were run from a real call.
    followed: set[Definition]
    # The definitions that did not parse, each with the reason.
    unreadable: dict[Definition, Unreadable]
    # Every place where the analysis gave up on a value.
    gaps: list[Gap]
    # The gaps that no one value carries, which bear on the whole run.
    limits: list[Gap]
    # The definitions that lead to a sink and were not followed, each with the reason.
    passed_over: dict[Definition, str]
    # The followed functions that were given an argument of which the run had lost the trail.
    guessed: set[Definition]
    # The calls and inner functions that the run reached.
    evaluated: set[Node]
    # The statements and calls that were interpreted.
    steps: int
    # The operations on guards that were spent.
    operations: int
    # The free steps or operations were used up, so later calls were followed sparingly.
    reached_its_budget: bool
    # The reserve was used up too, so a function or the whole root was cut short.
    ran_out: bool
    # Holds the tables of the run's guards. Its limits are lifted, so that rules can combine guards.
    budget: Budget
    # The guards for the systems and the versions of Python.
    platform: Platform
    # The config that the root was run with, if not the usual one.
    variant: Variant | None
    # The other configs that are worth a run.
    variants: list[Variant]
    # The operations on tensors, and the calls of models, that the run reached.
    settled: set[Node]
    # Frees the heap. The facts mean nothing afterwards.
    release: Callable[[], None]

    def of(self, kind: type[Fact]) -> list[Fact]:
        return [fact for fact in self.facts if isinstance(fact, kind)]

    def mistakes(self, kind: str) -> list[Mistake]:
        return [mistake for mistake in self.of(Mistake) if mistake.kind == kind]


@dataclass(frozen=True)
class RunContext:
    """What all roots of a project run in."""

    index: Index
    knowledge: Knowledge
    # The definitions that calls are always followed into.
    relevant: Container[Definition]
    process_settings: ProcessSettings
    start_method: str
    tracer: Tracer | None = None
    # The passes of the selected rules.
    passes: Sequence[Pass] = ()


def run_root(root: Root, context: RunContext, variant: Variant | None = None) -> Run:
    free, reserve = _SCRIPT_STEPS if root.kind == "script" else _DEFINITION_STEPS
    budget = free + reserve
    m = Machine(context.index, context.knowledge, context.relevant, budget, reserve)
    m.world.state[start_methods.CONFIGURED] = Const(context.start_method)
    m.tracer, m.root_definition = context.tracer, root.definition
    m.world.state[PROCESS_SETTINGS] = context.process_settings
    if variant is not None:
        m.world.memo[VARIANT] = variant
    m.frame = Frame(scopes.module_scope(m, root.module))
    try:
        importing.run_choices(m, is_script=root.definition is None)
        m.returned = _start(m, root)
        _run_nested_definitions(m)
        _run_handlers(m)
        m.guard = m.alive
        lightning.run_remaining_modules(m)
        huggingface.run_remaining_trainers(m)
        conclusions.send_remaining_loaders(m)
        _send_local_datasets(m, m.returned)
        roles.note_roles_from_use(m)
        model_uses.note_adjusted_batches(m)
        for conclude in context.passes:
            conclude(m)
    except (OutOfSteps, RecursionError):
        m.ran_out = True
    steps = budget - m.budget.left
    reached_its_budget = m.ran_out or m.is_on_reserve
    operations = budget * OPERATIONS_PER_STEP - m.budget.operations_left
    # Rules combine guards too.
    m.budget.lift()
    variants = offered(m)
    return Run(
        root,
        m.project.imports.top_package(root.module.path) is not None,
        m.facts,
        m.followed,
        m.unreadable,
        m.gaps,
        m.limits,
        m.passed_over,
        m.guessed,
        m.evaluated,
        steps,
        operations,
        reached_its_budget,
        m.ran_out,
        m.budget,
        m.platform,
        variant,
        variants,
        m.world.memo.get(devices.SETTLED, set()),
        m.release,
    )


def _start(m: Machine, root: Root) -> Value:
    definition = root.definition
    if definition is None:
        scopes.run_script(m, root.module)
        return NONE
    made = _value_of(m, definition)
    if isinstance(made, Function):
        return _call_from_outside(m, made)
    if isinstance(made, Class) and (node := callables.class_node(m, made)):
        return _run_class(m, root.kind, made, node.name)
    return NONE


def _value_of(m: Machine, definition: Definition) -> Function | Class:
    """The value of this very definition, even if its name is bound again later."""
    scope = m.frame.scope
    if definition.parent is not None:
        owner = _value_of(m, definition.parent)
        scope = owner.scope
    for value in m.possible_values(scopes.own_variable(m, scope, definition.name)):
        original = value.memo.get(decorating.REPLACES, value) if isinstance(value, Function) else value
        if isinstance(original, Function | Class) and original.definition is definition:
            return original
    with m.inside(Frame(scope)):
        return (
            callables.function_from(m, definition)
            if definition.kind == "def"
            else callables.class_from(m, definition)
        )


def _call_from_outside(m: Machine, function: Function) -> Value:
    node = callables.function_node(m, function)
    if node is None or node.name is None:
        return NONE
    arguments = construction.unknown_arguments(m, node.name)
    cls = function.defined_in
    if cls is not None and function.name == "__init__":
        made = construction.instantiate(m, cls, arguments)
        attributes.initialise(made)
        return made
    if cls is not None and function.binding != "static":
        arguments.positional = [
            cls if function.binding == "class" else construction.assumed_instance(m, cls, node.name)
        ]
    function.was_called = True
    result = calls.run_function(m, function, node, arguments)
    return (
        calls.call(m, External("builtins.list"), Arguments(node.name, [result]))
        if node.is_generator
        else result
    )


def _run_class(m: Machine, kind: RootKind, cls: Class, node: Node) -> Value:
    if kind == "dataset":
        return _run_dataset(m, cls, node)
    if kind == "layers":
        made = construction.instantiate(m, cls, construction.unknown_arguments(m, node))
        attributes.initialise(made)
        conclusions.note_plain_containers(m, made)
        return NONE
    made = construction.assumed_instance(m, cls, node)
    if kind == "data-module":
        lightning.run_hooks(m, made, m.option(node, "stage", None), tuple(lightning.LOADER_HOOKS), node)
    else:
        is_lightning = isinstance(made.behaviour, lightning.LightningModule)
        entries = lightning.MODEL_ENTRIES if is_lightning else ("forward",)
        for entry in entries:
            _run_forward(m, made, entry, node)
    return NONE


def _run_dataset(m: Machine, cls: Class, node: Node) -> Value:
    if described := datasets.describe_class(m, cls, is_alone=True):
        m.facts.append(described)
    arguments = construction.unknown_arguments(m, node)
    made = construction.instantiate(m, cls, arguments)
    attributes.initialise(made)
    if m.tracer is not None:
        m.tracer(m, cls, arguments, made)
    constructor = callables.method_of(m, made, "__init__")
    defaults = (
        calls.reachable_nearby(m, list(callables.defaults_of(m, constructor).values())) if constructor else ()
    )
    _send_to_any_loader(m, made, cls.definition or node, node, tuple(defaults))
    return made


def _send_to_any_loader(
    m: Machine, dataset: Object, cls: Definition | Node, node: Node, defaults: tuple[Value, ...] = ()
) -> None:
    may_spawn = start_methods.in_force(m).working_on(m.platform).afresh
    if not may_spawn.possible:
        return
    with m.sandbox(m.guard & dataset.born, None):
        pickler = Pickler(m, node, has_a_loader=False)
        pickler.send("dataset", dataset)
        failures = failures_with_captures(m, pickler)
        m.facts.append(PickleResult(None, None, failures, (cls,), defaults, may_spawn))


def _send_local_datasets(m: Machine, returned: Value) -> None:
    """A local class is no root of its own, so its instances are tried where they leave their function."""
    for found in calls.reachable_nearby(m, [returned]):
        if datasets.is_dataset(found) and found.cls and found.cls.is_local and (node := found.cls.node):
            _send_to_any_loader(m, found, node, node)


def _run_forward(m: Machine, model: Object, entry: str, node: Node) -> None:
    """Runs `forward`, or a step, as if the model and its inputs were on an accelerator."""
    forward = callables.method_of(m, model, entry)
    method_node = callables.function_node(m, forward) if forward else None
    if forward is None or method_node is None:
        return
    attributes.initialise(model)
    for held in calls.reachable_nearby(m, list(model.attributes.values())):
        # Whoever moves the model may move these too.
        if isinstance(held, Array):
            held.state[PLACEMENT] = UNKNOWN_PLACEMENT
    placement = replace(devices.accelerator(m, node), evidence=assumed("the model is run on an accelerator"))
    m.replace(model.state, PLACEMENT, placement)
    arguments = construction.unknown_arguments(m, node)
    arguments.positional = [model]
    for position, parameter in enumerate(method_node.parameters[1:]):
        if _is_tensor(m, parameter, position):
            arguments.keywords[parameter.name.id] = new_array(
                m, parameter.name, Traits(is_plain=False), placement
            )
    known = len(m.facts)
    model_calls.run_as_forward(m, forward, arguments)
    for position, fact in enumerate(m.facts[known:], known):
        if isinstance(fact, DeviceClash) and _has_a_dead_move(m, fact.placement.made_at):
            m.facts[position] = replace(fact, evidence=APPROXIMATE)


def _has_a_dead_move(m: Machine, made_at: Node | None) -> bool:
    """Whether a setting turned off a move in this function, which is then not set up for an accelerator."""
    every = walk(m.parse(made_at.definition)) if made_at else ()
    for call in (node for node in every if isinstance(node, Call) and node not in m.evaluated):
        keywords = [argument.keyword.id for argument in call.arguments if argument.keyword]
        if "device" in keywords or {"cuda", "to"} & set(spelling(call.function).split(".")[1:]):
            return True
    return False


def _is_tensor(m: Machine, parameter: Parameter, position: int) -> bool:
    if parameter.kind != "plain" or parameter.default is not None or "len" in parameter.name.id:
        return False
    if (annotation := parameter.annotation) is None:
        return position == 0
    return (m.index.library_name(annotation) or spelling(annotation)).endswith("Tensor")


def _run_nested_definitions(m: Machine) -> None:
    """Callbacks and local classes that the root made but never used are roots too."""
    for made in m.defined:
        if made.process is not None or not made.born.meets(m.alive):
            continue
        m.guard = made.born & m.alive
        if (
            isinstance(made, Function)
            and not made.was_called
            and callables.topics_of(m, made) & (Topic.LOADER | Topic.PIPELINE)
        ):
            skipping.havoc_named_models(m, made)
            _call_from_outside(m, made)
        elif isinstance(made, Class):
            behaviour = callables.library_behaviour(m, callables.lineage(m, made))
            if isinstance(behaviour, datasets.Dataset) and (described := datasets.describe_class(m, made)):
                m.facts.append(described)


def _run_handlers(m: Machine) -> None:
    """A program that loads a model leaves it to a server or a window to call what reads the inputs."""
    if not (m.runs_a_program and m.world.memo.get(models.HAS_LOADED)):
        return
    reaches, uncalled = m.index.reaches, _uncalled_functions(m)
    for _, definition in uncalled:
        if not reaches(definition, Topic.INPUT) and reaches(definition, Topic.EVAL | Topic.MOVE):
            # This function may be what sets the model up.
            return
    for made, definition in uncalled:
        # A function that builds a loader is a root of its own.
        is_a_handler = reaches(definition, Topic.INPUT) and not reaches(definition, Topic.LOADER)
        if is_a_handler and made.born.meets(m.alive & m.is_main):
            m.guard = made.born & m.alive & m.is_main
            _call_from_outside(m, made)


def _uncalled_functions(m: Machine) -> list[tuple[Function, Definition]]:
    """The program's own top-level functions that nothing has called."""
    every = [found for value in list(m.root.variables.values()) for found in m.possible_values(value)]
    return [
        (made, made.definition)
        for made in every
        if isinstance(made, Function) and made.definition and not made.was_called and made.scope is m.root
    ]
