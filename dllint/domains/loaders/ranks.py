"""What a run notes of training in several processes."""

from __future__ import annotations

from dllint.domains.facts import Loader
from dllint.flow.core.guards import Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import Object, Value, constant, usual
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Node

# On a generator: it was given a fixed seed.
HAS_FIXED_SEED = Slot[bool]()
# The rest are slots of the world.
# The loaders whose batches a `DistributedDataParallel` gets, each with that wrapper and a guard.
FED = Slot[dict[Loader, tuple[Object, Guard]]]()
# The last call that gave torch's generator a seed, if every process gives it the same.
COMMON_SEED = Slot[tuple[Node, Guard] | None]()
# The main process has drawn a random number.
HAS_DRAWN = Slot[bool]()
IS_ALONE = Slot[bool]()
# The functions that are started once for each rank, and get it as their first argument.
SPAWNED = Slot[list[Definition]]()


def is_fixed(m: Machine, seed: Value | None) -> bool:
    return seed is not None and all(
        isinstance(constant(usual(alternative)), int) for alternative in m.possible_values(seed)
    )
