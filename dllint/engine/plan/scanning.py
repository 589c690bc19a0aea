"""What the planner asks about one file."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntFlag, auto
from typing import TypedDict

from dllint.analysis import process_settings
from dllint.analysis.sinks import RootKind, Sinks
from dllint.engine.queries.context import Context
from dllint.index.vocabulary import Topic
from dllint.syntax.outline import Definition, Kind


class Trait(IntFlag):
    NONE = 0
    IN_A_PROGRAM = auto()
    IS_PRIVATE = auto()
    RUN_WITH_ITS_CLASS = auto()
    # A method of a dataset that builds no loader: only subclasses are worth running for it.
    ONLY_PREPARES_SAMPLES = auto()


# A definition: its address, kind and name, the name of its top-level definition, and its traits.
Row = tuple[str, Kind, str, str, int]


class Candidate(TypedDict, total=False):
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
    candidates: list[Candidate]
    survey: process_settings.FileSettings | None


def scan(context: Context, path: str, _: None) -> Scan:
    module, sinks = context.module(path), context.sinks
    found = []
    for definition in sinks.candidates(module):
        candidate = _EXAMINERS[definition.kind](sinks, definition)
        if any(candidate.values()):
            found.append(
                candidate | {"row": _row(context, definition, is_direct=candidate.get("builds_data", False))}
            )
    return {
        "is_a_script": sinks.is_a_script(module),
        "candidates": found,
        "survey": process_settings.part_of(context.index, module),
    }


def _examine_function(sinks: Sinks, definition: Definition) -> Candidate:
    candidate: Candidate = {"loads_weights": sinks.loads_weights(definition)}
    if sinks.builds_data(definition):
        candidate["builds_data"] = True
    elif sinks.feeds_a_model(definition):
        candidate["feeds_a_model"] = True
    else:
        candidate["stands_alone"] = sinks.is_given_its_config(definition) or sinks.operates_on_tensors(
            definition
        )
    return candidate


def _examine_class(sinks: Sinks, definition: Definition) -> Candidate:
    kinds = list(sinks.class_roots(definition))
    return {
        "roots": kinds,
        "below_forward": [method.address for method in sinks.below_forward(definition)]
        if "forward" in kinds
        else [],
        "is_loader": sinks.is_loader_class(definition),
    }


_EXAMINERS = {"def": _examine_function, "class": _examine_class}


def uses(context: Context, path: str, words: Sequence[str]) -> list[tuple[str, str, Row]]:
    """The file and address of each definition that it names with one of the words, and the user."""
    found = context.index.uses(context.module(path), words)
    return [(target.document.path, target.address, _row(context, user)) for target, user in found]


def methods_naming(context: Context, path: str, class_and_name: tuple[str, str]) -> list[Row]:
    address, name = class_and_name
    others = (
        m for m in context.module(path).definition(address).members if m.kind == "def" and m.name != name
    )
    return [
        _row(context, method)
        for method in others
        if name in method.masked and name in context.index.summary(method).members
    ]


def constructors(context: Context, path: str, address: str) -> list[Row]:
    members = context.module(path).definition(address).members
    return [_row(context, member, is_direct=True) for member in members if member.name == "__init__"]


def names_a_member(context: Context, path: str, address_and_names: tuple[str, list[str]]) -> bool:
    """The definition, or the class or top level that it is part of."""
    address, names = address_and_names
    module = context.module(path)
    user = module.definition(address)
    around = (
        module.definitions if user.kind == "statement" else user.parent.members if user.parent else [user]
    )
    return any(
        name in definition.masked and name in context.index.summary(definition).members
        for definition in around
        for name in names
    )


def reads_an_input(context: Context, path: str, address: str) -> bool:
    return context.sinks.reads_an_input(context.module(path).definition(address))


def may_name_a_device(context: Context, path: str, _: None) -> bool:
    return context.sinks.may_name_a_device(context.module(path))


def _row(context: Context, definition: Definition, *, is_direct: bool = False) -> Row:
    sinks, top = context.sinks, definition
    while top.parent is not None:
        top = top.parent
    traits = Trait.IN_A_PROGRAM * context.project.module_of(definition).is_program
    if definition.kind == "def":
        traits |= Trait.IS_PRIVATE * definition.is_private
        traits |= Trait.RUN_WITH_ITS_CLASS * sinks.is_run_with_its_class(definition)
    if is_direct and top.kind == "class" and sinks.is_a(top, Topic.DATASET):
        traits |= Trait.ONLY_PREPARES_SAMPLES * (not sinks.builds_loader(definition))
    return definition.address, definition.kind, definition.name, top.name, int(traits)
