"""Time in the eBPF program, beside one that only reads 4 KB."""

import contextlib
import functools
import itertools
import os
import time

from support import bpf
from support.vm import wait_until

from benchmarks.bench import ROUNDS, show

RATE = 999


def run(bench):
    @contextlib.contextmanager
    def deep(frames, named):
        with bench.vm() as vm:
            call = f"traps, deep, [{frames - 3}, mutual]"
            worker = vm.eval(f"harness:start({call})" if named else f"spawn({call})")
            wait_until(lambda: max(map(len, vm.stacks(worker))) == frames)
            yield vm.pid

    workloads = {
        "3 frames": functools.partial(deep, 3, named=False),
        "21 frames": functools.partial(deep, 21, named=False),
        "21 frames, dictionary and label": functools.partial(deep, 21, named=True),
    }
    with bpf.statistics_enabled():
        show("a tick in another process", _elsewhere(bench), " ns", 0)
        for name, workload in [*workloads.items(), *bench.workloads()]:
            with workload() as pid:
                rounds = _side_by_side(bench, pid)
            show(f"{name}: beamprof", [ours for ours, _ in rounds], " ns", 0)
            show(f"{name}: reading 4 KB", [baseline for _, baseline in rounds], " ns", 0)
            show(f"{name}: ratio", [ours / baseline for ours, baseline in rounds], "x")


def _elsewhere(bench):
    with bench.vm() as idle, bench.vm() as busy:
        busy.start("chain", "run")
        with bench.record("--pid", idle.pid, "--rate", RATE) as profiler:
            marks = [time.sleep(0.5) or bpf.run_time(profiler.pid) for _ in range(ROUNDS + 1)]
    return [(b[0] - a[0]) / (b[1] - a[1]) for a, b in itertools.pairwise(marks)]


def _side_by_side(bench, pid):
    """Nanoseconds per sample. Our runs in other processes, which give none, are charged too."""
    with (
        bench.record("--pid", pid, "--rate", RATE) as profiler,
        bpf.counter(profiler.pid, "TAKEN") as taken,
        bpf.reading_4_kb(pid, RATE),
    ):
        marks = [
            time.sleep(1) or (bpf.run_time(profiler.pid)[0], taken(), *bpf.run_time(os.getpid()))
            for _ in range(ROUNDS + 1)
        ]
    return [
        ((b[0] - a[0]) / (b[1] - a[1]), (b[2] - a[2]) / (b[3] - a[3]))
        for a, b in itertools.pairwise(marks)
    ]
