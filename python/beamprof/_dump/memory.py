"""Reads what holds a VM's memory, once or over some time."""

from __future__ import annotations

import math
import os
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from beamprof import _native
from beamprof._analysis.atom_groups import atom_groups
from beamprof._analysis.findings import memory as memory_findings
from beamprof._base.errors import BeamprofError, UsageError
from beamprof._dump import cgroup, source
from beamprof._model import memory as model
from beamprof._model.memory import MemoryReport
from beamprof._targets import target

if TYPE_CHECKING:
    from collections.abc import Iterable

# The readings between the first and the last tell a leak from garbage that comes and goes.
_INTERVALS = 8
# They are left out where reading would take more than this share of the time.
_MOST_TIME_READING = 0.5
_LONGEST_SLEEP = 3600

# The class of each field that holds one record, or a list of them.
_RECORDS: dict[str, type] = {
    "memory": model.MemorySplit,
    "processes": model.ProcessMemory,
    "kinds": model.KindMemory,
    "tables": model.TableMemory,
    "persistent_terms": model.PersistentTerms,
    "ports": model.PortQueue,
    "nodes": model.NodeQueue,
    "allocators": model.AllocatorUse,
    "binaries": model.Binaries,
}
_PARTS = ("contents", "records", "message_tags", "keys")


def memory(
    pid: int | None = None,
    *,
    node: str | None = None,
    core: str | os.PathLike[str] | None = None,
    exe: str | os.PathLike[str] | None = None,
    duration: float | None = None,
    process: str | Iterable[str] | None = None,
    peek: bool = False,
) -> MemoryReport:
    """Find what holds the memory of a VM, which keeps running, or of its core file.

    Give at most one of ``pid``, ``node`` and ``core``. With none, the only running VM is taken.

    :param exe: the VM's executable, if it is not at the path that the core names.
    :param duration: read again until so many seconds have passed, and rank by growth.
    :param process: list only these, with what their heaps consist of.
    :param peek: also read the application's atoms: the names of records and structs, the tags of
        messages, the keys of persistent terms and the newest atoms.
    """
    wanted = target.checked_processes(process)
    check_duration(duration, core)
    vm = source.the_vm(pid, node, core, exe)
    if core is not None:
        return MemoryWatch.of_core(core, exe).report(wanted, peek=peek)
    assert vm is not None
    watch = MemoryWatch.of_vm(vm)
    if duration is not None:
        follow([watch], duration)
    return watch.report(wanted, peek=peek)


def check_duration(duration: float | None, core: object) -> None:
    if duration is None:
        return
    if type(duration) not in (int, float) or not 0 < duration < math.inf:
        raise UsageError(f"a duration is a number of seconds above 0, not {duration!r}")
    if core is not None:
        raise UsageError("a core does not change. Leave the duration out, or give a running VM")


class MemoryWatch:
    """The readings of one VM. Making it takes the first."""

    def __init__(self, native: _native.MemoryWatch, pid: int | None) -> None:
        self._native = native
        self._pid = pid
        self._limit = None if pid is None else cgroup.memory_limit(pid)
        self._failure: str | None = None

    @classmethod
    def of_vm(cls, pid: int) -> MemoryWatch:
        return cls(_native.MemoryWatch.of_vm(pid), pid)

    @classmethod
    def of_core(
        cls, core: str | os.PathLike[str], exe: str | os.PathLike[str] | None
    ) -> MemoryWatch:
        source.check_paths(core, exe)
        return cls(_native.MemoryWatch.of_core(core, exe), None)

    def read_again(self) -> bool:
        """False once the VM is gone. What was read of a VM that ran out of memory is kept."""
        if self._pid is None or self._failure is not None:
            return False
        limit = cgroup.memory_limit(self._pid)
        try:
            self._native.read_again()
        except BeamprofError as error:
            self._failure = f"the last reading is an earlier one than was asked for: {error}"
            return False
        self._limit = limit
        return True

    def report(self, processes: list[str], *, peek: bool) -> MemoryReport:
        raw = self._native.report(processes, bool(peek))
        raw["warnings"] = list(filter(None, [self._failure, *raw["warnings"]]))
        report = memory_findings.ranked(report_of(raw, self._limit))
        return replace(
            report, findings=memory_findings.findings(report, is_narrowed=bool(processes))
        )


def report_of(raw: dict[str, Any], limit: model.MemoryLimit | None) -> MemoryReport:
    for name, record in _RECORDS.items():
        raw[name] = _records(record, raw[name])
    if raw["growth"] is not None:
        raw["growth"] = model.VmGrowth(**{k: _growth(it) for k, it in raw["growth"].items()})
    if raw["newest_atoms"] is not None:
        raw["newest_atoms"] = atom_groups(raw["newest_atoms"])
    raw["warnings"] = tuple(raw["warnings"])
    return MemoryReport(**raw, memory_limit=limit)


def follow(watches: list[MemoryWatch], duration: float) -> None:
    """Read them again and again until ``duration`` has passed, or all are gone."""
    due = time.monotonic()
    end, reading_seconds = due + duration, 0.0
    while watches and due < end:
        interval = max(duration / _INTERVALS, reading_seconds / _MOST_TIME_READING)
        # Rather than leave a sliver of an interval for last.
        due = end if due + 1.5 * interval > end else due + interval
        while (left := due - time.monotonic()) > 0:
            time.sleep(min(left, _LONGEST_SLEEP))
        started = time.monotonic()
        watches = [it for it in watches if it.read_again()]
        reading_seconds = time.monotonic() - started


def _records(record: type, raw: dict[str, Any] | list[dict[str, Any]] | None) -> object:
    if raw is None:
        return None
    if isinstance(raw, list):
        return tuple(_records(record, it) for it in raw)
    parts = {name: _records(model.Part, raw[name]) for name in _PARTS if name in raw}
    growth = {"growth": _growth(raw["growth"])} if "growth" in raw else {}
    return record(**raw | parts | growth)


def _growth(raw: object) -> Any:
    return model.Growth(**raw) if isinstance(raw, dict) else raw
