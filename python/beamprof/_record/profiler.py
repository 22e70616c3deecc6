from __future__ import annotations

import contextlib
import math
import os
import select
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, get_args

from beamprof import _native
from beamprof._base import units
from beamprof._base.errors import UsageError
from beamprof._model.profile import Profile
from beamprof._record.command import start_command
from beamprof._record.origin import Origins
from beamprof._record.raw import from_native
from beamprof._targets import target, vm

Mode = Literal["cpu", "wall", "growth"]
Sampler = Literal["auto", "ebpf", "ptrace"]

MODES = get_args(Mode)
SAMPLERS = get_args(Sampler)
DEFAULT_RATE = 99
DEFAULT_STALL_THRESHOLD = 0.025
# The kernel updates a thread's CPU time every few milliseconds, so less cannot be measured.
_STALL_THRESHOLDS = 0.01, 10
# poll() takes no more than 24 days.
_LONGEST_POLL_SECONDS = 86_400


class Profiler:
    """Samples one or more BEAM VMs, once.

    Give at most one target. With none, the only running VM is taken.

    :param pid: one pid or several, each of a VM or of the script that started it.
    :param node: a node's name, with or without ``@host``.
    :param all_vms: every VM, also those that start later.
    :param command: a command to start. Every VM that it starts is sampled.
    :param rate: samples per second of CPU time, or in wall mode per second and process.
    :param process: keep only the samples of one or several Erlang processes, each given by
        registered name, pid, label or initial call.
    :param mode: ``"wall"`` samples processes whether they run or wait. ``"growth"`` samples the
        page faults that make resident memory grow, and has no use for ``rate``.
    :param sampler: ``"ptrace"`` needs no eBPF, but pauses each running thread for a moment.
        ``"auto"`` falls back to it only for a command.
    :param stall_threshold: a process that holds a scheduler for so many seconds makes a stall.
    :param spans: label each sample with the OpenTelemetry trace and span that its process is in.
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
        mode: Mode = "cpu",
        sampler: Sampler = "auto",
        stall_threshold: float = DEFAULT_STALL_THRESHOLD,
        spans: bool = False,
    ) -> None:
        target.check_one("pids, a node, all VMs or a command", pid, node, bool(all_vms), command)
        if type(rate) is not int or not 1 <= rate <= _native.MAX_RATE:
            raise UsageError(f"the rate must be between 1 and {_native.MAX_RATE} Hz, not {rate!r}")
        if command is not None and (isinstance(command, str) or not command):
            raise UsageError("a command is a list of words, the first being the program to run")
        if mode not in MODES:
            raise UsageError(f"the mode is one of {', '.join(MODES)}, not {mode!r}")
        if sampler not in SAMPLERS:
            raise UsageError(f"the sampler is one of {', '.join(SAMPLERS)}, not {sampler!r}")
        if mode == "growth" and sampler == "ptrace":
            raise UsageError("only eBPF sees page faults. Leave the sampler out in growth mode")
        try:
            self._stall_threshold = stall_seconds(stall_threshold)
        except ValueError as error:
            raise UsageError(f"the stall threshold {error}") from None
        self._pids = None if pid is None else target.checked_pids(pid)
        self._processes = target.checked_processes(process)
        self._node = node
        self._all_vms = all_vms
        self._command = command
        self._rate = rate
        self._mode = mode
        self._sampler = sampler
        self._spans = bool(spans)
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._recording: _native.Recording | None = None
        self._profile: Profile | None = None
        self._final_counts = (0, 0)
        self._origins = Origins([], None)

    def __enter__(self) -> Profiler:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Check the target, attach and start to sample."""
        with self._lock:
            if self._recording is not None or self._profile is not None:
                raise UsageError("this Profiler was already started. Make a new one")
            pids = self._find_vms()
            self._origins = Origins(pids, self._command)
            preparation = _native.Preparation(
                rate=self._rate,
                processes=self._processes,
                mode=self._mode,
                sampler=self._sampler,
                starts_target=self._command is not None,
                stall_threshold=self._stall_threshold,
                spans=self._spans,
            )
            with contextlib.closing(preparation):
                for pid in pids:
                    preparation.attach(pid)
                if self._command is not None:
                    self._child = start_command(self._command)
                    preparation.follow(self._child.pid)
                elif self._all_vms:
                    self._follow_all(preparation)
                self._recording = preparation.start()

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until the VMs or the command have exited. False if ``timeout`` passes first."""
        recording = self._running()
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        return recording is None or _has_ended_by(recording, deadline)

    def snapshot(self, *, reset: bool = False) -> Profile:
        """The samples so far, while sampling goes on. ``reset`` starts a new profile."""
        return from_native(self._not_stopped().snapshot(reset))

    def intervals(self, seconds: float) -> Iterator[Profile]:
        """A new profile every ``seconds``, until the target exits or the profiler is stopped."""
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds > 0:
            raise UsageError(f"an interval is a positive number of seconds, not {seconds!r}")
        return _intervals(self._not_stopped(), seconds)

    def stop(self) -> Profile:
        """Stop sampling and give the profile. The target, a command too, keeps running."""
        with self._lock:
            if self._profile is None:
                recording = self._not_stopped()
                status = self._child.poll() if self._child else None
                recording.stop()
                self._final_counts = (recording.samples, recording.attached)
                profile = from_native(recording.snapshot(False))
                # A signal cuts a run short, and a reset has taken samples away.
                is_whole = status is not None and status >= 0
                is_whole &= profile.counters.samples == self._final_counts[0]
                self._profile = self._origins.added_to(profile, is_whole_run=is_whole)
                self._recording = None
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
        recording = self._running()
        return recording.samples if recording else self._final_counts[0]

    @property
    def vm_count(self) -> int:
        """How many VMs were attached so far, those that have exited included."""
        recording = self._running()
        return recording.attached if recording else self._final_counts[1]

    @property
    def vms(self) -> list[vm.Vm]:
        """The VMs that are being sampled now."""
        recording = self._running()
        return [vm.from_native(raw) for raw in recording.vms] if recording else []

    @property
    def child(self) -> subprocess.Popen[bytes] | None:
        """The command's process, once started."""
        return self._child

    def _running(self) -> _native.Recording | None:
        """None once stopped."""
        recording = self._recording
        if recording is None and self._profile is None:
            raise UsageError("this Profiler is not started. Call start(), or use a with block")
        return recording

    def _not_stopped(self) -> _native.Recording:
        recording = self._running()
        if recording is None:
            raise UsageError("this Profiler is stopped. Its last samples are in its `profile`")
        return recording

    def _follow_all(self, preparation: _native.Preparation) -> None:
        """Raises if every VM is refused. The agent overrides it to go on."""
        preparation.follow(None)

    def _find_vms(self) -> list[int]:
        if self._all_vms or self._command is not None:
            return []
        return target.chosen(self._pids, self._node)


def stall_seconds(value: object) -> float:
    """The message of its error follows the name of the setting."""
    seconds, (shortest, longest) = units.seconds(value), _STALL_THRESHOLDS
    if seconds is None or not shortest <= seconds < longest:
        raise ValueError(
            f"must be from {shortest * 1000:g}ms to under {longest}s, "
            f"such as 50ms, not {value!r}. A number without a unit is seconds"
        )
    return seconds


def _has_ended_by(recording: _native.Recording, deadline: float) -> bool:
    ended = select.poll()
    ended.register(recording, select.POLLIN)
    while not ended.poll(1000 * max(0, min(deadline - time.monotonic(), _LONGEST_POLL_SECONDS))):
        if time.monotonic() >= deadline:
            return False
    return True


def _intervals(recording: _native.Recording, seconds: float) -> Iterator[Profile]:
    deadline, has_ended = time.monotonic() + seconds, False
    while not has_ended:
        has_ended = _has_ended_by(recording, deadline)
        yield from_native(recording.snapshot(True))
        # A slow consumer gets one long interval, and no burst of empty ones.
        deadline = max(deadline + seconds, time.monotonic())
