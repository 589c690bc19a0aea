"""Which random steps reach an evaluation, once a root has run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from dllint.analysis import roles, samples
from dllint.analysis.samples import Sample
from dllint.domains import hints
from dllint.domains.arrays import Array, ImageFormat
from dllint.domains.data import datasets
from dllint.domains.facts import Loader, Use
from dllint.domains.loaders import LOADER
from dllint.domains.models import model_uses
from dllint.domains.models.model_uses import ModelUse
from dllint.flow.core.evidence import Evidence, of_conditions
from dllint.flow.core.guards import ALWAYS, Guard, any_of
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import MISSING, Stack, Symbol
from dllint.syntax.tree import Assign, Call, Compare, Comprehension, Loop, Name, Node, last_word, walk


@dataclass(frozen=True)
class AugmentedEvaluation:
    step: Node
    name: str
    pipeline: Node | None
    # The call that makes the loader, the dataset or the pipeline; or that of the model.
    user: Node
    loader: Loader | None
    is_shared_with_training: bool
    evidence: Evidence
    # The calls that lead from the dataset to a step that is written out by hand.
    stack: Stack = ()


def note(m: Machine) -> None:
    every = samples.with_roles(m)
    training = [sample for sample in every if sample.role == "train"]
    for sample in every:
        if sample.role == "evaluation" and sample.is_single and not samples.is_only_shown(m, sample):
            _note_sample(m, sample, training)
    for use in model_uses.outermost_uses(m):
        if use.source is None:
            _note_input(m, use)


def _note_sample(m: Machine, sample: Sample, training: list[Sample]) -> None:
    uses = samples.uses_of(m, sample)
    if uses and all(_is_repeated(m, use) for use in uses):
        return
    for step in sample.run.augmentations:
        is_own_branch = not sample.flags or step.guard.implies(sample.condition)
        if (
            not is_own_branch
            or not _is_unconditional(m, sample, step)
            or _is_left_unused(m, sample, step, uses)
        ):
            continue
        options = [atom.subject.label for atom in step.guard.atoms() if isinstance(atom.subject, Symbol)]
        names = [*sample.user.names, *step.target.names, *options, *_names_of_its_home(m, step.node)]
        if hints.is_test_time_augmentation(names) or not sample.user.origin:
            continue
        is_shared = _is_in_training_too(step, training)
        evidence = sample.evidence & of_conditions(step.guard.given(sample.run.guard))
        m.facts.append(
            AugmentedEvaluation(
                step.node,
                step.description,
                step.target.origin,
                sample.user.origin,
                sample.user.state.get(LOADER),
                is_shared,
                evidence,
                step.stack,
            )
        )
        return


def _is_in_training_too(step: Use, training: list[Sample]) -> bool:
    return any(
        other.node is step.node and other.guard.meets(trained.condition)
        for trained in training
        for other in trained.run.augmentations
    )


def _names_of_its_home(m: Machine, step: Node) -> list[str]:
    """The names of the function, and of the variables, in whose definition a step is written."""
    names = [step.definition.name]
    for statement in walk(m.parse(step.definition)):
        if isinstance(statement, Assign) and any(
            inner.index == step.index for inner in walk([statement.value])
        ):
            names += map(last_word, statement.targets)
    return names


def _is_unconditional(m: Machine, sample: Sample, step: Use) -> bool:
    """Whether a step happens with the options at their defaults, and no unknown flag stands in its way."""
    free = step.guard.forgetting(
        lambda atom: atom.default is not None or atom.subject in sample.flags or _is_draw(atom.subject)
    )
    # A pipeline that is made for evaluation is at fault on whichever branch makes it.
    variables = [name for name in step.target.names if not name.endswith("()")]
    is_own = hints.role_of_names(variables[:1]) == "evaluation"
    is_made = sample.run.guard & (step.target.born if is_own else ALWAYS)
    chosen = _where_its_data_is_chosen(m, sample, step)
    if step.step is not None and (sample.user.born & step.step.born & chosen).by_default:
        # Nor does an option such as `--evaluate`, which only has the loader read.
        chosen &= sample.run.guard
    return step.guard.given(chosen).by_default and is_made.implies(free)


def _where_its_data_is_chosen(m: Machine, sample: Sample, step: Use) -> Guard:
    """An option that picks the dataset does not ask for augmentation, as one that picks its steps does."""
    with m.under(sample.run.guard):
        members = list(datasets.members(m, sample.user.attributes.get("dataset", MISSING)))
    made = [member.born for _, member, _ in members if member.born.meets(step.guard)]
    return m.alive & any_of(made or [ALWAYS])


def _is_draw(subject: object) -> bool:
    return isinstance(subject, Symbol) and subject.varies


def _is_left_unused(m: Machine, sample: Sample, step: Use, uses: list[ModelUse]) -> bool:
    """Whether a step is only in an image that no model gets, or cuts out a part in order to test it."""
    if step.description == "crop" and sample.steps and step.node not in sample.steps:
        return True
    given = [image_format for use in uses for image_format in _formats_given(m, use)]
    if not given or step.node not in sample.steps:
        return False
    return all(
        image_format and step.node not in {node for _, node in image_format.steps} for image_format in given
    )


def _formats_given(m: Machine, use: ModelUse) -> Iterator[ImageFormat | None]:
    for _, alternative in m.alternatives(use.input, use.guard):
        image_format = alternative.traits.image_format if isinstance(alternative, Array) else None
        if image_format is not None and image_format.loaded_as is not None:
            yield from (traits.image_format for _, traits in image_format.loaded_as.alternatives)
        else:
            yield image_format


def _is_repeated(m: Machine, use: ModelUse) -> bool:
    """Whether the same input is scored several times on purpose, in a loop whose counter picks nothing."""
    if any(model_uses.has_trained(m, loop) for loop in use.loops):
        return False
    return any(_is_in_a_counting_loop(m, call) for call in (*use.stack, use.node))


def _is_in_a_counting_loop(m: Machine, call: Node) -> bool:
    for node in walk(m.parse(call.definition)):
        if isinstance(node, Loop):
            clauses, body = [(node.target, node.source)], node.body
        elif isinstance(node, Comprehension):
            clauses, body = [(clause.target, clause.source) for clause in node.clauses], [node.element]
        else:
            continue
        counters = [last_word(target) for target, source in clauses if _is_a_range(m, source)]
        inside = list(walk(body)) if counters else []
        tested = set(walk([part for part in inside if isinstance(part, Compare)]))
        read = {part.id for part in inside if isinstance(part, Name) and part not in tested}
        if call in inside and not read.issuperset(counters):
            return True
    return False


def _is_a_range(m: Machine, source: Node) -> bool:
    calls = (node for node in walk([source]) if isinstance(node, Call))
    return any(m.index.library_name(call.function) == "builtins.range" for call in calls)


def _note_input(m: Machine, use: ModelUse) -> None:
    """Notes a random step in one image that goes to a model with no loader."""
    given = list(_formats_given(m, use))
    steps = [image_format.setter("augmentation") if image_format else None for image_format in given]
    first, step = given[0] if given else None, steps[0] if steps else None
    if first is None or step is None or not all(steps) or _is_repeated(m, use):
        return
    if hints.is_test_time_augmentation([*_names_of_its_home(m, step), *use.callers]):
        return
    with m.under(use.guard):
        evidence = roles.evaluates(m, use)
    if evidence is not None:
        m.facts.append(
            AugmentedEvaluation(
                step, last_word(step), first.setter("pipeline"), use.node, None, False, evidence
            )
        )
