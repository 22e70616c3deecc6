"""Takes dumps."""

from __future__ import annotations

import os
import signal
import sys
from dataclasses import fields
from typing import TYPE_CHECKING, Literal, get_args

from beamprof import _native
from beamprof._base.errors import UsageError
from beamprof._dump import source
from beamprof._model.dump import (
    Crash,
    Digest,
    Dump,
    ProcessInfo,
    SchedulerInfo,
    StackGroup,
    TableInfo,
)
from beamprof._model.memory import MemorySplit
from beamprof._model.profile import Frame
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
) -> Dump:
    """Read the processes and schedulers of a VM, which keeps running, or of its core file.

    Give at most one of ``pid``, ``node`` and ``core``. With none, the only running VM is taken.

    :param exe: the VM's executable, if it is not at the path that the core names.
    :param process: keep only these, each given by registered name, pid, label or initial call.
    :param sort: largest first. Without it, processes are in the order of their pids.
    :param limit: keep only this many.
    """
    if sort is not None and sort not in ORDERS:
        raise UsageError(f"processes sort by {', '.join(ORDERS)}, not by {sort!r}")
    check_limit(limit)
    wanted = target.checked_processes(process)
    vm = source.the_vm(pid, node, core, exe)
    if core is not None:
        return Census.of_core(core, exe, wanted).dump(sort, limit)
    assert vm is not None
    return Census.of_vm(vm, wanted).dump(sort, limit)


def check_limit(limit: int | None) -> None:
    if limit is not None and (type(limit) is not int or limit < 1):
        raise UsageError(f"a limit is a whole number from 1 up, not {limit!r}")


class Census:
    """A dump whose processes become Python objects only as they are asked for."""

    def __init__(self, native: _native.Dump) -> None:
        self._native = native
        self._stacks: dict[int, tuple[Frame, ...]] = {}

    @classmethod
    def of_vm(cls, pid: int, processes: list[str]) -> Census:
        return cls(_native.Dump.of_vm(pid, processes))

    @classmethod
    def of_core(
        cls, core: str | os.PathLike[str], exe: str | os.PathLike[str] | None, processes: list[str]
    ) -> Census:
        source.check_paths(core, exe)
        return cls(_native.Dump.of_core(core, exe, processes))

    def dump(self, sort: Order | None, limit: int | None) -> Dump:
        facts = self._native.facts()
        tables = facts["tables"] and sorted(
            facts["tables"], key=lambda it: -(it["memory_bytes"] or 0)
        )
        return Dump(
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
        named = {**columns, "stack": stacks}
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


def _bounded(limit: int | None) -> int:
    return sys.maxsize if limit is None else min(limit, sys.maxsize)
