"""From the end of a recording of RabbitMQ to a report with lines."""

import os
import signal
import subprocess
import time

import beamprof

from benchmarks.bench import FOR_PERF, ROUNDS, perf_record, show

SECONDS = 10


def run(bench):
    with bench.loaded_broker() as pid:
        ours = [_ours(bench, pid) for _ in range(ROUNDS)]
    show("beamprof", ours, " s")

    directory = bench.scratch()
    with bench.broker(*FOR_PERF) as (pid, port):
        with bench.load(port), perf_record(pid, 99, directory / "perf.data"):
            time.sleep(SECONDS)
        theirs = _perf(directory, pid)
    show("ratio", [theirs / it for it in ours], "x", 0)


def _ours(bench, pid):
    output = bench.scratch() / "cpu.pb.gz"
    with bench.record("--pid", pid, output=output) as profiler:
        time.sleep(SECONDS)
        started = time.monotonic()
        profiler.send_signal(signal.SIGINT)
        os.waitid(os.P_PID, profiler.pid, os.WEXITED | os.WNOWAIT)
        seconds = time.monotonic() - started
    assert any(it.line for sample in beamprof.Profile.load(output).samples for it in sample.stack)
    return seconds


def _perf(directory, pid):
    def timed(step, *arguments):
        started = time.monotonic()
        options = {"cwd": directory, "env": os.environ | {"HOME": str(directory)}}
        output = subprocess.check_output(["perf", step, *arguments], **options)
        seconds = time.monotonic() - started
        show(f"perf {step}", [seconds], " s")
        return seconds, output

    try:
        injecting, _ = timed("inject", "--jit", "-i", "perf.data", "-o", "jit.data")
        how = ["--stdio", "--no-children", "-g", "none", "--sort", "symbol,srcline"]
        reporting, report = timed("report", "-i", "jit.data", *how)
    finally:
        # It makes a file for each function, beside the VM's dump.
        files = ["-maxdepth", "1", "-name", f"jitted-{pid}-*.so"]
        subprocess.run(["find", "/tmp", *files, "-delete"], check=True)
    assert b".erl:" in report
    return injecting + reporting
