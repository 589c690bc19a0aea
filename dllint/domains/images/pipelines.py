"""Transform objects: single steps, and the combinators that run several."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

from dllint.domains import access
from dllint.domains.arrays import (
    UNKNOWN_PLACEMENT,
    Array,
    Traits,
    changed,
    devices,
    new_array,
)
from dllint.domains.certainty import holds_by_default
from dllint.domains.facts import Mistake, Use, WorkerRun
from dllint.domains.images import chance, formats, pairing
from dllint.domains.images.effects import Application, Effect, unchanged
from dllint.domains.loaders import LOADER
from dllint.flow import calls, containers, exceptions, iteration
from dllint.flow.core.copying import replace
from dllint.flow.core.guards import ALWAYS, Guard, any_of
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    NONE,
    Arguments,
    Const,
    Elements,
    Function,
    Items,
    Object,
    Symbol,
    Value,
)
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node, last_word

# On a step: another pipeline holds it.
IS_INNER = Slot[bool]()
# On a step: the program calls it by itself, and not only through a dataset.
IS_CALLED = Slot[bool]()
# On the world: every pipeline that was made.
PIPELINES = Slot[list[Object]]()

# On an array: only steps have touched it since it was a PIL image, so its axes are where steps expect.
_IS_IN_ORDER = Slot[bool]()
# On an unknown: a step has given it.
_WAS_TRANSFORMED = Slot[bool]()

_KINDS = {
    "pil": "a PIL image",
    "numpy": "a NumPy array",
    "tensor": "a tensor",
    "floats": "a tensor of floats",
    "bytes": "a tensor of integers",
}


@dataclass(eq=False)
class Step(Behaviour):
    topic = Topic.TRANSFORM
    effect: Effect = unchanged
    positional: tuple[str, ...] = ()
    # Whether the step draws what it does. Without this, only whether it happens can be random.
    draws: chance.Test | None = None
    # How often the step happens unless the argument named by `probability` is given; None if it takes none.
    happens: float | None = None
    probability: str = "p"
    # The kinds of input that the step raises on, and those that it hands on untouched.
    rejects: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    # What is wrong with the size or the channels of an image, if the step raises on them.
    objects: Callable[[Application], str | None] | None = None
    # The step is called with `image=` and returns a dict, as in Albumentations.
    takes_keywords: bool = False
    # The step moves pixels, so a mask has to move with its image.
    is_geometric: bool = False
    is_tracked = True
    is_step = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        names = (*self.positional, *(f"argument_{position}" for position in range(len(arguments.positional))))
        target.attributes.update(zip(names, arguments.positional, strict=False))
        target.attributes.update(arguments.keywords)
        given = (*names[: len(arguments.positional)], *arguments.keywords)
        access.hide(target, *(name for name in given if name != "transforms"))
        target.partly_known |= arguments.extra is not None or arguments.has_spread

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name in ("to", "cuda", "eval", "train"):
            return target
        return self.call(m, target, arguments) if name in ("__call__", "forward") and not target.cls else None

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        image = arguments.get(0, "image")
        if image is None or target.cls is not None:
            return None
        # Outside a worker, what the step notes goes to a run that nothing reads later.
        run = m.process if isinstance(m.process, WorkerRun) else WorkerRun(None, ALWAYS)
        drawn = len(run.geometry)
        if len(arguments.positional) > 1 and not self.takes_keywords:
            pairing.note_treatment(m, target, arguments, None, drawn)
            return None
        _note_call(m, target, run)
        lacks_keyword = self.takes_keywords and not _may_be_called_by_keyword(m, arguments, run)
        at = target.origin or arguments.node
        run.running.append(target)
        try:
            if lacks_keyword and _all_are(m, image, tuple(_KINDS)):
                problem = f"`{last_word(at)}` gets its image without `image=`, and raises"
                return _reject(m, at, problem, run, KeyError)
            self._note_randomness(m, target, image, at, run)
            result = self.apply(m, target, image, arguments.node, run)
            if run is not m.process and run.augmentations and holds_by_default(m, run.augmentations[0].guard):
                result = m.each(result, lambda alternative: _marked(m, alternative, at, "augmentation"))
        finally:
            run.running.pop()
        if not run.running and target.origin is not None and isinstance(self, Compose):
            result = m.each(result, lambda alternative: _marked(m, alternative, target.origin, "pipeline"))
        pairing.note_treatment(m, target, arguments, result, drawn)
        if "image" not in arguments.keywords:
            return result
        outputs = containers.new_table(m, arguments.node)
        outputs.entries["image"], outputs.source = result, m.unknown(arguments.node)
        return outputs

    def _note_randomness(self, m: Machine, target: Object, image: Value, at: Node, run: WorkerRun) -> None:
        name = last_word(target.origin)
        if not _is_passed_over(m, target, image):
            when_random = self.augments(m, target)
            if when_random.possible:
                run.augmentations.append(Use(run.running[0], at, when_random, name, step=target))
        if self.is_geometric and run is m.process and (draw := _chance_of(run)):
            run.geometry.append(Use(target, at, draw.guard & m.guard, name))

    def share(self, given: chance.StepArguments) -> float | None:
        """The share of the calls in which the step happens."""
        share = 1 if self.happens is None else given.literal(self.probability, self.happens)
        return share if isinstance(share, int | float) else None

    def is_random(self, given: chance.StepArguments) -> bool:
        share = self.share(given) or 0
        return share > 0 and (self.draws(given) if self.draws else share < 1)

    def augments(self, m: Machine, target: Object) -> Guard:
        return any_of(guard for guard, given in chance.ways(m, target) if self.is_random(given))

    def apply(self, m: Machine, target: Object, image: Value, node: Node, run: WorkerRun) -> Value:
        at = target.origin or node
        image = m.each(image, lambda alternative: as_image(m, alternative, at))
        shares = {self.share(given) for _, given in chance.ways(m, target)}
        if shares == {0}:
            return image
        if all(shares) and (refusal := self._refusal(m, target, image, at)):
            return _reject(m, *refusal, run)
        known = len(m.facts)
        if shares == {1}:
            return self.transform(m, target, image, at, run)
        result = m.each(image, lambda one: _any_one(m, [one, self.transform(m, target, one, at, run)], at))
        if not all(shares):
            m.facts[known:] = [fact for fact in m.facts[known:] if not _is_rejection(fact)]
        return result

    def transform(self, m: Machine, target: Object, image: Value, node: Node, run: WorkerRun) -> Value:
        """What the step gives when it happens."""

        def transformed(array: Value) -> Value:
            if not isinstance(array, Array):
                # Such as a dict, which the next step will take for an image.
                run.has_guessed_sample = True
                return _after_unknown_step(m, array, "...", node)
            if _is_among(array, self.ignores):
                return array
            note_adjustment(array)
            application = _application(m, target, node, array)
            if array.traits.kind is None and "numpy" in self.rejects:
                application.image_format = formats.stepped(application.image_format, "", node, "no array")
            traits = self.effect(application)
            is_converted = traits.kind == "tensor" and array.traits.kind in ("pil", "numpy")
            made = new_array(m, node, traits, devices.fresh_cpu(m, node) if is_converted else array.placement)
            made.memo[_IS_IN_ORDER] = _is_in_order(array)
            return made

        return m.each(image, transformed)

    def _refusal(self, m: Machine, target: Object, image: Value, node: Node) -> tuple[Node, str] | None:
        """Where and why the step raises, if it does on all that the image can be."""
        alternatives = m.possible_values(image)
        arrays = [alternative for alternative in alternatives if isinstance(alternative, Array)]
        if not arrays or len(arrays) < len(alternatives):
            return None
        if _all_are(m, image, self.rejects):
            image_format = arrays[0].traits.image_format
            if image_format and (demanding := image_format.setter("demanded")):
                return (
                    demanding,
                    f"`{last_word(demanding)}` needs a tensor, but comes before `{last_word(node)}`",
                )
            kind = next(kind for kind in self.rejects if _is_among(arrays[0], (kind,)))
            return node, f"`{last_word(node)}` gets {_KINDS[kind]}, and raises"
        if self.objects is None or any(not _is_in_order(a) or _is_among(a, self.ignores) for a in arrays):
            return None
        problems = [self.objects(_application(m, target, node, array)) for array in arrays]
        return (node, f"`{last_word(node)}` {problems[0]}, and raises") if all(problems) else None


@dataclass(eq=False)
class Compose(Step):
    """A step that runs a list of steps in order, as `Compose` does."""

    topic = Topic.PIPELINE
    positional: tuple[str, ...] = ("transforms",)

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        super().construct(m, target, arguments)
        for step in calls.reachable_nearby(m, [target.attributes.get("transforms", NONE)]):
            step.memo[IS_INNER] = True
        m.world.memo.setdefault(PIPELINES, []).append(target)

    def is_random(self, given: chance.StepArguments) -> bool:
        steps = containers.exact_items(given.m, given.values.get("transforms"))
        return bool(steps) and super().is_random(given)

    def apply(self, m: Machine, target: Object, image: Value, node: Node, run: WorkerRun) -> Value:
        recorded = len(run.augmentations)
        result = super().apply(m, target, image, node, run)
        if self.happens is not None and not all(self.share(given) for _, given in chance.ways(m, target)):
            # Its steps may be turned off as a whole.
            del run.augmentations[recorded:]
        return result

    def transform(self, m: Machine, target: Object, image: Value, node: Node, run: WorkerRun) -> Value:
        listed = target.attributes.get("transforms", NONE)
        return m.each(listed, lambda steps: run_steps(m, iteration.iterate(m, steps, node), image, node))


@dataclass(eq=False)
class Sometimes(Compose):
    """`RandomApply`, which runs all of its steps or none."""

    topic = Topic.TRANSFORM


@dataclass(eq=False)
class Picking(Sometimes):
    """`OneOf`, `RandomOrder` and their like, in which any step may be the first to run."""

    takes_only_one: bool = False

    def is_random(self, given: chance.StepArguments) -> bool:
        steps = containers.exact_items(given.m, given.values.get("transforms")) or []
        is_open_choice = self.takes_only_one and len(steps) > 1 and not _is_weighted(given.values)
        return bool(self.share(given)) if is_open_choice else super().is_random(given)

    def transform(self, m: Machine, target: Object, image: Value, node: Node, run: WorkerRun) -> Value:
        steps = containers.exact_items(m, target.attributes.get("transforms"))
        if not steps or _is_weighted(target.attributes):
            return m.each(image, lambda one: _after_unknown_step(m, one, last_word(node), node))

        def picked(one: Value) -> Value:
            results = [
                m.each(step, lambda alternative: _run_step(m, alternative, one, node)) for step in steps
            ]
            return _any_one(m, results if self.takes_only_one else [one, *results], node)

        return m.each(image, picked)


@dataclass(eq=False)
class Calling(Step):
    """A step that calls a function of the program's, as `Lambda` does."""

    def transform(self, m: Machine, target: Object, image: Value, node: Node, run: WorkerRun) -> Value:
        function = target.attributes.get(self.positional[0])
        if function is None:
            return image
        return run_steps(m, Elements([(ALWAYS, function)], is_exact=True), image, node)


