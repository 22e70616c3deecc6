"""Measures the work done by the functions that kept their proportions to each other.

Each function's samples after, over its samples before, is its vote for the scale between two
profiles. The scale that wins is the one that leaves the fewest changes to explain.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from beamprof._analysis import breakdown
from beamprof._analysis.significance import (
    STEADY,
    Unsteadiness,
    deviation,
    information,
    margin_for,
)

if TYPE_CHECKING:
    from beamprof._analysis.spread import Key
    from beamprof._native import Tables

DEVIATIONS = 3.0
"""A vote that is this far from a scale is against it."""
SMALL_FUNCTIONS = "the small functions"
GC = "garbage collection"

# On both sides together.
_LEAST_SAMPLES = 24
_CANDIDATES = 24
_MOST_ROUNDS = 12
_COST_OF_A_CHANGE = DEVIATIONS**2
_CLEAR_LEAD = 3.0
# A caller with more than this share always moves as its largest callees do.
_MOST_OF_ALL = 0.7

_Call = tuple[str, str]
"""A function, and its caller or nothing."""
_Pair = tuple[int, int]


def moving_activity(tables: Tables) -> str | None:
    """A collection falls to the function that fills the heap, which differs from run to run."""
    return {"cpu": "gc", "wall": "garbage_collecting"}.get(tables.mode)


class Calls:
    """The samples of both sides by the function that they are charged to, and by its caller."""

    def __init__(self, sides: Sequence[Tables], native: bool) -> None:
        self.counts: list[Counter[_Call]] = [Counter(), Counter()]
        self.callers: dict[_Call, list[str]] = {}
        """Those of its hottest stack, from the inside."""
        for counts, tables in zip(self.counts, sides, strict=True):
            columns = tables.columns(breakdown.stack_view(native))
            names, stacks = [it["function"] for it in columns.frames()], columns.stacks()
            by_stack: Counter[int] = Counter()
            moving = moving_activity(tables)
            rows = columns.row_stacks(), columns.row_activities(), columns.row_counts()
            for stack, activity, count in zip(*rows, strict=True):
                if activity == moving:
                    counts[GC, ""] += count
                else:
                    by_stack[stack] += count
            for stack, count in by_stack.most_common():
                function = names[stacks[stack][0]]
                path = map(names.__getitem__, stacks[stack])
                call = function, next((it for it in path if it != function), "")
                counts[call] += count
                if call not in self.callers:
                    self.callers[call] = [call[1], *path]

    def summed(self, key: Callable[[_Call], _Call]) -> dict[_Call, _Pair]:
        old, new = sums = Counter[_Call](), Counter[_Call]()
        for into, counts in zip(sums, self.counts, strict=True):
            for call, count in counts.items():
                into[key(call)] += count
        return {it: (old[it], new[it]) for it in sorted(old.keys() | new.keys())}


@dataclass(frozen=True)
class _Vote:
    call: _Call
    before: int
    after: int
    share: float
    dispersion: float
    drift: float
    """The variance of its ratio's logarithm that no sample removes."""

    @property
    def cost_of_a_change(self) -> float:
        """Small functions stray more often."""
        return _COST_OF_A_CHANGE * min(1, 0.3 + 5 * self.share)

    def deviation(self, scale: float) -> float:
        return deviation(self.before, self.after, scale, self.dispersion, self.drift)

    def variance(self, scale: float) -> float:
        return self.dispersion / information(self.before, self.after, scale) + self.drift

    def agrees_with(self, other: _Vote) -> bool:
        scale = (other.after + 0.5) / (other.before + 0.5)
        drift = self.drift + other.variance(scale)
        return abs(deviation(self.before, self.after, scale, self.dispersion, drift)) < DEVIATIONS


class Fit(NamedTuple):
    scale: float
    variance: float
    """Of the scale's logarithm."""
    weights: dict[_Call, float]
    """Of the votes that it rests on. They add up to 1."""
    cost: float

    @property
    def function(self) -> str:
        """The one that it rests on most."""
        return max(self.weights, key=self.weights.__getitem__)[0]


