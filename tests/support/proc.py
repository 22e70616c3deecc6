"""A process, by way of /proc."""

import contextlib
import os
import time
from pathlib import Path

import beamprof

from support.vm import wait_for_samples, wait_until


def _fields(text):
    pairs = (line.partition(":") for line in text.splitlines())
    return {key: value.strip() for key, _, value in pairs}


def _read_each(paths):
    """Threads and descriptors can go between the listing and the read."""
    for path in paths:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            yield _fields(path.read_text())


def cpu_seconds(pid):
    # What clock_getcpuclockid(3) gives.
    return time.clock_gettime(~pid << 3 | 2)


def stolen_seconds():
    """What a hypervisor has taken from all of this machine's CPUs."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def record_beside_cpu_clock(pid, samples, **options):
    """A stopped profiler, and the CPU seconds that the VM used meanwhile.

    The sampling clock runs on while a hypervisor has the CPU, and the VM's CPU clock does not. So
    this gives the recording that the hypervisor took least of, whatever its result.
    """
    tries = []
    while len(tries) < 8 and all(stolen >= 1 / 3 for stolen, *_ in tries):
        with beamprof.Profiler(pid, **options) as profiler:
            before, stolen = cpu_seconds(pid), stolen_seconds()
            wait_for_samples(profiler, samples)
            used = cpu_seconds(pid) - before
        tries.append(((stolen_seconds() - stolen) / used, profiler, used))
    return min(tries, key=lambda it: it[0])[1:]


def megabytes(pid, field):
    """`VmRSS` now, or `VmHWM` at the peak."""
    return int(_fields(Path(f"/proc/{pid}/status").read_text())[field].split()[0]) / 1024


def thread_statuses(pid):
    return list(_read_each(it / "status" for it in Path(f"/proc/{pid}/task").iterdir()))


def threads(pid):
    return [int(it.name) for it in Path(f"/proc/{pid}/task").iterdir()]


def pin(pid, cpu):
    for thread in threads(pid):
        os.sched_setaffinity(thread, {cpu})


def wakeups(pid):
    return sum(int(it["voluntary_ctxt_switches"]) for it in thread_statuses(pid))


def descriptor_facts(pid):
    return list(_read_each(Path(f"/proc/{pid}/fdinfo").iterdir()))


@contextlib.contextmanager
def nothing_left_behind():
    """In this process. The kernel lists a thread for a moment after it was joined."""
    pid = os.getpid()
    old_threads, descriptors = set(threads(pid)), len(descriptor_facts(pid))
    yield
    wait_until(lambda: set(threads(pid)) <= old_threads, 5)
    assert len(descriptor_facts(pid)) <= descriptors


def map_megabytes(pid):
    maps = {it["map_id"]: int(it["memlock"]) for it in descriptor_facts(pid) if "map_id" in it}
    return sum(maps.values()) / 2**20
