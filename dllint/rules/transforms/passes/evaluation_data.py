"""What validation and test loaders hold, and how much of it they give."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.analysis import roles
from dllint.domains import hints
from dllint.domains.arrays import Array
from dllint.domains.certainty import holds_by_default
from dllint.domains.data import datasets
from dllint.domains.data.datasets import GIVEN
from dllint.domains.facts import Iteration, Loader, Role
from dllint.domains.images.pipelines import Step
from dllint.domains.loaders import LOADER, reads_it_all, samplers_of
from dllint.domains.models import model_uses
from dllint.flow import callables, containers
from dllint.flow.core.conditions import equals
from dllint.flow.core.evidence import SEEN, Evidence
from dllint.flow.core.guards import Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import (
    MISSING,
    TRUE,
    Const,
    Function,
    Object,
    Symbol,
    Value,
    constant,
    usual,
    usual_text,
)
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Call, Node

# Arguments that do not choose which samples a dataset has.
_BESIDE_THE_POINT = ("download",)


@dataclass(frozen=True)
class SharedData:
    """An evaluation loader gives samples that a training loader gives too."""

    evaluation: Loader
    training: Loader
    # Where its dataset is made, and how that is related to the other's.
    dataset: Node | None
    relation: str


@dataclass(frozen=True)
class DroppedBatch:
    """An evaluation loader leaves out its last batch."""

    loader: Loader
    guard: Guard
    iterations: tuple[Iteration, ...]
    evidence: Evidence


def note(m: Machine) -> None:
    loaders = [fact for fact in m.facts if isinstance(fact, Loader)]
    role_of = _roles_of(m, loaders)
    training = [loader for loader in loaders if role_of[loader] == "train"]
    for loader in loaders:
        if role_of[loader] != "evaluation":
            continue
        if hints.is_test_code(m.project.relative(loader.node.definition.document.path)):
            continue
        with m.under(loader.guard):
            _note_dropping(m, loader)
            if hints.role_of_names(loader.target.names) and hints.is_held_out(loader.target.names):
                _note_sharing(m, loader, _in_use(m, loader, training))


def _roles_of(m: Machine, loaders: list[Loader]) -> dict[Loader, Role | None]:
    """A loader with no other role is for evaluation if it feeds a model in that mode, without gradients."""
    found = {loader: roles.role_of_loader(m, loader) for loader in loaders}
    for use in model_uses.outermost_uses(m):
        loader = use.source.state.get(LOADER) if use.source else None
        if loader and constant(use.mode) is False and use.has_no_gradients:
            found[loader] = found.get(loader) or "evaluation"
    return found


def _note_dropping(m: Machine, loader: Loader) -> None:
    drops = m.when(loader.arguments.get("drop_last", MISSING), lambda value: constant(usual(value)) is True)
    size = loader.arguments.get("batch_size", MISSING)
    if not holds_by_default(m, drops):
        return
    guard = drops & ~equals(m, size, 1) & ~m.when(size, lambda value: _leaves_nothing(m, loader, value))
    iterations = _iterations_of(m, loader)
    if guard.by_default and _may_give_scores(m, loader):
        m.facts.append(
            DroppedBatch(
                loader,
                guard,
                iterations,
                roles.evidence_of(loader, "evaluation") if roles.stated_role(m, loader) else SEEN,
            )
        )


def _iterations_of(m: Machine, loader: Loader) -> tuple[Iteration, ...]:
    return tuple(fact for fact in m.facts if isinstance(fact, Iteration) and fact.loader is loader)


def _may_give_scores(m: Machine, loader: Loader) -> bool:
    iterations = _iterations_of(m, loader)
    is_out_of_sight = loader.escaped or bool(loader.hook_role) or not (iterations or m.runs_a_program)
    return is_out_of_sight or not all(_is_a_peek(m, started) for started in iterations)


def _is_a_peek(m: Machine, started: Iteration) -> bool:
    """Whether an iteration takes one batch, as `next(iter(loader))` or a loop that always breaks does."""
    own = [loop for loop in started.loops if started.loader.target in loop.sources]
    if own:
        return not any(end.possible for end in own[-1].finishing)
    return isinstance(started.node, Call) and m.index.library_name(started.node.function) == "builtins.iter"


def _in_use(m: Machine, evaluation: Loader, training: list[Loader]) -> list[Loader]:
    """The training loaders, less those whose variable has a newer loader by the time of the evaluation."""
    uses = _iterations_of(m, evaluation)
    made = m.facts[: m.facts.index(uses[0])] if uses else m.facts
    latest = {
        (one.node.definition.document, one.target.names[:1], one.guard): one
        for one in training
        if one in made
    }
    return list(latest.values()) or training


def _leaves_nothing(m: Machine, loader: Loader, size: Value) -> bool:
    if size is MISSING or (isinstance(size, Symbol) and size.label == "len()"):
        return True
    dataset = m.narrow(loader.arguments.get("dataset", MISSING))
    length, count = _length_of(m, dataset), constant(usual(size))
    return isinstance(count, int) and length is not None and count > 0 and length % count == 0


def _length_of(m: Machine, dataset: Value) -> int | None:
    if not isinstance(dataset, Object):
        return None
    if (items := containers.exact_items(m, dataset)) is not None:
        return len(items)
    first = next(iter(containers.exact_items(m, dataset.attributes.get("tensors")) or [dataset]))
    return first.traits.shape[0] if isinstance(first, Array) and first.traits.shape else None


def _note_sharing(m: Machine, loader: Loader, training: list[Loader]) -> None:
    together = [other for other in training if other.guard.meets(loader.guard)]
    names = [name for one in (loader, *together) for name in one.target.names]
    if hints.is_adaptation(names) or not _may_give_scores(m, loader):
        return
    for other in together:
        if other.target.is_example:
            continue
        if not (loader.guard.implies(other.guard) or other.guard.implies(loader.guard)):
            continue
        with m.under(loader.guard & other.guard):
            pairs = _pairs(m, *(one.arguments.get("dataset", MISSING) for one in (loader, other)))
            relations = [_relation(m, loader, other, *pair) for pair in pairs]
            if relations and all(relations) and loader.guard.by_default and _is_left_alone(m, pairs):
                m.facts.append(SharedData(loader, other, pairs[0][0].origin, relations[0]))
                return


def _pairs(m: Machine, first: Value, second: Value) -> list[tuple[Value, Value]]:
    return [
        (one, other) for guard, one in m.alternatives(first) for _, other in m.alternatives(second, guard)
    ]


def _relation(m: Machine, evaluation: Loader, training: Loader, held: Value, trained_on: Value) -> str:
    if not isinstance(held, Object) or not isinstance(trained_on, Object) or held.is_example:
        return ""
    if isinstance(held.behaviour, datasets.Stream) or (
        isinstance(held, Symbol) and held.label.endswith("()")
    ):
        return ""
    mine, theirs = samplers_of(m, evaluation), samplers_of(m, training)
    has_one_sampler = len(mine) == len(theirs) == 1 and _is_same(m, mine[0], theirs[0])
    if not has_one_sampler and not (reads_it_all(m, training) and not evaluation.is_open):
        return ""
    if held is trained_on:
        return "the same dataset as"
    if _is_made_alike(m, held, trained_on):
        return "a dataset with the same source as"
    is_a_subset = held.cls is None and held.type_name.endswith(".Subset")
    whole = m.narrow(held.attributes.get("dataset", MISSING)) if is_a_subset else MISSING
    return "a part of the dataset of" if whole is trained_on and not trained_on.is_example else ""


def _is_same(m: Machine, first: Value, second: Value) -> bool:
    def are_one(one: Value, other: Value) -> bool:
        if isinstance(one, Const) and isinstance(other, Const):
            return one.likeness() == other.likeness()
        if one is other:
            return one is MISSING or (isinstance(one, Object) and not one.is_example)
        are_derived = not any(isinstance(side, Symbol) and side.default for side in (one, other))
        return are_derived and usual_text(one) is not None and usual_text(one) == usual_text(other)

    return all(are_one(*pair) for pair in _pairs(m, first, second))


def _is_made_alike(m: Machine, first: Object, second: Object) -> bool:
    """Whether one class makes both from the same files or arrays.

    Numbers alone may only say how much to make up.
    """
    if (
        (first.cls, first.type_name) != (second.cls, second.type_name)
        or GIVEN not in first.memo
        or GIVEN not in second.memo
    ):
        return False
    one, other = (_source_of(m, dataset) for dataset in (first, second))
    has_a_source = any(isinstance(value, Object) or usual_text(value) for value in one.values())
    is_split_at_random = first.type_name.endswith(".Subset") and "indices" not in one
    is_alike = all(_is_same(m, one.get(key, MISSING), other.get(key, MISSING)) for key in {**one, **other})
    return has_a_source and is_alike and not is_split_at_random and not _may_differ_unseen(first, one)


def _may_differ_unseen(dataset: Object, source: dict[str | int, Value]) -> bool:
    """A class of the project's may draw its samples, so what it is given has to be called training data."""
    names = (
        name for value in source.values() for name in (*getattr(value, "names", ()), usual_text(value) or "")
    )
    return dataset.cls is not None and hints.role_of_names(list(names)) != "train"


