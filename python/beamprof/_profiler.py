from __future__ import annotations

import contextlib
import math
import os
import subprocess
import threading
import time
from collections.abc import Iterable, Sequence

from beamprof import _native, _target
from beamprof._errors import TargetError, UsageError
from beamprof._profile import Profile, from_native

DEFAULT_RATE = 99
# Python handles signals only between calls into the extension.
_WAIT_SLICE_SECONDS = 0.1


class Profiler:
    """Samples one or more BEAM VMs, once.

    Give at most one target. With none, the only running VM is taken.

    :param pid: one pid or several, each of a VM or of the script that started it.
    :param node: a node's name, with or without ``@host``.
    :param all_vms: every VM, also those that start later.
    :param command: a command to start. Every VM that it starts is sampled.
    :param rate: samples per second of CPU time.
    :param process: keep only the samples of one or several Erlang processes, each given by
        registered name, pid, label or initial call.
    """

    def __init__(
        self,
        pid: int | Iterable[int] | None = None,
        *,
        node: str | None = None,
        all_vms: bool = False,
        command: Sequence[str | os.PathLike[str]] | None = None,
        rate: int = DEFAULT_RATE,
        process: str | Iterable[str] | None = None,
    ) -> None:
        if (pid is not None) + (node is not None) + all_vms + (command is not None) > 1:
            raise UsageError(
                "there is more than one target. Give pids, a node, all VMs or a command"
            )
        if type(rate) is not int or not 1 <= rate <= _native.MAX_RATE:
            raise UsageError(f"the rate must be between 1 and {_native.MAX_RATE} Hz, not {rate!r}")
        if command is not None and (isinstance(command, str) or not command):
            raise UsageError("a command is a list of words, the first being the program to run")
        self._pids = None if pid is None else _target.checked_pids(pid)
        self._processes = _target.checked_processes(process)
        self._node = node
        self._all_vms = all_vms
        self._command = command
        self._rate = rate
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._recording: _native.Recording | None = None
        self._profile: Profile | None = None

    def __enter__(self) -> Profiler:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Check the target, attach and start to sample."""
        with self._lock:
            if self._recording is not None:
                raise UsageError("this Profiler was already started. Make a new one")
            pids = self._find_vms()
            with contextlib.closing(
                _native.Preparation(self._rate, self._processes)
            ) as preparation:
                for pid in pids:
                    preparation.attach(pid)
                if self._command is not None:
                    self._child = _run(self._command)
                    preparation.follow(self._child.pid)
                elif self._all_vms:
                    preparation.follow(None)
                self._recording = preparation.start()

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until the VMs or the command have exited. False if ``timeout`` passes first."""
        recording = self._started()
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not recording.wait(max(0, min(_WAIT_SLICE_SECONDS, deadline - time.monotonic()))):
            if time.monotonic() >= deadline:
                return False
        return True

    def stop(self) -> Profile:
        """Stop sampling and give the profile. The target, a command too, keeps running."""
        with self._lock:
            if self._profile is None:
                self._profile = from_native(self._started().stop())
            return self._profile

    @property
    def profile(self) -> Profile:
        """The profile, once stopped."""
        if self._profile is None:
            raise UsageError("there is no profile yet. Call stop(), or leave the with block")
        return self._profile

    @property
    def sample_count(self) -> int:
        """How many samples were taken so far."""
        if self._profile is not None:
            return self._profile.counters.samples
        return self._started().samples

    @property
    def vm_count(self) -> int:
        """How many VMs were attached so far, those that have exited included."""
        return self._started().attached

    @property
    def child(self) -> subprocess.Popen[bytes] | None:
        """The command's process, once started."""
        return self._child

    def _started(self) -> _native.Recording:
        if self._recording is None:
            raise UsageError("this Profiler is not started. Call start(), or use a with block")
        return self._recording

    def _find_vms(self) -> list[int]:
        if self._pids is not None:
            return _target.by_pids(self._pids)
        if self._node is not None:
            return [_target.by_node(self._node)]
        if self._all_vms or self._command is not None:
            return []
        return [_target.the_only_vm()]


def _run(command: Sequence[str | os.PathLike[str]]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(command)
    except OSError as error:
        raise TargetError(
            f"cannot run {os.fspath(command[0])!r}: {error.strerror}. "
            "Give its full path: sudo has a PATH of its own"
        ) from None
