"""LDR301 and LDR302: runs the two real pipelines on the same generated images."""

from __future__ import annotations

import dis
import functools
import itertools
import statistics
import types
import weakref
from collections.abc import Callable
from typing import Any

from .. import sites
from ..graph import ObjectPath, class_at, reachable
from ..plan import SourceRange
from ..tools import seed_all, weakly
from ..tracer import peek
from . import images
from .experiment import Experiment, counted
from .images import COLOURS, DatasetFeed, Output, Runner

_DRAWS = 15
_MAX_KEPT = 8
# Constants that differ by rounding move a value by less than this share of the range.
_TOLERANCE = 0.01

# A status, what was measured, and the control.
Comparison = tuple[str, str, str]


class _RememberedDataset:
    """A dataset, and once the program has dropped it, its steps alone."""

    def __init__(self, reference: Callable[[], Any]) -> None:
        self._reference = reference
        self._remains = types.SimpleNamespace()
        self.note_steps()

    def note_steps(self) -> None:
        if (dataset := self._reference()) is not None:
            self._remains.parts = [
                types.SimpleNamespace(**{path.steps[-1][1:]: path.end})
                for path in _uses(dataset)
                if _is_step(path.end) and not any(map(_is_step, path.objects[:-1]))
            ]

    def dataset(self) -> Any:
        dataset = self._reference()
        return self._remains if dataset is None else dataset


def _is_step(value: Any) -> bool:
    is_bound = type(value) is types.MethodType
    return callable(value) and not is_bound and not hasattr(type(value), "__getitem__")


class PipelineExperiment(Experiment):
    """Keeps the objects that flagged expressions make, and the datasets that loaders get."""

    def begin(self) -> None:
        self._datasets: list[_RememberedDataset] = []

    @property
    def datasets(self) -> list[Any]:
        return [remembered.dataset() for remembered in self._datasets]

    def hold(self, value: Any) -> Callable[[], Any]:
        return (lambda: value) if self.plan.is_slice else weakly(value)

    def loader_built(self, loader: Any, arguments: dict[str, Any]) -> None:
        if len(self._datasets) < 4 * _MAX_KEPT and not any(own is loader.dataset for own in self.datasets):
            self._datasets.append(_RememberedDataset(self.hold(loader.dataset)))
            weakref.finalize(loader, self._datasets[-1].note_steps).atexit = False

    def capture(self, places: list[SourceRange]) -> list[Any]:
        """Returns a list that fills with the steps made at these places, as the program runs."""
        made: list[Any] = []

        def keep(value: Any) -> None:
            is_step = callable(value) and not isinstance(value, type)
            if is_step and len(made) < _MAX_KEPT and not any(own is value for own in made):
                made.append(value)

        for place in places:
            if place.kind in ("Name", "Attribute", "Subscript"):
                self.watch(place, before=lambda frame, text=place.text: keep(peek(text, frame)))  # type: ignore[misc]
            elif place.kind != "ClassDef":
                self.watch(place, value=keep)
        return made


def _uses(dataset: Any) -> list[ObjectPath]:
    # torchvision keeps a second reference, which does not follow a later `dataset.transform = ...`.
    paths = reachable(dataset)
    return [t for t in paths if all(type(value).__name__ != "StandardTransform" for value in t.objects)]


def in_use(dataset: Any, pipeline: Any) -> Any:
    """Returns the outermost pipeline of the dataset that holds this one, or None."""
    path = next((path for path in _uses(dataset) if path.end is pipeline), None)
    outermost = None
    for value in reversed(path.objects[1:] if path else ()):
        if (callable(value) and not hasattr(type(value), "__getitem__")) or value is pipeline:
            outermost = value
        elif not isinstance(value, (list, tuple, dict)) and not callable(value):
            break
    return outermost


