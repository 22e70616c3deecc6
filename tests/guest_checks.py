"""What `cargo xtask test-kernels` runs inside QEMU, with Debian's stripped Erlang."""

import os
import sys
from pathlib import Path

from support import builds
from support.stacks import Oracle, assert_share, is_subsequence, names, of_process, within
from support.vm import Vm

# An emulated CPU is slow, and has little time left at a higher rate.
RATE = 199


def check_chain(vm):
    pid = vm.start("chain", "run")
    oracle = Oracle(vm.stacks(pid, 500))
    samples = of_process(vm.record(800, RATE), pid)
    assert_share(samples, oracle.agrees, 0.99)
    assert_share(samples, lambda it: it.labels.get("beam.process.label") == '{job,<<"7">>}', 0.99)


def check_nif(vm):
    vm.start("workloads", "nif", "burn")
    callers = ["serve", "burn", "native:burn/0", "workloads:nif_caller/1", "workloads:root/1"]
    samples = within(vm.record(600, RATE), "serve")
    assert_share(samples, lambda sample: is_subsequence(callers, names(sample)), 0.98)


def check_system_call(vm):
    vm.start("workloads", "file_write", '"/tmp/written"')
    profile = vm.record(1000, RATE)
    samples = [
        it for it in profile.samples if any("pwrite" in name for name in names(it, "kernel"))
    ]
    assert_share(samples, lambda sample: "workloads:file_caller/2" in names(sample), 0.98)


if __name__ == "__main__":
    code = Path(sys.argv[-1])
    if sys.argv[1] == "--build":
        builds.compile_nif(builds.compile_programs(25, code))
        sys.exit()

    print("Linux", os.uname().release)
    with Vm(["/usr/lib/erlang/bin/erl"], code, "+sbwt", "none", "+sbwtdio", "none") as vm:
        vm.load_nif(code / "native.so")
        for check in (check_chain, check_nif, check_system_call):
            check(vm)
            vm.eval("harness:stop()")
    print("guest checks passed")
