"""LDR207 and LDR208: workers that do the same."""

from __future__ import annotations

from itertools import combinations

from dllint.verify.judging.observation import Judgement, Observation, ObservedSite, loader_sites
from dllint.verify.judging.recording import Recording
from dllint.verify.probe.recording.records import DrawsRecord, FetchRecord, WatchedLoader

_MIN_ITEMS = 8
_NEARLY_ALL = 0.9


def _related(recording: Recording, loader: WatchedLoader) -> list[ObservedSite]:
    return [
        *loader_sites(loader, "this loader"),
        ObservedSite(recording.first_use_of(loader), "its batches go here", "use"),
    ]


def duplicates(recording: Recording) -> Judgement:
    judgement = Judgement(
        ("LDR207",), "Workers that give the same items", "no stream was read by several workers"
    )
    for loader in recording.loaders.values():
        if not loader.is_stream or loader.workers < 2 or not loader.passes:
            continue
        first, second = _items_by_worker(recording.longest_pass_of(loader))
        if min(len(first), len(second)) < _MIN_ITEMS:
            judgement.lacking = judgement.lacking and "its workers gave too few items"
            continue
        judgement.lacking = None
        if measurement := _repetition(first, second):
            judgement.observations.append(
                Observation(
                    "LDR207",
                    f"each of {loader.subject}'s workers yields the same items",
                    "in `__iter__`, take this worker's share, by `torch.utils.data.get_worker_info()`",
                    measurement,
                    _related(recording, loader),
                )
            )
    return judgement


def _items_by_worker(batches: list[FetchRecord]) -> list[list[int]]:
    """Returns the digests of the items that each of the first two workers gave."""
    items = [(batch.worker, sample.content) for batch in batches for sample in batch.samples]
    return [[item for own, item in items if own == worker and item is not None] for worker in (0, 1)]


def _repetition(first: list[int], second: list[int]) -> str | None:
    # Rows that repeat by nature do so within one worker too.
    if len(set(second)) >= _NEARLY_ALL * len(second):
        common = len(set(first) & set(second))
    else:
        is_in_step = first[: len(second)] == second[: len(first)] and len(set(second)) >= _MIN_ITEMS
        common = min(len(first), len(second)) if is_in_step else 0
    if common < _NEARLY_ALL * min(len(first), len(second)):
        return None
    return f"{common} of the {len(second)} items from worker 1 came from worker 0 too"


def draws(recording: Recording) -> Judgement:
    lacking = "no training loader had several workers, or workers in several epochs"
    judgement = Judgement(("LDR208",), "Workers that draw the same random numbers", lacking)
    for loader in recording.training_loaders:
        fetcher_keys = [fetcher_key for one in loader.passes for fetcher_key in one.fetcher_keys[:2]]
        for one, other in combinations(
            [recording.draws[own] for own in fetcher_keys if own in recording.draws], 2
        ):
            judgement.lacking = None
            if name := _generator_in_step(one, other):
                whose = "two workers" if one.worker != other.worker else "the workers of two epochs"
                judgement.observations.append(
                    Observation(
                        "LDR208",
                        f"{whose} of {loader.subject} draw the same numbers from `{name}`",
                        "seed it in `worker_init_fn`, from `torch.utils.data.get_worker_info().seed`",
                        "its state was the same in both, before their first batch and after it had drawn",
                        _related(recording, loader),
                    )
                )
                break
    return judgement


def _generator_in_step(one: DrawsRecord, other: DrawsRecord) -> str | None:
    for name, states in one.states.items():
        pairs = list(zip(states, other.states.get(name, ()), strict=False))
        # One that is seeded for each sample parts from its twin, or comes back to the same state.
        keeps_drawing = len(pairs) > 1 and len(set(pairs)) == len(pairs)
        if keeps_drawing and all(ours == theirs for ours, theirs in pairs[:2]):
            return name
    return None
