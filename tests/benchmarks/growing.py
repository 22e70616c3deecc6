"""CPU time that a growth profile adds to its target."""

import contextlib

from support.proc import cpu_seconds, pin

from benchmarks.bench import ONE_SCHEDULER, OTHER_CPU, ROUNDS, VM_CPU, on_cpu, show

WORKLOADS = {
    "a compile job": "workloads:compile_times(1)",
    "a loop that only leaks": "growers:run(5000)",
}


def run(bench):
    for name, work in WORKLOADS.items():
        added = [100 * (_ratio(bench, work) - 1) for _ in range(ROUNDS)]
        show(f"CPU time added to {name}", added, "%")


def _ratio(bench, work):
    """The two VMs share one CPU, and do equal work at the same time."""
    with contextlib.ExitStack() as stack:
        vms = [stack.enter_context(bench.vm(*ONE_SCHEDULER)) for _ in range(2)]
        stack.enter_context(on_cpu(OTHER_CPU))
        stack.enter_context(bench.record("--pid", vms[0].pid, "--mode", "growth"))
        before = [cpu_seconds(vm.pid) for vm in vms]
        for vm in vms:
            pin(vm.pid, VM_CPU)
            vm.send(work)
        assert all(vm.answer() == "ok" for vm in vms)
        profiled, plain = (cpu_seconds(vm.pid) - it for vm, it in zip(vms, before, strict=True))
    return profiled / plain
