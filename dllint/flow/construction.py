"""Making instances of the project's classes, from a call or for a root that has no caller."""

from __future__ import annotations

from dataclasses import replace

from dllint.flow import attributes, callables, calls, containers, expressions
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Frame, Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    Arguments,
    Class,
    Const,
    External,
    Function,
    Gap,
    Object,
    Symbol,
    Table,
    Value,
    constant,
)
from dllint.flow.intrinsics import records
from dllint.flow.modules import installed
from dllint.index.summaries import Summary
from dllint.syntax.tree import Attribute, Name, Node, Parameter, last_word

# No visible call made the instance.
IS_ASSUMED = Slot[bool]()

_MAX_DELEGATES = 12
_PLAIN_TYPES = ("int", "float", "bool", "str", "bytes", "Path", "PathLike")


def instantiate(m: Machine, cls: Class, arguments: Arguments) -> Object:
    behaviour = callables.library_behaviour(m, callables.lineage(m, cls)) or callables.PLAIN
    if records.is_named_tuple(m, cls):
        return records.named_tuple(m, cls, arguments)
    if behaviour is callables.PLAIN and _is_attribute_dict(m, cls):
        return _attribute_dict(m, cls, arguments)
    made = m.new(Object(), behaviour, arguments.node)
    made.cls = cls
    if unread := callables.unread_base(m, cls):
        made.partly_known = True
        made.gap = m.give_up(f"dllint does not know its base class {unread}", cls.origin)
    frame, loading = m.frame, m.loading

    def construct() -> None:
        constructor = callables.method_of(m, made, "__init__")
        if constructor is not None:
            calls.call(m, constructor, arguments.shifted([made]))
        elif records.is_record(m, cls):
            records.fill_fields(m, made, cls, arguments)
        else:
            construct_by_bases(m, made, arguments)

    def construct_late() -> None:
        outer_loading, m.loading = m.loading, max(loading, m.loading)
        outer_late, m.constructing_late = m.constructing_late, (*m.constructing_late, made)
        try:
            with m.back_at(made.born, made.stack, made.process), m.inside(frame):
                construct()
        finally:
            m.loading, m.constructing_late = outer_loading, outer_late

    if m.knowledge.should_construct(m, made, arguments):
        construct()
    else:
        made.pending = construct_late
    return made


def _is_attribute_dict(m: Machine, cls: Class) -> bool:
    bases = [
        m.knowledge.dicts.get(base.name) for base in callables.lineage(m, cls) if isinstance(base, External)
    ]
    if not bases or None in bases:
        return False
    own = callables.own_classes(m, cls)
    has_hook = callables.class_member(m, cls, "__getattr__") is not MISSING
    if any(bases) or has_hook or any("__dict__" in callables.members_of(m, base) for base in own):
        return True
    return all(_only_adds_methods(m, base) for base in own)


def _only_adds_methods(m: Machine, cls: Class) -> bool:
    """Whether a subclass of `dict` keeps no attributes, and overrides nothing of its base."""
    if cls.definition is None:
        return False
    changes_a_way = any(name != "__init__" and hasattr(dict, name) for name in callables.member_names(cls))
    has_a_hook = "__missing__" in callables.member_names(cls)
    stores = any(m.index.summary(member).assigned for member in cls.definition.members)
    return not (changes_a_way or has_a_hook or stores)


def _attribute_dict(m: Machine, cls: Class, arguments: Arguments) -> Table:
    """Makes a table for a subclass of `dict`.

    Its special methods only make keys and attributes the same thing, which they are for any table.
    """
    made = containers.new_table(m, arguments.node)
    made.cls = cls
    constructor = callables.method_of(m, made, "__init__")
    if constructor is None or isinstance(arguments.get(0), Table):
        return containers.fill(
            m, made, Arguments(arguments.node, arguments.positional[:1]) if constructor else arguments
        )
    calls.call(m, constructor, arguments.shifted([made]))
    return made


def construct_library_object(m: Machine, name: str, behaviour: Behaviour, arguments: Arguments) -> Object:
    made = m.new(Object(), behaviour, arguments.node)
    made.type_name = name
    behaviour.construct(m, made, arguments)
    return made


def construct_by_bases(
    m: Machine, made: Object, arguments: Arguments, bases: list[Value] | None = None
) -> None:
    """Runs the `__init__` of the bases from outside the project."""
    if isinstance(made, Table):
        containers.fill(m, made, arguments)
        return
    if bases is None:
        bases = callables.lineage(m, made.cls) if made.cls else []
    behaviour = callables.library_behaviour(m, bases)
    foreign = [base for base in bases if not isinstance(base, Class)]
    if behaviour is not None:
        made.type_name = next(
            getattr(base, "name", "") for base in foreign if callables.library_behaviour(m, [base])
        )
        behaviour.construct(m, made, arguments)
    if foreign and (behaviour is None or installed.is_a_network(m, foreign[0])):
        made.kept = arguments
        calls.unfollowed(m, arguments)


