"""Wall-clock profiles, against the times that the processes measure themselves."""

import contextlib
import functools
import os
import re
import time
from statistics import median

import beamprof
import pytest
from support import builds, cli, stuck
from support.stacks import assert_share, count, labelled, names, within
from support.vm import NO_SPINNING, Variant, wait_for_samples, wait_until

STATUS = "beam.process.status"


@pytest.fixture
def punctual_vm(new_vm):
    """Its timers end on time, whatever other tests do."""
    return functools.partial(new_vm, *NO_SPINNING, through=["nice", "-n", "-10"])


@contextlib.contextmanager
def ahead_of_the_vm():
    """Threads inherit it. A profiler that waits for the VM's CPU sees it mostly at rest."""
    before = os.getpriority(os.PRIO_PROCESS, 0)
    os.setpriority(os.PRIO_PROCESS, 0, -20)
    try:
        yield
    finally:
        os.setpriority(os.PRIO_PROCESS, 0, before)


def record(vm, process, seconds, **options):
    """With the share of its time that the process says it spent in its first place."""
    wait_until(lambda: vm.eval(f"ets:whereis({process}) =/= undefined"))
    profiler = beamprof.Profiler(vm.pid, mode="wall", process=process, **options)
    with ahead_of_the_vm(), profiler:
        before = vm.eval(f"waiter:times({process})")
        time.sleep(seconds)
        # On a slow machine the rate is lowered.
        wait_until(lambda: profiler.sample_count >= 800)
        after = vm.eval(f"waiter:times({process})")
    first, second = (late - early for early, late in zip(before, after, strict=True))
    return profiler.profile, first / (first + second)


def share_within(profile, function):
    return count(within(profile, function)) / profile.counters.samples


def test_a_process_that_waits_three_to_one(punctual_vm, build):
    vm = punctual_vm(variant=build)
    vm.start("waiter", "three_to_one")
    # The median passes over a stall of the machine, which stops the profiler or the VM.
    rounds = [record(vm, "client", 2, rate=499) for _ in range(3)]
    assert median(measured for _, measured in rounds) == pytest.approx(0.75, abs=0.05)
    asking_errors = [share_within(it, "waiter:ask/1") - measured for it, measured in rounds]
    resting_errors = [share_within(it, "waiter:rest/0") - (1 - measured) for it, measured in rounds]
    print("against its own clock:", asking_errors, resting_errors)
    assert max(median(map(abs, it)) for it in (asking_errors, resting_errors)) <= 0.03

    profile = beamprof.Profile.merge(it for it, _ in rounds)
    total, asking = profile.counters.samples, within(profile, "waiter:ask/1")
    assert profile.mode == "wall"
    assert total * profile.period_ns == pytest.approx(profile.duration_ns, rel=0.05)
    assert count(labelled(profile, "beam.process.name", "client")) == total

    asked_at = ("waiter:ask/1", builds.line_of("waiter.erl", "% ask"))
    waiting = [it for it in asking if it.labels[STATUS] == "waiting"]
    assert count(waiting) > 0.8 * count(asking)
    assert_share(
        waiting,
        lambda it: (
            names(it)[:2] == ["gen:do_call/4", "gen_server:call/2"]
            and stuck.places(it.stack)[2] == asked_at
        ),
        at_least=1,
    )


@pytest.mark.parametrize("sampler", ["auto", "ebpf"])
def test_a_process_that_runs_and_waits(punctual_vm, sampler):
    vm = punctual_vm()
    vm.start("waiter", "half_busy")
    profile, measured = record(vm, "half_busy", 3, rate=299, sampler=sampler)

    running = labelled(profile, STATUS, "running")
    working = count(running) + count(labelled(profile, STATUS, "runnable"))
    print(f"{count(running)} running and {working} working of {profile.counters.samples}")
    assert working / profile.counters.samples == pytest.approx(measured, abs=0.1)
    if sampler == "ebpf":
        assert {tuple(names(it)) for it in running} == {("[unwind failed: thread not paused]",)}
    else:
        assert_share(
            running,
            lambda it: "waiter:repeat/3" in names(it) and "beam.activity" in it.labels,
            at_least=0.97,
            of_at_least=200,
        )
        assert count(within(profile, "chain:root/1")) > 0.7 * count(running)


