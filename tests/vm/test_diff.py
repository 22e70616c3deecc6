"""`beamprof diff` on recordings of real programs."""

import contextlib
import itertools
import os
import re
from concurrent.futures import ThreadPoolExecutor

import beamprof
import pytest
from support import systems
from support.diffs import diff
from support.vm import Variant, Vm, wait_for_samples

ONE_CPU = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
ERL = [*ONE_CPU, *Variant(28).erl, "+S", "1"]
ORDERS = 2500


def record_job(code, effort, rate, orders=ORDERS):
    command = [*ERL, "-noshell", "-pa", code, "-eval", f"till:job({orders}, {effort})"]
    with beamprof.Profiler(command=command, rate=rate) as profiler:
        profiler.wait()
    return profiler.profile


def record(code, setting, effort, rate, samples):
    if setting == "job":
        return record_job(code, effort, rate)
    with Vm(ERL, code) as vm:
        vm.start("till", setting, effort)
        return vm.record(samples, rate)


def one_after_another(code, setting, effort, count):
    """At several rates and lengths, and every other one beside a busy loop on its core."""
    busy_loop = [*ONE_CPU, "sh", "-c", "while :; do :; done"]
    for it in range(count):
        with systems.running(busy_loop) if it % 2 else contextlib.nullcontext():
            yield record(code, setting, effort, (2999, 4999, 7993)[it % 3], 4000 + 500 * (it % 4))


def at_once(code, setting):
    """On one core, so that all meet the same speed of the machine."""
    plans = (100, 2999, 4000), (100, 2503, 3000), (200, 1999, 3000)
    with ThreadPoolExecutor() as pool:
        *unchanged, slower = pool.map(lambda it: record(code, setting, *it), plans)
    return unchanged, [slower]


@pytest.mark.soak
@pytest.mark.timeout(900)
@pytest.mark.parametrize("setting", ["steady", "closed_loop", "job"])
def test_only_the_slower_function_is_named_and_unchanged_code_passes(setting, code_for, is_soak):
    code = code_for(28)
    if is_soak:
        unchanged = list(one_after_another(code, setting, 100, 11))
        slower = list(one_after_another(code, setting, 150, 4))
    else:
        unchanged, slower = at_once(code, setting)

    def compared(pairs):
        return [beamprof.diff(old, new, fail_on="10%") for old, new in pairs]

    def is_found(result):
        named = [(it.function, it.verdict) for it in result.functions]
        named = [it for it in named if it[1] in ("more", "less")]
        return named == [("till:price/2", "more")] and not result.gate.passed

    same = compared(itertools.permutations(unchanged, 2))
    changed = compared(itertools.product(unchanged, slower))
    passed, found = sum(it.gate.passed for it in same), sum(map(is_found, changed))
    print(f"{setting}: {passed} of {len(same)} passed, {found} of {len(changed)} found")
    assert {it.basis for it in same} == {"run" if setting == "job" else "proportions"}
    assert passed >= 0.99 * len(same), [it.conclusion for it in same if not it.gate.passed]
    assert found == len(changed), [it.conclusion for it in changed if not is_found(it)]
    assert re.match(r"till:price/2 takes [\d.]+ times .* at till\.erl:", changed[0].conclusion)


def test_a_job_that_does_three_times_its_work_fails_the_gate(code_for, tmp_path):
    old, new = (record_job(code_for(28), 100, 4999, orders) for orders in (500, 1500))
    result = diff(old, new, tmp_path, "--fail-on", "10%")
    assert result.returncode == 3
    assert "till:price/2" in result.stderr


def test_a_command_that_is_still_running_is_no_whole_run(code_for):
    command = [*ERL, "-noshell", "-pa", code_for(28), "-eval", "till:closed_loop(100)"]
    with beamprof.Profiler(command=command, rate=4999) as profiler:
        wait_for_samples(profiler, 500)
    profiler.child.kill()
    profiler.child.wait()
    assert beamprof.diff(profiler.profile, profiler.profile).basis == "proportions"
