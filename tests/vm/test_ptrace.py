"""CPU profiles without eBPF."""

import os
import signal
import subprocess
import time

import beamprof
import pytest
from support import builds, cli, proc, stuck
from support.stacks import Oracle, assert_share, names, of_process
from support.vm import BUSY, wait_for_samples

CHAIN = ("chain:forever/1", "chain:root/1", "chain:middle/1", "chain:loop/2", "chain:leaf/1")


def record(vm, samples):
    with beamprof.Profiler(vm.pid, rate=999, sampler="ptrace") as profiler:
        wait_for_samples(profiler, samples)
    return profiler.profile


def test_a_command_with_no_capabilities(build, code_for, tmp_path):
    work = f"{BUSY}, halt()."
    erl = [*build.erl, "-noshell", "-pa", code_for(build.release), "-eval", work]
    output = tmp_path / "cpu.folded"
    result = cli.run("record", "-r", "499", "-o", output, "--", *erl, through=cli.NO_CAPABILITIES)

    assert result.returncode == 0
    assert "sampled with ptrace" in result.stderr
    stacks = cli.folded(output).items()
    own = [(tuple(it for it in stack if it.startswith("chain:")), n) for stack, n in stacks]
    # As the VM halts, a stack can be marked as failed.
    for (whole, _), (stack, _) in zip(stacks, own, strict=True):
        assert stack == CHAIN[: len(stack)] or whole[0].startswith("[unwind failed"), whole
    assert sum(number for stack, number in own if stack == CHAIN) >= 30


def test_stacks_are_those_of_the_vm(busy_vm, nif_library):
    (chain,) = beamprof.dump(busy_vm.pid, process="chain:run/0").processes
    oracle = Oracle(busy_vm.stacks(chain.pid))
    assert_share(of_process(record(busy_vm, 600), chain.pid), oracle.agrees, at_least=0.99)

    busy_vm.eval("harness:stop()")
    busy_vm.load_nif(nif_library)
    burner = busy_vm.start("erlang", "apply", "fun Burn() -> native:burn(), Burn() end, []")
    assert_share(
        of_process(record(busy_vm, 600), burner),
        lambda it: "serve" in names(it) and "native:burn/0" in names(it),
        at_least=0.8,
    )


def test_samples_stand_for_cpu_time(busy_vm):
    profiler, used = proc.record_beside_cpu_clock(busy_vm.pid, 150, sampler="ptrace")
    profile = profiler.profile
    assert profile.counters.samples * profile.period_ns / 1e9 == pytest.approx(used, rel=0.25)


def test_a_sleeping_thread_is_never_paused(busy_vm, tmp_path):
    stuck.load(busy_vm, stuck.compile_library(tmp_path))
    try:
        busy_vm.eval("stuck:start(dirty_block, 1)")
        stuck.wait_until_in(busy_vm, "dirty_block")
        profile = record(busy_vm, 300)
        assert busy_vm.eval("is_pid(whereis(dirty_block))")
    finally:
        busy_vm.process.kill()
    assert not any("stuck:dirty_block/0" in names(it) for it in profile.samples)


def test_an_existing_process_is_paused_only_when_asked(new_vm, tmp_path):
    vm = new_vm(through=cli.NO_CAPABILITIES)
    vm.start("chain", "run")
    arguments = ["record", "--pid", vm.pid, "-d", "0.5", "-o", tmp_path / "cpu.folded"]

    refused = cli.run(*arguments, through=cli.NO_CAPABILITIES)
    assert refused.returncode == 1
    assert "--sampler ptrace" in refused.stderr
    asked = cli.run(*arguments, "--sampler", "ptrace", through=cli.NO_CAPABILITIES)
    assert asked.returncode == 0
    assert cli.samples_in(tmp_path / "cpu.folded", "chain:root/1") > 0


def test_a_killed_profiler_stops_no_thread_and_loses_no_signal(new_vm, tmp_path):
    """Real-time signals are queued, so each one that is sent must be counted."""
    library = tmp_path / "signals.so"
    compiler = ["g++", "-O2", "-fPIC", "-shared", f"-I{builds.erts(25)}/include"]
    subprocess.run([*compiler, builds.PROGRAMS / "signals.cpp", "-o", library], check=True)
    vm = new_vm()
    assert vm.eval(f'signals:load("{library.with_suffix("")}")') == "ok"
    vm.start("signals", "raise_forever")

    arguments = ["--pid", vm.pid, "--sampler", "ptrace", "-r", "10000", "-o", "cpu.folded"]
    for round in range(12):
        with cli.start("record", *arguments, cwd=tmp_path) as profiler:
            cli.wait_until_sampling(profiler.pid)
            time.sleep(0.05 + round / 200)
            os.kill(profiler.pid, signal.SIGKILL)
        statuses = proc.thread_statuses(vm.pid)
        assert not any("stop" in it["State"] for it in statuses)
        assert {it["TracerPid"] for it in statuses} == {"0"}

    vm.eval("harness:stop()")
    sent, received = vm.eval("signals:counts()")
    assert received == sent > 10_000


def test_a_vm_that_is_killed_while_it_is_sampled_can_end(busy_vm):
    with beamprof.Profiler(busy_vm.pid, rate=10_000, sampler="ptrace") as profiler:
        wait_for_samples(profiler, 100)
        busy_vm.process.kill()
        assert busy_vm.process.wait(20) == -signal.SIGKILL
        assert profiler.wait(20)
