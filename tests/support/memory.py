"""Checks of memory figures against the VM's own answers, for live VMs, cores and the guest."""

import json
import re
import subprocess
from pathlib import Path

import beamprof

from support import stuck
from support.vm import wait_until

MB = 1_000_000
TABLES = ["plain_set", "plain_bag", "plain_duplicates", "plain_tree", "counted_set", "counted_tree"]
TABLES += ["packed_set"]
BINARIES = {
    "with_heap": 0,
    "with_binaries": 3 * MB,
    "queued_on_heap": MB,
    "queued_off_heap": MB,
    "first_sharer": 2 * MB,
}


def is_close(figure, truth):
    return figure is not None and abs(figure - truth) <= 0.03 * truth


def resident(pid):
    return 1024 * int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def named(rows):
    return {it.name: it for it in rows}


def small_vm(new_vm, variant, *flags):
    """One whose core is small."""
    through = ["env", "MALLOC_ARENA_MAX=1"]
    return new_vm(*stuck.SMALL_VM, *flags, variant=variant, through=through)


def core_of(vm, directory):
    subprocess.run(
        ["gcore", "-o", directory / "core", str(vm.pid)], check=True, capture_output=True
    )
    return directory / f"core.{vm.pid}"


class Answers:
    """What a VM with `holders:variety()` says. Read it right afterwards."""

    def __init__(self, vm, directory):
        path = directory / "answers.json"
        ask = "[erlang:memory([total, processes, binary, ets, code]) | [erlang:system_info(It) || It <- [atom_count, atom_limit]]]"  # noqa: E501
        # From OTP 28 on, a supervisor hibernates a second after its last work.
        vm.eval("timer:sleep(1500)")
        # The first round loads the code that answers.
        for _ in range(2):
            # The garbage of the processes that load code shares the modules' binaries.
            vm.eval("[garbage_collect(whereis(It)) || It <- [code_server, erl_prim_loader]]")
            vm.eval(f'holders:answers("{path}"), timer:sleep(200)')
            split, self.atom_count, self.atom_limit = vm.eval(ask)
        processes, tables, self.term_bytes = json.loads(path.read_text())
        self.split, self.processes = dict(split), dict(processes)
        self.tables = sorted((*it[:4], 8 * it[4]) for it in tables)

    def check_dump(self, dump):
        assert not dump.partial, dump.warnings
        # These have worked since, to bring the answers.
        moved = {it.pid for it in dump.processes if is_for_io(it)}
        compared = [it for it in dump.processes if it.pid in self.processes.keys() - moved]
        assert len(compared) > 530
        wrong = [
            (it.pid, it.name, it.memory_bytes, self.processes[it.pid])
            for it in compared
            if not is_close(it.memory_bytes, self.processes[it.pid])
        ]
        assert not wrong, wrong
        processes = named(dump.processes)
        assert {name: processes[name].binary_bytes for name in BINARIES} == BINARIES
        assert 200_000 <= processes["with_appended"].binary_bytes <= 400_000
        tables = [(it.name, it.owner, it.type, it.size, it.memory_bytes) for it in dump.tables]
        assert sorted(tables) == self.tables, set(tables) ^ set(self.tables)
        for name in ("total", "processes", "binary", "ets"):
            assert is_close(getattr(dump.memory, name), self.split[name]), (dump.memory, self.split)
        assert 0.7 * self.split["code"] < dump.memory.code < self.split["code"]
        assert (dump.atom_count, dump.atom_limit) == (self.atom_count, self.atom_limit)

    def check_report(self, report):
        assert not report.partial, report.warnings
        tables, processes = named(report.tables), named(report.processes)
        assert {it: tables[it].binary_bytes for it in TABLES} == dict.fromkeys(TABLES, 300_000)
        assert tables["plain_set"].owner_name == "table_owner"
        for name in ("first_sharer", "second_sharer"):
            it = processes[name]
            assert it.shared_binary_bytes == it.binary_bytes == 2 * MB
            assert it.total_bytes == it.memory_bytes + MB
        assert is_close(report.binaries.shared_bytes, 2 * MB)
        assert 0.8 * self.split["binary"] < report.binaries.held_bytes <= self.split["binary"]
        assert report.persistent_terms.memory_bytes == self.term_bytes
        assert is_close(report.persistent_terms.binary_bytes, MB)


def is_for_io(process):
    names = f"{process.name} {process.initial_call} {[it.function for it in process.stack]}"
    return any(it in names for it in ("user", "group:", "prim_tty:"))


def check_the_incident(vm, scale):
    """Of `holders:incident`."""
    wait_until(lambda: {it.status for it in beamprof.dump(vm.pid).processes} == {"waiting"})
    for read in (beamprof.memory, beamprof.dump):
        check_its_findings(read(vm.pid).findings, scale)


def check_its_findings(findings, scale):
    texts, kinds = [it.text for it in findings], [it.kind for it in findings]
    crowd = f"{round(5000 * scale):,} processes of holders:small/0"
    causes = {"uploader": "of binaries", "off_heap_sink": "messages", "default_sink": "messages"}
    for holder, cause in {**causes, crowd: "each"}.items():
        assert sum(holder in it and cause in it for it in texts) == 1, texts
    assert (len(texts), kinds.count("mailbox")) == (4, 2), texts


def check_the_leaks(vm, seconds):
    vm.eval("holders:leaks(), timer:sleep(300)")
    report = beamprof.memory(vm.pid, duration=seconds)
    texts = [it.text for it in report.findings]
    for start in ("Process heap_leak", "Process binary_leak", "ETS table leaking_table"):
        assert any(it.startswith(start) and " grew by " in it for it in texts), texts
    assert [it.kind for it in report.findings].count("atoms") == 1, texts
    assert len(texts) == 4, texts
    return report


def record_growth(vm):
    """160 MB, which are about 1,250 samples."""
    vm.eval("growers:run(10)")
    before = resident(vm.pid)
    with beamprof.Profiler(vm.pid, mode="growth") as profiler:
        vm.eval("growers:run(4000)")
    return profiler.profile, resident(vm.pid) - before


def check_the_shares_of_growth(vm):
    profile, grown = record_growth(vm)
    total = profile.counters.samples

    def share(**wanted):
        return profile.filter(**wanted).counters.samples / total

    shares = [share(function=f"growers:{it}") for it in ("much/2", "little/2", "spin/1")]
    print("shares", shares, "sampled", total * profile.period_ns, "grown", grown)
    assert abs(shares[0] - 0.75) <= 0.05 and abs(shares[1] - 0.25) <= 0.05, shares  # noqa: PT018
    assert shares[2] < 0.01, shares
    assert share(process="grower") > 0.95
    assert 0.9 * grown < total * profile.period_ns < 1.1 * grown
