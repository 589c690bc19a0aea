"""The arrays that NumPy draws, from its global generator or from one that the program makes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from dllint.domains.arrays import Traits, new_array, shapes
from dllint.domains.arrays.rows import Rows
from dllint.flow.core.knowledge import Behaviour, Handler, Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Arguments, Object, Value, is_none
from dllint.libraries.torch.tensors import type_given

# The type of each distribution, and the position of its `size`. None where each argument is a length.
_SHARED: dict[str, tuple[str, int | None]] = {
    "random": ("float64", 0),
    "standard_normal": ("float64", 0),
    "exponential": ("float64", 1),
    "normal": ("float64", 2),
    "uniform": ("float64", 2),
    "poisson": ("int", 1),
    "binomial": ("int", 2),
}
_LEGACY = {
    **_SHARED,
    "rand": ("float64", None),
    "randn": ("float64", None),
    "random_sample": ("float64", 0),
    "randint": ("int", 2),
}
_MODERN = {**_SHARED, "integers": ("int", 2)}
GENERATORS = {
    "numpy.random.default_rng": _MODERN,
    "numpy.random.Generator": _MODERN,
    "numpy.random.RandomState": _LEGACY,
}


def _drawn(m: Machine, distribution: tuple[str, int | None], arguments: Arguments) -> Value | None:
    """The array that a draw gives, or None where the result may be a single number."""
    dtype, position = distribution
    sizes = arguments.positional
    if position is not None:
        size = arguments.get(position, "size")
        sizes = [] if size is None else [size]
    if not sizes or any(
        is_none(getattr(alternative, "default", None) or alternative)
        for alternative in m.possible_values(sizes[0])
    ):
        return None
    extent = shapes.WITH_DIMENSIONS if arguments.has_spread else shapes.written(m, sizes)
    dtype_at = None if position is None else position + 1
    rows = Rows(arguments.node, is_drawn=True)
    traits = Traits("numpy", type_given(arguments, dtype, dtype_at), rows=rows, **extent.traits)
    return new_array(m, arguments.node, traits)


def _global(drawing: Handler, m: Machine, name: str, arguments: Arguments) -> Value | None:
    number = drawing(m, name, arguments)
    return _drawn(m, _LEGACY[name.rpartition(".")[2]], arguments) or number


@dataclass(eq=False)
class _Method(Behaviour):
    """A bound method of a generator, which still sees the draw."""

    generator: Object
    name: str
    distribution: tuple[str, int | None]

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        number = self.generator.behaviour.method(m, self.generator, self.name, arguments)
        return _drawn(m, self.distribution, arguments) or number


def _generator(making: Handler, m: Machine, name: str, arguments: Arguments) -> Value | None:
    made = making(m, name, arguments)
    if isinstance(made, Object):
        for method, distribution in GENERATORS[name].items():
            made.attributes[method] = m.new(Object(), _Method(made, method, distribution), arguments.node)
    return made


def register(knowledge: Knowledge) -> None:
    """Adds to what `stdlib/randomness.py` has registered, which knows whose stream a draw comes from."""
    extended = {**dict.fromkeys(GENERATORS, _generator), **{f"numpy.random.{n}": _global for n in _LEGACY}}
    for name, extension in extended.items():
        earlier = knowledge.callables.get(name)
        assert callable(earlier)
        knowledge.callables.add(partial(extension, earlier), [name])
