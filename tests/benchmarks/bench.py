"""What the benchmarks share: the workloads, and ways to measure a process from outside."""

import contextlib
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from support import builds, cli, systems
from support.vm import NO_SPINNING, Variant, Vm

OTP = Variant(28)
ROUNDS = 7
VM_CPU, OTHER_CPU = sorted(os.sched_getaffinity(0))[-1], min(os.sched_getaffinity(0))
ONE_SCHEDULER = ["+S", "1", *NO_SPINNING]
FOR_PERF = ["+JPperf", "true"]


class Bench:
    def __init__(self, directory):
        self._directory = directory
        self._code = builds.compile_programs(OTP.release, directory / "code")

    def scratch(self):
        return Path(tempfile.mkdtemp(dir=self._directory))

    def vm(self, *flags):
        return Vm(OTP.erl, self._code, *flags)

    @contextlib.contextmanager
    def compiling(self, *flags, processes=1):
        with self.vm(*flags) as vm:
            for _ in range(processes):
                vm.start("workloads", "compile")
            time.sleep(2)
            yield vm.pid

    @contextlib.contextmanager
    def broker(self, *flags):
        with systems.rabbitmq(OTP, self.scratch(), *flags) as (pid, port):
            try:
                yield pid, port
            finally:
                for leftover in (f"/tmp/jit-{pid}.dump", f"/tmp/perf-{pid}.map"):
                    Path(leftover).unlink(missing_ok=True)

    def load(self, port):
        clients = systems.publisher(port), systems.publisher(port), systems.consumer(port)
        return systems.load(*clients, seconds=1000)

    @contextlib.contextmanager
    def loaded_broker(self):
        with self.broker() as (pid, port), self.load(port):
            time.sleep(2)
            yield pid

    def workloads(self):
        return {"compile job": self.compiling, "RabbitMQ": self.loaded_broker}.items()

    def record(self, *arguments, output=None):
        output = output or self.scratch() / "cpu.pb.gz"
        return sampling(cli.start("record", *arguments, "-o", output))


@contextlib.contextmanager
def sampling(profiler):
    try:
        cli.wait_until_sampling(profiler.pid)
        yield profiler
    finally:
        if profiler.returncode is None:
            profiler.send_signal(signal.SIGINT)
        result = cli.finish(profiler)
    assert result.returncode == 0, result.stderr


@contextlib.contextmanager
def perf_record(pid, rate, output):
    command = ["perf", "record", "-q", "-g", "-k", "mono", "-F", rate, "-p", pid, "-o", output]
    # It answers on this pipe once it is sampling. Its cache of build ids goes to HOME.
    (listen, order), (hear, answer) = os.pipe(), os.pipe()
    with subprocess.Popen(
        [*map(str, command), f"--control=fd:{listen},{answer}"],
        pass_fds=[listen, answer],
        env=os.environ | {"HOME": str(output.parent)},
    ) as perf:
        for theirs in (listen, answer):
            os.close(theirs)
        with (
            os.fdopen(order, "wb", buffering=0) as orders,
            os.fdopen(hear, "rb", buffering=0) as answers,
        ):
            try:
                orders.write(b"ping\n")
                assert answers.read(3) == b"ack"
                yield
            finally:
                perf.send_signal(signal.SIGINT)
                perf.wait()


@contextlib.contextmanager
def on_cpu(cpu):
    """Children inherit it."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def show(what, values, unit, digits=2):
    median, low, high = (f"{it(values):.{digits}f}" for it in (statistics.median, min, max))
    spread = f" ({low} to {high})" if len(values) > 1 else ""
    print(f"  {what:<58} {median}{unit}{spread}", flush=True)
