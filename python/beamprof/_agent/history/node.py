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
_MILLISECOND = 10**6
_SUDDEN_GROWTH_BYTES = 2_000_000


class NodeHistory:
    def __init__(self, vm: Vm) -> None:
        self.vm = vm
        self._groups = cgroup.groups_of(vm.pid)
        self._lifetime = Lifetime(vm.pid, self._groups)
        self._reader: _native.StateReader | None = None
        self._events = [Event(kind="start", start_ns=self._lifetime.start_ns)]
        self._readings: dict[_Key, list[tuple[int, int]]] = {}
        self._latest: dict[str, int] = {}
        self._alarms = Alarms()
        self._deadlocks: dict[tuple[str | int, ...], list[Event]] = {}
        self._explained_bytes: int | None = None
        self._listed_count: int | None = None
        self._last_counts: tuple[int | None, int | None] = None, None
        self._paces: list[Pace] = []

    def open(self) -> list[str]:
        """Finds the VM's tables, and tells which of them cannot be read."""
        self._reader = reader = _native.StateReader(self.vm.pid)
        # What each may spend at a turn, and may save up, in microseconds.
        self._paces = [
            Pace(lambda _: self._read_cgroup(), 40, 1_000),
            Pace(lambda _: self._note(reader.memory()), 110, 2_000),
            Pace(lambda _: self._note(reader.tables()), 90, 2_000),
            Pace(lambda _: self._look_for_new_processes(reader), 30, 60_000),
            Pace(lambda _: reader.list_processes(), 80, 1_000),
            Pace(reader.sweep, 220, 10_000),
            Pace(lambda credit_ns: self._look_for_growth(reader, credit_ns), 80, 30_000),
            Pace(lambda _: self._look_for_deadlocks(reader), 40, 5_000),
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
        dumps = filter(None, map(reader.dump_process, self._alarms.take()))
        self._events += (_event("finding", _now_ns(), it) for it in dumps)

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

    def _look_for_new_processes(self, reader: _native.StateReader) -> None:
        """Listing is dear. A number that changes all the time is left to the regular listing."""
        count, (before, last) = self._latest.get("processes.count"), self._last_counts
        self._last_counts = last, count
        if count != self._listed_count and last in (before, count):
            self._listed_count = count
            reader.list_processes()

    def _look_for_growth(self, reader: _native.StateReader, credit_ns: int) -> None:
        """Spends its savings when memory jumps, so that the holder is found while it is there."""
        if (total := self._latest.get("memory.total")) is None:
            return
        self._explained_bytes = min(self._explained_bytes or total, total)
        if total - self._explained_bytes >= _SUDDEN_GROWTH_BYTES:
            self._explained_bytes = total
            self._note(reader.tables())
            reader.list_processes()
            # The rest of the sweep that has begun, and the next. What one has found is taken
            # before the next begins, or its reading from before would be the high one.
            for _ in range(2):
                self._note(reader.leaders())
                reader.sweep(credit_ns // 2)

    def _look_for_deadlocks(self, reader: _native.StateReader) -> None:
        if (cycles := reader.deadlocks()) is None:
            return
        now, ended, self._deadlocks = _now_ns(), self._deadlocks, {}
        for number, members in enumerate(cycles):
            pids = tuple(it["labels"]["beam.process.pid"] for it in members)
            known = ended.pop(pids, None) or [
                _event("deadlock", now, it, cycle=number) for it in members
            ]
            self._deadlocks[pids] = [replace(it, duration_ns=now - it.start_ns) for it in known]
        self._events += (member for members in ended.values() for member in members)

    def _read_cgroup(self) -> None:
        self._lifetime.note_kills()
        if limit := cgroup.limit_of(self._groups):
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
            if readings and readings[-1][0] == now:
                continue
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


def _event(kind: str, start_ns: int, process: RawCloseup, **figures: int) -> Event:
    labels = process["labels"] | {f"beamprof.{key}": it for key, it in figures.items()}
    stack = tuple(map(frame_of, process["stack"]))
    return Event(kind=kind, start_ns=start_ns, labels=labels, stack=stack)
