"""Takes dumps."""

from __future__ import annotations

import functools
import os
import signal
import sys
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, Literal, get_args

from beamprof import _native
from beamprof._analysis.findings.dump import findings
from beamprof._base.errors import UsageError
from beamprof._dump import cgroup, source
from beamprof._dump.memory import report_of
from beamprof._model.dump import (
    Crash,
    Digest,
    Dump,
    NodeInfo,
    ProcessInfo,
    RunQueues,
    SchedulerInfo,
    StackGroup,
    TableInfo,
)
from beamprof._model.memory import MemoryLimit, MemorySplit, Part
from beamprof._model.profile import Frame
from beamprof._model.waits import ChainEnd, Outlet, Waits
from beamprof._targets import target

if TYPE_CHECKING:
    from collections.abc import Iterable

    from beamprof._native import ProcessColumns, RawCrash, RawScheduler

Order = Literal["mailbox", "memory", "binary", "reductions"]
ORDERS: tuple[Order, ...] = get_args(Order)


def dump(
    pid: int | None = None,
    *,
    node: str | None = None,
    core: str | os.PathLike[str] | None = None,
    exe: str | os.PathLike[str] | None = None,
    process: str | Iterable[str] | None = None,
    sort: Order | None = None,
    limit: int | None = None,
    peek: bool = False,
) -> Dump:
    """Read the processes and schedulers of a VM, which keeps running, or of its core file.

    Give at most one of ``pid``, ``node`` and ``core``. With none, the only running VM is taken.

    :param exe: the VM's executable, if it is not at the path that the core names.
    :param process: keep only these, each given by registered name, pid, label or initial call.
    :param sort: largest first. Without it, processes are in the order of their pids.
    :param limit: keep only this many.
    :param peek: also read the application's atoms: the tags of messages and of requests.
    """
    if sort is not None and sort not in ORDERS:
        raise UsageError(f"processes sort by {', '.join(ORDERS)}, not by {sort!r}")
    check_limit(limit)
    wanted = target.checked_processes(process)
    vm = source.the_vm(pid, node, core, exe)
    if core is not None:
        return Census.of_core(core, exe, wanted, peek=peek).dump(sort, limit)
    assert vm is not None
    return Census.of_vm(vm, wanted, peek=peek).dump(sort, limit)


def check_limit(limit: int | None) -> None:
    if limit is not None and (type(limit) is not int or limit < 1):
        raise UsageError(f"a limit is a whole number from 1 up, not {limit!r}")


