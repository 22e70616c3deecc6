"""Dumps of running VMs, against what `process_info` says."""

import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import beamprof
import pytest
from beamprof._record.mailboxes import Mailboxes
from support import builds, cli, stuck
from support.stuck import by_name, places
from support.vm import BUILDS, Variant, Vm, wait_until

WITH_FRAME_POINTERS = [Variant(25, flag="JPperf"), Variant(29, flag="JPperf")]


@pytest.fixture(scope="module")
def stuck_library(tmp_path_factory):
    return stuck.compile_library(tmp_path_factory.mktemp("stuck"))


@pytest.fixture(scope="module")
def zoo(code_for):
    with Vm(Variant(28).erl, code_for(28)) as vm:
        vm.eval("zoo:populate(), zoo:crowd(1000)")
        wait_until(lambda: is_quiet(vm))
        yield vm


def is_quiet(vm):
    return {it.status for it in beamprof.dump(vm.pid).processes} <= {"waiting", "suspended"}


def as_the_oracle_writes(it):
    stack = [[frame.function, frame.file, frame.line] for frame in it.stack]
    sizes = [it.message_queue_len, it.heap_bytes]
    return [it.pid, it.name, it.label, it.initial_call, it.status, *sizes, stack, it.reductions]


@pytest.mark.every_build
@pytest.mark.parametrize("variant", BUILDS + WITH_FRAME_POINTERS, ids=str)
def test_a_quiet_vm_equals_process_info(new_vm, variant, tmp_path):
    vm = new_vm(variant=variant)
    # From OTP 28 on, a supervisor hibernates after a second.
    vm.eval("zoo:populate(), timer:sleep(1500)")
    wait_until(lambda: is_quiet(vm))
    # Asking the VM makes it fetch the messages that are still incoming.
    before = by_name(beamprof.dump(vm.pid).processes)
    oracle = tmp_path / "oracle.json"
    writer = vm.eval(f'zoo:describe_later(<<"{oracle}">>)')
    wait_until(lambda: oracle.exists() and not beamprof.dump(vm.pid, process=writer).processes)
    dump = beamprof.dump(vm.pid)

    expected = {it[0]: it for it in json.loads(oracle.read_text())}
    assert {it.pid for it in dump.processes} == set(expected)
    for it in dump.processes:
        assert as_the_oracle_writes(it) == expected[it.pid]
    assert (dump.os_pid, dump.otp_release, dump.partial) == (vm.pid, variant.release, False)
    after = by_name(dump.processes)
    for data in ("on_heap", "off_heap"):
        for name, length in [(f"ignoring_{data}", 137), (f"suspended_{data}", 59)]:
            assert before[name].message_queue_len == after[name].message_queue_len == length
            assert before[name].heap_bytes == after[name].heap_bytes
    assert after["hoarder"].heap_bytes > 3_000_000
    assert after["labelled"].label == '{job,7,<<"seven">>}'
    assert len(after["nested"].stack) > 20


@pytest.mark.parametrize("variant", BUILDS + WITH_FRAME_POINTERS, ids=str)
def test_every_scheduler_is_stuck_in_a_nif(new_vm, variant, stuck_library):
    vm = new_vm("+S", "2:2", "+SDcpu", "1:1", "+SDio", "1", variant=variant)
    try:
        stuck.load(vm, stuck_library)
        vm.send("stuck:start(dirty_spin, 1), stuck:start(dirty_block, 1), stuck:jam()")
        stuck.wait_until_in(vm, "spin", "block", "dirty_spin", "dirty_block")
        dump = beamprof.dump(vm.pid)
        # A pause would have ended the two that wait in a system call.
        later = beamprof.dump(vm.pid)
    finally:
        vm.process.kill()

    assert not dump.partial, dump.warnings
    processes, schedulers = by_name(dump.processes), by_name(dump.schedulers)
    assert {name: (it.kind, it.number) for name, it in by_name(later.schedulers).items()} == {
        "spin": ("normal", 1),
        "block": ("normal", 2),
        "dirty_spin": ("dirty_cpu", 1),
        "dirty_block": ("dirty_io", 1),
    }
    for nif, scheduler in schedulers.items():
        erlang = [(f"stuck:{nif}/0", None), *stuck.CALLERS]
        assert (processes[nif].status, places(processes[nif].stack)) == ("running", erlang)
        assert (scheduler.activity, scheduler.pid) == ("nif", processes[nif].pid)
        assert places(scheduler.stack)[-3:] == erlang
        functions = [frame.function for frame in scheduler.stack]
        assert ("spin_forever" if "spin" in nif else "wait_forever") in functions
    spinning = builds.line_of("stuck.cpp", "// spin_forever")
    assert places(schedulers["spin"].stack)[0] == ("spin_forever", spinning)
    assert processes["block"].message_queue_len == 300


