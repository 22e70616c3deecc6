"""One process that holds a scheduler, and a scheduler that is kept from its CPU."""

import os
import re
import statistics
from pathlib import Path

import beamprof
import pytest
from beamprof._analysis.findings.profile import findings
from support import cli
from support.builds import line_of
from support.proc import pin
from support.slowness import (
    check_a_scan_of_the_mailbox,
    check_that_planted_stalls_are_found,
    record_planted,
    stalls_of,
)
from support.vm import FIRST_IN_LINE, NO_SPINNING, wait_for_samples

MS = 10**6


@pytest.fixture
def nif_vm(new_vm, nif_library):
    def start(through=(), **options):
        vm = new_vm(*NO_SPINNING, through=[*FIRST_IN_LINE, *through], **options)
        vm.load_nif(nif_library)
        return vm

    return start


def functions(stall):
    return [frame["function"] for frame in stall["stack"]]


def test_stalls_of_50_ms_are_found_saved_and_reported(nif_vm, build, tmp_path, worker_id):
    # On every CPU, a load of this priority would starve the profiler and the other tests.
    cpus = sorted(os.sched_getaffinity(0))
    cpu = cpus[-1] if worker_id == "gw1" else cpus[0]
    vm = nif_vm(["taskset", "-c", str(cpu)], variant=build)
    vm.start("stallers", "calm")
    profile = check_that_planted_stalls_are_found(vm)
    vm.close()
    found = [it for it in stalls_of(profile) if it["name"] == "rare"]
    assert 40 * MS < statistics.median(it["cpu_ns"] for it in found) < 62 * MS
    assert all(it["cpu_ns"] <= it["duration_ns"] for it in found)
    assert profile.start_ns < found[0]["start_ns"] < profile.start_ns + profile.duration_ns

    profile.save(tmp_path / "stalls.pb.gz")
    assert stalls_of(beamprof.Profile.load(tmp_path / "stalls.pb.gz")) == stalls_of(profile)
    first, *others = cli.run("report", tmp_path / "stalls.pb.gz").stdout.splitlines()
    place = f"native:hold/1 from stallers.erl:{line_of('stallers.erl', '% call')}"
    assert re.match(
        rf"\* rare <\S+> held a normal scheduler {len(found)} times, .* {place}: ", first
    )
    assert any(re.search(rf"^ +{len(found)} .* normal +rare .* nif: {place}$", it) for it in others)


@pytest.mark.parametrize("sampler", ["ebpf", "ptrace"])
def test_a_bif_that_does_not_yield(nif_vm, sampler):
    profile = record_planted(nif_vm(), 3, "stallers, hash", 25, sampler=sampler)
    found = [(it["activity"], *functions(it)[:2]) for it in stalls_of(profile)]
    assert found == [("bif", "erlang:phash/2", "stallers:hash/1")] * 3


def test_a_long_gc_and_a_dirty_nif_hold_dirty_schedulers(nif_vm):
    vm = nif_vm()
    collections = stalls_of(record_planted(vm, 3, "stallers, collect", 4_000_000))
    assert [(it["activity"], it["scheduler"]) for it in collections[-3:]] == [
        ("gc", "dirty_cpu")
    ] * 3

    profile = record_planted(vm, 3, "native, dirty_hold", 120)
    assert [(it["activity"], it["scheduler"]) for it in stalls_of(profile)] == [
        ("nif", "dirty_cpu")
    ] * 3
    assert findings(profile) == []


def test_the_threshold_can_be_set(nif_vm):
    vm = nif_vm()
    assert stalls_of(record_planted(vm, 3, "native, hold", 60, stall_threshold=0.2)) == []
    short = record_planted(vm, 9, "native, hold", 18, stall_threshold="10ms", rate=999)
    assert len([it for it in stalls_of(short) if "native:hold/1" in functions(it)]) == 9


def test_a_nif_that_sleeps_is_found_in_wall_mode(nif_vm):
    profile = record_planted(nif_vm(), 3, "native, nap", 400, mode="wall", process="rare")
    found = stalls_of(profile)
    assert [functions(it)[:2] for it in found] == [["native:nap/1", "stallers:call/3"]] * 3
    assert all(it["cpu_ns"] < 20 * MS < 100 * MS < it["duration_ns"] for it in found)
    assert [it.kind for it in findings(profile)] == ["stall"]


def test_a_calm_load_has_none_on_a_crowded_cpu_and_the_wait_is_reported(new_vm, build, tmp_path):
    cpu = min(os.sched_getaffinity(0))
    vms = [new_vm("+S", "2:2", *NO_SPINNING, variant=build) for _ in range(2)]
    for vm in vms:
        vm.start("stallers", "calm")
        vm.await_cpu(0.1)
        pin(vm.pid, cpu)
    profile = vms[0].record(150, rate=99)
    assert (stalls_of(profile), findings(profile)) == ([], [])

    profile.save(tmp_path / "calm.pb.gz")
    summary = cli.run("report", tmp_path / "calm.pb.gz").stdout
    assert int(re.search(r"waited for a CPU for \S+ s, (\d+)% of the time", summary)[1]) >= 45


@pytest.fixture
def quota(new_vm):
    """Puts a VM into a cgroup that has a fifth of a core."""
    root = Path("/sys/fs/cgroup")
    is_version_2 = (root / "cgroup.controllers").exists()
    parent = root if is_version_2 else root / "cpu"
    group = parent / f"beamprof-test-{os.getpid()}"
    group.mkdir()
    (group / ("cpu.max" if is_version_2 else "cpu.cfs_quota_us")).write_text("20000")
    yield lambda vm: (group / "cgroup.procs").write_text(str(vm.pid))
    for pid in (group / "cgroup.procs").read_text().split():
        (parent / "cgroup.procs").write_text(pid)
    group.rmdir()


def test_a_quota_is_named_and_the_code_is_not_blamed(new_vm, quota):
    vm = new_vm(*NO_SPINNING)
    vm.start("stallers", "calm")
    vm.await_cpu(0.1)
    quota(vm)
    with beamprof.Profiler(vm.pid) as profiler:
        wait_for_samples(profiler, 40)
    (found,) = findings(profiler.profile)
    assert (found.kind, stalls_of(profiler.profile)) == ("throttling", [])
    assert "used up its cgroup's CPU quota" in found.text


def test_top_leads_with_a_stall(nif_vm):
    vm = nif_vm()
    vm.eval("spawn(stallers, plant, [1000, {native, hold}, 120])")
    lines = cli.run("top", "--pid", vm.pid, "--duration", 2).stdout.splitlines()
    second_lines = [lines[place + 1] for place, it in enumerate(lines) if "of a core" in it]
    assert re.match(r"\* rare <\S+> held a normal scheduler", second_lines[-1])


@pytest.mark.every_build
def test_a_scan_of_the_mailbox_is_charged_to_its_receive(new_vm, variant):
    check_a_scan_of_the_mailbox(new_vm(variant=variant))