class Yardstick:
    def __init__(
        self,
        calls: Calls,
        counts: Sequence[Mapping[Key, int]],
        unsteadiness: Mapping[Key, Unsteadiness],
        margin: float,
    ) -> None:
        self._calls, self._counts = calls, counts
        self._unsteadiness, self._margin = unsteadiness, margin
        self._totals = [max(1, it.total()) for it in calls.counts]
        self._functions = {it[0]: pair for it, pair in calls.summed(lambda it: (it[0], "")).items()}
        self._parts = self._parts_of_helpers()
        self._votes = self._votes_of(calls)

    def best(self, expected: tuple[float, float] | None = None) -> list[Fit]:
        """The best fit, and one that is as good if there is one. Without a vote, none.

        :param expected: a scale that is known beforehand, and the margin of its logarithm.
        """
        votes = [it for it in self._votes if it.before and it.after]
        votes.sort(key=lambda it: it.variance(it.after / it.before))
        fits = [self._fit(it.after / it.before, expected) for it in votes[:_CANDIDATES]]
        found = sorted(filter(None, fits), key=lambda it: it.cost)
        rivals = [
            it
            for it in found[1:]
            if it.cost < found[0].cost + _CLEAR_LEAD and _is_apart(it, found[0])
        ]
        return found[:1] + rivals[:1]

    def is_one_function_alone(self) -> bool:
        sizes = sorted(it.before + it.after for it in self._votes if it.call[0] != GC)
        return sum(sizes[:-1]) < _LEAST_SAMPLES

    def variance_of_total(self, fit: Fit, chosen: Calls) -> float:
        """Of the logarithm of the ratio of these samples, over the scale.

        What the scale rests on is in both, and cancels out.
        """
        whole = {it.call: it.variance(fit.scale) for it in self._votes}
        votes = self._votes_of(chosen)
        size = sum(it.before + it.after for it in votes)
        variance = fit.variance
        for it in votes:
            share = (it.before + it.after) / size
            variance += share**2 * it.variance(fit.scale)
            variance -= 2 * share * fit.weights.get(it.call, 0) * whole[it.call]
        return max(variance, 0)

    def _vote(self, call: _Call, pair: _Pair, key: Key | None = None) -> _Vote:
        key = key or (("activity", "gc") if call[0] == GC else ("own", call[0]))
        unsteadiness = self._unsteadiness.get(key, STEADY)
        share = max(count / total for count, total in zip(pair, self._totals, strict=True))
        margin = margin_for(share, math.hypot(self._margin, unsteadiness.margin))
        return _Vote(call, *pair, share, unsteadiness.dispersion, (margin / DEVIATIONS) ** 2)

    def _votes_of(self, calls: Calls) -> list[_Vote]:
        def voter(call: _Call) -> _Call:
            if sum(self._functions[call[0]]) < _LEAST_SAMPLES:
                return SMALL_FUNCTIONS, ""
            return call if call in self._parts else (call[0], "")

        return [self._vote(*it) for it in calls.summed(voter).items() if any(it[1])]

    def _parts_of_helpers(self) -> set[_Call]:
        """A function that changed under only some of its callers has a vote for each."""
        by_function = defaultdict(list)
        for call, pair in self._calls.summed(lambda it: it).items():
            if sum(pair) >= _LEAST_SAMPLES:
                by_function[call[0]].append(self._vote(call, pair))
        return {
            part.call
            for parts in by_function.values()
            for largest in [max(parts, key=lambda it: it.before + it.after)]
            if not all(it.agrees_with(largest) for it in parts)
            for part in parts
        }

    @cached_property
    def _strengths(self) -> dict[_Call, float]:
        """Functions that changed as a caller's total did may be one change, so each counts less."""
        hottest = {it[0]: it for it in reversed(self._calls.callers)}
        heads = {}
        for vote in self._votes:
            heads[vote.call] = vote.call
            call = vote.call if vote.call in self._parts else hottest.get(vote.call[0])
            own = [] if call in self._parts else [vote.call[0]]
            for name in filter(None, own + self._calls.callers[call] if call else ()):
                old, new = (it.get(("total", name), 0) for it in self._counts)
                caller = self._vote((name, ""), (old, new), ("total", name))
                is_the_program = min(old / self._totals[0], new / self._totals[1]) > _MOST_OF_ALL
                if is_the_program or not _moved_alike(vote, caller):
                    break
                heads[vote.call] = name, ""
        sizes = Counter(heads.values())
        strengths = {call: 1 / math.sqrt(sizes[head]) for call, head in heads.items()}
        strengths[SMALL_FUNCTIONS, ""] = 1 + _share_on_both_sides(
            it for it in self._functions.values() if sum(it) < _LEAST_SAMPLES
        )
        return strengths

    def _fit(self, scale: float, expected: tuple[float, float] | None) -> Fit | None:
        for _ in range(_MOST_ROUNDS):
            kept = [it for it in self._votes if abs(it.deviation(scale)) < DEVIATIONS]
            weights = {it.call: 1 / it.variance(scale) for it in kept}
            # Weighted sums of counts stay true where the logarithms of small ones would not.
            each = [weights[it.call] / (it.before + it.after) for it in kept]
            before = sum(weight * it.before for weight, it in zip(each, kept, strict=True))
            after = sum(weight * it.after for weight, it in zip(each, kept, strict=True))
            if not before or not after:
                return None
            scale, previous = after / before, scale
            if math.isclose(scale, previous, rel_tol=1e-3):
                break
        cost = sum(
            min(it.deviation(scale) ** 2, it.cost_of_a_change)
            # The bonus for size is too small to decide between two functions.
            * (self._strengths[it.call] + 0.3 * it.share)
            for it in self._votes
        )
        if expected:
            cost += _COST_OF_A_CHANGE * min(1, (math.log(scale / expected[0]) / expected[1]) ** 2)
        whole = sum(weights.values())
        return Fit(scale, 1 / whole, {call: it / whole for call, it in weights.items()}, cost)


def _is_apart(one: Fit, other: Fit) -> bool:
    """Whether they tell different stories, and not the same one with a doubtful function."""
    shared = max(
        sum(weight for call, weight in first.weights.items() if call in second.weights)
        for first, second in ((one, other), (other, one))
    )
    return shared < 0.5


def _moved_alike(vote: _Vote, caller: _Vote) -> bool:
    """More strictly than votes agree, since a caller's total has the function's samples in it."""
    scale = (caller.after + 0.5) / (caller.before + 0.5)
    return abs(vote.deviation(scale)) < DEVIATIONS / 2


def _share_on_both_sides(pairs: Iterable[_Pair]) -> float:
    """Many small functions outvote a large one, unless they are new code."""
    sizes = Counter[bool]()
    for pair in pairs:
        sizes[all(pair)] += sum(pair)
    return sizes[True] / max(1, sizes.total())
