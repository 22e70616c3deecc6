"""What `cargo xtask test-kernels` runs inside QEMU."""

import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import beamprof
from support import proc
from support.stacks import Oracle, assert_share, is_subsequence, names, of_process, within
from support.vm import Variant, guest_vm, wait_for_samples, wait_until


def check_chain(vm):
    pid = vm.start("chain", "run")
    vm.eval(f'register(chain_worker, list_to_pid("{pid}"))')
    oracle = Oracle(vm.stacks(pid, 500))
    samples = of_process(vm.record(1000), pid)
    assert_share(samples, oracle.agrees, 0.99)
    for key, value in [("name", "chain_worker"), ("label", '{job,<<"7">>}')]:
        assert_share(samples, lambda it: it.labels.get(f"beam.process.{key}") == value, 0.99)  # noqa: B023


def check_nif(vm):
    vm.start("workloads", "nif", "burn")
    callers = ["serve", "burn", "native:burn/0", "workloads:nif_caller/1", "workloads:root/1"]
    samples = within(vm.record(600), "serve")
    assert_share(samples, lambda sample: is_subsequence(callers, names(sample)), 0.98)


def check_system_call(vm):
    vm.start("workloads", "file_write", '"/tmp/written"')
    profile = vm.record(2000)
    samples = [
        it for it in profile.samples if any("pwrite" in name for name in names(it, "kernel"))
    ]
    assert_share(samples, lambda sample: "workloads:file_caller/2" in names(sample), 0.98)


def begin(vm, workload):
    pid = vm.start("workloads", workload)
    wait_until(lambda: vm.eval(f'workloads:has_begun("{pid}")'))


def check_a_cpu_that_comes_and_goes(vm):
    """The guest boots with its second CPU offline."""
    online = Path("/sys/devices/system/cpu/cpu1/online")
    with beamprof.Profiler(vm.pid, rate=vm.rate) as profiler:
        for workload in ("ets", "bif"):
            online.write_text("1")
            proc.pin(vm.pid, 1)
            begin(vm, workload)
            wait_for_samples(profiler, 600)
            vm.eval("harness:stop()")
            online.write_text("0")
    for caller in ("workloads:ets_caller/2", "workloads:bif_caller/1"):
        assert within(profiler.profile, caller), caller


CHECKS = [check_chain, check_nif, check_system_call, check_a_cpu_that_comes_and_goes]


def thorough_checks(vm):
    """The suite's tests of stacks, as far as they need no compiler or second VM."""
    from vm import test_erlang_stacks as stacks
    from vm import test_native_callers as callers

    release = int(bytes(vm.eval("erlang:system_info(otp_release)")))
    fixtures = {"variant": Variant(release, stripped=True), "tmp_path": Path(tempfile.mkdtemp())}
    members = vars(stacks) | vars(callers)
    for test in (members[name] for name in members if name.startswith("test_")):
        wanted = test.__code__.co_varnames[: test.__code__.co_argcount]
        if "vm" not in wanted:
            continue
        marks = [it for it in getattr(test, "pytestmark", []) if it.name == "parametrize"]
        for case in marks[0].args[1] if marks else [()]:
            values = case if isinstance(case, tuple) else (case,)
            yield test, (*values, *(fixtures[it] for it in wanted if it in fixtures))


def passes(vm, check, arguments):
    started = time.monotonic()
    try:
        check(vm, *arguments)
    except Exception:
        traceback.print_exc()
        return False
    finally:
        vm.eval("harness:stop()")
        print(f"{check.__name__}{arguments}: {time.monotonic() - started:.0f} s", flush=True)
    return True


if __name__ == "__main__":
    print("Linux", os.uname().release, os.uname().machine)
    with guest_vm() as vm:
        checks = [(check, ()) for check in CHECKS]
        if "--thorough" in sys.argv:
            checks += thorough_checks(vm)
        results = [passes(vm, *check) for check in checks]
    sys.exit(not all(results))
