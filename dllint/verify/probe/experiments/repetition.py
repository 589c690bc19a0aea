"""LDR207, LDR208 and LDR503: data or randomness that repeats."""

from __future__ import annotations

import copy
import itertools
import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import sites
from ..graph import reachable
from ..plan import SourceRange
from ..recording.generators import WatchedGenerator, state_of
from ..tools import fingerprint, random_state_kept, seed_all
from ..trials.outcomes import BatchSummary, TrialOutcome, loader_with
from .experiment import Experiment, counted, loader_name

_ITEMS = 200
_ORDER_LENGTH = 100


def _worker_id() -> int:
    return int(sys.modules["torch.utils.data"].get_worker_info().id)


def tag(sample: Any) -> BatchSummary:
    return BatchSummary((_worker_id(), fingerprint(sample)))


def _by_worker(outcome: TrialOutcome, worker: int) -> list[Any]:
    return [item for own, item in outcome.batches if own == worker]


class Unsharded(Experiment):
    def loader_starts(self, loader: Any) -> None:
        if not self.concerns(loader) or self.lacks_workers(loader):
            return
        if loader.num_workers == 1:
            self.doubt("the loader had one worker in this run; run it with two or more to settle this")
            return
        tagged = loader_with(loader, collate_fn=tag, batch_sampler=None)
        two = self.trial(tagged, workers=2, batches=2 * _ITEMS)
        one = self.trial(tagged, workers=1, batches=_ITEMS + 1)
        if two.failure or one.failure or not one.batches:
            self.doubt(f"the loader gave no items: {two.failure or one.failure or 'the dataset is empty'}")
            return
        first, second, alone = _by_worker(two, 0), _by_worker(two, 1), _by_worker(one, 0)
        common = sum((Counter(first) & Counter(second)).values())
        distinct = len(set(alone))
        if one.exhausted and len(two.batches) == 2 * len(alone):
            self.confirm(
                f"one epoch with 2 workers gave {len(two.batches)} items, {common} of them from both",
                f"with 1 worker an epoch has {counted(len(alone), 'item')}",
            )
        elif one.exhausted and len(two.batches) <= len(alone):
            self.passed(
                loader, f"an epoch has {len(two.batches)} items with 2 workers and {len(alone)} with 1"
            )
        elif common == len(first) == len(second) and distinct > len(alone) / 2:
            self.confirm(
                f"2 workers each gave the same first {common} items",
                f"with 1 worker, {distinct} of the first {len(alone)} items differ",
            )
        elif len({*first, *second} & set(alone)) > len(alone) / 2 and common <= len(alone) - distinct:
            self.passed(loader, f"2 workers divided the first {len(two.batches)} items between them")
        else:
            self.doubt("the stream is long and its order is not fixed, so its start shows nothing")


class _Draws(NamedTuple):
    """What one batch did to a generator."""

    before: str
    after: str
    was_never_seeded: bool

    def are_like(self, other: _Draws) -> bool:
        # How many numbers are drawn may depend on the samples.
        both_drew_on = self.was_never_seeded and other.was_never_seeded and other.after != other.before
        return self.before == other.before and (self.after == other.after or both_drew_on)


class GeneratorStates:
    """A collate function that gives the states of the flagged generators, before and after the batch."""

    def __init__(self, place: SourceRange, collate: Any, reseed: bool) -> None:
        self.place, self.collate, self.reseed = place, collate, reseed
        self.epoch = 0

    def begin(self) -> None:
        if self.reseed:
            for generator in self._generators():
                _reseed(generator, 2 * self.epoch + _worker_id())
        self.watched = [WatchedGenerator(generator) for generator in self._generators()]

    def __call__(self, samples: Any) -> BatchSummary:
        self.collate(samples)
        for generator in self.watched:
            generator.note()
        return BatchSummary(
            [_Draws(own.states[0], own.states[-1], own.was_never_seeded) for own in self.watched]
        )

    def _generators(self) -> Iterator[Any]:
        """Yields the generators that may be the flagged one: attributes, class attributes and globals."""
        dataset = sys.modules["torch.utils.data"].get_worker_info().dataset
        names = re.findall(r"\w+", self.place.target)[-1:]
        paths = [*reachable(dataset), *reachable(self.collate)]
        held = [path for path in paths if state_of(path.end)]
        # It may have been handed on, and be kept under another name.
        named = [path for path in held if path.steps[-1].strip(".<>") in names]
        yield from (path.end for path in named or held)
        if not names:
            return
        (name,) = names
        for path in paths:
            inherited = getattr(type(path.end), name, None)
            if state_of(inherited):
                yield inherited
        for module in list(sys.modules.values()):
            members = getattr(module, "__dict__", {})
            if state_of(members.get(name)) and self.place.in_file(members.get("__file__") or ""):
                yield members[name]


