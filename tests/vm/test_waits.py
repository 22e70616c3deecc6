"""A dump says who waits for whom, and leads with what is wrong."""

import json
from collections import Counter

import beamprof
import pytest
from support import builds, cli, fuzz, stuck, waits
from support.memory import MB, core_of, named, small_vm
from support.vm import BUILDS, NO_SPINNING, Variant, Vm, wait_for_samples, wait_until


@pytest.mark.every_build
def test_each_kind_of_wait_has_its_edge(new_vm, build):
    vm = new_vm(*NO_SPINNING, variant=build)
    with waits.planted(vm) as (expected, ring):
        waits.check(waits.settled(vm, expected), expected, ring)
        waits.check_the_run_queue(vm)


# No Elixir on conda-forge runs on OTP 25.
@pytest.mark.parametrize("build", [it for it in BUILDS if it.release > 25], ids=str)
def test_waits_in_elixir(new_vm, build):
    vm = new_vm("-pa", builds.elixir_home(build) / "lib/elixir/ebin", *NO_SPINNING, variant=build)
    vm.eval("application:ensure_all_started(elixir), io:setopts([list])")
    script = builds.PROGRAMS / "waits.exs"
    expected = dict(vm.eval(f"element(1, 'Elixir.Code':eval_file(<<\"{script}\">>))"))
    processes = named(waits.settled(vm, expected).processes)
    assert processes["genserver_call"].request == "{secret_job,_}"
    assert processes["task_yield"].has_timeout
    assert processes["task_yield_many"].has_timeout is None


def test_a_frozen_node(new_vm, build):
    waits.check_a_frozen_node(lambda *flags: new_vm(*flags, *NO_SPINNING, variant=build))


def test_memory_names_the_queue_of_a_frozen_node(new_vm):
    with waits.beside_a_frozen_node(new_vm, "+zdbbl", "40000") as (vm, _):
        vm.eval(f"waits:flood('{waits.FROZEN}', [sender])")
        waits.settled(vm, {"sender": waits.FROZEN})
        report = beamprof.memory(vm.pid)
    (node,) = report.nodes
    # The socket takes a few megabytes, also after the sender is suspended.
    assert (node.node, 25 * MB < node.queued_bytes < 42 * MB) == (waits.FROZEN, True)
    assert report.findings[0].text.startswith(f"The connection to node {waits.FROZEN} holds ")


@pytest.fixture
def core_with_waits(new_vm, tmp_path):
    def make(variant):
        vm = small_vm(new_vm, variant)
        with waits.planted(vm) as (expected, ring):
            waits.settled(vm, expected)
            return core_of(vm, tmp_path), expected, ring

    yield make
    for core in tmp_path.glob("core.*"):
        core.unlink()


def test_a_core_has_the_same_waits(core_with_waits, build):
    core, expected, ring = core_with_waits(build)
    waits.check(beamprof.dump(core=core, peek=True), expected, ring)


@pytest.mark.soak
def test_damaged_waits_never_give_a_hang_or_a_panic(new_vm, tmp_path):
    def start(*flags):
        return small_vm(new_vm, Variant(28), *flags)

    with waits.beside_a_frozen_node(start) as (vm, _), waits.planted(vm) as (expected, _):
        senders = vm.eval(f"waits:flood('{waits.FROZEN}', [sender_a, sender_b])")
        waits.settled(vm, expected | dict.fromkeys(senders, waits.FROZEN))
        core = core_of(vm, tmp_path)
    try:
        outcomes = fuzz.outcomes("waits", core, cases=40)
    finally:
        core.unlink()
    assert min(outcomes["opened"], outcomes["refused"]) >= 5


@pytest.mark.soak
def test_servers_that_call_each_other_in_turn_are_no_deadlock(new_vm, build, is_soak):
    vm = new_vm("+S", "2:2", *NO_SPINNING, variant=build)
    vm.eval("waits:in_turn()")
    for _ in range(1000 if is_soak else 15):
        dump = beamprof.dump(vm.pid, limit=1)
        assert (dump.deadlocks, dump.findings) == ((), ())


def test_a_deadlock_whose_members_keep_being_woken(new_vm):
    vm = new_vm("+S", "2:2", *NO_SPINNING)
    ring = vm.eval("waits:ring([a, b, c], 1000000)")
    child = vm.eval("waits:starting_child()")
    vm.eval("waits:pester(whereis(a))")
    dump = wait_until(lambda: len((it := beamprof.dump(vm.pid)).deadlocks) == 2 and it)
    vm.process.kill()
    assert dump.deadlocks == (tuple(ring), tuple(child))
    assert f"the timeout of {ring[0]} will end it" in dump.findings[0].text
    assert "no timeout will end it" in dump.findings[1].text


