"""What can be told of a model's inputs from a sample of their values."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

from dllint.verify.probe.recording.records import InputRecord

# With fewer different values than this, their spacing may be chance.
_MIN_LEVELS = 32
_BYTE_LEVELS = 256
_SHARE_ON_THE_GRID = 0.95


class Values:
    """Statistics of the inputs that have the first one's type and number of channels."""

    def __init__(self, looks: Sequence[InputRecord]) -> None:
        first = looks[0]
        alike = [look for look in looks if (look.dtype, len(look.values)) == (first.dtype, len(first.values))]
        self.dtype, self.shape = first.dtype, first.shape
        self.channels = [_finite(look.values[at] for look in alike) for at in range(len(first.values))]
        rows = (row for look in alike for row in zip(*look.means, strict=True))
        # For each sample, the mean of each channel.
        self.means = [row for row in rows if all(map(math.isfinite, row))]
        self.all = sorted(value for channel in self.channels for value in channel)

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 4

    @cached_property
    def mean(self) -> float:
        return statistics.fmean(self.all)

    @cached_property
    def deviation(self) -> float:
        return math.sqrt(statistics.fmean((value - self.mean) ** 2 for value in self.all))

    def quantile(self, share: float) -> float:
        return self.all[round(share * (len(self.all) - 1))]

    @property
    def span(self) -> float:
        """The width of the range of values, without outliers."""
        return self.quantile(0.98) - self.quantile(0.02)

    def share_outside(self, low: float, high: float) -> float:
        return sum(not low <= value <= high for value in self.all) / len(self.all)

    @cached_property
    def steps(self) -> list[float] | None:
        """What one level of a byte has become in each channel. It shows the scaling of any content."""
        found = [_step_of(channel) for channel in self.channels]
        return None if not self.is_image or None in found else [step for step in found if step]

    @cached_property
    def has_all_levels(self) -> bool:
        """Whether each channel runs from black to white, or nearly."""
        pairs = zip(self.channels, self.steps or (), strict=False)
        return bool(self.steps) and all(
            (max(own) - min(own)) / step > _BYTE_LEVELS - 8 for own, step in pairs
        )

    @property
    def is_made_up(self) -> bool:
        """Whether the values look like those of `randn`, `rand` or `zeros`, as for a shape or an export."""
        figures = (self.mean, self.deviation)
        error = 0.03 + 3 / math.sqrt(len(self.all))
        is_normal = math.dist(figures, (0, 1)) < error
        is_uniform = math.dist(figures, (0.5, 0.289)) < error / 3
        return is_normal or is_uniform or self.deviation == 0

    def __str__(self) -> str:
        low, high = self.all[0], self.all[-1]
        return f"mean {self.mean:.3g}, deviation {self.deviation:.3g}, from {low:.3g} to {high:.3g}"


def _finite(parts: Iterable[list[float]]) -> list[float]:
    return [value for part in parts for value in part if math.isfinite(value)]


def _step_of(values: list[float]) -> float | None:
    levels = sorted(set(values))
    # Erasing and padding may add a level of their own.
    if not _MIN_LEVELS <= len(levels) <= _BYTE_LEVELS + 2:
        return None
    gaps = [high - low for low, high in pairwise(levels)]
    step = statistics.median_low(gaps)
    on_the_grid = sum(round(gap / step) >= 1 and abs(gap / step - round(gap / step)) < 0.02 for gap in gaps)
    return step if on_the_grid >= _SHARE_ON_THE_GRID * len(gaps) else None
