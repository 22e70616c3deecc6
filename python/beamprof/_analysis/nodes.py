"""A profile's events and gauges, VM by VM."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from beamprof._analysis.events import is_large_load
from beamprof._analysis.names import vm_name
from beamprof._model.profile import Profile, tables_of
from beamprof._model.timeline import Event, Gauge, timeline_of

_Resource = Mapping[str, str | int]

_LONGEST_BOOT_NS = 60 * 10**9


@dataclass
class NodeRecord:
    """One run of a VM. It has several resources if it got its name while it was recorded."""

    resources: list[_Resource] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    gauges: list[Gauge] = field(default_factory=list)

    @property
    def name(self) -> str:
        return vm_name(max(self.resources, key=lambda it: "beam.node.name" in it))

    @property
    def has_state(self) -> bool:
        """Whether the agent recorded it. Any recording has stalls, and a few gauges."""
        return any(it.kind != "stall" for it in self.events) or bool(self.readings("atoms.count"))

    @property
    def booted_ns(self) -> int:
        """When it last loaded many modules within its first minute here, or 0."""
        first_ns = min((it.readings[0][0] for it in self.gauges if it.readings), default=0)
        loads = (it.start_ns for it in self.events if is_large_load(it))
        return max((it for it in loads if it < first_ns + _LONGEST_BOOT_NS), default=0)

    def events_of(self, kind: str) -> list[Event]:
        return [it for it in self.events if it.kind == kind]

    def readings(self, name: str) -> list[tuple[int, int]]:
        """Of a figure of the whole VM. Of those for each kind of scheduler, the normal ones'."""
        gauges = (it for it in self.gauges if it.name == name)
        normal = (it for it in gauges if it.labels.get("beam.scheduler.kind", "normal") == "normal")
        return sorted(reading for it in normal for reading in it.readings)


def nodes_of(profile: Profile) -> list[NodeRecord]:
    if not tables_of(profile).has_state:
        return []
    timeline = timeline_of(tables_of(profile))
    nodes: dict[object, NodeRecord] = {}

    def node_of(resource: _Resource) -> NodeRecord:
        identity = resource.get("service.instance.id") or vm_name(resource)
        node = nodes.setdefault(identity, NodeRecord())
        if resource not in node.resources:
            node.resources.append(resource)
        return node

    for event in timeline.events:
        node_of(event.resource).events.append(event)
    for gauge in timeline.gauges:
        node_of(gauge.resource).gauges.append(gauge)
    return list(nodes.values())
