"""Events and gauges in words."""

from __future__ import annotations

import signal
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from beamprof._analysis.names import vm_name
from beamprof._analysis.places import own_place
from beamprof._base.sizes import counted, milliseconds_text, size_text

if TYPE_CHECKING:
    from beamprof._model.timeline import Event, Gauge

_Labels = Mapping[str, str | int]

# In the order in which they are worth a look.
TITLES = {
    "memory.resident": "Resident memory",
    "memory.total": "Memory in all",
    "memory.processes": "Memory of processes",
    "memory.binary": "Memory of binaries",
    "memory.ets": "Memory of ETS",
    "memory.code": "Memory of code",
    "process.mailbox": "Mailbox",
    "process.scanned_mailbox": "Scanned mailbox",
    "process.memory": "Heaps and binaries",
    "table.memory": "Memory",
    "table.rows": "Rows",
    "schedulers.use": "Schedulers at work",
    "schedulers.queue": "Run queues",
    "schedulers.cpu": "CPU of the schedulers",
    "schedulers.cpu_wait": "Schedulers waiting for a CPU",
    "processes.count": "Processes",
    "ports.count": "Ports",
    "atoms.count": "Atoms",
    "tables.count": "ETS tables",
    "cgroup.throttled": "Throttled by its cgroup",
    "scheduler.cpu": "Schedulers on a CPU",
    "scheduler.cpu_wait": "Schedulers waiting for a CPU",
    "cgroup.memory": "Memory of its cgroup",
    "cgroup.limit": "Memory limit of its cgroup",
    "atoms.limit": "Limit of atoms",
}
_LARGE_LOAD = 20
_SCHEDULER_KINDS = {"dirty_cpu": " (dirty CPU)", "dirty_io": " (dirty I/O)"}


def title(gauge: Gauge) -> str:
    """Without its VM."""
    what = TITLES.get(gauge.name, gauge.name)
    if gauge.name.startswith("process."):
        return f"{what} of {process_title(gauge.labels)}"
    if gauge.name.startswith("table."):
        return f"{what} of {table_title(gauge.labels)}"
    return what + _SCHEDULER_KINDS.get(str(gauge.labels.get("beam.scheduler.kind")), "")


def value_text(unit: str, value: int) -> str:
    if unit == "bytes":
        return size_text(value)
    return f"{value}%" if unit == "percent" else f"{value:,}"


def process_title(labels: _Labels) -> str:
    """Such as ``orders <0.91.0>``. A processor can have taken any label away."""
    names = (labels.get(f"beam.process.{key}") for key in ("name", "label", "initial_call"))
    parts = next(filter(None, names), None), labels.get("beam.process.pid")
    return " ".join(str(it) for it in parts if it) or "a process"


def table_title(labels: _Labels) -> str:
    name = labels.get("beam.table.name")
    return "an ETS table" if name is None else f"the ETS table {name}"


def whereabouts(event: Event) -> str:
    """Its innermost Erlang function with the line, or nothing. What only waits is passed over."""
    frames = tuple(it for it in event.stack if it.kind == "beam")
    return own_place(frames) if frames else ""


def describe(event: Event) -> str:
    """One line, without its time or a full stop."""
    return _DESCRIBERS.get(event.kind, lambda it: it.kind)(event)


def _in(event: Event) -> str:
    return f" in {whereabouts(event)}" if whereabouts(event) else ""


def _stall(event: Event) -> str:
    is_dirty = event.labels.get("beam.scheduler.kind") in _SCHEDULER_KINDS
    held = f"a {'dirty ' * is_dirty}scheduler for {milliseconds_text(event.duration_ns)}"
    return f"{process_title(event.labels)} held {held}{_in(event)}"


def _exit(event: Event) -> str:
    labels, vm = event.labels, vm_name(event.resource)
    if labels.get("beamprof.out_of_memory"):
        return f"{vm} was killed by the kernel for lack of memory"
    if (number := labels.get("beamprof.signal")) is not None:
        names: dict[object, str] = {it.value: it.name for it in signal.Signals}
        return f"{vm} was killed by {names.get(number, f'signal {number}')}"
    status = labels.get("beamprof.status")
    return f"{vm} exited" + ("" if status is None else f" with status {status}")


def _deadlock(event: Event) -> str:
    whom = event.labels.get("beam.process.waiting_for", "another")
    return f"{process_title(event.labels)} is in a deadlock, and waits for {whom}{_in(event)}"


def _code_load(event: Event) -> str:
    count = number_in(event, "beamprof.modules")
    names = str(event.labels.get("beam.modules", ""))
    more = ", ..." if names and names.count(", ") + 1 < (count or 0) else ""
    listed = f": {names}{more}" if names else ""
    return f"{vm_name(event.resource)} loaded {counted(count, 'module')}{listed}"


def _kept_process(event: Event) -> str:
    status = event.labels.get("beam.process.status", "seen")
    figures = []
    if (messages := number_in(event, "beamprof.mailbox")) is not None:
        figures.append(counted(messages, "message"))
    if (size := number_in(event, "beamprof.memory_bytes")) is not None:
        figures.append(size_text(size))
    held = f", with {' and '.join(figures)}" if figures else ""
    return f"{process_title(event.labels)} was {status}{_in(event)}{held}"


def is_large_load(event: Event) -> bool:
    """As when a node boots, or starts an application."""
    return event.kind == "code_load" and (number_in(event, "beamprof.modules") or 0) >= _LARGE_LOAD


def number_in(event: Event, key: str) -> int | None:
    value = event.labels.get(key)
    return value if isinstance(value, int) else None


_DESCRIBERS: dict[str, Callable[[Event], str]] = {
    "stall": _stall,
    "start": lambda it: f"{vm_name(it.resource)} started",
    "exit": _exit,
    "deadlock": _deadlock,
    "code_load": _code_load,
    "finding": _kept_process,
}
