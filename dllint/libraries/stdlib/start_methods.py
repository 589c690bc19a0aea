"""The functions of `multiprocessing` that choose a start method, or tell it."""

from __future__ import annotations

from dllint.domains.handles import Handle
from dllint.domains.loaders import start_methods
from dllint.domains.loaders.start_methods import CONTEXT_METHOD, METHODS, PRELOADED, StartMethods
from dllint.flow import containers, exceptions
from dllint.flow.core.conditions import assume_true, truth
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.knowledge import Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    FALSE,
    NONE,
    Arguments,
    Const,
    Elements,
    Symbol,
    Value,
    constant,
    usual_text,
)
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node


def _available(m: Machine, arguments: Arguments) -> Value:
    """The method that a call is given, which raises on a system that lacks it."""
    method = arguments.get(0, "method") or NONE
    asked = start_methods.named_by(m, method)
    exceptions.throw(m, m.platform.windows & (asked.fork | asked.forkserver), ValueError)
    return method


def _set_start_method(m: Machine, name: str, arguments: Arguments) -> Value | None:
    method = _available(m, arguments)
    start_methods.choose(m, method, truth(m, arguments.get(1, "force") or FALSE))
    return NONE


def _get_context(m: Machine, name: str, arguments: Arguments) -> Value | None:
    def context(method: Value) -> Value:
        made = m.unknown(arguments.node)
        made.type_name = name
        made.memo[CONTEXT_METHOD] = method
        return assume_true(made)

    return m.each(_available(m, arguments), context)


def _name_of(m: Machine, methods: StartMethods, node: Node) -> Value:
    names = zip(methods.guards, (Const(method, node) for method in METHODS), strict=True)
    return m.narrow(m.choice([*names, (~methods.settled, NONE)]))


def _get_start_method(m: Machine, name: str, arguments: Arguments) -> Value | None:
    allows_none = truth(m, arguments.get(0, "allow_none") or FALSE)
    methods = start_methods.chosen(m).otherwise(start_methods.in_force(m).within(~allows_none))
    return _name_of(m, methods, arguments.node)


def _get_all_start_methods(m: Machine, name: str, arguments: Arguments) -> Value | None:
    def listed(names: str) -> Value:
        elements = Elements([(ALWAYS, Const(method, arguments.node)) for method in names.split()], True)
        return containers.new_items(m, "list", elements, arguments.node)

    # The default comes first.
    platform = m.platform
    forks = start_methods.forks_by_default(platform)
    return m.choice(
        [
            (platform.windows, listed("spawn")),
            (platform.macos, listed("spawn fork forkserver")),
            (forks, listed("fork spawn forkserver")),
            (platform.linux & ~forks, listed("forkserver fork spawn")),
        ]
    )


def _set_forkserver_preload(m: Machine, name: str, arguments: Arguments) -> Value | None:
    modules = containers.exact_items(m, arguments.get(0, "module_names")) or []
    m.replace(m.world.state, PRELOADED, tuple(filter(None, map(usual_text, modules))))
    return NONE


def context_method(m: Machine, context: Symbol, name: str, arguments: Arguments) -> Value | None:
    if name == "get_start_method":
        return _name_of(m, start_methods.in_force(m, context), arguments.node)
    if name == "set_forkserver_preload":
        return _set_forkserver_preload(m, name, arguments)
    # Locks and queues cross to a worker only if they come from its own kind of context.
    is_shared = name in ("Lock", "RLock", "Queue", "Value", "Array", "Event", "Semaphore", "Condition")
    if is_shared and constant(context.memo[CONTEXT_METHOD]) == "fork":
        return Handle(f"a `{name}` from the fork context").open(m, f"multiprocessing.{name}", arguments.node)
    return None


def register(knowledge: Knowledge) -> None:
    for module in ("multiprocessing", "torch.multiprocessing"):
        knowledge.function(_set_start_method, f"{module}.set_start_method", topic=Topic.START_METHOD)
        knowledge.function(
            _set_forkserver_preload, f"{module}.set_forkserver_preload", topic=Topic.START_METHOD
        )
        knowledge.function(_get_context, f"{module}.get_context", topic=Topic.PROCESS)
        knowledge.function(_get_start_method, f"{module}.get_start_method")
        knowledge.function(_get_all_start_methods, f"{module}.get_all_start_methods")
