"""Time in the eBPF program, beside one that only reads 4 KB."""

import contextlib
import functools
import itertools
import os
import time

import beamprof
from support import bpf

from benchmarks.bench import ROUNDS, show

RATE = 999


def run(bench):
    @contextlib.contextmanager
    def deep(frames, named):
        with bench.vm() as vm:
            call = f"traps, deep, [{frames - 3}, mutual]"
            worker = vm.eval(f"harness:start({call})" if named else f"spawn({call})")
            assert max(map(len, vm.stacks(worker))) == frames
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
                rounds = [(_ours(bench, pid), _baseline(pid)) for _ in range(ROUNDS)]
            show(f"{name}: beamprof", [ours for ours, _ in rounds], " ns", 0)
            show(f"{name}: reading 4 KB", [baseline for _, baseline in rounds], " ns", 0)
            show(f"{name}: ratio", [ours / baseline for ours, baseline in rounds], "x")


def _elsewhere(bench):
    with bench.vm() as idle, bench.vm() as busy:
        busy.start("chain", "run")
        with bench.record("--pid", idle.pid, "--rate", RATE) as profiler:
            marks = [time.sleep(0.5) or bpf.run_time(profiler.pid) for _ in range(ROUNDS + 1)]
    return [(b[0] - a[0]) / (b[1] - a[1]) for a, b in itertools.pairwise(marks)]


def _ours(bench, pid):
    """Its runs in other processes, which give no sample, are charged too."""
    output = bench.scratch() / "cpu.pb.gz"
    with bench.record("--pid", pid, "--rate", RATE, output=output) as profiler:
        time.sleep(1)
        nanoseconds, _ = bpf.run_time(profiler.pid)
    return nanoseconds / beamprof.Profile.load(output).counters.samples


def _baseline(pid):
    with bpf.reading_4_kb(pid, RATE):
        time.sleep(1)
        nanoseconds, runs = bpf.run_time(os.getpid())
    return nanoseconds / runs
