"""The queries that the planner asks about one file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from dllint.analysis.process_settings import FileSettings, settings_of
from dllint.analysis.sinks import RootKind, Sinks
from dllint.engine.queries.context import Context
from dllint.index.vocabulary import Topic
from dllint.syntax.outline import Definition, Kind

# A file, and the address of a definition in it.
Address = tuple[str, str]
# Why a function is run. The callers of the first two kinds matter too.
Purpose = Literal["builds data", "feeds a model", "stands alone"]


class Outline(NamedTuple):
    """What the planner knows of a definition."""

    path: str
    address: str
    kind: Kind
    name: str
    # The name of the top-level definition that it is in.
    top_name: str
    is_in_a_program: bool
    is_private: bool
    is_run_with_its_class: bool
    # A method of a dataset that builds no loader: only subclasses are worth running for it.
    only_prepares_samples: bool

    @property
    def place(self) -> Address:
        return self.path, self.address

    @property
    def parent(self) -> Address | None:
        return (self.path, self.address.rpartition(".")[0]) if "." in self.address else None

    @property
    def top(self) -> Address:
        return self.path, self.address.partition(".")[0]


class FunctionCandidate(NamedTuple):
    function: Outline
    purpose: Purpose | None
    loads_weights: bool


class ClassCandidate(NamedTuple):
    cls: Outline
    roots: list[RootKind]
    # The addresses of `forward` and of the methods that it calls.
    below_forward: list[str]
    is_loader: bool


@dataclass
class Scan:
    is_a_script: bool
    functions: list[FunctionCandidate]
    classes: list[ClassCandidate]
    settings: FileSettings | None


def scan(context: Context, path: str, _: None) -> Scan:
    module, sinks = context.module(path), context.sinks
    found = Scan(sinks.is_a_script(module), [], [], settings_of(context.index, module))
    for definition in sinks.candidates(module):
        if definition.kind == "def":
            purpose, loads_weights = _purpose_of(sinks, definition), sinks.loads_weights(definition)
            if purpose or loads_weights:
                function = _outline(context, definition, builds_data=purpose == "builds data")
                found.functions.append(FunctionCandidate(function, purpose, loads_weights))
            continue
        kinds, is_loader = list(sinks.class_roots(definition)), sinks.is_loader_class(definition)
        if kinds or is_loader:
            methods = sinks.below_forward(definition) if "forward" in kinds else []
            addresses = [method.address for method in methods]
            found.classes.append(ClassCandidate(_outline(context, definition), kinds, addresses, is_loader))
    return found


def _purpose_of(sinks: Sinks, function: Definition) -> Purpose | None:
    if sinks.builds_data(function):
        return "builds data"
    if sinks.feeds_a_model(function):
        return "feeds a model"
    if sinks.is_given_its_config(function) or sinks.operates_on_tensors(function):
        return "stands alone"
    return None


def imports(context: Context, path: str, at_once: bool) -> list[str]:
    """The files that a file imports, anywhere or only when it is itself imported."""
    project = context.project
    return project.imported_at_once(path) if at_once else project.imported_by(path)


def uses(context: Context, path: str, words: Sequence[str]) -> list[tuple[Address, Outline]]:
    """Each definition that the file names with one of the words, with the definition that names it."""
    found = context.index.uses(context.module(path), words)
    return [((target.document.path, target.address), _outline(context, user)) for target, user in found]


def methods_naming(context: Context, path: str, class_and_name: tuple[str, str]) -> list[Outline]:
    """The other methods of a class that name one of its attributes."""
    address, name = class_and_name
    members = context.module(path).definition(address).members
    others = (member for member in members if member.kind == "def" and member.name != name)
    return [_outline(context, method) for method in others if _names_member(context, method, name)]


def constructors(context: Context, path: str, address: str) -> list[Outline]:
    members = context.module(path).definition(address).members
    return [_outline(context, member, builds_data=True) for member in members if member.name == "__init__"]


def names_a_member(context: Context, path: str, address_and_names: tuple[str, list[str]]) -> bool:
    """Whether a definition, or the class or top level that it is part of, names one of these attributes."""
    address, names = address_and_names
    module = context.module(path)
    user = module.definition(address)
    if user.kind == "statement":
        around: Sequence[Definition] = module.definitions
    else:
        around = user.parent.members if user.parent else [user]
    return any(_names_member(context, definition, name) for definition in around for name in names)


def _names_member(context: Context, definition: Definition, name: str) -> bool:
    # The text is looked at first, to spare parsing it.
    return name in definition.masked and name in context.index.summary(definition).members


def reads_an_input(context: Context, path: str, address: str) -> bool:
    return context.sinks.reads_an_input(context.module(path).definition(address))


def may_name_a_device(context: Context, path: str, _: None) -> bool:
    return context.sinks.may_name_a_device(context.module(path))


def _outline(context: Context, definition: Definition, *, builds_data: bool = False) -> Outline:
    sinks, top = context.sinks, definition
    while top.parent is not None:
        top = top.parent
    is_function = definition.kind == "def"
    builds_for_a_dataset = builds_data and top.kind == "class" and sinks.is_a(top, Topic.DATASET)
    return Outline(
        definition.document.path,
        definition.address,
        definition.kind,
        definition.name,
        top.name,
        is_in_a_program=context.project.module_of(definition).is_program,
        is_private=is_function and definition.is_private,
        is_run_with_its_class=is_function and sinks.is_run_with_its_class(definition),
        only_prepares_samples=builds_for_a_dataset and not sinks.builds_loader(definition),
    )
