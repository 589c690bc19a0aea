"""Child processes and signals."""

from __future__ import annotations

from dllint.domains.facts import Mistake
from dllint.domains.loaders import WORKERS_STARTED, ranks, start_methods
from dllint.domains.loaders.start_methods import CHOSEN, StartMethods
from dllint.flow import callables, calls, containers
from dllint.flow.core.guards import any_of
from dllint.flow.core.knowledge import Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, Const, Elements, External, Function, Value
from dllint.index.vocabulary import Topic


def _spawn(m: Machine, name: str, arguments: Arguments) -> Value | None:
    function, extra = arguments.get(0, "fn"), arguments.get(1, "args")
    given = containers.exact_items(m, extra) if extra else []
    outer = m.world.state.get(CHOSEN, StartMethods())
    method = arguments.get(5, "start_method") or Const("spawn")
    m.replace(m.world.state, CHOSEN, start_methods.named_by(m, method))
    rank = m.unknown(arguments.node, "rank")
    call = Arguments(arguments.node, [rank, *(given or [])], has_spread=given is None, spread=Elements([]))
    if isinstance(function, Function) and function.definition is not None:
        m.world.memo.setdefault(ranks.SPAWNED, []).append(function.definition)
    seed = m.world.memo.get(ranks.COMMON_SEED)
    if seed is not None and (m.script is None or seed[1].implies(m.is_main)):
        # A new process repeats only what importing the program does.
        m.world.memo[ranks.COMMON_SEED] = None
    if function is not None:
        calls.call(m, function, call)
    m.replace(m.world.state, CHOSEN, outer)
    return NONE


def _process_id(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """A stand-in for `os.getpid()`, which only has to differ between a worker and the main process."""
    return Const(1 if m.process is None else 2, arguments.node)


def _signal(m: Machine, name: str, arguments: Arguments) -> Value | None:
    number, handler = arguments.get(0), arguments.get(1)
    started = m.guard & any_of(m.world.memo.get(WORKERS_STARTED, ()))
    if isinstance(number, External) and number.name.endswith("SIGCHLD") and started.possible:
        if isinstance(handler, External) and handler.name.endswith("SIG_IGN"):
            m.facts.append(Mistake("sigchld", arguments.node, started, "is ignored"))
        elif isinstance(handler, Function) and {"waitpid", "wait", "wait3"} & callables.words_of(handler):
            m.facts.append(
                Mistake("sigchld", arguments.node, started, "goes to a handler that reaps children")
            )
    return m.unknown(arguments.node)


def register(knowledge: Knowledge) -> None:
    knowledge.function(
        _spawn, "torch.multiprocessing.spawn", "torch.multiprocessing.start_processes", topic=Topic.PROCESS
    )
    knowledge.function(_process_id, "os.getpid")
    knowledge.function(_signal, "signal.signal", topic=Topic.PROCESS)
