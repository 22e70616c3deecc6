"""Whether the same work costs more than a limit allows, and whether the profiles can tell."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from beamprof._analysis.significance import STEADY
from beamprof._analysis.yardstick import DEVIATIONS
from beamprof._base.errors import UsageError

if TYPE_CHECKING:
    from beamprof._analysis.comparison import Change, Comparison

# A change can come in new code too, so a profile of small functions is given no credit for that.
_LEAST_SHARE = 0.25
_NAMED = 5


def limit_of(percent: object) -> float:
    """As a fraction, from a number of percent or from text such as ``10%``."""
    match = re.fullmatch(r"\+?\s*(\d+(?:[.,]\d{1,2})?|\d*\.\d+)\s*%?", str(percent).strip())
    limit = float(match[1].replace(",", ".")) / 100 if match else 0
    if not 0 < limit < math.inf:
        raise UsageError(f"the limit is a percentage above 0, such as 10%, not {percent!r}")
    return limit


@dataclass(frozen=True)
class Sight:
    """How well a rise of the total shows if it is all in the function that hides one best."""

    share: float
    sampling: float
    """The logarithm of the factor of that function that sampling could hide."""
    margin: float
    """The same for differences between runs."""

    @staticmethod
    def of(comparison: Comparison) -> Sight:
        old, new = comparison.total.counts
        largest = max(comparison.changes, key=lambda it: sum(it.own), default=None)
        if largest is None or not old or not new:
            return Sight(1, math.inf, 0)
        share = max(_LEAST_SHARE, sum(largest.own) / (old + new))
        if comparison.basis != "proportions":
            # The total itself shows a change that has no other function to stand out against.
            share = min(share, 0.5)
        sizes = [share * old, share * new]
        sizes += [whole - it for whole, it in zip(comparison.whole_totals, sizes, strict=True)]
        unsteadiness = comparison.unsteadiness.get(("own", largest.function), STEADY)
        variance = sum(1 / it if it > 0 else math.inf for it in sizes) * unsteadiness.dispersion
        margin = math.hypot(comparison.function_margin, unsteadiness.margin)
        return Sight(share, DEVIATIONS * math.sqrt(variance), margin)

    @property
    def least_rise(self) -> float:
        noise = math.hypot(self.sampling, self.margin)
        return self.share * math.expm1(noise) if noise < 10 else math.inf

    def shortfall(self, limit: float) -> float:
        """How many times its samples it takes to see a rise by ``limit``."""
        return (self.sampling / math.log1p(limit / self.share)) ** 2


@dataclass(frozen=True)
class Decision:
    limit: float
    passed: bool | None
    """None if the profiles cannot tell."""
    culprits: tuple[Change, ...] = ()
    samples_needed: float = math.inf
    """On each side, where there were too few."""


def decide(comparison: Comparison, limit: float) -> Decision:
    total = comparison.total
    factor = comparison.factor(*total.counts)
    if total.verdict == "more" and (factor is None or factor > 1 + limit):
        return Decision(limit, False, _culprits(comparison))
    doubt = comparison.scale.doubt
    shortfall = Sight.of(comparison).shortfall(limit)
    if not doubt and (shortfall <= 1 or total.verdict == "less"):
        return Decision(limit, True)
    if doubt == "too few samples":
        # So few say nothing of the largest function either.
        return Decision(limit, None, (), 2 * Sight(0.5, 2 * DEVIATIONS, 0).shortfall(limit))
    if doubt or shortfall == math.inf:
        return Decision(limit, None)
    return Decision(limit, None, (), shortfall * 2 / sum(1 / it for it in total.counts))


def _culprits(comparison: Comparison) -> tuple[Change, ...]:
    """Where no function stands out alone, those that rose the most."""

    def rise(change: Change) -> float:
        return change.own[1] - change.own[0] * comparison.scale.unchanged

    risen = sorted((it for it in comparison.changes if rise(it) > 0), key=rise, reverse=True)
    return tuple(comparison.causes("more") or risen[:_NAMED])
