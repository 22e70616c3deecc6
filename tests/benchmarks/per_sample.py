"""Time in the eBPF program, beside one that only reads 4 KB."""

import contextlib
import os
import time

import beamprof
from support import bpf

from benchmarks.bench import ROUNDS, show

RATE = 999


def run(bench):
    @contextlib.contextmanager
    def twenty_frames():
        with bench.vm() as vm:
            worker = vm.start("traps", "deep", "17, mutual")
            assert max(map(len, vm.stacks(worker))) == 20
            yield vm.pid

    with bpf.statistics_enabled():
        for name, workload in [("20 Erlang frames", twenty_frames), *bench.workloads()]:
            with workload() as pid:
                rounds = [(_ours(bench, pid), _baseline(pid)) for _ in range(ROUNDS)]
            show(f"{name}: beamprof", [ours for ours, _ in rounds], " ns", 0)
            show(f"{name}: reading 4 KB", [baseline for _, baseline in rounds], " ns", 0)
            show(f"{name}: ratio", [ours / baseline for ours, baseline in rounds], "x")


def _ours(bench, pid):
    """Its runs in other processes, which give no sample, are charged too."""
    output = bench.scratch() / "cpu.pb.gz"
    with bench.record("--pid", pid, "--rate", RATE, output=output) as profiler:
        time.sleep(2)
        nanoseconds, _ = bpf.run_time(profiler.pid)
    return nanoseconds / beamprof.Profile.load(output).counters.samples


def _baseline(pid):
    with bpf.reading_4_kb(pid, RATE):
        time.sleep(2)
        nanoseconds, runs = bpf.run_time(os.getpid())
    return nanoseconds / runs
