"""Whether chance can explain the change from one count of samples to another."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import NormalDist
from typing import Literal, NamedTuple

# How often two recordings of the same work may show any change at all.
_FALSE_ALARMS = 0.001
# Up to this count, one sample matters too much to leave any limit out.
_SMALL_COUNT = 128
# A change must be this share of all samples, unless it is by a larger factor than the next.
_MARGIN_IN_ALL = 0.03
_WIDEST_MARGIN = math.log(2)

Verdict = Literal["more", "less", "in step", "noise"]

VERDICTS_AS_A_COUNT_GROWS: tuple[Verdict, ...] = ("less", "in step", "noise", "in step", "more")


class Unsteadiness(NamedTuple):
    """What is known of one count besides its size."""

    dispersion: float = 1
    """Its variance, as a multiple of that of independent samples."""
    margin: float = 0


STEADY = Unsteadiness()


def is_significant(verdict: Verdict | None) -> bool:
    return verdict in ("more", "less")


def threshold_for(comparisons: int) -> float:
    """In standard deviations. The more is compared, the more often chance strays far."""
    # Each can deviate either way.
    return -NormalDist().inv_cdf(_FALSE_ALARMS / (2 * comparisons))


@dataclass(frozen=True)
class SignificanceTest:
    totals: tuple[int, int]
    """Before and after."""
    scale: float
    """The samples after for each one before, of code that did not change."""
    shown_scale: float
    """The same if the machine's speed had not changed either."""
    threshold: float
    margin: float = 0
    """The logarithm of a factor that no number of samples makes significant."""
    scale_variance: float = 0
    """Of the scale's logarithm."""

    def verdict(self, before: int, after: int, unsteadiness: Unsteadiness = STEADY) -> Verdict:
        return VERDICTS_AS_A_COUNT_GROWS[self._grade(before, after, unsteadiness)]

    def limits(self, exact_for: Iterable[int]) -> list[tuple[int, ...]]:
        """All verdicts as a table, for the page, where the reader chooses what is summed.

        A row has a count before, and then the counts after at which each next verdict begins.
        Rows that lie on the line between their neighbours, give or take a sample, are left out.
        """
        afters = range(self.totals[1] + 1)

        @cache
        def row(before: int) -> tuple[int, ...]:
            grades = range(1, len(VERDICTS_AS_A_COUNT_GROWS))
            return before, *(
                bisect_left(afters, grade, key=lambda after: self._grade(before, after))
                for grade in grades
            )

        def is_straight(low: int, high: int) -> bool:
            middle = (low + high) // 2
            part = (middle - low) / (high - low)
            limits = zip(row(low), row(middle), row(high), strict=True)
            return all(abs(start + part * (end - start) - it) <= 1 for start, it, end in limits)

        most = self.totals[0]
        small = range(min(most, _SMALL_COUNT) + 1)
        # The limits bend the most near either end.
        steps = [1 << power for power in range(most.bit_length())]
        kept = {*small, *steps, *(most - it for it in (*small, *steps)), *exact_for}
        gaps = list(pairwise(sorted(kept)))
        while gaps:
            low, high = gaps.pop()
            if not is_straight(low, high):
                kept.add(middle := (low + high) // 2)
                gaps += (low, middle), (middle, high)
        return [row(before) for before in sorted(kept)]

    def _grade(self, before: int, after: int, unsteadiness: Unsteadiness = STEADY) -> int:
        """The position in ``VERDICTS_AS_A_COUNT_GROWS``."""
        share = max(before, after / self.scale) / max(1, self.totals[0])
        margin = margin_for(share, math.hypot(self.margin, unsteadiness.margin))
        variance = (margin / self.threshold) ** 2 + self.scale_variance
        beside_others, as_shown = (
            deviation(before, after, scale, unsteadiness.dispersion, variance)
            for scale in (self.scale, self.shown_scale)
        )
        if abs(beside_others) >= self.threshold:
            return 4 if beside_others > 0 else 0
        if abs(as_shown) >= self.threshold:
            return 3 if as_shown > 0 else 1
        return 2


def margin_for(share: float, least: float) -> float:
    """The small parts of a profile are mostly wake-ups and cache misses, which follow the load."""
    return math.hypot(least, _MARGIN_IN_ALL / max(share, _MARGIN_IN_ALL / _WIDEST_MARGIN))


def information(before: int, after: int, scale: float) -> float:
    """One over the variance that sampling gives the logarithm of their ratio."""
    return (before + after) * scale / (1 + scale) ** 2


def deviation(before: int, after: int, scale: float, dispersion: float, variance: float) -> float:
    """How far ``after`` is from ``scale * before``, in standard deviations.

    It is a G-test, widened by a ``variance`` of the ratio's logarithm that no sample removes.
    """
    each = (before + after) / (1 + scale)
    pairs = (before, each), (after, each * scale)
    statistic = 2 * sum(seen * math.log(seen / expected) for seen, expected in pairs if seen)
    statistic /= dispersion + variance * information(before, after, scale)
    return math.copysign(math.sqrt(max(statistic, 0)), after - each * scale)
