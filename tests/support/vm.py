"""A real VM under the control of a test."""

import json
import os
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import beamprof

from support.builds import tool

RATE = 7993
# A scheduler that spins yields its CPU at each turn, and then waits behind other programs.
NO_SPINNING = ["+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"]
FIRST_IN_LINE = ["nice", "-n", "-20"]
# For `erl -eval`.
BUSY = "spawn(chain, run, []), harness:await_cpu(1500)"


@dataclass(frozen=True)
class Variant:
    release: int
    stripped: bool = False
    flag: str | None = None
    # Such as `26.0` or `25-debian`, for another build than the release's newest.
    name: str | None = None

    @classmethod
    def named(cls, name):
        return cls(int(name[:2]), stripped=name.endswith(("stripped", "debian")), name=name)

    @property
    def _installed_as(self):
        return self.name or f"{self.release}{'-stripped' if self.stripped else ''}"

    def __str__(self):
        return "-".join(filter(None, [self._installed_as, self.flag]))

    @property
    def erl(self):
        flags = [f"+{self.flag}", "true"] if self.flag else []
        return [tool(f"otp-{self._installed_as}") / "bin/erl", *flags]


RELEASES = [25, 26, 27, 28, 29]
BUILDS = [*map(Variant, RELEASES), Variant(28, stripped=True), Variant(29, stripped=True)]
VARIANTS = [*BUILDS, *(Variant(release, flag="JPperf") for release in RELEASES)]
# `cargo xtask test-matrix` names the builds that take their place.
if _chosen := os.environ.get("BEAMPROF_BUILDS"):
    BUILDS = VARIANTS = [Variant.named(name) for name in _chosen.split()]
# The flag changes only how the JIT's memory is mapped. OTP 25 does not have it.
SINGLE_MAPPING = [Variant(release, flag="JMsingle") for release in RELEASES[1:]]


class Vm:
    rate = RATE

    def __init__(self, erl, code, *arguments, **popen_options):
        self.process = subprocess.Popen(
            [*erl, *arguments, "-noshell", "-pa", code, "-run", "harness", "main"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            # A crash dump goes to the working directory.
            cwd=code,
            **popen_options,
        )
        assert self.answer() == "ready"
        self.pid = self.eval("list_to_integer(os:getpid())")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.process.stdin.close()
        try:
            self.process.wait(10)
        finally:
            self.process.kill()
            self.process.stdout.close()
            # What +JPperf leaves behind.
            subprocess.run(["rm", "-f", f"/tmp/jit-{self.pid}.dump", f"/tmp/perf-{self.pid}.map"])

    def send(self, expression):
        """For an expression after which the VM may not be able to answer."""
        print(f"{expression}.", file=self.process.stdin, flush=True)

    def eval(self, expression):
        self.send(expression)
        return self.answer()

    def answer(self):
        line = self.process.stdout.readline()
        try:
            return json.loads(line)
        except ValueError:
            raise AssertionError(f"the VM said {line!r}") from None

    def start(self, module, function, arguments=""):
        """The pid of a new process that runs the function."""
        return self.eval(f"harness:start({module}, {function}, [{arguments}])")

    def await_cpu(self, seconds):
        """Unlike a sleep, it stands for a number of samples."""
        self.eval(f"harness:await_cpu({round(1000 * seconds)})")

    def load_nif(self, library):
        assert self.eval(f'native:load("{library.with_suffix("")}")') == "ok"

    def stacks(self, pid, looks=2000):
        """The oracle: each stack that `process_info` gives, as (function, file, line) frames."""
        stacks = self.eval(f'harness:stacks("{pid}", {looks})')
        return [tuple(map(tuple, stack)) for stack in stacks]

    def record(self, samples=1500, rate=None):
        with beamprof.Profiler(self.pid, rate=rate or self.rate) as profiler:
            wait_for_samples(profiler, samples)
        return profiler.profile


def guest_vm(*flags, **popen_options):
    """Debian's Erlang, inside QEMU."""
    code = Path("/guest/programs")
    vm = Vm(["/usr/lib/erlang/bin/erl"], code, *NO_SPINNING, *flags, **popen_options)
    # An emulated CPU has little time left at a higher one.
    vm.rate = 499
    vm.load_nif(code / "native.so")
    return vm


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for_samples(profiler, samples):
    goal = profiler.sample_count + samples
    wait_until(lambda: profiler.sample_count >= goal)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
