"""What went wrong while the agent recorded a node, each with the time at which it began."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from beamprof._analysis import events
from beamprof._analysis.findings import growth, spikes
from beamprof._analysis.nodes import NodeRecord, nodes_of
from beamprof._base.sizes import counted, size_text, time_text
from beamprof._model.finding import Finding
from beamprof._model.profile import Profile, tables_of

if TYPE_CHECKING:
    from beamprof._model.timeline import Event

# Before Linux 6.15 the status is often unknown. A VM that only ran a script then has no finding.
_SCRIPT_NS = 30 * 10**9
_MEMORY_PARTS = {"processes": "processes", "binary": "binaries", "ets": "ETS"}


def findings(profile: Profile) -> list[Finding]:
    """In order of time. Stalls are not among them."""
    nodes = [it for it in nodes_of(profile) if it.has_state]
    found = []
    for node in nodes:
        own = [
            *_deadlocks(node),
            *growth.findings(node),
            *spikes.findings(tables_of(profile), node),
        ]
        if len({it.name for it in nodes}) > 1:
            own = [replace(it, text=f"On {node.name}: {it.text}") for it in own]
        found += [*own, *_exits(node)]
    return sorted(found, key=lambda it: it.time_ns or 0)


def _exits(node: NodeRecord) -> Iterator[Finding]:
    for event in node.events_of("exit"):
        uptime_ns = events.number_in(event, "beamprof.uptime_ns") or 0
        status = events.number_in(event, "beamprof.status")
        causes = {"beamprof.signal", "beamprof.out_of_memory"} & event.labels.keys()
        if causes or status or (status is None and uptime_ns >= _SCRIPT_NS):
            what = f"{events.describe(event)} after running for {time_text(uptime_ns / 1e9)}"
            yield Finding("exit", f"{what}{_last_state(event)}: {_advice(event)}.", event.start_ns)


def _last_state(exit_: Event) -> str:
    def last(name: str) -> int | None:
        return events.number_in(exit_, f"beamprof.{name}")

    if (resident := last("memory.resident")) is None:
        return ""
    limit = f" of {size_text(last('cgroup.limit'))} allowed" if last("cgroup.limit") else ""
    size, part = max((last(f"memory.{key}") or 0, it) for key, it in _MEMORY_PARTS.items())
    most = f" ({size_text(size)} in {part})" if size else ""
    processes = counted(last("processes.count"), "process")
    return f", last seen with {size_text(resident)} resident{limit}{most} and {processes}"


def _advice(exit_: Event) -> str:
    atoms, limit = (events.number_in(exit_, f"beamprof.atoms.{it}") for it in ("count", "limit"))
    if "beamprof.out_of_memory" in exit_.labels:
        return "see what grew before it, or raise the limit"
    if atoms and limit and atoms >= 0.9 * limit:
        return f"its atom table was nearly full, with {atoms:,} of {limit:,}"
    if "beamprof.signal" in exit_.labels:
        return "look for who sent that, or for a core file"
    return "look for its erl_crash.dump and its last log lines"


def _deadlocks(node: NodeRecord) -> Iterator[Finding]:
    def cycle(event: Event) -> tuple[int, int]:
        return event.start_ns, events.number_in(event, "beamprof.cycle") or 0

    for (start_ns, _), group in itertools.groupby(
        sorted(node.events_of("deadlock"), key=cycle), cycle
    ):
        members = sorted(group, key=lambda it: events.number_in(it, "beamprof.place") or 0)
        names = [events.process_title(it.labels) for it in members]
        places = [f" in {where}" if (where := events.whereabouts(it)) else "" for it in members]
        first, *others = (name + place for name, place in zip(names, places, strict=True))
        count = events.number_in(members[0], "beamprof.members") or len(members)
        ring = ", which waits for ".join([*others, names[0] if count == len(members) else "more"])
        timed = any(it.labels.get("beamprof.has_timeout") for it in members)
        ending = ", until a timeout ends it" if timed else ""
        seconds = max(it.duration_ns for it in members) / 1e9
        lasted = f" for at least {time_text(seconds)}" if seconds >= 1 else ""
        yield Finding(
            "deadlock",
            f"{counted(count, 'process')} were in a deadlock{lasted}, as {first} waits for "
            f"{ring}{ending}: make one of these calls a cast, or answer it from another process.",
            start_ns,
        )
