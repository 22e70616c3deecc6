"""What `cargo xtask test-kernels` runs inside QEMU."""

import os
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import beamprof
from support import memory, proc, slowness, spans, waits
from support.stacks import Oracle, assert_share, is_subsequence, names, of_process, within
from support.suspensions import count_left_paused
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


def check_that_the_steps_for_spans_load(vm):
    vm.start("chain", "run")
    with beamprof.Profiler(vm.pid, rate=vm.rate, spans=True) as profiler:
        wait_for_samples(profiler, 50)
    assert within(profiler.profile, "chain:root/1")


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


# It starts the VM, so Yama lets it trace that, but not its helper.
ANCESTOR = """
import ctypes, struct, sys, beamprof
from support.vm import guest_vm, wait_for_samples
libc = ctypes.CDLL(None)
assert all(libc.prctl(24, ctypes.c_ulong(it), 0, 0, 0) == 0 for it in range(41)), "PR_CAPBSET_DROP"
assert libc.capset(struct.pack("II", 0x20080522, 0), bytes(24)) == 0
with guest_vm(start_new_session=True) as vm:
    vm.start("chain", "run")
    with beamprof.Profiler(vm.pid, sampler="ptrace", rate=499) as profiler:
        wait_for_samples(profiler, 20)
        print(vm.pid, flush=True)
        sys.stdin.read()
        wait_for_samples(profiler, 20)
    assert "chain:root/1" in {it.function for each in profiler.profile.samples for it in each.stack}
"""


def check_an_ancestor_that_is_stopped_under_yama(_):
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    before = scope.read_text()
    scope.write_text("1")
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    command, here = [sys.executable, "-c", ANCESTOR], Path(__file__).parent
    with subprocess.Popen(command, cwd=here, process_group=0, **pipes) as job:
        vm_pid = int(job.stdout.readline())
        left_paused = count_left_paused(job.pid, vm_pid, at_random=16, aimed=32)
    scope.write_text(before)
    assert (left_paused, job.returncode) == (0, 0)


def check_memory_and_its_holders(_):
    with guest_vm() as vm:
        vm.eval("holders:variety()")
        answers = memory.Answers(vm, Path(tempfile.mkdtemp()))
        answers.check_dump(beamprof.dump(vm.pid))
        answers.check_report(beamprof.memory(vm.pid))
    with guest_vm() as vm:
        vm.eval("holders:incident(0.4)")
        memory.check_the_incident(vm, 0.4)


def check_leaks(_):
    with guest_vm() as vm:
        memory.check_the_leaks(vm, 20)


def check_waits(_):
    subprocess.run(["busybox", "ip", "link", "set", "lo", "up"], check=True)
    with guest_vm() as vm, waits.planted(vm) as (expected, ring):
        waits.check(waits.settled(vm, expected), expected, ring)
        waits.check_the_run_queue(vm)
    waits.check_a_frozen_node(guest_vm)


def check_growth(_):
    Path("/sys/kernel/mm/transparent_hugepage/enabled").write_text("madvise")
    with guest_vm() as vm:
        memory.check_the_shares_of_growth(vm)


def check_owners(_):
    with guest_vm("+S", "1") as vm:
        slowness.check_the_shares_of_owners(vm)


CHECKS = [
    check_chain,
    check_nif,
    check_system_call,
    check_that_the_steps_for_spans_load,
    check_an_ancestor_that_is_stopped_under_yama,
    check_a_cpu_that_comes_and_goes,
]
DIAGNOSES = [
    check_memory_and_its_holders,
    check_leaks,
    check_growth,
    check_waits,
    slowness.check_that_planted_stalls_are_found,
    slowness.check_a_scan_of_the_mailbox,
    check_owners,
    spans.check_nested_spans,
]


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
        checks = [(check, ()) for check in (DIAGNOSES if "--diagnoses" in sys.argv else CHECKS)]
        if "--thorough" in sys.argv:
            checks += thorough_checks(vm)
        results = [passes(vm, *check) for check in checks]
    sys.exit(not all(results))
