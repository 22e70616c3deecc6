"""`beamprof memory` names what holds a VM's memory, and what grows."""

import dataclasses
import json
import os
import signal
import threading

import beamprof
import pytest
from support import cli, stuck
from support.memory import (
    MB,
    check_its_findings,
    check_the_incident,
    check_the_leaks,
    core_of,
    named,
)
from support.vm import Variant, Vm, wait_until

SCALE = 0.4


@pytest.fixture(scope="module")
def incident(code_for):
    with Vm(
        Variant(28).erl,
        code_for(28),
        *stuck.SMALL_VM,
        "+sbwt",
        "none",
        env=os.environ | {"MALLOC_ARENA_MAX": "1"},
    ) as vm:
        vm.eval(f"holders:incident({SCALE}), holders:mixed_heap()")
        vm.eval("persistent_term:put({secret_key, 1}, lists:seq(1, 10000))")
        vm.eval("[uploader ! {'$gen_cast', {secret_job, N}} || N <- [1, 2, 3]], ok")
        vm.eval("[list_to_atom(lists:concat([secret_, N])) || N <- lists:seq(1, 900)], ok")
        wait_until(lambda: {it.status for it in beamprof.dump(vm.pid).processes} == {"waiting"})
        yield vm


def test_the_first_screen_names_each_holder(incident):
    check_the_incident(incident, SCALE)
    result = cli.run("memory", "--pid", incident.pid)
    assert (result.returncode, result.stderr) == (0, "")
    screen = "\n".join(result.stdout.splitlines()[:24])
    for holder in ("uploader", "off_heap_sink", "default_sink", "2,000 x holders:small/0"):
        assert holder in screen


def test_a_core_has_the_same_findings(incident, tmp_path):
    core = core_of(incident, tmp_path)
    try:
        for read in (beamprof.memory, beamprof.dump):
            check_its_findings(read(core=core).findings, SCALE)
    finally:
        core.unlink()


def test_a_dump_ranks_by_all_that_a_process_holds(incident):
    def largest(sort, limit):
        return [it.name for it in beamprof.dump(incident.pid, sort=sort, limit=limit).processes]

    assert largest("memory", 3) == ["off_heap_sink", "default_sink", "bystander"]
    assert largest("binary", 1) == ["uploader"]


@pytest.mark.parametrize("options", [[], ["--json"], ["--process", "mixed", "--json"]], ids=str)
def test_only_a_peek_shows_the_applications_atoms(incident, options):
    assert "secret" not in cli.run("memory", "--pid", incident.pid, *options).stdout.lower()
    assert "secret" in cli.run("memory", "--pid", incident.pid, "--peek", *options).stdout


def test_what_a_peek_shows(incident):
    report = beamprof.memory(incident.pid, peek=True)
    (tag,) = named(report.processes)["uploader"].message_tags
    assert (tag.name, tag.count) == ("{'$gen_cast',{secret_job,_}}", 3)
    assert report.persistent_terms.keys[0].name == "{secret_key,_}"
    assert (report.newest_atoms[0].name, report.newest_atoms[0].count) == ("secret_#", 900)


def test_the_advice_of_each_finding_can_be_followed(incident):
    output = cli.run("memory", "--pid", incident.pid, "--process", "bystander").stdout
    assert output.split("garbage included\n")[1].splitlines()[1].split() == [
        *("8.0", "MB", "500,000", "lists")
    ]
    advised = [it.text.split("`") for it in beamprof.memory(incident.pid).findings]
    commands = [it[1].split()[1:] for it in advised if len(it) > 1]
    assert len(commands) == 2
    for command in commands:
        assert "_sink" in cli.run(*command, "--pid", incident.pid).stdout


def test_json_is_the_same_as_the_api(incident):
    written = json.loads(cli.run("memory", "--pid", incident.pid, "--json").stdout)
    report = beamprof.memory(incident.pid)
    assert written["findings"] == list(map(dataclasses.asdict, report.findings))
    assert written["processes"][0]["binary_bytes"] == report.processes[0].binary_bytes == 120 << 20
    assert (written["partial"], written["growth"], written["newest_atoms"]) == (False, None, None)
    assert "code" in written["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "status", "saying"),
    [
        (["--process", "nobody"], 1, "no process called 'nobody'"),
        (["--duration", "soon"], 2, "not a duration"),
        (["--core", "core"], 2, "more than one target"),
        (["--", "erl"], 2, "memory starts no command"),
    ],
    ids=str,
)
def test_a_wrong_call(incident, arguments, status, saying):
    result = cli.run("memory", "--pid", incident.pid, *arguments)
    (message,) = result.stderr.splitlines()
    assert result.returncode == status
    assert saying in message


def test_four_leaks_beside_a_busy_bystander(new_vm, build):
    report = check_the_leaks(new_vm(variant=build), 3)
    rate = report.growth.atom_count.amount / report.growth.seconds
    left = report.atom_limit - report.atom_count
    assert report.seconds_to_atom_limit == pytest.approx(left / rate)


def test_a_healthy_vm_has_no_finding(busy_vm):
    assert beamprof.memory(busy_vm.pid, duration=0.5).findings == ()


def test_fragmentation_is_told_from_a_leak(new_vm):
    vm = new_vm()
    vm.eval("holders:fragments()")
    (finding,) = beamprof.memory(vm.pid).findings
    assert "in binary_alloc, which is fragmentation" in finding.text


def test_what_was_read_of_a_vm_that_dies_is_kept(new_vm):
    vm = new_vm()
    vm.eval("holders:leaks()")
    killer = threading.Timer(2, vm.process.send_signal, [signal.SIGKILL])
    killer.start()
    report = beamprof.memory(vm.pid, duration=4)
    killer.join()
    assert "an earlier one" in report.warnings[0]
    assert named(report.processes)["binary_leak"].growth.amount > MB / 2
