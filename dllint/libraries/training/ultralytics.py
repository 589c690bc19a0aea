"""Ultralytics, whose models build and run their own loaders, and prepare their own images."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.domains.arrays import Array, devices
from dllint.domains.certainty import holds_by_default
from dllint.flow import attributes, construction, containers
from dllint.flow.core.conditions import equals
from dllint.flow.core.evidence import Evidence, of_conditions
from dllint.flow.core.guards import ALWAYS, NEVER, Guard, any_of
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    MISSING,
    NONE,
    Arguments,
    Const,
    Items,
    Object,
    Symbol,
    Value,
    constant,
    usual,
)
from dllint.index.vocabulary import Topic
from dllint.libraries.torch.loaders import LoaderKind
from dllint.libraries.training.loaders import run_through
from dllint.syntax.tree import Node

_DEFAULT_WORKERS = 8
_LOADER = LoaderKind()
# The order of channels that Ultralytics takes each kind of image to have.
_ORDERS = {"numpy": "BGR", "pil": "RGB"}


@dataclass(frozen=True)
class ReversedChannels:
    """An image is read in another order of channels than it has."""

    node: Node
    # "numpy" or "pil".
    kind: str
    order: str
    expected: str
    ordered_at: Node | None
    evidence: Evidence


class _Model(Behaviour):
    topic = Topic.LOADER | Topic.TRAINER
    replaces_local_copy = True
    is_tracked = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        return None

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name in ("train", "val"):
            _run_loader(m, name, arguments)
            return m.unknown(arguments.node)
        if name in ("predict", "track", "embed"):
            return self.call(m, target, arguments)
        return target if name in ("load", "to", "cuda", "cpu", "eval", "reset_weights") else None

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        source = m.narrow(arguments.get(0, "source") or NONE)
        images = [item for _, item in source.items] if isinstance(source, Items) else [source]
        for image in images:
            _check_order(m, image, arguments.node_of(0, "source"))
        return None


def _is_reversed(image: Value) -> bool:
    if not isinstance(image, Array) or image.traits.image_format is None or image.traits.kind not in _ORDERS:
        return False
    return image.traits.image_format.order == _ORDERS[image.traits.kind][::-1]


def _check_order(m: Machine, given: Value, node: Node) -> None:
    when = m.when(given, _is_reversed)
    if not holds_by_default(m, when):
        return
    found = next(filter(_is_reversed, m.possible_values(given)))
    assert isinstance(found, Array) and found.traits.image_format and found.traits.kind
    expected, ordered_at = _ORDERS[found.traits.kind], found.traits.image_format.setter("order")
    evidence = of_conditions(when.given(m.guard))
    m.facts.append(ReversedChannels(node, found.traits.kind, expected[::-1], expected, ordered_at, evidence))


def _run_loader(m: Machine, method: str, arguments: Arguments) -> None:
    node = arguments.node
    count = m.present(arguments.keywords.get("workers", MISSING), lambda: _unstated_count(m, arguments))
    chosen = m.alternatives(m.present(arguments.keywords.get("device", MISSING), lambda: NONE))
    has_workers = any_of(guard & _has_workers_on(m, device, method) for guard, device in chosen)
    dataset = m.unknown(node)
    dataset.type_name = "ultralytics.data.BaseDataset"
    call = Arguments(node, [dataset], {"num_workers": m.either(has_workers, count, Const(0))})
    run_through(m, construction.construct_library_object(m, "ultralytics.data.build", _LOADER, call), node)


def _unstated_count(m: Machine, arguments: Arguments) -> Value:
    if arguments.extra is not None:
        return attributes.get_attribute(m, arguments.extra, "workers", arguments.node)
    # A file of settings, or a checkpoint, has its own count.
    if "cfg" in arguments.keywords or constant(arguments.keywords.get("resume", NONE), True):
        return m.unknown(arguments.node, "workers")
    return Const(_DEFAULT_WORKERS, arguments.node)


def _has_workers_on(m: Machine, device: Value, method: str) -> Guard:
    """When workers start: never on the CPU or MPS, nor for several GPUs, which get their own script."""
    text = str(constant(usual(device), "")).lower()
    if method == "train" and ("," in text or len(containers.exact_items(m, device) or ()) > 1):
        return NEVER
    if isinstance(device, Symbol):
        return ~equals(m, device, "cpu") & ~equals(m, device, "mps")
    if text.startswith(("cpu", "mps")):
        return NEVER
    if isinstance(device, Const):
        return devices.available(m) if text in ("", "none") else ALWAYS
    placement = devices.placement_named(m, device, device.origin, None) if device.origin else None
    return placement.gpu if placement else ALWAYS


def register(knowledge: Knowledge) -> None:
    knowledge.kind(_Model(), *each("ultralytics.*.", "YOLO YOLOWorld YOLOE YOLOv10 RTDETR NAS FastSAM"))
