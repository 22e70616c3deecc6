"""What a profile knows of time besides its samples: gaps, events and gauges."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from beamprof._model.profile import Frame

if TYPE_CHECKING:
    from beamprof._native import Tables


class Span(NamedTuple):
    """Since the Unix epoch, without its end."""

    start_ns: int
    end_ns: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that happened in a VM, such as a stall or its exit."""

    kind: str
    start_ns: int
    duration_ns: int = 0
    resource: Mapping[str, str | int] = field(default_factory=dict)
    labels: Mapping[str, str | int] = field(default_factory=dict)
    """Those of its process, and its own figures."""
    stack: tuple[Frame, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Gauge:
    """One figure over time, such as the length of a mailbox."""

    name: str
    unit: str
    resource: Mapping[str, str | int] = field(default_factory=dict)
    labels: Mapping[str, str | int] = field(default_factory=dict)
    readings: tuple[tuple[int, int], ...] = ()
    """Each has its time since the Unix epoch, and a value."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Timeline:
    spans: tuple[Span, ...]
    """When it was recording."""
    events: tuple[Event, ...]
    gauges: tuple[Gauge, ...]


def timeline_of(tables: Tables) -> Timeline:
    raw = json.loads(tables.timeline or "{}")
    whole = Span(tables.start_ns, tables.start_ns + tables.duration_ns)
    return Timeline(
        spans=tuple(Span(**it) for it in raw.get("spans", ())) or (whole,),
        events=tuple(
            Event(**{**it, "stack": tuple(map(frame_of, it["stack"]))})
            for it in raw.get("events", ())
        ),
        gauges=tuple(
            Gauge(**{**it, "readings": tuple(map(tuple, it["readings"]))})
            for it in raw.get("gauges", ())
        ),
    )


def with_more(tables: Tables, events: Iterable[Event], gauges: Iterable[Gauge]) -> Tables:
    return _with(tables, json.loads(tables.timeline or "{}"), events, gauges)


def with_only(tables: Tables, events: Iterable[Event], gauges: Iterable[Gauge]) -> Tables:
    spans = json.loads(tables.timeline or "{}").get("spans", [])
    return _with(tables, {"spans": spans}, events, gauges)


def _with(
    tables: Tables, raw: dict[str, Any], events: Iterable[Event], gauges: Iterable[Gauge]
) -> Tables:
    raw.setdefault("events", []).extend(
        {**_members(it), "stack": list(map(_raw_frame, it.stack))} for it in events
    )
    raw.setdefault("gauges", []).extend(map(_members, gauges))
    return tables.with_timeline(json.dumps(raw))


def _members(record: Event | Gauge | Frame) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__slots__}


def _raw_frame(frame: Frame) -> dict[str, Any]:
    raw = _members(frame)
    known = raw.pop("binary") or "", raw.pop("build_id"), raw.pop("binary_hash")
    binary = dict(zip(("path", "build_id", "hash"), known, strict=True))
    return {**raw, "binary": binary if any(known) else None}


def frame_of(raw: dict[str, Any]) -> Frame:
    binary = raw.pop("binary") or {}
    return Frame(
        **raw,
        binary=binary.get("path") or None,
        build_id=binary.get("build_id"),
        binary_hash=binary.get("hash"),
    )
