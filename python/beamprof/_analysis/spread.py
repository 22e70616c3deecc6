"""How much more than by sampling alone a count varies: within a run, and from run to run."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from beamprof._analysis import breakdown, runs
from beamprof._analysis.significance import Unsteadiness

if TYPE_CHECKING:
    from beamprof._native import Tables

Key: TypeAlias = tuple[Literal["own", "total", "process", "activity"], str]

# With one run on each side these cannot be measured. docs/diff.md says what they are set against.
_MACHINE_SPEED = math.log(1.4)
_FUNCTION_SPEED = math.log(1.2)
_LEAST_FUNCTION_SPEED = math.log(1.1)
_SLICES = 12
# One time in 200, each way.
_DEVIATIONS = 2.58


class _Batch(NamedTuple):
    counts: Mapping[Key, int]
    size: int
    """All judged samples, also those that a filter leaves out."""


def counts_of(tables: Tables, native: bool) -> Counter[Key]:
    counts: Counter[Key] = Counter()
    for it in tables.functions(native=native):
        counts["own", it["function"]], counts["total", it["function"]] = it["own"], it["total"]
    for name, count in breakdown.activities(tables).items():
        counts["activity", name] = count
    for process, count in tables.sum_by("process").items():
        if process is not None:
            counts["process", str(process)] = count
    return counts


def unsteadiness(
    sides: Sequence[Sequence[Tables]],
    narrow: Callable[[Tables], Tables],
    native: bool,
    has_phases: bool,
) -> dict[Key, Unsteadiness]:
    """A job goes through phases, so how a count varies within it is no sign of chance."""

    def batch(tables: Tables) -> _Batch:
        return _Batch(counts_of(narrow(tables), native), tables.total)

    by_run = _dispersions([list(map(batch, side)) for side in sides if len(side) > 1])
    if has_phases:
        by_slice = {}
        apart = _apartness([list(map(batch, runs.slices(side[0], _SLICES))) for side in sides])
    else:
        apart = {}
        by_slice = _dispersions(
            [
                [batch(it) for run in side for it in runs.slices(run, -(-_SLICES // len(side)))]
                for side in sides
            ]
        )
    # What runs at another moment than the rest may have met another speed of the machine.
    speed = function_margin(list(map(len, sides)))
    return {
        key: Unsteadiness(
            max(1, by_run.get(key, 1), by_slice.get(key, 1)), apart.get(key, 0) * speed
        )
        for key in by_run.keys() | by_slice.keys() | apart.keys()
    }


def _dispersions(sides: Sequence[Sequence[_Batch]]) -> dict[Key, float]:
    """The variance of each share between batches, as a multiple of that of sampling."""
    squares: dict[Key, float] = {}
    freedom: Counter[Key] = Counter()
    for side in sides:
        batches = [it for it in side if it.size]
        size = sum(it.size for it in batches)
        for key, count in _summed(batches).items():
            if len(batches) > 1 and 0 < count < size:
                share = count / size
                pearson = (
                    sum(it.counts.get(key, 0) ** 2 / it.size for it in batches) / share - count
                )
                squares[key] = squares.get(key, 0) + pearson / (1 - share)
                freedom[key] += len(batches) - 1
    return {key: it / freedom[key] for key, it in squares.items()}


def _apartness(sides: Sequence[Sequence[_Batch]]) -> dict[Key, float]:
    """From 0, for what is spread over the run as all samples are, to 1."""
    apart: dict[Key, float] = {}
    for batches in sides:
        size = sum(it.size for it in batches)
        for key, count in _summed(batches).items():
            if count:
                shared = sum(min(it.counts.get(key, 0) / count, it.size / size) for it in batches)
                apart[key] = max(apart.get(key, 0), 1 - shared)
    return apart


def _summed(batches: Sequence[_Batch]) -> Counter[Key]:
    counts: Counter[Key] = Counter()
    for it in batches:
        counts.update(it.counts)
    return counts


def function_margin(run_counts: Sequence[int]) -> float:
    """The logarithm of the factor by which a function may differ from the others, unchanged."""
    fewer = math.sqrt(statistics.harmonic_mean(run_counts))
    return max(_LEAST_FUNCTION_SPEED, _FUNCTION_SPEED / fewer)


def common_margin(costs: Sequence[Sequence[float]], is_time: bool) -> float:
    """The same for all functions together, from each run's total on each side."""
    run_counts = [len(side) for side in costs]
    assumed = _MACHINE_SPEED if is_time else _FUNCTION_SPEED
    freedom = sum(run_counts) - 2
    if not freedom or not all(all(side) for side in costs):
        return assumed
    logs = [list(map(math.log, side)) for side in costs]
    variance = sum(statistics.pvariance(side) * len(side) for side in logs) / freedom
    error = math.sqrt(variance * sum(1 / it for it in run_counts))
    # A few runs can agree by luck, so the assumed margin gives way only as they add up.
    return max(_student(freedom + 2) * error, assumed / statistics.harmonic_mean(run_counts))


def _student(freedom: int) -> float:
    """``_DEVIATIONS`` for a variance that is itself estimated, by Fisher's expansion."""
    z = _DEVIATIONS
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
