"""Which Erlang process spent the time, on every release, stripped or not."""

import re

import beamprof
import pytest
from support import cli
from support.stacks import assert_share, count, labelled
from support.vm import RATE, wait_for_samples, wait_until

# The term, and its text.
LABELS = {
    "'an atom'": "an atom",
    '"a str" ++ integer_to_list(1)': "a str1",
    'unicode:characters_to_binary("größe")': "größe",
    "{conn, -7, [a, 'B' | c], <<1, 2>>, \"x\"}": "{conn,-7,[a,'B'|c],<<1,2>>,\"x\"}",
    "{owner, whereis(init), {}, []}": "{owner,<0.0.0>,{},[]}",
    "{#{}, list_to_tuple(lists:seq(1, 12))}": "{...,{1,2,3,4,5,6,7,8,9,...}}",
    'binary:copy(<<"ab">>, 100)': "ab" * 32 + "...",
    'binary:part(binary:copy(<<"abc">>, 100), 1, 70)': "bca" * 21 + "b...",
    "lists:duplicate(500, $x)": "x" * 32 + "...",
}


def identities(profile, pid):
    keys = ["name", "label", "initial_call"]
    samples = labelled(profile, "beam.process.pid", pid)
    assert count(samples) > 50
    return {tuple(sample.labels.get(f"beam.process.{key}") for key in keys) for sample in samples}


def test_names_labels_and_initial_calls_are_the_vms_own(new_vm, build):
    vm = new_vm(variant=build)
    server = vm.eval("crowd:server('the server')")
    plain = vm.eval("spawn(chain, run, [])")
    labels = {vm.eval(f"crowd:labelled({term})"): text for term, text in LABELS.items()}

    def initial_call(pid):
        return vm.eval(f'harness:name(proc_lib:translate_initial_call(list_to_pid("{pid}")))')

    wait_until(lambda: all(initial_call(pid).startswith("crowd:") for pid in labels))
    profile = vm.record(3000)
    assert identities(profile, server) == {("the server", None, initial_call(server))}
    assert identities(profile, plain) == {(None, None, "chain:run/0")}
    for pid, text in labels.items():
        assert identities(profile, pid) == {(None, text, initial_call(pid))}


def test_processes_that_run_the_same_code_get_their_shares(new_vm, build):
    vm = new_vm(variant=build)
    vm.start("crowd", "in_ratio", "[{small, 1}, {medium, 3}, {large, 6}]")
    profile = vm.record(8000)
    counts = {
        name: count(labelled(profile, "beam.process.name", name))
        for name in ("small", "medium", "large")
    }
    shares = {name: number / sum(counts.values()) for name, number in counts.items()}
    print("shares", shares)
    assert shares == pytest.approx({"small": 0.1, "medium": 0.3, "large": 0.6}, abs=0.03)


def test_workers_of_a_millisecond_among_100_000_idle_processes(new_vm, build, tmp_path):
    vm = new_vm(variant=build)
    assert vm.eval("crowd:idle(100000)") == 100_000
    vm.start("crowd", "stream", "1000")
    others = set(
        vm.eval(
            "[P || P <- processes(), proc_lib:initial_call(P) /= {crowd, worker, ['Argument__1']}]"
        )
    )

    # At this rate a worker is seldom seen twice, so each sample has to be right on its own.
    profile = vm.record(10_000, rate=997)
    of_workers = [
        it for it in profile.samples if it.labels.get("beam.process.pid", "<0.0.0>") not in others
    ]
    assert len({sample.labels["beam.process.pid"] for sample in of_workers}) > 1000
    assert_share(
        of_workers, lambda it: it.labels.get("beam.process.initial_call") == "crowd:worker/1", 0.99
    )

    summary = cli.run("record", "-p", vm.pid, "-d", "0.5", "-o", tmp_path / "cpu.pb.gz").stdout
    assert summary.startswith("Activity: ")
    assert re.search(r"Process, or initial call.*\n.*%  crowd:worker/1 +\d+ processes", summary)


def test_process_narrows_a_recording(new_vm, tmp_path):
    vm = new_vm()
    by_name, by_pid = vm.eval("crowd:server('Elixir.Shop.Till')"), vm.start("chain", "run")
    by_label, by_call = vm.eval("crowd:labelled(wanted)"), vm.start("last_function", "run")
    vm.start("odd_names", "run")

    wanted = ["Shop.Till", by_pid, "wanted", "last_function:run/0"]
    with beamprof.Profiler(vm.pid, rate=RATE, process=wanted) as profiler:
        wait_for_samples(profiler, 1000)
    samples = profiler.profile.samples
    assert {it.labels["beam.process.pid"] for it in samples} == {by_name, by_pid, by_label, by_call}
    assert (profiler.profile.counters.samples, profiler.profile.counters.lost) == (
        count(samples),
        0,
    )

    record = ["record", "-p", vm.pid, "-d", "0.5", "-r", "999", "-o", tmp_path / "cpu.folded"]
    cli.run(*record, "--process", by_pid.strip("<>"), "--process", "Elixir.Shop.Till")
    assert {stack[0] for stack in cli.folded(tmp_path / "cpu.folded")} == {
        "chain:forever/1",
        "proc_lib:init_p_do_apply/3",
    }
    assert "no process called 'nobody' ran" in cli.run(*record, "--process", "nobody").stderr


def test_pids_past_the_limit_are_folded_and_the_totals_stay_exact(new_vm):
    vm = new_vm()
    vm.start("crowd", "stream", "100")
    vm.start("crowd", "stream", "100")
    profile = vm.record(80_000, rate=10_000)

    folded = labelled(profile, "beam.process.pid", "[other]")
    assert count(folded) == profile.counters.folded > 1000
    assert count(profile.samples) == profile.counters.samples
    assert len({frozenset(sample.labels.items()) for sample in profile.samples}) <= 50_000
    of_workers = [
        it for it in folded if it.labels.get("beam.process.initial_call") == "crowd:worker/1"
    ]
    assert count(of_workers) > 0.8 * count(folded)