def _summaries_on(m: Machine, target: Object, method: Function) -> list[Summary]:
    """The summaries of a method, and of the other methods that it calls on `self`."""
    summaries: list[Summary] = []
    reached = [method]
    for function in reached:
        if function.definition is None or len(reached) > _MAX_DELEGATES:
            continue
        summaries.append(m.index.summary(function.definition))
        called = (callables.method_of(m, target, name) for name in summaries[-1].own_calls)
        reached += [other for other in called if other is not None and other not in reached]
    return summaries


def forget_assigned(m: Machine, target: Object, method: Function, gap: Gap) -> None:
    """A method ran unread, so the attributes and entries that it assigns are no longer known."""
    summaries, construct, guard = _summaries_on(m, target, method), target.pending, m.guard
    if construct is not None and any(summary.assigned or summary.filled for summary in summaries):

        def construct_and_forget() -> None:
            construct()
            with m.back_at(guard, target.stack, target.process):
                forget_assigned(m, target, method, gap)

        target.pending = construct_and_forget
    if gap.node is not None and any("setattr" in summary.calls for summary in summaries):
        target.memo[attributes.SET_BY_UNKNOWN_NAME] = gap.node
    for name in sorted({name for summary in summaries for name in summary.assigned}):
        target.partly_known = True
        if name in target.attributes:
            m.write(target.attributes, name, m.unknown(None, name, gap), target.born)
    for name in sorted({name for summary in summaries for name in summary.filled}):
        if isinstance(table := target.attributes.get(name), Table) and not table.is_configured:
            table.source = table.source or m.unknown(None, name, gap)
            for key in list(table.entries):
                m.write(table.entries, key, m.unknown(None, name, gap), table.born)


def forget_given(m: Machine, function: Function, arguments: Arguments, gap: Gap) -> None:
    """A function ran unread, so the attributes that it assigns on its arguments are no longer known."""
    targets = [found for found in calls.reachable_nearby(m, arguments.values(), 0) if found.attributes]
    if not targets or function.definition is None:
        return
    names = {chain.rpartition(".")[2] for chain in m.index.summary(function.definition).given if "." in chain}
    for target in targets:
        for name in sorted(names & target.attributes.keys()):
            m.write(target.attributes, name, m.unknown(None, name, gap), target.born)


def unknown_arguments(m: Machine, node: Node) -> Arguments:
    """The arguments of a call from outside the analysed code, which may pass anything."""
    extra = m.unknown(node, gap=Gap("no caller is in sight", node))
    extra.is_option = extra.is_assumed = True
    return Arguments(node, has_spread=True, extra=extra)


def assumed_parameter(
    m: Machine, function: Function, parameter: Parameter, default: Value | None, extra: Symbol | None
) -> Value:
    """A parameter whose argument is not visible: an option, or an instance of its annotated class."""
    name = parameter.name.id
    if default is None and isinstance(parameter.annotation, Name | Attribute) and len(m.running) < 2:
        with m.inside(Frame(function.scope)):
            annotated = expressions.evaluate(m, parameter.annotation)
        if isinstance(annotated, Class):
            return assumed_instance(m, annotated, parameter.name)
    if extra is not None and name in extra.children:
        # The caller has already looked at this key of its `**kwargs`.
        return attributes.child(m, extra, name, parameter.name)
    value = m.option(parameter.name, name, default)
    for alternative in m.possible_values(value):
        if isinstance(alternative, Symbol) and alternative.origin is parameter.name:
            alternative.is_assumed = extra is None or extra.is_assumed
            if alternative.is_assumed and not _is_plain(parameter, default):
                gap = m.give_up(f"no caller in sight gives `{name}`", parameter.name)
                alternative.gap = replace(gap, is_of_a_parameter=True)
            elif extra is not None and not alternative.is_assumed:
                alternative.gap = extra.gap
    return value


def _is_plain(parameter: Parameter, default: Value | None) -> bool:
    """Whether a parameter's annotation or default says that it is a number, a string or a path."""
    return last_word(parameter.annotation) in _PLAIN_TYPES or constant(default) is not None


def assumed_instance(m: Machine, cls: Class, node: Node) -> Object:
    """An instance as unseen code may have made and used it."""
    made = instantiate(m, cls, unknown_arguments(m, node))
    made.partly_known = True
    made.memo[IS_ASSUMED] = True
    construct = made.pending

    def construct_and_age() -> None:
        if construct is not None:
            construct()
        _age(m, made, cls)
        made.behaviour.havoc(m, made)

    if construct is None:
        construct_and_age()
    else:
        made.pending = construct_and_age
    return made


def _age(m: Machine, made: Object, cls: Class) -> None:
    """Forgets the constants that other methods assign, as those may have run since the constructor."""
    for base in callables.own_classes(m, cls):
        if base.definition is None:
            continue
        for definition in base.definition.members:
            if definition.kind != "def" or definition.name == "__init__":
                continue
            for name in m.index.summary(definition).assigned:
                if isinstance(first := made.attributes.get(name), Const):
                    later = attributes.child(m, made, name, first.origin)
                    later.default = first
                    made.attributes[name] = later
