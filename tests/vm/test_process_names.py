"""The name that the summary gives a process chooses it in every command."""

import beamprof
import pytest
from support.vm import wait_for_samples

NAME = "fun in chain:forever/1"


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_a_fun_goes_by_its_outermost_function(new_vm, mode):
    vm = new_vm()
    vm.start("chain", "run")
    pid = vm.eval("spawn(fun chain:run/0)")
    vm.await_cpu(0.05)
    with beamprof.Profiler(vm.pid, process=NAME, mode=mode, rate=499) as profiler:
        wait_for_samples(profiler, 30)
    profile = profiler.profile
    assert {it.labels["beam.process.pid"] for it in profile.samples} == {pid}
    assert profile.filter(process=NAME) == profile
    assert not profile.filter(process="erlang:apply/2").samples
    assert [it.pid for it in beamprof.dump(vm.pid, process=NAME).processes] == [pid]
    assert pid not in [it.pid for it in beamprof.dump(vm.pid, process="erlang:apply/2").processes]


def test_intervals_follow_each_other_without_a_gap_or_an_overlap(busy_vm):
    with beamprof.Profiler(busy_vm.pid, rate=999) as profiler:
        wait_for_samples(profiler, 50)
        first = profiler.snapshot(reset=True)
        wait_for_samples(profiler, 100)
    assert profiler.profile.start_ns == first.start_ns + first.duration_ns
    merged = beamprof.Profile.merge([first, profiler.profile])
    assert not merged.warnings
    assert sum(len(it.timestamps_ns) for it in merged.samples) == profiler.sample_count
