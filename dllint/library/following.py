"""Which calls into the project are worth parsing. Parsing is most of the cost of a run."""

from __future__ import annotations

import re
from functools import lru_cache

from dllint.flow import calls, definitions
from dllint.flow.machine import Machine
from dllint.flow.values import Arguments, Function, Object, Symbol
from dllint.library import datasets, lightning, torch_nn
from dllint.library.arrays import Array
from dllint.library.catalogue import KNOWN
from dllint.library.facts import WorkerRun
from dllint.source.outline import Piece

_SHORT = 400
_LONG = 12_000
# A function whose result is used, and that holds one of these, may give something that matters.
_PRODUCTIVE = re.compile(
    r"lambda|\byield\b|\n\s+(?:def|class) |[Dd]ata[sS]et|[Ll]oader|[Tt]ransform|Compose|collate|workers|cpu_count"
    r"|add_argument|parse_|open\(|h5py|lmdb|sqlite|ZipFile|np\.load|Lock\(|Queue\(|partial\(|device|cuda|Sampler"
    r"|[Cc]onfig|[Mm]odel|[Nn]et\b|nn\.|[Ll]ogger\b"
)
_STORES = re.compile(
    r"\bself\.\w+(?:\[[^\]\n]*\])?\s*(?::[^=\n]+)?=[^=]|\bsetattr\(|\bself\.\w+\.(?:append|update|pop|close)\(|\bglobal\b"
)
_DELEGATES = re.compile(r"\bself\.\w+\(|\bsuper\(")
_HANDLES_MODELS = re.compile(r"\.(?:to|cuda|cpu|eval|train|backward)\(|Parallel|[Ll]oader")
_ALWAYS = {
    "__init__",
    "__post_init__",
    "__getstate__",
    "setup",
    "__call__",
    "__iter__",
    "__next__",
    "__enter__",
    "forward",
}


@lru_cache(maxsize=4096)
def _size(piece: Piece) -> int:
    """Characters of code; the mask makes strings and comments spaces."""
    masked = piece.masked
    return len(masked) - masked.count(" ")


def should_follow(m: Machine, function: Function, arguments: Arguments) -> bool:
    piece = function.piece
    if piece is None or piece in m.relevant:
        return True
    size = _size(piece)
    if size > _LONG:
        return False
    if function.name in _ALWAYS or size < _SHORT // 4:
        return True
    text = piece.masked
    # Deep in calls that lead to no root, a short helper is no longer worth it for its own sake.
    is_short = size < _SHORT and sum(caller.piece not in m.relevant for caller in m.running) < 3
    receiver = arguments.get(0) if function.defined_in else None
    given = [found for found in calls.reachable_nearby(m, arguments.values()) if found is not receiver]
    if isinstance(m.process, WorkerRun):
        return (
            arguments.result_is_used
            or bool(given and _is_handed_something(given, text))
            or "seed" in text
            or bool(_STORES.search(text))
        )
    if _is_handed_something(given, text) or (
        isinstance(receiver, Object) and _uses_its_loader(m, receiver, piece)
    ):
        return True
    if isinstance(receiver, Object) and receiver.cls is not None and not arguments.result_is_used:
        is_data = datasets.is_dataset(receiver) or isinstance(receiver.behaviour, torch_nn.Module)
        changes = _STORES.search(text) or ((is_data or size < _SHORT) and _DELEGATES.search(text))
        return bool((changes and (is_data or _PRODUCTIVE.search(text))) or _HANDLES_MODELS.search(text))
    if (
        isinstance(receiver, Object)
        and datasets.is_dataset(receiver)
        and (_STORES.search(text) or _DELEGATES.search(text))
    ):
        return True
    return arguments.result_is_used and (is_short or bool(_PRODUCTIVE.search(text)))


def _uses_its_loader(m: Machine, receiver: Object, method: Piece) -> bool:
    stores = receiver.stores.items()
    held = [
        name
        for name, stored in stores
        if any("loader" in getattr(value, "state", ()) for value, _, _ in stored)
    ]
    return bool(held) and (not method.words.isdisjoint(held) or bool(_DELEGATES.search(method.masked)))


def _is_handed_something(given: list[Object], text: str) -> bool:
    has_array = any(
        isinstance(found, Array) and (found.place.cpu.possible or found.traits.batch_of) for found in given
    )
    for found in given:
        is_model = isinstance(found.behaviour, torch_nn.Module) or (
            isinstance(found, Symbol) and "place" in found.state
        )
        if is_model:
            if has_array or _HANDLES_MODELS.search(text):
                return True
        elif found.behaviour.is_tracked or (isinstance(found, Function) and found.piece is None):
            return True
    return has_array and len(text) < 4 * _SHORT


def should_construct(m: Machine, target: Object, arguments: Arguments) -> bool:
    if isinstance(target.behaviour, lightning.DataModule):
        m.world.memo.setdefault("data_modules", []).append(target)
    if datasets.is_dataset(target):
        datasets.note_dataset(m, target)
        datasets.note_split(m, target, arguments.keywords)
        return True
    constructor = definitions.method_of(m, target, "__init__")
    if constructor is None or constructor.piece is None or constructor.piece in m.relevant:
        return True
    if target.behaviour.is_tracked and not isinstance(target.behaviour, torch_nn.Module):
        return True
    given = calls.reachable_nearby(m, arguments.values())
    return any(found.behaviour.is_tracked or "place" in found.state for found in given)


KNOWN.should_follow = should_follow
KNOWN.should_construct = should_construct
