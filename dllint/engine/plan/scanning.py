"""What the planner asks about one file."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntFlag, auto
from typing import TypedDict

from dllint.analysis import process_settings
from dllint.analysis.sinks import RootKind, Triggers
from dllint.engine.queries.context import Reader
from dllint.index.vocabulary import Topic
from dllint.syntax.outline import Kind, Piece


class Trait(IntFlag):
    NONE = 0
    IN_A_PROGRAM = auto()
    IS_PRIVATE = auto()
    RUN_WITH_ITS_CLASS = auto()
    # A method of a dataset that builds no loader: only subclasses are worth running for it.
    ONLY_PREPARES_SAMPLES = auto()


# A piece: its address, kind and name, the name of the top-level definition that it is in, and its traits.
Row = tuple[str, Kind, str, str, int]


class Trigger(TypedDict, total=False):
    row: Row
    # Of a function. The callers of the first two kinds matter too.
    builds_data: bool
    feeds_a_model: bool
    stands_alone: bool
    loads_weights: bool
    # Of a class: the kinds of root that it is, and the addresses of `forward` and what that calls.
    roots: list[RootKind]
    below_forward: list[str]
    is_loader: bool


class Scan(TypedDict):
    is_a_script: bool
    triggers: list[Trigger]
    survey: process_settings.Part | None


def scan(reader: Reader, path: str, _: None) -> Scan:
    module, triggers = reader.module(path), reader.triggers
    found = []
    for piece in triggers.candidates(module):
        trigger = _EXAMINERS[piece.kind](triggers, piece)
        if any(trigger.values()):
            found.append(trigger | {"row": _row(reader, piece, is_direct=trigger.get("builds_data", False))})
    return {
        "is_a_script": triggers.is_a_script(module),
        "triggers": found,
        "survey": process_settings.part_of(reader.index, module),
    }


def _examine_function(triggers: Triggers, piece: Piece) -> Trigger:
    trigger: Trigger = {"loads_weights": triggers.loads_weights(piece)}
    if triggers.builds_data(piece):
        trigger["builds_data"] = True
    elif triggers.feeds_a_model(piece):
        trigger["feeds_a_model"] = True
    else:
        trigger["stands_alone"] = triggers.is_given_its_config(piece) or triggers.operates_on_tensors(piece)
    return trigger


def _examine_class(triggers: Triggers, piece: Piece) -> Trigger:
    kinds = list(triggers.class_roots(piece))
    return {
        "roots": kinds,
        "below_forward": [method.address for method in triggers.below_forward(piece)]
        if "forward" in kinds
        else [],
        "is_loader": triggers.is_loader_class(piece),
    }


_EXAMINERS = {"def": _examine_function, "class": _examine_class}


def uses(reader: Reader, path: str, words: Sequence[str]) -> list[tuple[str, str, Row]]:
    """The file and address of each definition that it names with one of the words, and the user."""
    found = reader.index.uses(reader.module(path), words)
    return [(target.document.path, target.address, _row(reader, user)) for target, user in found]


def methods_naming(reader: Reader, path: str, class_and_name: tuple[str, str]) -> list[Row]:
    address, name = class_and_name
    others = (m for m in reader.module(path).piece(address).members if m.kind == "def" and m.name != name)
    return [
        _row(reader, method)
        for method in others
        if name in method.masked and name in reader.index.entry(method).members
    ]


def constructors(reader: Reader, path: str, address: str) -> list[Row]:
    members = reader.module(path).piece(address).members
    return [_row(reader, member, is_direct=True) for member in members if member.name == "__init__"]


def names_a_member(reader: Reader, path: str, piece_and_names: tuple[str, list[str]]) -> bool:
    """The piece, or the class or top level that it is part of."""
    address, names = piece_and_names
    module = reader.module(path)
    user = module.piece(address)
    around = module.pieces if user.kind == "statement" else user.parent.members if user.parent else [user]
    return any(
        name in piece.masked and name in reader.index.entry(piece).members
        for piece in around
        for name in names
    )


def reads_an_input(reader: Reader, path: str, address: str) -> bool:
    return reader.triggers.reads_an_input(reader.module(path).piece(address))


def may_name_a_device(reader: Reader, path: str, _: None) -> bool:
    return reader.triggers.may_name_a_device(reader.module(path))


def _row(reader: Reader, piece: Piece, *, is_direct: bool = False) -> Row:
    triggers, top = reader.triggers, piece
    while top.parent is not None:
        top = top.parent
    traits = Trait.IN_A_PROGRAM * reader.project.module_of(piece).is_program
    if piece.kind == "def":
        traits |= Trait.IS_PRIVATE * piece.is_private
        traits |= Trait.RUN_WITH_ITS_CLASS * triggers.is_run_with_its_class(piece)
    if is_direct and top.kind == "class" and triggers.is_a(top, Topic.DATASET):
        traits |= Trait.ONLY_PREPARES_SAMPLES * (not triggers.builds_loader(piece))
    return piece.address, piece.kind, piece.name, top.name, int(traits)
