"""`beamprof diff` on recordings of real programs."""

import os

import beamprof
from support import builds
from support.diffs import NO_CHANGE, diff, table
from support.vm import FIRST_IN_LINE, NO_SPINNING, wait_for_samples


def record_service_twice(new_vm, second_from=None):
    """At once and on one CPU, since a machine's speed and its other work change over time."""
    one_cpu = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    vms = [new_vm("+S", "1", *NO_SPINNING, through=FIRST_IN_LINE + one_cpu) for _ in range(2)]
    if second_from:
        vms[1].eval(f'code:add_patha("{second_from}")')
    with (
        beamprof.Profiler(vms[0].pid, rate=3989) as first,
        beamprof.Profiler(vms[1].pid, rate=2711) as second,
    ):
        for vm in vms:
            vm.start("service", "run")
        first.snapshot(reset=True)
        second.snapshot(reset=True)
        wait_for_samples(first, 3000)
        return first.snapshot(), second.snapshot()


def test_a_function_made_twice_as_slow_is_first(new_vm, tmp_path):
    source = (builds.PROGRAMS / "service.erl").read_text()
    moved_and_slower = "\n" * 7 + source.replace("PRICE_STEPS, 10000", "PRICE_STEPS, 20000")
    (tmp_path / "service.erl").write_text(moved_and_slower)
    builds.compile_programs(28, tmp_path, sources=[tmp_path / "service.erl"])

    rows = table(diff(*record_service_twice(new_vm, tmp_path), tmp_path))
    assert rows[0][:2] == ("service:price/2", "more")
    assert not {"service:parse/2", "service:render/2"} & {it[0] for it in rows if it[1] == "more"}


def test_two_runs_of_the_same_program_show_no_significant_change(new_vm, tmp_path):
    result = diff(*record_service_twice(new_vm), tmp_path)
    assert result.stdout.endswith(f"{NO_CHANGE}\n")
    assert {"service:parse/2", "service:price/2"} <= {function for function, *_ in table(result)}