def _note_call(m: Machine, step: Object, run: WorkerRun) -> None:
    run.may_place |= "device" in step.attributes
    run.makes_views |= "CopyItems" in step.type_name
    if not run.running:
        run.pipelines.append(step)
    if run is not m.process:
        step.memo[IS_CALLED] = True


def _may_be_called_by_keyword(m: Machine, arguments: Arguments, run: WorkerRun) -> bool:
    # Only in a worker is it known which pipelines are running, and so who calls the step.
    if not arguments.positional or run is not m.process:
        return True
    return any(getattr(outer.behaviour, "takes_keywords", False) for outer in run.running)


def _chance_of(run: WorkerRun) -> Use | None:
    """The draw of the running step, or of one that decides whether it runs."""
    origins = [
        step.origin
        for step in run.running
        if step is run.running[-1] or isinstance(step.behaviour, Sometimes)
    ]
    return next((use for use in reversed(run.augmentations) if use.node in origins), None)


def _is_weighted(arguments: dict[str, Value]) -> bool:
    """A weight of 0 rules a step out."""
    return "weights" in arguments or isinstance(arguments.get("p"), Items)


def _application(m: Machine, step: Object, node: Node, image: Array) -> Application:
    return Application(m, step, node, image.traits, image.traits.image_format or formats.UNKNOWN_SOURCE)


