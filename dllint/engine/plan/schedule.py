"""The order in which roots run: programs first, and then the functions that nothing has reached."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from dllint.engine.plan.planning import Plan, PlannedRoot
from dllint.syntax.outline import definition_key

# Roots that can run side by side, by file.
Wave = dict[str, list[PlannedRoot]]


class Schedule:
    """What a wave holds rests on all earlier waves and on nothing else, so results repeat."""

    def __init__(self, plan: Plan, paths: Iterable[str]) -> None:
        self._waves: dict[int, Wave] = {}
        for path in sorted(plan.roots.keys() & paths):
            for root in plan.roots[path]:
                self._waves.setdefault(root.wave, {}).setdefault(path, []).append(root)
        self._open: dict[str, list[int]] = {}
        self._passed_over: set[str] = set()
        # In files of waves. Those of the wave that has been given out count as done.
        self.total = sum(map(len, self._waves.values()))
        self.done = 0

    def __iter__(self) -> Iterator[Wave]:
        for number in sorted(self._waves):
            planned = self._waves[number]
            self.done += len(planned)
            yield {
                path: needed
                for path, roots in planned.items()
                if (needed := [root for root in roots if not number or not self._is_reached(path, root)])
            }

    def note(self, reached: Mapping[str, list[int]], passed_over: Iterable[str]) -> None:
        """A call that was passed over may have given the function anything."""
        narrow_down(self._open, reached)
        self._passed_over.update(passed_over)

    def _is_reached(self, path: str, root: PlannedRoot) -> bool:
        key = definition_key(path, root.address)
        return self._open.get(key) == [] and key not in self._passed_over


def narrow_down(still_open: dict[str, list[int]], left_open: Mapping[str, list[int]]) -> None:
    """A function's sink stays open only if every run that called the function left it so."""
    for key, sinks in left_open.items():
        still_open[key] = [sink for sink in still_open.get(key, sinks) if sink in sinks]
