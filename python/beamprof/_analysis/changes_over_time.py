"""By how much the figures changed that a recording reads beside its samples."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from beamprof._model.profile import Profile, tables_of
from beamprof._model.timeline import Gauge, Timeline, timeline_of

# Growth was missed if the samples cover less than this share of it, and this much is left.
_COVERED_SHARE = 0.5
_MISSED_BYTES = 10_000_000


class ResidentChange(NamedTuple):
    true_bytes: int
    sampled_bytes: int

    @property
    def is_mostly_missed(self) -> bool:
        missed = self.true_bytes - self.sampled_bytes
        return missed >= _MISSED_BYTES and self.sampled_bytes < _COVERED_SHARE * self.true_bytes


class CpuWait(NamedTuple):
    """The time of the normal schedulers together."""

    running_ns: int
    waiting_ns: int

    @property
    def share(self) -> float:
        """Of the time in which they had work."""
        return self.waiting_ns / max(self.running_ns + self.waiting_ns, 1)


def resident_change(profile: Profile) -> ResidentChange | None:
    """Of all the VMs of a growth profile. ``None`` for a profile without such readings."""
    if profile.mode != "growth":
        return None
    tables = tables_of(profile)
    change = _change(timeline_of(tables), "memory.resident")
    return None if change is None else ResidentChange(change, tables.total * tables.period)


def cpu_wait(timeline: Timeline) -> CpuWait | None:
    running, waiting = (_change(timeline, f"schedulers.{it}") for it in ("cpu", "cpu_wait"))
    return None if running is None or waiting is None else CpuWait(running, waiting)


def steps(timeline: Timeline, gauge: Gauge) -> list[tuple[int, int, int]]:
    """The start, end and change between each two readings, but not across a gap."""
    return [
        (start, end, after - before)
        for (start, before), (end, after) in pairwise(gauge.readings)
        if any(span.start_ns <= start and end <= span.end_ns for span in timeline.spans)
    ]


def _change(timeline: Timeline, name: str) -> int | None:
    gauges = (it for it in timeline.gauges if it.name == name)
    changes = [change for it in gauges for _, _, change in steps(timeline, it)]
    return sum(changes) if changes else None
