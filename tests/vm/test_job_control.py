"""Whatever stops beamprof, or the program that it is part of, no thread of the VM stays paused."""

import contextlib
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import beamprof
import pytest
from support import builds, cli, proc
from support.suspensions import count_left_paused
from support.vm import wait_for_samples, wait_until

# One dump is over in a moment, so the command runs again and again.
DUMPS = """
import sys
from beamprof._cli.main import main
while True:
    main(["dump", "--pid", sys.argv[1]])
"""
# It has the signals' default actions, and a thread that keeps the allocator's locks busy.
HOST = """
import sys, beamprof
with beamprof.Profiler(int(sys.argv[1]), sampler="ptrace", rate=4999):
    while True:
        [bytes(100_000) for _ in range(100)]
"""
RECORD = [*cli.BEAMPROF, "record", "-o", "profile.folded"]
COMMANDS = {
    "ptrace": [*RECORD, "--sampler", "ptrace", "-r", "4999", "--pid"],
    "wall": [*RECORD, "--mode", "wall", "--process", "chain:run/0", "-r", "999", "--pid"],
    "top": [*cli.BEAMPROF, "top", "--sampler", "ptrace", "-r", "4999", "--pid"],
    "dump": [sys.executable, "-c", DUMPS],
    "embedded": [sys.executable, "-c", HOST],
}


@contextlib.contextmanager
def pausing(name, vm, directory):
    """The command as a shell's job, from its first pause on."""
    words = [*COMMANDS[name], str(vm.pid)]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen(words, cwd=directory, process_group=0, **quiet) as job:
        try:
            wait_until(lambda: any(it["TracerPid"] != "0" for it in proc.thread_statuses(vm.pid)))
            yield job
        finally:
            job.kill()


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return {int(child) for it in lists for child in it.read_text().split()}


@pytest.mark.soak
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", COMMANDS)
def test_no_suspension_leaves_a_thread_paused(name, busy_vm, tmp_path, is_soak):
    at_random, aimed = (1000, 100) if is_soak else (16, 16)
    with pausing(name, busy_vm, tmp_path) as job:
        assert count_left_paused(job.pid, busy_vm.pid, at_random=at_random, aimed=aimed) == 0


@pytest.mark.soak
@pytest.mark.timeout(900)
def test_nor_where_only_an_ancestor_may_trace(busy_vm, tmp_path, is_soak, monkeypatch):
    library, source = tmp_path / "ancestors_only.so", builds.PROGRAMS / "ancestors_only.cpp"
    subprocess.run(["g++", "-fPIC", "-shared", source, "-o", library], check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
    with pausing("embedded", busy_vm, tmp_path) as job:
        at_random = 1000 if is_soak else 16
        assert count_left_paused(job.pid, busy_vm.pid, at_random=at_random, aimed=16) == 0
        tracers = wait_until(
            lambda: {int(it["TracerPid"]) for it in proc.thread_statuses(busy_vm.pid)} - {0}
        )
        assert tracers <= set(proc.threads(job.pid))


def test_the_helper_ends_with_a_killed_profiler(busy_vm, tmp_path):
    with pausing("ptrace", busy_vm, tmp_path) as job:
        cli.wait_until_sampling(job.pid)
        (helper,) = wait_until(lambda: children(job.pid))
        handle = os.pidfd_open(helper)
    try:
        assert select.select([handle], [], [], 20)[0]
    finally:
        os.close(handle)


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL])
def test_sampling_goes_on_after_a_signal_to_the_helper(busy_vm, number):
    others = children(os.getpid())
    with beamprof.Profiler(busy_vm.pid, sampler="ptrace", rate=999) as profiler:
        wait_for_samples(profiler, 20)
        (helper,) = children(os.getpid()) - others
        os.kill(helper, number)
        wait_for_samples(profiler, 200)
    assert children(os.getpid()) == others


def test_a_host_sees_no_child_and_gets_no_sigchld(busy_vm):
    host = """
import os, signal, sys, beamprof
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
with beamprof.Profiler(int(sys.argv[1]), sampler="ptrace", rate=999) as profiler:
    while profiler.sample_count < 100:
        try:
            sys.exit(f"it has a child: {os.waitpid(-1, os.WNOHANG)}")
        except ChildProcessError:
            profiler.wait(0.001)
beamprof.dump(int(sys.argv[1]))
assert not signal.sigpending()
"""
    subprocess.run([sys.executable, "-c", host, str(busy_vm.pid)], check=True, timeout=60)