def _is_in_order(image: Array) -> bool:
    return image.traits.kind == "pil" or bool(image.memo.get(_IS_IN_ORDER))


def _is_among(image: Value, kinds: tuple[str, ...]) -> bool:
    if not isinstance(image, Array) or not image.traits.is_plain:
        return False
    kind, dtype = image.traits.kind, image.traits.dtype
    if image.traits.image_format and image.traits.image_format.setter("guessed"):
        dtype = None
    narrower = {"uint8": "bytes", "float32": "floats", "float64": "floats"}.get(dtype or "")
    return kind in kinds or (kind == "tensor" and narrower in kinds)


def _all_are(m: Machine, image: Value, kinds: tuple[str, ...]) -> bool:
    alternatives = m.possible_values(image)
    return bool(alternatives) and all(_is_among(alternative, kinds) for alternative in alternatives)


def _is_passed_over(m: Machine, step: Value, image: Value) -> bool:
    if not isinstance(step, Object) or not isinstance(step.behaviour, Step):
        return False
    inner = containers.exact_items(m, step.attributes.get("transforms")) or []
    return _all_are(m, image, step.behaviour.ignores) or (
        bool(inner)
        and all(_all_are(m, image, getattr(getattr(one, "behaviour", None), "ignores", ())) for one in inner)
    )


def _reject(
    m: Machine, culprit: Node, problem: str, run: WorkerRun, error: type[Exception] = TypeError
) -> Value:
    if not exceptions.is_expected(m, error):
        m.facts.append(Mistake("rejected-input", culprit, m.guard, problem, (run.running[0].origin,)))
    return m.unknown(culprit)