class Mismatch(PipelineExperiment):
    def begin(self) -> None:
        super().begin()
        self.train = self.capture(self.prediction.places("train"))
        self.evaluation = self.capture(self.prediction.places("evaluation"))
        default = "normalization" if self.prediction.code == "LDR301" else "size"
        self.aspect = self.prediction.detail.get("aspect", default)
        # A side without steps is known by the call that makes its dataset or loader.
        self._named: list[tuple[str, Callable[[], Any]]] = []
        for role in ("train", "evaluation"):
            for place in self.prediction.places(role):
                self.watch(place, value=functools.partial(self._note_named, role))

    def loader_built(self, loader: Any, arguments: dict[str, Any]) -> None:
        super().loader_built(loader, arguments)
        site = sites.site_of(loader)
        for role, place in self.prediction.related:
            if site and place.name.endswith("Loader") and place.holds(site.file, site.line):
                self._note_named(role, loader.dataset)

    def _note_named(self, role: str, value: Any) -> None:
        if hasattr(type(value), "__getitem__") and hasattr(type(value), "__len__") and not callable(value):
            self._named = [*self._named[-_MAX_KEPT:], (role, self.hold(value))]

    def loader_starts(self, loader: Any) -> None:
        if any(in_use(loader.dataset, pipeline) for pipeline in self.evaluation) and self._pairs():
            self._compare_pipelines(self._pairs())
        elif not (self.train and self.evaluation) and self._owned_by(loader.dataset, "evaluation"):
            self._compare_datasets(loader.dataset)

    def program_ends(self) -> None:
        if not (self.train and self.evaluation):
            for dataset in reversed(self.datasets):
                if self._owned_by(dataset, "evaluation"):
                    self._compare_datasets(dataset)
        elif any(map(self._used, self.evaluation)) or not any(map(self._used, self.train)):
            self._compare_pipelines(self._pairs())
        else:
            self._compare_replacement()

    def _used(self, pipeline: Any) -> Any:
        found = (in_use(dataset, pipeline) for dataset in self.datasets)
        return next((own for own in found if own is not None), None)

    def _pairs(self) -> list[tuple[Any, Any]]:
        """One expression may build both pipelines, and then each pair comes up once."""
        pairs: list[tuple[Any, Any]] = []
        for train, evaluation in itertools.product(self.train, self.evaluation):
            if train is not evaluation and not any(a is evaluation and b is train for a, b in pairs):
                pairs.append((train, evaluation))
        return [(self._used(train) or train, self._used(other) or other) for train, other in pairs]

    def _compare_pipelines(self, pairs: list[tuple[Any, Any]]) -> None:
        def compare(pair: tuple[Any, Any]) -> Comparison:
            return self.apart(lambda: _compare(self.aspect, *images.common_form(list(pair))))

        self._announce([compare(pair) for pair in pairs])

    def _compare_replacement(self) -> None:
        """No loader has the flagged pipeline. Another may have taken its place."""
        train = next(filter(None, map(self._used, self.train)))
        others = [dataset for dataset in self.datasets if not in_use(dataset, train)]
        held = [path.end for dataset in others for path in _uses(dataset) if path.steps[-1] == ".transform"]
        if not others:
            self._compare_pipelines(self._pairs())
        elif held and all(
            self.apart(lambda: _compare(self.aspect, *images.common_form([train, other])))[0] == "refuted"  # noqa: B023
            for other in held
        ):
            self.refute("no loader uses the flagged pipeline, and those that are used agree with training")
        else:
            self.doubt("no loader used the flagged pipeline in this run; run the command that evaluates")

    def _owned_by(self, dataset: Any, role: str) -> Any:
        """Finds the dataset, or the one inside it, whose class has that side's hand-written steps."""
        for path in reachable(dataset):
            is_named = any(own == role and held() is path.end for own, held in self._named)
            if is_named or _has_code_at(path.end, self.prediction.places(role)):
                return path.end
        made = self.train if role == "train" else self.evaluation
        return dataset if any(in_use(dataset, pipeline) for pipeline in made) else None

    def _compare_datasets(self, dataset: Any) -> None:
        evaluation = self._owned_by(dataset, "evaluation")
        owners = (self._owned_by(other, "train") for other in self.datasets)
        train = next((own for own in owners if own is not None and own is not evaluation), None)
        if train is None:
            return

        def action() -> Comparison:
            feeds = [DatasetFeed(train, train), DatasetFeed(evaluation, train)]
            result = _compare(self.aspect, list(feeds), images.SIDES[0])
            if all(feed.same_input for feed in feeds):
                return result
            return "inconclusive", "the two datasets read their data in a way that cannot be fed an image", ""

        self._announce([self.apart(action)])

    def _announce(self, results: list[Comparison]) -> None:
        if not results:
            return
        order = ("confirmed", "inconclusive", "refuted")
        status, measured, control = min(results, key=lambda result: order.index(result[0]))
        # A builder may yet be called for the other side.
        final = self.prediction.places("train") != self.prediction.places("evaluation")
        if status == "confirmed":
            self.confirm(measured, control)
        elif status == "refuted":
            self.refute(measured, final)
        else:
            self.doubt(measured, final)


