"""A report on saved profiles as one line of JSON."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from beamprof._analysis import breakdown, events, owners, stalls
from beamprof._analysis.names import vm_name
from beamprof._base import clock
from beamprof._model.profile import tables_of
from beamprof._model.timeline import timeline_of

if TYPE_CHECKING:
    from beamprof._analysis.account import Account
    from beamprof._model.timeline import Event, Gauge


def fields(account: Account) -> dict[str, Any]:
    profile, tables = account.profile, tables_of(account.profile)
    return {
        "mode": profile.mode,
        "samples": tables.total,
        "start_ns": profile.start_ns,
        "duration_ns": profile.duration_ns,
        "period_ns": profile.period_ns,
        "since_ns": account.window.start_ns,
        "until_ns": account.window.end_ns,
        "zone": clock.zone_text(account.window.start_ns),
        "findings": [
            {**asdict(it), "time": it.time_ns and clock.iso_text(it.time_ns)}
            for it in account.findings
        ],
        "gaps": [it._asdict() for it in account.gaps],
        "skipped": [{"path": path, "reason": it} for path, it in account.recorded.skipped.items()],
        "warnings": profile.warnings,
        "counters": asdict(profile.counters),
        "vms": tables.all_resources(),
        "activities": breakdown.activities(tables),
        "functions": [it._asdict() for it in profile.top(None)],
        "new_functions": [
            {
                "function": it.function,
                "own": it.own,
                "own_before": it.own_before,
                "start_ns": it.start_ns,
            }
            for it in account.newcomers
        ],
        "processes": [
            {
                **{key: it[key] or None for key in ("pid", "name", "label", "vm")},
                "samples": it["count"],
            }
            for it in tables.processes()
        ],
        "stalls": stalls.as_json(timeline_of(tables)),
        "events": [_event(it) for it in account.events if it.kind != "stall"],
        "gauges": [_gauge(it) for node in account.nodes for it in node.gauges],
    }


def encode(account: Account, by: str | None = None) -> str:
    """With ``by``, it also has the sums by that key."""
    written = fields(account)
    if by is not None:
        sums = owners.sums(tables_of(account.profile), by).items()
        written["by"] = {"key": by, "sums": [{"value": it, "samples": count} for it, count in sums]}
    return json.dumps(written)


def _event(event: Event) -> dict[str, Any]:
    return {
        "kind": event.kind,
        "text": events.describe(event),
        "start_ns": event.start_ns,
        "duration_ns": event.duration_ns,
        "time": clock.iso_text(event.start_ns),
        **_owner(event),
        "stack": [
            {"function": it.function, "file": it.file, "line": it.line} for it in event.stack
        ],
    }


def _gauge(gauge: Gauge) -> dict[str, Any]:
    return {"name": gauge.name, "unit": gauge.unit, **_owner(gauge), "readings": gauge.readings}


def _owner(entry: Event | Gauge) -> dict[str, Any]:
    resource = entry.resource
    return {
        "node": vm_name(resource),
        "os_pid": resource.get("process.pid"),
        "labels": entry.labels,
    }
