"""CPU time that a node does not usually spend: in a burst, or on what did not run before."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from beamprof._analysis import breakdown, events
from beamprof._base.sizes import time_text
from beamprof._model.finding import Finding

if TYPE_CHECKING:
    from beamprof._analysis.nodes import NodeRecord
    from beamprof._native import FunctionSum, Tables

_SECOND = 10**9
# In seconds of CPU time, and in cores, beyond what the process usually takes.
_LEAST_CPU = 0.7
_RAISED, _SHORT_SPIKE, _LONG_SPIKE = 0.15, 0.25, 0.5
_SHORT_SECONDS = 20
_LEAST_SAMPLES = 10
# In less time, nothing is usual.
_SECONDS_TO_JUDGE = 5
# What comes more often than this is the process's habit, unless one is far larger than the rest.
_HABIT, _OUTSTANDING = 4, 3
_MOST_FINDINGS = 5
# A node that boots or loads code is busy with many things. A fault spends this share on one.
_ONE_THING = 0.5
# What is new must be this share of the work, and as unlikely by chance as e to minus this.
_NEW_SHARE, _NEW_CPU, _NEW_EVIDENCE = 0.05, 0.5, 10


class _Burst(NamedTuple):
    extra_samples: float
    first_second: int
    end_second: int


class Newcomer(NamedTuple):
    """A function that ran in a window, and hardly or not at all before it."""

    function: str
    own: int
    own_before: int
    start_ns: int
    finding: Finding


def findings(tables: Tables, node: NodeRecord) -> list[Finding]:
    readings = node.readings("atoms.count")
    if tables.mode != "cpu" or not readings:
        return []
    # It ran for a little longer than it was read.
    seconds = min(readings[-1][0] - readings[0][0] + 2 * _SECOND, tables.duration_ns) // _SECOND
    if seconds < _SECONDS_TO_JUDGE:
        return []
    work = tables.of_resources(list(map(dict, node.resources))).select(is_vms_own=False)
    found = []
    for group in work.groups():
        if group["count"] < max(_LEAST_SAMPLES, _LEAST_CPU * _SECOND / work.period):
            break
        own = work.take([row for member in group["members"] for row in member["rows"]])
        usual, bursts = _bursts(own, seconds)
        for burst in _unusual(bursts):
            if finding := _spike(node, group["name"], own, burst, usual):
                found.append((burst.extra_samples, finding))
    return [finding for _, finding in sorted(found, key=lambda it: -it[0])[:_MOST_FINDINGS]]


def _bursts(own: Tables, seconds: int) -> tuple[float, list[_Burst]]:
    """Also gives the samples of a usual second."""
    counts, core = own.counts_by_time(_SECOND), _SECOND / own.period
    usual = statistics.median([0] * (seconds - len(counts)) + list(counts.values()))
    runs: list[list[int]] = []
    for second, count in counts.items():
        if count >= max(2 * usual, usual + _RAISED * core):
            # One calm second within it can be chance.
            if not runs or second > runs[-1][-1] + 2:
                runs.append([])
            runs[-1].append(second)
    bursts = []
    for run in runs:
        length = run[-1] + 1 - run[0]
        extra = sum(counts.get(it, 0) for it in range(run[0], run[-1] + 1)) - usual * length
        cores = _SHORT_SPIKE if length <= _SHORT_SECONDS else _LONG_SPIKE
        chance = 6 * math.sqrt((usual + 1) * length)
        if extra >= max(_LEAST_CPU * core, _LEAST_SAMPLES, cores * core * length, chance):
            bursts.append(_Burst(extra, run[0], run[-1] + 1))
    return usual, bursts


def _unusual(bursts: list[_Burst]) -> list[_Burst]:
    if len(bursts) <= _HABIT:
        return bursts
    typical = statistics.median(it.extra_samples for it in bursts)
    return [it for it in bursts if it.extra_samples >= _OUTSTANDING * typical]


def _spike(node: NodeRecord, name: str, own: Tables, burst: _Burst, usual: float) -> Finding | None:
    since_ns, until_ns = burst.first_second * _SECOND, burst.end_second * _SECOND
    part = own.between(since_ns, until_ns)
    hottest = part.functions(limit=1)[0]
    share, cpu_ns = hottest["own"] / part.total, part.total * part.period
    near = [
        it for it in node.events if since_ns - 3 * _SECOND <= it.start_ns < until_ns + 3 * _SECOND
    ]
    is_loading = any(it.kind == "start" or events.is_large_load(it) for it in near)
    if (is_loading or since_ns < node.booted_ns) and (share < _ONE_THING or name == "code_server"):
        return None
    stalls = (it for it in near if it.kind == "stall" and since_ns <= it.start_ns + it.duration_ns)
    alike = (it for it in stalls if any(at.function == hottest["function"] for at in it.stack))
    if sum(it.duration_ns for it in alike) >= cpu_ns / 2:
        return None
    first_ns, last_ns = _ends(part)
    return Finding(
        "cpu",
        f"A CPU spike in {name} took {cpu_ns / 1e9:,.1f} s of CPU time within "
        f"{time_text(max((last_ns - first_ns) / 1e9, 1))}, where it usually takes "
        f"{usual * part.period / 1e9:.0%} of a core, {share:.0%} of it in {_place(hottest)}: "
        "narrow the report to that time for its callers.",
        first_ns,
    )


def _ends(tables: Tables) -> tuple[int, int]:
    milliseconds = list(tables.counts_by_time(10**6)) or [tables.start_ns // 10**6]
    return milliseconds[0] * 10**6, milliseconds[-1] * 10**6


def _place(function: FunctionSum) -> str:
    line = breakdown.hottest_line(function)
    return f"{function['function']} ({line})" if line else function["function"]


def newcomers(window: Tables, before: Tables) -> Iterator[Newcomer]:
    """A VM that was not there before is left out: all that it runs is new."""
    if window.mode != "cpu" or not window.duration_ns or not before.duration_ns:
        return
    known = [it.get("service.instance.id") for it in before.all_resources()]
    old = [it for it in window.resources() if it.get("service.instance.id") in known]
    work = window.of_resources(old).select(is_vms_own=False)
    earlier = {it["function"]: it["own"] for it in before.functions()}
    # How many samples before stand for the same rate as one in the window.
    ratio = before.duration_ns / window.duration_ns * window.period / before.period
    for function in work.functions(limit=round(1 / _NEW_SHARE)):
        name, own = function["function"], function["own"]
        own_before, seconds = earlier.get(name, 0), own * work.period / 1e9
        is_much = own >= _NEW_SHARE * work.total and seconds >= _NEW_CPU
        if not is_much or 20 * own_before > own * ratio or own * math.log1p(ratio) < _NEW_EVIDENCE:
            continue
        its = work.select(function=[name])
        start_ns, who = _ends(its)[0], next(iter(its.sum_by("process")))
        past = f"{own_before * before.period / 1e9:,.1f} s" if own_before else "none"
        text = (
            f"{_place(function)} took {seconds:,.1f} s of CPU time{f' in {who}' if who else ''}, "
            f"and {past} in the {time_text(before.duration_ns / 1e9)} before this window: "
            "see its callers with --function."
        )
        yield Newcomer(name, own, own_before, start_ns, Finding("new_work", text, start_ns))
