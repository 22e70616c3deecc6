"""Records the snapshots that `cargo test` replays. Run it with `cargo xtask record-snapshots`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from support import builds
from support.vm import Variant, Vm, guest_vm, wait_until

VARIANTS = [
    *(Variant(release) for release in (25, 26, 27, 28)),
    Variant(29, stripped=True),
    Variant(25, flag="JPperf"),
    Variant(29, flag="JPperf"),
]
# Name, module, function, arguments, and the file in whose code it is stopped, or None for JIT code.
WORKLOADS = [
    ("chain", "chain", "run", "", None),
    ("stale", "traps", "stale", "", None),
    ("odd names", "odd_names", "run", "", None),
    ("compare", "traps", "compare", "", "beam.smp"),
    ("ets match", "workloads", "ets_match", "", "beam.smp"),
    ("nif burn", "workloads", "nif", "burn", "native.so"),
    ("nif dirty", "workloads", "nif", "dirty", "native.so"),
]
# Of a fuller one, pieces could end up in a snapshot.
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "HOME": "/"}


def record(recorder, vm, path):
    for module in {module for _, module, *_ in WORKLOADS}:
        vm.eval(f"code:ensure_loaded({module})")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([recorder, str(vm.pid), path], **pipes) as process:
        for workload in WORKLOADS:
            print(json.dumps(start(vm, *workload)), file=process.stdin, flush=True)
            assert process.stdout.readline() == "recorded\n"
            vm.eval("harness:stop()")
    assert process.returncode == 0


def record_each_variant(recorder, directory):
    for variant in VARIANTS:
        with tempfile.TemporaryDirectory() as scratch:
            code = builds.compile_programs(variant.release, Path(scratch))
            with Vm(variant.erl, code, env=ENVIRONMENT) as vm:
                vm.load_nif(builds.compile_nif(code))
                record(recorder, vm, f"{directory}/{variant}.snapshot")
        print(f"recorded OTP {variant}")


def start(vm, name, module, function, arguments, in_file):
    pid = vm.start(module, function, arguments)
    if module == "workloads":
        wait_until(lambda: vm.eval(f'workloads:has_begun("{pid}")'))
    initial_call = f"{module}:{function}/{int(bool(arguments))}"
    return {
        "name": name,
        "pid": pid,
        "initial_call": initial_call,
        "in_file": in_file,
        "oracle": vm.stacks(pid),
    }


if __name__ == "__main__":
    if "--in-guest" in sys.argv:
        with guest_vm(env=ENVIRONMENT) as vm:
            record(sys.argv[1], vm, sys.argv[2])
    else:
        record_each_variant(*sys.argv[1:])
