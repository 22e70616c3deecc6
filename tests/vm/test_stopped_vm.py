"""A VM that cannot run is called stopped: neither running nor idle."""

import contextlib
import json
import os
import secrets
import signal
import time
from pathlib import Path

import beamprof
import pytest
from support import cli, proc
from support.vm import wait_for_samples, wait_until

WORDS = {"signal": "stopped by a signal", "freezer": "stopped in a frozen cgroup"}


@contextlib.contextmanager
def stopped_by_a_signal(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: all(it["State"][0] == "T" for it in proc.thread_statuses(pid)))
        yield "signal"
    finally:
        os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def frozen(pid, kind, option, control, values, report):
    """In a new cgroup below the one that it is in."""
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    mount = next((it[1] for it in mounts if it[2] == kind and option in it[3]), None)
    if mount is None:
        pytest.skip(f"no {kind} freezer is mounted")
    groups = (line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    parent = Path(mount + next(path for _, name, path in groups if name == option))
    group = parent / f"beamprof-test-{secrets.token_hex(4)}"
    group.mkdir()
    try:
        (group / "cgroup.procs").write_text(str(pid))
        (group / control).write_text(values[0])
        wait_until(lambda: report[1] in (group / report[0]).read_text())
        yield "freezer"
    finally:
        (group / control).write_text(values[1])
        (parent / "cgroup.procs").write_text(str(pid))
        group.rmdir()


def frozen_in_v1(pid):
    state = "freezer.state"
    return frozen(pid, "cgroup", "freezer", state, ("FROZEN", "THAWED"), (state, "FROZEN"))


def frozen_in_v2(pid):
    return frozen(pid, "cgroup2", "", "cgroup.freeze", ("1", "0"), ("cgroup.events", "frozen 1"))


@pytest.mark.parametrize("stop", [stopped_by_a_signal, frozen_in_v1, frozen_in_v2])
def test_each_command_says_so_and_leaves_it_stopped(busy_vm, tmp_path, stop):
    target = ["--pid", busy_vm.pid]
    with stop(busy_vm.pid) as kind:
        used = proc.cpu_seconds(busy_vm.pid)
        text = cli.run("dump", *target).stdout
        facts = json.loads(cli.run("dump", *target, "--json").stdout)
        record = cli.run("record", *target, "-d", "0.2", cwd=tmp_path).stderr
        top = cli.run("top", *target, "-d", "0.2").stdout
        with beamprof.Profiler(busy_vm.pid, mode="wall") as wall:
            wait_for_samples(wall, 100)
        assert proc.cpu_seconds(busy_vm.pid) - used < 0.05
        assert beamprof.dump(busy_vm.pid).stopped == kind

    assert WORDS[kind] in text.splitlines()[0]
    assert "running" not in text
    assert facts["stopped"] == kind
    assert WORDS[kind] in record
    assert "idle" not in record
    assert WORDS[kind] in top
    assert any(WORDS[kind] in it for it in wall.profile.warnings)
    assert busy_vm.eval("1 + 1") == 2
    assert beamprof.dump(busy_vm.pid).stopped is None


@pytest.mark.parametrize("options", [{}, {"sampler": "ptrace"}, {"mode": "wall"}], ids=str)
def test_a_stop_in_the_middle_of_a_recording(busy_vm, options):
    with beamprof.Profiler(busy_vm.pid, **options) as profiler:
        wait_for_samples(profiler, 10)
        assert not any("stopped" in it for it in profiler.snapshot().warnings)
        with stopped_by_a_signal(busy_vm.pid):
            time.sleep(1.5)
        wait_for_samples(profiler, 10)
    assert any(WORDS["signal"] in it for it in profiler.profile.warnings)