def test_a_stuck_nif_is_named_while_a_debugger_holds_its_thread(new_vm, stuck_library):
    vm = new_vm("+S", "2:2")
    stuck.load(vm, stuck_library)
    vm.eval("stuck:start(dirty_spin, 1)")
    stuck.wait_until_in(vm, "dirty_spin")
    tracer = subprocess.Popen(["strace", "-fqq", "-e", "none", "-p", str(vm.pid)])
    try:
        statuses = list(Path(f"/proc/{vm.pid}/task").glob("*/status"))
        wait_until(lambda: all("TracerPid:\t0" not in it.read_text() for it in statuses))
        dump = beamprof.dump(vm.pid)
    finally:
        tracer.kill()
        tracer.wait()
        vm.process.kill()

    assert dump.partial
    assert "Detach any debugger" in dump.warnings[0]
    assert places(by_name(dump.processes)["dirty_spin"].stack)[1:] == stuck.CALLERS


def test_a_stopped_vm_is_read_and_stays_stopped(busy_vm):
    os.kill(busy_vm.pid, signal.SIGSTOP)
    try:
        statuses = list(Path(f"/proc/{busy_vm.pid}/task").glob("*/status"))

        def is_stopped():
            return all("T (stopped)" in it.read_text() for it in statuses)

        wait_until(is_stopped)
        (process,) = beamprof.dump(busy_vm.pid, process="chain:run/0").processes
        wait_until(is_stopped)
    finally:
        os.kill(busy_vm.pid, signal.SIGCONT)
    assert process.stack[-1].function == "chain:forever/1"
    assert busy_vm.eval("ok") == "ok"


@pytest.mark.parametrize("release", [25, 27, 29])
def test_gc_and_exits_never_give_a_wrong_stack(new_vm, release):
    vm = new_vm("+S", "2:2", variant=Variant(release))
    vm.start("zoo", "churn")
    allowed = {
        "{grower,[left]}": {"zoo:grower/1", "zoo:left/1", "erlang:garbage_collect/0"},
        "{grower,[right]}": {"zoo:grower/1", "zoo:right/1", "erlang:garbage_collect/0"},
        "{brief,[right]}": {"zoo:brief/0", "zoo:right/1"},
    }
    seen = Counter()
    for _ in range(40):
        dump = beamprof.dump(vm.pid)
        assert len({it.pid for it in dump.processes}) == len(dump.processes)
        for it in dump.processes:
            is_moving = it.status == "garbage_collecting" and "..." in (it.label or "")
            assert it.label in allowed or it.label in (None, '{job,<<"7">>}') or is_moving
            assert it.stack is not None or it.status == "exiting" or dump.partial
            if it.label in allowed or it.name in ("ping", "pong"):
                is_whole = it.stack is not None and it.stack[-1:] != ()
                is_whole = is_whole and it.stack[-1].kind != "marker"
                seen[is_whole] += 1
            if it.label in allowed and it.stack:
                # BIFs are named too, and a deep stack is marked as cut.
                own = {frame.function for frame in it.stack if frame.file == "zoo.erl"}
                assert own <= allowed[it.label], it
                if is_whole and "grower" in it.label:
                    assert it.stack[-1].function == "zoo:grower/1", it
    assert seen[True] >= max(200, 0.97 * seen.total()), seen


def test_messages_in_parallel_buffers_are_counted(new_vm, build):
    vm = new_vm("+S", "8:8", variant=build)
    vm.eval("zoo:flood(50000)")
    (flooded,) = beamprof.dump(vm.pid, process="flooded").processes
    assert flooded.message_queue_len == 400_000


def test_the_long_mailbox_among_100000_processes(new_vm):
    vm = new_vm()
    vm.eval("zoo:crowd(50000), zoo:populate(), zoo:crowd(50000)")
    vm.eval("[ignoring_on_heap ! N || N <- lists:seq(1, 5000)], ok")
    count = vm.eval("erlang:system_info(process_count)")
    result = cli.run("dump", "--pid", vm.pid)

    assert f"{count:,} processes" in result.stdout
    longest = result.stdout.split("Longest mailboxes\n")[1].splitlines()[1]
    assert longest.split()[0] == "5,137"
    assert "ignoring_on_heap" in longest
    mailboxes = {it.name: it.length for it in Mailboxes(vm.pid).read() if it.length > 10}
    assert mailboxes == {
        "ignoring_on_heap": 5137,
        "ignoring_off_heap": 137,
        "suspended_on_heap": 59,
        "suspended_off_heap": 59,
    }


