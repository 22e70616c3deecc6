"""What happened, from the agent's files alone."""

import gzip
import json
import os
import signal
import statistics
import time
from dataclasses import replace

import beamprof
import pytest
from beamprof._model.profile import tables_of
from beamprof._model.timeline import timeline_of
from support import cli, systems
from support.agents import Keep, quick_config
from support.namespace import UNREACHABLE
from support.vm import FIRST_IN_LINE, NO_SPINNING, Variant, wait_until

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")


def timelines(directory):
    files = sorted(directory.glob("*.pb.gz"))
    return [timeline_of(tables_of(beamprof.Profile.load(it))) for it in files]


def wait_for(directory, is_wanted):
    """The first event or gauge of the newest file that is so."""

    def found():
        for newest in sorted(directory.glob("*.pb.gz"))[-3:]:
            timeline = timeline_of(tables_of(beamprof.Profile.load(newest)))
            if entry := next(filter(is_wanted, (*timeline.events, *timeline.gauges)), None):
                return entry
        return None

    return wait_until(found)


def wait_for_files(directory, more):
    goal = len(list(directory.glob("*.pb.gz"))) + more
    wait_until(lambda: len(list(directory.glob("*.pb.gz"))) >= goal, seconds=60 + 10 * more)


def report(directory, *options):
    result = cli.run("report", directory, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def is_dump_of(name):
    return lambda it: hasattr(it, "kind") and it.labels.get("beam.process.name") == name


@pytest.mark.soak
def test_six_incidents_are_named_with_their_times(new_vm, tmp_path, is_soak):
    vm = new_vm(*NO_SPINNING, "-sname", "night@localhost", *UNREACHABLE, through=FIRST_IN_LINE)
    quick = [] if is_soak else ["--interval", "500ms"]
    agent = cli.start("agent", "--pid", vm.pid, "--output-dir", tmp_path, *quick)
    planted = {}

    def plant(kind, call, is_recorded=None):
        began = time.time_ns()
        vm.eval(f"incidents:{call}")
        if is_recorded:
            wait_for(tmp_path, is_recorded)
        planted[kind] = began, time.time_ns()

    try:
        # The agent is to see its mailbox empty first.
        vm.eval("incidents:open_outbox()")
        wait_for_files(tmp_path, 2)
        plant("cpu", "spike(2000)")
        # However slow the machine is, the spike must be the smaller part of the recording.
        calm_until = 2 * planted["cpu"][1] - planted["cpu"][0] + 3 * 10**9
        plant("mailbox", "flood(50000)", is_dump_of("mailer"))
        plant("memory", "leak(4000)", is_dump_of("session_owner"))
        plant("stall", "stall()")
        plant("deadlock", "deadlock()", is_dump_of("stock"))
        wait_for(tmp_path, lambda it: getattr(it, "readings", [(0, 0)])[-1][0] > calm_until)
        killed = time.time_ns()
        os.kill(vm.pid, signal.SIGKILL)
        assert cli.finish(agent).returncode == 0
        planted["exit"] = killed, time.time_ns()
    finally:
        agent.kill()

    causes = {
        "cpu": ["reporter", "incidents:crunch/2"],
        "mailbox": ["mailer", "from 0 to 50,000 messages", "incidents:'-open_outbox"],
        "memory": ["ETS table sessions", "4,000 rows"],
        "stall": ["parser"],
        "deadlock": ["stock", "billing", "incidents:handle_call/3"],
        "exit": ["night@localhost was killed by SIGKILL", "MB in ETS"],
    }
    found = report(tmp_path)["findings"]
    for kind, words in causes.items():
        fitting = [it for it in found if it["kind"] == kind and all(w in it["text"] for w in words)]
        assert fitting, (kind, found)
        assert planted[kind][0] - 10**9 <= fitting[0]["time_ns"] <= planted[kind][1], kind
    files = sorted(tmp_path.iterdir())
    assert not any(b"top_secret" in gzip.decompress(it.read_bytes()) for it in files)
    assert "incidents:crunch/2" in cli.pprof(files[0], "-top", *files[1:])


def test_the_gauges_of_an_idle_vm_are_its_own_figures(vm, tmp_path):
    keep = Keep()
    with beamprof.Agent(quick_config(vm, output_dir=tmp_path, rate=1, interval=0.5), [keep]):
        wait_for_files(tmp_path, 1)
        vm.eval("length(erl_tar:module_info())")
        loaded = wait_for(tmp_path, lambda it: "erl_tar" in str(it.labels.get("beam.modules")))
        asked = """[erlang:system_info(It) || It <- [process_count, port_count, atom_count]]
            ++ [length(ets:all()), erlang:memory(ets), erlang:memory(total)]""".replace("\n", "")
        # Asking loads code and makes atoms.
        *counts, ets, total = [vm.eval(asked) for _ in range(2)][-1]
        answered = time.time_ns()
        last = {
            name: wait_for(
                tmp_path,
                lambda it, name=name: (
                    getattr(it, "name", "") == name and it.readings[-1][0] > answered
                ),
            ).readings[-1][1]
            for name in (
                *("processes.count", "ports.count", "atoms.count", "tables.count"),
                *("memory.ets", "memory.total", "schedulers.queue"),
            )
        }
    assert loaded.kind == "code_load"
    assert list(last.values())[:4] == counts
    assert last["memory.ets"] == pytest.approx(ets, rel=0.05)
    assert last["memory.total"] == pytest.approx(total, rel=0.2)
    assert all(profile.samples for profile in keep.profiles)
    assert len(list(tmp_path.iterdir())) > len(keep.profiles)


def test_a_processor_redacts_events_and_gauges_too(new_vm, tmp_path):
    class Private:
        required = True

        def process(self, profile):
            return replace(profile, samples=tuple(map(self.cleaned, profile.samples)))

        def cleaned(self, sample):
            labels = {key: it for key, it in sample.labels.items() if it != "mailer"}
            return replace(sample, labels=labels, resource={**sample.resource, "host.name": "x"})

    vm = new_vm(*NO_SPINNING)
    vm.eval("incidents:open_outbox(), incidents:flood(20000)")
    with beamprof.Agent(quick_config(vm, output_dir=tmp_path), processors=[Private()]):
        dump = wait_for(tmp_path, lambda it: getattr(it, "kind", "") == "finding")
    assert dump.labels["beamprof.mailbox"] == 20_000
    assert dump.stack[0].function == "timer:sleep/1"
    assert not any(b"mailer" in gzip.decompress(it.read_bytes()) for it in tmp_path.iterdir())
    entries = [it for each in timelines(tmp_path) for it in (*each.events, *each.gauges)]
    assert {it.resource["host.name"] for it in entries} == {"x"}
    assert "20,000 messages" in report(tmp_path)["findings"][0]["text"]


@pytest.mark.soak
def test_killing_the_agent_loses_an_interval_at_most(shop, tmp_path, is_soak):
    """Most kills come between two writes, so every other one waits until a write has begun."""
    rounds, interval_ns = 40 if is_soak else 4, 500_000_000
    losses = []
    for round_ in range(rounds):
        agent = cli.start("agent", "-p", shop.pid, "--output-dir", tmp_path, "--interval", "500ms")
        wait_for_files(tmp_path, 1)
        before = set(os.listdir(tmp_path))  # noqa: PTH208
        if round_ % 2:
            time.sleep(round_ / rounds * interval_ns / 1e9)
        else:
            while set(os.listdir(tmp_path)) == before and agent.poll() is None:  # noqa: PTH208
                pass
        agent.kill()
        killed = time.time_ns()
        cli.finish(agent)
        losses.append(
            killed - tables_of(beamprof.Profile.load(max(tmp_path.glob("*.pb.gz")))).end_ns
        )
        assert {it for it in before if it.endswith(".pb.gz")} <= {
            it.name for it in tmp_path.iterdir()
        }
    print(f"lost {statistics.median(losses) / 1e9:.2f} s, and at most {max(losses) / 1e9:.2f} s")
    # The interval that is being written is lost with the time that its writing has taken.
    assert statistics.median_low(losses) < interval_ns + 10**9
    found = report(tmp_path)
    assert found["skipped"] == []
    # What each agent wrote is one piece, so only the interval that it was killed in is missing.
    assert len(timeline_of(tables_of(merged(tmp_path))).spans) == rounds
    assert len([it for it in found["events"] if it["kind"] == "start"]) == 1


def merged(directory):
    return beamprof.Profile.merge(map(beamprof.Profile.load, directory.glob("*.pb.gz")))


def test_a_vm_that_halts_has_its_status(code_for, tmp_path):
    work = "timer:sleep(300), halt(3)."
    command = [*Variant(28).erl, "-noshell", "-pa", code_for(28), "-eval", work]
    assert cli.run("agent", "--output-dir", tmp_path, "--", *command).returncode == 3
    start, end = (it for it in report(tmp_path)["events"] if it["kind"] in ("start", "exit"))
    assert end["start_ns"] - start["start_ns"] >= 300_000_000
    assert end["text"].endswith("exited with status 3")


@pytest.mark.soak
def test_a_healthy_rabbitmq_has_no_finding(tmp_path, is_soak):
    def unhurried(client):
        for _ in client:
            time.sleep(0.02)
            yield

    files, interval = (120, 10) if is_soak else (8, 0.5)
    directory = tmp_path / "files"
    with systems.rabbitmq(Variant(28), tmp_path) as (pid, port):
        clients = unhurried(systems.publisher(port)), systems.consumer(port)
        config = beamprof.Config(pid=pid, output_dir=directory, interval=interval)
        with beamprof.Agent(config), systems.load(*clients, seconds=3000):
            wait_for_files(directory, files)
    found = report(directory)
    assert found["findings"] == []
    assert found["gaps"] == []
    assert {"table.memory", "process.memory", "memory.binary"} <= {
        it["name"] for it in found["gauges"]
    }