@pytest.fixture(scope="module")
def jammed(code_for):
    with Vm(Variant(28).erl, code_for(28), *NO_SPINNING) as vm:
        vm.eval("waits:ring([a, b, c], infinity), waits:long_poll(50)")
        yield vm, *vm.eval("waits:bottleneck(30, 1000000)")


def test_a_bottleneck_is_the_end_of_its_chain(jammed):
    vm, front, back, _ = jammed
    _, finding = beamprof.dump(vm.pid).findings
    assert finding.text.startswith(
        f"31 processes wait for back {back} (30 of them through front {front}, with 29 messages "
        "unread), which has 0 messages unread and is waiting in timer:sleep/1 under waits:"
    )
    assert f"(waits.erl:{builds.line_of('waits.erl', '% slow')})" in finding.text


def test_a_bottleneck_whose_callers_keep_changing(new_vm):
    vm = new_vm(*NO_SPINNING)
    vm.eval("waits:bottleneck(40, 2)")
    (finding,) = wait_until(lambda: beamprof.dump(vm.pid).findings)
    assert (finding.kind, "front <0." in finding.text) == ("bottleneck", True)


@pytest.mark.parametrize("options", [[], ["--process", "front"], ["--sort", "mailbox"]], ids=str)
def test_findings_come_first_and_only_a_peek_shows_tags(jammed, options):
    command = ["dump", "--pid", jammed[0].pid, *options]
    text, written = cli.run(*command).stdout, cli.run(*command, "--json").stdout
    findings = json.loads(written)["findings"]
    assert [it["kind"] for it in findings] == ["deadlock", "bottleneck"]
    assert text.splitlines()[1:3] == [f"* {it['text']}" for it in findings]
    assert "$gen_call" not in text + written
    assert "secret" not in text + written
    assert "29 x {'$gen_call',_,_}" in cli.run(*command, "--peek").stdout


def test_one_process_is_listed_with_both_sides(jammed):
    vm, _, back, _ = jammed
    lines = cli.run("dump", "--pid", vm.pid, "--process", "front").stdout.splitlines()
    assert f"  Waits for back {back}, without a timeout" in lines
    assert "  Waited for by 30 processes" in lines


def test_run_queues_and_dirty_schedulers(new_vm, build, tmp_path):
    vm = new_vm(*stuck.SMALL_VM, variant=build)
    stuck.load(vm, stuck.compile_library(tmp_path))
    vm.send("waits:take_all_schedulers()")

    def taken():
        dump = beamprof.dump(vm.pid)
        return sum(it.activity == "nif" for it in dump.schedulers) == 4 and dump

    try:
        dump = wait_until(taken, 20)
    finally:
        vm.process.kill()
    assert 120 <= sum(dump.run_queues.normal) <= 125
    assert (dump.run_queues.dirty_cpu, dump.run_queues.dirty_io) == (0, 7)
    stall, dirty, queue = dump.findings
    assert "held 2 of 2 normal schedulers in stuck:block/0" in stall.text
    assert dirty.text.startswith("All dirty IO schedulers are taken (2), with 7 processes waiting")
    assert "in stuck:dirty_block/0" in dirty.text
    assert queue.kind == "run_queue"


def test_a_wall_profile_says_whom_each_wait_was_for(new_vm, build, tmp_path):
    vm = new_vm(*NO_SPINNING, variant=build)
    slow, quick = vm.eval("waits:requests()")
    with beamprof.Profiler(vm.pid, mode="wall", rate=499, process="client") as profiler:
        wait_for_samples(profiler, 500)
    counts = Counter()
    for it in profiler.profile.samples:
        labels = (it.labels.get(f"beam.process.waiting_for{end}") for end in ("", "_name"))
        counts[tuple(labels)] += it.count
    assert counts.keys() - {(None, None)} == {(slow, "slow_server"), (quick, "quick_server")}
    assert counts[slow, "slow_server"] > 1.5 * counts[quick, "quick_server"]

    profiler.profile.save(tmp_path / "wall.pb.gz")
    summary = cli.run("report", tmp_path / "wall.pb.gz").stdout
    rows = [it.split()[1:] for it in summary.split("Waited for")[1].splitlines()[1:3]]
    assert rows == [["client", "slow_server", slow], ["client", "quick_server", quick]]


def test_a_wall_profile_names_ports_and_nodes(new_vm):
    with waits.beside_a_frozen_node(new_vm) as (vm, _):
        expected = dict(vm.eval("waits:local()")) | {"sender": waits.FROZEN}
        vm.eval(f"waits:flood('{waits.FROZEN}', [sender])")
        waits.settled(vm, expected)
        with beamprof.Profiler(vm.pid, mode="wall", process=list(expected)) as profiler:
            wait_for_samples(profiler, 5 * len(expected))
    labels = [it.labels for it in profiler.profile.samples]
    found = {(it["beam.process.name"], it.get("beam.process.waiting_for")) for it in labels}
    assert found >= set(expected.items())