def test_the_digest(zoo):
    result = cli.run("dump", "--pid", zoo.pid, "--limit", "2")
    assert (result.returncode, result.stderr) == (0, "")
    _, _, mailboxes, heaps, stacks, _ = (it.splitlines() for it in result.stdout.split("\n\n"))
    assert [row.split()[0] for row in mailboxes[2:]] == ["137", "137"]
    assert "hoarder" in heaps[2]
    assert stacks[1].startswith("  1,001 processes: <0.")
    assert stacks[2].strip() == f"zoo:wait/0 (zoo.erl:{builds.line_of('zoo.erl', '% wait')})"


@pytest.mark.parametrize(
    "options", [["--limit", "2000"], ["--sort", "memory", "--limit", "2000"], ["--json"]], ids=str
)
def test_names_stay_text_and_messages_stay_secret(zoo, options):
    output = cli.run("dump", "--pid", zoo.pid, *options).stdout
    assert "[31m\\nname" in output
    assert "\x1b" not in output
    assert "secret" not in output


def test_json_is_the_same_as_the_api(zoo):
    wait_until(lambda: is_quiet(zoo))
    written = json.loads(cli.run("dump", "--pid", zoo.pid, "--json").stdout)
    dump = beamprof.dump(zoo.pid)

    assert [it["pid"] for it in written["processes"]] == [it.pid for it in dump.processes]
    assert (written["os_pid"], written["partial"], written["crash"]) == (zoo.pid, False, None)
    assert len(written["schedulers"]) == len(dump.schedulers) > 2
    it = by_name(dump.processes)["ignoring_on_heap"]
    line = builds.line_of("zoo.erl", "% wait")
    assert {
        "pid": it.pid,
        "name": "ignoring_on_heap",
        "label": None,
        "initial_call": "erlang:apply/2",
        "status": "waiting",
        "message_queue_len": 137,
        "heap_bytes": it.heap_bytes,
        "memory_bytes": it.memory_bytes,
        "binary_bytes": 0,
        "application": None,
        "supervisor": None,
        **dict.fromkeys(["waiting_for", "waiting_for_name", "has_timeout"]),
        **dict.fromkeys(["request", "message_tags"]),
        "waiters": 0,
        "reductions": it.reductions,
        "stack": [{"function": "zoo:wait/0", "file": "zoo.erl", "line": line}],
    } in written["processes"]


def test_choosing_and_sorting(zoo):
    def chosen(*options):
        result = cli.run("dump", "--pid", zoo.pid, "--json", *options)
        return json.loads(result.stdout)["processes"]

    by_names = chosen("--process", "0.0.0", "--process", "zoo:hoard/0", "--process", "a_label")
    assert [it["name"] for it in by_names] == ["init", "hoarder", "odd\x1b[31m\nname"]
    assert [it["name"] for it in chosen("--sort", "memory", "--limit", "1")] == ["hoarder"]
    everything = beamprof.dump(zoo.pid).processes
    for sort, field in [("mailbox", "message_queue_len"), ("reductions", "reductions")]:
        largest = sorted((getattr(it, field) for it in everything), reverse=True)[:4]
        found = beamprof.dump(zoo.pid, sort=sort, limit=4).processes
        assert [getattr(it, field) for it in found] == largest

    listed = cli.run("dump", "--pid", zoo.pid, "--process", "nested").stdout
    assert listed.count("zoo:nest/1 (zoo.erl:") == 21


@pytest.mark.parametrize(
    ("arguments", "status", "saying"),
    [
        (["--process", "nobody"], 1, "no process called 'nobody'"),
        (["--limit", "0"], 2, "from 1 up"),
        (["--sort", "size"], 2, "invalid choice"),
        (["--core", "core"], 2, "more than one target"),
        (["--exe", "beam.smp"], 2, "only needed with --core"),
        (["--", "erl"], 2, "starts no command"),
    ],
    ids=str,
)
def test_a_wrong_call(zoo, arguments, status, saying):
    result = cli.run("dump", "--pid", zoo.pid, *arguments)
    (message,) = result.stderr.splitlines()
    assert result.returncode == status
    assert saying in message


def test_a_full_disk_is_a_failure(zoo):
    with Path("/dev/full").open("w") as full:
        result = cli.run("dump", "--pid", zoo.pid, "--json", stdout=full)
    assert result.returncode == 1
    assert "No space left" in result.stderr
