"""When a VM started, and how it ended, as far as the kernel tells one who is not its parent."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import struct
import time
from pathlib import Path

from beamprof._dump import cgroup
from beamprof._native import Cgroups

# Fields of /proc/PID/stat, counted from the one after the name.
_STATE, _START_TIME, _EXIT_CODE = 0, 19, 49
# From Linux 6.15 on, a pidfd keeps the status of a process that its parent has collected.
_PIDFD_GET_INFO = 0xC040FF0B
_PIDFD_INFO_EXIT = 8
_PIDFD_INFO = struct.Struct("=Q52xi")
_SIGKILL = 9


class Lifetime:
    """Raises ``OSError`` if the VM has gone already."""

    def __init__(self, pid: int, groups: Cgroups | None) -> None:
        self._pid, self._groups = pid, groups
        ticks = int(self._stat()[_START_TIME])
        booted_ns = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        self.start_ns = booted_ns + ticks * 10**9 // os.sysconf("SC_CLK_TCK")
        self.note_kills()
        self._handle = os.pidfd_open(pid)

    def note_kills(self) -> None:
        """So that only a kill for memory that comes after this is taken for the VM's."""
        self._kills = cgroup.kills(self._groups)

    def ending(self) -> dict[str, int] | None:
        """The labels of its exit. None while it runs."""
        exited = select.poll()
        exited.register(self._handle, select.POLLIN)
        if not exited.poll(0):
            return None
        labels = {}
        if (status := self._status()) is not None:
            code = os.waitstatus_to_exitcode(status)
            labels = {"beamprof.signal": -code} if code < 0 else {"beamprof.status": code}
        if status in (None, _SIGKILL) and self._has_new_kill():
            labels["beamprof.out_of_memory"] = 1
        return labels

    def close(self) -> None:
        os.close(self._handle)

    def _stat(self) -> list[bytes]:
        return Path(f"/proc/{self._pid}/stat").read_bytes().rpartition(b")")[2].split()

    def _status(self) -> int | None:
        with contextlib.suppress(OSError, IndexError):
            if (fields := self._stat())[_STATE] == b"Z":
                return int(fields[_EXIT_CODE])
        with contextlib.suppress(OSError):
            answer = fcntl.ioctl(
                self._handle, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0)
            )
            known, status = _PIDFD_INFO.unpack(answer)
            if known & _PIDFD_INFO_EXIT:
                return int(status)
        return None

    def _has_new_kill(self) -> bool:
        """Its own cgroup is often removed with it. Then the next wider counter decides."""
        for before, now in zip(self._kills, cgroup.kills(self._groups), strict=True):
            if before is not None and now is not None:
                return now > before
        return False
