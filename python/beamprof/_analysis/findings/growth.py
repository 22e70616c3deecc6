"""What grew in a node, by its gauges: first what has a name, then what none of those explains."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from beamprof._analysis import events
from beamprof._analysis.findings.rises import OF_HOLDERS, Backlog, Growth, Readings, Rise
from beamprof._base.sizes import counted, size_text, time_text
from beamprof._model.finding import Finding

if TYPE_CHECKING:
    from beamprof._analysis.nodes import NodeRecord
    from beamprof._model.timeline import Gauge

_HOLDERS_OF_A_SORT = 4
_HOLDERS = {
    "process.mailbox": ("mailbox", "it took messages more slowly than they came"),
    "process.memory": ("memory", "see what it keeps with `beamprof memory --process`"),
    "table.memory": ("memory", "look for rows that are never deleted"),
}
# With the gauges of the holders that would explain it.
_PARTS = {
    "memory.ets": ("ETS tables", ("table.memory",)),
    "memory.processes": ("processes", ("process.memory", "process.mailbox")),
    "memory.binary": ("binaries", ("process.memory", "process.mailbox", "table.memory")),
}
_PART = Growth(least=50_000_000, share=0.5)
_RESIDENT = Growth(least=200_000_000, share=0.5)
_COUNT = Growth(least=10_000, share=1)
_ATOMS = Growth(least=10_000, share=0.05)
_RUN_QUEUE = Backlog(least=100, seconds=10, at_once=float("inf"))
# Loading a module makes atoms too, but never more than one for so many bytes of its code.
_CODE_BYTES_PER_ATOM = 20
_FULL_CGROUP = 0.9


def findings(node: NodeRecord) -> Iterator[Finding]:
    risen = set()
    for name, rule in OF_HOLDERS.items():
        gauges = (it for it in node.gauges if it.name == name)
        found = [(rise, it) for it in gauges if (rise := rule.rise(it.readings))]
        found.sort(key=lambda it: (it[0].low or 0) - it[0].peak)
        for place, (rise, gauge) in enumerate(found[:_HOLDERS_OF_A_SORT], 1):
            risen.add(name)
            others = len(found) - place if place == _HOLDERS_OF_A_SORT else 0
            yield _holder(node, gauge, rise, others)
    yield from _unexplained(node, risen)
    yield from _counts(node)
    yield from _limit(node)


def _holder(node: NodeRecord, gauge: Gauge, rise: Rise, others: int) -> Finding:
    kind, advice = _HOLDERS[gauge.name]
    title = events.title(gauge)
    if gauge.name == "table.memory":
        rows = (it for it in node.gauges if it.name == "table.rows" and it.labels == gauge.labels)
        most = max((value for it in rows for _, value in it.readings), default=None)
        detail = "" if most is None else f", with {counted(most, 'row')}"
    else:
        pid = gauge.labels.get("beam.process.pid")
        dumps = (it for it in node.events_of("finding") if it.labels.get("beam.process.pid") == pid)
        seen = next((it for it in dumps if pid and it.start_ns >= rise.start_ns and it.stack), None)
        detail = f", while it was in {events.whereabouts(seen)}" if seen else ""
    likewise = f", as did {others:,} more" if others else ""
    what = _change(rise, "message" if kind == "mailbox" else None)
    text = f"The {title[0].lower()}{title[1:]} {what}{detail}{likewise}{_end(rise)}: {advice}."
    return Finding(kind, text, rise.start_ns)


def _change(rise: Rise, noun: str | None) -> str:
    """Without a noun, it is a size."""
    peak = counted(rise.peak, noun) if noun else size_text(rise.peak)
    if rise.low is None:
        return f"was already high at its first reading, and reached {peak}"
    low = f"{rise.low:,}" if noun else size_text(rise.low)
    return f"grew from {low} to {peak} within {time_text(max(rise.seconds, 1))}"


def _end(rise: Rise) -> str:
    if rise.end_ns is None:
        return ""
    seconds = max((rise.end_ns - rise.start_ns) / 1e9, 1)
    return f", and was down again {time_text(seconds)} after it began"


def _after_boot(node: NodeRecord, name: str) -> Readings:
    """A node that starts takes memory, which is no leak."""
    booted_ns = node.booted_ns
    return [it for it in node.readings(name) if it[0] >= booted_ns]


def _unexplained(node: NodeRecord, risen: set[str]) -> Iterator[Finding]:
    has_cause = bool(risen)
    for name, (part, holders) in _PARTS.items():
        if risen.isdisjoint(holders) and (rise := _PART.rise(_after_boot(node, name))):
            has_cause = True
            yield Finding(
                "memory",
                f"The memory of {part} {_change(rise, None)}, in no single process or table"
                f"{_end(rise)}: `beamprof memory` sums it by kind of process and by table.",
                rise.start_ns,
            )
    if not has_cause and (rise := _RESIDENT.rise(_after_boot(node, "memory.resident"))):
        yield Finding(
            "memory",
            f"Resident memory {_change(rise, None)}, and no process or table explains it"
            f"{_end(rise)}: `beamprof record --mode growth` finds the code, also in a NIF.",
            rise.start_ns,
        )


def _counts(node: NodeRecord) -> Iterator[Finding]:
    for kind, noun in (("processes", "process"), ("ports", "port")):
        if rise := _COUNT.rise(_after_boot(node, f"{kind}.count")):
            text = f"The node {_change(rise, noun)}{_end(rise)}: look for a flood, or for a leak."
            yield Finding(kind, text, rise.start_ns)
    code = [value for _, value in node.readings("memory.code")] or [0]
    rise = _ATOMS.rise(node.readings("atoms.count"))
    by_code = (max(code) - min(code)) // _CODE_BYTES_PER_ATOM
    if rise and rise.peak - (rise.low or 0) - by_code >= _ATOMS.least:
        limits = [f", and the VM dies at {it:,}" for _, it in node.readings("atoms.limit")[-1:]]
        yield Finding(
            "atoms",
            f"The atom table {_change(rise, 'atom')}{''.join(limits)}: atoms are never freed, so "
            "stop making them from data.",
            rise.start_ns,
        )
    if rise := _RUN_QUEUE.rise(node.readings("schedulers.queue")):
        yield Finding(
            "run_queue",
            f"The line for a scheduler {_change(rise, 'process')}{_end(rise)}: the node had more "
            "work than CPU, so see which functions ran then.",
            rise.start_ns,
        )


def _limit(node: NodeRecord) -> Iterator[Finding]:
    limits = dict(node.readings("cgroup.limit"))
    limit = None
    for time_ns, used in node.readings("cgroup.memory"):
        limit = limits.get(time_ns, limit)
        if limit and used >= _FULL_CGROUP * limit:
            yield Finding(
                "memory",
                f"The VM's cgroup used {size_text(used)} of its {size_text(limit)}: free memory or "
                "raise the limit before the kernel kills the VM.",
                time_ns,
            )
            return
