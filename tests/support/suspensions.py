"""Stops a profiler as a shell or a terminal would, and looks for threads that stay paused."""

import itertools
import os
import random
import signal
import time
from pathlib import Path

from support import proc

_SIGNALS = [signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGSTOP]
# A pause takes a fraction of a millisecond, but its tracer can have to wait for a CPU.
_LONGEST_PAUSE_SECONDS = 2
_LONGEST_AIM_SECONDS = 0.2


def count_left_paused(profiler_pid, vm_pid, *, at_random, aimed=0):
    """The profiler is our child, and leads a process group that the VM is not in.

    An aimed suspension waits until a scheduler is seen paused.
    """
    chance, left_paused = random.Random(1), 0
    ways = itertools.cycle(itertools.product([os.kill, os.killpg], _SIGNALS))
    for turn, (send, number) in zip(range(at_random + aimed), ways, strict=False):
        time.sleep(chance.uniform(0.002, 0.02))
        if turn >= at_random:
            _wait_for_a_pause(vm_pid)
        send(profiler_pid, number)
        status = os.waitid(os.P_PID, profiler_pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        assert status.si_code == os.CLD_STOPPED, "the profiler ended"
        left_paused += not _is_let_go(vm_pid)
        send(profiler_pid, signal.SIGCONT)
    return left_paused


def _is_let_go(vm_pid):
    deadline = time.monotonic() + _LONGEST_PAUSE_SECONDS
    while any(
        it["TracerPid"] != "0" or "stop" in it["State"] for it in proc.thread_statuses(vm_pid)
    ):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return True


def _wait_for_a_pause(vm_pid):
    running = [it["Pid"] for it in proc.thread_statuses(vm_pid) if it["State"][0] in "Rt"]
    files = [Path(f"/proc/{vm_pid}/task/{tid}/stat") for tid in running]
    deadline = time.monotonic() + _LONGEST_AIM_SECONDS
    while time.monotonic() < deadline and not any(b") t " in it.read_bytes() for it in files):
        pass