class Census:
    """A dump whose processes become Python objects only as they are asked for."""

    def __init__(self, native: _native.Dump, limit: MemoryLimit | None) -> None:
        self._native = native
        self._limit = limit
        self._raw_waits = native.waits()
        self._stacks: dict[int, tuple[Frame, ...]] = {}

    @classmethod
    def of_vm(cls, pid: int, processes: list[str], *, peek: bool = False) -> Census:
        return cls(_native.Dump.of_vm(pid, processes, bool(peek)), cgroup.memory_limit(pid))

    @classmethod
    def of_core(
        cls,
        core: str | os.PathLike[str],
        exe: str | os.PathLike[str] | None,
        processes: list[str],
        *,
        peek: bool = False,
    ) -> Census:
        source.check_paths(core, exe)
        return cls(_native.Dump.of_core(core, exe, processes, bool(peek)), None)

    def dump(self, sort: Order | None, limit: int | None) -> Dump:
        facts = self._native.facts()
        tables = facts["tables"] and sorted(
            facts["tables"], key=lambda it: -(it["memory_bytes"] or 0)
        )
        raw = self._raw_waits
        cycles, nodes, queues = raw["deadlocks"], raw["nodes"], raw["run_queues"]
        dump = Dump(
            os_pid=facts["os_pid"],
            node=facts["node"],
            otp_release=facts["otp_release"],
            processes=self.select(sort, limit),
            schedulers=tuple(map(self._scheduler, facts["schedulers"])),
            crash=None if facts["crash"] is None else self._crash(facts["crash"]),
            warnings=tuple(facts["warnings"]),
            stopped=facts["stopped"],
            memory=MemorySplit(**self._native.memory()),
            atom_count=facts["atom_count"],
            atom_limit=facts["atom_limit"],
            tables=None if tables is None else tuple(TableInfo(**it) for it in tables),
            deadlocks=None if cycles is None else tuple(tuple(it["pid"]) for it in cycles),
            nodes=None if nodes is None else tuple(NodeInfo(**_frozen(it)) for it in nodes),
            run_queues=None if queues is None else RunQueues(**_frozen(queues)),
        )
        holders = report_of(self._native.holders(), self._limit)
        return replace(dump, findings=findings(dump, self.waits, holders))

    @functools.cached_property
    def waits(self) -> Waits:
        raw, processes = self._raw_waits, self._processes
        ends = (
            ChainEnd(
                process=processes(it["process"])[0],
                crowded=processes(it["crowded"])[0],
                callers=processes(it["callers"]),
                requests=it["requests"],
                stuck=it["stuck"],
            )
            for it in raw["ends"]
        )
        outlets = (Outlet(**it | {"examples": processes(it["examples"])}) for it in raw["outlets"])
        return Waits(
            watched_ns=raw["watched_ns"],
            deadlocks=tuple(map(processes, raw["deadlocks"] or ())),
            ends=tuple(ends),
            outlets=tuple(outlets),
            longest_mailboxes=processes(self._native.longest_mailboxes()),
            full_nodes=tuple(raw["full_nodes"]),
            runnable=dict(zip(("normal", "dirty_cpu", "dirty_io"), raw["runnable"], strict=True)),
            held=tuple(raw["held"]),
        )

    def digest(self, rows: int) -> Digest:
        groups = self._native.groups(_bounded(rows))
        waiting = (it for it in self.select("mailbox", rows) if it.message_queue_len)
        return Digest(
            status_counts=self._native.status_counts(),
            longest_mailboxes=tuple(waiting),
            largest=self._processes(self._native.select("held", _bounded(rows))),
            stack_count=groups["total"],
            commonest_stacks=tuple(
                StackGroup(it["count"], self._processes(it["examples"])) for it in groups["largest"]
            ),
        )

    def select(self, sort: Order | None, limit: int | None) -> tuple[ProcessInfo, ...]:
        return self._processes(self._native.select(sort, _bounded(limit)))

    def _processes(self, columns: ProcessColumns) -> tuple[ProcessInfo, ...]:
        stacks = (None if it is None else self._stack(it) for it in columns["stack"])
        tags = (it and tuple(Part(**part) for part in it) for it in columns["message_tags"])
        named = {**columns, "stack": stacks, "message_tags": tags}
        return tuple(map(ProcessInfo, *(named[it.name] for it in fields(ProcessInfo))))

    def _stack(self, index: int) -> tuple[Frame, ...]:
        if index not in self._stacks:
            self._stacks[index] = tuple(Frame(**it) for it in self._native.stack(index))
        return self._stacks[index]

    def _scheduler(self, raw: RawScheduler) -> SchedulerInfo:
        kind, number, work = raw["kind"], raw["number"], raw["work"]
        if work is None:
            return SchedulerInfo(kind, number, "idle" if raw["is_idle"] else None)
        stack = self._stack(work["stack"])
        return SchedulerInfo(kind, number, work["activity"], work["pid"], work["name"], stack)

    def _crash(self, raw: RawCrash) -> Crash:
        signals = {known.value: known.name for known in signal.Signals}
        name, work = signals.get(raw["signal"], f"signal {raw['signal']}"), raw["work"]
        return Crash(name, work["pid"], work["name"], self._stack(work["stack"]))


def _frozen(raw: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(it) if isinstance(it, list) else it for key, it in raw.items()}


def _bounded(limit: int | None) -> int:
    return sys.maxsize if limit is None else min(limit, sys.maxsize)