def _reseed(generator: Any, seed: int) -> None:
    if hasattr(generator, "bit_generator"):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif hasattr(generator, "manual_seed"):
        generator.manual_seed(seed)
    else:
        generator.seed(seed)


class RepeatedDraws(Experiment):
    def begin(self) -> None:
        self.cause = self.watch(self.prediction.place)

    def loader_starts(self, loader: Any) -> None:
        if not self.flags(loader) or self.lacks_workers(loader) or not self.cause.ran:
            return
        states = self._states(loader, reseed=False)
        if states is None:
            return
        drawn = [(ours, theirs) for ours, theirs in states if ours.before != ours.after]
        runs = "2 workers" if loader.num_workers > 1 else "the workers of 2 epochs"
        if not drawn:
            self.doubt("the first batches drew nothing from the generator")
        elif all(ours.before != theirs.before for ours, theirs in drawn):
            self.passed(loader, f"{runs} began with different states of the generator")
        elif not any(ours.are_like(theirs) for ours, theirs in drawn):
            self.doubt(f"{runs} began with one state of the generator, but may seed it as they go")
        elif (control := self._states(loader, reseed=True)) and all(a.after != b.after for a, b in control):
            self.confirm(
                f"{runs} drew the same numbers: their generators began in one state, and drew on from there",
                "reseeded in each worker, they draw different ones",
            )
        else:
            self.doubt(f"{runs} drew the same numbers, but so they did when reseeded")

    def _states(self, loader: Any, reseed: bool) -> list[tuple[_Draws, _Draws]] | None:
        """Returns each generator's draws in one worker and in another."""
        collate = GeneratorStates(self.prediction.place, loader.collate_fn, reseed)
        watched = loader_with(loader, collate_fn=collate)
        if loader.num_workers > 1:
            outcomes = [self.trial(watched, workers=2, batches=2, in_worker=collate.begin)]
        else:
            outcomes = []
            for epoch in range(2):
                collate.epoch = epoch
                with random_state_kept():
                    seed_all(epoch)
                    outcomes.append(self.trial(watched, batches=1, in_worker=collate.begin))
        reports = [report for outcome in outcomes for report in outcome.batches]
        if len(reports) < 2:
            self.doubt(f"the loader gave fewer than 2 batches: {outcomes[0].failure or 'it has no more'}")
            return None
        return list(zip(*reports))


class SameOrder(Experiment):
    def begin(self) -> None:
        self._orders: dict[object, list[Any]] = {}

    def loader_starts(self, loader: Any) -> None:
        kind = sys.modules["torch.utils.data"].DistributedSampler
        paths = reachable([loader.sampler, loader.batch_sampler])
        sampler = next((path.end for path in paths if issubclass(type(path.end), kind)), None)
        if sampler is None or not self.flags(loader):
            return
        order = self._order(sampler)
        # A sampler that is made anew for each epoch is known by its loader's line.
        key = sites.site_of(loader)
        previous = self._orders.get(key)
        self._orders[key] = order
        if previous is None:
            self.doubt(f"{loader_name(loader)} began only one epoch; a second would settle this")
        elif previous != order:
            self.passed(loader, "two epochs had different orders")
        else:
            advanced = self._order(sampler, sampler.epoch + 1)
            if advanced == order:
                self.doubt("two epochs had the same order, but `set_epoch` does not change it", final=True)
            else:
                self.confirm(
                    f"two epochs had the same order, beginning {order[:5]}",
                    f"after `set_epoch` it begins {advanced[:5]}",
                )

    def _order(self, sampler: Any, epoch: int | None = None) -> list[Any]:
        def draw() -> list[Any]:
            twin = copy.copy(sampler)
            if epoch is not None:
                twin.set_epoch(epoch)
            return list(itertools.islice(twin, _ORDER_LENGTH))

        # torch's own has a generator for each pass. A subclass may draw on the program's.
        is_torchs = type(sampler) is sys.modules["torch.utils.data"].DistributedSampler
        return draw() if is_torchs else self.apart(draw)
