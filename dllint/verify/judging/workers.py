"""LDR207 and LDR208: workers that do the same."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import combinations, groupby

from dllint.verify.judging.observation import Judgement, Observation, ObservedSite, loader_sites
from dllint.verify.judging.recording import Recording
from dllint.verify.probe.recording.records import DrawsRecord, WatchedLoader

_MIN_ITEMS = 8
_NEARLY_ALL = 0.9
# By chance, about as many items come twice from one worker as come from both of two.
_BEYOND_CHANCE = 8
# For a pass that is cut short. By the stream's length, half of its items or more are shared.
_MIN_SHARED, _SHARE_SHARED = 24, 1 / 3


def _related(recording: Recording, loader: WatchedLoader) -> list[ObservedSite]:
    return [
        *loader_sites(loader, "this loader"),
        ObservedSite(recording.first_use_of(loader), "its batches go here", "use"),
    ]


def duplicates(recording: Recording) -> Judgement:
    streams = [own for own in recording.loaders.values() if own.is_stream and own.workers > 1 and own.passes]
    lacking = None if streams else "no stream was read by several workers"
    judgement = Judgement(("LDR207",), "Workers that give the same items", lacking)
    for loader in streams:
        items = _Items(recording, loader)
        if min(len(items.first), len(items.second)) < _MIN_ITEMS:
            judgement.lacking = "its workers gave too few items"
        elif items.are_repeated():
            judgement.observations.append(
                Observation(
                    "LDR207",
                    f"each of {loader.subject}'s workers yields the same items",
                    "in `__iter__`, take this worker's share, by `torch.utils.data.get_worker_info()`",
                    f"{items.common} of the {len(items.second)} items from worker 1 came from worker 0 too"
                    + ("" if items.is_whole else ", before the end of the stream"),
                    _related(recording, loader),
                )
            )
        elif items.is_beyond_chance or items.are_nearly_all_common:
            judgement.lacking = "its workers share items, but the data may hold those more than once"
        elif not items.is_whole:
            judgement.lacking = "its workers were not seen to the end of the stream, and may yet share items"
    if judgement.observations:
        judgement.lacking = None
    return judgement


class _Items:
    """The digests of what each worker gave in a stream's longest pass."""

    def __init__(self, recording: Recording, loader: WatchedLoader) -> None:
        longest = max(loader.passes, key=lambda one: len(recording.batches_of(one)))
        self.is_whole = recording.ended.issuperset(longest.fetcher_keys)
        self._by_worker: dict[int, list[int]] = defaultdict(list)
        for batch in recording.fetches_of(longest) if self.is_whole else recording.batches_of(longest):
            self._by_worker[batch.worker] += [own.content for own in batch.samples if own.content is not None]
        self.first, self.second = self._by_worker[0], self._by_worker[1]
        ours, theirs = Counter(self.first), Counter(self.second)
        self.common, self._shared = (ours & theirs).total(), len(ours & theirs)
        self.are_nearly_all_common = self.common >= _NEARLY_ALL * min(ours.total(), theirs.total())
        # Rows that repeat by nature, or are drawn with replacement, do so within one worker too.
        repeated = sum(count > 1 for count in (ours | theirs).values())
        self.is_beyond_chance = self._shared >= max(_MIN_ITEMS, _BEYOND_CHANCE * repeated)

    def are_repeated(self) -> bool:
        is_in_step = self.first[: len(self.second)] == self.second[: len(self.first)]
        if is_in_step or self.are_nearly_all_common:
            return self.is_beyond_chance or (is_in_step and self._shared >= _MIN_ITEMS)
        # Workers that each shuffle the whole stream have met only in part when the pass is cut short.
        has_enough = self.is_beyond_chance and self._shared >= _MIN_SHARED
        return has_enough and not self.is_whole and self._are_shared_throughout()

    def _are_shared_throughout(self) -> bool:
        givers = Counter(item for items in self._by_worker.values() for item in set(items))
        are_shared = [givers[item] > 1 for items in self._by_worker.values() for item in items]
        share = sum(are_shared) / len(are_shared)
        # Files that are drawn with replacement are shared in long runs, each of which is one coincidence.
        runs_if_shuffled = 2 * share * (1 - share) * len(are_shared)
        return share >= _SHARE_SHARED and len(list(groupby(are_shared))) >= 0.75 * runs_if_shuffled


def draws(recording: Recording) -> Judgement:
    lacking = "no training loader had several workers, or workers in several epochs"
    judgement = Judgement(("LDR208",), "Workers that draw the same random numbers", lacking)
    doubt = None
    for loader in recording.training_loaders:
        fetcher_keys = [fetcher_key for one in loader.passes for fetcher_key in one.fetcher_keys[:2]]
        for one, other in combinations(
            [recording.draws[own] for own in fetcher_keys if own in recording.draws], 2
        ):
            judgement.lacking = None
            copied = _copied_generators(one, other)
            if name := next((own for own in copied if _draw_alike(recording, one, other, own)), None):
                whose = "two workers" if one.worker != other.worker else "the workers of two epochs"
                judgement.observations.append(
                    Observation(
                        "LDR208",
                        f"{whose} of {loader.subject} draw the same numbers from `{name}`",
                        "seed it in `worker_init_fn`, from `torch.utils.data.get_worker_info().seed`",
                        "its state was the same in both before their first batch, and both drew on from it",
                        _related(recording, loader),
                    )
                )
                break
            if copied:
                doubt = f"workers began with one state of `{copied[0]}`, but may seed it as they go"
    if doubt and not judgement.observations:
        judgement.lacking = doubt
    return judgement


def _copied_generators(one: DrawsRecord, other: DrawsRecord) -> list[str]:
    """Returns the generators that began in one state in both workers, and were used."""
    both = [(name, ours, other.states[name]) for name, ours in one.states.items() if name in other.states]
    return [name for name, ours, theirs in both if ours[0] == theirs[0] and len({*ours, *theirs}) > 1]


def _draw_alike(recording: Recording, one: DrawsRecord, other: DrawsRecord, name: str) -> bool:
    ours, theirs = one.states[name], other.states[name]
    # One that is seeded with a constant comes back to the same state.
    if any(len(set(states)) < len(states) for states in (ours, theirs)):
        return False
    if name in one.never_seeded and name in other.never_seeded:
        return True
    # It may have drawn too much to be followed. Seeded for each sample, it would part from its twin.
    is_in_step = ours[: len(theirs)] == theirs[: len(ours)]
    indices = recording.first_indices_of(one.fetcher_key), recording.first_indices_of(other.fetcher_key)
    return is_in_step and (one.worker != other.worker or indices[0] != indices[1])
