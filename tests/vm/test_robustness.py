"""The profiler or its VM ends, stops or moves at a bad moment."""

import contextlib
import os
import random
import signal
import threading
import time

import beamprof
import pytest
from support import bpf, cli, proc
from support.stacks import count, within
from support.vm import wait_for_samples, wait_until


def assert_unharmed(vm):
    statuses = proc.thread_statuses(vm.pid)
    assert {it["TracerPid"] for it in statuses} == {"0"}
    assert not any("stop" in it["State"] for it in statuses)
    assert vm.eval("lists:sum(lists:seq(1, 100))") == 5050


@pytest.mark.soak
@pytest.mark.parametrize("sampler", ["ebpf", "ptrace"])
def test_a_killed_profiler_leaves_nothing_behind(busy_vm, tmp_path, is_soak, sampler):
    arguments = ["--pid", busy_vm.pid, "--sampler", sampler, "-r", 4999, "-o", "cpu.folded"]
    chance, held = random.Random(1), set()
    for turn in range(100 if is_soak else 8):
        with cli.start("record", *arguments, cwd=tmp_path) as profiler:
            # Half of them are killed on their way there.
            if turn % 2:
                cli.wait_until_sampling(profiler.pid)
            time.sleep(chance.uniform(0, 0.4))
            held |= bpf.objects_of(profiler.pid)
            profiler.kill()
        assert profiler.returncode == -signal.SIGKILL
        assert_unharmed(busy_vm)
    assert {kind for kind, _ in held} == ({"prog_id", "map_id"} if sampler == "ebpf" else set())
    wait_until(lambda: not any(bpf.exists(*it) for it in held))


@pytest.mark.soak
@pytest.mark.parametrize(
    "how", [["--sampler", "ebpf"], ["--sampler", "ptrace"], ["--mode", "wall"]]
)
def test_a_vm_that_is_killed_during_attach(new_vm, is_soak, how):
    options = {how[0].removeprefix("--"): how[1]}
    started = time.monotonic()
    with beamprof.Profiler(new_vm().pid, **options):
        attach_seconds = time.monotonic() - started

    turns, refusals = 60 if is_soak else 6, []
    for turn in range(turns):
        vm = new_vm("+S", "1")
        with _killed_after(vm, attach_seconds * turn / turns):
            try:
                with beamprof.Profiler(vm.pid, **options) as profiler:
                    assert profiler.wait(20)
            except beamprof.BeamprofError as error:
                refusals.append(str(error))
    assert refusals
    assert all(it.startswith("no process has pid") for it in refusals), refusals


@contextlib.contextmanager
def _killed_after(vm, seconds):
    killer = threading.Timer(seconds, vm.process.kill)
    killer.start()
    try:
        yield
    finally:
        killer.join()


@pytest.mark.soak
def test_a_vm_that_is_killed_during_symbolization(new_vm, is_soak):
    """Names that can no longer be read are marked, and those that could be are right."""
    chance = random.Random(1)
    for _ in range(30 if is_soak else 3):
        vm = new_vm()
        vm.start("workloads", "compile")
        vm.start("chain", "run")
        with beamprof.Profiler(vm.pid, rate=7993) as profiler:
            wait_for_samples(profiler, 1000)
            with _killed_after(vm, chance.uniform(0, 0.05)):
                profile = profiler.stop()
        assert count(profile.samples) == profile.counters.samples >= 1000
        assert count(within(profile, "[unknown]")) == profile.counters.unknown
        assert within(profile, "chain:root/1")


def test_samples_that_overflow_the_ring_are_counted(new_vm, tmp_path):
    vm = new_vm()
    vm.start("traps", "deep", "200, mutual")
    output = tmp_path / "cpu.pb.gz"
    profiler = cli.start("record", "--pid", vm.pid, "-r", 9973, "-o", output)
    cli.wait_until_sampling(profiler.pid)
    with bpf.counter(profiler.pid, "TAKEN") as taken, bpf.counter(profiler.pid, "LOST") as lost:
        profiler.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: lost() > 1000)
        finally:
            profiler.send_signal(signal.SIGCONT)
        kept_by_then = taken() - lost()
        wait_until(lambda: taken() - lost() > kept_by_then + 1000)
        profiler.send_signal(signal.SIGINT)
        result = cli.finish(profiler)
        counters = beamprof.Profile.load(output).counters
        assert counters.samples + counters.lost == taken()
    assert result.returncode == 0
    assert f"{counters.lost:,}" in result.stdout + result.stderr
    assert_unharmed(vm)


def test_a_vm_that_moves_to_a_cpu_that_the_profiler_may_not_use(busy_vm, tmp_path):
    first, *_, last = sorted(os.sched_getaffinity(0))
    proc.pin(busy_vm.pid, first)
    arguments = ["--pid", busy_vm.pid, "-r", 999, "-o", tmp_path / "cpu.folded"]
    profiler = cli.start("record", *arguments, through=["taskset", "-c", first])
    cli.wait_until_sampling(profiler.pid)
    proc.pin(busy_vm.pid, last)
    busy_vm.eval("harness:stop()")
    busy_vm.start("workloads", "ets")
    with bpf.counter(profiler.pid, "TAKEN") as taken:
        goal = taken() + 500
        wait_until(lambda: taken() > goal)
    profiler.send_signal(signal.SIGINT)
    assert cli.finish(profiler).returncode == 0
    assert cli.samples_in(tmp_path / "cpu.folded", "workloads:root/1") > 100
