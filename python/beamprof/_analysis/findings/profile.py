"""What a recording shows to be wrong."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from beamprof._analysis import stalls
from beamprof._analysis.changes_over_time import steps
from beamprof._analysis.events import process_title
from beamprof._analysis.findings import history
from beamprof._analysis.names import vm_name
from beamprof._base.sizes import counted, milliseconds_text
from beamprof._model.finding import Finding
from beamprof._model.profile import Profile, tables_of
from beamprof._model.timeline import Timeline, timeline_of

if TYPE_CHECKING:
    from beamprof._native import Tables

_MS = 10**6
_MOST_OF_A_KIND = 3
# A stall matters if it is this long, or comes this often at the second length.
_LONG_STALL_NS = 100 * _MS
_REPEATED_STALL_NS = 40 * _MS
_REPEATS = 3
# A GC on a dirty scheduler holds up only its own process.
_LONG_DIRTY_GC_NS = 500 * _MS
# Compiling a module as it is loaded takes the VM this long at most, and happens once.
_LONG_LOAD_NS = 2000 * _MS
_LOADING = ("erlang:prepare_loading/", "erts_internal:prepare_loading/", "erlang:load_nif/")
_ADVICE = {
    "nif": "make it a dirty NIF, or give it less to do in each call",
    "gc": "keep large data in ETS or persistent_term, and long mailboxes off the heap",
}

_SCANS = "receive in *"
_SCANNED_MESSAGES = 1000
_SCANNING_SHARE = 0.3
_SCANNING_SAMPLES = 10

# A quota matters once it holds the VM back for this share of the time, and this long in all.
_THROTTLED_SHARE = 0.1
_THROTTLED_NS = 200 * _MS


def findings(profile: Profile) -> list[Finding]:
    tables = tables_of(profile)
    timeline = timeline_of(tables)
    return [
        *history.findings(profile),
        *_throttling(timeline),
        *_stalls(profile, timeline),
        *_scans(tables, timeline),
    ]


def _stalls(profile: Profile, timeline: Timeline) -> Iterator[Finding]:
    notable = [it for it in stalls.causes(timeline) if _is_notable(it, profile.mode == "wall")]
    for cause in notable[:_MOST_OF_A_KIND]:
        longest, count = cause.longest, len(cause.stalls)
        how_long = "for" if count == 1 else f"{count:,} times, for up to"
        on_cpu = f"{milliseconds_text(stalls.cpu_ns(longest))} on a CPU"
        doing = " in GC" if cause.activity == "gc" else ""
        where = f" {'at' if doing else 'in'} {cause.where}" if cause.where else ""
        advice = _ADVICE.get(cause.activity, "split that work into smaller calls")
        yield Finding(
            "stall",
            f"{cause.who} held a {cause.scheduler} scheduler {how_long} "
            f"{milliseconds_text(longest.duration_ns)} ({on_cpu}){doing}{where}: {advice}.",
            cause.stalls[0].start_ns,
        )


def _is_notable(cause: stalls.Cause, counts_sleep: bool) -> bool:
    """By CPU time where there is nothing else, since preemption lengthens the wall time."""
    lengths = [it.duration_ns if counts_sleep else stalls.cpu_ns(it) or 0 for it in cause.stalls]
    if cause.scheduler != "normal":
        return cause.activity == "gc" and max(lengths) >= _LONG_DIRTY_GC_NS
    if any(frame.function.startswith(_LOADING) for frame in cause.longest.stack):
        return max(lengths) >= _LONG_LOAD_NS
    repeats = sum(it >= _REPEATED_STALL_NS for it in lengths)
    return max(lengths) >= _LONG_STALL_NS or repeats >= _REPEATS


def _scans(tables: Tables, timeline: Timeline) -> Iterator[Finding]:
    def peak(readings: tuple[tuple[int, int], ...]) -> int:
        return max((messages for _, messages in readings), default=0)

    mailboxes = (it for it in timeline.gauges if it.name == "process.scanned_mailbox")
    found = 0
    for gauge in sorted(mailboxes, key=lambda it: -peak(it.readings)):
        # The agent leaves pids out of its samples.
        keys = ("beam.process.name", "beam.process.pid", "beam.process.initial_call")
        names = (str(gauge.labels[key]) for key in keys if key in gauge.labels)
        own = next(filter(None, (tables.select(process=[name]) for name in names)), None)
        if own is None or peak(gauge.readings) < _SCANNED_MESSAGES or found == _MOST_OF_A_KIND:
            continue
        scanning = own.select(function=[_SCANS])
        if scanning.total >= max(_SCANNING_SAMPLES, _SCANNING_SHARE * own.total):
            found += 1
            yield Finding(
                "mailbox",
                f"{process_title(gauge.labels)} spends {scanning.total / own.total:.0%} of its "
                f"time in a {scanning.functions(limit=1)[0]['function']}, skipping a mailbox of "
                f"up to {counted(peak(gauge.readings), 'message')}: handle or drop the messages "
                "that it does not match, or match on a new reference.",
                gauge.readings[0][0],
            )


def _throttling(timeline: Timeline) -> Iterator[Finding]:
    for gauge in (it for it in timeline.gauges if it.name == "cgroup.throttled"):
        throttled = [
            (start, end, change)
            for start, end, change in steps(timeline, gauge)
            if change >= _THROTTLED_SHARE * (end - start) > 0
        ]
        lost = sum(change for _, _, change in throttled)
        if lost >= _THROTTLED_NS:
            within = sum(end - start for start, end, _ in throttled)
            yield Finding(
                "throttling",
                f"{vm_name(gauge.resource)} used up its cgroup's CPU quota, and its threads were "
                f"held back for {lost / 1e9:.1f} s within {within / 1e9:.1f} s, which is no fault "
                "of its code: raise the limit, or run fewer schedulers (+S).",
                throttled[0][0],
            )
