"""Whether a gauge's readings show trouble, and since when. The agent and reports ask the same."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

Readings = Sequence[tuple[int, int]]

# What goes up and down more often than this is a habit, such as a large heap between its GCs.
_MOST_FALLS = 2


class Rise(NamedTuple):
    start_ns: int
    """The first reading that shows it."""
    low: int | None
    """None if it was high from the first reading on."""
    peak: int
    seconds: float
    """From the low to the peak."""
    end_ns: int | None
    """When it was back down, if it ever was."""


@dataclass(frozen=True)
class Backlog:
    """A queue that was long for a while, or very long."""

    least: int
    seconds: float
    at_once: float

    def rise(self, readings: Readings) -> Rise | None:
        """The worst."""
        runs = itertools.groupby(range(len(readings)), lambda it: readings[it][1] >= self.least)
        peaks = []
        for run in (list(run) for is_long, run in runs if is_long):
            peak = max(run, key=lambda it: readings[it][1])
            seconds = (readings[run[-1]][0] - readings[run[0]][0]) / 1e9
            if seconds >= self.seconds or readings[peak][1] >= self.at_once:
                peaks.append(peak)
        if not peaks:
            return None
        return _rise_to(readings, max(peaks, key=lambda it: readings[it][1]), self.least / 10)


@dataclass(frozen=True)
class Growth:
    """A size that rose by ``least``, and by ``share`` of what it was."""

    least: int
    share: float

    def rise(self, readings: Readings) -> Rise | None:
        """The largest."""
        values = [value for _, value in readings]
        gains = [
            it - low for it, low in zip(values, itertools.accumulate(values, min), strict=True)
        ]
        gain = max(gains, default=0)
        if gain < self.least:
            return None
        peak = gains.index(gain)
        low = values[peak] - gain
        is_high = (it > low + gain / 2 for it in values if abs(it - low - gain / 2) > gain / 4)
        falls = sum(was and not now for was, now in itertools.pairwise(is_high))
        if gain < self.share * low or falls > _MOST_FALLS:
            return None
        return _rise_to(readings, peak, low + gain / 20)


def _rise_to(readings: Readings, peak: int, calm: float) -> Rise:
    """A reading of at most ``calm`` is not a part of it, unless it is on the way up."""
    before = next((it for it in range(peak, -1, -1) if readings[it][1] <= calm), None)
    end_ns = next((time for time, value in readings[peak:] if value <= calm), None)
    peak_ns, value = readings[peak]
    if before is None:
        return Rise(readings[0][0], None, value, (peak_ns - readings[0][0]) / 1e9, end_ns)
    while before and 10 * (readings[before][1] - readings[before - 1][1]) > (
        readings[before + 1][1] - readings[before][1]
    ):
        before -= 1
    low_ns, low = readings[before]
    return Rise(readings[before + 1][0], low, value, (peak_ns - low_ns) / 1e9, end_ns)


OF_HOLDERS: dict[str, Backlog | Growth] = {
    "process.mailbox": Backlog(least=1_000, seconds=4, at_once=10_000),
    "process.memory": Growth(least=50_000_000, share=0.5),
    "table.memory": Growth(least=10_000_000, share=0.1),
}
