"""The verdicts on memory, the groups of atoms and the limits of cgroups, without a VM."""

from dataclasses import replace

import beamprof
import pytest
from beamprof._analysis.atom_groups import atom_groups
from beamprof._analysis.findings import memory as memory_findings
from beamprof._dump.cgroup import limit_of
from beamprof._model import memory as model
from beamprof._reports import memory_text
from support.cgroups import MadeUpGroups

MB = 1_000_000
QUIET = model.MemoryReport(
    os_pid=1,
    node=None,
    otp_release=28,
    memory=model.MemorySplit(total=200 * MB, ets=MB, resident=250 * MB),
    anonymous_bytes=220 * MB,
    memory_limit=None,
    atom_count=10_000,
    atom_limit=1_000_000,
    growth=None,
    process_count=1,
    table_count=0,
    processes=(),
    kinds=(),
    tables=(),
    persistent_terms=None,
    ports=(),
    allocators=(model.AllocatorUse(name="eheap_alloc", used_bytes=200 * MB, unused_bytes=MB),),
    binaries=model.Binaries(count=0, held_bytes=0, shared_bytes=0, elsewhere_bytes=0),
    newest_atoms=None,
)


def steady(amount):
    return model.Growth(amount=amount, is_steady=True)


def over_ten_seconds(**changes):
    nothing = dict.fromkeys(["total", "processes", "binary", "ets", "code", "resident"])
    growth = {"atom_count": None, **nothing, **{name: steady(it) for name, it in changes.items()}}
    return model.VmGrowth(duration_ns=10**10, readings=9, **growth)


def process(name, size, growth=None):
    absent = ["label", "initial_call", "function", "contents", "records", "message_tags"]
    empty = ["mailbox_bytes", "message_queue_len", "binary_bytes", "shared_binary_bytes"]
    return model.ProcessMemory(
        pid="<0.9.0>",
        name=name,
        kind="m:f/0",
        total_bytes=size,
        memory_bytes=size,
        growth=growth,
        is_in_kind=True,
        **dict.fromkeys(absent),
        **dict.fromkeys(empty, 0),
    )


def texts(**changes):
    report = memory_findings.ranked(replace(QUIET, **changes))
    return [it.text for it in memory_findings.findings(report)]


def test_only_steady_growth_is_a_leak_and_it_comes_first():
    garbage = model.Growth(amount=9 * MB, is_steady=False)
    processes = (
        process("large", 100 * MB, steady(0)),
        process("busy", 10 * MB, garbage),
        process("leaky", 5 * MB, steady(2 * MB)),
    )
    leak, large = texts(processes=processes, growth=over_ten_seconds())
    assert leak.startswith("Process leaky <0.9.0> grew by 2.0 MB in 10.0 s (200.0 kB/s) to 5.0 MB")
    assert large.startswith("Process large <0.9.0> holds 100.0 MB (50% of the VM's memory)")


def test_the_time_left_until_the_cgroups_limit():
    limit = model.MemoryLimit(limit_bytes=1000 * MB, used_bytes=400 * MB)
    assert texts(memory_limit=limit) == []
    (text,) = texts(memory_limit=limit, growth=over_ten_seconds(resident=20 * MB))
    assert "reaches that limit in 5 minutes" in text


def test_atoms_that_come_with_new_code_are_no_leak():
    assert texts(growth=over_ten_seconds(atom_count=2000, code=MB)) == []
    (text,) = texts(growth=over_ten_seconds(atom_count=2000, code=0))
    assert "dies at its limit of 1,000,000 in 82 minutes" in text


def test_room_that_was_never_touched_is_no_fragmentation():
    allocators = (replace(QUIET.allocators[0], unused_bytes=500 * MB),)
    assert texts(allocators=allocators) == []
    (text,) = texts(allocators=allocators, anonymous_bytes=650 * MB)
    assert "fragmentation" in text
    (text,) = texts(anonymous_bytes=650 * MB)
    assert "calls malloc" in text


def test_names_stay_text():
    report = replace(QUIET, processes=(process("odd\x1b[31m\nname", 100 * MB),))
    report = replace(report, findings=memory_findings.findings(report))
    lines = list(memory_text.overview(report))
    assert all(it.isprintable() for it in lines)
    assert sum("odd\\x1b[31m\\nname" in it for it in lines) == 2


def test_atoms_are_grouped_by_prefix_with_digits_masked():
    atoms = [f"user_{n}" for n in range(5)] + ["session_a3f9", "session_bb01", "job7", "password"]
    groups = {it.name: it.count for it in atom_groups(atoms)}
    assert groups == {"user_#": 5, "session_*": 2, "job#": 1, "pass*": 1}


def group(limit, used):
    return {
        "memory.max": f"{limit}\n",
        "memory.current": f"{used}\n",
        "memory.stat": "anon 1\nactive_file 10\ninactive_file 20\n",
    }


def test_the_cgroup_with_the_least_room_counts():
    groups = MadeUpGroups([group("max", 330), group(800, 330), group(1000, 930), {}])
    assert limit_of(groups) == model.MemoryLimit(limit_bytes=1000, used_bytes=900)
    assert limit_of(MadeUpGroups([group("max", 330), {}])) is None


@pytest.mark.parametrize("duration", [0, -1, "5", float("inf"), float("nan"), True])
def test_a_wrong_duration(duration):
    with pytest.raises(beamprof.UsageError, match="a duration is"):
        beamprof.memory(1, duration=duration)


def test_a_core_has_no_duration():
    with pytest.raises(beamprof.UsageError, match="does not change"):
        beamprof.memory(core="core", duration=1)
