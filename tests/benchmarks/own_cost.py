"""What the profiler itself uses."""

import contextlib
import ctypes
import itertools
import os
import signal
import subprocess
import time
from pathlib import Path

import beamprof
from support import cli, otlp, proc
from support.receivers import HttpMock

from benchmarks import released
from benchmarks.bench import ROUNDS, sampling, show

WINDOW = 10
DEBUG_FILES = Path("/usr/lib/debug")
CLONE_NEWNS = 0x20000


def _agent_arguments(pid, receiver, rate):
    delivery = ["--interval", f"{WINDOW}s", "--otlp-endpoint", receiver.endpoint]
    return ["agent", "--pid", pid, "--rate", rate, *delivery]


def _agent(pid, receiver, rate=99):
    return sampling(cli.start(*_agent_arguments(pid, receiver, rate)))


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


def cpu(bench):
    for name, workload in bench.workloads():
        with workload() as pid, HttpMock() as receiver:
            with bench.record("--pid", pid) as record:
                _show_shares(name, pid, {"record": record})
            with _agent(pid, receiver) as agent, _agent(pid, receiver, rate=19) as slow_agent:
                _show_shares(name, pid, {"agent": agent, "agent at 19 Hz": slow_agent})

    with bench.vm("+sbwt", "none") as idle, bench.record("--pid", idle.pid) as record:
        time.sleep(2)
        before = proc.wakeups(record.pid)
        time.sleep(WINDOW)
        show(f"idle VM: wake-ups in {WINDOW} s", [proc.wakeups(record.pid) - before], "", 0)


def agent_cpu(bench):
    """Beside the released commit's agent, on the same VM at the same time."""
    with bench.compiling() as pid, HttpMock() as receiver:
        command = released.command(*_agent_arguments(pid, receiver, 99))
        theirs = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        with sampling(theirs), _agent(pid, receiver) as agent:
            _show_shares("compile job", pid, {"agent": agent, released.COMMIT: theirs})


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
    def measure(name, workload, rounds):
        peaks = {"record": [], "agent": []}
        with workload() as pid, HttpMock() as receiver:
            for _ in range(rounds):
                with bench.record("--pid", pid) as record, _agent(pid, receiver) as agent:
                    time.sleep(2 * WINDOW + 1)
                    maps = proc.map_megabytes(record.pid)
                    peaks["record"].append(peak_megabytes_and_cpu_seconds(record)[0])
                    peaks["agent"].append(peak_megabytes_and_cpu_seconds(agent)[0])
        for command, megabytes in peaks.items():
            show(f"{name}: peak memory of {command}", megabytes, " MB", 1)
        show(f"{name}: eBPF maps", [maps], " MB", 1)

    with _without_debug_files():
        for name, workload in bench.workloads():
            measure(name, workload, rounds=3)
    if any(DEBUG_FILES.glob(".build-id/*")):
        measure("RabbitMQ, with debug files", bench.loaded_broker, rounds=1)


@contextlib.contextmanager
def _without_debug_files():
    """In a mount namespace of this process's own."""
    if not DEBUG_FILES.exists():
        yield
        return
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", DEBUG_FILES], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", DEBUG_FILES], check=True)


def start(bench):
    def seconds_to_first_sample(pid):
        output, started = bench.scratch() / "cpu.otlp.pb", time.time_ns()
        assert cli.run("record", "--pid", pid, "-d", 1, "-o", output).returncode == 0
        rows = otlp.rows(otlp.Request.FromString(output.read_bytes()))
        return (min(moment for row in rows for moment in row.times) - started) / 1e9

    for name, workload in bench.workloads():
        with workload() as pid:
            times = [seconds_to_first_sample(pid) for _ in range(ROUNDS)]
        show(f"{name}: from the command's start to its first sample", times, " s")


def lost(bench):
    def on_all_cpus():
        return bench.compiling(processes=2 * os.cpu_count())

    for name, workload in [("compile job", on_all_cpus), ("RabbitMQ", bench.loaded_broker)]:
        output = bench.scratch() / "cpu.pb.gz"
        with workload() as pid, bench.record("--pid", pid, "--rate", 4999, output=output):
            time.sleep(2 * WINDOW)
        counters = beamprof.Profile.load(output).counters
        show(f"{name}: lost at 4,999 Hz, beside {counters.samples:,} kept", [counters.lost], "", 0)
