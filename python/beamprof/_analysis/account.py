"""What happened in a window of saved profiles."""

from __future__ import annotations

import functools
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from beamprof._analysis.findings import spikes
from beamprof._analysis.findings.profile import findings
from beamprof._analysis.nodes import NodeRecord, nodes_of
from beamprof._model.profile import Profile, profile_of, tables_of
from beamprof._model.timeline import Event, Gauge, Span, timeline_of, with_only

if TYPE_CHECKING:
    from beamprof._formats.archive import Recorded
    from beamprof._model.finding import Finding

# The files of two agents never meet exactly.
_SHORTEST_GAP_NS = 500_000_000


@dataclass(frozen=True)
class Account:
    recorded: Recorded

    @property
    def profile(self) -> Profile:
        return self.recorded.profile

    @functools.cached_property
    def nodes(self) -> list[NodeRecord]:
        return nodes_of(self.profile)

    @property
    def is_history(self) -> bool:
        """Whether it is about a time, and not only about a program."""
        return self.recorded.is_history or any(it.has_state for it in self.nodes)

    @property
    def window(self) -> Span:
        """As it was asked for, but not past now. An open end is where the data ends."""
        tables, since, until = (
            tables_of(self.profile),
            self.recorded.since_ns,
            self.recorded.until_ns,
        )
        end_ns = tables.end_ns if until is None else min(until, max(time.time_ns(), tables.end_ns))
        return Span(tables.start_ns if since is None else since, end_ns)

    @property
    def gaps(self) -> list[Span]:
        """When nothing was recorded."""
        spans, window = timeline_of(tables_of(self.profile)).spans, self.window
        starts = window.start_ns, *(it.end_ns for it in spans)
        ends = *(it.start_ns for it in spans), window.end_ns
        gaps = map(Span, starts, ends)
        return [it for it in gaps if it.end_ns - it.start_ns >= _SHORTEST_GAP_NS]

    @property
    def events(self) -> list[Event]:
        """In order of time. Each agent notes a VM's start again."""
        starts = [it for node in self.nodes for it in node.events_of("start")[:1]]
        others = [it for node in self.nodes for it in node.events if it.kind != "start"]
        return sorted(starts + others, key=lambda it: it.start_ns)

    @functools.cached_property
    def newcomers(self) -> list[spikes.Newcomer]:
        before = self.recorded.before
        return list(spikes.newcomers(tables_of(self.profile), tables_of(before))) if before else []

    @functools.cached_property
    def findings(self) -> list[Finding]:
        """In order of time, and then those without one."""
        found = findings(self._with_last_readings_before())
        about_cpu = [it.text for it in found if it.kind in ("cpu", "stall")]
        new = [it.finding for it in self.newcomers if not any(it.function in s for s in about_cpu)]
        return sorted([*found, *new], key=lambda it: (it.time_ns is None, it.time_ns))

    def _with_last_readings_before(self) -> Profile:
        """What grew at the window's very start shows only beside the reading before it."""
        since_ns, before = self.recorded.since_ns, self.recorded.before
        if before is None or since_ns is None:
            return self.profile
        inside = {_key(it) for node in self.nodes for it in node.gauges}
        last = [
            replace(it, readings=it.readings[-1:])
            for it in timeline_of(tables_of(before)).gauges
            # A counter's increase must stay that of the window.
            if it.readings and it.unit != "nanoseconds" and _key(it) in inside
        ]
        edge = with_only(tables_of(self.profile).between(since_ns, since_ns), (), last)
        return Profile.merge([self.profile, profile_of(edge)]) if last else self.profile


def _key(gauge: Gauge) -> tuple[object, ...]:
    return gauge.name, frozenset(gauge.resource.items()), frozenset(gauge.labels.items())