def _has_code_at(dataset: Any, places: list[SourceRange]) -> bool:
    if not hasattr(type(dataset), "__getitem__"):
        return False
    if class_at(dataset, places):
        return True
    methods = (item for cls in type(dataset).__mro__ for item in vars(cls).values())
    return any(_spans(method, place) for method in methods for place in places)


def _spans(method: Any, place: SourceRange) -> bool:
    if type(method) is not types.FunctionType or not place.in_file(method.__code__.co_filename):
        return False
    return any(line and place.first <= line <= place.last for _, line in dis.findlinestarts(method.__code__))


def _draws(run: Runner, side: int, first_seed: int) -> list[list[Output]]:
    """Returns the outputs for each colour, under several seeds."""
    table = []
    for colour in COLOURS:
        row = []
        for seed in range(first_seed, first_seed + _DRAWS):
            seed_all(seed)
            row.append(images.output_of(run(images.flat(colour, side))))
        table.append(row)
    return table


def _compare(aspect: str, runners: list[Runner], side: int) -> Comparison:
    train, evaluation = _draws(runners[0], side, 0), _draws(runners[1], side, 0)
    again = _draws(runners[0], side, _DRAWS)
    control = "the training pipeline agrees with a second run of itself"
    if aspect == "normalization":
        return (*_compare_values(train, evaluation, again), control)
    describe = _DESCRIPTIONS[aspect]
    ours, theirs = describe(train), describe(evaluation)
    if ours != describe(again) or None in (ours, theirs):
        return "inconclusive", f"the {aspect} of the output varies from run to run, or cannot be told", ""
    if ours == theirs:
        return "refuted", f"on the same images, both pipelines give {ours}", ""
    return "confirmed", f"on the same images, training gives {ours} and evaluation {theirs}", control


def _constant(table: list[list[Output]], text: Callable[[Output], str]) -> str | None:
    seen = {text(output) for row in table for output in row}
    return seen.pop() if len(seen) == 1 else None


def _channel_order(table: list[list[Output]]) -> str | None:
    if table[0][0].channels < 3:
        return None
    reddish, bluish = (statistics.median(out.values[0] - out.values[2] for out in row) for row in table[:2])
    if reddish == bluish:
        return None
    return "RGB" if reddish > bluish else "BGR"


_DESCRIPTIONS: dict[str, Callable[[list[list[Output]]], str | None]] = {
    "size": lambda table: _constant(table, lambda out: " x ".join(map(str, out.size)) + " pixels"),
    "type": lambda table: _constant(table, lambda out: out.type),
    "channels": lambda table: _constant(table, lambda out: counted(out.channels, "channel")),
    "order": _channel_order,
}


def _compare_values(*tables: list[list[Output]]) -> tuple[str, str]:
    by_channel = len({output.channels for table in tables for row in table for output in row}) == 1
    train, evaluation, again = (_quartiles(table, by_channel) for table in tables)
    middles = [middle for _, middle, _ in train]
    tolerance = _TOLERANCE * max(max(middles) - min(middles), max(map(abs, middles)))

    def apart(ours: list[float], theirs: list[float]) -> bool:
        spread = max(ours[2] - ours[0], theirs[2] - theirs[0])
        return abs(ours[1] - theirs[1]) > spread + tolerance

    cells = [index for index, cell in enumerate(train) if apart(cell, evaluation[index])]
    cells = [index for index in cells if apart(again[index], evaluation[index])]
    if cells and not any(apart(train[index], again[index]) for index in cells):
        width = len(train) // len(COLOURS)
        row = max(cells, key=lambda index: abs(train[index][1] - evaluation[index][1])) // width
        ours, theirs = (
            ", ".join(f"{cell[1]:.3g}" for cell in side[row * width : (row + 1) * width])
            for side in (train, evaluation)
        )
        return "confirmed", f"the same image becomes ({ours}) in training and ({theirs}) in evaluation"
    if all(abs(ours[1] - theirs[1]) <= tolerance for ours, theirs in zip(train, evaluation)):
        return "refuted", "both pipelines give the same values for the same images"
    return "inconclusive", "the pipelines' values differ by less than augmentation makes them vary"


def _quartiles(table: list[list[Output]], by_channel: bool) -> list[list[float]]:
    cells = []
    for row in table:
        vectors = [output.values if by_channel else (statistics.fmean(output.values),) for output in row]
        cells += [statistics.quantiles(channel, n=4) for channel in zip(*vectors)]
    return cells
