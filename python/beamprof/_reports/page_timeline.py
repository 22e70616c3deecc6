"""A profile's times, gaps, events and gauges, in the form that page/times.js reads.

Times are milliseconds since the Unix epoch, which JavaScript's numbers hold exactly.
"""

from __future__ import annotations

import base64
import operator
import statistics
from collections import defaultdict
from itertools import pairwise
from typing import TYPE_CHECKING

from beamprof._analysis import events, names
from beamprof._base.text import printable
from beamprof._model.timeline import Event, Gauge, timeline_of

if TYPE_CHECKING:
    from beamprof._native import Tables
    from beamprof._reports.page_data import PageData

NS_PER_MS = 10**6

# The gauges of a lane share its scale. These lanes come first.
_LANES = {
    "memory": "Memory",
    "process.mailbox": "Longest mailboxes",
    "schedulers.queue": "Run queues",
    "process.memory": "Largest processes",
    "table.memory": "Largest ETS tables",
    "table.rows": "Rows of ETS tables",
}
_FEWEST_READINGS = 3
_LONG_LINE = 30


def timeline(tables: Tables, data: PageData) -> dict[str, object] | None:
    """Nothing for a profile that has no times, as those of old files."""
    known, times = timeline_of(tables), tables.columns("native").saved_times()
    if not tables.duration_ns or not (times["count"] or known.events or known.gauges):
        return None
    columns = {"gaps": times["gaps"], "rows": times["rows"], "weights": times["weights"]}
    return {
        "spans": [(start // NS_PER_MS, -(-end // NS_PER_MS)) for start, end in known.spans],
        "moments": {
            "count": times["count"],
            "first": times["first_ms"],
            "sampleOfRow": data.sample_of_row,
            **{name: base64.b64encode(column).decode() for name, column in columns.items()},
        },
        "events": [_event(it, data) for it in sorted(known.events, key=lambda it: it.start_ns)],
        "lanes": _lanes(known.gauges),
    }


def _event(event: Event, data: PageData) -> dict[str, object]:
    return {
        "kind": printable(event.kind),
        "start": event.start_ns // NS_PER_MS,
        "end": -(-(event.start_ns + max(event.duration_ns, 1)) // NS_PER_MS),
        "text": printable(events.describe(event)),
        "vm": printable(names.vm_name(event.resource)) if event.resource else "",
        "stack": data.stack(event.stack),
    }


def _lanes(gauges: tuple[Gauge, ...]) -> list[dict[str, object]]:
    lanes: defaultdict[str, list[Gauge]] = defaultdict(list)
    for gauge in gauges:
        if gauge.readings:
            lanes["memory" if gauge.name.startswith("memory.") else gauge.name].append(gauge)
    has_several_vms = len({names.vm_name(it.resource) for it in gauges}) > 1
    titles = _LANES | {name: it for name, it in events.TITLES.items() if name not in _LANES}
    return [
        _lane(titles.get(name, name), lanes[name], has_several_vms)
        for name in dict.fromkeys([*titles, *lanes])
        if len({time for it in lanes.get(name, ()) for time, _ in it.readings}) >= _FEWEST_READINGS
    ]


def _lane(title: str, gauges: list[Gauge], has_several_vms: bool) -> dict[str, object]:
    readings = [_per_second(it) if it.unit == "nanoseconds" else it.readings for it in gauges]
    times = [[time // NS_PER_MS for time, _ in it] for it in readings]
    differences = [list(map(operator.sub, it, [0, *it])) for it in times]
    usual = statistics.median([pause for it in differences for pause in it[1:]] or [0])
    lines = [
        {
            "name": printable(
                events.title(gauge) + f" in {names.vm_name(gauge.resource)}" * has_several_vms
            ),
            "times": own,
            "values": [value for _, value in values],
            # A long line has been thinned to uneven steps.
            "interval": statistics.quantiles(own[1:], n=10)[-1] if own[_LONG_LINE:] else usual,
        }
        for gauge, values, own in zip(gauges, readings, differences, strict=True)
    ]
    return {"title": printable(title), "unit": gauges[0].unit, "lines": lines}


def _per_second(gauge: Gauge) -> tuple[tuple[int, int], ...]:
    """A time only ever adds up, so its rate is what tells."""
    return tuple(
        (end, (after - before) * 10**9 // (end - start))
        for (start, before), (end, after) in pairwise(gauge.readings)
        if end - start >= 100 * NS_PER_MS and after >= before
    )
