"""Random generators. Each worker reseeds the global ones, but none that the program makes."""

from __future__ import annotations

from dllint.domains.facts import Use, WorkerRun
from dllint.domains.handles import HANDLE, Handle
from dllint.domains.images.chance import IS_SEEDED, IS_UNSEEDED
from dllint.domains.loaders import ranks
from dllint.flow import iteration
from dllint.flow.core.knowledge import Behaviour, Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, TRUE, Arguments, Items, Object, Value, constant, is_none
from dllint.index.vocabulary import Topic

_IS_RESEEDED = Slot[Value]()

_RESEEDS = {"seed", "manual_seed", "set_state", "setstate", "spawn", "jumped"}
_QUERIES = {"get_state", "getstate", "initial_seed"}


class Generator(Behaviour):
    is_tracked = True

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name in _RESEEDS:
            target.memo.pop(IS_UNSEEDED, None)
            target.memo[ranks.HAS_FIXED_SEED] = name == "manual_seed" and ranks.is_fixed(m, arguments.get(0))
            self.havoc(m, target)
            return target
        if name not in _QUERIES:
            draw(m, target, arguments)
        return _random(m, name, arguments)

    def stored(self, m: Machine, target: Object, name: str, value: Value, node: object) -> Value:
        self.havoc(m, target)
        return value

    def attribute(self, m: Machine, target: Object, name: str, node: object) -> Value | None:
        if name == "bit_generator":
            self.havoc(m, target)
        return None

    def havoc(self, m: Machine, target: Object) -> None:
        if isinstance(m.process, WorkerRun):
            m.replace(target.state, _IS_RESEEDED, TRUE)


GENERATOR = Generator()


def note_random(m: Machine) -> None:
    if isinstance(m.process, WorkerRun):
        m.process.random_loops.append(m.loops[0].node if m.loops else None)
    else:
        m.world.memo[ranks.HAS_DRAWN] = True


def draw(m: Machine, generator: Value | None, arguments: Arguments) -> None:
    run = m.process
    if not isinstance(run, WorkerRun) or generator is None:
        return
    for guard, alternative in m.alternatives(generator):
        if not isinstance(alternative, Object) or alternative.behaviour is not GENERATOR:
            continue
        is_inherited = alternative.process is not run
        if is_inherited and _IS_RESEEDED not in alternative.state:
            run.draws.append(Use(alternative, arguments.node, guard))


def _generator(m: Machine, name: str, arguments: Arguments) -> Value | None:
    made = m.new(Object(), GENERATOR, arguments.node)
    made.type_name = name
    if name.startswith("torch"):
        made.memo[HANDLE] = Handle("a `torch.Generator`", only_on=lambda platform: platform.linux)
    else:
        made.memo[IS_UNSEEDED] = not arguments.has_spread and all(map(is_none, arguments.values()))
    return made


def _note_call(m: Machine, function: str) -> None:
    """Records that a generator was seeded or drawn from."""
    if function == "seed":
        if m.process is not None:
            m.replace(m.world.state, IS_SEEDED, True)
    elif function not in ("shuffle", "permutation"):
        note_random(m)
    elif m.process is None:
        m.world.memo[ranks.HAS_DRAWN] = True


def _random(m: Machine, name: str, arguments: Arguments) -> Value | None:
    last, source = name.rpartition(".")[2], arguments.get(0)
    _note_call(m, last)
    if last == "shuffle":
        return NONE
    if (
        last == "choice"
        and isinstance(source, Items)
        and len(arguments.positional) == 1
        and not arguments.keywords
    ):
        return iteration.any_element(m, iteration.iterate(m, source, arguments.node), arguments.node)
    drawn = m.unknown(arguments.node)
    drawn.varies = True
    given = [constant(value) for value in arguments.values()]
    if (last in ("random", "rand", "uniform") and not given) or (last == "uniform" and given == [0, 1]):
        drawn.bounds = (0, 1)
    return drawn


def register(knowledge: Knowledge) -> None:
    knowledge.function(
        _generator,
        "numpy.random.default_rng",
        "numpy.random.RandomState",
        "numpy.random.Generator",
        "random.Random",
        "torch.Generator",
        topic=Topic.UNPICKLABLE,
    )
    knowledge.function(_random, "random.*", "numpy.random.*")
