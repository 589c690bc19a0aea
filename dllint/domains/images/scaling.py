"""Images that reach a sample or a model on a scale that nobody can have meant."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains.arrays import Array, ImageFormat
from dllint.domains.certainty import is_usual
from dllint.domains.facts import Loader
from dllint.domains.images import formats
from dllint.flow.core.guards import Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Value
from dllint.syntax.tree import Node


@dataclass(frozen=True)
class Misscaled:
    kind: formats.Misscaling
    node: Node
    image_format: ImageFormat
    # The loader whose samples hold the image, and whose user may yet put it right; or the model's call.
    loader: Loader | None
    use: Node | None


def note(
    m: Machine,
    image_format: ImageFormat | None,
    guard: Guard,
    since: int,
    loader: Loader | None,
    use: Node | None = None,
) -> None:
    if (
        image_format is None
        or (node := image_format.setter("misscaled")) is None
        or (kind := formats.misscaling(image_format)) is None
    ):
        return
    # A file of unknown mode may hold a mask of 0 and 1, or 16 bits.
    is_a_photo = (
        image_format.channels is not None or image_format.normalization is not None or kind == "twice"
    )
    if (
        is_a_photo
        and not image_format.setter("assumed")
        and not image_format.setter("guessed")
        and is_usual(m, guard, since)
    ):
        m.facts.append(Misscaled(kind, node, image_format, loader, use))


def note_input(m: Machine, given: Value, call: Node) -> None:
    """Notes a model's input. Where a test chooses among several, that test may be what looks at the scale."""
    if isinstance(image := m.narrow(given), Array):
        note(m, image.traits.image_format, m.guard, m.budget.atoms, None, call)