def test_short_lived_processes_are_found_by_initial_call(punctual_vm):
    vm = punctual_vm("+P", "32768")
    with beamprof.Profiler(vm.pid, mode="wall", process="waiter:request/0") as profiler:
        vm.start("waiter", "requests")
        profiler.snapshot(reset=True)
        time.sleep(2)
    profile = profiler.profile

    waited = count(within(profile, "waiter:rest/0")) * profile.period_ns
    assert 0.7 < waited / profile.duration_ns < 1.05
    assert len({it.labels["beam.process.pid"] for it in profile.samples}) > 30


BOSS = "waiter:boss/1"


@pytest.mark.parametrize("is_narrowed", [False, True], ids=["all", "narrowed"])
@pytest.mark.parametrize("worker", ["waiter:brief/0", "waiter:brief_wait/1"])
def test_workers_that_live_under_a_millisecond(punctual_vm, worker, is_narrowed):
    vm = punctual_vm("+S", "1", "+P", "32768")
    vm.start("waiter", "boss", worker.removeprefix("waiter:").partition("/")[0])
    process = [BOSS, worker] if is_narrowed else None
    profiler = beamprof.Profiler(vm.pid, mode="wall", process=process, rate=499)
    with ahead_of_the_vm(), profiler:
        wait_for_samples(profiler, 1500 if is_narrowed else 30_000)
    profile = profiler.profile

    boss, workers = (labelled(profile, "beam.process.initial_call", it) for it in (BOSS, worker))
    lost = profile.counters.lost
    print(f"boss {count(boss)}, workers {count(workers)}, lost {lost}")
    assert 0.85 < (count(workers) + lost) / count(boss) < 1.1
    is_warned = any("short-lived processes" in it for it in profile.warnings)
    assert is_warned or count(workers) > 0.85 * count(boss)
    if worker == "waiter:brief/0":
        assert count(within(profile, worker)) > 0.8 * count(boss)


def test_all_processes_within_the_stated_cost(new_vm):
    vm = new_vm()
    vm.eval("zoo:crowd(5000)")
    with beamprof.Profiler(vm.pid, mode="wall") as profiler:
        started = time.process_time(), time.monotonic()
        time.sleep(3)
        cost = (time.process_time() - started[0]) / (time.monotonic() - started[1])
    profile = profiler.profile

    # The first tick and what was saved up weigh more in so short a recording.
    assert cost < 0.15
    (warning,) = profile.warnings
    assert re.match(r"the rate was lowered from 99 to [\d.]+ Hz.* 10% of one CPU", warning)
    crowd = labelled(profile, "beam.process.initial_call", "zoo:wait/0")
    assert len({it.labels["beam.process.pid"] for it in crowd}) == 5000
    assert count(crowd) * profile.period_ns / 5000 == pytest.approx(profile.duration_ns, rel=0.35)


def test_the_command_line(new_vm, tmp_path):
    vm = new_vm(variant=Variant(27))
    vm.start("waiter", "three_to_one")
    target = ["record", "--mode", "wall", "--pid", vm.pid, "-d", "0.5"]
    outputs = ["-o", "wall.pb.gz", "-o", "wall.folded", "-o", "wall.html"]
    result = cli.run(*target, *outputs, cwd=tmp_path)

    assert result.returncode == 0
    assert "waiting" in result.stdout
    assert cli.samples_in(tmp_path / "wall.folded", "gen_server:call/2") > 0
    assert "wall/nanoseconds" in cli.pprof(tmp_path / "wall.pb.gz", "-raw")
    assert STATUS in cli.pprof(tmp_path / "wall.pb.gz", "-tags")

    nobody = cli.run(*target, "--process", "nobody", cwd=tmp_path)
    assert "there was no process called 'nobody'" in nobody.stderr
