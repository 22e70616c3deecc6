"""Whether chance can explain the change from one count of samples to another."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import NormalDist
from typing import Literal

# How often two recordings of the same work may show any change at all.
_FALSE_ALARMS = 0.001
# Up to this count, one sample matters too much to leave any limit out.
_SMALL_COUNT = 128

Verdict = Literal["more", "less", "in step", "noise"]

VERDICTS_AS_A_COUNT_GROWS: tuple[Verdict, ...] = ("less", "in step", "noise", "in step", "more")


def is_significant(verdict: Verdict) -> bool:
    return verdict in ("more", "less")


def threshold_for(comparisons: int) -> float:
    """In standard deviations. The more is compared, the more often chance strays far."""
    # Each can deviate either way.
    return -NormalDist().inv_cdf(_FALSE_ALARMS / (2 * comparisons))


@dataclass(frozen=True)
class SignificanceTest:
    """Each pair is for before and after."""

    totals: tuple[int, int]
    exposures: tuple[float, float]
    """The samples that the same work would give each recording, up to a common factor."""
    threshold: float

    def verdict(self, before: int, after: int) -> Verdict:
        return VERDICTS_AS_A_COUNT_GROWS[self._grade(before, after)]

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

    def _grade(self, before: int, after: int) -> int:
        """The position in ``VERDICTS_AS_A_COUNT_GROWS``."""
        by_time = _deviation(before, after, *self.exposures)
        if abs(by_time) < self.threshold:
            return 2
        if all(self.totals):
            # More traffic, or a busier machine, changes every function's time but no share.
            rest = _deviation(self.totals[0] - before, self.totals[1] - after, *self.totals)
            own = _deviation(before, after, *self.totals)
            if own * by_time <= 0 or math.hypot(own, rest) < self.threshold:
                return 3 if by_time > 0 else 1
        return 4 if by_time > 0 else 0


def _deviation(before: int, after: int, weight_before: float, weight_after: float) -> float:
    """How far the counts are from the ratio of the weights, in standard deviations (a G-test)."""
    each = (before + after) / (weight_before + weight_after)
    pairs = (before, each * weight_before), (after, each * weight_after)
    statistic = 2 * sum(seen * math.log(seen / expected) for seen, expected in pairs if seen)
    return math.copysign(math.sqrt(max(statistic, 0)), after - each * weight_after)
