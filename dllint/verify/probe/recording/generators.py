"""The random generators that a worker's dataset can draw from."""

from __future__ import annotations

import hashlib
import pickle
import random
import sys
import types
from typing import Any

from ..graph import reachable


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
