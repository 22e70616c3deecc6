"""Time in the eBPF program, beside one that only reads 4 KB."""

import contextlib
import functools
import itertools
import os
import time

from support import bpf, cli
from support.vm import wait_until

from benchmarks import released
from benchmarks.bench import ROUNDS, sampling, show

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


def beside_the_release(bench):
    """At the default rate, where caches are colder and a sample costs more."""

    @contextlib.contextmanager
    def in_spans():
        with bench.vm() as vm:
            vm.start("spans", "serve", "'1.5'")
            yield vm.pid

    profilers = [(released.start, []), (cli.start, []), (cli.start, ["--spans"])]
    for name, workload in [*bench.workloads(), ("requests in spans", in_spans)]:
        with bpf.statistics_enabled(), workload() as pid:
            rounds = [_nanoseconds_of_each(bench, pid, profilers) for _ in range(ROUNDS)]
        show(f"{name}: {released.COMMIT}", [it[0] for it in rounds], " ns", 0)
        show(f"{name}: this build", [it[1] for it in rounds], " ns", 0)
        show(f"{name}: their ratio", [it[1] / it[0] for it in rounds], "x")
        show(f"{name}: added by --spans", [it[2] - it[1] for it in rounds], " ns", 0)


def _nanoseconds_of_each(bench, pid, profilers):
    """Each round starts them anew: one whose clock ticks just after another's finds warm caches."""
    with contextlib.ExitStack() as stack:
        meters = []
        for start, options in profilers:
            arguments = ["record", "--pid", pid, *options, "-o", bench.scratch() / "cpu.pb.gz"]
            profiler = stack.enter_context(sampling(start(*arguments)))
            meters.append((profiler.pid, stack.enter_context(bpf.counter(profiler.pid, "TAKEN"))))
        before, after = (
            time.sleep(seconds) or [(bpf.run_time(it)[0], taken()) for it, taken in meters]
            for seconds in (1, 5)
        )
    return [(b[0] - a[0]) / (b[1] - a[1]) for a, b in zip(before, after, strict=True)]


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