def _source_of(m: Machine, dataset: Object) -> dict[str | int, Value]:
    def is_a_step(key: str | int, value: Value) -> bool:
        alternatives = m.possible_values(value)
        is_callable = any(
            isinstance(o, Function) or isinstance(getattr(o, "behaviour", None), Step) for o in alternatives
        )
        return is_callable or key in _BESIDE_THE_POINT or "transform" in str(key)

    source = {key: value for key, value in dataset.memo[GIVEN].items() if not is_a_step(key, value)}
    if dataset.cls is None and "train" in getattr(dataset.behaviour, "positional", ()):
        source.setdefault("train", TRUE)
    return source


def _is_left_alone(m: Machine, pairs: list[tuple[Value, Value]]) -> bool:
    """Whether nothing switches the datasets to another split, or cuts them down, after they are made."""
    for dataset in (side for pair in pairs for side in pair if isinstance(side, Object)):
        classes = [cls.definition for cls in callables.own_classes(m, dataset.cls) if cls.definition]
        if _is_written_from_outside(dataset, classes) or _has_a_setter(m, classes):
            return False
    return True


def _is_written_from_outside(dataset: Object, classes: list[Definition]) -> bool:
    """Whether code outside the dataset's classes sets any attribute but a transform."""
    for key, stores in dataset.stores.items():
        if "transform" not in str(key) and any(
            node.definition.parent not in classes for _, node, _ in stores
        ):
            return True
    return False


def _has_a_setter(m: Machine, classes: list[Definition]) -> bool:
    """Whether a method that only outside code calls assigns an attribute."""
    methods = [member for cls in classes for member in cls.members if member.kind == "def"]
    inner = {name for method in methods for name in m.index.summary(method).own_calls}
    outer = (method for method in methods if not method.name.startswith("__") and method.name not in inner)
    return any(m.index.summary(method).assigned for method in outer)
