"""What holds of the whole project, and changes what any root may conclude."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import TypedDict

from dllint.domains import hints
from dllint.domains.survey import Survey
from dllint.index.index import Index
from dllint.index.module import Module
from dllint.index.vocabulary import Topic
from dllint.syntax.outline import Piece

_PLACING = Topic.MOVE | Topic.DEVICE
_ANYWHERE = (
    *(Topic.COLLATE_TABLE, Topic.PARALLEL),
    *(Topic.NO_GRAD, Topic.WORKER_INFO),
)


class Part(TypedDict):
    """What one file adds to the survey."""

    anywhere: int
    of_its_program: int
    places_batches: bool
    evaluating_methods: list[str]
    losses_move: bool
    forwards_move: bool
    # If importing it chooses a start method: the files whose import does so through it.
    chooses_for: list[str]


def part_of(index: Index, module: Module) -> Part | None:
    def touched(topics: tuple[Topic, ...]) -> int:
        return sum(int(topic) for topic in topics if any(index.about(module, topic)))

    anywhere, own = touched(_ANYWHERE), touched((Topic.DEFAULT_DEVICE, Topic.DEFAULT_DTYPE))
    # One that another file imports may be part of any program.
    if own and not index.project.is_standalone(module):
        anywhere, own = anywhere | own, 0
    forwards = [piece for piece in index.spelling(module, Topic.MOVE) if piece.name == "forward"]
    chooses = any(map(module.is_run_by_import, index.about(module, Topic.START_METHOD)))
    part: Part = {
        "anywhere": anywhere,
        "of_its_program": own,
        "places_batches": any(_places_batches(index, piece) for piece in index.spelling(module, _PLACING)),
        "evaluating_methods": [piece.name for piece in index.about(module, Topic.EVAL) if piece.parent],
        "losses_move": any(_moves_an_input(index, piece, 9) for piece in forwards),
        "forwards_move": any(_moves_an_input(index, piece, 1) for piece in forwards),
        "chooses_for": sorted(index.project.importing_at_once(module.path)) if chooses else [],
    }
    return part if any(part.values()) else None


def survey_of(by_path: Mapping[str, Part | None]) -> Survey:
    parts = [part for part in by_path.values() if part]
    return Survey(
        Topic(reduce(or_, (part["anywhere"] for part in parts), 0)),
        {path: Topic(own) for path, part in by_path.items() if part and (own := part["of_its_program"])},
        places_batches=any(part["places_batches"] for part in parts),
        evaluating_methods=tuple(sorted({name for part in parts for name in part["evaluating_methods"]})),
        losses_move=any(part["losses_move"] for part in parts),
        forwards_move=any(part["forwards_move"] for part in parts),
        choose_on_import={
            path: part["chooses_for"] for path, part in by_path.items() if part and part["chooses_for"]
        },
    )


def _places_batches(index: Index, piece: Piece) -> bool:
    owner = piece.parent
    is_feeder = owner is not None and (
        index.topic_of(owner) & (Topic.LOADER | Topic.DATASET) or hints.is_feeder(owner.name)
    )
    if not (is_feeder or hints.is_collate(piece.name)) or not index.is_about(piece, _PLACING):
        return False
    return bool(index.topics(piece) & Topic.MOVE) or "device" in index.entry(piece).given


def _moves_an_input(index: Index, forward: Piece, count: int) -> bool:
    entry = index.entry(forward)
    return any(
        f"{first}.cuda" in entry.calls or (f"{first}.to" in entry.calls and "device" in entry.members)
        for first in entry.parameters[1 : 1 + count]
    )
