"""Ultralytics, whose models build and run their own loaders."""

from __future__ import annotations

from dllint.domains import devices
from dllint.flow import attributes, construction, containers
from dllint.flow.conditions import equals
from dllint.flow.guards import ALWAYS, NEVER, Guard, any_of
from dllint.flow.knowledge import Behaviour, Knowledge, each
from dllint.flow.machine import Machine
from dllint.flow.values import MISSING, NONE, Arguments, Const, Object, Symbol, Value, constant, usual
from dllint.index.vocabulary import Topic
from dllint.libraries.torch.loaders import LoaderKind
from dllint.libraries.training.loaders import run_through

_DEFAULT_WORKERS = 8
_LOADER = LoaderKind()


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
        return target if name in ("load", "to", "cuda", "cpu", "eval", "reset_weights") else None


def _run_loader(m: Machine, method: str, arguments: Arguments) -> None:
    node = arguments.node
    count = m.present(arguments.keywords.get("workers", MISSING), lambda: _unstated_count(m, arguments))
    chosen = m.options(m.present(arguments.keywords.get("device", MISSING), lambda: NONE))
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
    """It starts none on the CPU or MPS. For several GPUs it runs a script of its own."""
    text = str(constant(usual(device), "")).lower()
    if method == "train" and ("," in text or len(containers.exact_items(m, device) or ()) > 1):
        return NEVER
    if isinstance(device, Symbol):
        return ~equals(m, device, "cpu") & ~equals(m, device, "mps")
    if text.startswith(("cpu", "mps")):
        return NEVER
    if isinstance(device, Const):
        return devices.available(m) if text in ("", "none") else ALWAYS
    place = devices.place_named(m, device, device.origin, None) if device.origin else None
    return place.gpu if place else ALWAYS


def register(knowledge: Knowledge) -> None:
    knowledge.kind(_Model(), *each("ultralytics.*.", "YOLO YOLOWorld YOLOE YOLOv10 RTDETR NAS FastSAM"))
