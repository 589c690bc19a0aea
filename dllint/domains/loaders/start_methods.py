"""Which start method holds where: a context's, else the program's, else the settings', else Python's own."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.flow.core.conditions import equals
from dllint.flow.core.guards import ALWAYS, NEVER, RAISES, Atom, Guard, any_of
from dllint.flow.core.machine import Machine
from dllint.flow.core.platforms import Platform
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import MISSING, Symbol, Value, constant, usual

METHODS = ("fork", "spawn", "forkserver")


@dataclass(frozen=True)
class StartMethods:
    """When each start method is asked for. No two guards overlap."""

    fork: Guard = NEVER
    spawn: Guard = NEVER
    forkserver: Guard = NEVER

    @property
    def guards(self) -> tuple[Guard, Guard, Guard]:
        """The guards in the order of `METHODS`."""
        return self.fork, self.spawn, self.forkserver

    @property
    def settled(self) -> Guard:
        return any_of(self.guards)

    @property
    def afresh(self) -> Guard:
        """Where a process imports the program, and is sent the rest by pickle."""
        return self.spawn | self.forkserver

    def within(self, guard: Guard) -> StartMethods:
        return StartMethods(*(own & guard for own in self.guards))

    def otherwise(self, fallback: StartMethods) -> StartMethods:
        rest = fallback.within(~self.settled)
        return StartMethods(*(own | other for own, other in zip(self.guards, rest.guards, strict=True)))

    def working_on(self, platform: Platform) -> StartMethods:
        """Windows has only spawn, and starts no worker if it is asked for another."""
        return StartMethods(self.fork & ~platform.windows, self.spawn, self.forkserver & ~platform.windows)


# The start method of a multiprocessing context.
CONTEXT_METHOD = Slot[Value]()
# On the world: the setting; what the program has chosen so far; and the modules for the fork server.
CONFIGURED = Slot[Value]()
CHOSEN = Slot[StartMethods]()
PRELOADED = Slot[tuple[str, ...]]()


def forks_by_default(platform: Platform) -> Guard:
    return platform.linux & ~platform.python_from(14)


def named_by(m: Machine, given: Value) -> StartMethods:
    """What a method's name, or a context, asks for."""
    named = StartMethods()
    for guard, value in m.alternatives(given, ALWAYS):
        if isinstance(value, Symbol) and CONTEXT_METHOD in value.memo:
            asked = named_by(m, value.memo[CONTEXT_METHOD])
        elif constant(usual(value)) in METHODS:
            asked = StartMethods(*(equals(m, value, method) for method in METHODS))
        else:
            continue
        named = named.otherwise(asked.within(_in_the_main_process(m, guard)))
    return named


def _in_the_main_process(m: Machine, guard: Guard) -> Guard:
    """The guard as it holds in the main process, which chooses. What choosing can raise is modelled apart."""

    def answer(atom: Atom) -> bool | None:
        if atom is m.is_main.atom:
            return True
        return False if atom.subject is RAISES else None

    return guard.assuming(answer)


def choose(m: Machine, method: Value, force: Guard) -> None:
    """What `set_start_method` does. Without `force`, an earlier choice stands."""
    # A function's caller goes on as if its checks had passed, so the choice holds where they fail too.
    here = _in_the_main_process(m, m.guard | ~m.alive)
    earlier = m.world.state.get(CHOSEN, StartMethods()).within(~(here & force))
    m.replace(m.world.state, CHOSEN, earlier.otherwise(named_by(m, method).within(here)))


def chosen(m: Machine) -> StartMethods:
    """The program's own choice. One under a condition that is not understood is taken to be made."""
    exact = m.world.state.get(CHOSEN, StartMethods())

    def is_obscure(atom: Atom) -> bool:
        return atom.default is None and not m.platform.asks(atom)

    fork, spawn, server = (guard.forgetting(is_obscure) for guard in exact.guards)
    return exact.otherwise(StartMethods(fork & ~spawn & ~server, spawn, server & ~spawn))


def in_force(m: Machine, context: Value = MISSING) -> StartMethods:
    """The start methods of the processes that are started now, from a context or from none."""
    platform = m.platform
    fork = forks_by_default(platform)
    defaults = StartMethods(fork, ~platform.linux, platform.linux & ~fork)
    configured = named_by(m, m.world.state[CONFIGURED])
    return named_by(m, context).otherwise(chosen(m)).otherwise(configured).otherwise(defaults)
