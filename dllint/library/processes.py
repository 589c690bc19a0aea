"""Start methods, child processes and signals."""

from __future__ import annotations

from dllint.flow import calls, containers, definitions
from dllint.flow.guards import ALWAYS, NEVER
from dllint.flow.machine import Machine
from dllint.flow.values import (
    MISSING,
    NONE,
    Arguments,
    Const,
    Elements,
    External,
    Function,
    Symbol,
    Value,
    constant,
)
from dllint.library.catalogue import KNOWN
from dllint.library.facts import Loader, Mistake

_MODULES = ("multiprocessing", "torch.multiprocessing")


def _method(value: Value) -> str | None:
    if isinstance(value, Symbol):
        value = value.memo.get("start_method", value)
    method = constant(value)
    return method if method in ("fork", "spawn", "forkserver") else None


def apply_start_method(m: Machine, loader: Loader) -> None:
    """Settles how its workers may start: by its own context, else the program's, else the settings'."""
    choices = [
        loader.target.attributes.get("multiprocessing_context", MISSING),
        m.world.state.get("start_method", MISSING),
        m.world.state.get("configured_start_method", MISSING),
    ]
    forks = spawns = NEVER
    for position, choice in enumerate(choices):
        unsettled = ~(forks | spawns)
        forks |= m.when(choice, lambda value: _method(value) == "fork", unsettled)
        spawns |= m.when(choice, lambda value: _method(value) in ("spawn", "forkserver"), unsettled)
        if position == 1:
            loader.is_pinned = (m.guard & (forks | spawns)).possible
    loader.may_spawn, loader.may_fork = ~forks, ~spawns


@KNOWN.function(*(f"{module}.set_start_method" for module in _MODULES))
def _set_start_method(m: Machine, name: str, arguments: Arguments) -> Value | None:
    # It is often wrapped in `try` or a test of the platform, and meant for wherever it matters.
    m.replace(m.world.state, "start_method", arguments.get(0, "method") or NONE)
    return NONE


@KNOWN.function(*(f"{module}.get_context" for module in _MODULES))
def _get_context(m: Machine, name: str, arguments: Arguments) -> Value | None:
    def context(method: Value) -> Value:
        made = m.unknown(arguments.node)
        made.type_name = name
        made.memo.update(truth=ALWAYS, start_method=method)
        return made

    return m.each(arguments.get(0, "method") or NONE, context)


@KNOWN.function("torch.multiprocessing.spawn", "torch.multiprocessing.start_processes")
def _spawn(m: Machine, name: str, arguments: Arguments) -> Value | None:
    function, extra = arguments.get(0, "fn"), arguments.get(1, "args")
    given = containers.exact_items(m, extra) if extra else []
    outer = m.world.state.get("start_method", MISSING)
    m.replace(m.world.state, "start_method", arguments.get(5, "start_method") or Const("spawn"))
    rank = m.unknown(arguments.node, "rank")
    call = Arguments(arguments.node, [rank, *(given or [])], has_spread=given is None, spread=Elements([]))
    if function is not None:
        calls.call(m, function, call)
    m.replace(m.world.state, "start_method", outer)
    return NONE


@KNOWN.function("os.getpid")
def _process_id(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """Any two numbers will do, so long as a worker's is not the main process's."""
    return Const(1 if m.process is None else 2, arguments.node)


@KNOWN.function("signal.signal")
def _signal(m: Machine, name: str, arguments: Arguments) -> Value | None:
    number, handler = arguments.get(0), arguments.get(1)
    started = m.guard & m.world.memo.get("workers_started", NEVER)
    if isinstance(number, External) and number.name.endswith("SIGCHLD") and started.possible:
        if isinstance(handler, External) and handler.name.endswith("SIG_IGN"):
            m.facts.append(Mistake("sigchld", arguments.node, started, "is ignored"))
        elif isinstance(handler, Function) and {"waitpid", "wait", "wait3"} & definitions.words_of(handler):
            m.facts.append(
                Mistake("sigchld", arguments.node, started, "goes to a handler that reaps children")
            )
    return m.unknown(arguments.node)
