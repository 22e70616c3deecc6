"""What counts as the same work in two profiles, and the scale between them that follows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from beamprof._analysis.yardstick import DEVIATIONS
from beamprof._base.errors import UsageError

if TYPE_CHECKING:
    from beamprof._analysis.runs import Run
    from beamprof._analysis.yardstick import Fit, Yardstick

Basis = Literal["run", "proportions", "second", "work"]
Doubt = Literal["too few samples", "one function alone", "two explanations"]

BASES: tuple[Basis, ...] = get_args(Basis)
LEAST_SAMPLES = 50
# Two rates per second count as the same within this factor's logarithm.
_SAME_RATE = math.log(1.1)


def chosen(basis: str | None, work: Sequence[float] | None, runs: Sequence[Run]) -> Basis:
    if work is not None:
        is_pair = isinstance(work, Sequence) and len(work) == 2
        if not is_pair or not all(type(it) in (int, float) and 1e-9 < it < 1e18 for it in work):
            raise UsageError(f"the work is two positive numbers, before and after, not {work!r}")
    if basis is None:
        is_whole = all(it.is_whole_command for it in runs)
        return "work" if work else "run" if is_whole else "proportions"
    if basis not in BASES:
        raise UsageError(f"the basis is one of {', '.join(BASES)}, not {basis!r}")
    if (basis == "work") != bool(work):
        raise UsageError("the basis `work` goes with the units of work, and no other does")
    return BASES[BASES.index(basis)]


def amount(basis: Basis, run: Run, work: float) -> float:
    """How many of the basis's units the run has."""
    return {"run": 1, "work": work}.get(basis, run.duration_ns / 1e9)


@dataclass(frozen=True)
class Scale:
    """Each scale is the samples after for each one before."""

    given: float
    """By the basis alone. For proportions, that is per second."""
    shown: float
    """By which figures are shown."""
    unchanged: float
    """Of code that did not change. It is `shown`, but for what may be the machine's speed."""
    fit: Fit | None = None
    """What `unchanged` rests on, unless that is the basis alone."""
    doubt: Doubt | None = None
    rivals: tuple[Fit, ...] = ()


def by_proportions(yardstick: Yardstick, per_second: float, totals: Sequence[int]) -> Scale:
    def in_doubt(doubt: Doubt, *rivals: Fit) -> Scale:
        return Scale(per_second, per_second, per_second, None, doubt, rivals)

    def keeps_its_rate(scale: float, variance: float) -> bool:
        return abs(math.log(scale / per_second)) < min(_SAME_RATE, DEVIATIONS * variance**0.5)

    if min(totals) < LEAST_SAMPLES:
        return in_doubt("too few samples")
    if yardstick.is_one_function_alone():
        return in_doubt("one function alone")
    fits = yardstick.best()
    if len(fits) > 1:
        # Under a steady load, what did not change keeps its time per second. In a VM that is
        # always busy, the largest function keeps it too, and so does the total.
        steady = [it for it in fits if keeps_its_rate(it.scale, it.variance)]
        if len(steady) != 1 or keeps_its_rate(totals[1] / totals[0], math.inf):
            return in_doubt("two explanations", *fits)
        fits = steady
    if not fits:
        return in_doubt("two explanations")
    return Scale(per_second, fits[0].scale, fits[0].scale, fits[0])


def by_amounts(yardstick: Yardstick, given: float, totals: Sequence[int], margin: float) -> Scale:
    """:param margin: how far the machine's speed may have moved all functions together."""
    if max(totals) < LEAST_SAMPLES:
        return Scale(given, given, given, None, "too few samples")
    for fit in yardstick.best((given, margin))[:1]:
        sampling = DEVIATIONS * math.sqrt(sum(1 / it for it in totals))
        if abs(math.log(fit.scale / given)) < math.hypot(margin, sampling):
            return Scale(given, given, fit.scale, fit)
    return Scale(given, given, given)
