"""Events and gauges as samples, so that what a processor does to samples is done to them too.

Comparing a processor's input with its output would not do: a process that is idle has a gauge and
no sample.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from beamprof._model.profile import Counters, Frame, Profile, Sample
from beamprof._model.timeline import Event, Gauge, Timeline

_Entry = TypeVar("_Entry", Event, Gauge)

_MARK = "[state]"
# These hold beamprof's own figures, and never a name.
_OWN_PREFIX = "beamprof."
# A processor can count on a sample having these.
_USUAL = {"beam.activity": "other", "thread.name": _MARK}


def processed(
    timeline: Timeline, like: Profile, process: Callable[[Profile], Profile | None]
) -> Timeline:
    """Without the entries whose stand-ins ``process`` drops."""
    entries: list[Event | Gauge] = [*timeline.events, *timeline.gauges]
    result = process(
        Profile(
            samples=tuple(_stand_in(it, number) for number, it in enumerate(entries, 1)),
            counters=Counters(samples=len(entries)),
            start_ns=like.start_ns,
            duration_ns=like.duration_ns,
            period_ns=like.period_ns,
        )
    )
    # The mark is known by its line, which outlasts a change of its name.
    changed = {
        it.stack[0].line: it
        for it in (result.samples if result else ())
        if it.stack and it.stack[0].kind == "marker"
    }

    def kept(originals: tuple[_Entry, ...], first: int) -> tuple[_Entry, ...]:
        numbered = enumerate(originals, first)
        return tuple(_changed(it, changed[number]) for number, it in numbered if number in changed)

    return replace(
        timeline,
        events=kept(timeline.events, 1),
        gauges=kept(timeline.gauges, 1 + len(timeline.events)),
    )


def _stand_in(entry: Event | Gauge, number: int) -> Sample:
    labels = {key: it for key, it in entry.labels.items() if not key.startswith(_OWN_PREFIX)}
    if "process.pid" in entry.resource:
        labels["process.pid"] = entry.resource["process.pid"]
    stack = entry.stack if isinstance(entry, Event) else ()
    return Sample((Frame(_MARK, "marker", line=number), *stack), _USUAL | labels, 1, entry.resource)


def _changed(entry: _Entry, stand_in: Sample) -> _Entry:
    added = {*_USUAL, "process.pid"} - entry.labels.keys()
    labels = {key: it for key, it in stand_in.labels.items() if key not in added}
    labels |= {key: it for key, it in entry.labels.items() if key.startswith(_OWN_PREFIX)}
    if isinstance(entry, Event):
        return replace(entry, labels=labels, resource=stand_in.resource, stack=stand_in.stack[1:])
    return replace(entry, labels=labels, resource=stand_in.resource)
