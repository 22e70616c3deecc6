"""What the time was spent on, on every release, stripped or not."""

import statistics

import beamprof
import pytest
from support import cli
from support.stacks import (
    assert_share,
    count,
    labelled,
    names,
    of_process,
    share_of_activity,
    within,
)
from support.vm import FIRST_IN_LINE, NO_SPINNING, wait_for_samples, wait_until


def is_doing(activity):
    return lambda sample: sample.labels["beam.activity"] == activity


def test_erlang_bifs_nifs_and_ports(new_vm, build, nif_library):
    vm = new_vm(variant=build)
    vm.load_nif(nif_library)
    with beamprof.Profiler(vm.pid, rate=vm.rate) as profiler:
        for workload in [
            ("chain", "run"),
            ("workloads", "bif"),
            ("workloads", "nif", "burn"),
            ("workloads", "dirty_nif"),
        ]:
            vm.start(*workload)
            wait_for_samples(profiler, 700)
            vm.eval("harness:stop()")
    profile = profiler.profile
    assert_share(within(profile, "chain:leaf/1"), is_doing("erlang"), 0.95, of_at_least=50)
    assert_share(within(profile, "erlang:phash/2"), is_doing("bif"), 0.98, of_at_least=50)
    assert_share(within(profile, "serve"), is_doing("nif"), 1)
    assert_share(
        within(profile, "dirty"),
        lambda it: it.labels["beam.process.initial_call"] == "workloads:dirty_nif/0",
        1,
    )

    vm.start("crowd", "port")
    profile = vm.record(2000)
    in_sockets = [
        it for it in profile.samples if {"tcp_sendmsg", "tcp_recvmsg"} & set(names(it, "kernel"))
    ]
    assert_share(in_sockets, is_doing("port"), 0.99, of_at_least=100)


def test_a_dirty_nif_keeps_its_name_after_its_process_is_killed(new_vm, build, nif_library):
    vm = new_vm(variant=build)
    vm.load_nif(nif_library)
    pid = vm.start("native", "dirty_hold", "60000")
    wait_until(lambda: beamprof.dump(vm.pid, process=pid).processes[0].status == "running")
    vm.eval("harness:stop()")
    in_nif = within(vm.record(600), "serve")
    vm.process.kill()
    assert_share(in_nif, is_doing("nif"), 1)
    assert_share(in_nif, lambda it: "native:dirty_hold/1" in names(it), 1)


def gc_shares(vm, profiler):
    """The profiler's and msacc's, over the same third of a second."""
    profiler.snapshot(reset=True)
    vm.eval("erlang:system_flag(microstate_accounting, reset)")
    wait_for_samples(profiler, 600)
    threads = vm.eval(
        "[maps:to_list(C) || #{counters := C} <- erlang:statistics(microstate_accounting)]"
    )
    ours = share_of_activity(profiler.snapshot(), "gc")
    states = [(state, time) for thread in threads for state, time in thread if state != "sleep"]
    theirs = sum(time for state, time in states if state == "gc") / sum(time for _, time in states)
    return ours, theirs


def test_the_gc_share_is_that_of_microstate_accounting(new_vm, build):
    # msacc goes by the wall clock, so it is a measure of CPU time only while no thread waits for
    # a CPU. The flags and the priority see to that, and the median passes over a machine's stall.
    vm = new_vm(*NO_SPINNING, variant=build, through=FIRST_IN_LINE)
    vm.start("crowd", "churn")
    vm.eval("erlang:system_flag(microstate_accounting, true)")
    with beamprof.Profiler(vm.pid, rate=1999) as profiler:
        shares = [gc_shares(vm, profiler) for _ in range(9)]

    print(*(f"gc {ours:.3f} msacc {theirs:.3f}" for ours, theirs in shares), sep="\n")
    assert statistics.median(theirs for _, theirs in shares) > 0.2
    assert abs(statistics.median(ours - theirs for ours, theirs in shares)) <= 0.05


def test_collecting_a_million_key_map_is_charged_to_its_owner(new_vm, build):
    vm = new_vm(variant=build)
    owner, bystander = vm.start("crowd", "big_map"), vm.start("chain", "run")
    wait_until(lambda: vm.eval("whereis(map_owner)") == owner)
    profile = vm.record(3000)

    def is_the_owners(sample):
        is_dirty = any(kind in sample.labels["thread.name"] for kind in ("dirty_cpu", "dcpus"))
        return is_dirty and sample.labels["beam.process.name"] == "map_owner"

    assert_share(labelled(profile, "beam.activity", "gc"), is_the_owners, 0.99)
    assert_share(of_process(profile, owner), lambda it: "crowd:collect/1" in names(it), 0.98)
    assert not any(is_doing("gc")(sample) for sample in of_process(profile, bystander))


def lightly_loaded_vm(new_vm, flags, variant=None):
    # It needs a CPU to spin on, whatever other tests do.
    vm = new_vm("+S", "2:2", *flags, variant=variant, through=FIRST_IN_LINE)
    vm.start("crowd", "light")
    return vm


def test_a_light_load_shows_busy_wait_unless_it_is_turned_off(new_vm, build):
    shares = []
    for flags in ([], NO_SPINNING[:2]):
        with lightly_loaded_vm(new_vm, flags, build) as vm:
            profile = vm.record(1000, rate=9973)
        shares.append(share_of_activity(profile, "busy_wait"))
        assert not any(
            "beam.process.pid" in it.labels
            for it in labelled(profile, "beam.activity", "busy_wait")
        )
    print("busy_wait", shares)
    assert shares[0] > 0.3
    assert shares[1] < 0.03


@pytest.mark.parametrize("flags", [[], NO_SPINNING], ids=["default", "off"])
def test_the_hint_about_spinning(new_vm, tmp_path, flags):
    vm = lightly_loaded_vm(new_vm, flags)
    result = cli.run("record", "-p", vm.pid, "-d", "1", "-r", "4999", "-o", tmp_path / "cpu.pb.gz")
    assert ("+sbwt none" in result.stdout) == (not flags)


def test_a_thread_that_is_no_scheduler_is_other(new_vm, nif_library):
    vm = new_vm()
    vm.load_nif(nif_library)
    vm.start("workloads", "nif", "in_thread")
    samples = labelled(vm.record(500), "thread.name", "own_thread")
    assert count(samples) > 300
    assert {(it.labels["beam.activity"], it.labels.get("beam.process.pid")) for it in samples} == {
        ("other", None)
    }
