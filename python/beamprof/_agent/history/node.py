"""One VM's gauges and events, from one interval to the next."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from beamprof import _native
from beamprof._agent.history.alarms import Alarms
from beamprof._agent.history.lifetime import Lifetime
from beamprof._agent.history.pace import Pace
from beamprof._dump import cgroup
from beamprof._model.timeline import Event, Gauge, frame_of
from beamprof._targets.vm import Vm, attributes

if TYPE_CHECKING:
    from beamprof._native import RawCloseup, RawFigure

_Key = tuple[str, tuple[tuple[str, str | int], ...]]

_UNITS = {"schedulers.use": "percent", "cgroup.limit": "bytes"}
# An exit keeps the last reading of these.
_LAST_WORDS = (
    *(f"memory.{it}" for it in ("resident", "total", "processes", "binary", "ets")),
    *("processes.count", "atoms.count", "atoms.limit", "cgroup.limit"),
)
_MICROSECOND, _MILLISECOND = 10**3, 10**6


class NodeHistory:
    def __init__(self, vm: Vm) -> None:
        self.vm = vm
        self._lifetime = Lifetime(vm.pid)
        self._reader: _native.StateReader | None = None
        self._events = [Event(kind="start", start_ns=self._lifetime.start_ns)]
        self._readings: dict[_Key, list[tuple[int, int]]] = {}
        self._latest: dict[str, int] = {}
        self._alarms = Alarms()
        self._deadlocks: dict[tuple[str | int, ...], list[Event]] = {}
        self._paces: list[Pace] = []

    def open(self) -> list[str]:
        """Finds the VM's tables, and tells which of them cannot be read."""
        self._reader = reader = _native.StateReader(self.vm.pid)
        self._paces = [
            Pace(lambda _: self._note(reader.memory()), 200 * _MICROSECOND, 2 * _MILLISECOND),
            Pace(lambda _: self._note(reader.tables()), 150 * _MICROSECOND, 2 * _MILLISECOND),
            Pace(lambda _: self._read_cgroup(), 60 * _MICROSECOND, 1),
            Pace(reader.sweep, 500 * _MICROSECOND, 10 * _MILLISECOND),
        ]
        return reader.warnings

    def read(self) -> None:
        if (reader := self._reader) is None:
            return
        self._note(reader.counts())
        if load := reader.code_load():
            labels: dict[str, str | int] = {"beamprof.modules": load["count"]}
            labels["beam.modules"] = ", ".join(load["names"])
            self._events.append(Event(kind="code_load", start_ns=time.time_ns(), labels=labels))
        for pace in self._paces:
            pace.take_turn()
        self._note(reader.leaders())
        if pids := self._alarms.take():
            self._events += _events_of("finding", reader.closeups(pids))

    def end(self) -> None:
        """Notes its exit, unless it is the agent that ends."""
        if (ending := self._lifetime.ending()) is not None:
            now = time.time_ns()
            last = {f"beamprof.{it}": self._latest[it] for it in _LAST_WORDS if it in self._latest}
            labels = {**ending, "beamprof.uptime_ns": now - self._lifetime.start_ns, **last}
            self._events.append(Event(kind="exit", start_ns=now, labels=labels))
        self._lifetime.close()
        self._reader, self._paces = None, []

    def take(self) -> tuple[list[Event], list[Gauge]]:
        """What is new since the last time, and the deadlocks that still last."""
        resource = attributes(self.vm)
        lasting = [member for members in self._deadlocks.values() for member in members]
        events = [replace(it, resource=resource) for it in (*self._events, *lasting)]
        gauges = [
            Gauge(
                name=name,
                unit=_UNITS.get(name, "bytes" if "memory" in name else "count"),
                resource=resource,
                labels=dict(labels),
                readings=tuple(readings),
            )
            for (name, labels), readings in self._readings.items()
        ]
        self._events, self._readings = [], {}
        return events, gauges

    def _read_cgroup(self) -> None:
        self._lifetime.note_kills()
        if limit := cgroup.memory_limit(self.vm.pid):
            figures = {"cgroup.memory": limit.used_bytes, "cgroup.limit": limit.limit_bytes}
            self._note(
                {"name": name, "labels": {}, "value": value, "earlier": None}
                for name, value in figures.items()
            )

    def _note(self, figures: Iterable[RawFigure] | None) -> None:
        now = _now_ns()
        for figure in figures or ():
            name, labels, value = figure["name"], figure["labels"], figure["value"]
            readings = self._readings.setdefault((name, tuple(labels.items())), [])
            new = [(now, value)]
            if (earlier := figure["earlier"]) and not (readings and readings[-1][0] >= earlier[0]):
                new.insert(0, earlier)
            readings += new
            if labels:
                self._alarms.note(name, labels, new)
            else:
                self._latest[name] = value


def _now_ns() -> int:
    """Whole milliseconds take less room in a file."""
    return time.time_ns() // _MILLISECOND * _MILLISECOND


def _events_of(kind: str, processes: list[RawCloseup]) -> list[Event]:
    now = _now_ns()
    return [
        Event(kind=kind, start_ns=now, labels=it["labels"], stack=tuple(map(frame_of, it["stack"])))
        for it in processes
    ]