def _is_rejection(fact: object) -> bool:
    return isinstance(fact, Mistake) and fact.kind == "rejected-input"


def _any_one(m: Machine, results: list[Value], node: Node) -> Value:
    """What holds of an image whichever of these it is."""
    alternatives = [alternative for result in results for alternative in m.possible_values(result)]
    arrays = [alternative for alternative in alternatives if isinstance(alternative, Array)]
    if not arrays or len(arrays) < len(alternatives):
        return _after_unknown_step(m, alternatives[0] if alternatives else NONE, last_word(node), node)
    traits = reduce(formats.in_common, [array.traits for array in arrays])
    made = new_array(m, node, traits, arrays[-1].placement if traits.kind else UNKNOWN_PLACEMENT)
    made.memo[_IS_IN_ORDER] = all(map(_is_in_order, arrays))
    return made


def as_image(m: Machine, value: Value, node: Node) -> Value:
    if not isinstance(value, Symbol):
        return value
    source = formats.UNKNOWN_SOURCE
    image_format = formats.obscured(source, "...", node) if _WAS_TRANSFORMED in value.memo else source
    return new_array(m, node, Traits(None, image_format=image_format))


def note_adjustment(array: Array) -> None:
    """A batch is transformed after it has left its loader."""
    source = None if array.traits.is_output else array.traits.batch_of
    if source is not None and (loader := source.state.get(LOADER)):
        loader.batches_are_adjusted = True


def note_escape(array: Array) -> None:
    """A batch goes to code that is not read, which may give it back on another scale, or to a model."""
    note_adjustment(array)
    source = array.traits.batch_of
    if source is not None and (loader := source.state.get(LOADER)):
        loader.batches_escaped = True


def run_steps(m: Machine, steps: Elements, image: Value, node: Node) -> Value:
    image = m.each(image, lambda alternative: as_image(m, alternative, node))
    for present, step in steps.items:
        if not m.guard.meets(present):
            continue
        with m.under(m.guard & present):
            before = m.narrow(image)
            if not steps.is_exact:
                before = m.each(before, lambda alternative: _after_unknown_step(m, alternative, "...", node))
            result = m.each(step, lambda one, given=before: _run_step(m, one, given, node))  # type: ignore[misc]
        image = m.narrow(m.either(present, result, image))
    if steps.is_exact:
        return image
    return m.each(
        image, lambda alternative: _after_unknown_step(m, alternative, "...", node, may_normalize=True)
    )


def _run_step(m: Machine, step: Value, image: Value, node: Node) -> Value:
    if isinstance(step, Const):
        return image
    at = step.origin or node
    result = calls.call(m, step, Arguments(at, [image]))
    label = step.name if isinstance(step, Function) else last_word(at) or "..."

    def understood(alternative: Value) -> Value:
        is_lost = isinstance(alternative, Symbol) or (
            isinstance(alternative, Array) and not _continues(m, alternative, image)
        )
        return (
            m.each(image, lambda before: _after_unknown_step(m, before, label, at))
            if is_lost
            else alternative
        )

    return m.each(result, understood)


def _continues(m: Machine, result: Array, image: Value) -> bool:
    """Where the trail is lost inside a step, what follows takes the image for a new one."""
    if result.traits.image_format is None:
        return False
    done = {node for _, node in result.traits.image_format.steps}
    given = [found.traits.image_format for found in m.possible_values(image) if isinstance(found, Array)]
    return not given or any(
        not before or done.issuperset(node for _, node in before.steps) for before in given
    )


def _after_unknown_step(
    m: Machine, image: Value, label: str, node: Node, *, may_normalize: bool = False
) -> Value:
    if not isinstance(image, Array):
        lost = m.unknown(node)
        lost.memo[_WAS_TRANSFORMED] = True
        return lost
    image_format = formats.obscured(image.traits.image_format or formats.UNKNOWN_SOURCE, label, node)
    if may_normalize:
        image_format = replace(image_format, normalization=None)
    return new_array(m, node, Traits(None, image_format=image_format, batch_of=image.traits.batch_of))


def _marked(m: Machine, image: Value, node: Node | None, aspect: str) -> Value:
    if not isinstance(image, Array) or image.traits.image_format is None or node is None:
        return image
    image_format = formats.stepped(image.traits.image_format, "", node, aspect)
    marked = changed(m, image, image.origin, image_format=image_format)
    marked.memo[_IS_IN_ORDER] = _is_in_order(image)
    return marked


def each_step(table: Mapping[str, Step], geometric: Container[str]) -> Iterator[tuple[str, Step]]:
    """Gives each name with its step, from a table whose keys list several names."""
    for names, step in table.items():
        for name in names.split():
            yield name, replace(step, is_geometric=name in geometric)
