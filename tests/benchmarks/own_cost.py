"""What the profiler itself uses."""

import itertools
import os
import signal
import time
from pathlib import Path

import beamprof
from support import cli, otlp, proc
from support.receivers import HttpMock

from benchmarks import released
from benchmarks.bench import sampling, show

WINDOW = 10
DEBUG_FILES = Path("/usr/lib/debug")


BUILDS = {"this build": cli.start, released.COMMIT: released.start}


def _agent(pid, *delivery, rate=99, start=cli.start):
    return sampling(start("agent", "--pid", pid, "--rate", rate, "--interval", WINDOW, *delivery))


def _over_http(receiver):
    return "--otlp-endpoint", receiver.endpoint


def _show_shares(name, pid, profilers):
    pids = [pid, *(it.pid for it in profilers.values())]
    marks = [[proc.cpu_seconds(it) for it in pids]]
    for _ in range(12):
        time.sleep(WINDOW)
        marks.append([proc.cpu_seconds(it) for it in pids])
    windows = [[b - a for a, b in zip(*pair, strict=True)] for pair in itertools.pairwise(marks)]
    show(f"{name}: the target, of one CPU", [100 * it[0] / WINDOW for it in windows], "%", 0)
    for column, command in enumerate(profilers, 1):
        shares = [100 * it[column] / it[0] for it in windows]
        show(f"{name}: {command}, of the target's, first 50 s", shares[:5], "%")
        show(f"{name}: {command}, of the target's, later", shares[5:], "%")
    return windows


def cpu(bench):
    for name, workload in bench.workloads():
        with workload() as pid, HttpMock() as receiver:
            with bench.record("--pid", pid) as record:
                _show_shares(name, pid, {"record": record})
            http = _over_http(receiver)
            with _agent(pid, *http) as agent, _agent(pid, *http, rate=19) as slow_agent:
                _show_shares(name, pid, {"agent": agent, "agent at 19 Hz": slow_agent})

    with bench.vm("+sbwt", "none") as idle, bench.record("--pid", idle.pid) as record:
        time.sleep(2)
        before = proc.wakeups(record.pid)
        time.sleep(WINDOW)
        show(f"idle VM: wake-ups in {WINDOW} s", [proc.wakeups(record.pid) - before], "", 0)


def agent_cpu(bench):
    """Beside the released commit's agent, on the same VM at the same time."""
    with bench.compiling() as pid, HttpMock() as receiver:
        http = _over_http(receiver)
        with _agent(pid, *http, start=released.start) as theirs, _agent(pid, *http) as agent:
            windows = _show_shares("compile job", pid, {"agent": agent, released.COMMIT: theirs})
    show("compile job: their ratio, later", [it[1] / it[2] for it in windows[5:]], "x")


def peak_megabytes_and_cpu_seconds(profiler):
    """Stops it, and includes the writing of its output."""
    profiler.send_signal(signal.SIGINT)
    peak = 0
    # A child's ru_maxrss starts at its parent's.
    while not os.waitid(os.P_PID, profiler.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
        try:
            peak = proc.megabytes(profiler.pid, "VmHWM")
        except KeyError:
            break
        time.sleep(0.001)
    return peak, proc.cpu_seconds(profiler.pid)


def memory(bench):
    assert any(DEBUG_FILES.glob(".build-id/*")), "install libc6-dbg"
    with bench.compiling() as pid, HttpMock() as receiver:
        rounds = {build: [] for build in BUILDS}
        for _, (build, start) in itertools.product(range(3), BUILDS.items()):
            rounds[build].append(_peaks(bench, pid, receiver, start))
    for build, peaks in rounds.items():
        for what in peaks[0]:
            show(f"{build}: {what}", [it[what] for it in peaks], " MB", 1)


def _peaks(bench, pid, receiver, start):
    with (
        sampling(start("record", "--pid", pid, "-o", bench.scratch() / "cpu.pb.gz")) as record,
        _agent(pid, "--output-dir", bench.scratch(), start=start) as to_directory,
        _agent(pid, *_over_http(receiver), start=start) as over_http,
    ):
        time.sleep(2 * WINDOW + 1)
        maps = proc.map_megabytes(record.pid)
        all_three = {"record": record, "agent, to files": to_directory, "agent, HTTP": over_http}
        peaks = {name: peak_megabytes_and_cpu_seconds(it)[0] for name, it in all_three.items()}
    return {**peaks, "eBPF maps": maps}


def start(bench):
    def seconds_to_first_sample(pid, start):
        output, started = bench.scratch() / "cpu.otlp.pb", time.time_ns()
        assert cli.finish(start("record", "--pid", pid, "-d", 0.3, "-o", output)).returncode == 0
        rows = otlp.rows(otlp.Request.FromString(output.read_bytes()))
        return (min(moment for row in rows for moment in row.times) - started) / 1e9

    released.python()
    with bench.compiling() as pid:
        rounds = [[seconds_to_first_sample(pid, it) for it in BUILDS.values()] for _ in range(15)]
    for place, build in enumerate(BUILDS):
        show(f"{build}: from its start to the first sample", [it[place] for it in rounds], " s")
    show("their ratio", [ours / theirs for ours, theirs in rounds], "x")


def lost(bench):
    def on_all_cpus():
        return bench.compiling(processes=2 * os.cpu_count())

    for name, workload in [("compile job", on_all_cpus), ("RabbitMQ", bench.loaded_broker)]:
        output = bench.scratch() / "cpu.pb.gz"
        with workload() as pid, bench.record("--pid", pid, "--rate", 4999, output=output):
            time.sleep(2 * WINDOW)
        counters = beamprof.Profile.load(output).counters
        show(f"{name}: lost at 4,999 Hz, beside {counters.samples:,} kept", [counters.lost], "", 0)
