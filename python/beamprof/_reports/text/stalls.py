"""What kept a profile's schedulers from other work."""

from __future__ import annotations

from collections.abc import Iterator

from beamprof._analysis import stalls
from beamprof._analysis.changes_over_time import cpu_wait
from beamprof._base.sizes import counted, milliseconds_text
from beamprof._model.timeline import Timeline
from beamprof._reports.columns import aligned

_ROWS = 5
_NOTABLE_WAIT_SHARE = 0.2
_NOTABLE_WAIT_NS = 100_000_000


def table(timeline: Timeline) -> Iterator[str]:
    causes = stalls.causes(timeline)
    if not causes:
        return
    rows = [("Stalls", "Longest", "On a CPU", "Scheduler", "Process", "Doing")]
    rows += map(_row, causes[:_ROWS])
    yield from (line.removeprefix("  ") for line in aligned(rows, 3))
    if others := causes[_ROWS:]:
        count = sum(len(it.stalls) for it in others)
        yield f"and {counted(count, 'stall')} of {counted(len(others), 'other cause')}"
    yield ""


def _row(cause: stalls.Cause) -> tuple[str, str, str, str, str, str]:
    longest = cause.longest
    return (
        f"{len(cause.stalls):,}",
        milliseconds_text(longest.duration_ns),
        milliseconds_text(stalls.cpu_ns(longest)),
        cause.scheduler,
        cause.who,
        f"{cause.activity}: {cause.where}" if cause.where else cause.activity,
    )


def preemption(timeline: Timeline) -> Iterator[str]:
    wait = cpu_wait(timeline)
    if wait and wait.share >= _NOTABLE_WAIT_SHARE and wait.waiting_ns >= _NOTABLE_WAIT_NS:
        yield (
            f"The schedulers waited for a CPU for {wait.waiting_ns / 1e9:.1f} s, {wait.share:.0%} "
            "of the time that they had work: other threads had it, or a quota was used up"
        )
