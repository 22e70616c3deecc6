"""What every process and scheduler of a VM is doing."""

from __future__ import annotations

import os
import signal
import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from beamprof import _native
from beamprof._base.errors import TargetError, UsageError
from beamprof._model.profile import Frame
from beamprof._record import target

if TYPE_CHECKING:
    from collections.abc import Iterable

    from beamprof._native import RawProcess

Order = Literal["mailbox", "memory", "reductions"]
ORDERS: tuple[Order, ...] = get_args(Order)


@dataclass(frozen=True, slots=True)
class ProcessInfo:
    """An Erlang process. What it does not have, or what could not be read, is ``None``."""

    pid: str
    name: str | None
    label: str | None
    initial_call: str | None
    status: str
    message_queue_len: int | None
    heap_bytes: int | None
    reductions: int | None
    stack: tuple[Frame, ...] | None
    """Innermost first, without native frames."""


@dataclass(frozen=True, slots=True)
class SchedulerInfo:
    """A scheduler, with the ``pid`` and ``name`` of the process that it runs."""

    kind: Literal["normal", "dirty_cpu", "dirty_io"]
    number: int
    activity: str | None
    """``idle``, a value of the label ``beam.activity``, or ``None`` if it could not be read."""
    pid: str | None = None
    name: str | None = None
    stack: tuple[Frame, ...] | None = None
    """Innermost first, with native frames."""


@dataclass(frozen=True, slots=True)
class Crash:
    """The thread that took a fatal signal, with the process that it ran."""

    signal: str
    pid: str | None
    name: str | None
    stack: tuple[Frame, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Dump:
    """The processes and schedulers of one VM."""

    os_pid: int
    node: str | None
    otp_release: int
    processes: tuple[ProcessInfo, ...] = field(repr=False)
    schedulers: tuple[SchedulerInfo, ...] = field(repr=False)
    crash: Crash | None = None
    warnings: tuple[str, ...] = ()
    """What is missing, and why."""

    @property
    def partial(self) -> bool:
        return bool(self.warnings)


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
    target.check_one("a pid, a node or a core", pid, node, core)
    if core is not None:
        return Census.of_core(core, exe, wanted).dump(sort, limit)
    if exe is not None:
        raise UsageError("an executable is only needed with a core")
    vms = target.chosen(None if pid is None else target.checked_pids([pid]), node)
    if len(vms) > 1:
        raise TargetError(f"process {pid} started several VMs. Give one of {vms}")
    return Census.of_vm(vms[0], wanted).dump(sort, limit)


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
        for path in (core, core if exe is None else exe):
            if not isinstance(path, str | os.PathLike):
                raise UsageError(f"a file is given by its path, not by {path!r}")
        return cls(_native.Dump.of_core(core, exe, processes))

    def dump(self, sort: Order | None, limit: int | None) -> Dump:
        os_pid, node, otp_release = self._native.vm()
        return Dump(
            os_pid=os_pid,
            node=node,
            otp_release=otp_release,
            processes=self.select(sort, limit),
            schedulers=tuple(self._schedulers()),
            crash=self._crash(),
            warnings=tuple(self._native.warnings()),
        )

    def select(self, sort: Order | None, limit: int | None) -> tuple[ProcessInfo, ...]:
        return self._processes(self._native.select(sort, _bounded(limit)))

    def status_counts(self) -> dict[str, int]:
        return self._native.status_counts()

    def groups(self, limit: int) -> tuple[int, list[tuple[int, tuple[ProcessInfo, ...]]]]:
        """The number of distinct stacks; and for the commonest, a count and a few processes."""
        total, largest = self._native.groups(_bounded(limit))
        return total, [(count, self._processes(examples)) for count, examples in largest]

    def _processes(self, raw: list[RawProcess]) -> tuple[ProcessInfo, ...]:
        return tuple(
            ProcessInfo(*it[:8], None if it[8] is None else self._stack(it[8])) for it in raw
        )

    def _stack(self, index: int) -> tuple[Frame, ...]:
        if index not in self._stacks:
            self._stacks[index] = tuple(Frame(*fields) for fields in self._native.stack(index))
        return self._stacks[index]

    def _schedulers(self) -> Iterable[SchedulerInfo]:
        for kind, number, is_idle, work in self._native.schedulers():
            if work is None:
                yield SchedulerInfo(kind, number, "idle" if is_idle else None)
            else:
                yield SchedulerInfo(kind, number, *work[:3], self._stack(work[3]))

    def _crash(self) -> Crash | None:
        crash = self._native.crash()
        if crash is None:
            return None
        number, (_, pid, name, stack) = crash
        signals = {known.value: known.name for known in signal.Signals}
        return Crash(signals.get(number, f"signal {number}"), pid, name, self._stack(stack))


def _bounded(limit: int | None) -> int:
    return sys.maxsize if limit is None else min(limit, sys.maxsize)


class Mailbox(NamedTuple):
    pid: str
    name: str | None
    label: str | None
    initial_call: str | None
    length: int


class Mailboxes:
    """Reads the lengths of a VM's mailboxes, as often as is wanted. It pauses no thread."""

    def __init__(self, pid: int) -> None:
        self._native = _native.Mailboxes(pid)

    def read(self) -> list[Mailbox]:
        """Those that are not empty."""
        return [Mailbox(*fields) for fields in self._native.read()]
