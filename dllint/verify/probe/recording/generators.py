"""The random generators that a worker's dataset can draw from."""

from __future__ import annotations

import copy
import hashlib
import pickle
import random
import sys
import types
from typing import Any

from ..graph import reachable

# How many numbers ahead a generator is looked for. Most batches draw few, so the near search comes first.
_HORIZONS = (2**12, 2**20)
_TELLING_NUMBERS = 4


def state_of(value: Any) -> str | None:
    """Returns a digest of a random generator's state, or None for any other value."""
    kind = type(value)
    if kind is random.Random:
        state: Any = value.getstate()
    elif kind is sys.modules["torch"].default_generator.__class__:
        state = value.get_state().tolist()
    elif str(kind.__module__).startswith("numpy.random") and kind.__name__ == "Generator":
        state = value.bit_generator.state
    elif str(kind.__module__).startswith("numpy.random") and kind.__name__ == "RandomState":
        state = value.get_state(legacy=False)
    else:
        return None
    return hashlib.sha256(pickle.dumps(state)).hexdigest()[:12]


def _copy_of(generator: Any) -> Any:
    torch = sys.modules["torch"]
    if type(generator) is not torch.default_generator.__class__:
        return copy.deepcopy(generator)
    # Only on the CPU is it one sequence of numbers, whatever is drawn.
    return torch.Generator().set_state(generator.get_state()) if generator.device.type == "cpu" else None


def _next_numbers(generator: Any, count: int) -> bytes:
    """Returns the raw numbers that a generator would give next, and leaves it as it is."""
    twin, torch = _copy_of(generator), sys.modules["torch"]
    if type(twin) is random.Random:
        return twin.getrandbits(32 * count).to_bytes(4 * count, "little")
    if type(twin) is torch.default_generator.__class__:
        return bytes(torch.empty(count, dtype=torch.int32, device="cpu").random_(generator=twin).numpy())
    return bytes(twin._bit_generator.random_raw(count))


class WatchedGenerator:
    """Follows a generator from batch to batch, and tells drawing from seeding."""

    def __init__(self, generator: Any) -> None:
        self._generator, self._earlier = generator, _copy_of(generator)
        self.states = [state_of(generator) or ""]
        # Each state is known to lie further along the sequence of the one before.
        self.was_never_seeded = self._earlier is not None

    def note(self) -> None:
        self.states.append(state_of(self._generator) or "")
        if self.was_never_seeded and self.states[-1] != self.states[-2]:
            coming = _next_numbers(self._generator, _TELLING_NUMBERS)
            self.was_never_seeded = any(coming in _next_numbers(self._earlier, far) for far in _HORIZONS)
            self._earlier = _copy_of(self._generator)


def generators_of(dataset: Any) -> dict[str, Any]:
    """Finds the libraries' generators, the dataset's own, and the globals beside its code, by name."""
    found = {"random": vars(random)["_inst"], "torch": sys.modules["torch"].default_generator}
    if "numpy.random" in sys.modules:
        found["numpy.random"] = sys.modules["numpy.random"].mtrand._rand
    definitions: dict[Any, None] = {}
    for path in reachable(dataset):
        value = path.end
        if state_of(value):
            found["dataset" + "".join(path.steps[1:])] = value
        definitions[value if type(value) is types.FunctionType else type(value)] = None
    modules = [sys.modules.get(name) for name in {str(own.__module__) for own in definitions}]
    for holder in (*definitions, *filter(None, modules)):
        found.update({name: value for name, value in list(vars(holder).items()) if state_of(value)})
    return found
